"""The steps in execution order, and the tasks that they make up. Imports no large library."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from dropkit.core.errors import InputError
from dropkit.core.option_spec import Options, OptionSpec
from dropkit.core.options import FileOptions, OutputOptions
from dropkit.engine.step import Step, View, import_lazily
from dropkit.steps import (
    ambient,
    call,
    callers,
    cell_quality,
    compare,
    contaminants,
    doublets,
    droplets,
    embedding,
    impute,
    metrics,
    verdict,
)
from dropkit.steps import filter as filtering

_QC_TASKS = ("qc", "run", "compare", "clean")
# Each step with the tasks that run it. A new step needs one entry here, and no other edit outside its package.
REGISTRY: list[tuple[Step, tuple[str, ...]]] = [
    (metrics.STEP, _QC_TASKS),
    (droplets.STEP, _QC_TASKS),
    (cell_quality.STEP, _QC_TASKS),
    (call.STEP, ("clean",)),
    (call.RAW_MATRIX_STEP, ("run", "compare")),
    (callers.STEP, ("compare",)),
    (embedding.STEP, _QC_TASKS),
    (contaminants.STEP, ("qc", "run", "clean")),
    (doublets.STEP, ("clean",)),
    (ambient.STEP, ("clean",)),
    (verdict.STEP, _QC_TASKS),
    (filtering.STEP, ("clean",)),
    (filtering.CALLED_CELLS_STEP, ("run",)),
    (impute.STEP, ("run", "impute", "clean")),
    (compare.STEP, ("compare",)),
]


def list_steps() -> list[Step]:
    """Return every step in execution order. Of a step with variants, the first is returned."""
    steps: dict[str, Step] = {}
    for step, _ in REGISTRY:
        steps.setdefault(step.name, step)
    return list(steps.values())


@dataclass(frozen=True, kw_only=True, eq=False)
class Task:
    """A command, with its notebook, report and output files."""

    name: str
    title: str
    help: str
    notebook: str
    report_suffix: str
    rank: int  # a task's outputs cover those of lower ranks
    primary_step: Step  # its findings open the report
    write_outputs: Callable[..., None]  # (job, directory)
    view_steps: tuple[Step, ...] = ()  # the steps whose views it shows; by default all
    hidden_steps: tuple[Step, ...] = ()  # steps whose findings the primary step's include
    build_opening_chart: Callable[..., Any] | None = None  # (adata)
    build_figure: Callable[..., Any] | None = None  # (adata) -> the charts of a PNG that accompanies the report
    next_step: str = ""  # advice after the verdict; {name} is the sample's name
    option_groups: tuple[type[Options], ...] = (FileOptions,)
    writes_calls: bool = False  # whether it writes NAME_dropkick.h5ad, and its calls define the sample's summary
    accepts_tpm: bool = False
    simulate_demo: Callable[..., Any] = field(default=import_lazily(__package__, "source.simulate_raw_demo"))

    @property
    def steps(self) -> list[Step]:
        return [step for step, task_names in REGISTRY if self.name in task_names]

    def get_specs(self) -> dict[str, OptionSpec]:
        """Return every option of the task, by flat name."""
        groups = [*(group.get_specs() for group in self.option_groups), *(step.get_flat_specs() for step in self.steps)]
        specs = {name: spec for group in groups for name, spec in group.items()}
        if optional_names := tuple(step.name for step in self.steps if step.is_optional):
            specs["skip"] = OptionSpec((), str, "Steps to skip.", is_list=True, choices=optional_names)
        return specs

    def get_summary_columns(self) -> dict[str, str]:
        """Return the statistics of a cohort's table, with their titles. Each exclusion but empty droplets has one."""
        columns = dict(verdict.STEP.summary_columns) if verdict.STEP in self.steps else {}
        for step in self.steps:
            columns |= {f"n_{entry.name}": entry.label for entry in step.exclusions if entry.name != "empty"}
            if step.enabling_option not in self.get_specs():
                columns |= step.summary_columns
        return columns

    def list_views(self) -> list[View]:
        views = (view for step in self.view_steps or self.steps for view in step.list_views())
        return sorted(views, key=lambda view: view.sort_key)


_RANK_CHART = import_lazily("dropkit.steps.metrics", "charts.build_rank_chart")
TASKS = {
    task.name: task
    for task in (
        Task(
            name="clean",
            title="Clean cells",
            help="The whole job: calling, cell quality, doublets and ambient removal.",
            notebook="clean",
            report_suffix="clean.html",
            rank=4,
            primary_step=filtering.STEP,
            hidden_steps=(verdict.STEP,),
            write_outputs=import_lazily(__package__, "outputs.write_clean_outputs"),
            build_opening_chart=_RANK_CHART,
            next_step="Check the UMAP for a lost cell type, then normalise and cluster {name}_clean.h5ad.",
            option_groups=(FileOptions, OutputOptions),
            writes_calls=True,
        ),
        Task(
            name="qc",
            title="Quality control",
            help="Measure a sample and give a verdict.",
            notebook="qc",
            report_suffix="qc.html",
            rank=0,
            primary_step=verdict.STEP,
            view_steps=(metrics.STEP, contaminants.STEP),
            write_outputs=import_lazily(__package__, "outputs.write_qc_figure"),
            build_opening_chart=_RANK_CHART,
            next_step="Run `dropkit clean` on this matrix for its cells.",
        ),
        Task(
            name="run",
            title="Cell calling",
            help="QC and cell calls from a raw matrix, as dropkick.",
            notebook="call_cells",
            report_suffix="report.html",
            rank=2,
            primary_step=verdict.STEP,
            write_outputs=import_lazily(__package__, "outputs.write_run_outputs"),
            build_opening_chart=_RANK_CHART,
            next_step="Check the UMAP for a lost cell type, then keep the rows of obs['is_cell'] in "
            "{name}_dropkick.h5ad. `dropkit clean` also removes doublets and ambient RNA.",
            option_groups=(FileOptions, OutputOptions),
            writes_calls=True,
        ),
        Task(
            name="impute",
            title="Imputation",
            help="Impute the dropouts in a matrix of cells.",
            notebook="impute",
            report_suffix="impute.html",
            rank=1,
            primary_step=impute.STEP,
            write_outputs=import_lazily(__package__, "outputs.write_impute_outputs"),
            build_figure=import_lazily("dropkit.steps.impute", "views.build_report_charts"),
            accepts_tpm=True,
            simulate_demo=import_lazily(__package__, "source.simulate_cell_demo"),
        ),
        Task(
            name="compare",
            title="Comparison of callers",
            help="Compare all callers, and show what each keeps.",
            notebook="compare",
            report_suffix="compare.html",
            rank=3,
            primary_step=compare.STEP,
            view_steps=(compare.STEP,),
            build_figure=import_lazily("dropkit.steps.compare", "views.build_overview_charts"),
            write_outputs=import_lazily(__package__, "outputs.write_compare_outputs"),
        ),
    )
}


def get_task(name: str) -> Task:
    if name not in TASKS:
        raise InputError(f"There is no task {name!r}. Choose from {', '.join(TASKS)}.")
    return TASKS[name]


def find_view(name: str) -> tuple[Step, View]:
    views = {view.name: (step, view) for step in list_steps() for view in step.list_views()}
    if name not in views:
        raise InputError(f"There is no view {name!r}. Choose from {', '.join(views)}.")
    return views[name]


def find_task_of_view(name: str) -> Task:
    """Return the lowest-ranked task that shows the view `name`."""
    find_view(name)
    tasks = (task for task in TASKS.values() if any(view.name == name for view in task.list_views()))
    return min(tasks, key=lambda task: task.rank)
