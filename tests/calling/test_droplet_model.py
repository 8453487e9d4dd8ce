import importlib.util

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import dropkit as dk
from benchmarks import designs
from dropkit.models.droplets.ambient_profile import AmbientProfile, Barcodes
from dropkit.models.droplets.empty_droplets import estimate_max_ambient_ratio, find_peaks
from dropkit.models.droplets.types import fit_mixture_weights
from dropkit.models.libraries import find_libraries
from dropkit.simulation.molecules import draw_counts, make_barcode_names
from tests.helpers import find_shared_file, simulate_small_sample


def divergences(counts, profile):
    counts = sparse.csr_matrix(counts)
    rows = np.arange(counts.shape[0])
    barcodes = Barcodes(counts, rows, np.ravel(counts.sum(axis=1)), np.ones(len(profile), dtype=bool))
    return AmbientProfile(profile, 1e9, rows).compute_divergence(barcodes, rows)


def test_divergence_hand_computed():
    # Two molecules of one gene: one pair of two is alike, so 1 - 2 * 0.5 + 0.5, over a weight of 0.5002.
    assert divergences([[2.0, 0]], np.array([0.5, 0.5])) == pytest.approx([0.5 / 0.5002])


@pytest.mark.parametrize("depth", [5, 50, 500])
def test_divergence_is_unbiased_at_any_depth(depth):
    rng = np.random.default_rng(depth)
    ambient, own = rng.dirichlet(np.full(30, 5.0), 2)
    result = divergences(rng.multinomial(depth, own, 20_000).astype(float), ambient)
    assert result.mean() == pytest.approx(((own - ambient) ** 2 / (ambient + 2e-4)).sum(), abs=4 * result.std() / 140)


def test_peaks_mixture_weights_and_max_ambient_ratio():
    rng = np.random.default_rng(0)
    sizes = np.sort(np.rint(np.r_[rng.lognormal(np.log(100), 0.3, 5000), rng.lognormal(np.log(4000), 0.3, 300)]))
    assert [peak.size for peak in find_peaks(sizes)] == pytest.approx([100, 4000], rel=0.15)
    profiles = np.array([[0.5, 0.5, 0], [0, 0.5, 0.5]])
    assert fit_mixture_weights(np.array([30.0, 100, 70]), profiles) == pytest.approx([0.3, 0.7], abs=1e-6)
    assert estimate_max_ambient_ratio(np.array([500.0, 20]), 10_000, np.array([60.0, 40])) == pytest.approx(
        0.5, abs=0.01
    )


@pytest.mark.parametrize(
    ("name", "n_cells", "pct_ambient"),
    [
        ("two_wells", 1200, None),
        ("high_ambient", 600, 43),
        ("overloaded", None, 10),
        ("neutrophils", 1500, None),
        ("cut_at_100", 850, None),
        ("panel", 900, None),
        ("nuclei_debris", 600, None),
        ("plate_with_blanks", 360, None),
    ],
)
def test_hard_inputs(name, n_cells, pct_ambient, tmp_path):
    spec = importlib.util.spec_from_file_location("hard_inputs", find_shared_file("cases/hard_inputs.py"))
    spec.loader.exec_module(cases := importlib.util.module_from_spec(spec))
    result = dk.check_cells(dk.read(cases.CASES[name](tmp_path, np.random.default_rng(11))))
    assert n_cells is None or result.n_cells == pytest.approx(n_cells, rel=0.05)
    assert pct_ambient is None or result.figures["pct_ambient"] == pytest.approx(pct_ambient, rel=0.25)


@pytest.mark.parametrize("changes", [{"depth": 45, "empty_depth": 2}, {"n_cells": 800, "low_rna_share": 0.05}])
def test_shallow_cells_and_rare_small_type(changes):
    adata = simulate_small_sample(**changes)
    dk.call_cells(adata)
    assert (adata.obs["is_cell"] != adata.obs["true_cell"]).sum() <= 0.05 * adata.obs["true_cell"].sum()


def test_calls_do_not_depend_on_order_of_rows():
    adata = simulate_small_sample(depth=400, dying_share=0.1)
    shuffled = adata[np.random.default_rng(0).permutation(adata.n_obs)].copy()
    dk.call_cells(adata), dk.call_cells(shuffled)
    for column in ("call_reason", "dropkick_score"):
        assert np.array_equal(adata.obs[column], shuffled.obs[column][adata.obs_names])


@pytest.mark.parametrize(
    ("rename", "expected"),
    [
        (lambda name, i: name, ["all"]),
        (lambda name, i: f"{name[:16]}-{i % 2 + 1}", ["-1", "-2"]),
        (lambda name, i: name[:16] + ("ACTTTAGG", "AACGGGAA")[i % 2] + "-1", ["AACGGGAA-1", "ACTTTAGG-1"]),
        (lambda name, i: f"cell_{i}", ["all"]),
    ],
)
def test_libraries_are_detected_from_barcodes(rename, expected):
    totals = np.full(2000, 50)
    names = pd.Index([rename(name, i) for i, name in enumerate(make_barcode_names(2000))])
    counts = draw_counts(np.full(100, 0.01), totals, np.random.default_rng(0))
    assert list(find_libraries(names, counts, totals).categories) == expected


def test_random_designs_of_real_cells_stay_near_best_cut():
    pbmcs = dk.read(find_shared_file("data/cells/pbmc4k*"))
    over = 0
    for seed in range(1000, 1012):
        run, _ = designs.build_random_design({"a": (pbmcs, "cell_type"), "b": (pbmcs, "cluster")}, seed)
        dk.check_cells(run)
        truth = (run.obs["truth"] == "cell").to_numpy()
        best = designs.count_best_threshold_errors(run.obs["total_counts"].to_numpy(), truth)
        over += (run.obs["is_cell"] != truth).sum() > 1.5 * best + 0.04 * truth.sum()
    assert over <= 2


@pytest.mark.parametrize(("seed", "depth"), [(2, 200), (5, 200), (5, 80), (14, 80)])
def test_outlying_shallow_empty_droplets_are_not_called(seed, depth):
    adata = dk.simulation.scenario("demo", n_cells=0, n_empty=4000, n_noise=0, empty_depth=depth, seed=seed)
    assert dk.qc(adata).verdict == "fail"


@pytest.mark.parametrize("n_cells", [6, 10])
def test_few_large_cells_are_found(n_cells):
    result = [dk.qc(simulate_small_sample(n_cells=n_cells, seed=seed)).figures["n_cells"] for seed in range(4)]
    assert n_cells / 2 < min(result) <= max(result) == n_cells
