"""Merge all samples' cells into one file, one sample at a time."""

from pathlib import Path
from typing import Any

import h5py
import numpy as np
import pandas as pd
from anndata import AnnData
from anndata.io import read_elem, sparse_dataset, write_elem
from anndata.utils import make_index_unique
from scipy.sparse import csr_matrix

from dropkit.cohort.overview import SampleResult
from dropkit.cohort.state import read_state
from dropkit.core.counts import get_source_matrix
from dropkit.core.errors import InputError
from dropkit.core.records import CLEANED, write_record
from dropkit.engine.provenance import hash_values
from dropkit.io.read import read_unchecked
from dropkit.io.write import write_h5ad
from dropkit.workflow.outputs import list_cell_matrices

_PROVENANCE_KEYS = ("options", "version", "seed", "key", "verdict", "figures")


def _compute_merge_key(results: list[SampleResult]) -> str:
    """Return a hash of the samples' names, sheet columns and result files."""
    return hash_values(
        *(
            [item.entry.name, item.entry.metadata, item.status, read_state(item.directory).get("result_digests")]
            for item in results
        )
    )


def remove_stale_merge(results: list[SampleResult], output_dir: Path) -> None:
    """Delete `merged.h5ad` if dropkit wrote it from other results. Formats 1 and 2 have no key."""
    path = output_dir / "merged.h5ad"
    try:
        with h5py.File(path) as file:
            is_merge = "obs/sample/categories" in file and "obs/dropkick_score" in file
            key = read_elem(file["uns/dropkit/merge_key"]) if "uns/dropkit/merge_key" in file else None
    except OSError:
        return
    if is_merge and key != _compute_merge_key(results):
        path.unlink()


def _list_sources(result: SampleResult) -> dict[str, tuple[Path, str | None]]:
    """Return the file and the layer of each matrix of the merge."""
    matrices = list_cell_matrices(result.task, result.summary)
    return {
        name: (result.directory / f"{result.entry.name}_{suffix}", layer) for name, (suffix, layer) in matrices.items()
    }


def build_gene_keys(tables: list[pd.DataFrame]) -> list[pd.Index]:
    """Return the key on which each sample's genes are matched: the gene ID, because symbols change.

    A gene without an ID takes the ID that its name has in another sample.
    """

    def strip_versions(names: Any) -> pd.Index:
        return pd.Index(names, dtype=object).astype(str).str.replace(r"^(ENS[A-Z]*\d+)\.\d+$", r"\1", regex=True)

    def get_gene_ids(var: pd.DataFrame) -> pd.Index:
        given = strip_versions(var.get("gene_ids", var.index))
        return given.where(~given.isin(["", "nan"]), strip_versions(var.index))

    known = {
        name: key for var in reversed(tables) if "gene_ids" in var for name, key in zip(var.index, get_gene_ids(var))
    }
    keys = (
        get_gene_ids(var) if "gene_ids" in var else get_gene_ids(var).map(lambda name: known.get(name, name))
        for var in tables
    )
    return [make_index_unique(item) for item in keys]


def _label_cells(obs: pd.DataFrame, result: SampleResult) -> pd.DataFrame:
    cells = obs[obs["is_cell"]].assign(sample=result.entry.name, barcode=obs.index[obs["is_cell"]])
    for title, value in result.entry.metadata.items():
        cells[f"{title} (sheet)" if title in cells else title] = value
    return cells


def _extract_provenance(records: dict[str, Any], result: SampleResult) -> dict[str, Any]:
    steps = {name: record for name, record in records.items() if isinstance(record, dict) and "options" in record}
    return {"sample": result.entry.name, "input": str(result.entry.path)} | {
        name: {key: record[key] for key in _PROVENANCE_KEYS if key in record} for name, record in steps.items()
    }


def _concatenate_cells(tables: list[pd.DataFrame]) -> pd.DataFrame:
    obs = pd.concat(tables)
    obs.index = make_index_unique(pd.Index((obs["barcode"] + "_" + obs["sample"]).to_numpy(), dtype=object))
    for name in obs.select_dtypes(["object", "string"]).columns.drop("barcode", errors="ignore"):
        obs[name] = obs[name].map(str, na_action="ignore").astype("category")
    return obs


def merge_cells(all_results: list[SampleResult], output_dir: Path) -> None:
    """Write `merged.h5ad` over the union of the genes. A barcode is named BARCODE_SAMPLE."""
    results = [result for result in all_results if result.summary.get("n_clean", result.summary.get("n_cells"))]
    if not results:
        raise InputError("There is nothing to merge: no sample has cells. See index.html for the causes.")
    sources = list(map(_list_sources, results))
    cell_tables, gene_tables, provenance = [], [], {}
    are_integers = True
    for number, (result, source) in enumerate(zip(results, sources)):
        with h5py.File(source["X"][0]) as file:
            obs, var, records = (read_elem(file[name]) for name in ("obs", "var", "uns/dropkit"))
            are_integers &= source["X"][1] is None and "X/data" in file and file["X/data"].dtype.kind in "iu"
        cell_tables.append(_label_cells(obs, result))
        gene_tables.append(var.filter(["gene_ids", "feature_types"]).astype(str))
        provenance[str(number)] = _extract_provenance(records, result)
    gene_keys = build_gene_keys(gene_tables)
    all_keys = pd.Index(np.concatenate(gene_keys))
    union = all_keys.unique()
    var = pd.concat(gene_tables)[~all_keys.duplicated()].fillna("")
    var.index = make_index_unique(var.index)

    def add_matrices(file: h5py.File) -> None:
        for source, keys in zip(sources, gene_keys):
            loaded = {path: read_unchecked(path, None) for path in {path for path, _ in source.values()}}
            for name in dict.fromkeys(name for item in sources for name in item):
                path, layer = source.get(name, source["X"])  # a sample that was not imputed keeps its counts
                adata = loaded[path]
                matrix = csr_matrix(adata.layers[layer]) if layer == "imputed" else get_source_matrix(adata, layer)
                cells = matrix[adata.obs["is_cell"].to_numpy()]
                arrays = cells.data, union.get_indexer(keys)[cells.indices], cells.indptr
                dtype = np.int32 if are_integers and name != "layers/imputed" else np.float32
                block = csr_matrix(arrays, (cells.shape[0], len(var)), dtype).sorted_indices()
                if name in file:
                    sparse_dataset(file[name]).append(block)
                else:
                    group, _, element = name.rpartition("/")
                    write_elem(file[f"/{group}"], element, block, dataset_kwargs={"indptr_dtype": np.int64})

    merged = AnnData(obs=_concatenate_cells(cell_tables), var=var)
    write_record(merged, "samples", provenance)
    write_record(merged, "merge_key", _compute_merge_key(all_results))
    if "layers/counts" in sources[0]:
        write_record(merged, CLEANED, {"n_barcodes": merged.n_obs})
    write_h5ad(merged, output_dir / "merged.h5ad", add_matrices)
