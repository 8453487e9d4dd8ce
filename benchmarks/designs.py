"""Raw matrices with simulated truth, made of real cells."""

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from dropkit.simulation.molecules import draw_counts, make_barcode_names


def thin_counts(counts, fraction, rng):
    counts = counts.astype(np.int32)
    counts.data = rng.binomial(
        counts.data, np.repeat(np.broadcast_to(fraction, counts.shape[:1]), np.diff(counts.indptr))
    ).astype(np.int32)
    counts.eliminate_zeros()
    return counts


def sum_counts(counts):
    sums = np.asarray(counts.sum(axis=0, dtype=float)).ravel()
    return sums / sums.sum()


def assemble(parts, var):
    """An AnnData whose `obs["truth"]` names each barcode's part."""
    kinds = np.repeat(list(parts), [part.shape[0] for part in parts.values()])
    return AnnData(
        sparse.vstack(list(parts.values()), format="csr"),
        pd.DataFrame({"truth": kinds}, make_barcode_names(len(kinds))),
        var[[]],
    )


def build_random_design(sources, seed):
    """A raw run and its description. `sources` maps a name to real cells and the `obs` column of their types."""
    rng = np.random.default_rng(seed)
    name = list(sources)[rng.choice(len(sources), p=np.r_[0.6, np.full(len(sources) - 1, 0.4 / (len(sources) - 1))])]
    adata, column = sources[name]
    types = adata.obs[column].astype(str).to_numpy()
    common = [kind for kind in np.unique(types) if (types == kind).sum() >= 60]
    chosen = rng.permutation(common)[: rng.choice([1, 1, 2, len(common), len(common)])]
    rows = np.flatnonzero(np.isin(types, chosen))
    rows = rng.permutation(rows)[: int(rng.choice([150, 500, 2000]))]
    counts = adata.X[rows]
    full = np.median(np.asarray(counts.sum(axis=1)))
    depth = min(full, np.exp(rng.uniform(np.log(600), np.log(6000))))
    has_small = len(chosen) > 1 and rng.random() < 0.3
    cells = thin_counts(counts, depth / full * np.where(has_small & (types[rows] == chosen[0]), 1 / 5, 1), rng)

    empty = depth * np.exp(rng.uniform(np.log(0.004), np.log(0.4)))
    standard_deviation, kind = rng.uniform(0.25, 0.6), rng.choice(["even", "overdispersed", "patchy"])
    profiles = np.array([sum_counts(counts[types[rows] == item]) for item in np.unique(types[rows])])
    mixture_weights = rng.dirichlet(np.full(len(profiles), 3.0))
    concentration = rng.choice([2000, 10_000]) if kind == "overdispersed" else np.inf

    def ambient(totals):
        # Patchy ambient RNA is a different mixture of the types in each of twenty sets of droplets.
        blends = rng.dirichlet(30 * mixture_weights + 1e-3, 20) if kind == "patchy" else [mixture_weights]
        parts = np.array_split(np.ceil(totals), len(blends))
        return sparse.vstack(
            [draw_counts(item @ profiles, part, rng, concentration) for item, part in zip(blends, parts)], format="csr"
        )

    sizes = rng.lognormal(np.log(empty), standard_deviation, int(len(rows) * rng.uniform(2, 12)) + 1000)
    tail = rng.choice([0, 0, 0.02, 0.08])
    sizes *= np.where(rng.random(len(sizes)) < tail, np.exp(rng.exponential(0.9, len(sizes))).clip(max=40), 1)
    parts = {
        "cell": cells + ambient(rng.lognormal(np.log(empty), standard_deviation, len(rows))),
        "empty": ambient(sizes),
    }
    if has_errors := rng.random() < 0.5:
        parts["error"] = draw_counts(sum_counts(counts), rng.geometric(0.6, 20_000), rng)
    run = assemble(parts, adata.var)
    cut = round(empty * rng.uniform(0.7, 2.5)) if rng.random() < 0.2 else 0
    metadata = {"cells": name, "types": len(chosen), "small type": has_small, "n": len(rows), "depth": round(depth)}
    metadata |= {"empties": round(empty), "soup": kind, "tail": tail, "errors": has_errors, "cut": cut}
    return run[np.asarray(run.X.sum(axis=1)).ravel() >= max(cut, 1)].copy(), metadata


def add_ambient(cells, profile, empty, rng, n_empty=6000):
    """Parts of a raw run: each of these with a droplet's worth of ambient RNA added, and empty droplets."""

    def ambient(n):
        return draw_counts(profile, np.ceil(rng.lognormal(np.log(empty), 0.4, n)), rng)

    return {name: part + ambient(part.shape[0]) for name, part in cells.items()} | (
        {"empty": ambient(n_empty)} if n_empty else {}
    )


def set_mito_fraction(counts, is_mito, fractions, rng):
    """The cells with mitochondrial molecules added, up to these shares."""
    mito, total = (np.asarray(part.sum(axis=1)).ravel() for part in (counts[:, is_mito], counts))
    return counts + draw_counts(
        sum_counts(counts) * is_mito, np.maximum((total - mito) * fractions / (1 - fractions) - mito, 0), rng
    )


def build_quality_design(pbmcs, seed, high_mito="B", drained=0.4, nuclei=False, raw=True):
    """Real PBMCs with a healthy type at 55% mitochondrial, dying cells at 20 to 35%, and pieces of cytoplasm.

    As `nuclei`, the cells keep a tenth of their ribosomal and mitochondrial RNA, and the pieces are a fifth of a cell.
    """
    rng, counts = np.random.default_rng(seed), pbmcs.X.astype(np.int32)
    is_mito, is_nuclear = pbmcs.var_names.str.startswith("MT-"), pbmcs.var_names.isin(["MALAT1", "NEAT1"])
    is_cytoplasmic = is_mito | pbmcs.var_names.str.match(r"RP[LS]\d|RPLP|RPSA")

    def by_gene(matrix, fractions):
        return thin_counts(matrix.T.tocsr(), fractions, rng).T.tocsr()

    pieces = by_gene(counts[rng.integers(pbmcs.n_obs, size=600 if nuclei else 2000)], np.where(is_nuclear, 0.02, 1))
    if nuclei:
        parts = {"healthy": by_gene(counts, np.where(is_cytoplasmic, 0.05, 1)), "debris": thin_counts(pieces, 0.2, rng)}
    else:
        is_high_mito = (pbmcs.obs["cell_type"] == high_mito).to_numpy()
        is_dying = ~is_high_mito & (rng.random(pbmcs.n_obs) < 0.2)
        dying = by_gene(counts[is_dying], np.where(is_nuclear, 1, drained))
        parts = {
            "healthy": counts[~is_high_mito & ~is_dying],
            "rich": set_mito_fraction(counts[is_high_mito], is_mito, rng.normal(0.55, 0.05, is_high_mito.sum()), rng),
            "dying": set_mito_fraction(dying, is_mito, rng.uniform(0.2, 0.35, is_dying.sum()), rng),
            "debris": thin_counts(pieces, 60 / np.asarray(pieces.sum(axis=1)).ravel(), rng),
        }
    return assemble(add_ambient(parts, sum_counts(counts), 30, rng) if raw else parts, pbmcs.var)


def count_best_threshold_errors(totals, is_cell):
    """The errors of the best possible cut on size, which only the truth can tell."""
    order = np.argsort(totals, kind="stable")
    missed, false = np.r_[0, np.cumsum(is_cell[order])], np.r_[np.cumsum(~is_cell[order][::-1])[::-1], 0]
    return int((missed + false)[np.r_[True, np.diff(totals[order]) > 0, True]].min())


def purify_cell_types(adata, column):
    """The cells without the markers of other types, which in a mixed run are ambient RNA that is there already."""
    types, counts = adata.obs[column].astype(str).to_numpy(), adata.X.astype(np.int32)
    names, codes = np.unique(types, return_inverse=True)
    fractions = np.array([sum_counts(counts[types == name]) for name in names])
    is_foreign = fractions < fractions[np.bincount(codes) >= 20].max(axis=0) / 10
    counts.data[is_foreign[np.repeat(codes, np.diff(counts.indptr)), counts.indices]] = 0
    counts.eliminate_zeros()
    return AnnData(counts, pd.DataFrame({"type": types}, adata.obs_names), adata.var[[]])


def drop_mixed_cells(pbmcs):
    """The PBMCs, less those with the markers of two lineages: the run's own doublets, as far as markers show them."""
    lineages = {"CD3D CD3E TRAC": 2, "MS4A1 CD79A CD79B": 3, "LYZ S100A8 S100A9 CST3": 12}
    has = [np.ravel(pbmcs[:, genes.split()].X.sum(axis=1)) >= min_count for genes, min_count in lineages.items()]
    cells = pbmcs[np.sum(has, axis=0) < 2].copy()
    cells.obs["type"] = cells.obs["cell_type"].astype(str)
    return cells


def build_ambient_design(cells, fraction, seed, doublets=0.0, n_cells=None, n_empty=8000):
    """A raw run of these cells with this fraction of ambient RNA and of doublets. `layers["own"]` is the truth.

    The ambient RNA is an uneven mixture of the types in `obs["type"]`. Beyond the available cells, they are redrawn
    with four fifths of their molecules.
    """
    rng, types, own = np.random.default_rng(seed), cells.obs["type"].to_numpy(), cells.X
    order = rng.permutation(cells.n_obs)[:n_cells]
    if n_cells and n_cells > cells.n_obs:
        order = rng.integers(cells.n_obs, size=n_cells)
    own, types = thin_counts(own[order], 0.8 if len(order) > cells.n_obs else 1, rng), types[order]
    n_pairs = round(doublets * len(order) / (1 + doublets))
    names, counts = np.unique(types, return_counts=True)
    mixture_weights = counts * rng.lognormal(0, 0.5, len(names))
    profile = mixture_weights / mixture_weights.sum() @ np.array([sum_counts(own[types == name]) for name in names])
    parts = {"singlet": own[2 * n_pairs :], "doublet": own[:n_pairs] + own[n_pairs : 2 * n_pairs]}
    empty = own.sum() / len(order) * fraction / (1 - fraction) / np.exp(0.08)
    run = assemble(add_ambient(parts, profile, empty, rng, n_empty), cells.var)
    run.layers["own"] = sparse.vstack([*parts.values(), sparse.csr_matrix((n_empty, own.shape[1]), dtype="i4")], "csr")
    run.obs["type"] = [*types[2 * n_pairs :], *["doublet"] * n_pairs, *["empty"] * n_empty]
    return run


def measure_ambient_error(run, corrected, rows):
    """The error of each type's summed counts, as a fraction of the raw counts' error."""
    members = sparse.csr_matrix(pd.get_dummies(run.obs["type"].iloc[rows]).to_numpy(float).T)
    own = run.layers["own"][rows]
    return float(abs(members @ (corrected - own)).sum() / abs(members @ (run.X[rows] - own)).sum())


def hide_species(adata):
    """A barnyard without its genes' prefixes, and which genes are human."""
    is_human = np.asarray(adata.var_names.str.match("(?i)hg19|human|GRCh"))
    return AnnData(adata.X, adata.obs[[]], pd.DataFrame(index=[f"g{i}" for i in range(adata.n_vars)])), is_human


def measure_cross_species_removal(raw, corrected, is_human):
    """In cells of 90% one species: the fraction of foreign counts removed, and own counts removed per foreign one."""
    before, after = (np.column_stack([x @ is_human.astype(float), x @ (1.0 - is_human)]) for x in (raw, corrected))
    rows = np.flatnonzero(before.max(axis=1) > 0.9 * before.sum(axis=1))
    own = before[rows].argmax(axis=1)
    gone, foreign = before - after, before[rows, 1 - own].sum()
    return float(gone[rows, 1 - own].sum() / foreign), float(gone[rows, own].sum() / foreign)
