"""The calls that make each view, live or static."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from anndata import AnnData

from dropkit.reports import sections
from dropkit.reports.report import write_report
from dropkit.workflow.job import Job
from dropkit.workflow.tasks import TASKS, find_task_of_view
from dropkit_widgets.jobs import get_job, is_live

_STATIC_RENDERERS: dict[str, Callable[[Job], str]] = {
    "findings": sections.render_findings,
    "load": sections.render_input,
    "methods": sections.render_methods,
    "save": lambda job: sections.render_saved_files(job, job.save(write_report)),
}


@dataclass(frozen=True, repr=False)
class StaticView:
    """A view's static form."""

    html: str

    def _repr_mimebundle_(self, **_: Any) -> dict[str, Any]:
        return {"text/html": self.html}


def start(task: str, parameters: Mapping[str, Any]) -> Job:
    """The job that a notebook's parameters describe. A live notebook picks up the options that it last saved."""
    job = Job.from_parameters(task, parameters)
    if is_live():
        job.load_saved_options()
        if isinstance(earlier := parameters.get("job"), Job) and earlier.input_path:
            earlier.replace_with(Job(earlier.input_path))  # its old widgets would keep a second matrix in memory
    return job


def _create_view(name: str, task: str, data: AnnData | Job, live: bool | None) -> Any:
    job = get_job(data, TASKS[task])
    if is_live() if live is None else live:
        from dropkit_widgets.views import create_live_view

        return create_live_view(job, name)
    with job.begin_operation():
        return StaticView(
            _STATIC_RENDERERS[name](job) if name in _STATIC_RENDERERS else sections.render_view(job, name)
        )


def show(data: AnnData | Job, name: str, *, live: bool | None = None) -> Any:
    """Any step's view, by its name, such as "map", "quality", "doublets" or "ambient"."""
    return _create_view(name, find_task_of_view(name).name, data, live)


def findings(data: AnnData | Job, *, live: bool | None = None) -> Any:
    """The verdict and main figures."""
    return _create_view("findings", "run", data, live)


def methods(data: AnnData | Job, *, live: bool | None = None) -> Any:
    """A paragraph for a paper's methods, with its references."""
    return _create_view("methods", "run", data, live)


def load(data: AnnData | Job | None = None, *, live: bool | None = None) -> Any:
    """Choose a file or the demo, and see what was read. The matrix is the view's `job.adata`."""
    return _create_view("load", "run", Job(None) if data is None else data, live)


def qc(data: AnnData | Job, *, live: bool | None = None) -> Any:
    """The QC report: the rank plot, the dropout curve, and any gene across barcodes."""
    return _create_view("qc", "qc", data, live)


def paths(data: AnnData | Job, *, live: bool | None = None) -> Any:
    """The gene model along lambda."""
    return _create_view("paths", "run", data, live)


def calls(data: AnnData | Job, *, live: bool | None = None) -> Any:
    """The cell calls, with thresholds to drag and barcodes to lasso."""
    return _create_view("calls", "run", data, live)


def imputation(data: AnnData | Job, *, live: bool | None = None) -> Any:
    """Imputation, before and after. An AnnData is taken to hold cells only, unless its calls say otherwise."""
    return _create_view("imputation", "impute", data, live)


def compare(data: AnnData | Job, *, live: bool | None = None) -> Any:
    """All callers side by side."""
    return _create_view("compare", "compare", data, live)


def save(data: AnnData | Job, *, live: bool | None = None) -> Any:
    """Write the results, the report and the parameter file. The static form writes the first two at once."""
    return _create_view("save", "run", data, live)


def cohort(parameters: Mapping[str, Any], *, live: bool | None = None) -> Any:
    """Run the cohort that the `cohort` notebook's parameters describe, and show its progress and results."""
    from dropkit.cohort.run import Cohort

    if is_live() if live is None else live:
        from dropkit_widgets.views.cohort import CohortView

        return CohortView(parameters)
    batch = Cohort.from_parameters(parameters)
    batch.run()
    return StaticView(batch.render_html(links_from=Path.cwd()))
