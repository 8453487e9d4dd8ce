"""The libraries of a sample, read from the droplet model's stored result."""

from dataclasses import dataclass

import numpy as np
from anndata import AnnData

from dropkit.core.sparse import Array
from dropkit.engine.workspace import Workspace
from dropkit.steps.droplets import DROPLET_CLASS, LIBRARY, STEP
from dropkit.steps.metrics.run import get_metrics
from dropkit.steps.reason_codes import decode_reasons, match_reasons
from dropkit.steps.reasons import EMPTY

# The kinds of matrix that have no empty droplets, as the start of a message.
KINDS_WITHOUT_EMPTY_DROPLETS = {
    "filtered": "This matrix looks filtered already",
    "plate": "These look like the wells of a plate",
    "cleaned": "This matrix is already cleaned",
}
_MIN_EMPTY_DROPLETS = 20  # to estimate the ambient profile from


@dataclass(frozen=True)
class Library:
    name: str
    rows: Array  # its barcodes with counts
    empty_total: float  # the median non-mitochondrial counts of its empty droplets; 0 if it has none
    was_cut: bool
    ambient_profile: Array


def get_kind(adata: AnnData) -> str:
    return str(STEP.read_record(adata)["kind"])


def has_empty_droplets(adata: AnnData) -> bool:
    return get_kind(adata) not in KINDS_WITHOUT_EMPTY_DROPLETS


def list_libraries(workspace: Workspace) -> list[Library]:
    record = STEP.read_record(workspace.adata)
    rows = np.flatnonzero(workspace.get_counts().totals)
    labels = workspace.adata.obs[LIBRARY].array[rows]
    return [
        Library(entry.library, rows[labels == entry.library], entry.empty_total, entry.was_cut, profile.astype(float))
        for entry, profile in zip(record["libraries"].itertuples(), record["ambient_profiles"])
    ]


def select_empty_droplets(workspace: Workspace, library: Library, is_cell: Array) -> Array:
    """Return the rows that measure the ambient RNA of `library`. There are none unless the matrix is raw."""
    if get_kind(workspace.adata) != "raw":
        return library.rows[:0]
    total_counts = workspace.get_counts().totals[library.rows]
    is_empty = match_reasons(decode_reasons(workspace.adata.obs[DROPLET_CLASS]), *EMPTY) & ~is_cell
    # Far smaller barcodes are sequencing errors, and far larger ones may hold a cell fragment.
    is_typical = (total_counts > library.empty_total / 4) & (total_counts < 6 * library.empty_total)
    rows = library.rows[is_empty[library.rows] & is_typical]
    return rows if len(rows) >= _MIN_EMPTY_DROPLETS else rows[:0]


def estimate_pct_ambient(workspace: Workspace, is_cell: Array) -> float:
    """Return the median empty droplet's counts as a percentage of the median cell's, averaged over libraries.

    A cell's droplet holds about as much ambient RNA as an empty one. The result is NaN without empty droplets.
    """
    total_counts = get_metrics(workspace).sizes
    percentages, cell_counts = [], []
    for library in list_libraries(workspace):
        cells = library.rows[is_cell[library.rows]]
        if len(cells) and library.empty_total and not library.was_cut:
            percentages.append(min(100, 100 * library.empty_total / max(np.median(total_counts[cells]), 1)))
            cell_counts.append(len(cells))
    return float(np.average(percentages, weights=cell_counts)) if percentages else np.nan
