"""What scImpute's two versions share: each cell is regressed on other cells, over the genes that it can trust."""

from abc import abstractmethod
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_matrix

from dropkit.core.parallel import kernel
from dropkit.core.sparse import Array, get_buffers
from dropkit.models.imputers.imputer import Imputer
from dropkit.models.imputers.mixture import ZERO, Mixture, to_count_scale, to_log_scale

NO_FIT = "have too few or only equal values to fit"


@dataclass(frozen=True)
class Group:
    """Cells that may predict each other, with their mixture and the genes that take part."""

    cells: Array
    mixture: Mixture
    usable: Array  # mask of genes
    zero_probability: Array  # that a zero of each usable gene is a dropout

    @classmethod
    def of(cls, cells: Array, mixture: Mixture, usable: Array) -> Group:
        probability = np.zeros(len(usable))
        probability[usable] = mixture.compute_dropout_probability(ZERO, np.flatnonzero(usable))
        return cls(cells, mixture, usable, probability)


class CellRegression(Imputer):
    cells_per_tile = 8

    def __init__(self, matrix: csr_matrix, groups: Array, lengths: Array | None = None) -> None:
        """`groups` has a number for each cell, or -1 to leave it out. `lengths` turn TPM into counts."""
        super().__init__(matrix)
        self.lengths = np.ones(matrix.shape[1]) if lengths is None else lengths
        counts = matrix if lengths is None else matrix.multiply(lengths).tocsr()
        self.sizes = self.totals if lengths is None else matrix @ lengths
        self.logged = to_log_scale(counts, self.sizes)
        self._arrays = get_buffers(self.logged)
        self.group_of = np.where(self.totals > 0, groups, -1)
        self.groups: dict[int, Group] = {}

    def find_members(self, min_count: int) -> dict[int, Array]:
        """The cells of each group that has at least this many."""
        members = {int(k): np.flatnonzero(self.group_of == k) for k in np.unique(self.group_of) if k >= 0}
        for cells in members.values():
            if len(cells) < min_count:
                self.cell_skip_reasons[cells] = "is alone in its group"
        return {k: cells for k, cells in members.items() if len(cells) >= min_count}

    @abstractmethod
    def flag_dropouts(self, group: Group, values: Array, probability: Array) -> Array:
        """Mask of the genes to impute in a cell with these log values and dropout probabilities."""

    @abstractmethod
    def regress_cell(self, cell: int, group: Group, trusted: Array) -> Array | None:
        """The cell's predicted log values for all genes, or None if no other cell predicts it."""

    def predict(self, rows: Array, genes: Array, observed: Array) -> Array:
        result = observed.copy()
        for cell, counts in zip(rows, result):
            if (group := self.groups.get(self.group_of[cell])) is None:
                continue
            values = ZERO + self.combine_cells(np.array([cell]), np.ones(1))
            probability, seen = group.zero_probability.copy(), np.flatnonzero((values > ZERO) & group.usable)
            probability[seen] = group.mixture.compute_dropout_probability(values[seen], seen)
            flagged = self.flag_dropouts(group, values, probability) & group.usable
            trusted = np.flatnonzero(group.usable & ~flagged)
            if not flagged.any():
                continue
            if len(trusted) == 0 or (predicted := self.regress_cell(cell, group, trusted)) is None:
                self.cell_skip_reasons[cell] = "is predicted by no other cell"
                continue
            targets = genes[flagged[genes]]
            counts[flagged[genes]] = (
                to_count_scale(predicted[targets], self.sizes[cell]) / self.lengths[targets]
            ).round(2)
        return result

    def gather_values(self, cells: Array, genes: Array) -> Array:
        """The shifted log values of these cells (rows) and genes (columns, in the order given)."""
        position = np.full(self.matrix.shape[1], len(genes), dtype=np.uint32)
        position[genes] = np.arange(len(genes))
        # A spare column takes the genes that are not wanted, which spares the kernel a branch.
        block = np.zeros((len(cells), len(genes) + 1))
        _gather(*self._arrays, cells.astype(np.int64), position, block)
        return block[:, :-1]

    def combine_cells(self, cells: Array, weights: Array) -> Array:
        """The weighted sum of these cells' shifted log values, for every gene."""
        return _combine(*self._arrays, cells.astype(np.int64), weights, self.matrix.shape[1])


@kernel
def _gather(indptr: Array, indices: Array, data: Array, cells: Array, position: Array, block: Array) -> None:
    for i, cell in enumerate(cells):
        for k in range(indptr[cell], indptr[cell + 1]):
            block[i, position[indices[k]]] = data[k]


@kernel
def _combine(indptr: Array, indices: Array, data: Array, cells: Array, weights: Array, n_genes: int) -> Array:
    total = np.zeros(n_genes)
    for i, cell in enumerate(cells):
        for k in range(indptr[cell], indptr[cell + 1]):
            total[indices[k]] += weights[i] * data[k]
    return total
