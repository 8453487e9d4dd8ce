"""The static HTML of each view, for reports and batch runs."""

from collections.abc import Iterable
from html import escape
from itertools import groupby
from pathlib import Path
from typing import Any

import pandas as pd

from dropkit.charts.chart import Chart, ChartVariants
from dropkit.charts.images import render_figures
from dropkit.core.records import list_records
from dropkit.core.summary import render_block, render_list, render_table
from dropkit.reports.methods import build_methods_paragraph
from dropkit.reports.repeat import format_python_call
from dropkit.workflow.job import Job
from dropkit.workflow.tasks import find_view


def render_findings(job: Job, live: bool = False) -> str:
    """Return the verdict and the next step beside the rank plot, then the other steps' findings.

    A `live` view runs no slow step, and has no plot.
    """
    opening = f'<h2 class="sample">{escape(job.name)}</h2>'
    if not (results := job.list_findings(run_slow_steps=not live)):
        return render_block(opening, "<p>There is no result for the current options yet.</p>")
    first, *others = results
    opening += first._repr_html_()
    if next_step := _format_next_step(job, getattr(first, "verdict", "")):
        opening += f"<p><b>Next:</b> {escape(next_step)}</p>"
    if job.task.build_opening_chart and not live:
        figure = render_figures([job.task.build_opening_chart(job.adata)])
        opening = f'<div class="opening"><div>{opening}</div><div>{figure}</div></div>'
    return render_block(opening, *(result._repr_html_() for result in others))


def _format_next_step(job: Job, verdict: str) -> str:
    if verdict == "fail":
        return "Do not analyse this sample as it is. The first message says what to check."
    next_step = job.task.next_step.format(name=job.name) if verdict else ""
    return f"Review the warnings above. {next_step}" if verdict == "warn" else next_step


def render_methods(job: Job) -> str:
    text, references = build_methods_paragraph(job)
    return render_block(f'<p class="copy">{escape(text)}</p>', render_list(references))


def render_input(job: Job) -> str:
    adata = job.adata
    metadata = list_records(adata).get("input", {})
    source = "Simulated demo data" if job.source.is_demo else "An AnnData"
    source = f"{job.input_path} ({metadata['format']})" if job.input_path else source
    shape = f"{source}: {adata.n_obs:,} barcodes in rows, {adata.n_vars:,} features in columns."
    return render_block(render_list([shape, *map(str, metadata.get("notes", [])), *job.history.notes]))


def render_skip_reason(reason: str) -> str:
    return render_block(f"<p>Not run: {escape(reason)}.</p>")


def render_view(job: Job, name: str) -> str:
    step, view = find_view(name)
    with job.begin_operation():
        job.update_results()
        if reason := job.get_skip_reason(step):
            return render_skip_reason(reason)
        job.get_result(step)
        workspace = job.get_workspace(step)
        # A notebook renders each view in its cell, and then again for the report.
        keys = [str(item.find_record(workspace.adata).get("key")) for item in workspace.steps]
        return workspace.get_cached(
            f"{name} view", keys, lambda: render_parts(view.build_parts(workspace, {}).values())
        )


def render_parts(parts: Iterable[Any]) -> str:
    html = []
    present = (part for part in parts if part is not None)
    for is_chart, group in groupby(present, lambda part: isinstance(part, Chart | ChartVariants)):
        if is_chart:
            html.append(render_figures(list(group)))
        else:
            html += [render_table(part) if isinstance(part, pd.DataFrame) else part for part in group if len(part)]
    return render_block(*html)


def render_saved_files(job: Job, files: Iterable[str | Path]) -> str:
    names = render_list(Path(file).name for file in files)
    return render_block(names, f"<p>To repeat this:</p><pre>{escape(format_python_call(job))}</pre>")
