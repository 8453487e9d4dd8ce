"""Matrices of cells whose expression before dropout is known."""

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from dropkit.core.sparse import Array
from dropkit.simulation.molecules import draw_counts, draw_type_profiles, make_barcode_names, make_gene_table


def read_counts(
    *, n_genes: int = 10_000, n_types: int = 2, cells_per_type: int = 50, decay: float = 0.1, seed: int = 0
) -> AnnData:
    """The scImpute preprint's simulation. `layers["complete"]` holds the counts before dropout.

    Sixty genes per type (`var["raised"]`) are raised two- to tenfold. An entry is zeroed with probability
    exp(-decay x mean^2), where the mean is on the log10 scale: the default zeroes about 72%.
    """
    rng = np.random.default_rng(seed)
    means = np.tile(rng.normal(1.8, 0.5, n_genes), (n_types, 1))
    raised = rng.choice(n_genes, (n_types, min(60, n_genes // (2 * n_types))), replace=False)
    means[np.arange(n_types)[:, None], raised] += np.log10(rng.uniform(2, 10, raised.shape))
    adata = _simulate_dropout(means, cells_per_type, decay, rng)
    adata.obs["true_type"] = pd.Categorical(np.repeat([f"type {i + 1}" for i in range(n_types)], cells_per_type))
    adata.var["raised"] = np.isin(np.arange(n_genes), raised)
    return adata


def time_course(*, n_genes: int = 5000, cells_per_time: int = 60, decay: float = 0.1, seed: int = 0) -> AnnData:
    """Read counts at six times (`obs["time"]`). A fifth of the genes (`var["changing"]`) step up or down once."""
    rng = np.random.default_rng(seed)
    times = np.array([0, 12, 24, 36, 72, 96])
    changing = rng.random(n_genes) < 0.2
    step = changing * rng.choice([-1, 1], n_genes) * np.log10(rng.uniform(3, 10, n_genes))
    after = np.arange(len(times))[:, None] >= rng.integers(1, len(times), n_genes)
    adata = _simulate_dropout(rng.normal(1.8, 0.5, n_genes) + step * after, cells_per_time, decay, rng)
    adata.obs["time"] = np.repeat(times, cells_per_time)
    adata.var["changing"] = changing
    return adata


def _simulate_dropout(group_means: Array, group_size: int, decay: float, rng: np.random.Generator) -> AnnData:
    means = np.repeat(group_means, group_size, axis=0)
    n_cells, n_genes = means.shape
    complete = np.rint(10 ** rng.normal(means, np.abs(rng.normal(0.6, 0.1, n_genes)))).astype(np.float32)
    return AnnData(
        sparse.csr_matrix(complete * (rng.random(means.shape) >= np.exp(-decay * means**2))),
        obs=pd.DataFrame(index=[f"cell{i + 1}" for i in range(n_cells)]),
        var=pd.DataFrame(index=[f"gene{i + 1}" for i in range(n_genes)]),
        layers={"complete": complete},
        varm={"true_log10_mean": group_means.T},
    )


def umi_cells(
    *,
    n_cells: int = 2000,
    n_genes: int = 10_000,
    n_types: int = 6,
    depth: float = 4000,
    concentration: float = 10_000,
    seed: int = 0,
) -> AnnData:
    """UMI counts of cells with no empty droplets. With one type, the genes are independent given the depth.

    `varm["true_profile"]` has each type's fractions, and `var["marker_of"]` the only type that a marker is on in.
    """
    rng = np.random.default_rng(seed)
    profiles, marked = draw_type_profiles(n_types, n_genes, rng)
    names = [f"type {i + 1}" for i in range(n_types)]
    types = np.sort(np.arange(n_cells) % n_types)
    totals = np.ceil(rng.lognormal(np.log(depth), 0.4, n_cells))
    parts = [draw_counts(profile, totals[types == i], rng, concentration) for i, profile in enumerate(profiles)]
    order = rng.permutation(n_cells)
    return AnnData(
        sparse.vstack(parts, format="csr")[order],
        obs=pd.DataFrame({"true_type": pd.Categorical.from_codes(types[order], names)}, make_barcode_names(n_cells)),
        var=make_gene_table(n_genes).assign(marker_of=pd.Categorical.from_codes(marked, names)),
        varm={"true_profile": profiles.T},
    )
