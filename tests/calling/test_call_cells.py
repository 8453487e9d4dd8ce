import anndata
import numpy as np
import pytest

import dropkit as dk
from dropkit.comparison import call_errors
from tests.helpers import find_shared_file, simulate_small_sample


def errors(adata, **options):
    dk.call_cells(adata, **options)
    return call_errors(adata.obs["is_cell"], adata.obs["true_cell"])


@pytest.mark.parametrize("method", ["auto", "multiotsu"])
def test_slots_are_those_that_dropkick_writes(raw, method):
    before = raw.copy()
    result = dk.call_cells(raw, thresh_methods=method)
    assert (raw.X != before.X).nnz == 0
    assert raw.obs_names.equals(before.obs_names) and raw.var_names.equals(before.var_names)
    assert raw.obs["is_cell"].equals(raw.obs["dropkick_label"].eq("True").rename("is_cell"))
    assert np.array_equal(raw.obs["is_cell"], raw.obs["dropkick_score"] >= 0.5)
    assert raw.obs["is_cell"].sum() == result.n_cells
    assert raw.var["dropkick_coef"].abs().max() > 0
    assert len(raw.uns["dropkick_thresholds"]["arcsinh_n_genes_by_counts"]["thresh"]) == 2
    assert raw.uns["dropkick_args"]["chosen_lambda"][0] in raw.uns["dropkick_args"]["lambda_path"]


@pytest.mark.parametrize("seed", [0, 1])
@pytest.mark.parametrize(
    ("name", "sizes"),
    [
        ("low_background", {}),
        ("high_background", {}),
        ("low_rna", {}),
        ("low_rna", {"n_cells": 1500, "depth": 3500, "empty_depth": 140}),  # each small cell is too faint on its own
        ("clean", {}),
        ("full_10x", {"n_empty": 8000, "n_noise": 50_000}),
        ("rare_cells", {"n_cells": 100, "n_empty": 20_000}),
        ("ambient_like", {}),
        ("dying", {}),
    ],
)
def test_default_finds_cells(name, sizes, seed):
    result = errors(
        dk.simulation.scenario(name, seed=seed, **{"n_cells": 600, "n_empty": 3000, "n_genes": 8000} | sizes)
    )
    assert result["sensitivity"] >= 0.99
    assert result["false_share"] <= 0.015


def test_model_converges_on_separable_classes():
    adata = dk.simulation.scenario("rare_cells", depth=15_000, empty_depth=50, n_empty=20_000, seed=306)
    assert dk.call_cells(adata).verdict == "pass" and adata.uns["dropkit"]["call"]["model"]["agreement"] > 0.99
    result = dk.call_cells(adata, n_iter=1)
    assert result.verdict == "warn" and "did not converge" in result.messages[0]


def test_dying_cells_are_counted_separately():
    adata = simulate_small_sample(dying_share=0.2)
    assert dk.call_cells(adata).figures["n_dying"] == 40
    assert np.array_equal(adata.obs["call_reason"] == "dying", adata.obs["true_type"] == "dying")


@pytest.mark.parametrize("seed", range(3))
def test_failed_run_has_no_cells(seed):
    result = dk.call_cells(dk.simulation.scenario("failed", n_empty=5000, n_genes=5000, seed=seed))
    assert (result.verdict, result.n_cells) == ("fail", 0)


@pytest.mark.parametrize("n_cells", [0, 200])
@pytest.mark.parametrize("empty_depth", [250, 700])
def test_empty_plateau_above_error_barcodes_is_not_called(n_cells, empty_depth):
    adata = simulate_small_sample(n_cells=n_cells, depth=5000, n_empty=20_000, n_noise=100_000, empty_depth=empty_depth)
    dk.call_cells(adata)
    assert (adata.obs["is_cell"] != adata.obs["true_cell"]).sum() <= 0.05 * n_cells


def test_empty_droplets_half_size_of_cells_are_not_filtered_matrix():
    adata = simulate_small_sample(
        n_cells=600, n_genes=8000, depth=6000, empty_depth=5000, empty_spread=0.35, concentration=np.inf
    )
    dk.call_cells(adata)
    assert (adata.obs["is_cell"] != adata.obs["true_cell"]).sum() < 30


def test_small_distinct_cells_do_not_pull_size_cut_into_empty_droplets():
    adata = simulate_small_sample(
        n_cells=1500, n_empty=15_000, n_types=1, low_rna_share=0.2, depth=4000, empty_depth=200
    )
    dk.call_cells(adata)
    errors = dk.comparison.call_errors(adata.obs["is_cell"], adata.obs["true_cell"])
    assert errors["false_share"] < 0.01 and errors["sensitivity"] > 0.97


def test_empty_droplets_as_large_as_cells_are_reported():
    result = dk.call_cells(simulate_small_sample(n_empty=8000, empty_depth=400, empty_spread=0.9))
    assert result.verdict == "warn" and "as large as cells" in result.messages[0]


def test_published_method_failure_is_flagged():
    assert dk.call_cells(simulate_small_sample(n_empty=0), thresh_methods="multiotsu").verdict == "fail"
    result = dk.call_cells(simulate_small_sample(empty_depth=10), thresh_methods="multiotsu")
    assert result.verdict != "pass" and "Try the default method" in result.messages[-1]


@pytest.mark.parametrize("method", ["auto", "multiotsu"])
def test_threads_do_not_change_scores(method):
    runs = [simulate_small_sample(n_cells=1200, n_genes=4000, depth=6000) for _ in range(2)]
    for n_jobs, adata in zip((1, 3), runs):
        dk.call_cells(adata, thresh_methods=method, n_jobs=n_jobs)
    assert runs[0].obs.equals(runs[1].obs)


@pytest.mark.filterwarnings("ignore::anndata.ImplicitModificationWarning")
@pytest.mark.parametrize("form", ["dense", "csc", "view", "backed", "layer", "raw", "float"])
def test_every_storage_gives_same_calls(raw, raw_path, form):
    expected, options = raw.copy(), {}
    dk.call_cells(expected)
    if form in ("layer", "raw"):
        raw.layers["counts"], raw.raw = raw.X, raw.copy()
        raw.X = raw.X.log1p()
        with pytest.raises(dk.InputError, match="candidates are 'counts', 'raw'"):
            dk.call_cells(raw)
        options = {"layer": "counts" if form == "layer" else "raw"}
    raw.X = {"dense": raw.X.toarray(), "csc": raw.X.tocsc(), "float": raw.X.astype(float)}.get(form, raw.X)
    adata = raw[:] if form == "view" else anndata.read_h5ad(raw_path, backed="r") if form == "backed" else raw
    dk.call_cells(adata, **options)
    assert adata.obs["dropkick_score"].to_numpy() == pytest.approx(expected.obs["dropkick_score"].to_numpy(), abs=1e-5)


def test_manual_selections_stay_with_their_sample(called):
    empty, cell = (called.obs_names[called.obs["is_cell"] == is_cell][0] for is_cell in (False, True))
    manual = {"input": called.uns["dropkit"]["qc"]["input"], "keep": [empty], "drop": [cell]}
    dk.call_cells(called, manual=manual)
    assert called.obs.loc[[empty, cell], "call_reason"].tolist() == ["kept by hand", "dropped by hand"]
    assert called.obs.loc[[empty, cell], "is_cell"].tolist() == [True, False]
    other = simulate_small_sample(seed=5)
    assert "another sample" in dk.call_cells(other, manual=manual).messages[-1]
    assert other.obs["is_cell"].equals(other.obs["true_cell"].rename("is_cell"))


def test_two_metrics_and_several_alphas(raw):
    metrics = ["arcsinh_n_genes_by_counts", "pct_counts_mito"]
    dk.call_cells(
        raw, metrics=metrics, thresh_methods=["multiotsu", "mean"], directions=["above", "below"], alphas=[0.1, 0.9]
    )
    assert raw.uns["dropkick_thresholds"]["pct_counts_mito"]["direction"] == "below"
    assert set(raw.uns["dropkit"]["call"]["model"]["paths"]) == {"alpha_0.1", "alpha_0.9"}


@pytest.mark.parametrize(("name", "count"), [("breast", 397), ("mouse_brain", 193), ("indrop", 923)])
def test_papers_method_calls_what_dropkick_does(name, count):
    adata = dk.read(find_shared_file(f"data/droplets/{name}*"))
    assert dk.call_cells(adata, thresh_methods="multiotsu").n_cells == pytest.approx(count, abs=3)
    assert dk.call_cells(adata).n_cells > 100


@pytest.mark.parametrize("name", ["breast", "mouse_brain"])
@pytest.mark.parametrize("n_genes", [100, 1000, 5000])
def test_every_spiked_droplet_is_rejected(name, n_genes):
    raw = dk.read(find_shared_file(f"data/droplets/{name}*"))
    adata = dk.simulation.spike_in(raw, n_genes=n_genes)
    assert dk.call_cells(adata).n_cells > 0.8 * dk.call_cells(raw).n_cells
    assert not adata.obs["is_cell"][adata.obs["spiked"]].any()


def test_real_molecules_with_thinned_types():
    cells = dk.read(find_shared_file("data/cells/pbmc4k*"))
    thinned = cells.obs["cell_type"] == cells.obs["cell_type"].value_counts().index[1]
    adata = dk.simulation.from_real_cells(cells, cells.var["soup_counts"], thinned=thinned)
    assert errors(adata)["false_share"] < 0.01
    assert adata.obs["is_cell"][adata.obs["true_type"] == "low RNA"].mean() > 0.95
