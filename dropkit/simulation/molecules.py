"""Expression profiles, and counts sampled from them."""

import numpy as np
import pandas as pd
from scipy.sparse import csr_matrix

from dropkit.core.parallel import kernel
from dropkit.core.sampling import build_guide_table, draw_molecules
from dropkit.core.sparse import Array

N_MITO = 13


def make_gene_table(n_genes: int) -> pd.DataFrame:
    names = [f"MT-{i + 1}" for i in range(N_MITO)] + [f"gene{i + 1}" for i in range(n_genes - N_MITO)]
    return pd.DataFrame(index=names)


def make_barcode_names(n: int) -> pd.Index:
    """Return `n` distinct 16-base names. Like a real whitelist, they are equal across samples."""
    codes = np.arange(n, dtype=np.uint32) * np.uint32(2654435761)  # odd, so no two collide
    bases = np.frombuffer(b"ACGT", dtype=np.uint8)[(codes[:, None] >> np.arange(0, 32, 2, dtype=np.uint32)) & 3]
    return pd.Index([f"{name.decode()}-1" for name in bases.view("S16").ravel().tolist()])


def set_mito_fraction(profiles: Array, fraction: float) -> Array:
    """Rescale `profiles` to sum to 1, with `fraction` in the mitochondrial genes."""
    mito, rest = profiles[..., :N_MITO], profiles[..., N_MITO:]
    parts = fraction * mito / mito.sum(-1, keepdims=True), (1 - fraction) * rest / rest.sum(-1, keepdims=True)
    return np.concatenate(parts, axis=-1)


def draw_type_profiles(n_types: int, n_genes: int, rng: np.random.Generator) -> tuple[Array, Array]:
    """Profiles that share a heavy-tailed base, and each gene's marked type or -1.

    In each type a tenth of the genes are moved up or down. One gene in a hundred is a marker, off in all other types.
    """
    base = np.exp(np.minimum(rng.normal(0, 2, n_genes), 6))
    profiles = base * np.exp(rng.normal(0, 1, (n_types, n_genes)) * (rng.random((n_types, n_genes)) < 0.1))
    marked = np.where(rng.random(n_genes) < 0.01 * (n_types > 1), rng.integers(n_types, size=n_genes), -1)
    marked[:N_MITO] = -1
    markers = np.flatnonzero(marked >= 0)
    profiles[:, markers] = 0
    profiles[marked[markers], markers] = 4 * base[markers]
    return set_mito_fraction(profiles, 0.05), marked


def draw_unrelated_profiles(n_types: int, n_genes: int, rng: np.random.Generator) -> Array:
    """Sparse profiles that have nothing in common: Dirichlet draws with a total weight of 300, as 0.01 for each of
    30,000 genes gives in CellBender's simulator."""
    profiles = rng.dirichlet(np.full(n_genes, 300 / n_genes), n_types)
    profiles[:, :N_MITO] = 1
    return set_mito_fraction(profiles, 0.05)


def draw_counts(profile: Array, totals: Array, rng: np.random.Generator, concentration: float = np.inf) -> csr_matrix:
    """Draw one Dirichlet-multinomial row for each of `totals`; multinomial at infinite `concentration`."""
    totals = totals.astype(np.int64)
    arrays = _draw_rows(*build_guide_table(profile), totals, float(concentration), rng)
    return csr_matrix(arrays, shape=(len(totals), len(profile)))


@kernel
def _draw_rows(
    cumulative: Array, guide: Array, totals: Array, concentration: float, rng: np.random.Generator
) -> tuple[Array, Array, Array]:
    capacity = np.minimum(totals, len(cumulative)).sum()
    data, indices = np.empty(capacity, dtype=np.int32), np.empty(capacity, dtype=np.int32)
    indptr = np.zeros(len(totals) + 1, dtype=np.int64)
    gene_counts = np.zeros(len(cumulative), dtype=np.int32)
    filled = 0
    for row, total in enumerate(totals):
        drawn = np.empty(total, dtype=np.int64)
        draw_molecules(cumulative, guide, concentration, rng.random(total), drawn)
        for gene in drawn:
            gene_counts[gene] += 1
        for gene in np.sort(drawn) if total < len(gene_counts) // 40 else np.flatnonzero(gene_counts):
            if gene_counts[gene]:
                data[filled], indices[filled] = gene_counts[gene], gene
                gene_counts[gene] = 0
                filled += 1
        indptr[row + 1] = filled
    return data[:filled].copy(), indices[:filled].copy(), indptr
