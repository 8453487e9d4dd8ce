"""The cells, genes and labels that the charts of an imputation share."""

import re
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from dropkit.core.counts import find_expression_columns, get_cell_mask, get_source_matrix
from dropkit.core.errors import InputError, format_names
from dropkit.core.linalg import correlate_rows
from dropkit.core.sparse import Array, invert_nonzero, sum_rows
from dropkit.steps.impute import STEP
from dropkit.steps.impute.inputs import locate_cells
from dropkit.steps.impute.run import FILE_LABELS
from dropkit.steps.metrics.genes import resolve_gene

STAGES = ("Before", "After")
_MAX_CELLS, _MAX_GENES = 500, 2000
_MAX_LABELS = 30
_LABEL_PATTERNS = ("type|annot", "label|line$|line_|stage|time|ident", "cluster|leiden|louvain")  # by preference


def to_dense(matrix: Any) -> Array:
    return matrix.toarray() if sparse.issparse(matrix) else np.asarray(matrix)


def find_label_column(obs: pd.DataFrame) -> str | None:
    """Return the column that most likely holds cell types or clusters."""
    names = (name for pattern in _LABEL_PATTERNS for name in obs if re.search(pattern, str(name), re.IGNORECASE))
    names = (name for name in names if name not in ("dropkick_label", "dropkit_subcluster"))
    return next((name for name in names if 1 < obs[name].nunique() <= _MAX_LABELS), None)


class ImputedSample:
    def __init__(self, adata: AnnData, color: str | None = None) -> None:
        self.adata = adata
        self.record = STEP.read_record(adata)
        self.options = STEP.read_options(adata)
        self.matrices = get_source_matrix(adata, self.options.layer), adata.layers["imputed"]
        self.cells = np.flatnonzero(get_cell_mask(adata))
        self.rows = self.cells[:: -(-len(self.cells) // _MAX_CELLS)]
        self.title_suffix = f" ({len(self.rows):,} cells)" if len(self.rows) < len(self.cells) else ""
        self.columns = find_expression_columns(adata.var)
        if color and color not in adata.obs:
            raise InputError(
                f"There is no obs column {color!r}. The columns are {format_names(adata.obs.columns, 12)}."
            )
        given = (name for name in (color, FILE_LABELS, self.options.labels) if name in adata.obs)
        self.label_column = next(given, None) or find_label_column(adata.obs.iloc[self.cells])

    def get_labels(self, rows: Array) -> Array:
        """Return the label of each of `rows`, which is "" if the data has none."""
        if self.label_column is None:
            return np.full(len(rows), "")
        return np.array(self.adata.obs[self.label_column].iloc[rows].tolist(), dtype=str)

    @cached_property
    def _log_values(self) -> tuple[Array, list[Array]]:
        counts, imputed = (matrix[self.rows][:, self.columns] for matrix in self.matrices)
        totals = sum_rows(counts)
        scale = (np.median(totals) * invert_nonzero(totals)).astype(np.float32)[:, None]
        logged = sparse.csr_matrix(imputed).multiply(scale).tocsr().log1p()
        variance = np.ravel(logged.power(2).mean(axis=0) - np.square(logged.mean(axis=0)))
        is_changed = np.ravel(self.adata.layers["dropout"][self.rows][:, self.columns].sum(axis=0)) > 0
        order = np.lexsort([-variance, ~is_changed])[:_MAX_GENES]
        return self.columns[order], [
            np.log10(to_dense(matrix[:, order]).astype(np.float32) * scale + 1) for matrix in (counts, imputed)
        ]

    @property
    def genes(self) -> Array:
        """The columns of the imputed genes, and then of the most variable others."""
        return self._log_values[0]

    @property
    def values(self) -> list[Array]:
        """The depth-scaled log10 values of `rows` x `genes`, before and after."""
        return self._log_values[1]

    def rank_changed_genes(self) -> Array:
        """Return indices into `genes`, by their fraction of changed entries times their variance."""
        before, after = self.values
        return np.argsort(-(after != before).mean(axis=0) * after.var(axis=0), kind="stable")

    def locate_genes(self, first: str | None, second: str | None) -> Array:
        """Return two columns. The defaults are the `gene_pair` option, or the most changed gene and its partner."""
        names = [resolve_gene(self.adata, name) for name in filter(None, (first, second))]
        names = names or [resolve_gene(self.adata, name) for name in self.options.gene_pair]
        columns = list(self.adata.var_names.get_indexer_for(names)[:2])
        if len(columns) < 2:
            candidates = self.rank_changed_genes()[:100]
            columns = columns or [self.genes[candidates[0]]]
            target = np.log1p(to_dense(self.matrices[1][self.rows][:, columns])).T
            columns.append(_select_partner(target, self.values[1].T[candidates], self.genes[candidates], columns[0]))
        return np.array(columns)

    def locate_cells(self, first: str | None, second: str | None) -> Array:
        """Return two rows. The defaults are the `cell_pair` option, or the most changed cell and its best partner."""
        rows = list(locate_cells(self.adata, list(filter(None, (first, second))) or self.options.cell_pair))
        if len(rows) < 2:
            before, after = self.values
            rows = rows or [self.rows[(before != after).sum(axis=1).argmax()]]
            target = np.log1p(to_dense(self.matrices[1][rows][:, self.genes]))
            rows.append(_select_partner(target, after, self.rows, rows[0]))
        return np.array(rows)


def _select_partner(target: Array, candidates: Array, indices: Array, own_index: int) -> int:
    return int(indices[np.where(indices == own_index, -2, correlate_rows(target, candidates)[0]).argmax()])
