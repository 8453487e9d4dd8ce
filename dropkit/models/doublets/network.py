"""A small neural network for two classes. On a few dozen smooth features it matches boosted trees in a tenth of
their time, and its result does not depend on the thread count."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from dropkit.core.sparse import Array

_HIDDEN, _STEPS, _BATCH = 32, 300, 256
_DECAY = 2.0  # of the weights, per training row: few rows get a simpler network


@dataclass(frozen=True)
class Network:
    first: Array
    second: Array

    def compute_log_odds(self, features: Array) -> Array:
        return np.maximum(features @ self.first, 0) @ self.second


def compute_gradients(network: Network, features: Array, labels: Array) -> tuple[Array, Array]:
    """Of the mean cross-entropy."""
    hidden = np.maximum(features @ network.first, 0)
    error = (expit(hidden @ network.second) - labels) / len(labels)
    return features.T @ (np.outer(error, network.second) * (hidden > 0)), error @ hidden


def train(features: Array, negative: Array, positive: Array, rng: np.random.Generator) -> Network:
    """By Adam, on batches that hold as many of these rows as of those. One feature must be constant, for the biases."""
    width = features.shape[1]
    weights = [
        rng.normal(0, scale, shape).astype(np.float32)
        for scale, shape in ((width**-0.5, (width, _HIDDEN)), (0.1, _HIDDEN))
    ]
    network, labels = Network(*weights), np.repeat(np.array([0, 1], np.float32), _BATCH // 2)
    batches = np.hstack([rng.choice(rows, (_STEPS, _BATCH // 2)) for rows in (negative, positive)])
    means, squares = ([np.zeros_like(item) for item in weights] for _ in range(2))
    decay = _DECAY / min(len(negative), len(positive))
    for step, batch in enumerate(batches, 1):
        rate = 0.03 * (1 - step / _STEPS) * (1 - 0.99**step) ** 0.5 / (1 - 0.9**step)
        for weight, gradient, mean, square in zip(
            weights, compute_gradients(network, features[batch], labels), means, squares
        ):
            gradient += decay * weight
            mean += 0.1 * (gradient - mean)
            square += 0.01 * (gradient * gradient - square)
            weight -= rate * mean / (np.sqrt(square) + 1e-6)
    return network
