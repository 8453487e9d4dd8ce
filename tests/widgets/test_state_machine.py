"""Random sequences of notebook actions, commands and file operations on two samples of the same name."""

import json
import tempfile
from contextlib import redirect_stdout
from functools import cache
from io import StringIO
from pathlib import Path

import dropkit_widgets as views
import numpy as np
from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule

import dropkit as dk
from dropkit.cli import main
from dropkit.steps import verdict
from dropkit.workflow.parameter_files import read_parameter_file
from tests.helpers import click_button, parse_page, simulate_small_sample

VALID_CHANGES = [
    ("qc", "min_genes", "60"),
    ("qc", "mito_genes", "MT-1 MT-2"),
    ("qc", "mito_genes", ""),
    ("calls", "score_cutoff", 0.9),
]
INVALID_CHANGES = [("qc", "mito_genes", "absent"), ("calls", "thresholds", "99999"), ("calls", "thresholds", "x")]
DIRECTORIES = st.sampled_from(["out", "out", "res 1"])
CALLING_TASKS = st.sampled_from(["run", "clean"])


@cache
def simulate_sample(n_cells):
    return simulate_small_sample(n_cells=n_cells, n_empty=500, n_genes=400, depth=1500, dying_share=0.2, seed=n_cells)


def list_edits(manual):
    return {(action, barcode) for action in ("keep", "drop") for barcode in (manual or {}).get(action, ())}


class Session(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.temporary_directory = tempfile.TemporaryDirectory()
        self.root = Path(self.temporary_directory.name)
        self.saved_edits = {}  # by directory: those that the user has saved, and has not asked to replace
        # Two samples with one name, as Cell Ranger's have, and a file without counts.
        self.paths = [self.root / name / "sample.h5ad" for name in "abc"]
        logged = simulate_sample(60).copy()
        logged.X = logged.X.log1p()
        for adata, path in zip((simulate_sample(60), simulate_sample(80), logged), self.paths):
            dk.write(adata, path)

    def teardown(self):
        self.temporary_directory.cleanup()

    @initialize(task=CALLING_TASKS, directory=DIRECTORIES)
    def save_first_edit(self, task, directory):
        self.open_notebook(0, task)
        self.mark_barcodes("drop", 0)
        self.save(directory, False)
        assert self.saved_edits[directory]

    @rule(index=st.integers(0, 1), task=CALLING_TASKS)
    def open_notebook(self, index, task):
        self.job = dk.Job(self.paths[index], self.root / "out", task)
        self.job.load_saved_options()
        self.seen_edits = list_edits(self.job.options.manual)
        names = ("findings", "load", "qc", "calls", "save")
        self.views = {name: getattr(views, name)(self.job, live=True) for name in names}
        self.calls = self.views["calls"]

    @rule(index=st.integers(0, 2), discard=st.booleans())
    def open_input(self, index, discard):
        before = self.job.input_path, self.job.options
        is_refused = index == 2 or (self.job.has_unsaved_changes() and not discard)
        self.views["load"].discard.value = discard
        self.views["load"].open_input(str(self.paths[index]))
        self.calls.wait()
        assert (
            (self.job.input_path, self.job.options) == before
            if is_refused
            else self.job.input_path == self.paths[index]
        )
        self.seen_edits |= list_edits(self.job.options.manual)

    @rule(change=st.sampled_from(VALID_CHANGES + INVALID_CHANGES))
    def set_control(self, change):
        before, (view, name, value) = self.job.options, change
        self.views[view].controls[name].value = value
        self.calls.wait()
        assert change not in INVALID_CHANGES or self.job.options == before

    @rule(text=st.sampled_from(["score", "absent", "MT-1"]))
    def set_color(self, text):
        self.calls.color.value = text
        self.calls.wait()

    @rule(action=st.sampled_from(["keep", "drop"]), start=st.integers(0, 400))
    def mark_barcodes(self, action, start):
        self.calls.select(np.arange(start, start + 100))
        click_button(self.calls, getattr(self.calls, f"{action}_button"))
        assert (self.job.adata.obs["is_cell"].iloc[self.calls.selection] == (action == "keep")).all()
        self.seen_edits |= list_edits(self.job.options.manual)

    @rule()
    def undo_and_redo(self):
        before, can_undo = self.job.options, bool(self.calls.group.edits.past)
        click_button(self.calls, self.calls.undo_button)
        assert (self.job.options != before) == can_undo
        if can_undo:
            click_button(self.calls, self.calls.redo_button)
            assert self.job.options == before
            click_button(self.calls, self.calls.undo_button)

    @rule(caller=st.sampled_from(["dropkit", "cellranger2"]))
    def adopt_caller(self, caller):
        self.calls.change_options(adopt=caller)
        self.calls.wait()

    @rule(directory=DIRECTORIES, overwrite=st.sampled_from([False, False, True]))
    def save(self, directory, overwrite):
        view = self.views["save"]
        view.directory.value = str(self.root / directory)
        view.controls["overwrite"].value = overwrite
        click_button(view, view.save_button)
        assert "unexpected" not in view.status.error and not (overwrite and view.status.error)
        if not view.status.error:
            assert view.files and all(file.exists() for file in view.files)
            saved = dk.read(self.root / directory / "sample_dropkick.h5ad")
            assert saved.obs["is_cell"].equals(self.job.adata.obs["is_cell"])
            unseen = set() if overwrite else self.saved_edits.get(directory, set()) - self.seen_edits
            self.saved_edits[directory] = unseen | list_edits(self.job.options.manual)

    @rule()
    def save_to_unwritable_directory(self):
        view, before = self.views["save"], self.job.output_dir
        view.directory.value = str(self.job.input_path / "not a directory")
        click_button(view, view.save_button)
        assert view.status.error and self.job.output_dir == before

    @rule(index=st.integers(0, 1), directory=DIRECTORIES)
    def save_qc_notebook(self, index, directory):
        job = dk.Job(self.paths[index], self.root / directory, "qc", min_genes=70)
        view = views.save(job, live=True)
        click_button(view, view.save_button)
        assert "unexpected" not in view.status.error

    @rule(
        task=st.sampled_from(["qc", "run", "clean"]),
        index=st.integers(0, 1),
        directory=DIRECTORIES,
        flags=st.sampled_from(["", "--export", "--max-mito 8", "--overwrite"]),
    )
    def run_command(self, task, index, directory, flags):
        flags = [] if (task, flags) == ("qc", "--export") else flags.split()
        with redirect_stdout(StringIO()) as output:
            status = main([task, str(self.paths[index]), "-o", str(self.root / directory), *flags])
        assert status in (0, 2)
        if "--overwrite" in flags:
            self.saved_edits.pop(directory, None)
        if status == 0 and task == "clean":
            assert f"{dk.read(self.root / directory / 'sample_clean.h5ad').n_obs} clean cells" in output.getvalue()

    @rule(directory=DIRECTORIES)
    def delete_export(self, directory):
        (self.root / directory / "sample_cells.h5").unlink(missing_ok=True)

    @invariant()
    def check_views_match_fresh_run(self):
        obs = self.job.adata.obs
        cell_count = obs["is_cell"].sum()
        assert f"<b>{cell_count}</b>cells" in self.calls.figures.value
        headline = (
            f"{self.job.cells.n_obs} clean cells" if self.job.task.name == "clean" else f"{cell_count} cells among"
        )
        assert headline in self.views["findings"].summary.value
        assert self.job.get_result(verdict.STEP).figures["n_dying"] == (obs["call_reason"] == "dying").sum()
        fresh = dk.Job(self.job.input_path, task=self.job.task.name, **self.job.options.to_dict())
        fresh.run()
        assert fresh.adata.obs[obs.columns].equals(obs)

    @invariant()
    def check_no_saved_edit_is_lost(self):
        for directory, edits in self.saved_edits.items():
            is_cell = dk.read(self.root / directory / "sample_dropkick.h5ad").obs["is_cell"]
            assert all(is_cell[barcode] == (action == "keep") for action, barcode in edits)
            files = (self.root / directory).glob("*_params.yaml")
            assert edits <= set().union(*(list_edits(read_parameter_file(file).get("manual")) for file in files))

    @invariant()
    def check_reported_counts_match_saved_files(self):
        for path in self.root.glob("*/sample_summary.json"):
            summary, directory = json.loads(path.read_text()), path.parent
            if (directory / "sample_dropkick.h5ad").exists():
                cell_count = dk.read(directory / "sample_dropkick.h5ad").obs["is_cell"].sum()
                assert summary["n_cells"] == cell_count
                if (directory / "sample_report.html").exists():
                    assert f"{cell_count} cells among" in parse_page(directory / "sample_report.html").get_text()
            if (directory / "sample_clean.h5ad").exists():
                clean_count = dk.read(directory / "sample_clean.h5ad").n_obs
                assert f"{clean_count} clean cells" in parse_page(directory / "sample_clean.html").get_text()
                assert summary.get("n_clean", clean_count) == clean_count


TestSession = Session.TestCase
TestSession.settings = settings(max_examples=6, stateful_step_count=14, phases=[Phase.generate])
