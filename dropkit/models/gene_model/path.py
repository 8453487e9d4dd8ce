"""The elastic-net path of a logistic regression on sparse features.

Minimises mean negative log-likelihood + lambda * [(1 - alpha) |b|^2 / 2 + alpha |b|_1] with a free intercept, where
alpha is glmnet's (scikit-learn's `l1_ratio`). Columns are centred implicitly: the intercept is solved out of each
weighted least-squares step, so only non-zeros are ever touched.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.sparse import csc_matrix

from dropkit.core.parallel import kernel, map_parallel, track_progress
from dropkit.core.sparse import Array, get_buffers

TOLERANCE = 1e-7  # glmnet's: the largest gain of one update, as a fraction of the null deviance
N_LAMBDAS = 100
_STRIDE = 5  # lambdas between looks at the held-out deviance


class Solver:
    """Solves the regularisation path on a subset of rows and columns, with warm starts between calls."""

    def __init__(self, features: csc_matrix, labels: Array, rows: Array, columns: Array, alpha: float) -> None:
        self.arrays, self.labels, self.alpha = get_buffers(features), labels.astype(np.float64), alpha
        self.weights = rows / rows.sum()  # held-out rows have no weight, but still get predictions
        self.columns = columns.astype(np.int64)
        fraction = self.weights @ self.labels
        self.null_deviance = -2 * (fraction * np.log(fraction) + (1 - fraction) * np.log(1 - fraction))
        self.gradient = (features.T @ (self.weights * (self.labels - fraction)))[columns]
        # A hair above the exact value, or rounding could let the first gene in.
        self.lambda_max = max((1 + 1e-9) * np.abs(self.gradient).max() / max(alpha, 1e-3), 1e-12)  # as glmnet
        # Each holds the last solution and the one before, with the intercept last in `beta`.
        self.beta = np.zeros((2, len(columns) + 1))
        self.beta[:, -1] = np.log(fraction / (1 - fraction))
        self.eta = np.full((2, len(labels)), self.beta[0, -1])
        self.previous = self.lambda_max
        self.converged = True

    def solve_path(self, lambdas: Array, max_sweeps: int = 2000, tolerance: float = TOLERANCE) -> tuple[Array, Array]:
        """Return the coefficients (intercept last) and linear predictors at each of the decreasing `lambdas`."""
        betas, etas = [], []
        for penalty in lambdas:
            l1, l2 = self.alpha * penalty, (1 - self.alpha) * penalty
            strong = (self.beta[0, :-1] != 0) | (np.abs(self.gradient) > 2 * l1 - self.alpha * self.previous)
            state = self.beta, self.eta, self.gradient, strong
            limits = tolerance * self.null_deviance, max_sweeps
            self.converged &= _solve_penalty(
                *self.arrays, self.columns, self.labels, self.weights, *state, l1, l2, *limits
            )
            self.previous = penalty
            betas.append(self.beta[0].copy())
            etas.append(self.eta[0].copy())
        return np.array(betas), np.array(etas)


@dataclass(frozen=True)
class Path:
    """A regularisation path and its cross-validation, truncated once the held-out deviance plateaus."""

    alpha: float
    lambdas: Array
    coefficients: Array  # lambdas x columns
    intercepts: Array
    deviance: Array  # mean over folds, held out
    standard_error: Array
    converged: bool

    @property
    def best(self) -> int:
        return int(self.deviance.argmin())

    @property
    def chosen(self) -> int:
        """The largest lambda within one standard error of the best."""
        return int(np.argmax(self.deviance <= self.deviance[self.best] + self.standard_error[self.best]))


def cross_validate(
    features: csc_matrix, labels: Array, folds: Array, columns: list[Array], alpha: float, max_sweeps: int
) -> Path:
    """Fit all rows on `columns[-1]`, and in step with it each fold k on `columns[k]`."""
    n_folds = len(columns) - 1
    solvers = [Solver(features, labels, folds != k, columns[k], alpha) for k in range(n_folds + 1)]
    lambdas = solvers[-1].lambda_max * np.logspace(0, -4, N_LAMBDAS)
    signs = np.where(labels, -1.0, 1.0)
    betas, deviances = [], []

    def advance_fold(k: int, penalties: Array) -> tuple[Array, Array]:
        beta, eta = solvers[k].solve_path(penalties, max_sweeps)
        rows = folds == k if k < n_folds else slice(None)
        return beta, 2 * np.logaddexp(0, eta[:, rows] * signs[rows]).mean(axis=1)

    for penalties in track_progress(lambdas.reshape(-1, _STRIDE), "Fitting the gene model", N_LAMBDAS // _STRIDE):
        *held_out, (beta, training) = map_parallel(partial(advance_fold, penalties=penalties), range(n_folds + 1))
        betas.append(beta)
        deviances.append(np.column_stack([deviance for _, deviance in held_out]))
        by_fold = np.concatenate(deviances)
        mean, error = by_fold.mean(axis=1), by_fold.std(axis=1, ddof=1) / np.sqrt(n_folds)
        if _has_plateaued(mean, error) or training[-1] < 1e-3 * solvers[-1].null_deviance:  # glmnet's saturation
            break
    beta = np.concatenate(betas)
    converged = all(solver.converged for solver in solvers)
    return Path(alpha, lambdas[: len(beta)], beta[:, :-1], beta[:, -1], mean, error, converged)


def _has_plateaued(deviance: Array, error: Array) -> bool:
    """Whether the held-out deviance has turned upwards or flattened over the last ten lambdas."""
    if len(deviance) < 25:  # it starts flat, while the first genes enter
        return False
    return bool(deviance[:-10].min() - deviance[-10:].min() < 0.25 * error[deviance.argmin()])


@kernel
def _solve_penalty(
    indptr: Array,
    indices: Array,
    data: Array,
    columns: Array,
    labels: Array,
    weights: Array,
    betas: Array,
    etas: Array,
    gradient: Array,
    strong: Array,
    l1: float,
    l2: float,
    tolerance: float,
    max_sweeps: int,
) -> bool:
    """One lambda: Newton steps, each solved by coordinate descent on the strong set, then a KKT check of the rest."""
    _extrapolate_solution(indptr, indices, data, columns, betas, etas)
    beta, eta = betas[0], etas[0]
    n_rows, n_columns = len(labels), len(columns)
    # Each row's working residual, curvature and change in prediction lie together, for one cache line per non-zero.
    row_state = np.zeros((n_rows, 4))
    means, curvatures = np.zeros(n_columns), np.zeros(n_columns)
    sweeps = 0
    while sweeps < max_sweeps:
        residual_sum, weight_sum = 0.0, 0.0
        for i in range(n_rows):
            p = 1 / (1 + np.exp(-eta[i]))
            row_state[i, 0], row_state[i, 1], row_state[i, 2] = (
                weights[i] * (labels[i] - p),
                weights[i] * max(p * (1 - p), 1e-9),
                0,
            )
            residual_sum += row_state[i, 0]
            weight_sum += row_state[i, 1]
        before, order = beta.copy(), np.flatnonzero(strong)
        first_gain, gain, inner = residual_sum**2 / weight_sum, np.inf, 0
        # An exact solution of a rough quadratic is wasted, so stop once the gain has fallen a hundredfold.
        while sweeps < max_sweeps and gain > max(tolerance, first_gain / 100):
            gain = 0.0
            _shuffle_indices(order, sweeps)
            for position in range(len(order)):
                j = int(order[position])
                if inner > 0 and beta[j] == 0:
                    continue
                start, stop = indptr[columns[j]], indptr[columns[j] + 1]
                dot = 0.0
                if inner == 0:
                    first, second = 0.0, 0.0
                    for k in range(start, stop):
                        row, value = indices[k], data[k]
                        dot += value * row_state[row, 0]
                        first += value * row_state[row, 1]
                        second += value * value * row_state[row, 1]
                    means[j], curvatures[j] = first / weight_sum, second - first * first / weight_sum
                else:
                    for k in range(start, stop):
                        dot += data[k] * row_state[indices[k], 0]
                gradient[j] = dot - means[j] * residual_sum
                correlation = gradient[j] + curvatures[j] * beta[j]
                updated = (
                    np.sign(correlation) * (abs(correlation) - l1) / (curvatures[j] + l2)
                    if abs(correlation) > l1
                    else 0.0
                )
                change = updated - beta[j]
                if change != 0:
                    beta[j] = updated
                    for k in range(start, stop):
                        row, shift = indices[k], change * data[k]
                        row_state[row, 0] -= shift * row_state[row, 1]
                        row_state[row, 2] += shift
                    residual_sum -= change * means[j] * weight_sum
                    gain = max(gain, curvatures[j] * change * change)
            if inner == 0:
                first_gain = max(first_gain, gain)
            inner += 1
            sweeps += 1
        intercept_change = residual_sum / weight_sum
        beta[n_columns] += intercept_change
        for i in range(n_rows):
            row_state[i, 2] += intercept_change
            row_state[i, 0] -= intercept_change * row_state[i, 1]
        step = _backtrack_step(labels, weights, eta, row_state, before, beta, l1, l2)
        for i in range(n_rows):
            eta[i] += step * row_state[i, 2]
        if step < 1:
            for j in range(n_columns + 1):
                beta[j] = before[j] + step * (beta[j] - before[j])
        if first_gain > tolerance:
            continue
        optimal = True
        for j in range(n_columns):
            if not strong[j]:
                dot = 0.0
                for k in range(indptr[columns[j]], indptr[columns[j] + 1]):
                    dot += data[k] * row_state[indices[k], 0]
                gradient[j] = dot
                if abs(dot) > l1:
                    strong[j], optimal = True, False
        if optimal:
            return True
    return False


@kernel
def _shuffle_indices(order: Array, seed: int) -> None:
    """Shuffle `order` in place. On nearly collinear genes, a fixed order needs many times more sweeps."""
    state = np.uint64(seed + 1)
    for i in range(len(order) - 1, 0, -1):
        state = state * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
        j = ((state >> np.uint64(32)) * np.uint64(i + 1)) >> np.uint64(32)
        order[i], order[j] = order[j], order[i]


@kernel
def _backtrack_step(
    labels: Array, weights: Array, eta: Array, row_state: Array, before: Array, after: Array, l1: float, l2: float
) -> float:
    """Return a Newton step length that lowers the objective. Full steps can diverge on separable classes."""
    largest = 0.0
    for i in range(len(eta)):
        largest = max(largest, abs(row_state[i, 2]) * (weights[i] > 0))
    if largest <= 0.5:  # the quadratic is trustworthy over so short a step
        return 1.0
    step, start = 0.0, 0.0
    while step == 0 or step * largest > 0.5:
        objective = 0.0
        for i in range(len(eta)):
            margin = (eta[i] + step * row_state[i, 2]) * (1 - 2 * labels[i])
            objective += weights[i] * (max(margin, 0.0) + np.log1p(np.exp(-abs(margin))))
        for j in range(len(before) - 1):
            value = before[j] + step * (after[j] - before[j])
            objective += l1 * abs(value) + l2 * value * value / 2
        if step == 0:
            step, start = 1.0, objective
        elif objective <= start:
            break
        else:
            step /= 2
    return step


@kernel
def _extrapolate_solution(
    indptr: Array, indices: Array, data: Array, columns: Array, betas: Array, etas: Array
) -> None:
    """Extrapolate the last two solutions linearly as a warm start. No coefficient may change sign."""
    for i in range(etas.shape[1]):
        etas[0, i], etas[1, i] = 2 * etas[0, i] - etas[1, i], etas[0, i]
    for j in range(betas.shape[1]):
        betas[0, j], betas[1, j] = 2 * betas[0, j] - betas[1, j], betas[0, j]
        if j < len(columns) and betas[0, j] != 0 and betas[0, j] * betas[1, j] <= 0:
            for k in range(indptr[columns[j]], indptr[columns[j] + 1]):
                etas[0, indices[k]] -= betas[0, j] * data[k]
            betas[0, j] = 0
