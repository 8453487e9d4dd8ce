"""Barcode ranks, and rank plots coloured by group."""

from collections.abc import Sequence

import numpy as np
from anndata import AnnData

from dropkit.charts.chart import Chart, Layer
from dropkit.core.sparse import Array
from dropkit.steps.metrics import STEP

_EXACT_RANK_COUNT = 30_000  # beyond this a log axis cannot resolve single barcodes
_SAMPLED_RANK_COUNT = 20_000


def rank_barcodes(adata: AnnData) -> tuple[Array, Array]:
    """Return the rows with counts in descending order, and their ranks. The tail of a large sample is subsampled."""
    STEP.read_record(adata)
    totals = adata.obs["total_counts"].to_numpy()
    rows = np.flatnonzero(totals)
    ranks = np.arange(len(rows))
    if len(rows) > 2 * _EXACT_RANK_COUNT:  # sorting a million barcodes would cost more than drawing them
        threshold = np.sort(totals[rows])[-_EXACT_RANK_COUNT]
        head, tail = rows[totals[rows] > threshold], rows[totals[rows] <= threshold]
        step = len(tail) // _SAMPLED_RANK_COUNT + 1
        rows = np.r_[head, tail[::step]]
        ranks = np.r_[ranks[: len(head)], ranks[len(head) :: step]]
    return rows[np.argsort(-totals[rows], kind="stable")], ranks + 1


def format_rank_label(ranks: Array) -> str:
    exact_count = np.count_nonzero(ranks == np.arange(1, len(ranks) + 1))
    return "Barcode rank" if exact_count == len(ranks) else f"Barcode rank (subsampled beyond {exact_count:,})"


def build_grouped_rank_chart(adata: AnnData, title: str, groups: Sequence[tuple[str, Array, str]]) -> Chart:
    """Return the rank plot with a layer per (label, mask, colour). Later groups are smaller, as they overlap."""
    rows, ranks = rank_barcodes(adata)
    totals = adata.obs["total_counts"].to_numpy()
    layers = []
    for index, (label, mask, color) in enumerate(group for group in groups if group[1].any()):
        is_shown = mask[rows]
        ids = rows[is_shown]
        style = {"size": max(9 - 2 * index, 2.5), "ids": ids, "names": adata.obs_names}
        layers.append(Layer("points", ranks[is_shown], totals[ids], color, f"{label} ({mask.sum():,})", **style))
    return Chart(title, format_rank_label(ranks), "Total counts", layers, xlog=True, ylog=True, legend="lower left")
