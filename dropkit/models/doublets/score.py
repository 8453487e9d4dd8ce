"""Each cell's probability of being two, within one library."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.sparse import csr_matrix
from scipy.special import expit, logit

from dropkit.core.linalg import find_nearest_neighbors
from dropkit.core.parallel import map_parallel
from dropkit.core.sparse import Array
from dropkit.models.doublets.network import train
from dropkit.models.embedding.axes import Axes, Projection

_MIN_PAIRS, _MAX_PAIRS = 3000, 30_000
_NEIGHBORS, _MAX_ROUNDS = 40, 5
_SUSPECT = 1.0  # log ratio from which a cell is kept out of training, however few doublets are expected
_USUAL_SPREAD = 0.5  # of the cells' log sizes
_RATE_PRIOR_SD = 0.7  # of the log of the expected rate: loading, counting and hashing all move it


@dataclass(frozen=True)
class Doublets:
    probability: Array
    rate: float  # of all doublets, seen or not
    pair_probability: Array  # the same score for the artificial pairs
    parents: Array  # of each cell's nearest artificial pair, as positions among the cells


def score_doublets(
    matrix: csr_matrix,
    rows: Array,
    axes: Axes,
    cells: Projection,
    ambient_count: float,
    rate: float,
    is_rate_known: bool,
    seed: int,
) -> Doublets:
    """`cells` is the projection of one library's `rows`, and `ambient_count` the mean total of its empty droplets."""
    rng, n = np.random.default_rng(seed), len(rows)
    n_pairs = int(np.clip(n, _MIN_PAIRS, _MAX_PAIRS))
    first = rng.integers(n, size=n_pairs)
    pairs = np.column_stack([first, (first + rng.integers(1, n, n_pairs)) % n])
    # Two cells share one droplet's ambient RNA, and often its reagents too, so they yield less than their sum.
    keep = np.maximum(1 - ambient_count / cells.total_counts[pairs].sum(axis=1), 0.75)
    keep *= np.where(rng.random(n_pairs) < 0.3, rng.uniform(0.5, 1, n_pairs), 1)
    artificial = axes.project_rows(matrix, rows[pairs[:, 0]], rows[pairs[:, 1]], keep)
    scores = np.concatenate([cells.scores, artificial.scores])
    sizes = np.concatenate([cells.total_counts, artificial.total_counts])
    n_genes = np.concatenate([cells.gene_counts, artificial.gene_counts])
    # The last components are noise that was fitted to the cells, which would tell any cell from any pair.
    variances = scores[:n].var(axis=0) + 1e-9
    scores = scores * np.sqrt(np.maximum(1 - 1.1 * variances.min() / variances, 0.01)).astype(np.float32)
    neighbors = find_nearest_neighbors(scores, _NEIGHBORS)[1]
    features = _features(scores, np.log(sizes + 1), np.log(n_genes + 1), neighbors, n, pairs)

    def log_ratios(singlets: Array, doublets: Array, round_: int) -> Array:
        """Each half of the cells is scored by a network that has not seen it."""
        half = np.random.default_rng([seed, round_]).permutation(n + n_pairs) % 2

        def fit(side: int) -> Array:
            ones, twos = (
                subset[half[subset] != side] if len(subset) > 20 else subset for subset in (singlets, doublets)
            )
            return train(features, ones, twos, np.random.default_rng([seed, round_, side])).compute_log_odds(features)

        return np.choose(half, list(map_parallel(fit, (0, 1))))

    ratios = log_ratios(np.arange(n), np.arange(n, n + n_pairs), 0)
    # Where sizes range widely, a pair is hardly larger than its larger cell, so all large cells look like pairs.
    upper_spread = np.diff(np.log(np.quantile(sizes[:n], [0.5, 0.95])))[0] / 1.645
    n_suspects, bar = 0, _SUSPECT + 5 * max(upper_spread - _USUAL_SPREAD, 0)
    for round_ in range(1, _MAX_ROUNDS + 1):
        # Likely doublets among the cells teach the wrong lesson, and so do pairs made of them.
        is_suspect = ratios[:n] > min(max(np.quantile(ratios[:n], 1 - 0.8 * rate), 0), bar)
        sound = np.flatnonzero(~is_suspect), n + np.flatnonzero(~is_suspect[pairs].any(axis=1))
        ratios, earlier = log_ratios(*sound, round_), ratios
        if is_suspect.sum() <= 1.25 * n_suspects + 2 and round_ > 1:  # many doublets hide each other at first
            break
        n_suspects = int(is_suspect.sum())
    ratios = (ratios + earlier) / 2
    rate = rate if is_rate_known else estimate_rate(ratios[:n], rate)
    probability = expit(ratios + logit(rate))
    # Where far more cells lie together than pairs at this rate could give, they are a type, however like a pair.
    is_pair = neighbors[:n] >= n
    capacity = (0.5 + 4 * rate * n / n_pairs * is_pair.sum(axis=1)) / np.maximum((~is_pair).sum(axis=1), 1)
    # A pair that has a doublet for a parent says nothing of which types were joined.
    is_sound = np.isin(np.arange(n + n_pairs), sound[1])[neighbors[:n]]
    nearest = np.maximum(neighbors[np.arange(n), (is_sound.astype(int) + is_pair).argmax(axis=1)] - n, 0)
    return Doublets(probability[:n] * np.minimum(capacity, 1), rate, probability[n:], pairs[nearest])


def estimate_rate(log_ratios: Array, expected: float) -> float:
    """The most probable share of doublets, given each cell's likelihood as two against as one."""

    def cost(log_rate: float) -> float:
        likelihood = np.logaddexp(np.log1p(-np.exp(log_rate)), log_rate + log_ratios).sum()
        return (log_rate - np.log(expected)) ** 2 / (2 * _RATE_PRIOR_SD**2) - likelihood

    return float(np.exp(minimize_scalar(cost, bounds=(-8, np.log(0.4)), method="bounded").x))


def _features(scores: Array, sizes: Array, n_genes: Array, neighbors: Array, n: int, pairs: Array) -> Array:
    # A pair lies by its parents, and by their other pairs, only because they share molecules. No real doublet does.
    parents = np.vstack([np.repeat(np.arange(n)[:, None], 2, axis=1), pairs]).T.astype(np.int32)
    counts = np.all([own[:, None] != theirs for theirs in parents[:, neighbors] for own in parents], axis=0)
    is_pair, is_cell = counts & (neighbors >= n), counts & (neighbors < n)
    columns = [sizes, n_genes, n_genes - np.polyval(np.polyfit(sizes - sizes.mean(), n_genes, 2), sizes - sizes.mean())]
    rank = np.cumsum(counts, axis=1, dtype=np.int8)
    for k in (4, 12, _NEIGHBORS - 12):
        near = rank <= k
        columns.append(np.log(((is_pair & near).sum(axis=1) + 1) / ((is_cell & near).sum(axis=1) + 1)))
    for values in (sizes, n_genes):
        columns.append(
            values - ((values[neighbors] * is_cell).sum(axis=1) + values[:n].mean()) / (is_cell.sum(axis=1) + 1)
        )
    table = np.column_stack(columns)
    table = (table - table.mean(axis=0)) / (table.std(axis=0) + 1e-6)
    standard_deviation = scores.std(axis=0) + 1e-6
    return np.column_stack(
        [table, scores / np.sqrt(standard_deviation * standard_deviation.max()), np.ones(len(table))]
    ).astype(np.float32)
