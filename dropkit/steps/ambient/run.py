"""Correct each library's cells, and store the corrected counts, the ambient fractions and the self-check."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy.sparse import csr_matrix

from dropkit.core.counts import Counts, get_cell_mask, get_source_matrix
from dropkit.core.sparse import Array, compute_column_moments, invert_nonzero, scale_rows
from dropkit.engine.provenance import hash_values
from dropkit.engine.step import StepOutput
from dropkit.engine.workspace import Workspace
from dropkit.models.ambient.background import EmptyDroplets
from dropkit.models.ambient.check import measure_ambient_recovery
from dropkit.models.ambient.removal import remove_background, round_counts
from dropkit.steps import cell_quality, embedding
from dropkit.steps.ambient import STEP, AmbientOptions
from dropkit.steps.cells import MIN_LIBRARY_CELLS, get_fitted_mask
from dropkit.steps.droplets.libraries import (
    Library,
    estimate_pct_ambient,
    get_kind,
    list_libraries,
    select_empty_droplets,
)
from dropkit.steps.droplets.run import require_cells
from dropkit.steps.verdict.classify import classify_barcodes

_FROM_CELLS = "With no empty droplets to measure, the background was estimated from the cells."
_UNIDENTIFIED = (
    "Nothing was changed: there are no empty droplets, and no type's genes appear as background in another. The cells "
    "are clean, or too similar to tell. Give the raw matrix if there is one."
)
_MIN_RECOVERED, _MAX_LOST = 0.6, 0.03  # for the self-check to pass
_MAX_CHECKED_LIBRARIES = 4


@dataclass(frozen=True)
class _Correction:
    data: Array  # corrected values, parallel to the count matrix's `data`
    fractions: Array  # per barcode; NaN where not corrected
    background: Array  # expected background counts per gene
    corrected_libraries: list[Library]
    checks: list[tuple[float, float]]
    messages: list[str]


def list_inputs(workspace: Workspace, options: AmbientOptions) -> list[Any]:
    return [get_fitted_mask(workspace.adata), get_cell_mask(workspace.adata), _compute_unexcluded_mask(workspace)]


def _compute_unexcluded_mask(workspace: Workspace) -> Array:
    """Return the cells that no earlier step excludes, which the statistics describe."""
    steps = workspace.list_completed_steps(before=STEP)
    if not workspace.is_provided("obs/is_cell"):  # the user's cells are not excluded for their quality
        steps = [step for step in steps if step is not cell_quality.STEP]
    return classify_barcodes(workspace.adata, steps).is_kept


def _summarize_empty_droplets(workspace: Workspace, library: Library, is_cell: Array) -> EmptyDroplets | None:
    if len(rows := select_empty_droplets(workspace, library, is_cell)) == 0:
        return None
    counts = workspace.get_counts()
    totals = counts.totals[rows]
    pseudobulk = compute_column_moments(counts.matrix, rows)[1]
    return EmptyDroplets(pseudobulk, float(totals.mean()), float(np.log(totals).std()))


def _correct_cells(workspace: Workspace, is_cell: Array, options: AmbientOptions) -> _Correction:
    counts = workspace.get_counts()
    matrix = counts.matrix
    data = np.rint(matrix.data, dtype=np.float32 if matrix.data.max() < 2**24 else np.float64)
    correction = _Correction(data, np.full(len(is_cell), np.nan), np.zeros(matrix.shape[1]), [], [], [])
    libraries = [library for library in list_libraries(workspace) if is_cell[library.rows].any()]
    for library in libraries:
        prefix = f"Library {library.name}: " if len(libraries) > 1 else ""
        rows = counts.sort_rows(library.rows[is_cell[library.rows]])
        empty_droplets = _summarize_empty_droplets(workspace, library, is_cell)
        if reason := _explain_unfittable(workspace, rows, empty_droplets):
            round_counts(matrix, rows, options.seed, data)
            correction.messages.append(f"{prefix}Nothing was changed: {reason}.")
            continue
        clusters = workspace.adata.obs[embedding.SUBCLUSTER].to_numpy()[rows]
        removal = remove_background(matrix, rows, counts.totals[rows], clusters, empty_droplets, options.seed, data)
        if not removal.background.is_identified:
            correction.messages.append(prefix + _UNIDENTIFIED)
            continue
        expected = removal.background.compute_expected(np.array([len(rows)]), counts.totals[rows].sum(keepdims=True))[0]
        correction.fractions[rows] = removal.fractions
        correction.background[:] += expected
        correction.corrected_libraries.append(library)
        if not empty_droplets:
            correction.messages.append(prefix + _FROM_CELLS)
        if not removal.background.converged:
            correction.messages.append(f"{prefix}The fit of the background did not converge.")
        if options.check and len(correction.checks) < _MAX_CHECKED_LIBRARIES:
            profile = empty_droplets.pseudobulk if empty_droplets else expected
            correction.checks.append(
                measure_ambient_recovery(matrix, rows, clusters, empty_droplets, profile, options.seed)
            )
    return correction


def _explain_unfittable(workspace: Workspace, rows: Array, empty_droplets: EmptyDroplets | None) -> str:
    if get_kind(workspace.adata) == "plate":
        return "the wells of a plate share no ambient RNA"
    return "there are too few cells to estimate the background" * (len(rows) < MIN_LIBRARY_CELLS and not empty_droplets)


def _select_entries(matrix: csr_matrix, rows: Array) -> Array:
    return np.repeat(np.isin(np.arange(matrix.shape[0]), rows), np.diff(matrix.indptr))


def _correct_kept_barcodes(
    workspace: Workspace, correction: _Correction, is_fitted: Array, is_kept: Array, seed: int
) -> tuple[Array, Array]:
    """Return the data and fractions with the manually kept barcodes corrected too.

    They come from a second fit on all embedded barcodes, which does not depend on which ones were kept.
    """
    counts = workspace.get_counts()
    data, fractions = correction.data.copy(), correction.fractions.copy()
    subclusters = workspace.adata.obs[embedding.SUBCLUSTER].to_numpy()
    for library in correction.corrected_libraries:
        rows = counts.sort_rows(library.rows[subclusters[library.rows] >= 0])
        if is_kept[rows].any():
            refitted = np.zeros_like(data)
            empty_droplets = _summarize_empty_droplets(workspace, library, is_fitted)
            removal = remove_background(
                counts.matrix, rows, counts.totals[rows], subclusters[rows], empty_droplets, seed, refitted
            )
            np.copyto(data, refitted, where=_select_entries(counts.matrix, rows[is_kept[rows]]))
            fractions[rows[is_kept[rows]]] = removal.fractions[is_kept[rows]]
    return data, fractions


def run_ambient(workspace: Workspace, options: AmbientOptions) -> StepOutput:
    adata = workspace.adata
    counts = workspace.get_counts()
    is_fitted = require_cells(workspace, get_fitted_mask(adata))
    is_cell = get_cell_mask(adata) & (counts.totals > 0)
    key = embedding.STEP.read_record(adata)["key"], hash_values(is_fitted), options.check, options.seed
    correction = workspace.get_cached("ambient", key, lambda: _correct_cells(workspace, is_fitted, options))
    data, fractions = _correct_kept_barcodes(workspace, correction, is_fitted, is_cell & ~is_fitted, options.seed)
    data *= np.repeat(is_cell, np.diff(counts.matrix.indptr))
    fractions[~is_cell] = np.nan

    rows = np.flatnonzero(is_cell & _compute_unexcluded_mask(workspace))
    corrected = csr_matrix((data, counts.matrix.indices, counts.matrix.indptr), counts.matrix.shape)
    genes, removed_count = _rank_corrected_genes(counts, corrected, rows)
    figures = {
        "pct_removed": float(100 * removed_count / max(counts.totals[rows].sum(), 1))
        * bool(correction.corrected_libraries),
        "pct_ambient": estimate_pct_ambient(workspace, is_fitted),
    }
    messages = list(correction.messages)
    if uncorrected_count := np.isnan(fractions[is_cell & ~is_fitted]).sum() * bool(correction.corrected_libraries):
        messages.append(
            f"{uncorrected_count:,} manually kept barcodes keep their raw counts: no model applies to them."
        )
    concerns = {}
    if correction.checks:
        recovered = min(check[0] for check in correction.checks)
        lost = max(check[1] for check in correction.checks)
        figures |= {"check_pct_recovered": 100 * recovered, "check_pct_lost": 100 * lost}
        outcome = f"it removed {recovered:.0%} of simulated ambient RNA, and {lost:.1%} of the cells' own RNA"
        if _has_failed_check(figures):
            concerns["warn"] = [f"The ambient RNA self-check failed: {outcome}. Check markers against the raw counts."]
        messages.append(f"The self-check {'failed' if concerns else 'passed'}: {outcome}.")
    headline = f"{figures['pct_removed']:.1f}% of the cells' RNA was background, and was removed"
    record = {
        "headline": headline if figures["pct_removed"] else "No ambient RNA was removed",
        "figures": figures,
        "messages": messages,
        "concerns": concerns,
        "genes": genes if figures["pct_removed"] else genes[:0],
    }
    profile = correction.background * invert_nonzero(correction.background.sum())
    return StepOutput(
        record,
        obs={"ambient_fraction": fractions.astype(np.float32)},
        var={"ambient_profile": counts.expand_to_var(profile, adata.n_vars, 0)},
        layers={"clean": _expand_to_all_features(workspace, corrected, is_cell)},
    )


def _has_failed_check(figures: Mapping[str, float]) -> bool:
    recovered, lost = figures.get("check_pct_recovered", 100), figures.get("check_pct_lost", 0)
    return recovered < 100 * _MIN_RECOVERED or lost > 100 * _MAX_LOST


def _rank_corrected_genes(counts: Counts, corrected: csr_matrix, rows: Array) -> tuple[pd.DataFrame, float]:
    """Return a table of the genes that most cells lost entirely, weighted by counts, and the total removed."""
    detections_before, totals, _ = compute_column_moments(counts.matrix, rows)
    is_detected = csr_matrix((np.minimum(corrected.data, 1), corrected.indices, corrected.indptr), corrected.shape)
    detections_after = compute_column_moments(is_detected, rows)[1]
    removed = np.maximum(totals - compute_column_moments(corrected, rows)[1], 0)
    priority = (detections_before - detections_after) * np.sqrt(removed)
    top = np.argsort(-priority, kind="stable")[: min(30, np.count_nonzero(removed))]
    table = pd.DataFrame(
        {
            "gene": counts.var.index[top].to_numpy(object),
            "Cells before": detections_before[top],
            "Cells after": detections_after[top],
            "% of its counts removed": 100 * removed[top] * invert_nonzero(totals[top]),
        }
    )
    return table, float(removed.sum())


def _expand_to_all_features(workspace: Workspace, corrected: csr_matrix, is_cell: Array) -> csr_matrix:
    """Return `corrected` over all features. Features that are not genes keep their counts."""
    adata, counts = workspace.adata, workspace.get_counts()
    columns = counts.columns.astype(np.int32)[corrected.indices]
    layer = csr_matrix((corrected.data, columns, corrected.indptr.copy()), shape=adata.shape)
    if len(counts.columns) < adata.n_vars:
        others = scale_rows(get_source_matrix(adata, workspace.layer), is_cell, corrected.dtype.type)
        others.data *= counts.expand_to_var(np.zeros(len(counts.columns), bool), adata.n_vars, True)[others.indices]
        layer = layer + others.floor()
    layer.eliminate_zeros()
    return layer


def describe_methods(adata: AnnData) -> str:
    record = STEP.read_record(adata)
    if not (pct_removed := record["figures"]["pct_removed"]):
        return "No ambient RNA was removed."
    is_from_cells = any(_FROM_CELLS in message for message in record["messages"])
    source = "the cells alone" if is_from_cells else "the cells and empty droplets"
    return (
        f"Ambient RNA and swapped molecules were estimated from {source}, and subtracted in integer counts "
        f"({pct_removed:.1f}% of the cells' counts)."
        + " The correction failed its self-check on simulated ambient RNA."
        * _has_failed_check(record["figures"])
    )
