"""Per-barcode quality metrics: those of the dropkick paper, and the count fractions of QC gene sets."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_matrix

from dropkit.core.parallel import kernel
from dropkit.core.sparse import Array, apply_per_row, compute_column_moments, invert_nonzero


@dataclass(frozen=True)
class Metrics:
    """A percentage is NaN for all barcodes if the matrix has no gene of its set."""

    totals: Array
    sizes: Array  # without the mitochondrial genes
    n_genes: Array
    pct_mito: Array
    pct_ribo: Array
    pct_hb: Array
    pct_ambient: Array
    pct_nuclear: Array
    has_unspliced: bool  # nuclear RNA is the unspliced counts, and not those of a few genes
    eligible: Array  # rows that reach min_genes
    dropout_rate: Array  # per gene, over those rows
    ambient_genes: Array  # columns, lowest dropout first
    mito: Array  # masks of columns
    ribo: Array

    @property
    def nuclear(self) -> Array:
        return np.rint(np.nan_to_num(self.pct_nuclear) * self.totals / 100)

    def to_columns(self) -> dict[str, Array]:
        """The paper's metrics under their `obs` names."""
        return {
            "total_counts": self.totals,
            "n_genes_by_counts": self.n_genes,
            "pct_counts_mito": self.pct_mito,
            "pct_counts_ambient": self.pct_ambient,
            "arcsinh_total_counts": np.arcsinh(self.totals),
            "arcsinh_n_genes_by_counts": np.arcsinh(self.n_genes),
        }


def compute_metrics(
    matrix: csr_matrix,
    totals: Array,
    sets: Mapping[str, Array],
    unspliced: Array | None,
    min_genes: int,
    n_ambient: int,
) -> Metrics:
    """`sets` has masks of the "mito", "ribo", "hb" and "nuclear" genes, and `unspliced` each barcode's such counts.

    Dropout rates come from the barcodes at min_genes, or from all if none reaches it.
    """
    n_genes = np.diff(matrix.indptr).astype(np.int32)
    eligible = np.flatnonzero(n_genes >= min_genes)
    rows = eligible if len(eligible) else np.flatnonzero(n_genes)
    detections = compute_column_moments(matrix, rows)[0]
    ranked = np.argsort(-detections, kind="stable")[: np.count_nonzero(detections)]
    ambient_genes = ranked[detections[ranked] >= detections[ranked[:n_ambient][-1]]]

    # One pass gives all the sums: each gene's sets are the bits of one code.
    masks = {**sets, "ambient": np.isin(np.arange(matrix.shape[1]), ambient_genes)}
    codes = (1 << np.arange(len(masks))) @ np.array(list(masks.values()))
    sums = dict(
        zip(
            masks,
            apply_per_row(_sum_gene_sets, matrix, np.arange(matrix.shape[0]), codes.astype(np.uint8), len(masks)).T,
        )
    )
    scale = 100 * invert_nonzero(totals)
    fractions = {
        f"pct_{name}": (sums[name] * (scale if mask.any() else np.nan)).astype(np.float32)
        for name, mask in masks.items()
    }
    if unspliced is not None:
        fractions["pct_nuclear"] = (unspliced * scale).astype(np.float32)
    return Metrics(
        totals,
        np.maximum(totals - sums["mito"], 0),
        n_genes,
        **fractions,
        has_unspliced=unspliced is not None,
        eligible=eligible,
        dropout_rate=1 - detections / len(rows),
        ambient_genes=ambient_genes,
        mito=sets["mito"],
        ribo=sets["ribo"],
    )


def compute_complexity(sizes: Array, n_genes: Array) -> Array:
    """Return detected genes relative to a quadratic log-log fit of `n_genes` against `sizes`."""
    x, y = np.log(sizes + 1.0), np.log(n_genes + 1.0)
    terms = np.vander(x - x.mean(), 3)
    return np.exp(y - terms @ np.linalg.lstsq(terms, y)[0])


@kernel
def _sum_gene_sets(indptr: Array, indices: Array, data: Array, rows: Array, codes: Array, n_sets: int) -> Array:
    sums, by_code = np.zeros((len(rows), n_sets), dtype=np.float32), np.zeros(1 << n_sets)
    for i, row in enumerate(rows):
        for k in range(indptr[row], indptr[row + 1]):
            by_code[codes[indices[k]]] += data[k]
        for code in range(1, len(by_code) if indptr[row] < indptr[row + 1] else 0):
            if by_code[code]:
                for bit in range(n_sets):
                    sums[i, bit] += by_code[code] * ((code >> bit) & 1)
                by_code[code] = 0
    return sums
