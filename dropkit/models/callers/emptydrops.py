"""EmptyDrops (Lun et al. 2019) as DropletUtils 1.28 runs it."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_matrix
from scipy.special import gammaln

from dropkit.core.errors import InputError
from dropkit.core.parallel import kernel, map_parallel, split_range
from dropkit.core.sampling import build_guide_table, draw_molecules
from dropkit.core.sparse import Array, apply_per_row, compute_column_moments, sum_rows

_DROPLETS_PER_SEED = 250  # fixed, so that results do not depend on the thread count


@dataclass(frozen=True)
class DropletTest:
    """Per barcode; missing where it was not tested."""

    log_probability: Array
    p_value: Array  # also missing for retained barcodes, which need none
    fdr: Array
    retained: Array
    alpha: float


def round_counts(matrix: csr_matrix) -> csr_matrix:
    if matrix.dtype.kind == "i":
        return matrix
    return csr_matrix((np.rint(matrix.data).astype(np.int32), matrix.indices, matrix.indptr), shape=matrix.shape)


def estimate_good_turing(counts: Array) -> Array:
    """Simple Good-Turing proportions (Gale and Sampson 1995). None is zero."""
    values, index, n = np.unique(counts[counts > 0], return_inverse=True, return_counts=True)
    if len(values) < 2:
        raise InputError("The empty droplets hold too few molecules for an ambient profile. Raise lower.")
    gaps = np.r_[values[1:], 2 * values[-1] - values[-2]] - np.r_[0, values[:-1]]
    slope = np.polyfit(np.log(values), np.log(2 * n / gaps), 1)[0]
    smoothed = (values + 1) * ((values + 1) / values) ** slope
    following = np.r_[np.where(np.diff(values) == 1, n[1:], 0), 0]
    turing = (values + 1) * following / n
    standard_deviation = (values + 1) / n * np.sqrt(following * (1 + following / n))
    switched = np.logical_or.accumulate((following == 0) | (np.abs(turing - smoothed) <= 1.96 * standard_deviation))
    adjusted = np.where(switched, smoothed, turing)
    n_unseen = np.count_nonzero(counts == 0)
    unseen_mass = max(np.count_nonzero(counts == 1), n_unseen > 0) / counts.sum()
    proportions = np.full(len(counts), unseen_mass / max(n_unseen, 1))
    proportions[counts > 0] = (1 - unseen_mass) * adjusted[index] / (n @ adjusted)
    return proportions


def compute_ambient_profile(matrix: csr_matrix, empty_droplets: Array) -> Array:
    """Good-Turing proportions over the genes seen in any barcode; zero for the rest."""
    pooled = compute_column_moments(matrix, empty_droplets)[1]
    if not pooled.any():
        raise InputError("No barcode is small enough to be surely empty. Give the raw matrix, or raise lower.")
    seen = compute_column_moments(matrix, np.arange(matrix.shape[0]))[1] > 0
    profile = np.zeros(len(pooled))
    profile[seen] = estimate_good_turing(pooled[seen])
    return profile


def estimate_alpha(matrix: csr_matrix, empty_droplets: Array, totals: Array, profile: Array) -> float:
    """The Dirichlet concentration of greatest likelihood among the empty droplets."""
    from scipy.optimize import minimize_scalar

    # The likelihood depends only on how often each (gene, count) pair and each total occurs.
    entries = matrix[empty_droplets]
    present = entries.data > 0
    keys = entries.data[present].astype(np.int64) * len(profile) + entries.indices[present]
    pairs, repeats = np.unique(keys, return_counts=True)
    counts, fractions = pairs // len(profile), profile[pairs % len(profile)]
    sizes, size_repeats = np.unique(totals[empty_droplets], return_counts=True)

    def compute_loss(alpha: float) -> float:
        per_gene = repeats @ (gammaln(counts + alpha * fractions) - gammaln(alpha * fractions))
        return -(per_gene + size_repeats @ (gammaln(alpha) - gammaln(sizes + alpha)))

    return float(minimize_scalar(compute_loss, bounds=(0.01, 10_000), method="bounded", options={"xatol": 1e-3}).x)


def simulate_p_values(statistics: Array, totals: Array, profile: Array, alpha: float, n: int, seed: int) -> Array:
    """For each barcode, the p-value from `n` simulated empty droplets of its total."""
    if len(totals) == 0:
        return np.zeros(0)
    order = np.lexsort((statistics, totals))
    # Equal statistics must count as ties, though they were summed in another order.
    sorted_statistics, sorted_totals = statistics[order] + 1e-9, totals[order].astype(np.int64)
    starts = np.searchsorted(sorted_totals, np.arange(sorted_totals[-1] + 2))
    table = build_guide_table(profile)
    weights = profile if np.isinf(alpha) else alpha * profile

    def simulate_batch(span: slice) -> Array:
        rng = np.random.default_rng([seed, span.start])
        return _simulate_droplets(*table, weights, alpha, sorted_statistics, starts, span.stop - span.start, rng)

    first_reached = sum(map_parallel(simulate_batch, split_range(n, _DROPLETS_PER_SEED), "Simulating empty droplets"))
    running = np.r_[0, np.cumsum(first_reached)]
    p_values = np.empty(len(totals))
    p_values[order] = (running[1:] - running[starts[sorted_totals]] + 1) / (n + 1)
    return p_values


def run_emptydrops(
    matrix: csr_matrix,
    *,
    lower: float = 100,
    retain: float = np.inf,
    alpha: float | None = np.inf,
    n_simulations: int = 10_000,
    seed: int = 0,
) -> DropletTest:
    """Test every barcode above `lower` against the ambient profile, with the Dirichlet `alpha`: None estimates it."""
    matrix = round_counts(matrix)
    totals = sum_rows(matrix)
    empty_droplets, rows = np.flatnonzero((totals <= lower) & (totals > 0)), np.flatnonzero(totals > lower)
    profile = compute_ambient_profile(matrix, empty_droplets)
    alpha = estimate_alpha(matrix, empty_droplets, totals, profile) if alpha is None else float(alpha)
    statistics, size = _compute_statistics(matrix, rows, profile, alpha), totals[rows]
    log_probability, p_value, fdr = np.full((3, len(totals)), np.nan)
    normaliser = 0 if np.isinf(alpha) else gammaln(alpha) - gammaln(size + alpha)
    log_probability[rows] = statistics + gammaln(size + 1) + normaliser
    tested = size < retain
    p_value[rows[tested]] = simulate_p_values(statistics[tested], size[tested], profile, alpha, n_simulations, seed)
    fdr[rows] = _adjust_p_values(np.nan_to_num(p_value[rows]))
    return DropletTest(log_probability, p_value, fdr, (totals >= retain) & (totals > lower), alpha)


def compute_multinomial_fdr(
    matrix: csr_matrix, rows: Array, totals: Array, empty_droplets: Array, n: int, seed: int
) -> Array:
    """The test as Cell Ranger runs it on these rows. There a tie does not count."""
    profile = compute_ambient_profile(matrix, empty_droplets)
    statistics = _compute_statistics(matrix, rows, profile, np.inf) - 2e-9
    return _adjust_p_values(simulate_p_values(statistics, totals[rows], profile, np.inf, n, seed))


def _adjust_p_values(p_values: Array) -> Array:
    from scipy.stats import false_discovery_control  # slow to import

    return false_discovery_control(p_values)


def _compute_statistics(matrix: csr_matrix, rows: Array, profile: Array, alpha: float) -> Array:
    finite = bool(np.isfinite(alpha))
    return apply_per_row(_compute_row_statistics, matrix, rows, profile * alpha if finite else profile, finite)


@kernel
def _compute_row_statistics(
    indptr: Array, indices: Array, data: Array, rows: Array, weights: Array, overdispersed: bool
) -> Array:
    """The part of each barcode's log-probability that is not fixed by its total."""
    result = np.zeros(len(rows))
    for i, row in enumerate(rows):
        for k in range(indptr[row], indptr[row + 1]):
            count, weight = np.float64(data[k]), weights[indices[k]]
            if count == 1:
                result[i] += math.log(weight)
            elif count > 1:
                gain = math.lgamma(count + weight) - math.lgamma(weight) if overdispersed else count * math.log(weight)
                result[i] += gain - math.lgamma(count + 1)
    return result


@kernel
def _simulate_droplets(
    cumulative: Array,
    guide: Array,
    weights: Array,
    alpha: float,
    statistics: Array,
    starts: Array,
    n_droplets: int,
    rng: np.random.Generator,
) -> Array:
    """Grow droplets molecule by molecule. At each observed total, tally the first barcode at least as probable."""
    largest, repeat_weight = len(starts) - 2, 1.0 if np.isfinite(alpha) else 0.0
    first_reached = np.zeros(len(statistics), dtype=np.int64)
    gene_counts, drawn = np.zeros(len(weights), dtype=np.int32), np.empty(largest, dtype=np.int64)
    for _ in range(n_droplets):
        draw_molecules(cumulative, guide, alpha, rng.random(largest), drawn)
        statistic, pending = 0.0, 1.0
        for size in range(1, largest + 1):
            gene = drawn[size - 1]
            # Factors are multiplied up and logged only when needed, since the logarithm is the main cost.
            pending *= (weights[gene] + repeat_weight * gene_counts[gene]) / (gene_counts[gene] + 1)
            gene_counts[gene] += 1
            indices, stop = starts[size], starts[size + 1]
            if indices < stop or not 1e-200 < pending < 1e200:
                statistic, pending = statistic + math.log(pending), 1.0
                while indices < stop and statistics[indices] < statistic:
                    indices += 1
                if indices < stop:
                    first_reached[indices] += 1
        for gene in drawn:
            gene_counts[gene] = 0
    return first_reached
