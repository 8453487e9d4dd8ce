"""The paper's training labels: automatic thresholds on quality metrics."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from skimage import filters

from dropkit.core.errors import InputError, format_names
from dropkit.core.sparse import Array
from dropkit.steps.call import CallOptions


def find_thresholds(values: Array, method: str, metric: str) -> Array:
    """Two thresholds for `multiotsu`, one for the other methods."""
    if len(np.unique(values)) < 3:
        raise InputError(f"{metric} has under three distinct values above min_genes. Use another metric or floor.")
    return np.atleast_1d(getattr(filters, f"threshold_{method}")(values.astype(np.float64)))


def label_by_thresholds(
    metrics: Mapping[str, Any], rows: Array, options: CallOptions
) -> tuple[Array, Array, dict[str, dict]]:
    """Those of the rows that take part in training, their labels, and the thresholds as dropkick records them."""
    n = len(options.metrics)
    methods, directions = (
        given * n if len(given) == 1 else given for given in (options.thresh_methods, options.directions)
    )
    if not n == len(methods) == len(directions):
        raise InputError("Give one threshold method and one direction for each metric, or a single one for all.")
    if len(options.thresholds) > 2:
        raise InputError("Give one or two thresholds: the lowest value that is trained on, and the cut for cells.")
    used, labels = np.ones(len(rows), dtype=bool), np.ones(len(rows), dtype=bool)
    record = {}
    for i, (metric, method, direction) in enumerate(zip(options.metrics, methods, directions)):
        if metric not in metrics or metrics[metric].dtype.kind not in "iuf":
            numeric = [name for name, column in metrics.items() if column.dtype.kind in "iuf"]
            raise InputError(f"There is no numeric metric {metric!r}. Choose from {format_names(numeric, 12)}.")
        values = np.asarray(metrics[metric])[rows]
        if not np.isfinite(values).all():
            raise InputError(f"The metric {metric!r} has missing values. Use another, or name the mito_genes.")
        if i == 0 and options.thresholds:
            cuts = np.sort(options.thresholds)
        else:
            cuts = find_thresholds(values, "multiotsu" if method == "auto" else method, metric)
        # With two thresholds, the class furthest from the cells is left out.
        if direction == "above":
            labels &= values > cuts[-1]
            used &= (values > cuts[0]) | (len(cuts) == 1)
        else:
            labels &= values <= cuts[0]
            used &= (values <= cuts[-1]) | (len(cuts) == 1)
        record[metric] = {"thresh": cuts, "direction": direction}
    return rows[used], labels[used], record
