"""The output files of each task."""

from pathlib import Path
from typing import Any

from anndata import AnnData

from dropkit.charts.images import render_png_image
from dropkit.core.counts import get_cell_mask, get_source_matrix
from dropkit.core.records import list_records
from dropkit.io.export import write_10x_export
from dropkit.io.write import write, write_sheet
from dropkit.steps import call, impute
from dropkit.steps import filter as filtering
from dropkit.steps.call import charts as call_charts
from dropkit.steps.call import model_charts
from dropkit.steps.droplets.libraries import has_empty_droplets
from dropkit.steps.metrics import charts as metric_charts
from dropkit.workflow.job import Job
from dropkit.workflow.tasks import TASKS, Task


def export_called_cells(adata: AnnData, prefix: Path) -> list[Path]:
    call.STEP.read_record(adata)
    is_cell = get_cell_mask(adata)
    matrix = get_source_matrix(adata, call.STEP.read_options(adata).layer)[is_cell]
    return write_10x_export(matrix, adata.obs[is_cell], adata.var, prefix)


def write_qc_figure(job: Job, directory: Path) -> None:
    charts = [metric_charts.build_rank_chart(job.adata), metric_charts.build_dropout_chart(job.adata)]
    job.get_output_path("qc.png", directory).write_bytes(render_png_image(charts))


def _write_dropkick_outputs(job: Job, directory: Path) -> None:
    """Write the files that dropkick writes: the annotated matrix, three figures, and optionally the score table."""
    adata = job.adata
    write(adata, job.get_output_path("dropkick.h5ad", directory))
    if job.options.csv:
        scores = adata.obs[["dropkick_score", "dropkick_label"]].reset_index(names="")
        write_sheet(scores, job.get_output_path("dropkick_scores.csv", directory))
    write_qc_figure(job, directory)
    model = [model_charts.build_path_chart(adata), model_charts.build_deviance_chart(adata)]
    job.get_output_path("coef.png", directory).write_bytes(render_png_image(model, columns=1))
    job.get_output_path("score.png", directory).write_bytes(render_png_image([call_charts.build_score_chart(adata)]))


def write_run_outputs(job: Job, directory: Path) -> None:
    _write_dropkick_outputs(job, directory)
    if job.options.export and get_cell_mask(job.adata).any():
        export_called_cells(job.adata, job.get_output_path("cells", directory))
    if not job.get_skip_reason(impute.STEP):
        write(job.cells, job.get_output_path("imputed.h5ad", directory))


def write_clean_outputs(job: Job, directory: Path) -> None:
    if filtering.STEP.read_record(job.adata)["figures"]["n_clean"]:
        write(job.cells, job.get_output_path("clean.h5ad", directory))
        if job.options.export:
            export_called_cells(job.cells, job.get_output_path("cells", directory))
    if has_empty_droplets(job.adata):
        _write_dropkick_outputs(job, directory)


def write_impute_outputs(job: Job, directory: Path) -> None:
    is_table = list_records(job.adata).get("input", {}).get("format") == "table"
    write(job.adata, job.get_output_path("imputed.csv" if is_table else "imputed.h5ad", directory))


def write_compare_outputs(job: Job, directory: Path) -> None:
    write(job.adata, job.get_output_path("compare.h5ad", directory))


def list_cell_matrices(task: Task, summary: dict[str, Any]) -> dict[str, tuple[str, str | None]]:
    """Return the file suffix and layer of each matrix that a merge takes from a sample, by its path in the merge."""
    matrices: dict[str, tuple[str, str | None]]
    if task is TASKS["clean"]:
        matrices = {"X": ("clean.h5ad", None), "layers/counts": ("clean.h5ad", "counts")}
        imputed_suffix = "clean.h5ad"
    else:
        matrices = {"X": ("dropkick.h5ad", summary["options"].get("layer"))}
        imputed_suffix = "imputed.h5ad"
    return matrices | ({"layers/imputed": (imputed_suffix, "imputed")} if "imputation" in summary else {})
