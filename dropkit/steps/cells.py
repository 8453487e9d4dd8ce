"""Which rows the models after cell calling are fitted on."""

import numpy as np
from anndata import AnnData

from dropkit.core.counts import get_cell_mask
from dropkit.core.records import CLEANED, list_records
from dropkit.core.sparse import Array
from dropkit.engine.workspace import Workspace
from dropkit.steps.reason_codes import decode_reasons, match_reasons
from dropkit.steps.reasons import MANUAL

AUTOMATIC_CALL = "dropkit_automatic_call"  # obs column: is_cell before the manual edits
MIN_LIBRARY_CELLS = 20  # to fit a model on


def get_fitted_mask(adata: AnnData) -> Array:
    """Return `is_cell` with the manual edits reverted, so that an edit changes no other barcode's results."""
    is_cell = get_cell_mask(adata)
    if not {"is_cell", "call_reason", AUTOMATIC_CALL} <= set(adata.obs):
        return is_cell
    is_edited = match_reasons(decode_reasons(adata.obs["call_reason"]), *MANUAL)
    return np.where(is_edited, adata.obs[AUTOMATIC_CALL].to_numpy(bool), is_cell)


def is_already_cleaned(workspace: Workspace) -> bool:
    """Test whether the counts in use are the corrected counts of an earlier `clean`."""
    return workspace.layer is None and CLEANED in list_records(workspace.adata)


def get_cleaning_skip_reason(workspace: Workspace) -> str:
    if is_already_cleaned(workspace):
        return "the input is already cleaned"
    return "" if get_fitted_mask(workspace.adata).any() else "there are no cells"
