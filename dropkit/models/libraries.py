"""Detect the libraries in a matrix. Each has its own ambient RNA and doublets, so each is fitted separately."""

import re

import numpy as np
import pandas as pd
from scipy.sparse import csr_matrix

from dropkit.core.sparse import Array, sum_by_group

_SEQUENCE = re.compile(r"[ACGT]{12,}")
_GEM_BARCODE = 16  # bases. In Flex, the sample's probe barcode follows
_OVERHANG = slice(7, 9)  # the two bases in the middle of a 10x barcode, which tell on-chip samples apart
_MIN_BARCODES = 100  # of a library, on average; smaller groups are parts of a name, not libraries


def find_libraries(names: pd.Index, matrix: csr_matrix, totals: Array) -> pd.Categorical:
    """Return each barcode's library: by name affix (GEM well or sample), Flex probe barcode or on-chip overhang."""
    present = np.flatnonzero(totals)
    rows = present[:: len(present) // 20_000 + 1]
    subset = list(map(str, names[rows]))
    matches = [_SEQUENCE.search(name) for name in subset[:: len(subset) // 3000 + 1]]
    sequences = [match for match in matches if match]
    one = pd.Categorical.from_codes(np.zeros(len(names), dtype=np.int8), ["all"])
    if len(sequences) < len(matches):
        return one

    def is_plausible_partition(labels: set[str]) -> bool:
        return 1 < len(labels) <= min(len(present) / _MIN_BARCODES, len(sequences) / 6)

    probes = {match[0][_GEM_BARCODE:] for match in sequences}
    is_flex = is_plausible_partition(probes) and {len(probe) for probe in probes} <= {8, 10}
    by_well = is_plausible_partition({_SEQUENCE.sub("", match.string, 1) for match in sequences})
    if is_flex or by_well:
        removed = re.compile(f"[ACGT]{{{_GEM_BARCODE}}}" if is_flex else _SEQUENCE.pattern)
        return pd.Categorical([removed.sub("", str(name), 1) for name in names])
    if all(match.span() == (0, _GEM_BARCODE) for match in sequences) and _is_on_chip(
        subset, matrix, rows, totals[rows]
    ):
        return pd.Categorical([str(name)[_OVERHANG] for name in names])
    return one


def _is_on_chip(names: list[str], matrix: csr_matrix, rows: Array, totals: Array) -> bool:
    """Test whether ambient total counts or profiles differ by overhang. Names alone cannot show multiplexing."""
    groups, overhangs = pd.factorize(np.array([name[_OVERHANG] for name in names]))
    is_droplet = (totals >= 5) & (totals <= np.quantile(totals, 0.9))
    if not 1 < len(overhangs) <= 4 or np.bincount(groups[is_droplet], minlength=len(overhangs)).min() < 200:
        return False
    groups, rows, totals = groups[is_droplet], rows[is_droplet], totals[is_droplet]
    medians = [np.median(totals[groups == j]) + 5 for j in range(len(overhangs))]

    def compute_chi_square(groups: Array) -> float:
        sums = sum_by_group(matrix, rows, groups, groups.max() + 1)
        sums = sums[:, np.argsort(-sums.sum(axis=0), kind="stable")[:200]]
        expected = np.outer(sums.sum(axis=1), sums.sum(axis=0) / sums.sum()) + 1e-9
        return float(((sums - expected) ** 2 / expected).sum())

    return bool(
        max(medians) > 1.3 * min(medians)
        or compute_chi_square(groups) > 5 * compute_chi_square(np.arange(len(rows)) % len(overhangs))
    )
