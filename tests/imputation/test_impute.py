from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from anndata import AnnData
from scipy import sparse
from scipy.spatial.distance import cdist, pdist

import dropkit as dk
from dropkit.core.sampling import shuffle_within_genes
from dropkit.models.imputers.checks import compute_poisson_loss, split_counts
from dropkit.models.imputers.denoiser import compute_posterior_mean
from dropkit.steps.impute import IMPUTERS, layers
from tests.helpers import find_shared_file, to_dense


def imputed(adata, **options):
    dk.impute(adata, **options)
    return to_dense(adata.layers["imputed"])


@pytest.fixture
def reads():
    return dk.simulation.read_counts(n_genes=2000, cells_per_type=30)


def test_posterior_mean_hand_computed():
    # Mean 2 and dispersion 0.5 make a Gamma(2, 1) prior, so a count y gives (2 + y) / 2.
    counts, means = np.array([[0, 6]], "f4"), np.full((1, 2), 2, "f4")
    assert compute_posterior_mean(counts, means, np.full(2, 0.5, "f4")).tolist() == [[1, 4]]


def test_poisson_loss_hand_computed():
    assert compute_poisson_loss(np.array([1.0, np.e]), np.array([0.0, 2])) == pytest.approx(
        (1 + np.e - 2) / 2, abs=1e-5
    )


def test_magic_agrees_with_its_dense_definition():
    adata = dk.simulation.umi_cells(n_cells=60, n_genes=80, n_types=2)
    totals = np.asarray(adata.X.sum(axis=1))
    roots = np.sqrt(adata.X.toarray() / totals)
    distances = cdist(roots, roots)
    ordered = np.sort(distances, axis=1)
    kernel = np.exp(-distances / ordered[:, [5]]) * (distances <= ordered[:, [15]])
    step = (kernel + kernel.T) / (kernel + kernel.T).sum(axis=1, keepdims=True)
    assert imputed(adata, method="magic") == pytest.approx(
        (step @ step @ step @ roots) ** 2 * totals, rel=1e-3, abs=1e-4
    )


@pytest.mark.parametrize("method", IMPUTERS)
@pytest.mark.parametrize("data", ["cells", "reads"])
def test_every_method_keeps_contract_at_any_thread_count(request, pooled_modules, data, method):
    adata = request.getfixturevalue(data)
    counts = adata.X.toarray()
    values = imputed(adata, method=method, n_jobs=1)
    changed = to_dense(adata.layers["dropout"])
    assert np.array_equal(adata.X.toarray(), counts)
    assert np.isfinite(values).all() and values.min() >= 0
    assert np.array_equal(changed, values != counts) and changed.any()
    assert method == "magic" or changed[counts > 0].mean() < 0.02
    assert not pooled_modules and np.array_equal(values, imputed(adata, method=method, n_jobs=3))
    assert "dropkit.models.imputers.imputer" in pooled_modules


def held_out(counts):
    train, test = split_counts(counts, np.random.default_rng(0))
    genes = np.flatnonzero(train.getnnz(0))
    return train[:, genes], test[:, genes].toarray()


@pytest.mark.parametrize("name", ["simulation", "pbmc4k", "mixology_3", "mixology_rna"])
def test_denoising_beats_magic_and_gene_means_without_bias(name):
    adata = (
        dk.simulation.umi_cells(n_cells=900, n_genes=3000)
        if name == "simulation"
        else dk.read(find_shared_file(f"data/cells/{name}*"))
    )
    train, test = held_out(adata.X)
    zeros = train.toarray() == 0
    ours = imputed(AnnData(train), keep_observed=False)[zeros] / 9
    rivals = [np.outer(train.sum(axis=1), train.sum(axis=0) / train.sum())]
    rivals += [imputed(AnnData(train), method="magic", magic_t=t, check=False) for t in (1, 3)]
    assert compute_poisson_loss(ours, test[zeros]) < min(
        compute_poisson_loss(rival[zeros] / 9, test[zeros]) for rival in rivals
    )
    assert ours.sum(dtype=float) / test[zeros].sum() == pytest.approx(1, abs=0.2)


def test_on_reads_default_beats_lasso_and_non_zero_mean():
    adata = dk.simulation.read_counts(n_genes=4000)
    logged, truth = np.log10(adata.X.toarray() + 1), np.log10(adata.layers["complete"] + 1)
    baseline = np.where(logged > 0, logged, logged.sum(axis=0) / np.maximum((logged > 0).sum(axis=0), 1))
    ours, lasso = (np.log10(imputed(adata, method=method) + 1) for method in ("auto", "lasso"))
    assert np.linalg.norm(ours - truth) < min(np.linalg.norm(lasso - truth), np.linalg.norm(baseline - truth))


def test_on_reads_flat_gene_is_not_given_pattern_of_others():
    adata = dk.simulation.time_course(n_genes=3000)
    filled = pd.DataFrame(np.log10(imputed(adata) + 1)).where(adata.X.toarray() == 0)
    by_time = filled.groupby(adata.obs["time"].to_numpy()).mean()
    moves, changing = (by_time.max() - by_time.min() > 0.1).to_numpy(), adata.var["changing"].to_numpy()
    assert moves[changing].mean() > 0.6 and moves[~changing].mean() < 0.1


@pytest.mark.parametrize("kind", ["independent", "shuffled"])
def test_without_structure_default_changes_nothing(cells, kind):
    adata = dk.simulation.umi_cells(n_cells=500, n_genes=1500, n_types=1)
    if kind == "shuffled":
        adata = AnnData(shuffle_within_genes(cells.X, np.random.default_rng(0)))
    result = dk.impute(adata)
    assert (result.method, result.n_changed) == ("none", 0)
    assert "Nothing was changed" in result.messages[0]
    assert (adata.layers["imputed"] != adata.X).nnz == 0


def test_markers_are_filled_in_their_type_and_stay_off_in_others():
    adata = dk.simulation.umi_cells(n_cells=900, n_genes=3000, n_types=3)
    values, marker_of = imputed(adata), adata.var["marker_of"].to_numpy(object)
    own = adata.obs["true_type"].to_numpy(object)[:, None] == marker_of
    off = ~own & pd.notna(marker_of)
    assert values[off].mean() < 0.005 * values[own].mean()
    assert (values[own] > 0).mean() > (adata.X.toarray()[own] > 0).mean() + 0.1


def test_replicate_distance_falls_and_mixtures_stay_separate():
    adata = dk.read(find_shared_file("data/cells/mixology_rna*"))
    mixes = adata.obs.filter(like="_prop").astype(str).agg(" ".join, axis=1).to_numpy()
    profiles = {mix: np.ravel(adata.X[mixes == mix].sum(axis=0)) for mix in np.unique(mixes)}

    def roots(values):
        return np.sqrt(values / values.sum(axis=1, keepdims=True))

    targets, own = roots(np.array(list(profiles.values()))), np.searchsorted(list(profiles), mixes)
    before, after = roots(adata.X.toarray()), roots(imputed(adata, keep_observed=False))
    assert np.linalg.norm(after - targets[own]) < 0.7 * np.linalg.norm(before - targets[own])
    standard_deviations = [pdist(pd.DataFrame(values).groupby(own).mean()).min() for values in (before, after)]
    assert standard_deviations[1] > 0.5 * standard_deviations[0]
    assert (cdist(after, targets).argmin(axis=1) == own).mean() > 0.95


def test_checks_expose_bias_of_lasso_on_umi_counts(cells):
    result = dk.impute(cells, method="lasso")
    assert result.checks["held_out"]["bias"] > 1.5
    assert any("biased" in message for message in result.messages)


@pytest.mark.parametrize("method", IMPUTERS)
def test_degenerate_cells_and_genes_are_reported(reads, method):
    values = reads.X.toarray()
    values[0], values[2], values[:, 5], values[1:, 6] = 0, values[1], 0, 7
    adata = AnnData(sparse.csr_matrix(values), reads.obs, reads.var)
    result = dk.impute(adata, method=method, labels=["big"] * 57 + ["pair", "pair", "single"])
    after = to_dense(adata.layers["imputed"])
    assert np.isfinite(after).all() and not after[0].any() and not after[:, 5].any()
    assert "has no counts: 'cell1'" in " ".join(result.messages)
    assert method not in ("lasso", "nnls") or "alone in its group: 'cell60'" in " ".join(result.messages)


@pytest.mark.parametrize("method", IMPUTERS)
@pytest.mark.parametrize("shape", [(1, 30), (2, 30), (3, 2), (5, 1), (12, 40)])
def test_tiny_matrices_give_finite_values(method, shape):
    adata = AnnData(np.random.default_rng(0).poisson(2, shape) + np.eye(*shape))
    assert np.isfinite(imputed(adata, method=method)).all()


def test_labels_are_matched_by_name(reads, tmp_path):
    expected = imputed(reads, method="nnls", labels="true_type")
    reads.obs["true_type"].iloc[::-1].to_csv(tmp_path / "labels.csv")
    assert np.array_equal(imputed(reads, method="nnls", labels=tmp_path / "labels.csv"), expected)
    reads.obs["true_type"].iloc[2:].to_csv(tmp_path / "labels.csv")
    with pytest.raises(dk.InputError, match="lack 2 of the cells: 'cell1', 'cell2'"):
        dk.impute(reads, labels=tmp_path / "labels.csv")


def test_nnls_finds_clusters_and_takes_tpm():
    adata = dk.simulation.umi_cells(n_cells=120, n_genes=1500, n_types=2, depth=20_000)
    expected = imputed(adata, method="nnls", clusters=2)
    groups = adata.uns["dropkit"]["impute"]["groups"]
    assert pd.crosstab(groups[groups >= 0], adata.obs["true_type"][groups >= 0].to_numpy()).gt(0).sum().tolist() == [
        1,
        1,
    ]
    adata.var["length"] = lengths = np.random.default_rng(0).uniform(0.5, 3, adata.n_vars)
    adata.X = sparse.csr_matrix(adata.X.toarray() / lengths)
    assert np.isclose(imputed(adata, gene_lengths="length", clusters=2) * lengths, expected, atol=0.03).mean() > 0.999


@pytest.mark.parametrize("method", ["auto", "magic", "lasso"])
def test_subset_of_genes_gets_same_values_and_stays_sparse(cells, method):
    whole, genes = imputed(cells, method=method), [20, 40, 41]
    expected = cells.X.toarray().astype(np.float32)
    expected[:, genes] = whole[:, genes]
    assert np.allclose(imputed(cells, method=method, genes=cells.var_names[genes]), expected, rtol=1e-4)
    assert sparse.issparse(cells.layers["imputed"])


def test_result_that_cannot_fit_is_rejected(cells, monkeypatch):
    monkeypatch.setattr(layers, "_get_free_memory", lambda: 1e5)
    with pytest.raises(dk.InputError, match=r"genes=.*on disk"):
        dk.impute(cells)
    assert "imputed" not in cells.layers


def test_result_kept_on_disk_equals_one_in_memory(cells, tmp_path, monkeypatch):
    monkeypatch.setattr(layers, "_SPILL_FROM_BYTES", 0)
    dk.write(cells, tmp_path / "cells.h5ad")
    job = dk.Job(tmp_path / "cells.h5ad", tmp_path, "impute", method="magic")
    assert isinstance(job.cells.layers["imputed"].base, np.memmap) and len(list(tmp_path.iterdir())) == 1
    assert np.array_equal(dk.read(job.save()[0]).layers["imputed"], imputed(cells, method="magic"))


def test_full_disk_is_detected_before_writing(cells, tmp_path, monkeypatch):
    monkeypatch.setattr("shutil.disk_usage", lambda _: SimpleNamespace(free=1000))
    with pytest.raises(OSError, match="disk is too full"):
        dk.write(cells, tmp_path / "cells.h5ad")


def test_empty_droplets_are_never_imputed(raw):
    with pytest.raises(dk.InputError, match=r"raw matrix.*call_cells"):
        dk.impute(raw)
    dk.call_cells(raw)
    cells = raw[raw.obs["is_cell"]].copy()
    assert np.array_equal(imputed(raw)[raw.obs["is_cell"]], imputed(cells))
    assert raw.layers["dropout"].sum() == cells.layers["dropout"].sum() > 0


def test_other_features_are_not_imputed_or_stored_dense(cells):
    cells.var["feature_types"] = ["Gene Expression"] * 700 + ["Peaks"] * 100
    dk.impute(cells)
    assert sparse.issparse(cells.layers["imputed"]) and cells.layers["imputed"].dtype == np.float32
    assert cells.layers["dropout"][:, 700:].nnz == 0 < cells.layers["dropout"].nnz
    assert np.array_equal(cells.var["imputation"] == "imputed", cells.layers["dropout"].getnnz(0) > 0)


@pytest.mark.parametrize("method", ["auto", "magic"])
def test_imputed_values_are_rejected(cells, tmp_path, method):
    dk.impute(cells, method=method)
    dk.write(cells, tmp_path / "cells_imputed.csv")
    cells.X = cells.layers["imputed"]
    for again in (cells, dk.read(tmp_path / "cells_imputed.csv")):
        with pytest.raises(dk.InputError, match=r"already imputed|needs raw counts"):
            dk.impute(again)
