"""Open HDF5 files safely, and read Cell Ranger's."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from dropkit.core.counts import EXPRESSION
from dropkit.core.errors import InputError
from dropkit.core.validate import as_csr, check_size


@contextmanager
def open_hdf5(path: Path) -> Iterator[h5py.File]:
    """Open `path` through a plain stream, which takes no HDF5 lock, so a file in use elsewhere is readable."""
    with path.open("rb") as stream, h5py.File(stream, rdcc_nbytes=0) as file:
        for name, item in list_datasets(file).items():
            # A tiny file can declare huge arrays that were never written, and reading them would fill the memory.
            if item.nbytes > 10**8 + 5000 * item.id.get_storage_size():
                raise InputError(
                    f"{path} claims {item.size:,} values in {name!r} but does not hold them, or is past the size "
                    "limit. Copy or make it again."
                )
        yield file


def list_datasets(file: h5py.File) -> dict[str, h5py.Dataset]:
    names: list[str] = []
    file.visit(names.append)
    return {name: item for name in names if isinstance(item := file[name], h5py.Dataset)}


def read_10x_h5(path: Path) -> tuple[AnnData, dict]:
    """Version 3 has one `matrix` group; version 2 has a group for each genome, over the same barcodes."""
    with open_hdf5(path) as file:
        groups = {name: item for name, item in file.items() if isinstance(item, h5py.Group) and "barcodes" in item}
        if not groups:
            raise InputError(f"{path} holds no 10x count matrix. Give Cell Ranger's raw_feature_bc_matrix.h5.")
        barcodes = [_read_strings(group["barcodes"]) for group in groups.values()]
        if any(not np.array_equal(barcodes[0], other) for other in barcodes[1:]):
            raise InputError(f"The genomes in {path} have different barcodes. Give the raw matrix, not the filtered.")
        matrices = [_read_matrix(group) for group in groups.values()]
        var = pd.concat([_read_features(group, name) for name, group in groups.items()])
        matrix = matrices[0] if len(matrices) == 1 else sparse.hstack(matrices, format="csr")
        matrix, var, notes = _select_measured_genes(matrix, var, file.get("matrix/features", {}))
        chemistry = np.ravel(file.attrs.get("chemistry_description", "")).astype(str)[0]
    metadata = {"format": "10x HDF5", "notes": notes, "chemistry": str(chemistry)}
    return AnnData(matrix, obs=pd.DataFrame(index=barcodes[0]), var=var), metadata


def _select_measured_genes(
    matrix: sparse.csr_matrix, var: pd.DataFrame, features: h5py.Group
) -> tuple[sparse.csr_matrix, pd.DataFrame, list[str]]:
    """Restrict a raw Flex matrix to its probe set, as Cell Ranger's filtered matrix does."""
    if "filtered_probes" in features:
        probes = np.flatnonzero(features["filtered_probes"][:])
        ids, names = (_read_strings(features[key])[probes] for key in ("gene_id", "gene_name"))
        genes, unique = pd.factorize(ids)
        members = sparse.csr_matrix((np.ones(len(genes), matrix.dtype), (probes, genes)), (len(var), len(unique)))
        first = np.unique(genes, return_index=True)[1]
        note = f"The {len(probes):,} of {len(var):,} probes that pass Cell Ranger's filter were added up by gene."
        return matrix @ members, var.iloc[probes[first]].assign(gene_ids=unique).set_axis(names[first]), [note]
    if len(features.get("target_sets", ())) == 0:
        return matrix, var, []
    is_kept = (var["feature_types"] != EXPRESSION).to_numpy(copy=True)
    for targets in features["target_sets"].values():
        is_kept[targets[:]] = True
    return matrix[:, is_kept], var[is_kept], [f"Left out {np.sum(~is_kept):,} genes that are not in the probe set."]


def _read_strings(dataset: h5py.Dataset) -> np.ndarray:
    return np.array([name.decode() for name in dataset[:].tolist()], dtype=object)


def _read_matrix(group: h5py.Group) -> sparse.csr_matrix:
    n_genes, n_barcodes = map(int, group["shape"][:])
    check_size(n_barcodes, n_genes, len(group["data"]))
    # Stored as CSC of genes x barcodes, which is CSR of barcodes x genes. HDF5 clips, so a wild index stays wild.
    arrays = group["data"][:], group["indices"].astype(np.int32)[:], group["indptr"][:]
    matrix = as_csr(sparse.csr_matrix(arrays, shape=(n_barcodes, n_genes)))
    matrix.sort_indices()
    return matrix


def _read_features(group: h5py.Group, genome: str) -> pd.DataFrame:
    if "features" not in group:
        return pd.DataFrame(
            {"gene_ids": _read_strings(group["genes"]), "genome": genome}, _read_strings(group["gene_names"])
        )
    features = group["features"]
    columns = {"gene_ids": "id", "feature_types": "feature_type", "genome": "genome"}
    values = {column: _read_strings(features[key]) for column, key in columns.items() if key in features}
    return pd.DataFrame(values, index=_read_strings(features["name"]))
