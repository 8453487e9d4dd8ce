"""A job's report: the outline of its notebook, with each view in its static form. No kernel is needed."""

from html import escape
from pathlib import Path

from dropkit.charts.images import render_png_image
from dropkit.core.parallel import limit_threads, map_parallel
from dropkit.reports import sections
from dropkit.reports.page import render_page
from dropkit.workflow.job import Job


def write_report(job: Job, directory: Path) -> None:
    task = job.task
    views = task.list_views()
    with job.begin_operation(), limit_threads(2):  # one section is built while another waits for its images
        parts = [f"<h1>{escape(task.title)}</h1>", sections.render_findings(job)]
        for view, section in zip(views, map_parallel(lambda view: sections.render_view(job, view.name), views)):
            parts += [f"<h2>{escape(view.title)}</h2><p>{escape(view.description)}</p>", section]
        parts += ["<h2>Methods</h2>", sections.render_methods(job)]
        parts += ["<h2>Input</h2>", sections.render_input(job), sections.render_saved_files(job, [])]
    html = render_page(f"{job.name}: dropkit {task.name}", "".join(parts))
    job.get_output_path(task.report_suffix, directory).write_text(html, encoding="utf-8")
    if task.build_figure:
        job.get_output_path(f"{task.name}.png", directory).write_bytes(render_png_image(task.build_figure(job.adata)))
