"""Cell Ranger's callers: a simple cut, and from version 3 a test of smaller barcodes against the background."""

import math

import numpy as np
from scipy.sparse import csr_matrix

from dropkit.core.sparse import Array, sum_rows
from dropkit.models.callers.emptydrops import compute_multinomial_fdr, round_counts

# For each chip: its droplets, those of each probe barcode in a multiplexed Flex run, and the test's FDR.
CHIPS = {"next_gem": (90_000, 45_000, 0.01), "gem_x": (160_000, 80_000, 0.001), "lt": (9000, 9000, 0.01)}
_MIN_TESTED = 500  # counts
_SIMPLE_CUT_ONLY = "too few barcodes for a background, so only the simple cut was made"


def call_version2(totals: Array, expected: int = 3000) -> Array:
    """Barcodes above a tenth of the 99th percentile of the `expected` largest totals."""
    return totals > 0.1 * np.quantile(np.sort(totals)[-expected:], 0.99)


def count_within_tenfold(ascending: Array, expected: Array | int) -> Array:
    """How many totals reach a tenth of the 99th percentile of the expected cells."""
    top = ascending[::-1][np.minimum(np.rint(0.01 * np.asarray(expected)).astype(int), len(ascending) - 1)]
    return len(ascending) - np.searchsorted(ascending, np.maximum(np.rint(top / 10), 1))


def call_version3(matrix: csr_matrix, expected: int, n_simulations: int, seed: int) -> tuple[Array, str]:
    """As STARsolo runs it: the background is the barcodes ranked 45,000 to 90,000."""
    matrix, totals, order = _rank_barcodes(matrix)
    n = int(count_within_tenfold(totals[order[::-1]], expected))
    min_count = max(_MIN_TESTED, math.floor(0.01 * totals[order[n // 2]]))
    candidates = order[n : n + 20_000][totals[order[n : n + 20_000]] >= min_count]
    is_cell, note = _call_barcodes(
        matrix, totals, order[:n], candidates, order[45_000:90_000], 0.01, n_simulations, seed
    )
    return is_cell, f"{expected:,} cells expected; {note}"


def call_current_version(
    matrix: csr_matrix, expected: int | None, chip: str, probe_barcodes: int, n_simulations: int, seed: int
) -> tuple[Array, str]:
    """As `cell_calling.py` of version 8 has it. Its simple cut is a mean over 100 resamplings of the barcodes."""
    whole, each_probe, fdr = CHIPS[chip]
    droplets = each_probe * probe_barcodes if probe_barcodes > 1 else whole
    matrix, totals, order = _rank_barcodes(matrix)
    values, counts = np.unique(totals[order], return_counts=True)
    resampled = np.random.default_rng(seed).multinomial(len(order), counts / len(order), 100)
    if expected is None:
        # The number of cells that, if expected, would be found again.
        tries = np.unique(np.rint(np.geomspace(2, droplets // 2, 2000)))
        gaps = ((count_within_tenfold(np.repeat(values, item), tries) - tries) ** 2 / tries for item in resampled)
        expected = max(round(np.mean([tries[item.argmin()] for item in gaps])), 50)
    n = round(np.mean([count_within_tenfold(np.repeat(values, item), expected) for item in resampled]))
    empty_droplets = order[droplets // 2 : droplets]
    candidates = order[n:][totals[order[n:]] >= max(_MIN_TESTED, totals[empty_droplets].max(initial=0) + 1)]
    is_cell, note = _call_barcodes(matrix, totals, order[:n], candidates, empty_droplets, fdr, n_simulations, seed)
    return is_cell, f"{expected:,} cells expected on the chip {chip}; {note}"


def _rank_barcodes(matrix: csr_matrix) -> tuple[csr_matrix, Array, Array]:
    totals = sum_rows(matrix := round_counts(matrix))
    return matrix, totals, np.argsort(-totals, kind="stable")[: np.count_nonzero(totals)]


def _call_barcodes(
    matrix: csr_matrix,
    totals: Array,
    outright: Array,
    candidates: Array,
    empty_droplets: Array,
    fdr: float,
    *draws: int,
) -> tuple[Array, str]:
    is_cell = np.zeros(len(totals), dtype=bool)
    is_cell[outright] = True
    if totals[empty_droplets].sum() < 100:
        return is_cell, _SIMPLE_CUT_ONLY
    is_cell[candidates] = compute_multinomial_fdr(matrix, candidates, totals, empty_droplets, *draws) <= fdr
    return is_cell, f"{len(outright):,} by the simple cut, {is_cell.sum() - len(outright):,} by the test"
