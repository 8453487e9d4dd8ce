"""The default recovers dropouts and invents nothing, and its checks can tell when a method does."""

import numpy as np
import pandas as pd
import pytest
from anndata import AnnData
from scipy import sparse, stats
from sklearn.decomposition._factor_analysis import _ortho_rotation

import dropkit as dk
from benchmarks.imputation import (
    count_activated_genes,
    count_simulated_hits,
    imputed,
    score_marker_recovery,
    split_molecules,
)
from dropkit.core.sampling import generate_entry_noise
from dropkit.models.imputers.checks import list_false_positives
from dropkit.models.imputers.magic import Magic
from dropkit.models.imputers.posterior import compute_rate_bounds, draw_zero_posterior
from dropkit.models.imputers.reads import compute_dropout_probability
from dropkit.models.imputers.structure import rotate_varimax
from dropkit.steps.impute import plan
from tests.helpers import find_shared_file, to_dense


def positive(adata, genes, column):
    """The fraction of each type that is positive, before and after."""
    tables = (
        to_dense(matrix[:, adata.var_names.get_indexer(genes)]) > 0 for matrix in (adata.X, adata.layers["imputed"])
    )
    return [pd.DataFrame(table, columns=genes).groupby(adata.obs[column].to_numpy()).mean() for table in tables]


def test_lineage_markers_of_pbmcs():
    adata = dk.read(find_shared_file("data/cells/pbmc4k*"))
    assert "better than gene means" in " ".join(dk.impute(adata).messages)
    before, after = positive(adata, ["CD3E", "MS4A1", "FOXP3", "CD4", "CD8A"], "cell_type")
    assert min(after.loc["T_CD4", "CD3E"], after.loc["T_CD8", "CD3E"], after.loc["B", "MS4A1"]) > 0.95
    rises = after - before
    assert max(rises.loc[["B", "MNP"], "CD3E"].max(), rises["MS4A1"].drop("B").max(), rises["FOXP3"].max()) <= 0.05
    assert max(rises.loc["T_CD4", "CD8A"], rises.loc["T_CD8", "CD4"]) <= 0.05
    assert count_activated_genes(adata, adata.layers["imputed"], "cell_type") <= 0.02


@pytest.mark.parametrize("kept", [0.2, 0.6])
def test_simulated_difference_adds_no_false_positives(kept):
    adata = dk.read(find_shared_file("data/cells/pbmc4k*"))
    hits = count_simulated_hits(adata.X, (adata.obs["cell_type"] == "T_CD4").to_numpy(), kept, seed=7)
    (raw_true, raw_false), (true, false) = hits["raw"], hits["auto"]
    assert true >= 0.9 * raw_true > 10 and false <= raw_false + 0.1 * true + 1


def test_silent_genes_and_y_genes_of_stem_cells_stay_off():
    adata = dk.read(find_shared_file("data/cells/chu*"))
    assert dk.impute(adata).n_changed > 10_000
    after = positive(adata, ["CER1", "RPS4Y1", "EIF1AY"], "cell_type")[1]
    assert after.loc["EC", "CER1"] == after.loc["H9", "RPS4Y1"] == after.loc["H9", "EIF1AY"] == 0
    assert count_activated_genes(adata, adata.layers["imputed"], "cell_type") <= 0.02


def test_few_time_course_patterns_are_false():
    course = dk.simulation.time_course(n_genes=2500, seed=5)
    dk.impute(course)
    result = dk.comparison.time_patterns(course.layers["imputed"], course.obs["time"]).query("changes").index
    assert len(result) > 250 and course.var["changing"].iloc[result].mean() > 0.9


def test_weak_types_recover_their_genes():
    adata = dk.simulation.read_counts(seed=4)
    dk.impute(adata)
    test = dk.comparison.differential_genes(adata.layers["imputed"], adata.obs["true_type"] == "type 1")
    assert dk.comparison.precision_recall(test["p_value"], adata.var["raised"], test["fdr"] < 0.05)["f_score"] > 0.6


def test_simulated_check_fails_on_magic_and_auto_acts_on_it(monkeypatch):
    adata = dk.simulation.umi_cells(n_cells=600, n_genes=4000, n_types=3, depth=8000)
    assert "false genes" in list_false_positives(dk.impute(adata, method="magic").checks)[0]
    assert dk.impute(adata).method == "posterior"
    monkeypatch.setattr(plan, "Posterior", lambda counts, _, options: Magic(counts, options))
    result = dk.impute(adata)
    assert (result.method, result.n_changed) == ("none", 0) and "false genes" in result.messages[1]


@pytest.mark.parametrize("name", ["pbmc4k", "chu"])
def test_silent_check_fails_on_magic(name):
    result = dk.impute(dk.read(find_shared_file(f"data/cells/{name}*")), method="magic")
    assert "silent in a whole cluster" in " ".join(result.messages)


def test_dropout_probability_hand_computed():
    # Gene 0 is detected 99 times in 100 at its level, so eight zeros of eight are no dropouts: Wilson's bound on the
    # rate is 4/12, and (0.01 / 0.99) x (4 / 8) of the zeros are explained. Gene 1 is found in 26 of all 48.
    result = compute_dropout_probability(np.array([[0, 6], [40, 20]]), np.array([[8], [40]]), np.array([0.99, 0.5]))
    assert result[0] == pytest.approx([0.5 / 99, 26 / 48])


def test_varimax_agrees_with_scikit_learn():
    rng = np.random.default_rng(0)
    loadings = rng.laplace(size=(200, 3)) ** 3 @ np.linalg.qr(rng.normal(size=(3, 3)))[0]
    assert pytest.approx(_ortho_rotation(loadings, tol=1e-6), abs=0.05) == (loadings @ rotate_varimax(loadings)).T


def test_entry_noise_is_standardized_and_deterministic():
    whole = generate_entry_noise(np.arange(300), np.arange(300), 1)
    assert (whole.mean(), whole.var(), np.mean(whole[1:] * whole[:-1])) == pytest.approx((0, 1, 0), abs=0.02)
    assert generate_entry_noise(np.array([7]), np.array([9]), 1)[0, 0] == whole[7, 9]


def test_constant_matrix_is_not_changed():
    assert dk.impute(AnnData(sparse.csr_matrix(np.ones((5, 5))))).n_changed == 0


def test_filled_values_follow_gamma_posterior():
    # Mean 2 and dispersion 0.25 make a Gamma(4, rate 2) prior, so a zero gives Gamma(4, rate 3).
    zeros, rows = np.zeros((20_000, 1), "f4"), np.arange(20_000)
    quantiles = stats.gamma.ppf((np.arange(1000) + 0.5) / 1000, 4)[None].astype("f4")
    draws = draw_zero_posterior(zeros, zeros == 0, zeros + 2, np.full(1, 0.25, "f4"), quantiles, rows, rows[:1], 1)
    assert (draws.mean(), draws.var()) == pytest.approx((4 / 3, 4 / 9), rel=0.04)


def test_rate_bounds_hand_computed():
    assert np.ravel(compute_rate_bounds(np.array([0.0, 8]), np.array([10.0, 2]))).tolist() == [0, 2, 0.4, 8]


def test_markers_are_recovered_in_their_own_type():
    adata = dk.read(find_shared_file("data/cells/pbmc4k*"))
    adata = adata[adata.obs["cell_type"] != "?"]
    train, held_out = split_molecules(adata.X, 0.5, 3)
    labels = adata.obs["cell_type"].astype(str).str[:2].to_numpy(str)
    recovered, leaked = score_marker_recovery(imputed(train), train, held_out, labels)
    assert recovered >= 0.85 and leaked <= 0.01


def test_requested_markers_are_imputed_or_explained():
    adata = dk.read(find_shared_file("data/types/mouse_pancreas*"))
    dk.impute(adata, genes=["Arx"])
    before, after = positive(adata, ["Arx"], "cell_type")
    assert after.loc["Alpha", "Arx"] > 0.85 and after.loc["Ductal", "Arx"] == before.loc["Ductal", "Arx"]
    result = dk.impute(adata, genes=adata.var_names[adata.X.getnnz(0).argmin()])
    assert result.n_changed == 0 and "validation" not in " ".join(result.messages) and "Requested" in result.messages[0]


def test_genes_that_are_absent_together_are_not_filled():
    adata = dk.simulation.read_counts(n_genes=2000, decay=0.4)
    values = adata.X.toarray()
    lacks_module = np.arange(adata.n_obs) % 5 == 0
    values[:, :3] = np.rint(10 ** np.random.default_rng(0).normal(1.8, 0.3, (adata.n_obs, 3))) * ~lacks_module[:, None]
    after = imputed(sparse.csr_matrix(values))
    assert not after[lacks_module, :3].any() and (after[values == 0] > 0).mean() > 0.8


def test_embryo_cells_without_y_reads_gain_none():
    adata = dk.read(find_shared_file("data/cells/deng*"))
    assert dk.impute(adata).n_changed > 50_000
    y_genes = adata[:, ["Eif2s3y", "Ddx3y", "Uty", "Kdm5d"]]
    assert to_dense(y_genes.layers["imputed"])[y_genes.X.getnnz(1) == 0].any(axis=1).mean() <= 0.1


def test_check_with_nothing_to_test_says_so():
    result = dk.impute(dk.simulation.read_counts(n_genes=1000, cells_per_type=15), method="lasso")
    assert result.checks["silent"]["silent"] == 0
    assert "nothing to test: silent genes" in repr(result) and "0 of 0" not in repr(result)
