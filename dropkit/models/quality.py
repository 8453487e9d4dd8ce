"""Each cell's health, judged against the healthy cells of its type."""

from dataclasses import dataclass

import numpy as np

from dropkit.core.sparse import Array
from dropkit.models.droplets.ambient_profile import AmbientProfile, Barcodes, subsample_indices
from dropkit.models.droplets.constants import DISTINCT
from dropkit.models.droplets.types import Clusters, fit_mixture_weights

_DEVIATIONS = 3.5  # from the type's usual share, on the logit scale, counting the cell's own sampling error
_MIN_MITO_EXCESS = 0.04  # as a fraction of the counts. Less does no harm, however rare it is
_NUCLEUS_LOST = 8  # times less nuclear RNA than the type has. Healthy cells differ by up to about fourfold
_THROUGHOUT = 0.85  # of a type's cells
_MIN_TYPE = 10  # cells, to show a profile of their own
# Damage leaves the nucleus and drains the cytoplasm. A living type stays within these factors of its relatives.
_MAX_NUCLEAR, _MIN_SIZE = 1.8, 0.4
_WITHOUT_NUCLEUS = 0.15  # share of a type's molecules in its own markers, as haemoglobin is in red cells


@dataclass(frozen=True)
class Quality:
    is_dying: Array  # too much mitochondrial RNA for its type
    is_debris: Array  # too little nuclear RNA
    is_unusual: Array  # kept, in a type that is rich in mitochondria or has no nucleus
    usual_limit: float  # the mitochondrial fraction past which an ordinary cell of this sample is dying


@dataclass(frozen=True)
class QualityInput:
    """The barcodes that hold something. Sizes leave out the mitochondrial genes."""

    barcodes: Barcodes
    types: Array
    mito: Array  # counts
    nuclear: Array  # counts of nuclear RNA: unspliced, or of MALAT1 and its kind
    n_genes: Array
    ambient: Array  # its profile


def find_lower_mode(values: Array, weights: Array) -> tuple[float, float]:
    """The centre and the spread of the lowest sizeable group of values.

    Damaged cells lie above, and may be the most.
    """

    def quantile(fraction: float, of: Array) -> float:
        return float(np.quantile(values[of], fraction, weights=weights[of], method="inverted_cdf"))

    near = values <= quantile(0.15, weights > 0) + 1
    for _ in range(4):
        centre = quantile(0.5, near)
        standard_deviation = float(np.clip(centre - quantile(0.16, near), 0.25, 0.5))
        near = values <= centre + 3 * standard_deviation
    return centre, standard_deviation


def classify_cells(cells: QualityInput, are_nuclei: bool) -> Quality:
    sizes, weights = cells.barcodes.sizes, cells.n_genes + 1.0
    mito = np.log((cells.mito + 1) / (sizes + 1))
    fraction, noise = cells.mito / (cells.mito + sizes), 1 / (cells.mito + 1) + 1 / (sizes + 1)

    excess = _MIN_MITO_EXCESS / (4 if are_nuclei else 1)  # in nuclei any of it is cytoplasm

    def is_mito_high(centre: float, standard_deviation: float) -> Array:
        is_far = mito > centre + _DEVIATIONS * np.sqrt(standard_deviation**2 + noise)
        return is_far & (fraction > 1 / (1 + np.exp(-centre)) + excess)

    centre, standard_deviation = find_lower_mode(mito, weights)
    is_dying = is_mito_high(centre, standard_deviation)
    is_unusual, left = np.zeros(len(sizes), dtype=bool), is_dying.copy()
    ordinary = _Reference(cells, ~is_dying)
    # Nuclei have no mitochondria of their own, so no type among them can be rich in them.
    while not are_nuclei and left.sum() >= _MIN_TYPE:
        # Take the high fractions a level at a time, from the top, so that a rich type does not speak for dying cells.
        depth, width = find_lower_mode(-mito[left], weights[left])
        level = left & (-mito <= depth + 2.5 * width)
        is_unusual |= _find_high_mito_cells(level, cells.types, is_dying, ordinary)
        left &= ~level
    is_dying &= ~is_unusual
    for kind in np.unique(cells.types[is_unusual]):  # a rich type has its own dying cells
        high_mito = is_unusual & (cells.types == kind)
        is_dying |= high_mito & is_mito_high(*find_lower_mode(mito[high_mito], weights[high_mito]))
    is_unusual &= ~is_dying

    is_debris = np.zeros(len(sizes), dtype=bool)
    if (~is_dying).any():
        rate = np.quantile((cells.nuclear / sizes)[~is_dying], 0.5, weights=weights[~is_dying], method="inverted_cdf")
        # A piece of a cell is no larger than the cells. Some whole ones, as in early embryos, lack these genes too.
        is_small = sizes < np.quantile(sizes[~is_dying], 0.5, weights=weights[~is_dying], method="inverted_cdf")
        is_debris = ~is_dying & is_small & _is_depleted(cells.nuclear, rate * sizes)
        healthy = _Reference(cells, ~is_dying & ~is_debris)
        for kind in np.unique(cells.types[is_debris & (not are_nuclei)]):
            members = (cells.types == kind) & ~is_dying
            if healthy.compute_marker_fraction(np.flatnonzero(members & is_debris)) > _WITHOUT_NUCLEUS:
                is_debris, is_unusual = is_debris & ~members, is_unusual | (members & is_debris)
            else:  # a type may have less than others, so only what lies far under its own upper part is debris
                is_debris &= ~members | _is_depleted(
                    cells.nuclear, np.maximum(np.quantile((cells.nuclear / sizes)[members], 0.75), rate * 0.7) * sizes
                )
    limit = 1 / (1 + np.exp(-centre - _DEVIATIONS * standard_deviation))
    return Quality(is_dying, is_debris, is_unusual, float(max(limit, 1 / (1 + np.exp(-centre)) + excess)))


def _find_high_mito_cells(level: Array, types: Array, is_high: Array, ordinary: _Reference) -> Array:
    """Those cells at one level of mitochondrial fraction that are a living type.

    Death strikes any type, and richness one.
    """
    sizes = np.bincount(types)
    held, high = (np.bincount(types, item, len(sizes)) / np.maximum(sizes, 1) for item in (level, is_high))
    groups = [(level & (types == kind), high[kind] > _THROUGHOUT) for kind in np.flatnonzero(held)]
    groups.append((level & (held > 0.25)[types], False))  # a type may be spread over several clusters
    is_high_mito = np.zeros(len(types), dtype=bool)
    for members, is_throughout in groups:
        if (members & ~is_high_mito).sum() >= _MIN_TYPE and ordinary.is_living_type(
            np.flatnonzero(members), is_throughout
        ):
            is_high_mito |= members
    # Clusters are rough, so a few of a type's cells always lie in others.
    return level if is_high_mito.sum() > 0.7 * level.sum() else is_high_mito


def _is_depleted(counts: Array, expected: Array) -> Array:
    return counts + np.sqrt(counts) + 1 < expected / _NUCLEUS_LOST


class _Reference:
    """The healthy cells, pooled by type, to set a doubtful population beside."""

    def __init__(self, cells: QualityInput, is_healthy: Array) -> None:
        self.cells, self.at = cells, np.flatnonzero(is_healthy)

    def _fit_nearest_mixture(self, at: Array) -> tuple[Array, AmbientProfile, Array]:
        """Return the population's halves, the nearest mixture of healthy types and ambient RNA, and each cell's part
        in that."""
        cells, subset = self.cells, subsample_indices(self.at, 1000)
        labels = np.unique(cells.types[subset], return_inverse=True)[1]
        pseudobulks = Clusters.of(cells.barcodes, subset, labels).pseudobulks
        at = subsample_indices(at, 200)
        halves = Clusters.of(cells.barcodes, at, np.zeros(len(at), dtype=int), 1, np.arange(len(at))).halves[:, 0]
        totals = pseudobulks.sum(axis=1)
        profiles = np.vstack([(pseudobulks + 300 * cells.ambient) / (totals[:, None] + 300), cells.ambient])
        fractions = fit_mixture_weights(halves.sum(axis=0), profiles)
        # Cells vary, so a pool of few is a rough guide however many molecules it has.
        error = (fractions[:-1] ** 2 * (1 / totals + 1e-4 / np.bincount(labels))).sum() + 1e-9
        return (
            halves,
            AmbientProfile(fractions @ profiles, 1 / error, at),
            (fractions[:-1] / np.bincount(labels))[labels] + 1e-12,
        )

    def compute_marker_fraction(self, at: Array) -> float:
        if len(self.at) == 0 or len(at) == 0:
            return 1.0
        halves, mixture, _ = self._fit_nearest_mixture(at)
        return mixture.compute_marker_fraction(halves.sum(axis=0))

    def is_living_type(self, at: Array, is_throughout: bool) -> bool:
        """Whether these cells have a profile of their own, and as much cytoplasm as their healthy relatives."""
        if len(self.at) < _MIN_TYPE:
            return True
        halves, mixture, parts = self._fit_nearest_mixture(at)
        cells, subset = self.cells, subsample_indices(self.at, 1000)
        sizes, nuclear = cells.barcodes.sizes, (cells.nuclear + 1) / cells.barcodes.sizes
        usual_size, usual_nuclear = (
            np.quantile(values[subset], 0.5, weights=parts, method="inverted_cdf") for values in (sizes, nuclear)
        )
        typical = np.quantile(sizes[subset], 0.5, weights=cells.n_genes[subset], method="inverted_cdf")
        is_drained = np.median(sizes[at]) < _MIN_SIZE * max(usual_size, typical / 4)  # its relatives may be scraps
        is_bare = np.median(cells.nuclear[at]) >= 3 and np.median(nuclear[at]) > _MAX_NUCLEAR * usual_nuclear
        # A shift in nuclear RNA alone is what damage does, so it does not count towards a profile of their own.
        own = mixture.compute_distance(halves) - (np.median(nuclear[at]) - usual_nuclear) ** 2 / usual_nuclear
        return bool((is_throughout or own > 0.7 * DISTINCT + 0.3 / len(at)) and not is_drained and not is_bare)
