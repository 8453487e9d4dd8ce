"""Keys: hashes of everything that a result depends on."""

import hashlib
import json
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy.sparse import csr_matrix

from dropkit.core.option_spec import Options
from dropkit.core.sparse import hash_rows
from dropkit.io.paths import list_files

_MAX_HASHED_FILE_BYTES = 4_000_000  # larger files are identified by size and modification time
_MAX_HASHED_NAMES = 50_000


def hash_values(*values: Any) -> str:
    """Return a hash of JSON values, arrays, Series, and the contents of files or directories given as `Path`."""
    digest = hashlib.blake2b(digest_size=8)
    for value in values:
        if isinstance(value, pd.Series):
            is_numeric = isinstance(value.dtype, np.dtype) and value.dtype.kind in "biuf"
            value = (value if is_numeric else pd.util.hash_pandas_object(value.astype(str), index=False)).to_numpy()
        if isinstance(value, Path):
            value = [_identify_file(path) for path in list_files(value)]
        if isinstance(value, np.ndarray):
            digest.update((np.packbits(value) if value.dtype == bool else np.ascontiguousarray(value)).data)
        else:
            digest.update(json.dumps(value, sort_keys=True).encode())
    return digest.hexdigest()


def _identify_file(path: Path) -> object:
    stat = path.stat()
    if stat.st_size < _MAX_HASHED_FILE_BYTES:
        return hashlib.sha256(path.read_bytes()).hexdigest()
    return stat.st_size, stat.st_mtime_ns


def compute_fingerprint(adata: AnnData, matrix: csr_matrix) -> str:
    """Return a hash of every entry of `matrix`, the feature types, and evenly spaced barcode and gene names."""
    feature_types = (column for _, column in adata.var.filter(like="feature_type").items())
    names = [
        "\n".join(map(str, column.array[:: len(column) // _MAX_HASHED_NAMES + 1].tolist()))
        for column in (adata.obs_names, adata.var_names, *feature_types)
    ]
    return hash_values(matrix.shape, hash_rows(matrix, np.arange(matrix.shape[0])), names)


def serialize_options(options: Options) -> dict[str, Any]:
    """Return `options` for a record: without `n_jobs`, and without unset values, which R's readers cannot load."""
    return {name: value for name, value in options.to_dict().items() if value not in (None, []) and name != "n_jobs"}
