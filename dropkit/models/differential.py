"""Differential expression between a group of cells and the rest."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csr_matrix
from scipy.special import stdtr

from dropkit.core.sparse import Array, compute_column_moments, invert_nonzero, scale_rows, sum_rows
from dropkit.core.validate import as_csr


def log_normalize(counts: Any) -> csr_matrix:
    """Return log1p of `counts` scaled to the median total."""
    matrix = as_csr(counts)
    totals = sum_rows(matrix)
    values = scale_rows(matrix, np.median(totals) * invert_nonzero(totals))
    np.log1p(values.data, out=values.data)
    return values


def run_welch_test(inside: Array, outside: Array, n_inside: int, n_outside: int) -> pd.DataFrame:
    """Run Welch's t-test for each gene, from two groups' `compute_column_moments`."""
    from scipy.stats import false_discovery_control

    means, errors = [], []
    for (_, sums, squares), n in ((inside, n_inside), (outside, n_outside)):
        means.append(sums / max(n, 1))
        errors.append(np.maximum(squares - sums * means[-1], 0) / max(n * (n - 1), 1))
    variance = errors[0] + errors[1]
    t = (means[0] - means[1]) * invert_nonzero(np.sqrt(variance))
    degrees_of_freedom = variance**2 * invert_nonzero(
        errors[0] ** 2 / max(n_inside - 1, 1) + errors[1] ** 2 / max(n_outside - 1, 1)
    )
    p = 2 * stdtr(np.maximum(degrees_of_freedom, 1), -np.abs(t))
    return pd.DataFrame({"difference": means[0] - means[1], "t": t, "p_value": p, "fdr": false_discovery_control(p)})


def differential_genes(counts: Any, in_group: Array) -> pd.DataFrame:
    """Welch's t-test of the masked cells against the others on log-normalised counts, with Benjamini-Hochberg FDRs."""
    values, in_group = log_normalize(counts), np.asarray(in_group, dtype=bool)
    inside, outside = np.flatnonzero(in_group), np.flatnonzero(~in_group)
    return run_welch_test(
        compute_column_moments(values, inside), compute_column_moments(values, outside), len(inside), len(outside)
    )
