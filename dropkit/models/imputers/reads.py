"""The default for read counts: a sparse factor model of the log values, with a zero as missing where the gene is on.

Amplification turns one molecule into many reads, so one zero says little about the level, unlike a zero UMI count.
Zeros do speak together: the chance of detection rises with the level, so a high gene with many zeros is off there.
"""

import numpy as np
from scipy.sparse import csr_matrix
from scipy.special import logit

from dropkit.core.linalg import orthonormalize
from dropkit.core.parallel import kernel, map_parallel
from dropkit.core.sampling import generate_entry_noise
from dropkit.core.sparse import (
    Array,
    apply_per_row,
    compute_column_moments,
    invert_nonzero,
    scale_rows,
    select_submatrix,
    sum_by_group,
    sum_rows,
)
from dropkit.models.imputers.imputer import Imputer, Settings
from dropkit.models.imputers.structure import find_factors, group_similar_cells

_FDR = 0.05
_SELDOM = 0.01  # a fraction of genes off in a group that mere changes of level can produce
_PARTNER_CELLS, _MAX_PARTNER_GENES = 300, 4000  # bound the cost of the gene-gene correlations
_PARTNER_CONTROLS = 200  # shuffled genes, for the null distribution
_PARTNER_FDR = 0.2  # a false partner only leaves some zeros unfilled
_FILL_SD = 0.04  # log10. Without this noise, rank tests report twice as many false patterns on a simulated time course
_RIDGE = 3.0  # detections' worth of belief that a gene's shift along a factor is small


class ReadPosterior(Imputer):
    def __init__(self, matrix: csr_matrix, groups: Array | None, options: Settings) -> None:
        super().__init__(matrix)
        rng, (n, n_genes) = np.random.default_rng(options.seed), matrix.shape
        logged = csr_matrix((np.log10(matrix.data + 1.0), matrix.indices, matrix.indptr), shape=matrix.shape)
        cells = np.repeat(np.arange(n), np.diff(matrix.indptr))
        detections = compute_column_moments(logged, np.arange(n))[0]
        offsets, levels, noise = _fit_additive_model(logged, cells, detections)
        chance, slope = _fit_detection_curve(levels, detections / n)
        residuals = logged.copy()
        residuals.data -= offsets[cells] + levels[matrix.indices]

        # The score of a cell's level: a detection speaks for a higher one, as much as the curve is steep.
        evidence = residuals.copy()
        evidence.data += noise * slope
        scale = invert_nonzero(np.sqrt(sum_rows(evidence.power(2))))
        priority = compute_column_moments(evidence, np.arange(n))[2] * (detections >= 3)
        factors = find_factors(scale_rows(evidence, scale), np.diff(matrix.indptr) * scale, priority, _FDR, rng)
        scores = factors.scores * invert_nonzero(scale)[:, None]
        scores = np.column_stack([scores * invert_nonzero(scores.std(axis=0)), np.ones(n)])
        follows = np.column_stack([factors.loadings != 0, factors.loadings.any(axis=1)])
        loadings = apply_per_row(_fit_ridge, residuals.T.tocsr(), np.arange(n_genes), scores, follows)
        loadings[:, -1] += levels
        # Changing genes leak into the cells' offsets, and would give all other genes the opposite trend.
        is_flat = (~follows[:, -1]).astype(float)
        offsets += residuals @ is_flat / (matrix.sign() @ is_flat + 1)
        self.scores = np.column_stack([scores, offsets]).astype(np.float32)
        self.loadings = np.column_stack([loadings, np.ones(n_genes)]).astype(np.float32)
        self.ceiling = logged.max(axis=0).toarray()[0].astype(np.float32)

        self.groups = group_similar_cells(factors.coordinates, groups, rng)
        sizes = np.bincount(self.groups, self.totals > 0)[:, None]
        hits = sum_by_group(matrix.sign(), np.arange(n), self.groups, len(sizes))
        self.on = (detections > 0) & (compute_dropout_probability(hits, sizes, chance) >= options.threshold)
        self.gene_skip_reasons[~self.on.any(axis=0)] = "may truly be off where they are zero"
        self.gene_skip_reasons[detections == 0] = "have no counts"
        self.partners = find_detection_partners(matrix, self.groups, np.flatnonzero(self.gene_skip_reasons == ""), rng)
        self.seed = options.seed
        self.diagnostics |= {"rank": factors.rank}

    def predict(self, rows: Array, genes: Array, observed: Array) -> Array:
        logs = self.scores[rows] @ self.loadings[genes].T
        logs += np.float32(_FILL_SD) * generate_entry_noise(rows, genes, self.seed)
        counts = 10 ** np.clip(logs, 0, self.ceiling[genes]) - 1
        is_dropout = (observed == 0) & self.on[:, genes][self.groups[rows]] & (self.totals[rows, None] > 0)
        has_partner = self.partners[genes] >= 0
        partner_genes, positions = np.unique(self.partners[genes[has_partner]], return_inverse=True)
        is_dropout[:, has_partner] &= self.get_observed(rows, partner_genes)[:, positions] > 0
        return np.where(is_dropout, counts, observed)


def find_detection_partners(matrix: csr_matrix, groups: Array, genes: Array, rng: np.random.Generator) -> Array:
    """Return the gene that each of `genes` is most correlated with within groups, or -1 if that may be chance.

    Dropouts are independent, so zeros that coincide within groups are real, as those of Y genes in female cells are.
    """
    from scipy.stats import false_discovery_control, gumbel_r

    rows = np.arange(0, matrix.shape[0], matrix.shape[0] // _PARTNER_CELLS + 1)
    detection_rates = matrix[rows].getnnz(axis=0) / len(rows)
    pool = np.flatnonzero((detection_rates > 0.2) & (detection_rates < 0.95))
    pool = np.sort(pool[np.argsort(np.abs(detection_rates[pool] - 0.7), kind="stable")[:_MAX_PARTNER_GENES]])
    residuals = select_submatrix(matrix, rows, pool).log1p().toarray()
    # Group means, and each cell's overall detection rate, explain the coincidences that dropouts do cause.
    covariates = np.column_stack([groups[rows, None] == np.unique(groups), residuals.sum(axis=1)]).astype(np.float32)
    basis = orthonormalize(covariates)
    residuals -= basis @ (basis.T @ residuals)
    residuals *= invert_nonzero(np.linalg.norm(residuals, axis=0).round(3)).astype(np.float32)

    def correlate_with_pool(columns: Array, own_indices: Array) -> tuple[Array, Array]:
        correlations = columns.T @ residuals
        correlations[np.arange(len(own_indices)), own_indices] = 0
        return correlations.max(axis=1, initial=0), correlations.argmax(axis=1)

    partners = np.full(matrix.shape[1], -1)
    if len(targets := np.flatnonzero(np.isin(pool, genes))):
        chunks = np.array_split(targets, len(targets) // 500 + 1)
        results = map_parallel(lambda chunk: correlate_with_pool(residuals[:, chunk], chunk), chunks)
        best_correlations, best_indices = map(np.concatenate, zip(*results))
        controls = rng.choice(targets, _PARTNER_CONTROLS)
        shuffled = rng.permuted(residuals[:, controls], axis=0)
        shuffled -= basis @ (basis.T @ shuffled)
        shuffled *= invert_nonzero(np.linalg.norm(shuffled, axis=0).round(3)).astype(np.float32)
        null_maxima, _ = correlate_with_pool(shuffled, controls)
        scale = max(null_maxima.std() * np.sqrt(6) / np.pi, 1e-6)  # maxima follow a Gumbel distribution
        p_values = gumbel_r.sf(best_correlations, null_maxima.mean() - np.euler_gamma * scale, scale)
        is_significant = false_discovery_control(p_values) <= _PARTNER_FDR
        partners[pool[targets[is_significant]]] = pool[best_indices[is_significant]]
    return partners


def compute_dropout_probability(hits: Array, sizes: Array, chance: Array) -> Array:
    """Per group and gene, the fraction of its zeros that failed detection explains. `chance` is that of detection."""
    rate = hits.sum(axis=0) / sizes.sum()
    # A group goes with the whole sample unless it plainly differs, or chance would fill one type and not the next.
    differs = (hits - sizes * rate) ** 2 > 9 * sizes * rate * (1 - rate)
    fraction, n = np.where(differs, hits * invert_nonzero(sizes), rate), np.where(differs, sizes, sizes.sum())
    highest = (fraction * n + 2 + 2 * np.sqrt(n * fraction * (1 - fraction) + 1)) / (n + 4)  # Wilson's bound
    explained = np.minimum((1 - chance) / chance * highest / np.maximum(1 - highest, 1e-9), 1)
    # One silent group proves little for a faint gene. So ask how often genes are off where that can be told.
    by_chance = (1 - rate) ** sizes
    is_informative = by_chance < 0.1
    truly_off = max(np.count_nonzero(hits[is_informative] == 0) - by_chance[is_informative].sum(), 0) / (
        is_informative.sum() + 1
    )
    # Where they often are, a zero is a dropout only so far as like cells have the gene.
    return np.minimum(explained, np.maximum(_SELDOM / (_SELDOM + truly_off), fraction * (hits > 0)))


def _fit_detection_curve(levels: Array, rates: Array) -> tuple[Array, float]:
    """The usual detection rate of genes at each gene's level, and the slope of its log odds."""
    seen = np.flatnonzero(rates)
    bins = np.array_split(seen[np.argsort(levels[seen], kind="stable")], max(1, min(30, len(seen) // 20)))
    level, rate = np.array([[np.median(levels[genes]), np.median(rates[genes])] for genes in bins]).T
    rate = rate.clip(0.005, 0.995)
    slope = np.cov(level, logit(rate))[0, 1] / level.var(ddof=1) if np.ptp(level) > 0 else 0
    return np.interp(levels, level, rate), max(float(slope), 0)


def _fit_additive_model(logged: csr_matrix, cells: Array, detections: Array) -> tuple[Array, Array, float]:
    """Cell offsets, gene levels and the residual variance. Levels are shrunk to what the detection rate implies."""
    genes, (n, n_genes) = logged.indices, logged.shape
    offsets = np.zeros(n)
    for _ in range(3):
        means = np.bincount(genes, logged.data - offsets[cells], n_genes) * invert_nonzero(detections)
        offsets = np.bincount(cells, logged.data - means[genes], n) / (np.diff(logged.indptr) + 1)
    residuals = logged.data - offsets[cells] - means[genes]
    seen = detections > 0
    noise = max(float(residuals @ residuals) / max(len(residuals) - int(seen.sum()), 1), 1e-6)
    terms = np.vander(np.sqrt(detections / n), 4)
    weights = np.sqrt(np.minimum(detections, 10))
    implied = terms @ np.linalg.lstsq(terms * weights[:, None], means * weights)[0]
    standard_deviation = max(
        np.average((means - implied) ** 2 - noise * invert_nonzero(detections), weights=detections), 1e-4
    )
    return offsets, implied + (means - implied) * detections / (detections + noise / standard_deviation), noise


@kernel
def _fit_ridge(indptr: Array, indices: Array, data: Array, genes: Array, scores: Array, follows: Array) -> Array:
    """For each gene, the ridge regression of its detected values on the factors that it follows."""
    result = np.zeros((len(genes), scores.shape[1]))
    for g, gene in enumerate(genes):
        used = np.flatnonzero(follows[gene])
        k = len(used)
        system = np.zeros((k, k + 1))
        for entry in range(indptr[gene], indptr[gene + 1]):
            cell = indices[entry]
            for a in range(k):
                system[a, k] += scores[cell, used[a]] * data[entry]
                for b in range(k):
                    system[a, b] += scores[cell, used[a]] * scores[cell, used[b]]
        for a in range(k):
            system[a, a] += _RIDGE
        for a in range(k):  # Gauss-Jordan; the matrix is positive definite, so it needs no pivoting
            for other in range(k):
                ratio = system[other, a] / system[a, a] * (other != a)
                for b in range(a, k + 1):
                    system[other, b] -= ratio * system[a, b]
        for a in range(k):
            result[g, used[a]] = system[a, k] / system[a, a]
    return result
