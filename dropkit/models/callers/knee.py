"""Callers that need only each barcode's total."""

from dataclasses import dataclass

import numpy as np

from dropkit.core.errors import InputError
from dropkit.core.sparse import Array

_SKIPPED_RANKS = 50  # the top of the curve is too sparse for slopes


@dataclass(frozen=True)
class KneePoints:
    knee: float
    inflection: float


def compute_rank_curve(totals: Array) -> tuple[Array, Array]:
    """The distinct totals from the largest down, each at the mean rank of its ties."""
    values, counts = (array[::-1] for array in np.unique(totals, return_counts=True))
    return np.cumsum(counts) - (counts - 1) / 2, values


def find_knee_points(totals: Array, lower: float = 100, bounds: tuple[float, ...] = ()) -> KneePoints:
    """The log-log rank curve's steepest point, and before it the point furthest above the chord.

    As in DropletUtils 1.28, `bounds` confine the knee alone.
    """
    if len(bounds) not in (0, 2):
        raise InputError("Give two knee_bounds: the lowest and the highest total to search.")
    ranks, values = compute_rank_curve(totals)
    ranks, values = ranks[values > lower], values[values > lower]
    if len(values) < 3:
        raise InputError("Under three distinct totals lie above lower. Reduce it.")
    x, y = np.log10(ranks), np.log10(values)
    slopes = np.diff(y) / np.diff(x)
    skip = min(len(slopes) - 1, int(np.count_nonzero(ranks <= _SKIPPED_RANKS)))
    right = skip + int(slopes[skip:].argmin())
    left = skip + int(slopes[skip : right + 1].argmax())
    window = np.flatnonzero((values > min(bounds)) & (values < max(bounds))) if bounds else np.arange(left, right + 1)
    if len(window) == 0:
        raise InputError("No total lies between the knee_bounds and above lower. Widen them.")
    knee = window[0]
    if len(window) >= 4:
        chord = np.interp(x[window], x[window[[0, -1]]], y[window[[0, -1]]])
        knee = window[(y[window] - chord).argmax()]
    return KneePoints(float(values[knee]), float(values[right]))
