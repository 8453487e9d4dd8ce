"""Store the denoiser's cell model, and evaluate it for any genes."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.sparse import csr_matrix

from dropkit.core.counts import get_cell_mask
from dropkit.core.errors import InputError
from dropkit.core.linalg import orthonormalize
from dropkit.core.sparse import Array, invert_nonzero, select_submatrix
from dropkit.engine.workspace import Workspace
from dropkit.models.imputers.denoiser import CellModel
from dropkit.steps.impute import STEP
from dropkit.steps.metrics.genes import resolve_gene

FACTORS = "dropkit_factors"  # obsm
TRANSITIONS = "dropkit_transitions"  # obsp


def expand_cell_model(model: CellModel, rows: Array, barcode_count: int) -> tuple[dict, dict]:
    """Return the entries of obsm and obsp, which are sparse and empty outside `rows`."""
    expansion = csr_matrix((np.ones(len(rows), np.float32), (rows, np.arange(len(rows)))), (barcode_count, len(rows)))
    axes = model.axes if model.axes.size else np.zeros((len(rows), 1), np.float32)  # R cannot read zero columns
    return {FACTORS: expansion @ csr_matrix(axes)}, {TRANSITIONS: (expansion @ model.transitions @ expansion.T).tocsr()}


def compute_denoised_expression(workspace: Workspace, genes: Sequence[str]) -> pd.DataFrame:
    adata = workspace.adata
    record = STEP.read_record(adata)
    if FACTORS not in adata.obsm or TRANSITIONS not in adata.obsp:
        raise InputError("The stored imputation has no denoising model. Run dk.impute again.")
    counts = workspace.get_counts(allow_normalised=record["scale"] == "tpm")
    names = [resolve_gene(adata, gene) for gene in genes]
    columns = counts.var.index.get_indexer_for(names)
    if (columns < 0).any():
        raise InputError(f"{names[columns.argmin()]} is not a gene expression feature, so it cannot be denoised.")
    rows = np.flatnonzero(get_cell_mask(adata))
    totals = counts.totals[rows]
    # The axes of a subset of the cells are no longer orthonormal.
    axes = orthonormalize(csr_matrix(adata.obsm[FACTORS])[rows].toarray())
    model = CellModel(
        totals / totals.mean(), axes, adata.obsp[TRANSITIONS][rows][:, rows], record["reads_per_molecule"]
    )
    unique_columns, positions = np.unique(columns, return_inverse=True)
    values = model.denoise_columns(select_submatrix(counts.matrix, rows, unique_columns).toarray())[:, positions]
    values *= (np.median(totals) * invert_nonzero(totals))[:, None]
    return pd.DataFrame(values, adata.obs_names[rows], names)
