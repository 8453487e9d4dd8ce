"""A cross-validated lasso from Gram matrices, whose cost does not depend on the number of genes."""

import numpy as np

from dropkit.core.parallel import kernel
from dropkit.core.sparse import Array

_TOLERANCE = 1e-7  # glmnet's
_STEPS = np.linspace(0, 1, 100)
_MAX_STALLED_LAMBDAS = 6  # lambdas with no gain worth having, after which the path stops


def standardize_moments(moments: Array) -> tuple[Array, Array, Array]:
    """Correlations, means and SDs, from stacked weighted sums of products of (predictors, response, 1)."""
    averages = moments[:, :-1] / moments[:, -1:, -1:]
    means = averages[:, :, -1].copy()
    covariance = averages[:, :, :-1] - means[:, :, None] * means[:, None, :]
    variances = np.einsum("kii->ki", covariance)
    # An infinite SD gives a constant predictor no correlation with anything, so it is never selected.
    sds = np.where(variances > 1e-12, np.sqrt(np.abs(variances)), np.inf)
    covariance /= sds[:, :, None]
    covariance /= sds[:, None, :]
    return covariance, means, sds


def select_by_lasso(by_fold: Array, smallest_ratio: float) -> Array:
    """Predictors that a cross-validated weighted lasso keeps by the one-standard-error rule.

    `by_fold` holds each fold's weighted sums of products of (predictors, response, 1). Each training set's Gram matrix
    is the total with one fold taken away.
    """
    total = by_fold.sum(axis=0, keepdims=True)
    correlations, means, sds = standardize_moments(np.concatenate([total - by_fold, total]))
    largest = np.abs(correlations[-1, -1, :-1]).max() * sds[-1, -1] if np.isfinite(sds[:, -1]).all() else 0
    if largest == 0:
        return np.zeros(0, dtype=int)
    return np.flatnonzero(_cross_validate(correlations, means, sds, by_fold, largest * smallest_ratio**_STEPS))


@kernel
def _descend_coordinates(gram: Array, gradient: Array, beta: Array, penalty: float) -> None:
    """Coordinate descent on b'Gb / 2 - c'b + penalty |b|_1, in place. `gradient` is c - Gb, and is kept so."""
    n, everything = len(beta), True
    for _ in range(100_000):
        gain = 0.0
        for j in range(n):
            if (everything or beta[j] != 0) and gram[j, j] > 0:
                pull = gradient[j] + gram[j, j] * beta[j]
                shrunk = max(pull - penalty, 0.0) if pull > 0 else min(pull + penalty, 0.0)
                change = shrunk / gram[j, j] - beta[j]
                if change != 0:
                    beta[j] = shrunk / gram[j, j]
                    gain = max(gain, gram[j, j] * change * change)
                    for i in range(n):
                        gradient[i] -= change * gram[j, i]
        if gain < _TOLERANCE and everything:
            return
        everything = gain < _TOLERANCE


@kernel
def _cross_validate(correlations: Array, means: Array, sds: Array, by_fold: Array, lambdas: Array) -> Array:
    n_folds, p = len(by_fold), means.shape[1] - 1
    betas, gradients = np.zeros((n_folds + 1, p)), np.zeros((n_folds + 1, p))
    for k in range(n_folds + 1):
        for j in range(p):
            gradients[k, j] = correlations[k, p, j]
    path, errors = np.zeros((len(lambdas), p)), np.zeros(len(lambdas))
    residual, fold_errors = np.zeros(p + 2), np.zeros(n_folds)
    weight = by_fold[:, p + 1, p + 1].sum()
    best, best_se, last_gain = 0, 0.0, 0
    for step, penalty in enumerate(lambdas):
        for k in range(n_folds + 1):
            _descend_coordinates(correlations[k], gradients[k], betas[k], penalty / sds[k, p])
        explained = 0.0
        for j in range(p):
            path[step, j] = betas[n_folds, j]
            explained += betas[n_folds, j] * (correlations[n_folds, p, j] + gradients[n_folds, j])
        for k in range(n_folds):
            # The residual as a combination of (predictors, response, 1), whose square the fold's sums give.
            residual[p], residual[p + 1] = 1.0, -means[k, p]
            for j in range(p):
                residual[j] = -betas[k, j] * sds[k, p] / sds[k, j]
                residual[p + 1] -= residual[j] * means[k, j]
            squares = 0.0
            for j in range(p + 2):
                if residual[j] != 0:
                    for i in range(p + 2):
                        squares += residual[j] * residual[i] * by_fold[k, j, i]
            fold_errors[k] = squares / by_fold[k, p + 1, p + 1]
            errors[step] += squares / weight
        if step == 0 or errors[step] < errors[best]:
            variance = 0.0
            for k in range(n_folds):
                variance += by_fold[k, p + 1, p + 1] / weight * (fold_errors[k] - errors[step]) ** 2
            best, best_se = step, np.sqrt(variance / (n_folds - 1))
            if errors[step] < errors[last_gain] - 0.05 * best_se:
                last_gain = step
        if step - last_gain >= _MAX_STALLED_LAMBDAS or explained > 0.999:
            break
    chosen = 0
    while errors[chosen] > errors[best] + best_se:
        chosen += 1
    return path[chosen]
