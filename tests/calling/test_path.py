import numpy as np
import pytest
import scanpy as sc
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from dropkit.core.sparse import compute_column_moments
from dropkit.models.gene_model.features import select_variable_genes
from dropkit.models.gene_model.path import Solver
from tests.helpers import run_r


def problem(seed, n=150, p=12, strength=1.0):
    rng = np.random.default_rng(seed)
    x = (rng.exponential(size=(n, p)) * (rng.random((n, p)) < 0.4)).astype(np.float32)
    return x, rng.random(n) < expit(strength * (2 * x[:, 0] - 2 * x[:, 1] + x[:, 2] - 0.3))


def solve(x, y, alpha, lambdas):
    solver = Solver(sparse.csc_matrix(x), y, np.ones(len(y), dtype=bool), np.arange(x.shape[1]), alpha)
    betas, _ = solver.solve_path(np.array(lambdas), 100_000, tolerance=1e-14)
    assert solver.converged
    return betas


def test_lasso_hand_computed():
    # Two groups of four with 1/4 and 3/4 positive. The gradient is (3/4 - p) / 2, so lambda = 0.05 gives p = 0.65.
    x, y = np.repeat([[0], [1]], 4, axis=0).astype("f4"), np.array([1, 0, 0, 0, 1, 1, 1, 0], dtype=bool)
    logit = np.log(0.65 / 0.35)
    assert solve(x, y, 1, [0.125, 0.05]) == pytest.approx(np.array([[0, 0], [2 * logit, -logit]]), abs=1e-5)


@pytest.mark.parametrize("alpha", [0.1, 0.9])
def test_agrees_with_scikit_learn(alpha):
    x, y = problem(0)
    oracle = LogisticRegression(l1_ratio=alpha, C=1 / (0.02 * len(y)), solver="saga", tol=1e-9, max_iter=10**5)
    oracle.fit(x.astype(float), y)
    assert solve(x, y, alpha, [0.02])[0] == pytest.approx(np.r_[oracle.coef_[0], oracle.intercept_], abs=1e-4)


def test_agrees_with_glmnet(tmp_path):
    x, y = problem(1)
    np.savetxt(tmp_path / "data", np.c_[y, x])
    fit = "glmnet(d[, -1], d[, 1], 'binomial', alpha = 0.1, lambda = c(0.3, 0.03, 0.003)"
    fit += ", standardize = FALSE, thresh = 1e-14)"
    expected = run_r("glmnet", f"d <- as.matrix(read.table('data')); cat(as.matrix(coef({fit})))", tmp_path)
    assert solve(x, y, 0.1, [0.3, 0.03, 0.003]) == pytest.approx(np.roll(expected.reshape(3, -1), -1, axis=1), abs=1e-4)


@given(st.integers(0, 1000), st.sampled_from([0.05, 0.5, 1.0]), st.sampled_from([1.0, 100.0]))
def test_every_solution_is_optimal_even_where_classes_separate(seed, alpha, strength):
    x, y = problem(seed, n=60, p=30, strength=strength)
    lambdas = [0.2, 0.05, 1e-3, 1e-4]
    for penalty, (*beta, intercept) in zip(lambdas, solve(x, y, alpha, lambdas)):
        residuals = y - expit(x @ beta + intercept)
        gradient = x.T @ residuals / len(y) - penalty * (1 - alpha) * np.array(beta)
        violation = np.where(
            beta, np.abs(gradient - penalty * alpha * np.sign(beta)), np.abs(gradient) - penalty * alpha
        )
        assert max(violation.max(), abs(residuals.mean())) < 2e-6


def test_variable_genes_are_scanpys(cells):
    cells = cells[:, cells.X.getnnz(0) > 0].copy()
    ours = select_variable_genes(compute_column_moments(cells.X, np.arange(cells.n_obs)), cells.n_obs, 100)
    cells.X = cells.X.astype(float).log1p()
    expected = sc.pp.highly_variable_genes(cells, n_top_genes=100, inplace=False)["highly_variable"]
    assert np.array_equal(ours, np.flatnonzero(expected))
