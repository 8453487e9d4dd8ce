"""What each format version stored must go on opening. The files in v1/ and v2/ are never regenerated."""

import json
import shutil
from pathlib import Path

import anndata
import matplotlib.pyplot as plt
import pytest

import dropkit as dk
from dropkit.cohort.state import read_state
from dropkit.core.errors import FORMAT_VERSION
from dropkit.reports.notebook import execute_notebook
from dropkit.reports.report import write_report
from dropkit.steps import ambient, call, compare, doublets, impute, metrics, verdict
from dropkit.workflow.parameter_files import read_parameter_file

V1 = Path(__file__).with_name("v1")
V2 = Path(__file__).with_name("v2")


def test_version_1_result_opens_and_redraws():
    adata = dk.read(V1 / "result.h5ad")
    job = dk.Job(adata, task="compare")
    assert all(map(job.is_current, (metrics.STEP, call.STEP, compare.STEP, impute.STEP)))
    assert job.get_result(verdict.STEP).n_cells == adata.obs["is_cell"].sum() == 39
    for figure in (
        dk.pl.qc,
        dk.pl.calls,
        dk.pl.coefficients,
        dk.pl.upset,
        dk.pl.embedding,
        dk.pl.markers,
        dk.pl.checks,
    ):
        assert figure(adata).figure.axes[0].has_data()
    plt.close("all")


@pytest.mark.parametrize("task", ["compare", "clean"])
def test_version_1_result_gives_report_of_its_own_calls(task, tmp_path):
    job = dk.Job(dk.read(V1 / "result.h5ad"), tmp_path, task, impute=False)
    job.save(write_report)
    text = job.get_output_path(f"{task}.html").read_text()
    assert "dropkit 0.1.0" in text and "This left 39 cells" in text and "by the user's options" not in text


def test_version_1_parameters_give_stored_calls():
    adata = dk.read(V1 / "result.h5ad")
    stored = adata.obs["is_cell"].copy()
    del adata.uns["dropkit"]
    assert dk.Job(adata, **read_parameter_file(V1 / "params.yaml")).run()[0].n_cells == 39
    assert adata.obs["is_cell"].equals(stored)


def test_subset_of_format_1_result_is_not_current():
    assert not dk.Job(dk.read(V1 / "result.h5ad")[:200].copy()).is_current(call.STEP)


def test_notebook_copied_from_version_1_runs(raw_path, tmp_path):
    execute_notebook(V1 / "call_cells.ipynb", {"input_path": str(raw_path), "impute": True}, cwd=tmp_path)
    assert dk.read(tmp_path / "sample_imputed.h5ad").n_obs == 200


def test_version_1_batch_state_opens():
    assert read_state(V1)["status"] == "done"


def test_version_2_result_keeps_its_calls_counts_and_edits(tmp_path):
    stored = anndata.read_h5ad(V2 / "result.h5ad")
    expected = anndata.read_h5ad(V2 / "clean.h5ad")
    job = dk.Job(dk.read(V2 / "result.h5ad"), tmp_path, "clean")
    assert all(map(job.is_current, (metrics.STEP, call.STEP, doublets.STEP, ambient.STEP, compare.STEP)))
    job.save(write_report)
    for name in ("is_cell", "dropkick_score", "doublet_score", "is_doublet", "dropkit_cluster", "compare_cluster"):
        assert job.adata.obs[name].equals(stored.obs[name]), name
    assert job.cells.obs_names.equals(expected.obs_names) and (job.cells.X != expected.X).nnz == 0


def test_version_2_clean_cells_keep_raw_counts_when_cleaned_again():
    stored = anndata.read_h5ad(V2 / "clean.h5ad")
    cells = dk.clean(dk.read(V2 / "clean.h5ad"))
    assert (cells.X != stored.X).nnz == 0 and (cells.layers["counts"] != stored.layers["counts"]).nnz == 0


def test_version_2_parameters_give_stored_calls():
    stored = anndata.read_h5ad(V2 / "result.h5ad")
    adata = anndata.AnnData(stored.X, stored.obs[[]], stored.var[[]])
    dk.Job(adata, task="clean", **read_parameter_file(V2 / "params.yaml")).run()
    assert adata.obs["is_cell"].equals(stored.obs["is_cell"])


def test_notebook_copied_from_version_2_runs(raw_path, tmp_path):
    execute_notebook(V2 / "clean.ipynb", {"input_path": str(raw_path)}, cwd=tmp_path)
    assert dk.read(tmp_path / "sample_clean.h5ad").n_obs > 190


def test_version_2_summary_protects_its_manual_edits(tmp_path):
    shutil.copy(V2 / "summary.json", tmp_path / "tiny_summary.json")
    stored = anndata.read_h5ad(V2 / "result.h5ad")
    job = dk.Job(anndata.AnnData(stored.X, stored.obs[[]], stored.var[[]]), tmp_path, "clean", name="tiny")
    with pytest.raises(dk.InputError, match="manual edits"):
        job.save()
    assert read_state(V2)["status"] == "done"


def test_newer_version_gets_clear_message(tmp_path):
    adata = dk.read(V1 / "result.h5ad")
    adata.uns["dropkit"]["format_version"] = FORMAT_VERSION + 1
    dk.write(adata, tmp_path / "newer.h5ad")
    (tmp_path / "params.yaml").write_text(f"format_version: {FORMAT_VERSION + 1}\nnew_option: 1")
    (tmp_path / "state.json").write_text(json.dumps({"format_version": FORMAT_VERSION + 1}))
    for reader, name in ((dk.read, "newer.h5ad"), (read_parameter_file, "params.yaml"), (read_state, "")):
        with pytest.raises(dk.InputError, match="upgrade dropkit"):
            reader(tmp_path / name)


IMPUTATION_FIGURES = {
    "cell_pair",
    "gene_pair",
    "correlation",
    "pca",
    "mixture",
    "checks",
    "gene_correlation",
    "correlation_by_type",
    "imputed_gene",
}
COMPARISON_FIGURES = {"upset", "roc", "embedding", "markers", "programmes"}
# The figures of the steps that each file was not run through.
UNAVAILABLE_FIGURES = {
    "v1/result.h5ad": {"doublets", "ambient"},
    "v2/result.h5ad": IMPUTATION_FIGURES,
    "v2/clean.h5ad": COMPARISON_FIGURES,
}


@pytest.mark.parametrize("name", dk.pl.__all__)
@pytest.mark.parametrize("file", UNAVAILABLE_FIGURES)
def test_every_figure_draws_from_every_format(file, name):
    adata = anndata.read_h5ad(V1.parent / file)
    arguments = [adata, adata.var_names[20]] if name == "gene" else [adata]
    if name in UNAVAILABLE_FIGURES[file]:
        with pytest.raises(dk.InputError):
            getattr(dk.pl, name)(*arguments)
    else:
        ax = getattr(dk.pl, name)(*arguments).figure.axes[0]
        assert ax.has_data()
    plt.close("all")
