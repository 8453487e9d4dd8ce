"""Store the barcode classes, the statistics of the kept cells, and the verdict."""

from typing import Any

import numpy as np
from anndata import AnnData

from dropkit.core.options import StepOptions
from dropkit.engine.step import StepOutput
from dropkit.engine.workspace import Workspace
from dropkit.steps.cells import get_fitted_mask
from dropkit.steps.droplets.libraries import estimate_pct_ambient, has_empty_droplets
from dropkit.steps.metrics.run import get_metrics
from dropkit.steps.verdict import STEP
from dropkit.steps.verdict.checks import explain_failure, list_notes, list_warnings
from dropkit.steps.verdict.classify import Classification, classify_barcodes
from dropkit.steps.verdict.clusters import describe_clusters


def list_inputs(workspace: Workspace, options: StepOptions) -> list[Any]:
    """Return the keys of all earlier results, and the classes, which change if the user edits a column."""
    steps = workspace.list_completed_steps(before=STEP)
    keys = {step.name: str(step.read_record(workspace.adata)["key"]) for step in steps}
    if not any(step.exclusions for step in steps):
        return [keys]
    classification = classify_barcodes(workspace.adata, steps)
    return [keys, classification.codes, classification.is_cell]


def _compute_statistics(workspace: Workspace, classification: Classification) -> dict[str, float]:
    metrics = get_metrics(workspace)
    is_kept = classification.is_kept
    exclusions = classification.count_exclusions()
    statistics: dict[str, float] = {"n_cells": int(classification.is_cell.sum())}
    statistics |= {f"n_{name}": int(count) for name, count in zip(exclusions["name"], exclusions["count"])}
    if not is_kept.any():
        return statistics
    statistics |= {
        "median_counts": float(np.median(metrics.totals[is_kept])),
        "median_genes": float(np.median(metrics.n_genes[is_kept])),
        "pct_counts_in_cells": float(100 * metrics.totals[classification.is_cell].sum() / metrics.totals.sum()),
    }
    if metrics.mito.any():
        statistics["median_pct_mito"] = float(np.median(metrics.pct_mito[is_kept]))
    is_fitted = classification.is_cell if classification.is_estimate else get_fitted_mask(workspace.adata)
    if np.isfinite(pct_ambient := estimate_pct_ambient(workspace, is_fitted)):
        statistics["pct_ambient"] = pct_ambient
    return statistics


def run_verdict(workspace: Workspace, options: StepOptions) -> StepOutput:
    adata = workspace.adata
    steps = workspace.list_completed_steps(before=STEP)
    classification = classify_barcodes(adata, steps)
    statistics = _compute_statistics(workspace, classification)

    concerns: dict[str, list[str]] = {"fail": [], "warn": [], "pass": []}
    if failure := explain_failure(workspace, classification):
        concerns["fail"].append(failure)
    else:
        concerns["warn"] += list_warnings(workspace, classification, statistics)
        if not concerns["warn"] and has_empty_droplets(adata):
            concerns["pass"].append("Cells are clearly separated from the empty droplets.")
    for step in steps:
        for level, messages in step.read_record(adata).get("concerns", {}).items():
            concerns[level] += map(str, messages)

    notes = [*list_notes(workspace, classification), *describe_clusters(workspace, classification)]
    record = {
        "verdict": next((level for level, messages in concerns.items() if messages), "pass"),
        "messages": [*concerns["fail"], *concerns["warn"], *concerns["pass"], *notes],
        "figures": statistics,
    }
    return classification.to_output(record)


def summarize_verdict(adata: AnnData) -> dict[str, Any]:
    record = STEP.read_record(adata)
    summary = {"verdict": record["verdict"], **record["figures"]}
    if record["is_estimate"]:
        summary["estimated_cells"] = summary.pop("n_cells")
    return summary


def describe_methods(adata: AnnData) -> str:
    record = STEP.read_record(adata)
    if record["is_estimate"]:
        return ""
    exclusions = record["exclusions"]
    clauses = [f"{count:,} {text}" for count, text in zip(exclusions["count"], exclusions["description"]) if count]
    excluded = f"Barcodes were excluded as follows: {', '.join(clauses)}. " if clauses else ""
    return f"{excluded}This left {adata.n_obs - exclusions['count'].sum():,} cells of {adata.n_obs:,} barcodes."
