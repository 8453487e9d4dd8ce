"""Matrix Market directories: Cell Ranger, STARsolo, kallisto-bustools, alevin-fry, BD and Parse."""

import csv
from functools import reduce
from operator import add
from pathlib import Path
from tempfile import TemporaryDirectory
from zipfile import ZipFile

import numpy as np
import pandas as pd
import scipy.io
from anndata import AnnData
from scipy import sparse
from xopen import xopen

from dropkit.core.errors import InputError, format_names
from dropkit.core.validate import as_csr, check_size
from dropkit.io.atomic import check_free_space
from dropkit.io.layouts import MatrixFiles, find_companion_files, find_matrices, get_splicing_state
from dropkit.io.paths import require_path, translate_read_errors
from dropkit.io.tables import narrow_dtype, open_text

_SIMPLEAF_NAMES = "gene_id_to_name.tsv"


def read_mtx(*paths: Path) -> tuple[AnnData, dict]:
    """Read one matrix, or combine its parts by genome or splicing state."""
    notes = []
    files = list(map(find_companion_files, paths))
    parts = list(map(_read_labelled_matrix, files))
    if any(not part.obs_names.equals(parts[0].obs_names) for part in parts):
        raise InputError(f"{format_names(paths)} have different barcodes. Give the raw matrices, or one of these.")
    adata, states = parts[0], {}
    if len(parts) > 1 and paths[0].parent != paths[1].parent:
        var = pd.concat([part.var.assign(genome=item.parent.name) for part, item in zip(parts, paths)])
        adata = AnnData(sparse.hstack([part.X for part in parts], format="csr"), adata.obs, var)
    elif len(parts) > 1:
        states = {get_splicing_state(item): part.X for item, part in zip(paths, parts)}
    elif files[0].pipeline == "alevin-fry" and _is_split_by_splicing(adata.var_names):
        n = adata.n_vars // 3
        states = {name: adata.X[:, i * n : (i + 1) * n] for i, name in enumerate(("spliced", "unspliced", "ambiguous"))}
    if states:
        total = reduce(add, states.values())
        adata = AnnData(total, adata.obs, adata.var.iloc[: total.shape[1]].copy(), layers=states)
        notes.append(f"The {', '.join(map(str, states))} counts were added up; each is kept as a layer.")
    if files[0].pipeline == "alevin-fry" and (symbols := paths[0].absolute().parents[1] / _SIMPLEAF_NAMES).exists():
        names = dict(_read_text_table(symbols, sep="\t", header=None, usecols=[0, 1]).to_numpy())
        adata.var_names = [names.get(name) or name for name in adata.var_names]
    return adata, {"format": files[0].pipeline, "notes": notes}


def read_zip(path: Path) -> tuple[AnnData, dict]:
    with ZipFile(path) as archive, TemporaryDirectory() as directory:
        members = [item for item in archive.infolist() if not item.filename.startswith("__MACOSX")]
        if not any(".mtx" in item.filename for item in members):
            raise InputError(f"{path} holds no .mtx matrix. Unpack it, and give the matrix itself.")
        check_free_space(directory, sum(item.file_size for item in members))
        archive.extractall(directory, members)
        return read_mtx(*find_matrices(Path(directory)))


def _read_labelled_matrix(files: MatrixFiles) -> AnnData:
    obs, var = _read_parse_names(files) if files.pipeline == "Parse" else _read_name_lists(files)
    with translate_read_errors(files.matrix):
        return AnnData(_read_mtx(files, len(obs), len(var)), obs=obs, var=var)


def _read_text_table(path: Path, **options: object) -> pd.DataFrame:
    with translate_read_errors(path), open_text(require_path(path)) as text:
        return pd.read_csv(text, dtype=object, keep_default_na=False, **options)


def _read_name_lists(files: MatrixFiles) -> tuple[pd.DataFrame, pd.DataFrame]:
    def read_columns(path: Path) -> list[np.ndarray]:
        frame = _read_text_table(path, sep="\t", header=None, quoting=csv.QUOTE_MINIMAL)
        return [frame[column].to_numpy() for column in frame]

    genes = read_columns(files.genes)
    symbols = files.genes.with_name(files.genes.name.replace(".genes.txt", ".genes.names.txt"))
    if symbols != files.genes and symbols.exists():
        genes = [genes[0], read_columns(symbols)[0]]
    var = pd.DataFrame({"gene_ids": genes[0]}, index=genes[min(1, len(genes) - 1)])
    if len(genes) > 2:
        var["feature_types"] = genes[2]
    return pd.DataFrame(index=read_columns(files.barcodes)[0]), var


def _read_parse_names(files: MatrixFiles) -> tuple[pd.DataFrame, pd.DataFrame]:
    obs = _read_text_table(files.barcodes).set_index("bc_wells").rename_axis(None).infer_objects()
    var = _read_text_table(files.genes).rename(columns={"gene_id": "gene_ids"})
    symbols = var.pop("gene_name")
    return obs, var.set_axis(symbols.where(symbols != "", var["gene_ids"]).to_numpy())


def _read_mtx(files: MatrixFiles, n_barcodes: int, n_genes: int) -> sparse.csr_matrix:
    with xopen(require_path(files.matrix), "rb", threads=0) as stream:
        n_rows, n_columns, n_nonzeros = map(int, next(line for line in stream if line.strip()[:1] not in b"%").split())
    transposed = (n_rows, n_columns) == (n_genes, n_barcodes) and (files.pipeline == "10x" or n_rows != n_columns)
    check_size(max(n_rows, n_columns), min(n_rows, n_columns), n_nonzeros)
    if not transposed and (n_rows, n_columns) != (n_barcodes, n_genes):
        raise InputError(
            f"{files.matrix} is {n_rows:,} x {n_columns:,}, but there are {n_genes:,} genes in {files.genes.name} and "
            f"{n_barcodes:,} barcodes in {files.barcodes.name}. Check that all three files come from one sample."
        )
    # An entry takes six bytes of text, and no real matrix compresses a hundredfold.
    max_nonzeros = files.matrix.stat().st_size * (1 if files.matrix.suffix.lower() == ".mtx" else 100) // 5
    if n_nonzeros > max_nonzeros:
        raise InputError(f"{files.matrix} claims {n_nonzeros:,} values, so it is truncated or damaged. Copy it again.")
    with xopen(files.matrix, "rb", threads=0) as stream:
        entries = scipy.io.mmread(stream, spmatrix=True)
    entries.data = narrow_dtype(entries.data)
    return as_csr((entries.T if transposed else entries).tocsr())


def _is_split_by_splicing(names: pd.Index) -> bool:
    """alevin-fry's USA mode lists every gene three times: plain, with -U and with -A."""
    third = len(names) // 3
    return third > 0 and names[third:].equals((names[:third] + "-U").append(names[:third] + "-A"))
