"""Fit one library: find the empty droplets and the profiles, weigh each barcode, and let each class earn its place."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_matrix

from dropkit.core.sparse import Array, hash_rows
from dropkit.models.droplets import constants as c
from dropkit.models.droplets.ambient_profile import (
    AmbientProfile,
    Barcodes,
    compute_poisson_bounds,
    estimate_ambient_profile,
    subsample_indices,
)
from dropkit.models.droplets.empty_droplets import (
    Peak,
    estimate_max_ambient_ratio,
    find_empty_peak,
    find_members,
    find_peaks,
)
from dropkit.models.droplets.mixture import Mixture, fit_mixture
from dropkit.models.droplets.types import Clusters, cluster, compute_evidence, is_explained

_SURE = 3.0  # log odds


@dataclass(frozen=True)
class Droplets:
    """One library's fit. The arrays follow the rows that were given."""

    p_cell: Array  # that the droplet held a cell
    is_fragment: Array  # more likely a piece of a cell than empty or a cell
    by_size: Array  # its class has no markers
    is_unlike_droplets: Array  # its class is background, though not the ambient RNA
    classes: Array  # the likeliest class of cells
    profiles: Array  # of those classes
    ambient: Array  # the profile of the empty droplets, or without any that of all barcodes
    empty_size: float  # their median size; 0 if there are none
    was_cut: bool  # the smallest barcodes were removed, and with them at least half of the empty droplets


def fit_droplets(
    matrix: csr_matrix, rows: Array, sizes: Array, genes: Array, seed: int, is_plate: bool = False
) -> Droplets:
    """`sizes` are the rows' counts in `genes`, a mask that leaves out the mitochondrial ones: those come and go
    freely."""
    rng, present = np.random.default_rng(seed), np.flatnonzero(sizes >= 0.5)
    keys = np.rint(sizes[present]).astype(np.uint64) << np.uint64(32) | hash_rows(matrix, rows[present])
    order = present[np.argsort(keys)]
    barcodes = Barcodes(matrix, rows[order], np.rint(sizes[order]), genes)
    p_cell, flags, classes = np.zeros(len(rows)), np.zeros((3, len(rows)), dtype=bool), np.zeros(len(rows), np.int16)
    if len(order) < 20:  # too few to learn from
        p_cell[order], flat = 1, genes / max(genes.sum(), 1)
        return Droplets(p_cell, flags[0], flags[1], flags[2], classes, flat[None], flat, 0, True)

    whole, peaks = barcodes.sum_counts(np.arange(len(order))), find_peaks(barcodes.sizes)
    peak = None if is_plate else find_empty_peak(barcodes, peaks, whole, rng)
    empty_droplets = find_members(barcodes, peak) if peak else np.zeros(0, dtype=int)
    ambient = estimate_ambient_profile(barcodes, empty_droplets, whole)
    start = np.floor(peak.size) + 1 if peak else barcodes.sizes[0]
    at = barcodes.find_in_size_range(start, np.inf)
    background, profiles = np.ones(len(order)), ambient.profile[None]
    if len(at):
        mixture, has_profile = _fit_classes(barcodes, at, ambient, peak, peaks, start, rng)
        is_cell, is_marked, limits, profiles = _classify_components(barcodes, at, ambient, mixture, peak, peaks)
        held = mixture.posterior * is_cell
        is_whole = barcodes.sizes[at, None] - (peak.size if peak else 0) >= limits
        intact, pieces = (held * is_whole).sum(axis=1), (held * ~is_whole).sum(axis=1)
        background[at], p_cell[order[at]] = 1 - intact - pieces, np.minimum(intact, 1)
        classes[order[at]] = mixture.posterior[:, is_cell].argmax(axis=1) if is_cell.any() else 0
        others = mixture.posterior @ (has_profile & ~is_cell)
        flags[:, order[at]] = (intact < 0.5) & (pieces > background[at]), held @ ~is_marked > intact / 2, others > 0.5
    if peak is None:
        p_cell[order] = np.where(flags[0, order], p_cell[order], 1)
        return Droplets(p_cell, flags[0], flags[1], flags[2], classes, profiles, ambient.profile, 0, True)
    droplets = barcodes.find_in_size_range(peak.low, np.inf)
    empty_size = np.median(barcodes.sizes[droplets[(background[droplets] > 0.5) & ~flags[2, order[droplets]]]])
    was_cut = barcodes.sizes[0] > max(peak.size / c.OVER_EMPTY_DROPLETS, c.MIN_DROPLET)
    return Droplets(
        p_cell, flags[0], flags[1], flags[2], classes, profiles, ambient.profile, float(empty_size), bool(was_cut)
    )


def _fit_classes(
    barcodes: Barcodes,
    at: Array,
    ambient: AmbientProfile,
    peak: Peak | None,
    peaks: list[Peak],
    start: float,
    rng: np.random.Generator,
) -> tuple[Mixture, Array]:
    """The mixture, and which of its classes have a profile."""
    sizes, divergence = barcodes.sizes[at], ambient.compute_divergence(barcodes, at)
    surprise = (divergence - ambient.dispersion) / ambient.compute_divergence_error(sizes, ambient.dispersion)
    can_hold = sizes >= (c.OVER_EMPTY_DROPLETS * peak.size if peak else 0)
    top = np.quantile(sizes[-3000:], 0.99)
    # Profiles made of empty droplets do no harm, as nothing gains evidence from them, so the net is cast wide.
    candidates = can_hold & ((sizes >= top / 8) | (surprise > 6))
    result = _score_cluster_profiles(barcodes, at, ambient, at[candidates], c.N_PROFILES, rng)
    # A faint type shows only when the barcodes that nothing explains are clustered on their own.
    for max_count in (800, 100):
        explained = result.max(axis=1, initial=0)
        rest = at[can_hold & (explained < _SURE)][-max_count:]
        more = _score_cluster_profiles(barcodes, at, ambient, rest, 3, rng) if len(rest) >= 20 else result[:, :0]
        for _ in range(2 if more.shape[1] else 0):  # each round of members gives a sharper profile
            sure = subsample_indices(
                np.flatnonzero(can_hold & (more.max(axis=1) > np.maximum(explained, _SURE / 2))), 1500
            )
            labels = np.unique(more[sure].argmax(axis=1), return_inverse=True)[1]
            more = (
                compute_evidence(barcodes, at, ambient, Clusters.of(barcodes, at[sure], labels)) if len(sure) else more
            )
        result = np.column_stack([result, more])

    best = result.argmax(axis=1) if result.shape[1] else np.zeros(len(at), dtype=int)
    is_sure = can_hold & (result.max(axis=1, initial=0) > _SURE)
    first = [is_sure & (best == j) for j in range(result.shape[1])]
    # Classes with no profile take the cells that look like the ambient RNA, or like nothing else in the sample.
    first += [
        0.5 * (can_hold & (sizes > item.low) & (sizes <= item.high))
        for item in peaks
        if item.size > start * c.OVER_EMPTY_DROPLETS
    ]
    first += [0.5 * ((sizes >= max(2 * start, top / 8)) & (sign * surprise > _SURE / 2)) for sign in (1, -1)]
    posterior = np.column_stack(first).astype(np.float32)
    padded = np.zeros(posterior.shape, dtype=np.float32)
    padded[:, : result.shape[1]] = result
    mixture = fit_mixture(sizes, start - 0.5, padded, divergence, ambient, posterior, peak is not None)
    return mixture, np.arange(posterior.shape[1]) < result.shape[1]


def _score_cluster_profiles(
    barcodes: Barcodes, at: Array, ambient: AmbientProfile, subset: Array, max_count: int, rng: np.random.Generator
) -> Array:
    """Cluster `some`, and weigh all of `at` against the clusters whose members gain from each other's profile."""
    if len(subset) < 5:
        return np.zeros((len(at), 0), dtype=np.float32)
    clusters = Clusters.of(barcodes, *cluster(barcodes, subset, ambient.profile, max_count, rng))
    own = compute_evidence(barcodes, clusters.at, ambient, clusters)[np.arange(len(clusters.at)), clusters.labels]
    is_real = np.array([np.quantile(own[clusters.labels == j], 0.75) > _SURE for j in range(len(clusters.counts))])
    if not is_real.any():
        return np.zeros((len(at), 0), dtype=np.float32)
    return compute_evidence(barcodes, at, ambient, Clusters(clusters.at, clusters.labels, clusters.halves[:, is_real]))


def _classify_components(
    barcodes: Barcodes, at: Array, ambient: AmbientProfile, mixture: Mixture, peak: Peak | None, peaks: list[Peak]
) -> tuple[Array, Array, Array, Array]:
    """Which classes are cells, which have markers, the size under which each is a fragment, and the cells' profiles."""
    k, sizes, empty = len(mixture.centres), np.exp(mixture.centres), peak.size if peak else 0
    best = mixture.posterior.argmax(axis=1)
    is_member = mixture.posterior.sum(axis=1) > 0.5
    groups = [subsample_indices(at[is_member & (best == j)], 200) for j in range(k)]
    clusters = Clusters.of(
        barcodes,
        np.concatenate(groups),
        np.repeat(np.arange(k), list(map(len, groups))),
        k,
        np.arange(sum(map(len, groups))),
    )
    pseudobulks, is_marked, (dispersion, error, markers) = (
        clusters.pseudobulks,
        np.zeros(k, dtype=bool),
        np.zeros((3, k)),
    )
    min_ambient = compute_poisson_bounds(ambient.profile * ambient.molecules)[0] / ambient.molecules * empty
    for j in (j for j in range(k) if len(groups[j])):
        total, weights = pseudobulks[j].sum(), barcodes.sizes[groups[j]]
        standard_deviation = (
            ambient.compute_divergence(barcodes, groups[j], pseudobulks[j] / total) + ambient.breadth / total
        )
        if len(groups[j]) < 5:  # too few to have a mean of their own
            standard_deviation = ambient.compute_divergence(barcodes, groups[j])
        dispersion[j] = np.quantile(standard_deviation, 0.5, weights=weights, method="inverted_cdf")
        error[j] = 2 * ambient.compute_divergence_error(sizes[j], max(dispersion[j], 0)) / np.sqrt(len(groups[j]))
        markers[j] = ambient.compute_marker_fraction(pseudobulks[j])
        # Ambient RNA that has only lost some genes differs too. But a droplet would hold a little of each.
        is_droplet = (
            not min_ambient.any()
            or estimate_max_ambient_ratio(pseudobulks[j] / len(weights), len(weights), min_ambient) > c.HELD_AMBIENT
        )
        is_real = is_droplet or dispersion[j] > c.SAMPLING_NOISE + error[j]
        min_distance = c.DISTINCT * (0.5 if markers[j] else 1) + ambient.dispersion / len(weights)
        is_marked[j] = is_real and (
            markers[j] > c.OWN_MARKERS or ambient.compute_distance(clusters.halves[:, j]) > min_distance
        )
    counts = mixture.posterior.sum(axis=0) * (np.array(list(map(len, groups))) > 0)
    can_hold = (sizes > c.OVER_EMPTY_DROPLETS * empty) & (counts > 0)
    varies = dispersion > c.SAMPLING_NOISE + error
    # A class that is a small part of the barcodes of its size may be no more than those that chance made differ most.
    # Cantelli's inequality says how far that can go.
    n_near = np.array([len(barcodes.find_in_size_range(size / 1.3, size * 1.3)) for size in sizes])
    by_chance = error + np.sqrt(np.maximum(n_near / (counts + 1) - 1, 0)) * ambient.compute_divergence_error(
        sizes, ambient.dispersion
    )
    unlike_empties = np.abs(dispersion - ambient.dispersion) > c.SAMPLING_NOISE + by_chance + ambient.dispersion / 2
    is_cell = can_hold & (is_marked | (varies & unlike_empties))

    def typical() -> float:
        return float(np.quantile(sizes[is_cell], 0.5, weights=(counts * sizes)[is_cell], method="inverted_cdf"))

    # What is only the ambient profile needs a peak of its own, among the cells if there are others, and some variation.
    # A handful of cells make no peak, but they leave a gap below them, which the empty droplets' tail never does.
    has_gap = np.array([len(barcodes.find_in_size_range(size / 6, size / 2.5)) for size in sizes]) < counts / 2
    stands_apart = can_hold & ((sizes > (peak.high if peak else 0)) | (has_gap & (sizes > 6 * empty)))
    if (counts * sizes)[is_cell & is_marked].sum() > (counts * sizes)[stands_apart & ~is_cell].sum() / 10:
        is_too_shallow_to_tell = stands_apart & (error > 5 * c.SAMPLING_NOISE)
        may_vary = ((stands_apart | (sizes > 4 * empty)) & (dispersion > c.SAMPLING_NOISE)) | is_too_shallow_to_tell
        stands_apart = may_vary & (sizes > c.LIKE_CELLS * typical())
    is_cell |= stands_apart & can_hold

    sources = sizes.copy()
    for j in np.flatnonzero(is_cell).tolist():
        if markers[j] < c.OWN_MARKERS:
            sources[j] = max(sizes[j], typical())
        elif len(larger := np.flatnonzero(is_cell & (sizes > 4 * sizes[j]))):
            explained, fractions = is_explained(clusters.halves[:, j], pseudobulks[larger], ambient)
            sources[j] = np.exp(np.average(np.log(sizes[larger]), weights=fractions + 1e-12)) if explained else sizes[j]
    limits = np.minimum(sources / c.FRAGMENT_RATIO, c.LARGEST_FRAGMENT)
    profiles = (
        pseudobulks[is_cell] / pseudobulks[is_cell].sum(axis=1, keepdims=True)
        if is_cell.any()
        else ambient.profile[None]
    )
    return is_cell, is_marked, limits, profiles
