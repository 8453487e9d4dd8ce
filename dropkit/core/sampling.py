"""Random sampling of molecules and permutations, for simulators, Monte Carlo tests and controls."""

import numpy as np
from scipy.sparse import csr_matrix

from dropkit.core.parallel import kernel
from dropkit.core.sparse import Array


def build_guide_table(profile: Array) -> tuple[Array, Array]:
    """Return the CDF of `profile` and a guide table, for inverse-transform sampling in constant time."""
    cumulative = np.cumsum(profile, dtype=np.float64)
    cumulative /= cumulative[-1]
    size = 4 * len(profile)
    return cumulative, np.searchsorted(cumulative, np.arange(size) / size, side="right").astype(np.int32)


@kernel
def draw_molecules(cumulative: Array, guide: Array, concentration: float, uniforms: Array, genes: Array) -> None:
    """Fill `genes` with one Dirichlet-multinomial sample, by a Polya urn."""
    for i in range(len(genes)):
        uniform = uniforms[i]
        if np.isfinite(concentration):
            urn_position = uniform * (i + concentration)
            if urn_position < i:
                genes[i] = genes[int(urn_position)]
                continue
            uniform = min((urn_position - i) / concentration, 1 - 1e-16)
        gene = guide[int(uniform * len(guide))]
        while cumulative[gene] <= uniform:
            gene += 1
        genes[i] = gene


def shuffle_within_genes(matrix: csr_matrix, rng: np.random.Generator) -> csr_matrix:
    """Permute each column independently, which preserves marginal distributions and removes correlations."""
    columns = matrix.tocsc()
    _shuffle_column_entries(columns.indptr.astype(np.int64), columns.indices, matrix.shape[0], rng)
    return columns.tocsr()


@kernel
def _shuffle_column_entries(indptr: Array, indices: Array, n_rows: int, rng: np.random.Generator) -> None:
    permutation = np.arange(n_rows)
    for column in range(len(indptr) - 1):
        for i in range(indptr[column + 1] - indptr[column]):
            j = i + int(rng.random() * (n_rows - i))
            permutation[i], permutation[j] = permutation[j], permutation[i]
            indices[indptr[column] + i] = permutation[i]


@kernel
def hash_to_uniform(row: int, column: int, seed: int) -> float:
    """Return a SplitMix64 hash of (`row`, `column`, `seed`) in [0, 1), independent of chunking."""
    state = (np.uint64(row) << np.uint64(32)) + np.uint64(column) + np.uint64(seed) * np.uint64(0x9E3779B97F4A7C15)
    state = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    state = (state ^ (state >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.int32(state >> np.uint64(40)) / 2**24


@kernel
def generate_entry_noise(rows: Array, columns: Array, seed: int) -> Array:
    """Return uniform noise of mean 0 and variance 1 for each entry of `rows` x `columns`."""
    noise = np.empty((len(rows), len(columns)), dtype=np.float32)
    for i in range(len(rows)):
        for j in range(len(columns)):
            noise[i, j] = (hash_to_uniform(rows[i], columns[j], seed) - 0.5) * np.sqrt(12)
    return noise
