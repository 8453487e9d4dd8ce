import h5py
import numpy as np
import pandas as pd
import pytest
import scipy.io
from anndata import AnnData
from scipy import stats

import dropkit as dk
from dropkit.core.parallel import limit_threads
from dropkit.models.callers import cellranger, emptydrops, knee
from dropkit.simulation.molecules import draw_counts
from tests.helpers import find_shared_file, run_r, simulate_small_sample
from tests.io import formats


def test_cellranger2_hand_computed():
    # The 99th percentile of the two largest is 995, so the cut is 99.5.
    assert cellranger.call_version2(np.array([1000, 500, 100, 99]), expected=2).tolist() == [True, True, True, False]


def test_cellranger2_repeats_its_own_calls():
    table = pd.read_csv(find_shared_file("data/droplets/pbmc4k_barcode_totals*"))
    differing = cellranger.call_version2(table["total_umis"].to_numpy(), 5000) != table["cellranger_cell"]
    assert differing.sum() < 0.005 * table["cellranger_cell"].sum()


def test_inflection_is_steepest_point_and_bounds_move_only_knee():
    totals = np.r_[np.arange(9000, 8800, -1), np.arange(1000, 800, -1), np.arange(400, 200, -1)].astype(float)
    assert knee.find_knee_points(totals).inflection == 8801
    assert knee.find_knee_points(totals, bounds=(150, 5000)) == knee.KneePoints(801, 8801)


def test_log_probabilities_agree_with_scipy(raw):
    test = emptydrops.run_emptydrops(raw.X, alpha=500, n_simulations=10)
    totals = np.ravel(raw.X.sum(axis=1))
    profile = emptydrops.compute_ambient_profile(raw.X, np.flatnonzero(totals <= 100))
    for row in np.flatnonzero(totals > 100)[:5]:
        counts = raw.X[row].toarray()[0, profile > 0]
        expected = stats.dirichlet_multinomial.logpmf(counts, 500 * profile[profile > 0], counts.sum())
        assert test.log_probability[row] == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("alpha", ["NULL", "Inf"])
def test_emptydrops_agrees_with_dropletutils(raw, tmp_path, alpha):
    scipy.io.mmwrite(tmp_path / "m.mtx", raw.X.T)
    code = "set.seed(1); m <- as(Matrix::readMM('m.mtx'), 'CsparseMatrix')"
    code += f"; e <- emptyDrops(m, retain = 2500, niters = 2000, alpha = {alpha})"
    theirs = run_r("DropletUtils", f"{code}; cat(metadata(e)$alpha, na.omit(e$LogProb), na.omit(e$PValue))", tmp_path)
    log_probability, p_value = theirs[1:].reshape(2, -1)
    ours = emptydrops.run_emptydrops(raw.X, alpha=theirs[0], n_simulations=2000)
    tested = np.isfinite(ours.log_probability)
    assert ours.log_probability[tested] == pytest.approx(log_probability, abs=1e-6)
    assert ours.p_value[tested] == pytest.approx(p_value, abs=0.07)
    given = {"alpha": None} if alpha == "NULL" else {}
    assert emptydrops.run_emptydrops(raw.X, n_simulations=1, **given).alpha == pytest.approx(theirs[0], rel=0.01)


@pytest.mark.parametrize(("name", "count"), [("breast", 531), ("mouse_brain", 159)])
def test_emptydrops_on_real_samples(name, count):
    adata = dk.read(find_shared_file(f"data/droplets/{name}*"))
    assert dk.run_caller(adata, "emptydrops", emptydrops_alpha=0).sum() == pytest.approx(count, abs=6)


def test_p_values_of_empty_droplets_are_flat_at_any_thread_count():
    rng = np.random.default_rng(0)
    counts = draw_counts(
        rng.dirichlet(np.full(200, 2.0)), np.r_[np.full(20_000, 90), rng.integers(101, 400, 2000)], rng, 300
    )
    with limit_threads(3):
        test = emptydrops.run_emptydrops(counts, alpha=None, n_simulations=3000)
    assert test.alpha == pytest.approx(300, rel=0.05)
    assert stats.kstest(test.p_value[20_000:], "uniform").pvalue > 0.01
    alone = emptydrops.run_emptydrops(counts, alpha=None, n_simulations=3000)
    assert np.array_equal(test.p_value, alone.p_value, equal_nan=True)


def test_cellranger3_rescues_small_distinct_cells():
    adata = simulate_small_sample(n_empty=60_000, depth=8000, empty_depth=30, low_rna_share=0.2)
    two, three = (dk.run_caller(adata, name, expected_cells=160) for name in ("cellranger2", "cellranger3"))
    small = adata.obs["true_type"] == "low RNA"
    assert two[small].mean() < 0.5 < 0.95 < three[small].mean()
    assert not three[~adata.obs["true_cell"]].any()


def test_tenfold_rule_hand_computed():
    # With 100 expected, the second largest sets the cut at 50.
    assert cellranger.count_within_tenfold(np.array([1, 49, 50, 500, 9000]), np.array([10, 100])).tolist() == [1, 3]


def test_current_cell_ranger_estimates_cells_and_detects_chip(tmp_path):
    adata = simulate_small_sample(n_empty=10_000, depth=8000, empty_depth=30, low_rna_share=0.2)
    small, truth = adata.obs["true_type"] == "low RNA", adata.obs["true_cell"]
    for name in ("cellranger", "cellranger3"):
        assert dk.run_caller(adata, name, expected_cells=160)[small].mean() < 0.5
        assert "only the simple cut" in adata.uns["dropkit"][f"caller_{name}"]["note"]
    with h5py.File(path := formats.h5_v3(adata, tmp_path), "r+") as file:
        file.attrs["chemistry_description"] = "Single Cell 3' v3 LT"
    assert (dk.run_caller(dk.read(path), "cellranger") != truth).sum() <= 2


def test_bivariate_cut(raw):
    dk.qc(raw)
    expected = (raw.obs["total_counts"] >= 150) & (raw.obs["pct_counts_mito"] < 5)
    assert np.array_equal(dk.run_caller(raw, "bivariate", min_counts=150, max_mito=5), expected)


@pytest.mark.parametrize(
    "kind", ["list", "no suffix", "table", "folder", "h5", "outs", "dropkick", "cellbender 0.3", "cellbender 0.2"]
)
def test_imported_calls_match_by_barcode(called, tmp_path, kind):
    names, path = called.obs_names[called.obs["is_cell"]], tmp_path / "cells.csv"
    if kind in ("folder", "h5"):
        path = dk.export_cells(called, tmp_path / "filtered")[kind == "h5"]
    elif kind == "outs":
        formats.tenx(called, (path := tmp_path / "outs") / "raw_feature_bc_matrix")
        formats.tenx(called[names], path / "filtered_feature_bc_matrix")
    elif kind == "dropkick":
        AnnData(called.X, called.obs[["dropkick_label"]]).write_h5ad(path := tmp_path / "s_dropkick.h5ad")
    elif kind.startswith("cellbender"):
        group, prefix = ("droplet_latents", "") if kind.endswith("3") else ("matrix", "latent_")
        rows = np.argsort(-called.obs["total_counts"].to_numpy())[:900]
        with h5py.File(path := formats.h5_v3(called, tmp_path), "r+") as file:
            file[f"{group}/barcode_indices_for_latents"] = rows
            file[f"{group}/{prefix}cell_probability"] = called.obs["dropkick_score"].to_numpy()[rows]
    elif kind == "table":
        called.obs["is_cell"].to_csv(path)
    else:
        path.write_text("\n".join(names.str.removesuffix("-1" if kind == "no suffix" else "")))
    assert np.array_equal(dk.run_caller(called, "theirs", imports=f"theirs={path}"), called.obs["is_cell"])


def test_import_that_names_every_barcode_is_error(raw, raw_path):
    with pytest.raises(dk.InputError, match="names every barcode"):
        dk.run_caller(raw, "theirs", imports=f"theirs={raw_path}")


def test_import_with_no_overlap_is_error(raw, tmp_path):
    (tmp_path / "cells.txt").write_text("NNNN-1\n")
    with pytest.raises(dk.InputError, match="same sample"):
        dk.run_caller(raw, "theirs", imports=f"theirs={tmp_path / 'cells.txt'}")
