"""`dk.read`: any supported matrix as barcodes x genes."""

import os
from collections.abc import Callable
from pathlib import Path

import anndata
import pandas as pd
from anndata import AnnData
from anndata.utils import make_index_unique

from dropkit.core.counts import find_expression_columns, get_source_matrix, list_count_layers
from dropkit.core.errors import InputError, format_names
from dropkit.core.genes import find_unassigned_features
from dropkit.core.options import FileOptions
from dropkit.core.records import write_record
from dropkit.core.validate import as_csr, check_barcodes, check_values
from dropkit.io.annotated import read_h5ad, read_loom, read_zarr
from dropkit.io.hdf5 import read_10x_h5
from dropkit.io.layouts import find_matrices
from dropkit.io.matrix_market import read_mtx, read_zip
from dropkit.io.paths import (
    TABLE_SUFFIXES,
    PathLike,
    get_format_suffix,
    get_sample_name,
    require_path,
    translate_read_errors,
)
from dropkit.io.tables import read_table

_READERS: dict[str, Callable[[Path], tuple[AnnData, dict]]] = {
    ".h5ad": read_h5ad,
    ".zarr": read_zarr,
    ".loom": read_loom,
    ".h5": read_10x_h5,
    ".hdf5": read_10x_h5,
    ".mtx": read_mtx,
    ".zip": read_zip,
}


def read(path: PathLike, *, layer: str | None = None, genes_in: str | None = None) -> AnnData:
    """Read a count matrix as barcodes x genes, with CSR counts in `X`.

    Takes `.h5ad`, `.zarr`, `.loom`, 10x `.h5`, directories from Cell Ranger, STARsolo, kallisto-bustools, alevin-fry,
    BD
    and Parse, and delimited tables. What was decided or left out is in `uns["dropkit"]["input"]["notes"]`.

    Parameters
    ----------
    layer
        For an `.h5ad` whose `X` is not counts: the layer, or "raw", to put in `X`. The old `X` moves to
        `layers["original_X"]` if it has the same genes.
    genes_in
        "rows" or "columns", for a table whose names do not settle its orientation.
    """
    adata = read_unchecked(path, genes_in)
    if layer is not None:
        adata = move_counts_to_x(adata, layer)
    # Scaled values in X are no fault where the counts may be in a layer; the steps check what they use.
    if layer is not None or not list_count_layers(adata):
        if adata.X is None:
            raise InputError(f"{path} has no matrix in X. Give a file with the counts.")
        check_values(adata.X, adata.obs_names, adata.var_names)
    return adata


def read_unchecked(path: PathLike, genes_in: str | None) -> AnnData:
    """Read `path` without validating the values, for callers that run a step next."""
    path, genes_in = require_path(path), FileOptions(genes_in=genes_in).genes_in
    with translate_read_errors(path), anndata.settings.override(check_uniqueness=False):  # repeats are settled below
        adata, metadata = _read_any(path, genes_in)
        check_barcodes(adata.obs_names)
        if adata.X is not None:
            adata.X = as_csr(adata.X)
        metadata["notes"] = list(metadata.get("notes", []))
        if (is_unassigned := find_unassigned_features(adata.var)).any():
            metadata["notes"].append(f"Left out {format_names(adata.var_names[is_unassigned])}: reads of no gene.")
            adata = adata[:, ~is_unassigned].copy()
    metadata["notes"] += _deduplicate_features(adata)
    write_record(adata, "input", {"name": get_sample_name(path), "path": os.path.abspath(path), **metadata})
    return adata


def move_counts_to_x(adata: AnnData, layer: str) -> AnnData:
    if layer == "raw" and "raw" not in adata.layers and adata.raw and adata.raw.n_vars != adata.n_vars:
        adata = adata.raw.to_adata()
        adata.X = as_csr(adata.X)
        return adata
    counts = get_source_matrix(adata, layer)
    if adata.X is not None:
        adata.layers["original_X"] = adata.X
    adata.X = counts
    return adata


def _read_any(path: Path, genes_in: str | None) -> tuple[AnnData, dict]:
    suffix = get_format_suffix(path)
    if suffix in _READERS and path.is_dir() == (suffix == ".zarr"):
        return _READERS[suffix](path)
    if path.is_dir():
        matrix_paths = find_matrices(path)
        adata, metadata = read_mtx(*matrix_paths) if len(matrix_paths) > 1 else _read_any(matrix_paths[0], genes_in)
        relative_paths = ", ".join(item.relative_to(path).as_posix() for item in matrix_paths)
        notes = (
            [f"Read the matrix in {relative_paths}."]
            if path != matrix_paths[0].parent or matrix_paths[0].suffix == ".h5"
            else []
        )
        return adata, metadata | {"notes": [*notes, *metadata.get("notes", [])]}
    if suffix in TABLE_SUFFIXES:
        return read_table(path, genes_in)
    raise InputError(
        f"{path} is not a format that dropkit reads. Give an .h5ad, .zarr or .loom, a 10x .h5, a matrix directory "
        "or its .zip, or a .csv, .tsv or .txt table, plain or compressed as .gz, .bz2 or .xz."
    )


def _deduplicate_features(adata: AnnData) -> list[str]:
    notes = []
    if repeats := int(adata.var_names.duplicated().sum()):
        adata.var_names = make_index_unique(pd.Index(adata.var_names, dtype=object))
        notes.append(f"{repeats:,} repeated gene names were given the suffixes -1, -2 and so on.")
    if others := adata.n_vars - len(find_expression_columns(adata.var)):
        notes.append(f"Only gene expression is analysed. The {others:,} other features are kept in the output.")
    return notes
