"""Export cells in the formats of 10x Genomics."""

from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import scipy.io
from scipy import sparse
from xopen import xopen

from dropkit.core.counts import get_feature_types
from dropkit.io.atomic import write_atomically
from dropkit.io.safe_hdf5 import write_hdf5
from dropkit.io.write import write_sheet


def write_10x_export(matrix: sparse.csr_matrix, obs: pd.DataFrame, var: pd.DataFrame, prefix: Path) -> list[Path]:
    """Write the 10x directory `prefix`, `prefix.h5`, and `obs` as `prefix_barcodes.csv`."""
    if (matrix.data % 1 == 0).all():
        matrix = matrix.astype(np.int32)
    features = pd.DataFrame(
        {
            "id": var.get("gene_ids", var.index),
            "name": var.index,
            "feature_type": get_feature_types(var),
            "genome": var.get("genome", "unknown"),
        }
    )
    paths = [Path(f"{prefix}{end}") for end in ("", ".h5", "_barcodes.csv")]
    _write_10x_directory(paths[0], matrix, obs.index, features)
    _write_10x_h5(paths[1], matrix, obs.index, features)
    write_sheet(obs.drop(columns="barcode", errors="ignore").reset_index(names="barcode"), paths[2])
    return paths


def _write_10x_directory(path: Path, matrix: sparse.csr_matrix, barcodes: pd.Index, features: pd.DataFrame) -> None:
    with write_atomically(path) as temporary_path:
        temporary_path.mkdir()
        with xopen(temporary_path / "matrix.mtx.gz", "wb", threads=0) as stream:
            scipy.io.mmwrite(stream, matrix.T, symmetry="general")
        features.iloc[:, :3].to_csv(temporary_path / "features.tsv.gz", sep="\t", header=False, index=False)
        barcodes.to_series().to_csv(temporary_path / "barcodes.tsv.gz", sep="\t", header=False, index=False)


def _write_10x_h5(path: Path, matrix: sparse.csr_matrix, barcodes: pd.Index, features: pd.DataFrame) -> None:
    def encode_fixed_length(names: pd.Index | pd.Series) -> np.ndarray:
        return np.array([str(name).encode() for name in names], dtype="S")

    def populate(file: h5py.File) -> None:
        file.attrs.update(filetype="matrix", version=2)  # Cell Ranger's loader asks for both
        group = file.create_group("matrix")
        group["data"], group["indices"], group["indptr"] = matrix.data, matrix.indices, matrix.indptr.astype(np.int64)
        group["shape"], group["barcodes"] = np.array(matrix.shape[::-1], dtype=np.int32), encode_fixed_length(barcodes)
        group["features/_all_tag_keys"] = encode_fixed_length(pd.Index(["genome"]))
        for column in features:
            group[f"features/{column}"] = encode_fixed_length(features[column])

    write_hdf5(path, populate)
