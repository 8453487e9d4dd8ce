"""Look up one gene's name and counts, for charts."""

from anndata import AnnData

from dropkit.core.counts import get_source_matrix
from dropkit.core.genes import find_genes
from dropkit.core.sparse import Array, get_column
from dropkit.steps.metrics import STEP


def resolve_gene(adata: AnnData, text: str) -> str:
    """Return the `var_names` entry for `text`: a name or ID, in any letter case."""
    text = text.strip()
    return text if text in adata.var_names else adata.var_names[find_genes(adata.var, [text])][0]


def get_gene_counts(adata: AnnData, gene: str, rows: Array) -> Array:
    """Return the counts of `gene` in `rows`, from the layer that the metrics were computed on."""
    matrix = get_source_matrix(adata, STEP.read_options(adata).layer)
    return get_column(matrix, adata.var_names.get_indexer_for([resolve_gene(adata, gene)])[0])[rows]
