"""The genes that distinguish selected barcodes from the ambient RNA."""

import numpy as np
import pandas as pd

from dropkit.core.sparse import Array, compute_column_moments
from dropkit.engine.workspace import Workspace
from dropkit.steps.cell_quality import QUALITY_CLASS
from dropkit.steps.droplets.libraries import has_empty_droplets
from dropkit.steps.reason_codes import decode_reasons, match_reasons
from dropkit.steps.reasons import EMPTY

_MAX_EMPTY_DROPLETS = 100_000


def compare_with_ambient(workspace: Workspace, rows: Array, gene_count: int = 10) -> pd.DataFrame:
    """Return the genes that contribute most to the KL divergence of the pseudobulk of `rows` from the ambient RNA."""
    counts = workspace.get_counts()
    is_empty = match_reasons(decode_reasons(workspace.adata.obs[QUALITY_CLASS]), *EMPTY)
    empty_rows = np.flatnonzero(is_empty | (not has_empty_droplets(workspace.adata)))
    selected_counts = compute_column_moments(counts.matrix, rows)[1]
    ambient_counts = compute_column_moments(counts.matrix, empty_rows[:: len(empty_rows) // _MAX_EMPTY_DROPLETS + 1])[1]
    selected, ambient = ((values + 0.5) / (values + 0.5).sum() for values in (selected_counts, ambient_counts))
    top = np.argsort(-selected * np.log(selected / ambient) * (selected_counts > 0), kind="stable")[:gene_count]
    return pd.DataFrame(
        {
            "gene": counts.var.index[top],
            "% of selection": 100 * selected[top],
            "% of ambient": 100 * ambient[top],
            "ratio": (selected / ambient)[top],
        }
    )
