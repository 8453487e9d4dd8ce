import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, special, stats
from scipy.sparse import csr_matrix
from sklearn.linear_model import Lasso

import dropkit as dk
from dropkit.core.sparse import sum_rows
from dropkit.models.imputers.gram import select_by_lasso
from dropkit.models.imputers.mixture import ZERO, Mixture, fit_mixture, to_count_scale, to_log_scale
from dropkit.models.imputers.nnls import fit_nonnegative
from tests.helpers import find_shared_file, to_dense


def test_log_scale_hand_computed():
    logged = to_log_scale(csr_matrix([[1.0, 0, 9]]), np.array([10.0])).toarray()[0] + ZERO
    assert logged == pytest.approx(np.log10([100_001.01, 1.01, 900_001.01]))
    assert to_count_scale(logged, 10) == pytest.approx([1, 0, 9])


def test_mixture_hand_computed():
    # The zeros fall wholly to the Gamma spike, which leaves the Normal the mean and population SD of 2, 3 and 4.
    values = np.tile([[0, 0], [0, 0], [2, 0], [3, 0], [4, 0]], (20, 1)).astype(float)
    values[0, 1] = 3
    fit = fit_mixture(csr_matrix(values - ZERO * (values > 0)))
    fitted = fit.weight[0], fit.shape[0], fit.mean[0], fit.sd[0]
    assert fitted == pytest.approx((0.4, 20, 3, np.sqrt(2 / 3)), rel=1e-3)
    assert np.isnan(fit.weight[1])


def run_reference_em(x):
    seen = x[x > ZERO]
    p, before = (max(np.mean(x == ZERO), 0.01), 0.5, 1.0, seen.mean(), seen.std(ddof=1)), 0

    def terms():
        return p[0] * stats.gamma.pdf(x, p[1], scale=1 / p[2]), (1 - p[0]) * stats.norm.pdf(x, p[3], p[4])

    for _ in range(101):
        d = terms()[0] / sum(terms())
        mean, u = np.average(x, weights=1 - d), np.average(x, weights=d)
        v = np.log(u) - np.average(np.log(x), weights=d)
        capped = v <= 0 or (3 - v + np.sqrt((v - 3) ** 2 + 24 * v)) / (12 * v) >= 20
        shape = 20 if capped else optimize.brentq(lambda a, v=v: np.log(a) - special.digamma(a) - v, 1e-3, 100)
        p = d.mean(), shape, shape / u, mean, np.sqrt(np.average((x - mean) ** 2, weights=1 - d))
        if ((now := np.log10(sum(terms())).sum()) - before) ** 2 <= 0.5:
            return p
        before = now


@given(st.integers(0, 1000))
def test_mixture_agrees_with_separated_em(seed):
    rng = np.random.default_rng(seed)
    shifted = np.abs(rng.normal(2, 0.6, 60)) * (rng.random(60) < 0.6)
    fit = fit_mixture(csr_matrix(shifted[:, None]))
    assert np.ravel(list(vars(fit).values())) == pytest.approx(run_reference_em(shifted + ZERO), rel=1e-4)


@pytest.mark.parametrize("seed", range(4))
def test_gram_lasso_selects_what_scikit_learn_does(seed):
    rng = np.random.default_rng(seed)
    x, weights, folds = rng.normal(size=(300, 10)), rng.uniform(0.2, 1, 300), np.arange(300) % 5
    y = x[:, :5] @ [1, -0.6, 0.3, 0.15, 0.1] + rng.normal(size=300)

    def fit(rows, penalty):
        mean = np.average(x[rows], 0, weights[rows])
        z = (x - mean) / np.sqrt(np.average((x[rows] - mean) ** 2, 0, weights[rows]))
        model = Lasso(penalty, tol=1e-9).fit(z[rows], y[rows], weights[rows])
        return model.coef_, (y - model.predict(z)) ** 2, z

    z = fit(folds >= 0, 1)[2]
    lambdas = np.abs(z.T @ (weights * y)).max() / weights.sum() * np.logspace(0, -4, 100)[:50]
    errors = np.array(
        [
            [np.average(fit(folds != k, indices)[1], weights=weights * (folds == k)) for k in range(5)]
            for indices in lambdas
        ]
    )
    mean = np.average(errors, 1, np.bincount(folds, weights))
    error = np.sqrt(np.average((errors[mean.argmin()] - mean.min()) ** 2, weights=np.bincount(folds, weights)) / 4)
    expected = np.flatnonzero(fit(folds >= 0, lambdas[np.argmax(mean <= mean.min() + error)])[0])
    terms = np.c_[x, y, np.ones(300)] * np.sqrt(weights)[:, None]
    assert np.array_equal(
        select_by_lasso(np.array([terms[folds == k].T @ terms[folds == k] for k in range(5)]), 1e-4), expected
    )


@given(st.integers(0, 1000), st.sampled_from([3, 40, 250]))
def test_nonnegative_fit_agrees_with_scipy(seed, n):
    rng = np.random.default_rng(seed)
    predictors, response = rng.random((n, 400)), rng.random(400)
    assert fit_nonnegative(predictors, response) == pytest.approx(optimize.nnls(predictors.T, response)[0], abs=1e-6)


def reference(name):
    return pd.read_csv(find_shared_file(f"reference/{name}.csv.gz"), index_col=0)


def example(name):
    return dk.read(find_shared_file(f"reference/{name}_input.csv.gz"), genes_in="rows")


@pytest.mark.parametrize("name", ["example", "paper2small"])
def test_mixtures_match_r_release(name):
    counts = example(name).X
    fit: Mixture = fit_mixture(to_log_scale(counts, sum_rows(counts)))
    same = np.isclose(
        np.transpose(list(vars(fit).values())), reference(f"{name}_v002_mixture"), rtol=1e-3, atol=1e-6, equal_nan=True
    )
    assert same.all(axis=1).mean() >= 0.999  # a gene whose first step lands on the stopping rule can go either way


@pytest.mark.parametrize(("name", "r", "rmse"), [("example", 0.980, 0.098), ("paper2small", 0.885, 0.250)])
def test_lasso_agrees_with_r_as_well_as_r_does_with_itself(name, r, rmse):
    adata = example(name)
    dk.impute(adata, method="lasso", check=False)
    zeros, totals = adata.X.toarray() == 0, sum_rows(adata.X)[:, None]
    ours, theirs = (
        np.log10(1e6 * x / totals + 1.01)[zeros]
        for x in (to_dense(adata.layers["imputed"]), reference(f"{name}_v002_imputed").to_numpy().T)
    )
    assert np.corrcoef(ours, theirs)[0, 1] > r - 0.02
    assert np.sqrt(np.mean((ours - theirs) ** 2)) < 1.1 * rmse


@pytest.mark.parametrize("name", ["example", "paper2small"])
@pytest.mark.parametrize(("groups", "result"), [("labels", "labelled"), ("v009_k2_clusters", "k2")])
def test_nnls_matches_r_release(name, groups, result):
    adata, labels = example(name), reference(f"{name}_{groups}").iloc[:, -1].to_numpy()
    # R leaves its outliers unlabelled and alone, as we do a cell that is alone in its group.
    dk.impute(
        adata,
        method="nnls",
        labels=[f"outlier {i}" if pd.isna(label) else label for i, label in enumerate(labels)],
        check=False,
    )
    assert (
        np.isclose(
            to_dense(adata.layers["imputed"]), reference(f"{name}_v009_{result}_imputed").T, rtol=1e-3, atol=0.011
        ).mean()
        > 0.9999
    )
