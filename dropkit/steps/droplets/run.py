"""Fit the droplet model to each library, and store the class of each barcode."""

from dataclasses import replace

import numpy as np
import pandas as pd

from dropkit.core.errors import InputError, format_names
from dropkit.core.parallel import map_parallel
from dropkit.core.sparse import Array
from dropkit.engine.provenance import hash_values
from dropkit.engine.step import StepOutput
from dropkit.engine.workspace import Workspace
from dropkit.models.droplets.constants import FILTERED_FROM, FRAGMENT_RATIO
from dropkit.models.droplets.fit import Droplets, fit_droplets
from dropkit.models.imputers.checks import is_umi
from dropkit.models.libraries import find_libraries
from dropkit.steps.cells import is_already_cleaned
from dropkit.steps.droplets import COMPONENT, DROPLET_CLASS, DROPLET_SCORE, LIBRARY, STEP, DropletOptions
from dropkit.steps.metrics.run import get_metrics
from dropkit.steps.reason_codes import decode_reasons, encode_reasons, match_reasons
from dropkit.steps.reasons import CELL, EMPTY, Reason

_MAX_PLATE_WELLS = 50_000
_MIN_PLATE_READS = 1000  # in the median well
_MAX_EMPTY_FRACTION = 0.1  # of the barcodes of a matrix that is treated as cells only


def run_droplets(workspace: Workspace, options: DropletOptions) -> StepOutput:
    mito_mask = get_metrics(workspace).mito
    inputs = hash_values(mito_mask, *STEP.list_inputs(workspace, options))
    key = workspace.get_fingerprint(), inputs, options.seed, is_already_cleaned(workspace)
    output = workspace.get_cached("droplets", key, lambda: _classify_droplets(workspace, options))
    return replace(output, obs={name: values.copy() for name, values in output.obs.items()})


def _classify_droplets(workspace: Workspace, options: DropletOptions) -> StepOutput:
    counts = workspace.get_counts()
    metrics = get_metrics(workspace)
    labels = _label_libraries(workspace, options.libraries)
    rows = counts.sort_rows(np.flatnonzero(metrics.totals))
    is_cleaned = is_already_cleaned(workspace)
    is_plate = (
        len(rows) < _MAX_PLATE_WELLS
        and not is_umi(counts.matrix)
        and np.median(metrics.totals[rows]) > _MIN_PLATE_READS
    )
    codes = np.flatnonzero(np.bincount(labels.codes[rows]))
    library_rows = [rows if len(codes) == 1 else rows[labels.codes[rows] == code] for code in codes]

    def fit_library(members: Array) -> Droplets:
        lacks_empty_droplets = is_plate or is_cleaned
        return fit_droplets(
            counts.matrix, members, metrics.sizes[members], ~metrics.mito, options.seed, lacks_empty_droplets
        )

    fits = list(map_parallel(fit_library, library_rows))
    reasons, scores, components = _combine_fits(fits, library_rows, len(labels))
    kind = "plate" if is_plate else _detect_kind(fits, metrics.totals[rows])
    if is_cleaned:
        kind, reasons[rows], scores[rows] = "cleaned", Reason.INTACT.code, 1
    elif is_plate:
        typical_total = np.quantile(metrics.totals, 0.5, weights=np.sqrt(metrics.totals), method="inverted_cdf")
        reasons[~match_reasons(reasons, *CELL) | (metrics.totals < typical_total / FRAGMENT_RATIO)] = Reason.BLANK.code

    record = {
        "kind": kind,
        "expected_errors": float(np.minimum(scores, 1 - scores).sum()),
        "libraries": pd.DataFrame(
            {
                "library": labels.categories[codes].astype(str),
                "empty_total": [fit.empty_size for fit in fits],
                "was_cut": [fit.was_cut for fit in fits],
            }
        ),
        "ambient_profiles": np.array([fit.ambient for fit in fits], dtype=np.float32),  # libraries x expressed genes
    }
    obs = {DROPLET_CLASS: encode_reasons(reasons), DROPLET_SCORE: scores, COMPONENT: components, LIBRARY: labels}
    return StepOutput(record, obs)


def _label_libraries(workspace: Workspace, column: str | None) -> pd.Categorical:
    obs = workspace.adata.obs
    if column is None:
        counts = workspace.get_counts()
        return find_libraries(obs.index, counts.matrix, counts.totals)
    if column not in obs:
        raise InputError(
            f"There is no obs column {column!r} of libraries. The columns are {format_names(obs.columns, 12)}."
        )
    return pd.Categorical(obs[column].astype(str).fillna("nan"))


def _combine_fits(fits: list[Droplets], library_rows: list[Array], barcode_count: int) -> tuple[Array, Array, Array]:
    """Return each barcode's reason code, probability of a cell, and mixture component."""
    reasons = np.full(barcode_count, Reason.AMBIENT.code, dtype=np.int8)
    scores = np.zeros(barcode_count, dtype=np.float32)
    components = np.full(barcode_count, -1, dtype=np.int16)
    component_count = 0
    for fit, rows in zip(fits, library_rows):
        scores[rows] = fit.p_cell
        is_cell = scores[rows] >= 0.5
        reasons[rows[fit.is_unlike_droplets]] = Reason.BACKGROUND.code
        reasons[rows[is_cell]] = (Reason.DISTINCT if fit.empty_size else Reason.INTACT).code
        reasons[rows[is_cell & fit.by_size & (fit.empty_size > 0)]] = Reason.LARGE.code
        reasons[rows[fit.is_fragment]] = Reason.FRAGMENT.code
        is_occupied = is_cell | fit.is_fragment
        components[rows[is_occupied]] = component_count + fit.classes[is_occupied]
        component_count += len(fit.profiles)
    return reasons, scores, components


def _detect_kind(fits: list[Droplets], total_counts: Array) -> str:
    """Return "raw", "cut" (raw without its smallest barcodes) or "filtered"."""
    if not any(fit.empty_size for fit in fits):
        return "filtered" if np.quantile(total_counts, 0.05) >= FILTERED_FROM else "cut"
    return "cut" if all(fit.was_cut for fit in fits) else "raw"


def get_droplet_output(workspace: Workspace) -> StepOutput:
    """Return the stored result if there is one, and otherwise fit the model without storing it."""
    if workspace.has_result(STEP):
        return StepOutput(STEP.read_record(workspace.adata), workspace.adata.obs)
    return run_droplets(workspace, STEP.read_options(workspace.adata))


def reject_raw_matrix(workspace: Workspace) -> None:
    """Raise `InputError` if the matrix has empty droplets and no `is_cell` column to exclude them."""
    if "is_cell" in workspace.adata.obs:
        return
    total_counts = workspace.get_counts().totals
    lower_quartile, top_percentile = np.quantile(total_counts, [0.25, 0.99])
    is_skewed = len(total_counts) >= 500 and lower_quartile < top_percentile / 5
    if not is_skewed and not workspace.has_result(STEP):  # avoid the fit where the totals rule a raw matrix out
        return
    output = get_droplet_output(workspace)
    is_empty = match_reasons(decode_reasons(pd.Series(output.obs[DROPLET_CLASS])), *EMPTY)
    if (is_skewed or output.record["kind"] == "raw") and is_empty.mean() > _MAX_EMPTY_FRACTION:
        raise InputError(
            f"This is a raw matrix: {is_empty.mean():.0%} of its barcodes are empty droplets. Call the cells first, "
            "with dk.call_cells(adata) or `dropkit clean`."
        )


def require_cells(workspace: Workspace, is_cell: Array) -> Array:
    """Return the barcodes of `is_cell` that have counts. Raise `InputError` if there are none, or they are uncalled."""
    reject_raw_matrix(workspace)
    if not (is_cell := is_cell & (workspace.get_counts().totals > 0)).any():
        raise InputError("There are no cells. The verdict gives the cause.")
    return is_cell
