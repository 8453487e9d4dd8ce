import numpy as np
import pytest
from anndata import concat
from sklearn.metrics import average_precision_score, log_loss
from sklearn.neighbors import NearestNeighbors

import dropkit as dk
from benchmarks import designs
from dropkit.core.linalg import find_nearest_neighbors
from dropkit.models.doublets.network import Network, compute_gradients
from dropkit.models.doublets.score import estimate_rate
from dropkit.models.embedding.axes import fit_axes
from tests.helpers import find_shared_file, simulate_small_sample


def test_rate_hand_computed():
    # A tenth are surely two and the rest surely one, and 10,000 cells outweigh the prior.
    assert estimate_rate(np.r_[np.full(1000, 30.0), np.full(9000, -30.0)], 0.05) == pytest.approx(0.1, rel=0.01)
    assert estimate_rate(np.zeros(100), 0.05) == pytest.approx(0.05, rel=0.01)


def test_gradients_are_those_of_cross_entropy():
    rng = np.random.default_rng(0)
    features, labels, weights = rng.normal(size=(30, 4)), np.arange(30) % 2, [rng.normal(size=s) for s in ((4, 3), 3)]

    def loss(moved):
        return log_loss(labels, 1 / (1 + np.exp(-Network(*moved).compute_log_odds(features))))

    steps = [1e-6 * rng.normal(size=item.shape) for item in weights]
    predicted = sum(
        (item * step).sum() for item, step in zip(compute_gradients(Network(*weights), features, labels), steps)
    )
    assert loss([item + step for item, step in zip(weights, steps)]) - loss(weights) == pytest.approx(
        predicted, rel=1e-3
    )


def test_pair_projection_equals_projection_of_sum(cells):
    counts, rows = cells.X.astype(np.float32), np.arange(cells.n_obs)
    axes = fit_axes(counts, rows, np.ravel(counts.sum(axis=1)), np.random.default_rng(0))
    expected = axes.project_rows(counts[:10] + counts[10:20], rows[:10])
    for name, values in vars(axes.project_rows(counts, rows[:10], rows[10:20])).items():
        assert values == pytest.approx(getattr(expected, name), abs=1e-3)


def test_neighbours_of_many_points_are_nearly_exact_ones():
    rng = np.random.default_rng(0)
    points = rng.normal(0, 3, (12, 10))[rng.integers(12, size=20_000)] + rng.normal(size=(20_000, 10))
    exact = NearestNeighbors(n_neighbors=11).fit(points).kneighbors(points[:500])[1][:, 1:]
    assert np.mean([np.isin(*pair).mean() for pair in zip(exact, find_nearest_neighbors(points, 10)[1])]) > 0.97


@pytest.mark.parametrize(
    ("name", "column", "value", "min_precision"),
    [("hashed", "hto_class", "doublet", 0.39), ("barnyard", "species_call", "mixed", 0.78)],
)
def test_real_doublets_are_ranked_first(name, column, value, min_precision):
    cells = dk.read(find_shared_file(f"data/cells/{name}*"))
    dk.find_doublets(cells)
    assert average_precision_score(cells.obs[column].str.lower() == value, cells.obs["doublet_score"]) > min_precision


@pytest.mark.parametrize("fraction", [0.05, 0.15])
def test_threshold_follows_data_when_there_are_far_more_than_expected(fraction):
    cells = dk.simulation.scenario("demo", doublet_share=fraction, n_empty=0, n_noise=0, dying_share=0)
    dk.find_doublets(cells)
    result = cells.obs.groupby(cells.obs["true_type"] == "doublet")["is_doublet"].mean()
    assert result[True] > 0.75 and result[False] < 0.01


def test_sample_without_doublets_loses_few_and_large_type_is_kept(pbmcs):
    cells = pbmcs.copy()
    is_large = (cells.obs["type"] == "B").to_numpy()
    cells.X = designs.thin_counts(cells.X, np.where(is_large, 1, 0.4), np.random.default_rng(0))
    dk.find_doublets(cells)
    assert cells.obs["is_doublet"].mean() < 0.02 and cells.obs["is_doublet"][is_large].mean() < 0.03


@pytest.mark.parametrize("name", ["droplets/*nuclei*", "droplets/*lung*", "formats/N701*"])
def test_large_cells_of_shallow_sample_of_wide_sizes_are_not_doublets(name):
    adata = dk.read(find_shared_file(f"data/{name}"))
    dk.check_cells(adata)
    assert dk.find_doublets(adata).figures["pct_doublets"] < 9


def test_libraries_are_scored_separately():
    parts = [
        simulate_small_sample(n_empty=0, n_cells=400, doublet_share=fraction, seed=seed)
        for seed, fraction in enumerate((0.1, 0))
    ]
    both = concat(parts, label="well", index_unique="_")
    dk.check_cells(both, libraries="well")
    dk.find_doublets(both)
    first, second = both.obs.groupby("well", observed=True)["is_doublet"].sum()
    assert first >= 22 and second <= 4


def test_explicit_rate_and_threshold_are_applied():
    cells = simulate_small_sample(n_empty=0, n_cells=400, doublet_share=0.1)
    few, many = (dk.find_doublets(cells, rate=rate).figures["n_doublets"] for rate in (1e-4, 0.1))
    assert few < many / 2
    assert "Most frequent doublet origins" in dk.find_doublets(cells, threshold=0.6).messages[-1]
    assert cells.obs["is_doublet"].equals(cells.obs["doublet_score"] >= 0.6)
