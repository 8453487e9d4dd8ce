"""Rank the markers by how often they are detected in the clusters that do not express them."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from dropkit.core.options import StepOptions
from dropkit.core.sparse import invert_nonzero, sum_by_group
from dropkit.core.summary import render_list
from dropkit.engine.step import StepOutput
from dropkit.engine.workspace import Workspace
from dropkit.steps import metrics
from dropkit.steps.cell_quality import QUALITY_CLASS
from dropkit.steps.cells import MIN_LIBRARY_CELLS
from dropkit.steps.contaminants import STEP
from dropkit.steps.droplets.libraries import estimate_pct_ambient, get_kind
from dropkit.steps.embedding import CLUSTER
from dropkit.steps.embedding.stored import label_clusters
from dropkit.steps.reason_codes import decode_reasons, match_reasons
from dropkit.steps.reasons import CELL

_MARKER_FOLD = 10  # between the source cluster and those that do not express the gene
_MIN_AMBIENT_ALLOWANCE = 0.15  # of a cell's counts; also used where there are no empty droplets to measure
_MIN_DETECTION = 0.05  # of the cells that do not express it
_MAX_GENES = 10


def run_contaminants(workspace: Workspace, options: StepOptions) -> StepOutput:
    adata = workspace.adata
    counts = workspace.get_counts()
    is_intact = match_reasons(decode_reasons(adata.obs[QUALITY_CLASS]), *CELL)
    rows = np.flatnonzero(is_intact & adata.obs[CLUSTER].notna().to_numpy())
    if len(rows) < MIN_LIBRARY_CELLS or get_kind(adata) == "plate":
        return StepOutput({})
    _, first_rows, clusters = np.unique(adata.obs[CLUSTER].array.codes[rows], return_index=True, return_inverse=True)
    sizes = np.bincount(clusters)
    cells = counts.matrix[rows]
    indices = np.arange(len(rows))
    pseudobulks = sum_by_group(cells, indices, clusters, len(sizes))
    cells.data[:] = 1
    detections = sum_by_group(cells, indices, clusters, len(sizes))

    profiles = pseudobulks * invert_nonzero(pseudobulks.sum(axis=1))[:, None]
    sources = pseudobulks.argmax(axis=0)
    genes = np.arange(len(sources))
    # Ambient RNA is a mixture of the cells, so it accounts for only a fraction of a gene's mean.
    max_fraction = np.fmax(_MIN_AMBIENT_ALLOWANCE, 2 * estimate_pct_ambient(workspace, is_intact) / 100)
    mean_profile = pseudobulks.sum(axis=0) / pseudobulks.sum()
    is_off = profiles < np.minimum(profiles[sources, genes] / _MARKER_FOLD, max_fraction * mean_profile)
    off_counts = sizes @ is_off
    off_rates = (detections * is_off).sum(axis=0) * invert_nonzero(off_counts)
    is_contaminant = (off_rates >= _MIN_DETECTION) & (off_counts >= MIN_LIBRARY_CELLS)
    top = np.argsort(-off_rates * off_counts * is_contaminant, kind="stable")[: min(_MAX_GENES, is_contaminant.sum())]
    table = pd.DataFrame(
        {
            "Gene": counts.var.index[top].to_numpy(object),
            "Source cluster": label_clusters(adata, rows[first_rows])[sources[top]].astype(object),
            "% detected there": 100 * detections[sources[top], top] / sizes[sources[top]],
            "% detected where not expressed": 100 * off_rates[top],
            "Cells where not expressed": off_counts[top],
        }
    )
    return StepOutput({"genes": table} if len(table) else {})


def build_parts(workspace: Workspace, view_state: Mapping[str, Any]) -> dict[str, Any]:
    table = STEP.read_record(workspace.adata).get("genes")
    lines = [f"Top ambient genes: {', '.join(metrics.STEP.read_record(workspace.adata)['ambient_genes'][:20])}."]
    if table is None:
        lines.append(f"No cluster's marker is detected in {_MIN_DETECTION:.0%} of the cells that do not express it.")
    return {"summary": render_list(lines), "genes": None if table is None else table.round(1)}
