"""Compare the callers over the shared clusters, and store the tables."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from anndata import AnnData

from dropkit.core.sparse import Array
from dropkit.core.summary import Summary
from dropkit.engine.step import StepOutput
from dropkit.engine.workspace import Workspace
from dropkit.io.lists import read_gene_sets
from dropkit.models.cnmf import consensus_nmf
from dropkit.models.differential import log_normalize
from dropkit.steps import call, callers
from dropkit.steps.call.methods import CALLER_DESCRIPTIONS
from dropkit.steps.call.run import get_own_calls
from dropkit.steps.compare import STEP, CompareOptions
from dropkit.steps.compare.agreement import compute_pairwise_agreement, compute_roc_curves
from dropkit.steps.compare.clusters import build_cluster_table, describe_disputes, find_markers, score_gene_sets
from dropkit.steps.embedding import CLUSTER, UMAP
from dropkit.steps.embedding.stored import read_coordinates

_MIN_BARCODES = 30  # for a comparison by cluster


@dataclass(frozen=True, repr=False)
class CompareResult(Summary):
    """The findings, and tables of the callers, of each pair of callers and of the clusters."""

    messages: tuple[str, ...]
    callers: pd.DataFrame
    pairs: pd.DataFrame
    clusters: pd.DataFrame

    @classmethod
    def from_record(cls, adata: AnnData) -> Self:
        record = STEP.read_record(adata)
        tables = (record.get(key, pd.DataFrame()) for key in ("callers", "pairs", "clusters"))
        return cls(tuple(map(str, record["messages"])), *tables)

    def format_headline(self) -> str:
        cell_counts = self.callers["cells"][self.callers["available"]]
        return f"{len(cell_counts)} callers keep from {cell_counts.min():,.0f} to {cell_counts.max():,.0f} barcodes"

    def format_statistics(self) -> dict[str, str]:
        return {
            row.caller: f"{row.cells:,.0f}" if row.available else "unavailable" for row in self.callers.itertuples()
        }


def list_inputs(workspace: Workspace, options: CompareOptions) -> list[Any]:
    adata = workspace.adata
    own_calls = get_own_calls(adata) if "dropkick_score" in adata.obs else None
    return [own_calls, adata.obs.get("dropkick_score"), options.gene_sets and Path(options.gene_sets).expanduser()]


def run_compare(workspace: Workspace, options: CompareOptions) -> StepOutput:
    adata = workspace.adata
    gene_sets = read_gene_sets(options.gene_sets) if options.gene_sets else {}
    others = callers.STEP.read_record(adata)["callers"]
    calls = pd.DataFrame({"dropkit": get_own_calls(adata)})
    for name in others["caller"][others["available"]]:
        calls[name] = adata.obs[f"is_cell_{name}"].to_numpy(bool)
    curves, areas = compute_roc_curves(adata.obs["dropkick_score"].to_numpy(), calls)

    own = {"caller": "dropkit", "available": True, "note": f"score from {call.STEP.read_options(adata).score_cutoff:g}"}
    table = pd.concat([pd.DataFrame([own]), others], ignore_index=True)
    table.insert(2, "cells", table["caller"].map(calls.sum()))
    table.insert(3, "auroc", table["caller"].map(dict(zip(calls.columns[1:], areas[1:]))).astype(float))

    clusters = adata.obs[CLUSTER].where(calls.any(axis=1).to_numpy()).cat.remove_unused_categories()
    rows = np.flatnonzero(clusters.notna())
    analysis: dict[str, Any] = {"messages": [f"Only {len(rows)} barcodes are called, too few to compare by cluster."]}
    if len(rows) >= _MIN_BARCODES:
        analysis = _analyze_clusters(workspace, calls.iloc[rows], rows, clusters.array[rows], gene_sets, options)
    unavailable = table[~table["available"]]
    analysis["messages"] += [f"{row.caller} is unavailable. {row.note}" for row in unavailable.itertuples()]
    obs = {"is_cell_dropkit": calls["dropkit"].to_numpy(), "compare_cluster": clusters.array}
    return StepOutput({"callers": table, "roc": curves, **analysis}, obs)


def _analyze_clusters(
    workspace: Workspace,
    calls: pd.DataFrame,
    rows: Array,
    clusters: pd.Categorical,
    gene_sets: dict[str, list[str]],
    options: CompareOptions,
) -> dict[str, Any]:
    adata, counts = workspace.adata, workspace.get_counts()
    matrix = counts.matrix[rows]
    values = log_normalize(matrix)
    numbers = clusters.categories.astype(int).to_numpy()
    codes = clusters.codes.astype(np.int64)
    set_scores = score_gene_sets(values, counts.var, gene_sets, options.seed) if gene_sets else {}
    programmes = consensus_nmf(
        matrix, options.programmes, restarts=options.restarts, seed=options.seed, n_jobs=options.n_jobs
    )
    table = build_cluster_table(adata.obs.iloc[rows], calls, numbers[codes])
    markers, dots = find_markers(values, counts.var.index, codes, numbers)
    analysis = {
        "messages": describe_disputes(table, list(calls)),
        "barcodes": adata.obs_names[rows].to_numpy(object),
        "umap": read_coordinates(adata, UMAP, rows),
        "usages": programmes.usages.astype(np.float32),
        "programme_genes": counts.var.index.to_numpy(object)[np.argsort(-programmes.marker_scores, axis=1)[:, :10]],
        "programme_choice": programmes.choice,
        "clusters": table,
        "markers": markers,
        "marker_dots": dots,
    }
    if len(pairs := compute_pairwise_agreement(calls, programmes.usages, numbers[codes], options.seed)):
        analysis["pairs"] = pairs
    if set_scores:
        analysis["gene_sets"] = {"names": list(set_scores), "scores": np.column_stack(list(set_scores.values()))}
    return analysis


def describe_methods(adata: AnnData) -> str:
    table = STEP.read_record(adata)["callers"]
    names = table["caller"][table["available"]][1:]
    descriptions = ", ".join(CALLER_DESCRIPTIONS.get(name, f"the imported calls of {name}") for name in names)
    return (
        f"The calls were compared with {descriptions}, by cluster and by sc-UniFrac on consensus NMF usages "
        "(Kotliar et al. 2019)."
    )
