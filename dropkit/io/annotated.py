"""Matrices that are stored with their annotations: `.h5ad`, `.zarr` and `.loom`."""

from pathlib import Path
from typing import Any

import anndata
import h5py
import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from dropkit.core.errors import InputError
from dropkit.core.validate import as_csr, check_size
from dropkit.io.hdf5 import list_datasets, open_hdf5


def read_h5ad(path: Path) -> tuple[AnnData, dict]:
    with open_hdf5(path) as file, path.open("rb") as stream:
        stored = file.get("X")
        dense = isinstance(stored, h5py.Dataset)
        if dense:
            check_size(*stored.shape)
        elif stored is not None:
            n_barcodes, n_features = stored.attrs.get("shape", stored.attrs.get("h5sparse_shape"))
            check_size(n_barcodes, n_features, len(stored["data"]))
        if any(item.dtype == np.float16 for item in list_datasets(file).values()):
            adata = anndata.experimental.read_dispatched(file, _read_as_float32)
        else:
            adata = anndata.read_h5ad(stream, as_sparse=["X"] if dense else [])
    return adata, {"format": "h5ad"}


def _read_as_float32(read: Any, name: str, item: Any, *, iospec: Any) -> Any:
    """Read float16 data as float32, because SciPy's sparse matrices do not support float16."""
    if iospec.encoding_type in ("csr_matrix", "csc_matrix") and item["data"].dtype == np.float16:
        arrays = item["data"].astype(np.float32)[:], item["indices"][:], item["indptr"][:]
        return getattr(sparse, iospec.encoding_type)(arrays, shape=item.attrs["shape"])
    return as_csr(item) if name == "/X" and iospec.encoding_type == "array" else read(item)


def read_zarr(path: Path) -> tuple[AnnData, dict]:
    return anndata.read_zarr(path), {"format": "zarr"}


def read_loom(path: Path) -> tuple[AnnData, dict]:
    """Read a dense genes x cells loom file. The names of its index attributes are conventional, not fixed."""

    def read_attributes(group: h5py.Group, index_keys: tuple[str, ...]) -> pd.DataFrame:
        columns = {name: item for name, item in group.items() if item.ndim == 1}
        values = {
            name: item.asstr("utf-8")[:] if item.dtype.kind in "SO" else item[:] for name, item in columns.items()
        }
        if not (names := [name for name in index_keys if name in values]):
            raise InputError(f"{path} has none of {', '.join(index_keys)} in {group.name}. Store the names under one.")
        index = pd.Index(values.pop(names[0]).astype(str), dtype=object)
        return pd.DataFrame(values, index).rename(columns={"Accession": "gene_ids"})

    with open_hdf5(path) as file:
        check_size(*file["matrix"].shape[::-1])
        obs = read_attributes(file["col_attrs"], ("CellID", "obs_names", "cell_names", "CellName"))
        var = read_attributes(file["row_attrs"], ("Gene", "var_names", "gene_names", "Accession"))
        layers = {name: as_csr(item).T.tocsr() for name, item in file.get("layers", {}).items()}
        return AnnData(as_csr(file["matrix"]).T.tocsr(), obs, var, layers=layers), {"format": "loom"}
