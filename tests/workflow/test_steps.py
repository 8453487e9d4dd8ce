"""A new step is one declaration, from which all of its interfaces derive."""

import json
from dataclasses import dataclass

import dropkit_widgets as views
import numpy as np
import pytest

import dropkit as dk
from dropkit.cohort.overview import SampleResult, build_summary_table
from dropkit.cohort.sheet import Entry
from dropkit.core.counts import get_cell_mask
from dropkit.core.option_spec import option
from dropkit.core.options import StepOptions
from dropkit.engine.step import Exclusion, Step, StepOutput
from dropkit.reports.templates import build_notebook_cells
from dropkit.steps import call, impute, verdict
from dropkit.workflow import tasks
from tests.helpers import parse_page


@dataclass(frozen=True, kw_only=True)
class ToyOptions(StepOptions):
    """Which cells are large."""

    threshold: float = option(3000.0, float, "Counts from which a cell is large.")


def find_large_cells(workspace, options):
    relative_sizes = workspace.get_counts().totals / options.threshold
    is_large = (relative_sizes >= 1) & get_cell_mask(workspace.adata)
    obs = {"relative_size": relative_sizes, "is_large": is_large}
    return StepOutput({"headline": f"{is_large.sum()} large cells"}, obs)


TOY_STEP = Step(
    name="toy",
    options=ToyOptions,
    requires=("obs/is_cell",),
    run=find_large_cells,
    exclusions=(Exclusion("large", "Large", "as oversized", lambda obs: obs["is_large"]),),
    describe_methods=lambda adata: "Oversized cells were detected by their total counts.",
)


@pytest.fixture
def register_toy_step(monkeypatch):
    registry = tasks.REGISTRY.copy()
    registry.insert([step for step, _ in registry].index(verdict.STEP), (TOY_STEP, ("clean",)))
    monkeypatch.setattr(tasks, "REGISTRY", registry)


def test_toy_step_reaches_every_interface(register_toy_step, command, raw, raw_path, tmp_path):
    large_count = int((raw.X.sum(axis=1) >= 4000).sum())
    flags = ["--toy-threshold", 4000, "--threshold", 0.9, "--skip", "doublets"]
    assert large_count > 10 and command("clean", raw_path, "-o", tmp_path, *flags) == (0, "")
    assert dk.read(tmp_path / "sample_clean.h5ad").n_obs == 200 - large_count

    page = parse_page(tmp_path / "sample_clean.html")
    text = page.get_text()
    assert f"{large_count} large cells" in text and "Which cells are large." in text
    assert page.find("td", string="Large").find_next("td").text == f"-{large_count}"  # the filter summary
    assert "Oversized cells were detected" in text and f"{large_count} as oversized" in text  # Methods
    umap = dk.pl.cell_map(dk.read(tmp_path / "sample_dropkick.h5ad"))
    assert f"Large ({large_count})" in [label.get_text() for label in umap.get_legend().get_texts()]

    sources = [source for _, source in build_notebook_cells("clean")]
    assert "toy_threshold = 3000.0" in sources[1] and 'views.show(job, "toy")' in sources
    summary = json.loads((tmp_path / "sample_summary.json").read_text())
    row = SampleResult(Entry("sample", raw_path, {}), tmp_path, "done", "", summary, tasks.TASKS["clean"])
    assert build_summary_table([row])["n_large"].tolist() == [large_count]

    view = views.show(raw, "toy", live=True)
    view.controls["toy_threshold"].value = 4000
    view.wait()
    assert f"{large_count} large cells" in view.summary.value and view.relative_size.chart.layers


def test_job_options_override_stored_options(raw):
    dk.qc(raw, min_genes=30)
    job = dk.Job(raw, max_mito=5)
    assert job.run()[0].n_cells < 200 and (job.options.min_genes, job.options.max_mito) == (30, 5)


def test_subset_or_edited_matrix_is_recomputed(called):
    part = called[:1000].copy()
    assert dk.Job(part).run()[0].n_cells == part.obs["true_cell"].sum() < 200
    job = dk.Job(called)
    called.X.data[: called.X.indptr[500]] = 1
    assert not job.is_current(call.STEP)


def test_edited_column_or_file_invalidates_result(cells, raw, tmp_path):
    job = dk.Job(cells, task="impute", labels="true_type")
    job.run()
    cells.obs["true_type"] = np.roll(cells.obs["true_type"], 1)
    assert not job.is_current(impute.STEP)
    job = dk.Job(raw, imports=f"mine={tmp_path / 'my cells.txt'}", adopt="mine")
    for n in (5, 9):
        (tmp_path / "my cells.txt").write_text("\n".join(raw.obs_names[:n]))
        assert job.run()[0].n_cells == n


def test_stale_results_are_recomputed_or_removed(called):
    dk.impute(called)
    dk.qc(called, max_mito=5)
    assert called.obs["pct_counts_mito"][called.obs["is_cell"]].max() <= 5 and "imputed" not in called.layers


def test_failed_step_rolls_back(called):
    before = called.obs.copy()
    with pytest.raises(dk.InputError, match="no numeric metric"):
        dk.call_cells(called, n_ambient=3, metrics="absent")
    assert called.obs.equals(before) and dk.Job(called).is_current(call.STEP)


def test_existing_mito_column_is_preserved(raw):
    raw.var["mito"] = "mine"
    for _ in range(2):
        dk.qc(raw)
        assert set(raw.var["mito"]) == {"mine"} and raw.var["dropkit_mito"].sum() == 13
