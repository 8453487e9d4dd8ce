import resource
import subprocess
import sys
import tempfile
from pathlib import Path

import dask.array
import h5py
import numpy as np
import pandas as pd
import pytest
from anndata import AnnData
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from scipy import sparse

import dropkit as dk
from tests.helpers import matrix, simulate_small_sample
from tests.io import formats

every_format = pytest.mark.parametrize("write", formats.WRITERS.values(), ids=formats.WRITERS)


@pytest.fixture(scope="module")
def clean():
    adata = simulate_small_sample(n_cells=60, n_empty=300, n_genes=300)
    dk.call_cells(adata)
    return adata


@every_format
def test_each_format_gives_clean_counts_and_calls(clean, tmp_path, write):
    adata = dk.read(write(clean, tmp_path))
    assert isinstance(adata.X, sparse.csr_matrix) and (adata.X != clean.X).nnz == 0
    assert (list(adata.obs_names), list(adata.var_names)) == (list(clean.obs_names), list(clean.var_names))
    dk.call_cells(adata)
    assert np.array_equal(adata.obs["dropkick_score"], clean.obs["dropkick_score"])


@every_format
@settings(max_examples=8)
@given(
    arrays(
        np.int32,
        array_shapes(min_dims=2, max_dims=2, min_side=2, max_side=5),
        elements=st.sampled_from([0, 0, 1, 3, 2**24 + 1]),
    )
)
def test_any_matrix_round_trips(write, values):
    with tempfile.TemporaryDirectory() as directory:
        assert np.array_equal(dk.read(write(matrix(values), Path(directory))).X.toarray(), values)


@pytest.mark.filterwarnings("ignore:.*not unique")
@every_format
def test_gene_names_stay_text_and_repeats_are_numbered(tmp_path, write):
    genes = ["NA", "ACTB", "nan", "ACTB", "1", "MT-CO1"]
    adata = dk.read(write(matrix(np.arange(18).reshape(3, 6), genes), tmp_path))
    assert list(adata.var_names) == ["NA", "ACTB", "nan", "ACTB-1", "1", "MT-CO1"]


@pytest.mark.filterwarnings("ignore:.*not unique")
@pytest.mark.parametrize("write", [formats.tenx, formats.h5_v3, formats.h5ad, formats.table])
def test_repeated_barcodes_are_named(tmp_path, write):
    adata = matrix([[1, 2], [3, 4], [5, 6]])
    adata.obs_names = ["cell1", "cell2", "cell1"]
    with pytest.raises(dk.InputError, match="more than once: 'cell1'"):
        dk.read(write(adata, tmp_path))


@pytest.mark.parametrize("write", [formats.tenx, formats.h5_v3])
def test_antibodies_are_kept_but_not_modelled(clean, tmp_path, write):
    both = matrix(np.c_[clean.X.toarray(), np.full((clean.n_obs, 2), 900)], [*clean.var_names, "CD3", "CD4"])
    both.var["feature_types"] = ["Gene Expression"] * clean.n_vars + ["Antibody Capture"] * 2
    adata = dk.read(write(both, tmp_path))
    dk.call_cells(adata)
    assert np.array_equal(adata.obs["dropkick_score"], clean.obs["dropkick_score"])
    assert "2 other features are kept" in adata.uns["dropkit"]["input"]["notes"][-1]
    assert adata.var["gene_ids"].tolist() == formats.ids(both)


@pytest.mark.parametrize("name", ["kallisto nac", "Velocyto", "alevin-fry", "simpleaf", "loom"])
def test_unspliced_counts_are_kept(clean, tmp_path, name):
    unspliced = dk.read(formats.WRITERS[name](clean, tmp_path)).layers["unspliced"]
    assert np.array_equal(unspliced.toarray(), clean.X.toarray() // 2)


@pytest.mark.parametrize(
    ("name", "var"),
    [
        ("CD3:UCHT1|CD3E|AHS0231|pAbO", {}),
        ("__no_feature", {}),
        ("CD3", {"feature_type": ["Gene Expression", "Gene Expression", "Antibody Capture"]}),
        ("CD3", {"feature_types": pd.array(["Gene Expression", None, "Antibody Capture"], "string")}),
    ],
)
def test_non_gene_features_are_not_counted(name, var):
    adata = matrix([[1, 2, 900], [3, 4, 900]], ["ACTB", "B2M", name])
    adata.var = adata.var.assign(**var)
    dk.qc(adata)
    assert adata.obs["total_counts"].tolist() == [3, 7]


def test_file_that_another_program_holds_open_is_read(clean, tmp_path):
    path = formats.h5ad(clean, tmp_path)
    code = f"import h5py; file = h5py.File({str(path)!r}, 'r+'); print(flush=True); input()"
    with subprocess.Popen([sys.executable, "-c", code], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        holder.stdout.readline()
        assert (dk.read(path).X != clean.X).nnz == 0
        holder.communicate(b"\n")


@pytest.mark.parametrize(("convert", "key"), [(np.asarray, "X"), (sparse.csr_matrix, "X/data")])
def test_half_precision_is_read(tmp_path, convert, key):
    with h5py.File(path := formats.h5ad(matrix([[1, 0], [3, 400]]), tmp_path, convert), "r+") as file:
        values, attributes = file[key][:].astype(np.float16), dict(file[key].attrs)
        del file[key]
        file.create_dataset(key, data=values).attrs.update(attributes)
    assert dk.read(path).X.toarray().tolist() == [[1, 0], [3, 400]]


@pytest.mark.parametrize("convert", [sparse.csr_matrix, sparse.csr_matrix.toarray])
def test_dask_array_gives_same_cells(clean, convert):
    lazy = AnnData(
        dask.array.from_array(convert(clean.X), chunks=(100, -1), asarray=False), clean.obs[[]], clean.var[[]]
    )
    assert dk.clean(lazy).obs_names.equals(dk.clean(clean.copy()).obs_names)


def test_several_samples_in_directory_are_listed(clean, tmp_path):
    for prefix in ("a_", "b_"):
        formats.tenx(clean, tmp_path, prefix=prefix)
    with pytest.raises(dk.InputError, match=r"several samples: 'a_matrix.mtx', 'b_matrix.mtx'"):
        dk.read(tmp_path)


def test_ambiguous_orientation_requires_option(tmp_path):
    path = formats.write_lines(tmp_path / "t.csv", [",a,b,c", "x,1,2,3", "y,4,5,6"])
    with pytest.raises(dk.InputError, match="--genes-in"):
        dk.read(path)
    assert [dk.read(path, genes_in=side).shape for side in ("rows", "columns")] == [(3, 2), (2, 3)]


def test_counts_can_come_from_wider_raw(raw, tmp_path):
    raw.raw = raw
    narrow = raw[:, :100].copy()
    narrow.X = narrow.X.log1p()
    narrow.write_h5ad(tmp_path / "processed.h5ad")
    assert (dk.read(tmp_path / "processed.h5ad", layer="raw").X != raw.X).nnz == 0
    assert dk.Job(tmp_path / "processed.h5ad", layer="raw").run()[0].n_cells == 200


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (["gene,cell1,cell2", "gene1,1,2", "gene2,1"], "Line 3.*1 values"),
        (["gene,cell1,cell2", "gene1,1,2", "gene2,NA,2"], "Line 3.*missing value"),
        (["gene,cell1,cell2", "gene1,1,2", "gene2,-1,2"], "negative"),
        (["gene,cell1,cell2", "gene1,1,2", "Total,1,2"], "sums"),
        (["gene,cell1,cell2"], "no counts"),
        (["gene1,0,0,1", "gene2,1,0,2"], "no header"),
    ],
)
def test_bad_table_names_its_error(tmp_path, lines, message):
    with pytest.raises(dk.InputError, match=message):
        dk.read(formats.write_lines(tmp_path / "t.csv", lines))


@pytest.mark.parametrize("name", ["10x v3", "10x v2", "h5 v3", "h5ad", "csv", "inDrop"])
@pytest.mark.parametrize("kept", [0, 0.6])
def test_truncated_file_exits_2_with_one_line(clean, tmp_path, command, name, kept):
    path = formats.WRITERS[name](clean, tmp_path)
    cut = next(path.glob("matrix*")) if path.is_dir() else path
    cut.write_bytes(cut.read_bytes()[: int(kept * cut.stat().st_size)])
    status, said = command("run", path, "-o", tmp_path / "out", "--no-report")
    assert (status, said.count("\n")) == (2, 1)
    assert ("truncated" if kept else "empty") in said


def write_oversized_mtx(adata, directory, size):
    formats.tenx(adata, directory, end="")
    formats.write_lines(
        directory / "matrix.mtx", ["%%MatrixMarket matrix coordinate integer general", size, "1 1 1", "9 9 1"]
    )
    return directory


def write_oversized_h5(path, key, change):
    with h5py.File(path, "r+") as file:
        change(file[key])
    return path


def write_unallocated_h5(group):
    del group["data"]
    group.create_dataset("data", (1_900_000_000,), "f8", chunks=True)


@pytest.mark.skipif(sys.platform != "linux", reason="the memory cap needs Linux")
@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda a, f: write_oversized_mtx(a, f, "2 900000000000 2"), "past the limit"),
        (lambda a, f: write_oversized_mtx(a, f, "2 2 1900000000"), "truncated or damaged"),
        (lambda a, f: write_oversized_mtx(a, f, "2 2 2"), "damaged"),
        (
            lambda a, f: write_oversized_h5(formats.h5_v3(a, f), "matrix/indices", lambda d: d.__setitem__(0, 2**32)),
            "outside its shape",
        ),
        (
            lambda a, f: write_oversized_h5(formats.h5ad(a, f), "X/indices", lambda d: d.__setitem__(0, -5)),
            "outside its shape",
        ),
        (
            lambda a, f: write_oversized_h5(formats.h5ad(a, f), "X", lambda g: g.attrs.update(shape=(10**11, 2))),
            "past the limit",
        ),
        (lambda a, f: write_oversized_h5(formats.h5ad(a, f), "X", write_unallocated_h5), "does not hold them"),
    ],
)
def test_oversized_header_is_rejected_under_memory_limit(tmp_path, make, message):
    done = subprocess.run(
        [
            sys.executable,
            "-m",
            "dropkit",
            "qc",
            make(matrix([[1, 2], [3, 4]]), tmp_path),
            "-o",
            tmp_path,
            "--no-report",
        ],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (6 * 10**9, 6 * 10**9)),
        capture_output=True,
        text=True,
    )
    assert (done.returncode, message in done.stderr) == (2, True), done.stderr


def test_table_of_many_blocks(clean, tmp_path, monkeypatch):
    monkeypatch.setattr("dropkit.io.tables._VALUES_PER_BLOCK", 1000)
    pd.testing.assert_frame_equal(dk.read(formats.table(clean, tmp_path)).to_df(), clean.to_df())


@pytest.mark.parametrize("value", [65_535, 65_536, 2**31, 2**40])
def test_large_table_count_does_not_overflow(tmp_path, value):
    (tmp_path / "table.csv").write_text(f"gene,cell1,cell2\ngene1,{value},3\ngene2,0,1")
    assert dk.read(tmp_path / "table.csv").X.toarray().tolist() == [[value, 0], [3, 1]]
