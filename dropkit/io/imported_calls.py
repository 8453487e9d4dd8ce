"""Read the barcodes that another program called as cells."""

from itertools import zip_longest
from pathlib import Path

import h5py
import numpy as np
import pandas as pd

from dropkit.core.errors import InputError
from dropkit.io.hdf5 import open_hdf5
from dropkit.io.layouts import find_matrices
from dropkit.io.lists import MISSING, read_rows
from dropkit.io.paths import (
    MATRIX_SUFFIXES,
    TABLE_SUFFIXES,
    PathLike,
    get_format_suffix,
    require_path,
    translate_read_errors,
)
from dropkit.io.read import read_unchecked

_TRUE_VALUES, _FALSE_VALUES = {"true", "1", "yes", "cell"}, {"false", "0", "no", "empty", *MISSING}
_CALL_COLUMNS = ("is_cell", "dropkick_label")  # columns that are surely the call
# Where CellBender 0.3, and 0.2 and 0.1, keep the barcodes and their probabilities.
_CELLBENDER = (
    ("matrix", "droplet_latents/cell_probability"),
    ("matrix", "matrix/latent_cell_probability"),
    ("background_removed", "background_removed/latent_cell_probability"),
)


def read_called_barcodes(path: PathLike, fdr: float = 0.001) -> pd.Index:
    """Read a barcode list, a table of calls, an EmptyDrops table at `fdr`, a filtered matrix or a caller's file."""
    path = require_path(path)
    if path.is_dir():
        first, *others = (_read_matrix_calls(matrix) for matrix in find_matrices(path, filtered=True))
        return first.append(others).unique()
    is_matrix = get_format_suffix(path) in set(MATRIX_SUFFIXES) - set(TABLE_SUFFIXES)
    return _read_matrix_calls(path) if is_matrix else _read_table_calls(path, fdr)


def _read_matrix_calls(path: Path) -> pd.Index:
    if get_format_suffix(path) == ".h5":
        with translate_read_errors(path), open_hdf5(path) as file:
            for group, probability in _CELLBENDER:
                if probability in file:
                    return _read_cellbender_calls(file[group]["barcodes"], file[probability])
    obs = read_unchecked(path, None).obs
    for name in obs.filter(_CALL_COLUMNS):
        return obs.index[obs[name].astype(str).str.lower().isin(_TRUE_VALUES)]
    return obs.index


def _read_cellbender_calls(names: h5py.Dataset, probability: h5py.Dataset) -> pd.Index:
    barcodes = names.asstr()[:]
    # The full output lists every barcode, but gives probabilities only for those it analysed.
    if len(probability) < len(barcodes):
        barcodes = barcodes[np.asarray(probability.parent["barcode_indices_for_latents"], dtype=int)]
    return pd.Index(barcodes[probability[:] > 0.5])


def _read_table_calls(path: Path, fdr: float) -> pd.Index:
    rows = read_rows(path)
    if len(rows) > 2 and len(rows[0]) == len(rows[1]) - 1 == len(rows[-1]) - 1:  # R gives its row names no title
        rows[0] = ["", *rows[0]]
    table = pd.DataFrame(dict(enumerate(zip_longest(*rows, fillvalue=""))), dtype=object)
    body = table[-max(len(rows) // 2, min(len(rows) - 1, 3), 1) :]  # surely below any title and header

    def find_columns(*titles: str) -> list[int]:
        return [i for i in table if words[i][:20].isin(titles).any()]

    words = table.apply(lambda column: column.str.lower())
    flags = [
        i
        for i in table
        if words[i][body.index].isin(_TRUE_VALUES | _FALSE_VALUES).all() and not words[i][1:].isin(MISSING).all()
    ]
    # Cell Ranger's filtered_barcodes.csv puts the genome first, and R its row numbers.
    texts = [i for i in table if i not in flags and pd.to_numeric(body[i], errors="coerce").isna().all()]
    column = next((i for i in texts if body[i].is_unique), 0)
    if find_columns("fdr") and not find_columns(*_CALL_COLUMNS):  # its true-or-false column, Limited, is no call
        return pd.Index(
            table.loc[pd.to_numeric(table[find_columns("fdr")[0]], errors="coerce") <= fdr, column], dtype=object
        )
    calls = words[find_columns(*_CALL_COLUMNS)[:1] or flags].isin(_TRUE_VALUES)
    if calls.shape[1] and (calls.any(axis=1) != calls.all(axis=1)).any():
        raise InputError(f"{path} has several true-or-false columns. Keep one, or name the right one is_cell.")
    return pd.Index(table.loc[calls.all(axis=1), column], dtype=object)
