"""Saving never replaces options or results that the notebook has not loaded."""

import dropkit_widgets as views
import numpy as np
import pytest

import dropkit as dk
from dropkit.workflow.parameter_files import read_parameter_file
from tests.helpers import click_button, simulate_small_sample


def open_notebook(path, directory, task="run"):
    job = dk.Job(path, directory, task)
    job.load_saved_options()
    return job, views.save(job, live=True)


def drop_cells(job, count):
    calls = views.calls(job, live=True)
    calls.select(np.flatnonzero(job.adata.obs["is_cell"])[:count])
    click_button(calls, calls.drop_button)


@pytest.mark.parametrize(("directory_name", "name"), [("res 1", ""), (".", "liver")])
def test_save_does_not_replace_unloaded_edits(raw_path, tmp_path, directory_name, name):
    def open_at_location():
        job, view = open_notebook(raw_path, tmp_path)
        view.directory.value = str(tmp_path / directory_name)
        view.controls["name"].value = name
        view.wait()
        return job, view

    def count_saved_cells():
        return dk.read(tmp_path / directory_name / f"{name or 'sample'}_dropkick.h5ad").obs["is_cell"].sum()

    job, view = open_at_location()
    drop_cells(job, 20)
    click_button(view, view.save_button)
    job, view = open_at_location()
    assert "not loaded here" in view.written.value
    click_button(view, view.save_button)
    assert "manual edits" in view.status.error and count_saved_cells() == 180
    click_button(view, view.load_button)
    assert job.cells.n_obs == 180 and "Saved:" in view.written.value

    job, view = open_at_location()
    view.controls["overwrite"].value = True
    click_button(view, view.save_button)
    assert count_saved_cells() == 200


def test_open_asks_before_discarding_changes(raw_path, tmp_path):
    dk.write(simulate_small_sample(n_cells=120), tmp_path / "other.h5ad")
    job = dk.Job(raw_path, tmp_path)
    view = views.load(job, live=True)
    drop_cells(job, 20)
    view.path.value = str(tmp_path / "other.h5ad")
    click_button(view, view.open_button)
    assert "unsaved changes" in view.status.error and job.adata.obs["is_cell"].sum() == 180
    view.discard.value = True
    click_button(view, view.open_button)
    assert job.adata.obs["is_cell"].sum() == 120 and not view.discard.value


def test_qc_notebook_preserves_parameters_of_clean_result(raw_path, tmp_path):
    _, view = open_notebook(raw_path, tmp_path, "clean")
    click_button(view, view.save_button)
    before = (tmp_path / "sample_params.yaml").read_bytes()
    job, view = open_notebook(raw_path, tmp_path, "qc")
    job.set_options(min_genes=300)
    click_button(view, view.save_button)
    assert (tmp_path / "sample_params.yaml").read_bytes() == before
    assert read_parameter_file(tmp_path / "sample_qc_params.yaml")["min_genes"] == 300
    assert open_notebook(raw_path, tmp_path, "qc")[0].options.min_genes == 300


def test_run_does_not_replace_corrected_export(command, raw_path, tmp_path):
    flags = ["-o", tmp_path, "--export", "--no-report"]
    command("clean", raw_path, *flags)
    status, message = command("run", raw_path, *flags)
    assert status == 2 and "--overwrite" in message
    assert (dk.read(tmp_path / "sample_cells.h5").X != dk.read(tmp_path / "sample_clean.h5ad").X).nnz == 0


def test_overwritten_sample_does_not_inherit_saved_options(command, raw_path, tmp_path):
    job, view = open_notebook(raw_path, tmp_path / "out")
    job.set_options(max_mito=5)
    click_button(view, view.save_button)
    dk.write(simulate_small_sample(n_cells=120), other := tmp_path / "second/sample.h5ad")
    command("clean", other, "-o", tmp_path / "out", "--overwrite", "--no-report")
    job, _ = open_notebook(other, tmp_path / "out", "clean")
    assert job.options.max_mito is None and "another sample" in job.history.notes[0]


def test_deleted_file_is_not_listed_as_saved(raw_path, tmp_path):
    _, view = open_notebook(raw_path, tmp_path / "out")
    click_button(view, view.save_button)
    view.files[0].unlink()
    view.refresh()
    assert view.files == [] and "Saved:" not in view.written.value
