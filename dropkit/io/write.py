"""Write results. Every file is written atomically."""

import csv
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import anndata
import h5py
import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse
from xopen import xopen

from dropkit.core.errors import InputError
from dropkit.core.parallel import split_range
from dropkit.core.records import list_records
from dropkit.io.atomic import check_free_space, write_atomically
from dropkit.io.paths import PathLike, get_format_suffix
from dropkit.io.portable import make_portable
from dropkit.io.safe_hdf5 import write_hdf5


def write(adata: AnnData, path: PathLike) -> None:
    """Write an `.h5ad` with every result, or a `.csv` or `.tsv` table of the imputed values (the counts if none).

    A table that was read from a table keeps its names, order and orientation; otherwise genes are in rows.
    """
    path = Path(path)
    if path.suffix.lower() == ".h5ad":
        write_h5ad(adata, path)
    elif get_format_suffix(path) in (".csv", ".tsv"):
        _write_table(adata, path)
    else:
        raise InputError(f"Cannot tell what to write to {path}. End the name in .h5ad, .csv or .tsv.")


def write_h5ad(adata: AnnData, path: Path, finish: Callable[[h5py.File], object] | None = None) -> None:
    """Write `adata` uncompressed, as gzip takes longer than the analysis. `finish` can append to the open file."""
    adata = make_portable(adata.to_memory() if adata.isbacked else adata)
    check_free_space(path.parent, sum(map(_count_bytes, adata.layers.values())))  # `layers` includes X

    def populate(file: h5py.File) -> None:
        with anndata.settings.override(allow_write_nullable_strings=False):
            anndata.io.write_elem(file, "/", adata)
        for name in ("X", "raw"):  # readers in R cannot load a null
            if getattr(adata, name) is None:
                file.pop(name, None)
        if finish is not None:
            finish(file)

    write_hdf5(path, populate)


def _count_bytes(matrix: Any) -> int:
    return matrix.nnz * (matrix.dtype.itemsize + 4) if sparse.issparse(matrix) else getattr(matrix, "nbytes", 0)


def escape_formula(value: object) -> object:
    """Prefix text that a spreadsheet would evaluate as a formula."""
    return f"'{value}" if isinstance(value, str) and re.match(r"[=+\-@\t\r]", value) else value


def write_sheet(frame: pd.DataFrame, path: PathLike) -> None:
    """Write `frame` as a CSV file with formulas escaped."""
    text_columns = {name: frame[name].map(escape_formula) for name in frame if frame[name].dtype.kind not in "biuf"}
    with write_atomically(path) as temporary_path:
        frame.assign(**text_columns).rename(columns=escape_formula).to_csv(temporary_path, index=False)


def _write_table(adata: AnnData, path: Path) -> None:
    metadata = list_records(adata).get("input", {})
    values = adata.layers.get("imputed", adata.X)
    rows, columns = adata.obs_names, adata.var.get("original_name", adata.var_names)
    if metadata.get("genes_in", "rows") == "rows":
        values, rows, columns = values.T, columns, rows
    values, rows = values.tocsr() if sparse.issparse(values) else values, list(rows)
    with (
        write_atomically(path) as temporary_path,
        xopen(temporary_path, "wt", encoding="utf-8", newline="", threads=0) as text,
    ):
        writer = csv.writer(text, delimiter="," if get_format_suffix(path) == ".csv" else "\t", lineterminator="\n")
        writer.writerow([metadata.get("corner", ""), *columns])
        for span in split_range(len(rows), 1_000_000 // len(columns)):
            block = values[span].toarray() if sparse.issparse(values) else values[span]
            # Through text, so that single precision prints as 0.1 and not as its nearest double.
            fields = block.astype(str) if block.dtype == np.float32 else block
            writer.writerows([name, *row] for name, row in zip(rows[span], fields.tolist()))
