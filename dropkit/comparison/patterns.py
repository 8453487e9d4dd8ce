"""SCPattern (Leng et al. 2016): each gene's path of ups and downs along a time course."""

from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csr_matrix
from scipy.special import digamma, gammaln, softmax

from dropkit.core.errors import InputError
from dropkit.core.parallel import split_range
from dropkit.core.sparse import Array, invert_nonzero, scale_rows
from dropkit.core.validate import as_csr

_STATES = np.array(["same", "down", "up"])
_NULL_GENES = 10_000


def compute_directional_gaps(before: Array, after: Array) -> Array:
    """Return max(F1 - F2) and max(F2 - F1) of the empirical CDFs of `before` and `after`, per column."""
    values = np.vstack([before, after])
    order = np.argsort(values, axis=0, kind="stable")
    steps = np.where(order < len(before), 1 / len(before), -1 / len(after))
    ends_a_tie = np.diff(np.take_along_axis(values, order, axis=0), axis=0, append=np.inf) > 0
    gaps = np.cumsum(steps, axis=0).round(12) * ends_a_tie
    return np.column_stack([gaps.max(axis=0), -gaps.min(axis=0)]).clip(0)


def fit_dirichlet(triples: Array) -> Array:
    """Return the maximum-likelihood Dirichlet parameters of `triples`."""
    from scipy.optimize import minimize

    mean_log = np.log(triples).mean(axis=0)

    def compute_loss(log_alpha: Array) -> tuple[float, Array]:
        alpha = np.exp(log_alpha)
        value = gammaln(alpha).sum() - gammaln(alpha.sum()) - (alpha - 1) @ mean_log
        return value, alpha * (digamma(alpha) - digamma(alpha.sum()) - mean_log)

    return np.exp(minimize(compute_loss, np.log(10 * triples.mean(axis=0)), jac=True).x)


def _to_simplex(gaps: Array) -> Array:
    smallest = np.where(gaps > 0, gaps, 1).min(axis=0)
    gaps = np.where(gaps > 0, gaps, smallest)
    gaps /= np.maximum(gaps.sum(axis=1, keepdims=True), 1)
    return np.column_stack([gaps, np.maximum(1 - gaps.sum(axis=1), 1e-10)])


def _compute_size_factors(matrix: csr_matrix) -> Array:
    logs = np.log(matrix.data, dtype=np.float64)
    ratios = logs - (np.bincount(matrix.indices, logs) * invert_nonzero(np.bincount(matrix.indices)))[matrix.indices]
    return np.exp([np.median(row) if len(row) else 0 for row in np.split(ratios, matrix.indptr[1:-1])])


def time_patterns(counts: Any, times: Any, *, least: float = 10, seed: int = 0) -> pd.DataFrame:
    """The most probable path of each gene whose scaled counts exceed `least` somewhere, indexed by column number.

    Has the `pattern` (such as "up-same-down"), its `posterior`, and whether the gene `changes`. Cells are scaled by
    the median of ratios over the genes that they detect.
    """
    matrix, times, rng = as_csr(counts), np.asarray(times), np.random.default_rng(seed)
    order = np.unique(times)
    if len(order) < 2:
        raise InputError("A time course needs cells from at least two times.")
    matrix = scale_rows(matrix, invert_nonzero(_compute_size_factors(matrix))).tocsc()
    genes = np.flatnonzero(matrix.max(axis=0).toarray()[0] > least)
    if len(genes) == 0:
        raise InputError(f"No gene exceeds {least:g} counts in any cell. Lower `least`.")

    def compute_gaps(rows: Array, n_before: int, columns: Array, shuffle: bool) -> Array:
        blocks = (
            matrix[:, columns[span]][rows].toarray() for span in split_range(len(columns), 2_000_000 // len(rows))
        )
        blocks = (rng.permuted(block, axis=0) if shuffle else block for block in blocks)
        return _to_simplex(
            np.vstack([compute_directional_gaps(block[:n_before], block[n_before:]) for block in blocks])
        )

    posteriors = []
    for earlier, later in pairwise(order):
        before = np.flatnonzero(times == earlier)
        rows = np.r_[before, np.flatnonzero(times == later)]
        null = fit_dirichlet(compute_gaps(rows, len(before), rng.choice(genes, _NULL_GENES), True))
        # The states' densities differ only in which of the three parts gets the large parameter.
        logs = np.log(compute_gaps(rows, len(before), genes, False))[:, ::-1]
        posteriors.append(softmax((null[2] - null[:2].mean()) * logs, axis=1))
    best = np.argmax(posteriors, axis=2).T
    columns = {"pattern": list(map("-".join, _STATES[best])), "posterior": np.max(posteriors, axis=2).prod(axis=0)}
    return pd.DataFrame(columns | {"changes": best.any(axis=1)}, index=genes)
