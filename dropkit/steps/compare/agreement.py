"""How callers' cells overlap. `calls` has a Boolean column for each caller."""

from itertools import combinations

import numpy as np
import pandas as pd

from dropkit.core.sparse import Array
from dropkit.models.unifrac import unifrac


def compute_pairwise_agreement(calls: pd.DataFrame, points: Array, clusters: Array, seed: int) -> pd.DataFrame:
    """For each pair of callers: shared cells, the Jaccard index, and sc-UniFrac with the clusters that differ."""
    rows = []
    for first, second in combinations(calls.columns[calls.any()], 2):
        a, b = calls[first].to_numpy(), calls[second].to_numpy()
        result = unifrac(points, clusters, a, b, seed=seed)
        differing = " ".join(map(str, result.differing))
        rows.append(
            (first, second, (a & b).sum(), (a & b).sum() / (a | b).sum(), result.distance, result.p_value, differing)
        )
    return pd.DataFrame(rows, columns=["first", "second", "shared", "jaccard", "unifrac", "p_value", "clusters"])


def compute_roc_curves(score: Array, calls: pd.DataFrame, n_points: int = 200) -> tuple[Array, Array]:
    """Our score as a predictor of each caller: curves of shape (callers, 2, n_points), and their areas."""
    from sklearn.metrics import auc, roc_curve

    curves, areas = [], []
    for name in calls:
        kept = calls[name].to_numpy()
        has_both = 0 < kept.sum() < len(kept)
        false, true = roc_curve(kept, score)[:2] if has_both else np.zeros((2, 1))
        areas.append(auc(false, true) if has_both else np.nan)
        along = np.linspace(0, 2, n_points)  # evenly along the curve, whose detail lies on the left edge
        curves.append([np.interp(along, false + true, rate) for rate in (false, true)])
    return np.array(curves), np.array(areas)


def encode_combinations(calls: pd.DataFrame) -> Array:
    """Each barcode's set of callers, as the bits of one number."""
    return calls.to_numpy() @ (1 << np.arange(calls.shape[1]))
