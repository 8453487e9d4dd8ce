import signal
import subprocess
import sys

import h5py
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import scanpy as sc

import dropkit as dk
from dropkit.workflow.job_options import JobOptions
from dropkit.workflow.parameter_files import read_parameter_file, write_parameter_file
from dropkit.workflow.tasks import TASKS
from tests.helpers import SPECIAL_CHARACTERS, matrix, run_r
from tests.io import formats


def test_scanpy_reopens_result_and_every_figure_redraws(raw, tmp_path):
    raw.obs["note"], raw.obsm["mine"], raw.uns["mine"] = "x", np.ones((raw.n_obs, 2)), {"a": 1}
    raw.var_names = [SPECIAL_CHARACTERS, *raw.var_names[1:]]
    dk.compare(raw, programmes=[3], restarts=4, n_simulations=100)
    cells = raw[raw.obs["is_cell"]].copy()
    dk.impute(cells)
    figures = {
        "qc calls score coefficients upset roc embedding markers programmes": raw,
        "cell_pair gene_pair correlation pca mixture checks": cells,
    }
    for names, adata in figures.items():
        dk.write(adata, tmp_path / "out.h5ad")
        again = sc.io.read_h5ad(tmp_path / "out.h5ad")
        assert (
            again.obs.astype(str).equals(adata.obs.astype(str))
            and again.uns["mine"] == {"a": 1}
            and "mine" in again.obsm
        )
        for name in names.split():
            images = []
            for source in (adata, again):
                canvas = getattr(dk.pl, name)(source).figure.canvas
                canvas.draw()
                images.append(np.array(canvas.buffer_rgba()))
                plt.close("all")
            assert np.array_equal(*images) and len(np.unique(images[0])) > 10, name


def test_figure_draws_on_axes_given(called):
    figure, axes = plt.subplots(1, 3)
    assert dk.pl.gene(called, "mt-1", ax=axes[0]) is axes[0]
    assert dk.pl.qc(called, ax=axes[1:]) is figure
    assert [ax.get_title("left") for ax in axes] == ["mt-1 across barcodes", "Barcodes by rank", "Genes"]
    plt.close(figure)


def test_rerun_on_our_output_replaces_our_slots(raw, tmp_path):
    fresh = raw.copy()
    dk.call_cells(raw, thresh_methods="multiotsu", alphas=[0.1, 0.5])
    dk.write(raw, tmp_path / "out.h5ad")
    again = dk.read(tmp_path / "out.h5ad")
    for adata in (again, fresh):
        dk.call_cells(adata)
    assert again.obs.astype(str).equals(fresh.obs.astype(str)) and list(again.var) == list(fresh.var)
    assert list(again.uns["dropkit"]["call"]["model"]["paths"]) == ["alpha_0.1"]


def test_exported_cells_load_in_scanpy(called, tmp_path):
    directory, h5, table = dk.export_cells(called, tmp_path / "cells")
    cells = called[called.obs["is_cell"]]
    for again in (sc.io.read_10x_mtx(directory), sc.io.read_10x_h5(h5)):
        assert np.array_equal(again.X.toarray(), cells.X.toarray())
        assert (list(again.obs_names), list(again.var_names)) == (list(cells.obs_names), list(cells.var_names))
    assert pd.read_csv(table)["barcode"].tolist() == list(cells.obs_names)


def test_exported_cells_load_in_dropletutils(called, tmp_path):
    dk.export_cells(called, tmp_path / "cells")
    code = "for (path in c('cells', 'cells.h5')) { x <- counts(read10xCounts(path)); cat(dim(x), sum(x[, 1]), '') }"
    first = called.obs["total_counts"][called.obs["is_cell"]].iloc[0]
    assert run_r("DropletUtils", code, tmp_path).tolist() == [1500, 200, first] * 2


@pytest.mark.filterwarnings("ignore:.*not unique")
@pytest.mark.parametrize("genes_in", ["rows", "columns"])
def test_imputed_table_keeps_names_order_and_orientation(cells, tmp_path, command, genes_in):
    cells.var_names = ["NA", "a,b", "twice", "twice", *cells.var_names[4:]]
    path = formats.table(cells, tmp_path, genes_in=genes_in, index_label="corner")
    assert command("impute", path, "-o", tmp_path, "--no-report")[0] == 0
    before, after = (
        pd.read_csv(item, header=None, dtype=str, keep_default_na=False)
        for item in (path, tmp_path / "counts_imputed.csv")
    )
    assert before.iloc[0].equals(after.iloc[0]) and before[0].equals(after[0])
    counts, values = (frame.iloc[1:, 1:].to_numpy(float) for frame in (before, after))
    assert np.array_equal(values[counts > 0], counts[counts > 0]) and values[counts == 0].any()


def test_formulas_stay_text_in_sheets(called, tmp_path):
    called.obs_names = "=" + called.obs_names
    assert pd.read_csv(dk.export_cells(called, tmp_path / "cells")[2])["barcode"].str.startswith("'=").all()


@pytest.mark.parametrize("name", ["out.h5ad", "out.csv"])
@pytest.mark.parametrize("handling", ["SIG_IGN", "SIG_DFL"], ids=["full disk", "killed"])
def test_failed_write_preserves_existing_file(raw_path, tmp_path, name, handling):
    dk.write(matrix([[1, 2], [3, 4]]), tmp_path / name)
    earlier = (tmp_path / name).read_bytes()
    # Past this file size a write fails, or by default the process is killed in the middle of it.
    code = f"""import resource, signal, dropkit as dk
adata, write = dk.read({str(raw_path)!r}), dk.write
signal.signal(signal.SIGXFSZ, signal.{handling})
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, 200_000))
write(adata, {str(tmp_path / name)!r})"""
    status = subprocess.run([sys.executable, "-c", code], capture_output=True).returncode
    assert status == -signal.SIGXFSZ if handling == "SIG_DFL" else status == 1
    assert (tmp_path / name).read_bytes() == earlier


def test_parameter_files_round_trip(tmp_path):
    options = JobOptions(
        alphas=[0.1, 0.5], labels=SPECIAL_CHARACTERS, penalty=1e-5, manual={"input": "1e5", "keep": ["1", "no"]}
    )
    write_parameter_file(options, TASKS["clean"], tmp_path / "params.yaml")
    assert JobOptions(**read_parameter_file(tmp_path / "params.yaml")) == options


def test_h5ad_uses_portable_strings_and_keys(raw, tmp_path):
    raw.obs["CD4/CD8"], raw.obs["CD4_CD8"] = 1.0, 2.0
    raw.obs["donor"] = pd.array(["a", None] * (raw.n_obs // 2), dtype="str")
    raw.obs["mixed"] = np.array(["a", 1] * (raw.n_obs // 2), dtype=object)
    raw.var["gene_ids"] = pd.array(raw.var_names, dtype="str")
    raw.layers["a/b"], raw.raw = raw.X, raw.copy()
    raw.uns["nested"] = {"x/y": pd.DataFrame({"p/q": pd.array(["text"], dtype="string")})}
    dk.write(raw, path := tmp_path / "result.h5ad")
    encodings = set()
    with h5py.File(path) as file:
        file.visititems(lambda _, element: encodings.add(element.attrs.get("encoding-type")))
    assert "string-array" in encodings and "nullable-string-array" not in encodings
    result = dk.read(path)
    assert result.obs[["CD4_CD8_", "CD4_CD8"]].iloc[0].tolist() == [1, 2] and "CD4/CD8" in raw.obs
    assert result.obs["donor"].isna().tolist()[:2] == [False, True] and set(result.obs["mixed"]) == {"a", "1"}
    assert result.uns["nested"]["x_y"]["p_q"].tolist() == ["text"] and (result.layers["a_b"] != raw.X).nnz == 0
    assert result.raw.var["gene_ids"].tolist() == list(raw.var_names)


def test_free_space_check_counts_x_once(raw, tmp_path, monkeypatch):
    sizes = []
    monkeypatch.setattr(sys.modules["dropkit.io.write"], "check_free_space", lambda _, size: sizes.append(size))
    dk.write(raw, tmp_path / "result.h5ad")
    assert sizes == [raw.X.data.nbytes + raw.X.indices.nbytes]
