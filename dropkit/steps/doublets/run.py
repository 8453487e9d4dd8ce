"""Score each library's cells, and store the doublet calls."""

from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from dropkit.core.sparse import Array
from dropkit.engine.provenance import hash_values
from dropkit.engine.step import StepOutput
from dropkit.engine.workspace import Workspace
from dropkit.models.doublets.score import Doublets, score_doublets
from dropkit.steps import embedding
from dropkit.steps.cells import MIN_LIBRARY_CELLS, get_fitted_mask
from dropkit.steps.doublets import STEP, DoubletOptions
from dropkit.steps.droplets.libraries import get_kind, list_libraries, select_empty_droplets
from dropkit.steps.droplets.run import require_cells
from dropkit.steps.embedding.stored import label_clusters, read_axes, read_projection

_RATE_PER_CELL = 0.008 / 1000  # 10x Genomics' figure for its standard chips


def list_inputs(workspace: Workspace, options: DoubletOptions) -> list[Any]:
    return [get_fitted_mask(workspace.adata)]


def _score_libraries(workspace: Workspace, is_cell: Array, options: DoubletOptions) -> list[tuple[Array, Doublets]]:
    """Return the cell rows and the scores of each library that has enough cells."""
    counts = workspace.get_counts()
    axes = read_axes(workspace.adata)
    results = []
    for library in list_libraries(workspace):
        rows = counts.sort_rows(library.rows[is_cell[library.rows]])
        if len(rows) < MIN_LIBRARY_CELLS:
            continue
        empty_rows = select_empty_droplets(workspace, library, is_cell)
        ambient_count = float(counts.totals[empty_rows].mean()) if len(empty_rows) else 0
        rate = options.rate or float(np.clip(_RATE_PER_CELL * len(rows), 0.005, 0.25))
        cells = read_projection(workspace, rows)
        is_rate_known = options.rate is not None
        results.append(
            (rows, score_doublets(counts.matrix, rows, axes, cells, ambient_count, rate, is_rate_known, options.seed))
        )
    return results


def run_doublets(workspace: Workspace, options: DoubletOptions) -> StepOutput:
    adata = workspace.adata
    is_cell = require_cells(workspace, get_fitted_mask(adata))
    messages = []
    results: list[tuple[Array, Doublets]] = []
    if get_kind(adata) == "plate" and not options.rate:
        messages.append("Doublets were not scored: a sorter puts one cell in a well. Give a rate to score them anyway.")
    else:
        # The threshold is not part of the key, so changing it needs no refit.
        key = embedding.STEP.read_record(adata)["key"], hash_values(is_cell), options.rate, options.seed
        results = workspace.get_cached("doublets", key, lambda: _score_libraries(workspace, is_cell, options))
        if sum(len(rows) for rows, _ in results) < is_cell.sum():
            messages.append(f"Doublets were not scored in libraries of under {MIN_LIBRARY_CELLS} cells.")

    scores = np.zeros(adata.n_obs, dtype=np.float32)
    parent_clusters = [np.zeros((0, 2), dtype=str)]
    artificial_scores = [np.zeros(0)]
    undetected_count = 0.0
    for rows, result in results:
        scores[rows] = result.probability
        parents = result.parents[scores[rows] >= options.threshold]
        parent_clusters.append(np.sort(label_clusters(adata, rows)[parents], axis=1))
        artificial_scores.append(result.pair_probability)
        undetected_count += result.rate * len(rows) * np.mean(result.pair_probability < options.threshold)
    is_doublet = scores >= options.threshold
    doublet_count, cell_count = int(is_doublet.sum()), int(is_cell.sum())
    pairs = pd.DataFrame(
        np.concatenate(parent_clusters), columns=["Cluster", "With cluster"], dtype=object
    ).value_counts()
    if results:
        messages.insert(0, f"Expected undetected doublets, mostly homotypic: {undetected_count:,.0f}.")
    if doublet_count:
        origins = (f"{first} and {second} ({count:,})" for (first, second), count in pairs.head(3).items())
        messages.append(f"Most frequent doublet origins, by cluster: {'; '.join(origins)}.")
    record = {
        "headline": f"{doublet_count:,} doublets among {cell_count:,} cells",
        "figures": {
            "n_doublets": doublet_count,
            "pct_doublets": 100 * doublet_count / cell_count,
            "n_doublets_unseen": round(undetected_count),
        },
        "messages": messages,
        "pairs": pairs.reset_index(name="Doublets"),
        "artificial": np.histogram(np.concatenate(artificial_scores), 25, (0, 1))[0],
    }
    return StepOutput(record, {"doublet_score": scores, "is_doublet": is_doublet})


def describe_methods(adata: AnnData) -> str:
    if not STEP.read_record(adata)["artificial"].any():
        return "Doublets were not scored."
    return (
        "Doublets were called in each library by a classifier of cells against sums of random pairs, at a probability "
        f"of at least {STEP.read_options(adata).threshold:g}."
    )
