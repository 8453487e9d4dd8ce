import json
import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import dropkit as dk
from dropkit.cli import main
from dropkit.workflow.tasks import TASKS
from tests.helpers import find_shared_file, simulate_small_sample


def names(directory):
    return sorted(path.name for path in directory.iterdir())


def test_run_writes_dropkicks_files_and_summary(command, raw_path, tmp_path):
    assert command("run", raw_path, "-o", tmp_path / "out", "--no-report", "--impute") == (0, "")
    endings = ["coef.png", "dropkick.h5ad", "imputed.h5ad", "qc.png", "score.png", "summary.json"]
    assert names(tmp_path / "out") == [f"sample_{ending}" for ending in endings]
    summary = json.loads((tmp_path / "out/sample_summary.json").read_text())
    assert (summary["n_barcodes"], summary["n_cells"], summary["verdict"]) == (2200, 200, "pass")
    called, cells = (dk.read(tmp_path / f"out/sample_{name}.h5ad") for name in ("dropkick", "imputed"))
    assert called.obs["is_cell"].equals(called.obs["true_cell"])
    assert cells.obs_names.equals(called.obs_names[called.obs["is_cell"]])
    assert cells.layers["dropout"].sum() == summary["imputation"]["n_changed"] > 0


def test_run_takes_dropkicks_flags(command, raw, raw_path, tmp_path):
    flags = "-m arcsinh_n_genes_by_counts --thresh-methods otsu --directions above -a 0 0.5 -i 500 -j 1 -q"
    flags += " --min-genes 20 --n-ambient 5 --n-hvgs 300 --seed 3 --csv --no-report"
    assert command("run", raw_path, "-o", tmp_path, *flags.split()) == (0, "")
    options = {"min_genes": 20, "n_ambient": 5, "n_hvgs": 300, "seed": 3, "max_iter": 500}
    dk.call_cells(raw, thresh_methods="otsu", alphas=[0, 0.5], mito_names="^MT-1", verbose=False, **options)
    assert raw.var["mito"].sum() == 5 and (tmp_path / "sample_dropkick.h5ad").exists()
    scores = pd.read_csv(tmp_path / "sample_dropkick_scores.csv", index_col=0)
    assert list(scores) == ["dropkick_score", "dropkick_label"] and scores.index.equals(raw.obs_names)
    assert scores["dropkick_score"].to_numpy() == pytest.approx(raw.obs["dropkick_score"].to_numpy())


def test_flags_take_precedence_over_parameter_file(command, raw_path, tmp_path):
    (tmp_path / "options.yaml").write_text("min_genes: 30\nn_ambient: 4")
    command("qc", raw_path, "-o", tmp_path, "--params", tmp_path / "options.yaml", "--n-ambient", 7, "--no-report")
    assert json.loads((tmp_path / "sample_summary.json").read_text())["options"] == {"min_genes": 30, "n_ambient": 7}


@pytest.mark.parametrize("genes_in", ["rows", "columns"])
def test_imputed_table_keeps_its_names_order_and_orientation(command, cells, tmp_path, genes_in):
    table = cells.to_df().T if genes_in == "rows" else cells.to_df()
    table.to_csv(tmp_path / "cells.csv")
    assert command("impute", tmp_path / "cells.csv", "-o", tmp_path, "--no-report") == (0, "")
    result = pd.read_csv(tmp_path / "cells_imputed.csv", index_col=0)
    assert result.index.equals(table.index) and result.columns.equals(table.columns)
    assert np.array_equal(result.to_numpy()[table > 0], table.to_numpy()[table > 0])
    assert result.sum().sum() > table.sum().sum()


def damage(path, kind):
    adata = dk.read(path)
    if kind == "missing":
        path.unlink()
    elif kind in ("empty", "truncated"):
        path.write_bytes(path.read_bytes()[: 20_000 * (kind == "truncated")])
    else:
        adata.X = adata.X.astype(float)
        adata.X.data[5] = {"negative": -1, "nan": np.nan}.get(kind, 1)
        adata.X = adata.X.log1p() if kind == "logged" else adata.X
        adata[adata.obs["true_cell"] | (kind != "filtered")].copy().write_h5ad(path)


CAUSES = {
    "missing": "does not exist",
    "empty": "empty",
    "truncated": "truncated",
    "negative": "negative",
    "nan": "missing values",
    "logged": "log-transformed",
    "filtered": "raw_feature_bc_matrix",
}


@pytest.mark.parametrize("kind", CAUSES)
def test_unusable_input_exits_2_with_one_message(command, raw_path, tmp_path, kind):
    damage(raw_path, kind)
    status, message = command("run", raw_path, "-o", tmp_path / "out", "--no-report")
    assert status == 2 and CAUSES[kind] in message.replace(str(tmp_path), "") and message.count("\n") == 1
    assert not list(tmp_path.glob("out/*"))


def test_unusable_input_gets_same_message_through_notebook(command, raw_path, tmp_path):
    damage(raw_path, "filtered")
    assert command("run", raw_path, "-o", tmp_path, "-q") == command("run", raw_path, "-o", tmp_path, "--no-report")


@pytest.mark.parametrize("task", ["qc", "impute"])
def test_filtered_matrix_still_has_qc_and_imputation(command, raw_path, tmp_path, task):
    damage(raw_path, "filtered")
    assert command(task, raw_path, "-o", tmp_path, "--no-report") == (0, "")


@pytest.mark.parametrize("flags", ["--min-genes x", "--alphas 2", "--method mean", "--name ../up", "--params none"])
def test_bad_option_exits_2(command, raw_path, tmp_path, flags):
    status, message = command("run", raw_path, "-o", tmp_path, "--no-report", *flags.split())
    assert status == 2 and flags.split()[1] in message


def test_input_is_never_replaced(command, raw_path, tmp_path):
    path = raw_path.rename(tmp_path / "a_dropkick.h5ad")
    before = path.read_bytes()
    status, message = command("run", path, "-o", tmp_path, "--name", "a", "--no-report")
    assert status == 2 and "would replace the input" in message and path.read_bytes() == before


def test_unwritable_directory_is_reported_before_input_is_read(command, raw_path, tmp_path):
    damage(raw_path, "truncated")
    (tmp_path / "file").touch()
    status, message = command("run", raw_path, "-o", tmp_path / "file/out")
    assert status == 2 and "file/out" in message


def test_failed_sample_exits_zero_with_verdict(command, tmp_path):
    dk.write(simulate_small_sample(n_cells=0, empty_depth=300, empty_spread=1), tmp_path / "clog.h5ad")
    assert command("run", tmp_path / "clog.h5ad", "-o", tmp_path, "--impute", "-q")[0] == 0
    summary = json.loads((tmp_path / "clog_summary.json").read_text())
    assert (summary["verdict"], summary["n_cells"]) == ("fail", 0)
    assert "No cells were found" in (tmp_path / "clog_report.html").read_text()


@pytest.mark.parametrize("design", ["low_rna", "reads", "umi"])
def test_simulate_writes_size_asked_for(command, tmp_path, design):
    sizes = ["--n-cells", 40, "--n-genes", 200] + ["--n-empty", 0] * (design == "low_rna")
    assert command("simulate", design, "-o", tmp_path, *sizes) == (0, "")
    assert dk.read(tmp_path / f"{design}.h5ad").shape == (40, 200)


def test_breast_sample_goes_from_raw_to_imputed(command, tmp_path):
    assert command("run", find_shared_file("data/droplets/breast*"), "-o", tmp_path, "--impute", "--no-report") == (
        0,
        "",
    )
    cells = dk.read(next(tmp_path.glob("*_imputed.h5ad")))
    assert cells.n_obs > 350 and cells.obs["cellranger_cell"].mean() > 0.95 and cells.layers["dropout"].sum() > 0


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "dropkit", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | {"COLUMNS": "100"}, check=True)
    assert "batch" in done.stdout and "dropkit.cli" in done.stderr and "numpy" not in done.stderr


@pytest.mark.parametrize("name", [*TASKS, "batch", "lab", "simulate", "demo"])
def test_help_prints_option_text_literally(name, capsys):
    with pytest.raises(SystemExit, match="0"):
        main([name, "--help"])
    assert ("0.8% " in " ".join(capsys.readouterr().out.split())) == (name in ("clean", "batch"))
