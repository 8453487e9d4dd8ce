"""A sample's figures as MultiQC custom content. Files with one id merge across samples.

They are tables, because in JSON MultiQC cuts names such as `d1.sorted` short. It sorts a curve's points as text, so
the ranks are padded with zeros.
"""

from html import escape
from pathlib import Path
from textwrap import indent
from typing import Any

import yaml

from dropkit.io.atomic import write_text
from dropkit.workflow.tasks import TASKS

_RANKS = {
    "plot_type": "linegraph",
    "section_name": "dropkit: barcode ranks",
    "pconfig": {
        "id": "dropkit_ranks_plot",
        "title": "Barcode ranks",
        "xlab": "Barcode rank",
        "ylab": "Total counts",
        "xlog": True,
        "ylog": True,
    },
}


def write_multiqc(summary: dict[str, Any], directory: Path) -> None:
    sample = f'"{escape(summary["name"], quote=False)}"'
    titles = {"verdict": "Verdict", **TASKS[summary.get("task", "run")].get_summary_columns()}
    headers = [{key: {"title": title}} for key, title in titles.items()]
    keys = [key for key in titles if summary.get(key) is not None]
    stats = {"plot_type": "generalstats", "namespace": "dropkit", "headers": headers}
    sections: dict[str, Any] = {"stats": (stats, ["Sample", *keys], map(summary.get, keys))}
    if curve := summary.get("rank_curve"):
        sections["ranks"] = _RANKS, ["", *(f'"{rank:08}"' for rank in curve["rank"])], curve["total"]
    for name, (settings, header, values) in sections.items():
        rows = ("\t".join(map(str, row)) + "\n" for row in (header, [sample, *values]))
        comment = indent(yaml.safe_dump({"id": f"dropkit_{name}", "file_format": "tsv", **settings}), "# ")
        write_text(directory / f"dropkit_{name}_mqc.tsv", "".join([comment, *rows]))
