"""The state of the calls, which heads every live view in which barcodes can be selected."""

from anndata import AnnData

from dropkit.core.sparse import Array
from dropkit.core.summary import render_list, render_statistics
from dropkit.steps import metrics, verdict
from dropkit.steps.reasons import MANUAL


def get_sample_id(adata: AnnData) -> str:
    return str(metrics.STEP.read_record(adata)["input"])


def render_call_summary(adata: AnnData, selection: Array) -> str:
    """Return the cell count, the verdict with its first reason, the manual edits and the selection."""
    result = verdict.STEP.get_result(adata)
    statistics = {"cells": f"{result.n_cells:,}", "verdict": result.verdict}
    reason_counts = adata.obs["call_reason"].value_counts()
    statistics |= {reason.value: f"{count:,}" for reason in MANUAL if (count := reason_counts.get(reason.value))}
    if len(selection):
        cell_count = adata.obs["is_cell"].iloc[selection].sum()
        statistics[f"selected, of which {cell_count:,} are cells"] = f"{len(selection):,}"
    return render_statistics(statistics) + ("" if result.verdict == "pass" else render_list(result.messages[:1]))
