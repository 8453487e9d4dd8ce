"""Which peak of the barcodes' sizes is the empty droplets. The cells decide, since each holds a droplet's worth."""

import itertools
from dataclasses import dataclass

import numpy as np

from dropkit.core.sparse import Array
from dropkit.models.droplets.ambient_profile import AmbientProfile, Barcodes, compute_poisson_bounds, subsample_indices
from dropkit.models.droplets.constants import (
    DISTINCT,
    FILTERED_FROM,
    HELD_AMBIENT,
    MANY_EMPTY_DROPLETS,
    MAX_MIXING,
    MIN_DROPLET,
    OVER_EMPTY_DROPLETS,
)
from dropkit.models.droplets.types import Clusters, cluster, drift, fit_mixture_weights, log_ratios

BIN = 0.05  # of log size


@dataclass(frozen=True)
class Peak:
    size: float
    low: float  # the valleys on either side
    high: float


def compute_log_sizes(sizes: Array) -> Array:
    """For sorted sizes. Whole numbers are spread over their unit, or the small ones would each make a peak."""
    return np.log(sizes + 0.5 + (np.arange(len(sizes)) * 0.618034 % 1 - 0.5) * (sizes < 200)).clip(0)


def find_peaks(sizes: Array) -> list[Peak]:
    """The peaks of the histogram of log size that stand out by more than chance, from the smallest up."""
    counts = np.bincount((compute_log_sizes(sizes) / BIN).astype(int))
    window = np.bartlett(13)
    height = np.convolve(np.r_[counts, np.zeros(13)], window, "same")
    tops = [int(height.argmax())]
    for at in np.argsort(-height, kind="stable").tolist():
        nearest = (
            max((top for top in tops if top < at), default=-1),
            min((top for top in tops if top >= at), default=-1),
        )
        valley = max(height[min(at, top) : max(at, top) + 1].min() for top in nearest if top >= 0)
        if valley < 0.8 * height[at] and height[at] - valley > 2.5 * np.sqrt(height[at] + valley):
            tops.append(int(at))
    tops.sort()

    def convert_to_size(position: float) -> float:
        return max(float(np.exp((position + 0.5) * BIN) - 0.5), 1)

    floors = (a + np.flatnonzero(height[a:b] == height[a:b].min()).mean() for a, b in itertools.pairwise(tops))
    valleys = [0, *map(convert_to_size, floors), np.inf]
    return [Peak(convert_to_size(top), low, high) for top, low, high in zip(tops, valleys, valleys[1:])]


def find_members(barcodes: Barcodes, peak: Peak) -> Array:
    """The barcodes of a peak that are too small to hold a cell as well."""
    return barcodes.find_in_size_range(
        max(peak.low, peak.size / 3), max(min(peak.high, peak.size * OVER_EMPTY_DROPLETS), peak.size + 2)
    )


def estimate_max_ambient_ratio(per_barcode: Array, n_barcodes: int, ambient: Array) -> float:
    """Return an upper bound on ambient counts per barcode, relative to `ambient_counts`."""
    pool, seen = per_barcode * n_barcodes, np.flatnonzero(ambient)
    order = seen[np.argsort(compute_poisson_bounds(pool[seen])[1] / ambient[seen], kind="stable")]
    lacked = order[: np.searchsorted(np.cumsum(ambient[order]), 0.02 * ambient.sum()) + 1]
    return float(compute_poisson_bounds(pool[lacked].sum())[1] / n_barcodes / ambient[lacked].sum())


def find_empty_peak(barcodes: Barcodes, peaks: list[Peak], whole: Array, rng: np.random.Generator) -> Peak | None:
    n = len(barcodes.sizes)
    largest = Clusters.of(barcodes, *cluster(barcodes, np.arange(max(n - 600, 0), n), whole / whole.sum(), 8, rng))
    pseudobulks, counts = largest.pseudobulks, largest.counts
    sizes, possible = pseudobulks.sum(axis=1) / counts, []
    for peak in reversed(peaks):
        at = find_members(barcodes, peak)
        if len(at) < 10:
            continue
        halves = Clusters.of(barcodes, at, np.zeros(len(at), dtype=int)).halves[:, 0]
        pool = halves.sum(axis=0)
        prior = 1000 * (whole + 0.5 * barcodes.genes) / whole.sum()
        ambient = AmbientProfile((pool + prior) / (pool + prior).sum(), pool.sum() + 1000, at)
        distances = np.array([ambient.compute_distance(largest.halves[:, j]) for j in range(len(pseudobulks))])
        is_type, above = distances > DISTINCT, sizes > OVER_EMPTY_DROPLETS * peak.size

        # No cell can be smaller than the droplet that it is in.
        if peak.size >= FILTERED_FROM and (is_type & above).any():
            under = barcodes.find_in_size_range(max(peak.size / 3, FILTERED_FROM), peak.size)
            plainly = np.median(distances[is_type & above]) + 6 * ambient.compute_divergence_error(
                barcodes.sizes[under], 0
            )
            divergence = ambient.compute_divergence(barcodes, under)
            if (
                len(under)
                and np.sum(divergence > plainly + 3 * np.median(divergence)) > 0.15 * counts[is_type & above].sum()
            ):
                continue

        # Empty droplets are alike, where cells fall into types.
        ratios = log_ratios(pseudobulks[is_type], ambient)
        mean, _, varying = drift(barcodes, subsample_indices(at[barcodes.sizes[at] >= 2], 3000), ratios, ambient)
        span = (pseudobulks[is_type] * ratios.T).sum(axis=1) / pseudobulks[is_type].sum(axis=1) - mean
        mixing = (
            np.average(varying / span**2, weights=counts[is_type]) if is_type.any() and peak.size >= MIN_DROPLET else 0
        )
        # Every cell holds their RNA.
        min_count = compute_poisson_bounds(pool)[0] / len(at)
        held = [
            estimate_max_ambient_ratio(pseudobulks[j] / counts[j], counts[j], min_count)
            for j in np.flatnonzero(above)
            if min_count.any()
        ]
        # They are most of the droplets, or else at least the average of the cells, which a small type is not.
        n_members, n_larger = (
            len(barcodes.find_in_size_range(peak.low, peak.high)),
            n - np.searchsorted(barcodes.sizes, peak.high),
        )
        is_usual = is_majority = bool(n_members > 2 * n_larger)
        if not is_usual and above.any() and (peak is peaks[0] or n_members > n_larger / 3):
            profiles = (pseudobulks[above] + prior) / (pseudobulks[above] + prior).sum(axis=1, keepdims=True)
            fractions = fit_mixture_weights(pool, profiles)
            mixture_weights = AmbientProfile(
                fractions @ profiles, 1 / (fractions**2 / pseudobulks[above].sum(axis=1)).sum(), at
            )
            is_usual = mixture_weights.compute_distance(halves) < 2 * DISTINCT
        vouched = pseudobulks[is_type & above].sum() > pseudobulks.sum() / 4
        gap = pseudobulks.sum(axis=1) @ sizes / pseudobulks.sum() / peak.size
        if (
            mixing < MAX_MIXING * np.clip(gap, 1, 4) ** 2
            and (not held or np.median(held) > HELD_AMBIENT)
            and (is_usual or n_members > n_larger or peak.size < FILTERED_FROM / 10)
        ):
            if vouched and is_majority and peak.size >= MIN_DROPLET:
                return peak
            # Where no types speak, as in a sorted sample or a failed one, the highest peak may as well be the cells.
            is_like_empties = (
                n_members >= MANY_EMPTY_DROPLETS * max(1, peak.size / MANY_EMPTY_DROPLETS)
                and np.quantile(barcodes.sizes, 0.02) < FILTERED_FROM
            )
            if peak is not peaks[-1] or vouched or is_like_empties:
                possible.append(peak)
    droplets = [peak for peak in possible if peak.size >= MIN_DROPLET]
    return droplets[-1] if droplets else possible[0] if possible else None
