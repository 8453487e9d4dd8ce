"""Does imputation help, and does it invent anything? Held-out data, a simulated difference and controls answer that."""

from collections.abc import Callable

import numpy as np
from scipy.sparse import csr_matrix

from dropkit.core.linalg import cluster_kmeans, compute_pca
from dropkit.core.sampling import shuffle_within_genes
from dropkit.core.sparse import Array, compute_column_moments, invert_nonzero, scale_rows, sum_by_group, sum_rows
from dropkit.models.imputers.imputer import Imputer

type Fitter = Callable[[csr_matrix], Imputer]
TRAINING_FRACTION = 0.9
_SIMULATED_GENES, _SIMULATED_FRACTION = 40, 0.25  # how many genes are thinned in half of the cells, and to what
_TESTED_GENES = 400
_SILENCE_P_VALUE = 1e-4  # the chance of a cluster's silence, were the gene as common there as elsewhere


def is_umi(matrix: csr_matrix) -> bool:
    """UMI counts have ones wherever they have zeros; amplified reads jump from zero to many."""
    sample = matrix[:: max(1, matrix.shape[0] // 500)]
    if np.mean(sample.data < 1.5) >= 0.2:
        return True
    detections, sums, _ = compute_column_moments(sample, np.arange(sample.shape[0]))
    expressed = sums >= sample.shape[0]
    ones = np.count_nonzero((sample.data < 1.5) & expressed[sample.indices])
    return bool(ones >= 0.25 * (sample.shape[0] - detections[expressed]).sum())


def split_counts(matrix: csr_matrix, rng: np.random.Generator, umi: bool = True) -> tuple[csr_matrix, csr_matrix]:
    """Training and test parts: a tenth of the molecules are held out, or for reads a tenth of the non-zero entries."""
    if umi:
        counts = np.floor(matrix.data + rng.random(matrix.nnz) * (matrix.dtype.kind == "f")).astype(np.int32)
        held_out = rng.binomial(counts, 1 - TRAINING_FRACTION).astype(np.int32)
    else:
        counts = matrix.data
        held_out = counts * (rng.random(matrix.nnz) > TRAINING_FRACTION)
    train, test = (
        csr_matrix((data, matrix.indices, matrix.indptr), shape=matrix.shape, copy=True)
        for data in (counts - held_out, held_out)
    )
    train.eliminate_zeros()
    test.eliminate_zeros()
    return train, test


def compute_poisson_loss(expected: Array, test: Array) -> float:
    """Mean of expected - test x log(expected + 1e-6); the logarithm is needed only where a molecule was held out."""
    seen = test > 0
    return float(expected.sum(dtype=np.float64) - test[seen] @ np.log(expected[seen] + 1e-6, dtype=np.float64)) / max(
        test.size, 1
    )


class Validation:
    """One fit to a copy of the data with a difference simulated and some counts hidden, scored on these rows."""

    def __init__(self, fit: Fitter, matrix: csr_matrix, umi: bool, rows: Array, rng: np.random.Generator) -> None:
        self.umi, self.rows, self.rng = umi, rows, rng
        # Plain k-means on principal components, which is independent of the method under test.
        counts = matrix[rows]
        logged = scale_rows(counts, 1e4 * invert_nonzero(sum_rows(counts))).log1p()
        scores, _ = compute_pca(logged, 8, rng, passes=1)
        self.clusters = cluster_kmeans(scores, int(np.clip(len(rows) // 10, 1, 8)), rng)
        # The scored halves are balanced by cluster, or a chance excess of one type would make its markers differ.
        self.in_half = rng.random(matrix.shape[0]) < 0.5
        self.in_half[rows[np.lexsort([rng.random(len(rows)), self.clusters])]] = np.arange(len(rows)) % 2 == 0
        self.matrix, self.simulated = simulate_difference(matrix, self.in_half, rng)
        self.train, self.test = split_counts(self.matrix, rng, umi)
        self.imputer = fit(self.train if self.train.nnz else matrix)
        self.genes = np.union1d(np.flatnonzero(self.imputer.gene_skip_reasons == ""), self.simulated)
        self.before = self.imputer.get_observed(rows, self.genes)
        self.after, self.changed = self.imputer.predict_dense(rows, self.genes)

    def score_held_out(self) -> dict[str, str | float]:
        """Errors on the zeros that were filled; lower is better. `bias` is imputed / held out, so 1 is unbiased."""
        truth = self.test[self.rows][:, self.genes].toarray()
        scored = self.changed & (self.before == 0) & (self.umi | (truth > 0))
        expectation = self.imputer.remove_sampling_noise()
        predicted = self.after if expectation is self.imputer else expectation.predict_dense(self.rows, self.genes)[0]
        (cells, columns), values, truth = np.nonzero(scored), predicted[scored], truth[scored]
        all_rows, errors, bias = np.arange(self.train.shape[0]), [np.nan] * 3, np.nan
        if truth.any() and self.umi:
            scale, sums = (1 - TRAINING_FRACTION) / TRAINING_FRACTION, compute_column_moments(self.train, all_rows)[1]
            baseline = self.imputer.totals[self.rows][cells] * (sums[self.genes] / sums.sum())[columns]
            errors = [
                compute_poisson_loss(prediction * scale, truth)
                for prediction in (values, np.zeros(len(truth)), baseline)
            ]
            bias = values.sum(dtype=np.float64) * scale / truth.sum()
        elif truth.any():
            detections, sums, _ = compute_column_moments(self.train.astype(np.float32).log1p() / np.log(10), all_rows)
            target, prediction = np.log10(truth + 1.0), np.log10(values + 1.0)
            baseline = (sums * invert_nonzero(detections))[self.genes][columns]
            errors = [float(np.sqrt(np.mean((target - item) ** 2))) for item in (prediction, 0, baseline)]
            bias = 10 ** (prediction - target).mean()
        measure = "Poisson loss on filled zeros" if self.umi else "RMSE of hidden values, log10"
        return {"measure": measure, "bias": float(bias), **dict(zip(("imputed", "no_imputation", "gene_mean"), errors))}

    def test_simulated_difference(self) -> dict[str, int]:
        """Count true and false Wilcoxon positives, among the simulated genes and a sample of the filled ones."""
        from scipy.stats import false_discovery_control, mannwhitneyu

        is_simulated, half = np.isin(self.genes, self.simulated), self.in_half[self.rows]
        others = self.rng.permutation(np.flatnonzero(self.changed.any(axis=0) & ~is_simulated))[:_TESTED_GENES]
        tested, result = np.r_[np.flatnonzero(is_simulated), others], {}
        for name, values in (("raw", self.before), ("imputed", self.after)):
            hits = np.zeros(len(tested), dtype=bool)
            if len(tested) and 0 < half.sum() < len(half):
                totals = self.imputer.totals[self.rows] + (values - self.before).sum(axis=1, dtype=np.float64)
                fractions = values[:, tested] * invert_nonzero(totals)[:, None]
                p_values = mannwhitneyu(fractions[half], fractions[~half], method="asymptotic").pvalue
                hits = false_discovery_control(np.nan_to_num(p_values, nan=1)) <= 0.05
            result[f"{name}_true"] = int(hits[is_simulated[tested]].sum())
            result[f"{name}_false"] = int(hits[~is_simulated[tested]].sum())
        return result | {"tested": len(others)}

    def test_silent_genes(self) -> dict[str, float]:
        """Count the genes that are absent from a cluster but common elsewhere, and those made positive in it."""
        counts, clusters = self.matrix[self.rows], self.clusters
        sizes = np.bincount(clusters)[:, None]
        hits = sum_by_group(counts.sign(), np.arange(len(self.rows)), clusters, len(sizes))
        rates = hits.sum(axis=0) / len(self.rows)
        # A shallow cell misses even common genes, so it is less evidence that one is silent.
        is_common = rates > 0.5
        miss_rates = (is_common.sum() - counts.sign() @ is_common.astype(float) + 0.5) / (is_common.sum() + 1)
        by_chance = (1 - rates) ** np.bincount(clusters, np.log(miss_rates) / np.log(miss_rates.mean()))[:, None]
        silent = (hits == 0) & (by_chance < _SILENCE_P_VALUE)
        positive = np.array([(self.after[clusters == j] > 0).mean(axis=0) for j in range(len(sizes))])
        return {
            "silent": int(silent.sum()),
            "switched_on": int((silent[:, self.genes] & (positive > 0.5)).sum()),
            "by_luck": float(by_chance[by_chance < _SILENCE_P_VALUE].sum()),
        }


def simulate_difference(matrix: csr_matrix, in_half: Array, rng: np.random.Generator) -> tuple[csr_matrix, Array]:
    """Return a copy with some genes thinned in the cells of `in_half`, and those genes."""
    n = matrix.shape[0]
    detections, sums, _ = compute_column_moments(matrix, np.arange(n))
    # Genes with a large fraction of the counts are passed over: thinning them would truly raise every other fraction.
    usable = np.flatnonzero((detections > 0.2 * n) & (sums < 5e-4 * sums.sum()))
    genes = rng.permutation(usable)[: min(_SIMULATED_GENES, len(usable) // 10)]
    simulated = matrix.copy()
    thinned = np.repeat(in_half, np.diff(matrix.indptr)) & np.isin(np.arange(len(sums)), genes)[matrix.indices]
    simulated.data[thinned] = rng.binomial(np.rint(matrix.data[thinned]).astype(np.int64), _SIMULATED_FRACTION)
    simulated.eliminate_zeros()
    return simulated, np.sort(genes)


def list_false_positives(checks: dict) -> list[str]:
    """What the simulated-difference and silent-gene checks hold against the method. Each allows for chance."""
    simulated, silent, result = checks["simulated"], checks["silent"], []
    if simulated["imputed_false"] > 1.5 * simulated["raw_false"] + 0.1 * simulated["imputed_true"] + 5:
        result.append(
            f"With a difference simulated in half of the cells, a test found {simulated['imputed_false']:,} false "
            f"genes after imputing, and {simulated['raw_false']:,} before."
        )
    if silent["switched_on"] > 0.02 * silent["silent"] + 2 * silent["by_luck"] + 3:
        result.append(
            f"It switched on {silent['switched_on']:,} of {silent['silent']:,} genes silent in a whole cluster."
        )
    return result


def measure_shuffled_correlation(
    fit: Fitter, matrix: csr_matrix, rows: Array, rng: np.random.Generator
) -> dict[str, float]:
    """On data shuffled within genes, the 99th percentile of gene-gene correlation before and after imputing."""
    shuffled = shuffle_within_genes(matrix, rng)
    rate = compute_column_moments(shuffled, np.arange(shuffled.shape[0]))[0] / shuffled.shape[0]
    genes = np.sort(np.argsort(np.abs(rate - 0.4), kind="stable")[:300])  # those that imputation changes most
    imputer = fit(shuffled)
    per_count = (np.median(imputer.totals) * invert_nonzero(imputer.totals[rows]))[:, None]

    def correlation(counts: Array) -> float:
        centred = np.log1p(counts * per_count)
        centred -= centred.mean(axis=0)
        centred *= invert_nonzero(np.linalg.norm(centred, axis=0).round(9))
        pairs = np.abs(centred.T @ centred)[np.triu_indices(len(genes), 1)]
        return float(np.quantile(pairs, 0.99)) if len(pairs) else np.nan

    return {
        "raw": correlation(imputer.get_observed(rows, genes)),
        "imputed": correlation(imputer.predict_dense(rows, genes)[0]),
    }
