"""Imputation's accuracy on held-out data, beside MAGIC and the gene-mean baseline."""

import numpy as np
from anndata import AnnData
from scipy import sparse, stats

import dropkit as dk
from benchmarks.measure import real
from dropkit.core.linalg import correlate_rows
from dropkit.models.differential import log_normalize
from dropkit.models.imputers.checks import compute_poisson_loss, split_counts


def imputed(counts, method="auto", **options):
    return dk.comparison.impute_each(AnnData(counts), [method], **options)[method]


def compute_open_problems_mse(values, test):
    scaled = [np.log1p(1e4 * item / np.maximum(item.sum(axis=1, keepdims=True), 1e-9)) for item in (values, test)]
    return float(np.mean((scaled[0] - scaled[1]) ** 2))


def count_simulated_hits(counts, within, kept, seed, methods=("auto",)):
    """True and false Wilcoxon hits for each method, with 50 genes thinned in a random half of the cells `within`."""
    rng, values = np.random.default_rng(seed), np.rint(counts[:, counts.getnnz(0) > 0].toarray()).astype(np.int32)
    half = within & (rng.random(len(values)) < 0.5)
    usable = ((values[within] > 0).mean(axis=0) > 0.2) & (values[within].sum(axis=0) < 1e-3 * values[within].sum())
    is_true = np.isin(np.arange(len(usable)), rng.choice(np.flatnonzero(usable), 50, replace=False))
    values[np.ix_(half, is_true)] = rng.binomial(values[np.ix_(half, is_true)], kept)
    results, result = dk.comparison.impute_each(AnnData(sparse.csr_matrix(values)), methods), {}
    for name in ("raw", *methods):
        fractions = results[name][within] / results[name][within].sum(axis=1, keepdims=True)
        hits = fractions.any(axis=0)
        test = stats.mannwhitneyu(fractions[half[within]][:, hits], fractions[~half[within]][:, hits])
        hits[hits] = stats.false_discovery_control(test.pvalue) < 0.05
        result[name] = int((hits & is_true).sum()), int((hits & ~is_true).sum())
    return result


def count_activated_genes(adata, values, column):
    """In the worst type, the fraction of the genes silent in it that any of its cells is given."""
    values, seen = sparse.csr_matrix(values), adata.X.getnnz(0) > 0
    types = (np.flatnonzero(adata.obs[column] == name) for name in adata.obs[column].unique())
    return max(float((values[rows].getnnz(0) > 0)[seen & (adata.X[rows].getnnz(0) == 0)].mean()) for rows in types)


def split_molecules(counts, train_fraction, seed):
    """Return sparse training counts and dense held-out counts, of the genes detected in at least 10 cells."""
    counts = sparse.csr_matrix(counts[:, counts.getnnz(0) >= 10], dtype=np.int32)
    train = counts.copy()
    train.data = np.random.default_rng(seed).binomial(counts.data, train_fraction).astype(np.int32)
    held_out = (counts - train).toarray()
    train.eliminate_zeros()
    return train, held_out


def score_marker_recovery(values, train, held_out, labels):
    """Return the markers' detection rate in their own type, and its increase in the other types."""
    names = np.unique(labels)
    rates = np.array([(held_out[labels == name] > 0).mean(axis=0) for name in names])
    second, first = np.sort(rates, axis=0)[-2:]
    genes = np.flatnonzero((first > 0.15) & (second < 0.1 * first))
    is_own = labels[:, None] == names[rates.argmax(axis=0)[genes]]
    before, after = train[:, genes].toarray() > 0, values[:, genes] > 0
    return after.mean(axis=0, where=is_own).mean(), (after & ~before).mean(axis=0, where=~is_own).mean()


def score_denoising(values, held_out):
    """Return the mean correlation with the held-out counts, over the 1,000 genes that vary most in those."""
    predicted, expected = (log_normalize(item).toarray() for item in (values, held_out))
    dispersion = expected.var(axis=0) / (expected.mean(axis=0) + 1e-9) * ((held_out > 0).mean(axis=0) > 0.03)
    genes = np.argsort(-dispersion)[:1000]
    return float(np.diagonal(correlate_rows(predicted.T[genes], expected.T[genes])).mean())


def markers():
    """Markers selected on half of the molecules: % detected in their own type / points gained in others."""
    paths = real("cells", "pbmc4k") | real("types", "pancreas_e15", "mouse_lung", "stomach")
    for name, path in paths.items():
        adata = dk.read(path)
        adata = adata[adata.obs["cell_type"] != "?"]
        labels = adata.obs["cell_type"].astype(str).str.replace(r"^T_.*", "T", regex=True).to_numpy(str)
        train, held_out = split_molecules(adata.X, 0.5, 412)
        row = {"data": name}
        for method, values in dk.comparison.impute_each(AnnData(train)).items():
            recovered, leaked = score_marker_recovery(values, train, held_out, labels)
            row[method] = f"{100 * recovered:.0f} / {100 * leaked:.1f}"
        yield row


def denoising():
    """Correlation of 1,000 variable genes with their held-out molecules. Higher is better."""
    paths = real("cells", "pbmc4k", "3lines", "dropseq_of", "rnamix", "hashed", "two_species", "barnyard")
    for name, path in (paths | real("types", "pancreas_e15", "mouse_lung", "stomach", "interferon", "liver")).items():
        train_fraction = 0.1 if name == "3lines" else 0.5
        train, held_out = split_molecules(dk.read(path).X, train_fraction, 413)
        results = {"raw": train, "magic": imputed(train, "magic"), "denoised": imputed(train, keep_observed=False)}
        yield {"data": name, "training fraction": train_fraction} | {
            method: round(score_denoising(values, held_out), 3) for method, values in results.items()
        }


def bulk():
    """Mean correlation of a cell with bulk RNA-seq of its own line / of the other two lines, on log counts."""
    reference = dk.read(real("cells", "bulk_of")["bulk_of"])
    table = reference.to_df().groupby(reference.obs["cell_line"], observed=True).sum().T
    gene_ids = dk.read(real("formats", "pbmc_1k_v2")["pbmc_1k_v2"]).var["gene_ids"]  # the cells have IDs, not symbols
    table = table.join(gene_ids, how="inner").set_index("gene_ids")
    for name, path in real("cells", "3lines", "dropseq_of").items():
        adata = dk.read(path)
        lines = adata.obs["cell_line_demuxlet"].to_numpy(str)
        names = np.unique(lines)
        results = dk.comparison.impute_each(adata) | {"denoised": imputed(adata.X, keep_observed=False)}
        row = {"data": name}
        for method, values in results.items():
            tables = (table[np.roll(names, shift)].set_axis(names, axis=1) for shift in range(len(names)))
            own, *others = (
                dk.comparison.bulk_agreement(values, adata.var_names, lines, item).mean() for item in tables
            )
            row[method] = f"{own:.3f} / {np.mean(others):.3f}"
        yield row


def simulated():
    """True / false Wilcoxon hits at 5% FDR, with 50 genes thinned in a random half of some real cells."""
    for name, path in real("cells", "pbmc4k", "3lines", "chu").items():
        adata = dk.read(path)
        designs = {"all cells": (adata.X, np.ones(adata.n_obs, dtype=bool))}
        if name == "pbmc4k":
            cd4, b = ((adata.obs["cell_type"] == kind).to_numpy() for kind in ("T_CD4", "B"))
            designs |= {
                "CD4 T cells": (adata.X, cd4),
                "B cells": (adata.X, b),
                "CD4 T cells alone": (adata.X[cd4], cd4[cd4]),
            }
        for where, (counts, within) in designs.items():
            for kept in (0.15, 0.55):
                hits = count_simulated_hits(counts, within, kept, 411, ("auto", "magic"))
                row = {"data": name, "simulated in": where, "thinned to": kept}
                yield row | {method: f"{true} / {false:,}" for method, (true, false) in hits.items()}


def silent():
    """Of the genes silent in a whole type, the percentage switched on in it, for the worst type."""
    columns = {"pbmc4k": "cell_type", "3lines": "cell_line_demuxlet", "chu": "cell_type", "deng": "stage"}
    for name, path in real("cells", *columns).items():
        adata = dk.read(path)
        results = dk.comparison.impute_each(adata)
        yield {"data": name} | {
            method: round(100 * count_activated_genes(adata, results[method], columns[name]), 1)
            for method in ("auto", "lasso", "magic")
        }


def umi():
    """UMI counts, with a tenth of the molecules held out. Lower is better. MAGIC has its best t of 1, 2, 3, 5 and 7."""
    sets = {name: dk.read(path) for name, path in real("cells", "pbmc4k", "3lines", "rnamix").items()}
    for name, adata in (sets | {"simulation": dk.simulation.umi_cells(seed=401)}).items():
        train, test = split_counts(adata.X, np.random.default_rng(402))
        genes = np.flatnonzero(train.getnnz(0))
        train, test = train[:, genes], test[:, genes].toarray().astype(np.float32)
        zeros = train.toarray() == 0

        def scores(values, test=test, zeros=zeros):
            bias = float(values[zeros].sum(dtype=float) / 9 / test[zeros].sum(dtype=float))
            return (
                compute_poisson_loss(values[zeros] / 9, test[zeros]),
                compute_poisson_loss(values.ravel() / 9, test.ravel()),
                compute_open_problems_mse(values, test),
                bias,
            )

        magics = np.array([scores(imputed(train, method="magic", magic_t=t)) for t in (1, 2, 3, 5, 7)])
        results = {
            "`keep_observed=False`": scores(imputed(train, keep_observed=False)),
            "MAGIC": (*magics.min(axis=0)[:3], magics[magics[:, 0].argmin(), 3]),
            "gene mean": scores(np.outer(train.sum(axis=1), train.sum(axis=0) / train.sum()).astype(np.float32)),
            "lasso": scores(imputed(train, method="lasso")),
        }
        for method, values in results.items():
            titles = ("Poisson loss, zeros", "Poisson loss, all", "Open Problems MSE", "imputed / held out, zeros")
            yield {"data": name, "method": method, **dict(zip(titles, map(float, values)))}


def reads():
    """Read counts: log10 RMSE to the complete data for the simulation, else to hidden values that `auto` fills."""
    simulated = dk.simulation.read_counts(seed=403)
    cases = {"simulation": (simulated.X, simulated.layers["complete"], np.ones(simulated.shape, dtype=bool))}
    for name, path in real("cells", "deng", "chu").items():
        train, test = split_counts(dk.read(path).X, np.random.default_rng(404), umi=False)
        cases[name] = train, test.toarray(), test.toarray() > 0
    for name, (train, truth, scored) in cases.items():
        results = dk.comparison.impute_each(AnnData(train), ("magic", "lasso", "nnls", "auto"))
        if name != "simulation":  # the default leaves the zeros that may be true
            scored = scored & (results["auto"] > 0)
        errors = {key: np.log10(values[scored] + 1) - np.log10(truth[scored] + 1) for key, values in results.items()}
        yield {"data": name, **{key: float(np.sqrt(np.mean(error**2))) for key, error in errors.items()}}


def narrowing():
    """What `lasso` loses by predicting from the nearest cells only: RMSE on 600 cells x 3,000 genes."""
    adata = dk.simulation.read_counts(n_genes=3000, n_types=3, cells_per_type=200, seed=405)
    for n in (50, 150, 599):
        error = np.log10(imputed(adata.X, method="lasso", n_neighbors=n) + 1) - np.log10(adata.layers["complete"] + 1)
        yield {"n_neighbors": n, "RMSE": float(np.sqrt(np.mean(error**2)))}


TABLES = [markers, denoising, bulk, simulated, silent, umi, reads, narrowing]
