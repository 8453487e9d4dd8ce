"""Raw droplet matrices whose cells are known."""

from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from dropkit.core.counts import extract_counts
from dropkit.core.errors import InputError, format_names
from dropkit.core.sparse import Array, compute_column_moments, sum_rows
from dropkit.simulation.molecules import (
    draw_counts,
    draw_type_profiles,
    draw_unrelated_profiles,
    make_barcode_names,
    make_gene_table,
    set_mito_fraction,
)
from dropkit.simulation.names import apply_blood_gene_names

_PAPER = {"related_types": False, "cell_spread": 0.2, "empty_spread": 0.2}
SCENARIOS: dict[str, dict[str, Any]] = {
    "low_background": {**_PAPER, "empty_depth": 1000},
    "high_background": {**_PAPER, "empty_depth": 2000},
    "similar_types": {"empty_depth": 2000, "empty_spread": 0.35, "concentration": np.inf},
    "low_rna": {"low_rna_share": 0.2, "empty_depth": 400, "empty_spread": 0.6},
    "clean": {"empty_depth": 12, "empty_spread": 0.3},
    "full_10x": {"n_cells": 8000, "n_empty": 80_000, "n_noise": 649_280, "depth": 6000, "empty_depth": 80},
    "rare_cells": {"n_cells": 100, "n_empty": 50_000, "empty_depth": 150},
    "ambient_like": {"ambient_like_share": 0.2, "empty_depth": 400},
    "dying": {"dying_share": 0.15, "empty_depth": 400},
    "failed": {"n_cells": 0, "n_empty": 12_000, "empty_depth": 500, "empty_spread": 1.0},
    "filtered": {"n_empty": 0, "empty_depth": 400},
    "demo": {
        "n_cells": 1200,
        "n_empty": 8000,
        "n_noise": 10_000,
        "n_genes": 8000,
        "depth": 5000,
        "empty_depth": 200,
        "low_rna_share": 0.15,
        "dying_share": 0.05,
        "doublet_share": 0.05,
        "blood_genes": True,
    },
}


def scenario(name: str, *, seed: int = 0, **changes: Any) -> AnnData:
    """One of `SCENARIOS`, with any of `droplets`' arguments changed."""
    if name not in SCENARIOS:
        raise InputError(f"There is no scenario {name!r}. Choose from {format_names(SCENARIOS, 20)}.")
    return droplets(**SCENARIOS[name] | changes, seed=seed)


def droplets(
    *,
    n_cells: int = 3000,
    n_empty: int = 9000,
    n_noise: int = 0,
    n_genes: int = 30_000,
    n_types: int = 6,
    related_types: bool = True,
    depth: float = 10_000,
    cell_spread: float = 0.3,
    empty_depth: float = 1000,
    empty_spread: float = 0.5,
    concentration: float = 5000,
    low_rna_share: float = 0,
    ambient_like_share: float = 0,
    dying_share: float = 0,
    doublet_share: float = 0,
    blood_genes: bool = False,
    seed: int = 0,
) -> AnnData:
    """Cells among empty droplets, with the truth in `obs["true_cell"]` and `obs["true_type"]`.

    Totals are log-normal around `depth` and `empty_depth`, and every cell also holds an empty droplet's worth of
    ambient RNA, which is a random mixture of the types. Related types differ in a tenth of their genes, and unrelated
    ones in all. `concentration` is the Dirichlet parameter of the overdispersion; `n_noise` adds barcodes of a few
    molecules. The three fractions turn some cells into a type with an eighth of the RNA, a type whose profile is the
    ambient one, and dying cells, which are not true cells. `doublet_share` makes pairs, of the type "doublet", and
    `blood_genes` names the related types' markers after those of blood cells.
    """
    rng = np.random.default_rng(seed)
    shape = n_types + 1, n_genes
    profiles, marked = (
        draw_type_profiles(*shape, rng) if related_types else (draw_unrelated_profiles(*shape, rng), None)
    )
    var = make_gene_table(n_genes)
    if blood_genes and marked is not None:
        profiles, var.index = apply_blood_gene_names(profiles, marked, var.index)
    ambient = rng.dirichlet(np.full(n_types, 4.0)) @ profiles[:-1]
    special = [
        ("low RNA", low_rna_share, profiles[-1], 1 / 8),
        ("ambient-like", ambient_like_share, ambient, 1.0),
        ("dying", dying_share, set_mito_fraction(profiles[0], 0.75), 0.5),
    ]
    kinds = [(name, round(fraction * n_cells), profile, size) for name, fraction, profile, size in special]
    n_pairs = round(doublet_share * n_cells)
    usual = np.array_split(np.arange(n_cells - n_pairs - sum(kind[1] for kind in kinds)), n_types)
    kinds += [(f"type {i + 1}", len(members), profiles[i], 1.0) for i, members in enumerate(usual)]

    def draw_total_counts(median: float, standard_deviation: float, n: int) -> Array:
        return np.ceil(rng.lognormal(np.log(median), standard_deviation, n))

    parts = {}
    for name, n, profile, size in kinds:
        own = draw_counts(profile, draw_total_counts(depth * size, cell_spread, n), rng, concentration)
        parts[name] = own + draw_counts(
            ambient, draw_total_counts(empty_depth, min(empty_spread, 0.35), n), rng, concentration
        )
    if n_pairs:
        halves = [
            draw_counts(profiles[i], draw_total_counts(depth, cell_spread, 1), rng, concentration)
            for i in rng.integers(n_types, size=2 * n_pairs)
        ]
        ambient_counts = draw_counts(
            ambient, draw_total_counts(empty_depth, min(empty_spread, 0.35), n_pairs), rng, concentration
        )
        parts["doublet"] = (
            sparse.vstack(halves[::2], format="csr") + sparse.vstack(halves[1::2], format="csr") + ambient_counts
        )
    totals = np.r_[draw_total_counts(empty_depth, empty_spread, n_empty), rng.geometric(0.6, n_noise)]
    parts["empty"] = draw_counts(ambient, totals, rng, concentration)
    return _assemble_anndata(parts, var.assign(true_ambient=ambient), rng)


def from_real_cells(
    cells: AnnData,
    ambient: Array,
    *,
    thinned: Array,
    n_empty: int = 20_000,
    empty_depth: float = 120,
    concentration: float = 5000,
    seed: int = 0,
) -> AnnData:
    """Real cells among empty droplets drawn from an ambient profile. The `thinned` ones keep an eighth of their RNA."""
    rng = np.random.default_rng(seed)
    counts, thinned = extract_counts(cells), np.asarray(thinned)
    ambient, matrix = np.asarray(ambient)[counts.columns], counts.matrix.astype(np.int32)

    def draw_ambient(n: int) -> sparse.csr_matrix:
        return draw_counts(ambient, np.ceil(rng.lognormal(np.log(empty_depth), 0.6, n)), rng, concentration)

    small = matrix[thinned]
    small.data = rng.binomial(small.data, 1 / 8).astype(np.int32)
    parts = {"cell": matrix[~thinned], "low RNA": small + draw_ambient(small.shape[0]), "empty": draw_ambient(n_empty)}
    return _assemble_anndata(parts, counts.var.copy(), rng)


def spike_in(adata: AnnData, *, n_droplets: int = 2000, n_genes: int = 1000, seed: int = 0) -> AnnData:
    """The dropkick paper's test: add ambient droplets of 10 to 5,000 molecules, marked in `obs["spiked"]`.

    Their profile is that of the `n_genes` genes of lowest dropout, pooled over the barcodes under 100 molecules.
    """
    rng = np.random.default_rng(seed)
    counts = extract_counts(adata)
    small = np.flatnonzero(sum_rows(counts.matrix) < 100)
    profile = compute_column_moments(counts.matrix, small)[1]
    detections = compute_column_moments(counts.matrix, np.arange(adata.n_obs))[0]
    profile[np.argsort(-detections, kind="stable")[n_genes:]] = 0
    if not profile.any():
        raise InputError("The spike-in is drawn from barcodes under 100 molecules, and there are none. Use raw data.")
    added = draw_counts(profile, rng.integers(10, 5001, n_droplets), rng)
    names = [*adata.obs_names, *(f"spike{i + 1}" for i in range(n_droplets))]
    obs = pd.DataFrame({"spiked": np.arange(len(names)) >= adata.n_obs}, index=names)
    return AnnData(sparse.vstack([counts.matrix, added], format="csr"), obs=obs, var=counts.var.copy())


def _assemble_anndata(parts: dict[str, sparse.csr_matrix], var: pd.DataFrame, rng: np.random.Generator) -> AnnData:
    codes = np.repeat(np.arange(len(parts)), [part.shape[0] for part in parts.values()])
    order = rng.permutation(len(codes))
    kinds = pd.Categorical.from_codes(codes[order], list(parts)).remove_unused_categories()
    obs = pd.DataFrame(
        {"true_type": kinds, "true_cell": ~kinds.isin(["empty", "dying"])}, make_barcode_names(len(order))
    )
    return AnnData(sparse.vstack(list(parts.values()), format="csr")[order], obs=obs, var=var)
