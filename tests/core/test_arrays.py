import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from scipy.sparse import csr_matrix
from sklearn.decomposition import PCA
from sklearn.neighbors import NearestNeighbors

from dropkit.core import linalg, sparse
from dropkit.core.sampling import shuffle_within_genes
from dropkit.simulation.molecules import draw_counts

counts = arrays(np.int32, array_shapes(min_dims=2, max_dims=2, max_side=9), elements=st.sampled_from([0, 0, 1, 2, 7]))


@given(counts)
def test_sparse_passes_equal_their_dense_definitions(values):
    matrix, rows, columns = csr_matrix(values), np.arange(0, len(values), 2), np.arange(0, values.shape[1], 2)
    right, left = np.arange(values.shape[1] * 3.0).reshape(-1, 3), np.arange(len(values) * 2.0).reshape(-1, 2)
    subset = values[rows]
    assert np.array_equal(sparse.sum_rows(matrix), values.sum(1))
    assert np.array_equal(
        sparse.compute_column_moments(matrix, rows), [(subset > 0).sum(0), subset.sum(0), (subset**2).sum(0)]
    )
    assert np.array_equal(sparse.multiply_rows(matrix, right, rows), subset @ right)
    assert np.array_equal(sparse.multiply_transposed(matrix, left), values.T @ left)
    assert np.array_equal(sparse.select_submatrix(matrix, rows, columns).toarray(), subset[:, columns])
    assert np.array_equal(sparse.sum_by_group(matrix, rows, rows * 0, 1)[0], subset.sum(0))
    assert np.array_equal(sparse.get_column(matrix, values.shape[1] - 1), values[:, -1])


@given(counts)
def test_shuffle_keeps_each_genes_values(values):
    shuffled = shuffle_within_genes(csr_matrix(values), np.random.default_rng(0)).toarray()
    assert np.array_equal(np.sort(shuffled, axis=0), np.sort(values, axis=0))


@pytest.mark.parametrize("form", [np.asarray, csr_matrix])
def test_pca_agrees_with_scikit_learn(form):
    rng = np.random.default_rng(0)
    values = (rng.normal(size=(80, 3)) * [9, 5, 3] @ rng.normal(size=(3, 40)) + rng.normal(size=(80, 40))).astype("f4")
    scores, fractions = linalg.compute_pca(form(values), 3, rng)
    oracle = PCA(3).fit(values)
    assert np.abs(scores) == pytest.approx(np.abs(oracle.transform(values)), abs=0.02)
    assert fractions == pytest.approx(oracle.explained_variance_ratio_, rel=1e-3)


def test_neighbours_agree_with_scikit_learn():
    points = np.random.default_rng(0).normal(size=(200, 6))
    distances, rows = linalg.find_nearest_neighbors(points, 7)
    expected = NearestNeighbors(n_neighbors=7).fit(points).kneighbors()
    assert np.array_equal(rows, expected[1])
    assert distances == pytest.approx(expected[0], rel=1e-4)


def test_kmeans_finds_separated_groups_and_merges_duplicates():
    labels = linalg.cluster_kmeans(np.array([[0.0], [0], [10], [10], [30]]), 4, np.random.default_rng(0))
    assert labels[0] == labels[1] != labels[2] == labels[3] != labels[4]
    assert labels.max() == 2


@pytest.mark.parametrize(("concentration", "inflation"), [(np.inf, 1), (9, (100 + 9) / (1 + 9))])
def test_drawn_molecules_have_dirichlet_multinomial_moments(concentration, inflation):
    first = draw_counts(np.array([0.2, 0.8]), np.full(20_000, 100), np.random.default_rng(0), concentration).toarray()[
        :, 0
    ]
    assert (first.mean(), first.var()) == pytest.approx((20, 16 * inflation), rel=0.04)
