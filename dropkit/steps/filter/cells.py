"""Build the AnnData of the kept cells."""

from copy import deepcopy

import numpy as np
from anndata import AnnData
from scipy.sparse import csr_matrix

from dropkit.core.counts import get_cell_mask, get_source_matrix
from dropkit.core.records import CLEANED, list_records, write_record
from dropkit.core.sparse import Array
from dropkit.core.validate import as_csr
from dropkit.engine.runner import remove_result
from dropkit.engine.workspace import Workspace
from dropkit.steps.barcode_classes import get_kept_mask
from dropkit.steps.cells import is_already_cleaned
from dropkit.steps.embedding import PCA, UMAP
from dropkit.steps.embedding.stored import read_coordinates
from dropkit.steps.filter import STEP


def explain_no_clean_cells(adata: AnnData) -> str:
    record = STEP.read_record(adata)
    if record["figures"]["n_clean"]:
        return ""
    return f"there are no clean cells, and the verdict is '{record['verdict']}'. {record['messages'][0].rstrip('.')}"


def explain_no_called_cells(adata: AnnData) -> str:
    return "" if get_cell_mask(adata).any() else "there are no cells"


def build_called_cells(workspace: Workspace) -> tuple[AnnData, str | None]:
    """Return a copy of the rows of `is_cell`, with their counts unchanged."""
    cells = workspace.adata[get_cell_mask(workspace.adata)].to_memory(copy=True)
    _densify_embedding(cells)
    return cells, workspace.layer


def build_clean_cells(workspace: Workspace) -> tuple[AnnData, None]:
    """Return a copy of the kept cells, with the corrected counts in `X` and the raw ones in `layers["counts"]`."""
    adata = workspace.adata
    is_kept = get_kept_mask(adata)
    source = get_source_matrix(adata, workspace.layer)[is_kept]
    applied_layers = [step.corrected_layer for step in workspace.list_completed_steps() if step.corrected_layer]
    corrected = as_csr(adata.layers[applied_layers[-1]])[is_kept] if applied_layers else source.copy()

    view = adata[is_kept]
    excluded_layers = {None, "counts", *(step.corrected_layer for step in workspace.steps)}
    layers = {name: view.layers[name].copy() for name in adata.layers if name not in excluded_layers}
    annotations = {
        group: {key: values.copy() for key, values in getattr(view, group).items()}
        for group in ("obsm", "varm", "obsp")
    }
    # `.raw` and uns["log1p"] describe the input's X. With them, scanpy would use uncorrected or mislabelled values.
    uns = deepcopy({key: value for key, value in adata.uns.items() if key != "log1p"})
    layers |= _select_count_layers(workspace, source, is_kept)
    cells = AnnData(corrected, view.obs.copy(), adata.var.copy(), uns, layers=layers, **annotations)

    later_steps = workspace.steps[[step.name for step in workspace.steps].index(STEP.name) + 1 :]
    for step in later_steps:
        if "layers" in step.find_record(cells).get("slots", {}):  # computed from the uncorrected counts
            remove_result(cells, step)
    for step in workspace.steps:
        step.find_record(cells).get("options", {}).pop("layer", None)  # its counts are now in X
    barcode_count = list_records(adata).get(CLEANED, {}).get("n_barcodes", adata.n_obs)
    write_record(cells, CLEANED, {"n_barcodes": barcode_count})
    _densify_embedding(cells)
    return cells, None


def _select_count_layers(workspace: Workspace, source: csr_matrix, is_kept: Array) -> dict[str, csr_matrix]:
    """Return `layers["counts"]`, and the input's own layer of that name if it holds different counts."""
    if "counts" not in workspace.adata.layers:
        return {"counts": source}
    existing = get_source_matrix(workspace.adata, "counts")[is_kept]
    if is_already_cleaned(workspace):
        return {"counts": existing}
    return {"counts": source} | ({"original_counts": existing} if (existing != source).nnz else {})


def _densify_embedding(cells: AnnData) -> None:
    """scanpy's plots need dense coordinates."""
    for key in {PCA, UMAP} & set(cells.obsm):
        cells.obsm[key] = read_coordinates(cells, key, np.arange(cells.n_obs))
