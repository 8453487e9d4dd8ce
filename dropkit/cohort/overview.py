"""The cohort overview: `index.html` and `summary.csv`."""

import json
import os
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import quote

import numpy as np
import pandas as pd
from jinja2 import Environment, PackageLoader

from dropkit.charts import images
from dropkit.cohort import charts
from dropkit.cohort.sheet import COHORT_FILES, Entry
from dropkit.cohort.state import read_state
from dropkit.core import summary
from dropkit.io.atomic import write_text
from dropkit.io.write import write_sheet
from dropkit.reports.page import render_page
from dropkit.workflow.tasks import Task

_TEMPLATES = Environment(loader=PackageLoader("dropkit.reports", "."), autoescape=True)


@dataclass(frozen=True)
class SampleResult:
    entry: Entry
    directory: Path
    status: str  # done, failed or waiting
    message: str
    summary: dict[str, Any]
    task: Task

    @classmethod
    def from_state(cls, entry: Entry, output_dir: Path, is_waiting: bool, task: Task) -> SampleResult:
        directory = output_dir / entry.name
        state, path = read_state(directory), directory / f"{entry.name}_summary.json"
        if is_waiting or state.get("status") not in ("done", "failed"):
            return cls(entry, directory, "waiting", "", {}, task)
        if state["status"] == "failed":
            return cls(entry, directory, "failed", state["cause"], {}, task)
        result = json.loads(path.read_bytes()) if path.exists() else {}
        result |= {"n_cells": result["estimated_cells"]} if "estimated_cells" in result else {}
        return cls(
            entry, directory, "done", " ".join([*result.get("messages", []), state["note"]]).strip(), result, task
        )

    @property
    def report_path(self) -> Path:
        return self.directory / f"{self.entry.name}_{self.task.report_suffix}"

    @property
    def notebook_path(self) -> Path:
        return self.directory / ("failed.ipynb" if self.status == "failed" else f"{self.entry.name}.ipynb")


def build_summary_table(results: list[SampleResult]) -> pd.DataFrame:
    """Return the contents of `summary.csv`: one row per sample."""
    titles = results[0].task.get_summary_columns()
    columns = ["verdict", "n_barcodes", *titles]
    table = pd.DataFrame([{key: result.summary.get(key) for key in columns} for result in results])
    table = table.astype({key: "Int64" if key.startswith("n_") else float for key in columns[1:]}).round(2)
    table.insert(0, "sample", [result.entry.name for result in results])
    table.insert(1, "status", [result.status for result in results])
    table["outlier"], table["message"] = find_outliers(table, titles), [result.message for result in results]
    return table.join(_build_metadata_table(results).rename(columns={name: f"{name} (sheet)" for name in table}))


def _build_metadata_table(results: list[SampleResult]) -> pd.DataFrame:
    return pd.DataFrame([result.entry.metadata for result in results], index=range(len(results)))


def find_outliers(table: pd.DataFrame, titles: dict[str, str]) -> list[str]:
    """Name each sample's statistics that are over 3.5 robust SDs, and about twofold, from the cohort's median."""
    result: list[list[str]] = [[] for _ in range(len(table))]
    for key, title in titles.items():
        values = np.log(table[key].astype(float) + 2)  # the offset keeps fractions near zero from looking far apart
        if values.count() >= 4:
            gap = values - values.median()
            for row in np.flatnonzero(gap.abs() > 3.5 * max(1.4826 * gap.abs().median(), 0.18)):
                result[row].append(f"{'high' if gap.iloc[row] > 0 else 'low'} {title.lower()}")
    return [", ".join(reasons) for reasons in result]


def count_shared_ambient_genes(results: list[SampleResult]) -> pd.DataFrame:
    counts = Counter(gene for result in results for gene in result.summary.get("ambient_genes", []))
    return pd.DataFrame([row for row in counts.most_common(15) if row[1] > 1], columns=["gene", "samples"])


def render_body(results: list[SampleResult], links_from: Path, with_table: bool = True) -> str:
    table, titles = build_summary_table(results), results[0].task.get_summary_columns()
    figures, plots = table.set_index("sample")[list(titles)].astype(float).rename(columns=titles), {}
    curves = {result.entry.name: result.summary for result in results if "rank_curve" in result.summary}
    if any(result.summary for result in results):
        flagged = (table["outlier"] != "").to_numpy()
        figures = figures.drop(columns=titles.get("median_genes", []))
        plots["By sample"] = images.render_figures(
            [*([charts.build_rank_curves(curves)] if curves else []), *charts.build_sample_charts(figures, flagged)]
        )
        for title, groups in _build_metadata_table(results).items():
            if groups.nunique() > 1:
                plots[f"By {title}"] = images.embed_image(
                    charts.render_metadata_panels(figures, groups), f"Figures by {title}"
                )

    def make_link(path: Path) -> str:
        if not path.exists():
            return ""
        is_near = path.drive == links_from.drive  # Windows has no relative path to another drive
        return quote(Path(os.path.relpath(path, links_from)).as_posix()) if is_near else path.as_uri()

    shown = table.drop(columns=["sample", "status", "verdict", "n_barcodes", "message"])
    rows = [
        {
            "result": result,
            "badge": summary.render_badge(
                result.summary.get("verdict", "error" if result.status == "failed" else result.status)
            ),
            "report": make_link(result.report_path) if result.status == "done" else "",
            "notebook": make_link(result.notebook_path),
            "cells": ["" if pd.isna(value) else value for value in values],
        }
        for result, values in zip(results, shown.itertuples(index=False))
    ]
    shared = count_shared_ambient_genes(results)
    return summary.render_block(
        _TEMPLATES.get_template("cohort.html.j2").render(
            rows=rows,
            with_table=with_table,
            titles=[{**titles, "outlier": "Outlier"}.get(key, key) for key in shown],
            verdicts=table["verdict"].fillna("without a verdict").value_counts(),
            outliers=table[table["outlier"] != ""][["sample", "outlier"]].to_numpy().tolist(),
            pictures=plots,
            ambient=summary.render_table(shared) if len(shared) else "",
        )
    )


def find_foreign_files(output_dir: Path) -> list[Path]:
    """Return files with the names of the cohort's outputs that the cohort did not write."""
    index, table, merged = (output_dir / name for name in COHORT_FILES)
    marks = {index: "<title>dropkit cohort</title>", table: "sample,status,verdict,n_barcodes"}
    result = [path for path, mark in marks.items() if path.exists() and mark.encode() not in path.read_bytes()[:2000]]
    return [*result, merged] if merged.exists() and not index.exists() else result


def write_overview(results: list[SampleResult], output_dir: Path) -> None:
    write_sheet(build_summary_table(results), output_dir / "summary.csv")
    text = _TEMPLATES.get_template("index.html.j2").render(body=render_body(results, output_dir))
    write_text(output_dir / "index.html", render_page("dropkit cohort", text))
