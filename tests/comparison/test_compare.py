import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse, stats
from scipy.optimize import linear_sum_assignment
from sklearn.metrics import roc_auc_score

import dropkit as dk
from dropkit import comparison
from dropkit.comparison.patterns import compute_directional_gaps, fit_dirichlet
from dropkit.comparison.scores import score_partition
from dropkit.core.linalg import correlate_rows
from dropkit.models.differential import log_normalize
from dropkit.steps.callers import CALLERS
from dropkit.steps.compare.agreement import compute_roc_curves
from dropkit.steps.compare.charts import build_cluster_summary
from tests.helpers import matrix, simulate_small_sample

QUICK = {"programmes": [4], "restarts": 5, "n_simulations": 2000, "fdr": 0.01}


def test_compare_names_cluster_that_callers_dispute(tmp_path):
    adata = simulate_small_sample(n_cells=300, dying_share=0.2)
    (tmp_path / "sets.gmt").write_text("mito\tabout\t" + "\t".join(adata.var_names[:13]))
    result = dk.compare(adata, gene_sets=tmp_path / "sets.gmt", **QUICK)
    dying_count = (adata.obs["call_reason"] == "dying").sum()
    assert dying_count >= 59  # of 60: the droplet model calls the smallest one empty, so it clusters with those
    assert f"{dying_count} barcodes, is dropped by dropkit and bivariate and is 7" in result.messages[0]
    assert result.callers.set_index("caller")["cells"].dropna().to_dict() == {
        name: adata.obs[f"is_cell_{name}"].sum() for name in ("dropkit", *CALLERS)
    }
    table = build_cluster_summary(adata)
    dying = table.loc[table["% mito"].idxmax()]
    assert dying["markers"].startswith("MT-") and dying["score: mito"] == table["score: mito"].max()
    pair = result.pairs.set_index(["first", "second"]).loc["dropkit", "emptydrops"]
    assert pair["p_value"] < 0.01 and pair["clusters"].split()[0] == str(dying["cluster"])


def test_compare_does_not_depend_on_threads(raw):
    other = raw.copy()
    dk.compare(raw, n_jobs=1, **QUICK)
    dk.compare(other, n_jobs=3, **QUICK)
    assert raw.obs.equals(other.obs)
    assert np.array_equal(raw.uns["dropkit"]["compare"]["umap"], other.uns["dropkit"]["compare"]["umap"])


def test_callers_can_be_adopted_together():
    adata = simulate_small_sample(dying_share=0.2)
    dk.call_cells(adata)
    own, knee = adata.obs["is_cell"].copy(), dk.run_caller(adata, "knee")
    assert (own != knee).sum() > 20
    dk.call_cells(adata, adopt=["dropkit", "knee"])
    assert np.array_equal(adata.obs["is_cell"], knee | own)
    dk.call_cells(adata, adopt=["dropkit", "knee"], combine="all")
    assert np.array_equal(adata.obs["is_cell"], knee & own)


def test_cnmf_recovers_simulated_programmes_and_their_number():
    rng = np.random.default_rng(0)
    spectra, usages = rng.dirichlet(np.full(300, 0.2), 4), rng.dirichlet(np.full(4, 0.3), 400)
    result = comparison.consensus_nmf(
        sparse.csr_matrix(rng.poisson(2000 * usages @ spectra)).astype("i4"), [3, 4, 6], restarts=10
    )
    r = correlate_rows(result.usages.T, usages.T)
    assert r.shape == (4, 4) and r[linear_sum_assignment(-r)].min() > 0.98
    assert result.usages.sum(axis=1) == pytest.approx(1)


def test_unifrac_hand_computed():
    clusters, in_a = np.repeat([0, 1, 0, 1], [80, 20, 50, 50]), np.arange(200) < 100
    result = comparison.unifrac(clusters[:, None] * 1.0, clusters, in_a, ~in_a)
    assert (result.distance, result.p_value, set(result.differing)) == (pytest.approx(0.3), 1 / 1001, {0, 1})


@given(st.integers(0, 1000))
def test_unifrac_is_bounded_symmetric_distance(seed):
    rng = np.random.default_rng(seed)
    points, clusters, (a, b) = rng.normal(size=(80, 3)), np.arange(80) % 5, rng.random((2, 80)) < 0.5
    forth, back, same = (
        comparison.unifrac(points, clusters, *pair, shuffles=5).distance for pair in ((a, b), (b, a), (a, a))
    )
    assert same == 0 <= forth == pytest.approx(back) and forth <= 1


def test_roc_areas_agree_with_scikit_learn():
    rng = np.random.default_rng(0)
    score = rng.random(300).round(1)
    calls = pd.DataFrame({"a": rng.random(300) < score})
    assert compute_roc_curves(score, calls)[1][0] == pytest.approx(roc_auc_score(calls["a"], score))


def test_differential_genes_agree_with_scipy(cells):
    cells, group = cells[:, cells.X.getnnz(0) > 30], (cells.obs["true_type"] == "type 1").to_numpy()
    values = log_normalize(cells.X).toarray().astype(float)
    expected, ours = (
        stats.ttest_ind(values[group], values[~group], equal_var=False),
        comparison.differential_genes(cells.X, group),
    )
    assert ours["t"].to_numpy() == pytest.approx(expected.statistic, abs=1e-4)
    assert ours["p_value"].to_numpy() == pytest.approx(expected.pvalue, abs=1e-4)


def test_scores_hand_computed():
    # Of the pairs, one is together in both partitions, and three more in only one.
    assert score_partition([0, 0, 0, 1], [0, 0, 1, 1]) | {"mutual_information": 0} == {
        "adjusted_rand": 0,
        "jaccard": 0.25,
        "mutual_information": 0,
        "purity": 0.75,
    }
    result = comparison.precision_recall([0.01, 0.02, 0.03, 0.9], [1, 0, 1, 0], [True, True, True, False])
    assert result == pytest.approx({"area": 5 / 6, "top_overlap": 0.5, "precision": 2 / 3, "recall": 1, "f_score": 0.8})
    errors = comparison.call_errors([1, 1, 0, 0, 0], [1, 0, 1, 0, 0])
    assert [errors[key] for key in ("missed", "false", "sensitivity", "specificity")] == pytest.approx(
        [1, 1, 0.5, 2 / 3]
    )


def test_bulk_agreement_matches_genes_by_name():
    bulk = pd.DataFrame({"up": [99, 9, 0], "down": [99, 9, 0]}, index=["c", "b", "a"])
    result = comparison.bulk_agreement(
        np.array([[0, 9, 99, 5], [99, 9, 0, 5]]), pd.Index(list("abcd")), ["up", "down"], bulk
    )
    assert result.to_dict() == pytest.approx({"up": 1, "down": -1})


def test_clustering_scores_are_perfect_on_separated_types(cells):
    assert comparison.clustering_scores(cells.X, cells.obs["true_type"], 3)["adjusted_rand"] == 1


@given(st.integers(0, 1000))
def test_directional_gaps_are_one_sided_ks_statistics(seed):
    before, after = (np.random.default_rng(seed + i).poisson(2, (n, 1)) for i, n in enumerate((12, 17)))
    expected = [
        stats.ks_2samp(before[:, 0], after[:, 0], alternative=side, method="asymp").statistic
        for side in ("greater", "less")
    ]
    assert compute_directional_gaps(before, after)[0] == pytest.approx(expected, abs=1e-9)


def test_dirichlet_fit_recovers_its_parameters():
    assert fit_dirichlet(np.random.default_rng(0).dirichlet([2, 3, 20], 20_000)) == pytest.approx([2, 3, 20], rel=0.03)


def test_time_patterns_find_simulated_path():
    rng, times = np.random.default_rng(0), np.repeat([0, 12, 24, 96], 50)
    counts = rng.poisson(50, (200, 300))
    counts[:, 0] = rng.poisson(np.repeat([20, 80, 80, 20], 50))
    result = comparison.time_patterns(counts, times)
    assert result.loc[0, "pattern"] == "up-same-down"
    assert result["changes"].mean() < 0.02


def test_cell_correlations_hand_computed():
    # In log10(count + 1) the cells are (0, 1, 2), (0, 2, 4) and (2, 1, 0).
    result = dk.comparison.cell_correlations(np.array([[0, 9, 99], [0, 99, 9999], [99, 9, 0]]), ["a", "a", "b"])
    assert result == pytest.approx({"within": 1, "between": -1})


def test_gene_mean_baseline_hand_computed():
    reads, umis = matrix([[9, 50], [999, 0], [0, 50]]), matrix([[1, 1], [0, 2], [3, 1]])
    assert dk.comparison.impute_each(reads, [])["gene mean"][[2, 1], [0, 1]] == pytest.approx([99, 50])
    assert dk.comparison.impute_each(umis, [])["gene mean"][1].tolist() == [2 * 4 / 8, 2]


def test_impute_each_gives_what_impute_does_and_changes_nothing(cells):
    item = dk.comparison.impute_each(cells, ["magic"], magic_t=2)
    assert list(item) == ["raw", "gene mean", "magic"] and "dropkit" not in cells.uns
    dk.impute(cells, method="magic", magic_t=2)
    assert np.array_equal(item["magic"], cells.layers["imputed"])


def test_gene_set_file_without_sets_is_rejected(raw, tmp_path):
    (tmp_path / "sets.csv").write_text("gene1\ngene2")
    with pytest.raises(dk.InputError, match="No gene of the gene sets"):
        dk.compare(raw, gene_sets=tmp_path / "sets.csv", **QUICK)
