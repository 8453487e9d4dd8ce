"""Imputation methods side by side, with the baseline that any of them should beat."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from anndata import AnnData
from scipy import sparse

from dropkit.api import impute
from dropkit.core.counts import get_source_matrix
from dropkit.core.sparse import Array, invert_nonzero
from dropkit.models.imputers.checks import is_umi


def impute_each(
    adata: AnnData, methods: Sequence[str] = ("magic", "lasso", "auto"), **options: Any
) -> dict[str, Array]:
    """The dense result of each method, after the "raw" counts and the "gene mean" baseline. `adata` is not changed.

    The baseline fills the zeros of read counts with the gene's non-zero mean on the log scale, and those of UMI counts
    with its mean at the cell's depth. The keywords are those of `impute`.
    """
    counts = get_source_matrix(adata, options.pop("layer", None))
    raw = counts.toarray().astype(np.promote_types(counts.dtype, np.float32))
    if is_umi(counts):
        means = np.outer(raw.sum(axis=1), raw.sum(axis=0) / raw.sum())
    else:
        means = np.expm1(np.log1p(raw).sum(axis=0) * invert_nonzero(np.count_nonzero(raw, axis=0)))
    results = {"raw": raw, "gene mean": np.where(raw > 0, raw, means)}
    for method in methods:
        copy = AnnData(counts, adata.obs, adata.var)
        impute(copy, method=method, **{"check": False} | options)
        values = copy.layers["imputed"]
        results[method] = values.toarray() if sparse.issparse(values) else values
    return results
