"""The functions of the public API that run steps."""

import os
from collections.abc import Sequence
from contextvars import copy_context
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from dropkit.core.counts import get_cell_mask
from dropkit.core.option_spec import document_options, reject_unknown_options
from dropkit.core.options import FileOptions
from dropkit.core.parallel import limit_threads, progress_callback
from dropkit.core.records import write_record
from dropkit.engine.defaults import StepResult
from dropkit.engine.provenance import serialize_options
from dropkit.io.paths import PathLike
from dropkit.steps import ambient, call, callers, doublets, metrics, verdict
from dropkit.steps import compare as comparison
from dropkit.steps import impute as imputation
from dropkit.steps.callers.dispatch import MitoFilter, run_named_caller
from dropkit.steps.compare.run import CompareResult
from dropkit.steps.impute.denoised import compute_denoised_expression
from dropkit.steps.impute.inputs import read_cell_labels
from dropkit.steps.impute.result import ImputeResult
from dropkit.steps.impute.run import GIVEN_LABELS
from dropkit.steps.verdict.result import VerdictResult
from dropkit.workflow.functions import QC_STEPS, merge_specs, run_function
from dropkit.workflow.job import Job
from dropkit.workflow.migrations import open_workspace
from dropkit.workflow.outputs import export_called_cells
from dropkit.workflow.tasks import TASKS

_CLEAN_SPECS = {
    name: spec
    for name, spec in TASKS["clean"].get_specs().items()
    if name not in (*FileOptions.get_specs(), "csv", "export")
}
_CALLER_SPECS = merge_specs(QC_STEPS) | callers.CallerOptions.get_specs()


@document_options(_CLEAN_SPECS)
def clean(adata: AnnData, **options: Any) -> AnnData:
    """The whole job on a raw matrix, a filtered one or a plate: calling, cell quality, doublets and ambient removal.

    Annotates `adata` as those steps do, and returns a new AnnData of the intact singlets. Its `X` holds the corrected
    integer counts, `layers["counts"]` the raw ones, and `uns["dropkit"]["account"]` the verdict and the filter
    summary. A sample whose verdict is `fail` raises `InputError` with the reason. Cells that are already clean keep
    their counts.

    Examples
    --------
    >>> import dropkit as dk
    >>> cells = dk.clean(dk.simulation.scenario("demo"))
    >>> cells.uns["dropkit"]["account"]["verdict"], cells.n_obs > 1000
    ('pass', True)
    """
    return Job(open_workspace(adata).adata, task="clean", **options).cells


@document_options(merge_specs(QC_STEPS))
def qc(adata: AnnData, **options: Any) -> VerdictResult:
    """Measure a raw or filtered matrix, and give a verdict on the sample. No cells are called.

    Adds `total_counts`, `n_genes_by_counts`, their `arcsinh_` forms, `pct_counts_mito` (missing if no gene is
    mitochondrial) and `pct_counts_ambient` to `obs`, and `pct_dropout_by_counts`, `ambient` and `mito` to `var`
    (as `dropkit_ambient` and `dropkit_mito` where you have columns of those names). Options of an earlier `qc` persist.

    Examples
    --------
    >>> import dropkit as dk
    >>> dk.qc(dk.simulation.scenario("failed", n_genes=2000)).verdict
    'fail'
    """
    run_function(open_workspace(adata), QC_STEPS, options)
    return verdict.STEP.get_result(adata)


@document_options(merge_specs([*QC_STEPS, call.STEP]))
def call_cells(
    adata: AnnData, *, mito_names: str = "", max_iter: int | None = None, verbose: bool = True, **options: Any
) -> VerdictResult:
    """Call the cells of a raw matrix. `thresh_methods="multiotsu"` is the dropkick paper's method exactly.

    Also runs `qc` and checks the cells' quality, with the options of an earlier `qc` unless they are given here. Adds
    `is_cell`, `call_reason`, `dropkick_score` and `dropkick_label` to `obs`, `dropkick_coef` to `var`, and
    `dropkick_thresholds` and `dropkick_args` to `uns`. The default method raises `InputError` for a matrix that is
    already filtered.

    As in dropkick, `mito_names` is a regular expression for the mitochondrial genes, `max_iter` is `n_iter`, and
    `verbose=False` hides the progress bar.

    Examples
    --------
    >>> import dropkit as dk
    >>> adata = dk.simulation.droplets(n_cells=200, n_empty=2000, n_genes=2000, depth=3000, empty_depth=100)
    >>> dk.call_cells(adata).n_cells
    200
    """
    workspace = open_workspace(adata)
    if mito_names:
        options["mito_genes"] = list(adata.var_names[adata.var_names.str.contains(mito_names)])
    if max_iter is not None:
        options["n_iter"] = max_iter
    context = copy_context()
    if not verbose:
        context.run(progress_callback.set, lambda *_: None)
    context.run(run_function, workspace, [*QC_STEPS, call.RAW_MATRIX_STEP], options)
    return verdict.STEP.get_result(adata)


@document_options(merge_specs(QC_STEPS))
def check_cells(adata: AnnData, **options: Any) -> VerdictResult:
    """Check the cells of a filtered matrix or a plate, each against the healthy cells of its type.

    Adds what `call_cells` does. `is_cell` is false for dying cells, debris and blank wells, and `call_reason` says
    which.

    Examples
    --------
    >>> import dropkit as dk
    >>> cells = dk.simulation.droplets(n_cells=200, n_empty=0, n_genes=2000, depth=3000, dying_share=0.1)
    >>> dk.check_cells(cells).figures["n_dying"]
    20
    """
    run_function(open_workspace(adata), [*QC_STEPS, call.STEP], options)
    return verdict.STEP.get_result(adata)


@document_options(merge_specs([doublets.STEP]))
def find_doublets(adata: AnnData, **options: Any) -> StepResult:
    """Find the droplets that hold two cells, in each library.

    Adds `obs["doublet_score"]`, a probability that is 0 in rows that are not cells, and `obs["is_doublet"]`. Doublets
    stay `is_cell`.

    Examples
    --------
    >>> import dropkit as dk
    >>> cells = dk.simulation.droplets(n_cells=2000, n_empty=0, n_genes=2000, depth=3000, doublet_share=0.03)
    >>> _ = dk.find_doublets(cells)
    >>> cells.obs["true_type"][cells.obs["is_doublet"]].mode().tolist()
    ['doublet']
    """
    run_function(open_workspace(adata), [doublets.STEP], options)
    return doublets.STEP.get_result(adata)


@document_options(merge_specs([ambient.STEP]))
def remove_ambient(adata: AnnData, **options: Any) -> StepResult:
    """Remove the ambient RNA and swapped molecules from the cells, in each library.

    Adds `layers["clean"]` (sparse integer counts, never above the raw ones, and empty in rows that are not cells),
    `obs["ambient_fraction"]` and `var["ambient_profile"]`. Without empty droplets the background is estimated from the
    cells, and where it cannot be, nothing is changed.

    Examples
    --------
    >>> import dropkit as dk
    >>> adata = dk.simulation.droplets(n_cells=200, n_empty=2000, n_genes=2000, depth=3000, empty_depth=330)
    >>> _ = dk.call_cells(adata)
    >>> 8 < dk.remove_ambient(adata).figures["pct_ambient"] < 12
    True
    """
    run_function(open_workspace(adata), [ambient.STEP], options)
    return ambient.STEP.get_result(adata)


@document_options(merge_specs([imputation.STEP]))
def impute(adata: AnnData, *, labels: Any = None, **options: Any) -> ImputeResult:
    """Impute the dropouts in a matrix of cells. `X` is not changed.

    Adds `layers["imputed"]`, on the count scale, and the Boolean `layers["dropout"]` of the entries that changed. Both
    are sparse where that is smaller. `var["imputation"]` has each gene's status. Only the rows of `obs["is_cell"]` are
    imputed, and a raw matrix without it is rejected. `labels` may also be a Series or mapping by cell name, or a
    sequence in the cells' order; those are kept in `obs["imputation_labels"]`.

    Examples
    --------
    >>> import dropkit as dk
    >>> cells = dk.simulation.umi_cells(n_cells=300, n_genes=1000, n_types=3)
    >>> dk.impute(cells).method
    'posterior'
    """
    workspace = open_workspace(adata)
    with workspace.roll_back_on_error():
        if not (labels is None or isinstance(labels, str | os.PathLike)):
            values = read_cell_labels(labels, adata.obs, np.flatnonzero(get_cell_mask(adata)))
            adata.obs[GIVEN_LABELS] = pd.Categorical(values.reindex(adata.obs_names))
            labels = GIVEN_LABELS
        run_function(workspace, [imputation.STEP], options | {"labels": labels})
    return imputation.STEP.get_result(adata)


def get_denoised_expression(adata: AnnData, genes: str | Sequence[str], *, layer: str | None = None) -> pd.DataFrame:
    """Return smooth values of any `genes`, as a DataFrame of cells x genes, from the model that `impute` stored.

    The values are counts scaled to the median cell's total. They are for plots and trajectories, not for tests of
    differential expression. If `X` has been normalised since, name the `layer` that holds the counts.

    Examples
    --------
    >>> import dropkit as dk
    >>> cells = dk.simulation.umi_cells(n_cells=300, n_genes=1000, n_types=3)
    >>> _ = dk.impute(cells)
    >>> dk.get_denoised_expression(cells, ["gene20", "gene21"]).shape
    (300, 2)
    """
    workspace = open_workspace(adata)
    workspace.layer = layer or imputation.STEP.read_options(adata).layer
    with limit_threads(-1):
        return compute_denoised_expression(workspace, [genes] if isinstance(genes, str) else list(genes))


@document_options(merge_specs([*QC_STEPS, callers.STEP, comparison.STEP]))
def compare(adata: AnnData, **options: Any) -> CompareResult:
    """Run the other callers beside dropkit's, and compare them by cluster.

    Calls the cells first if that has not been done. Adds `is_cell_<caller>` for each caller that could run, dropkit's
    (`is_cell_dropkit`) included, and `compare_cluster` to `obs`. The UMAP, cNMF usages, markers and gene-set
    scores are in `uns["dropkit"]["compare"]`. `is_cell` is not changed: to adopt a caller, see `call_cells(adopt=)`.
    """
    reused_steps = [*QC_STEPS, call.RAW_MATRIX_STEP]
    run_function(open_workspace(adata), [callers.STEP, comparison.STEP], options, reused_steps)
    return comparison.STEP.get_result(adata)


@document_options(_CALLER_SPECS)
def run_caller(adata: AnnData, name: str, **options: Any) -> pd.Series:
    """Run one other caller, or match one of `imports`. Stores and returns `obs["is_cell_<name>"]`.

    The callers are `cellranger` (the current version), `cellranger2`, `cellranger3`, `knee`, `emptydrops` (DropletUtils
    1.28) and `bivariate`. A note on the call is in `uns["dropkit"]["caller_<name>"]["note"]`.
    """
    workspace = open_workspace(adata)
    reject_unknown_options(options, _CALLER_SPECS)
    values = metrics.STEP.read_options(adata).to_dict() | vars(MitoFilter.from_stored_options(adata)) | options
    values = {key: spec.validate(key, values.get(key)) for key, spec in _CALLER_SPECS.items()}
    caller_options = callers.CallerOptions.from_values(values)
    workspace.layer = caller_options.layer
    with workspace.begin_operation(), workspace.roll_back_on_error(), limit_threads(caller_options.n_jobs):
        mito_filter = MitoFilter(values["mito_genes"], values["max_mito"])
        is_cell, note = run_named_caller(workspace, name, caller_options, mito_filter)
        record = {"options": serialize_options(caller_options), "seed": caller_options.seed, "note": note}
        write_record(adata, f"caller_{name}", record)
        adata.obs[f"is_cell_{name}"] = is_cell
    return adata.obs[f"is_cell_{name}"]


def export_cells(adata: AnnData, prefix: PathLike) -> list[Path]:
    """Write the called cells as the 10x directory `prefix`, as `prefix.h5`, and as the table `prefix_barcodes.csv`.

    The cells that `clean` returns are written with their corrected counts.
    """
    return export_called_cells(open_workspace(adata).adata, Path(prefix))
