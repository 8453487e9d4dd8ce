"""The interface of the imputation methods."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.sparse import csr_matrix

from dropkit.core.parallel import map_parallel, split_range
from dropkit.core.sparse import Array, select_submatrix, sum_rows
from dropkit.models.imputers.structure import Factors

_ENTRIES_PER_TILE = 2_000_000


@dataclass(frozen=True)
class Settings:
    """The step options that the methods read."""

    seed: int
    threshold: float
    clusters: int
    n_neighbors: int
    magic_t: int


@dataclass(frozen=True)
class Tile:
    """Part of the result, on the count scale. Entries that are not `changed` hold the observed counts."""

    rows: slice
    genes: slice  # positions among the genes that were asked for
    values: Array
    changed: Array


class Imputer(ABC):
    """A method fitted to a cells x genes matrix. It predicts tiles on demand, so no dense matrix is held."""

    by_gene = False  # whether it is cheaper to predict a few genes for all cells than the reverse
    cells_per_tile = 4096
    count_factors: Factors | None = None  # if the method fits them, so that the denoiser need not

    def __init__(self, matrix: csr_matrix) -> None:
        self.matrix, self.totals = matrix, sum_rows(matrix)
        self.cell_skip_reasons = np.where(self.totals > 0, "", "has no counts").astype(object)
        self.gene_skip_reasons = np.full(matrix.shape[1], "", dtype=object)  # "" where the gene is predicted
        self.diagnostics: dict[str, Any] = {}

    @abstractmethod
    def predict(self, rows: Array, genes: Array, observed: Array) -> Array:
        """Imputed counts for these rows and sorted genes, equal to `observed` wherever nothing is imputed."""

    def remove_sampling_noise(self) -> Imputer:
        """Return an imputer that predicts expected values where this one draws at random."""
        return self

    def get_observed(self, rows: Array, genes: Array) -> Array:
        return select_submatrix(self.matrix, rows, genes).toarray()

    def iterate_tiles(self, rows: Array, genes: Array, label: str = "") -> Iterator[Tile]:
        """The result for these sorted rows and genes, piece by piece."""

        def predict_tile(location: tuple[slice, slice]) -> Tile:
            observed = self.get_observed(rows[location[0]], genes[location[1]])
            values = self.predict(rows[location[0]], genes[location[1]], observed).astype(observed.dtype, copy=False)
            return Tile(*location, values, values != observed)

        if self.by_gene:
            positions = [(slice(0, len(rows)), span) for span in split_range(len(genes), 128)]
        else:
            height = min(self.cells_per_tile, _ENTRIES_PER_TILE // max(len(genes), 1))
            positions = [(span, slice(0, len(genes))) for span in split_range(len(rows), height)]
        return map_parallel(predict_tile, positions, label)

    def predict_dense(self, rows: Array, genes: Array, label: str = "") -> tuple[Array, Array]:
        """The whole result for these rows and genes, and which entries changed."""
        values: Array = np.empty((len(rows), len(genes)), np.float32)
        changed = np.empty(values.shape, bool)
        for tile in self.iterate_tiles(rows, genes, label):
            values[tile.rows, tile.genes], changed[tile.rows, tile.genes] = tile.values, tile.changed
        return values, changed


class ColumnImputer(Imputer):
    """A method that needs a gene's counts in all cells to predict any of them."""

    by_gene = True

    def __init__(self, matrix: csr_matrix) -> None:
        super().__init__(matrix)
        self.columns = matrix.tocsc()

    @abstractmethod
    def predict_columns(self, counts: Array) -> Array:
        """Return the imputed values of `counts`, which has a row for every cell."""

    def get_observed(self, rows: Array, genes: Array) -> Array:
        return self.columns[:, genes].astype(np.float32).toarray(order="C")[rows]

    def predict(self, rows: Array, genes: Array, observed: Array) -> Array:
        counts = observed if len(rows) == len(self.totals) else self.get_observed(np.arange(len(self.totals)), genes)
        return self.predict_columns(counts)[rows]


class Unchanged(Imputer):
    """The identity, used where imputation would not reduce the error."""

    def __init__(self, matrix: csr_matrix) -> None:
        super().__init__(matrix)
        self.gene_skip_reasons[:] = "would gain nothing"

    def predict(self, rows: Array, genes: Array, observed: Array) -> Array:
        return observed
