"""Choose a file or the demo."""

import os
from pathlib import Path
from typing import Any

import ipywidgets as w

from dropkit.core.errors import InputError
from dropkit.io.paths import MATRIX_SUFFIXES, get_distinctive_name, get_format_suffix, get_sample_name
from dropkit.reports import sections
from dropkit.workflow.job import Job
from dropkit.workflow.job_options import get_all_specs
from dropkit_widgets.parts.bridge import Bridge
from dropkit_widgets.parts.controls import CONTROL_STYLE, create_button, create_control, create_row, read_control
from dropkit_widgets.parts.edits import EditHistory
from dropkit_widgets.parts.view import View


class LoadView(View):
    def build_widgets(self) -> tuple[list[Any], list[Any]]:
        self._task, self.about, self.bridge = self.job.task, w.HTML(), Bridge()
        help = "An .h5ad, 10x .h5, matrix directory or table. Type its path, or pick it from the list."
        self.path = w.Text(
            str(self.job.input_path or ""),
            description="File",
            tooltip=help,
            layout={"width": "min(100%, 640px)"},
            **CONTROL_STYLE,
        )
        self.files = w.Select(
            tooltip="Click a directory to enter it, or a matrix to choose it.",
            rows=5,
            layout={"width": "min(100%, 640px)"},
        )
        self._list_directory(self.job.input_path.parent if self.job.input_path else Path())
        self.files.observe(self._handle_pick, "value")
        specs = get_all_specs()
        self.reading = {name: create_control(name, specs[name]) for name in ("genes_in", "layer")}
        self.open_button = create_button(
            "Open", "Read this file, and redo the views on it.", lambda: self.open_input(self.path.value.strip()), True
        )
        self.demo_button = create_button("Use the demo", "Switch to simulated data.", lambda: self.open_input(""))
        self.discard = w.Checkbox(
            description="Discard unsaved changes",
            tooltip="Open the file without saving this sample's options and edits.",
            indent=False,
            layout={"width": "auto", "display": "none"},
        )
        return [
            self.path,
            self.files,
            create_row(self.open_button, self.demo_button, self.discard, *self.reading.values()),
            self.bridge,
        ], [self.about]

    def _list_directory(self, directory: Path) -> None:
        items = sorted(directory.iterdir()) if os.access(directory, os.R_OK | os.X_OK) else []
        items = [item for item in items if not item.name.startswith(".")]
        options = [("../", directory / ".."), *((f"{item.name}/", item) for item in items if item.is_dir())]
        options += [
            (item.name, item) for item in items if get_format_suffix(item) in MATRIX_SUFFIXES and item.is_file()
        ]
        self.files.index = None
        self.files.options = options

    def _handle_pick(self, change: dict[str, Any]) -> None:
        if change["new"] is not None:
            self.path.value = os.path.normpath(change["new"])
            if change["new"].is_dir():
                self._list_directory(Path(self.path.value))

    def open_input(self, path: str) -> None:
        """Switch to the file `path`, or to the demo if it is empty. On any error the current input stays."""
        self.submit_action(lambda: self._replace_job(path))

    def _replace_job(self, path: str) -> None:
        if self.job.has_unsaved_changes() and not self.discard.value:
            self.discard.layout.display = None
            raise InputError("This sample has unsaved changes. Save them first, or tick 'Discard unsaved changes'.")
        specs = get_all_specs()
        reading = {name: read_control(control, specs[name]) for name, control in self.reading.items()}
        name = get_distinctive_name(path) if path and get_distinctive_name(path) != get_sample_name(path) else None
        # Each sample starts from the defaults: options for one, such as mouse gene names, are wrong for the next.
        job = Job(
            path or None, self.job.output_dir, self._task.name, name=name, n_jobs=self.job.options.n_jobs, **reading
        )
        job.load_saved_options()
        with job.begin_operation():  # an unusable file must raise before the current job is replaced
            job.update_results()
            job.get_outputs()
        defaults = {option: specs[option].default for option in self.job.options.get_changed(self._task)}
        self.job.replace_with(job)
        self.group.edits = EditHistory()
        self.discard.value, self.discard.layout.display = False, "none"
        self.bridge.set_parameters(**defaults | reading | {"input_path": path, "name": name})
        self.draw_results()
        with self.job.begin_operation():
            for view in self.group.views:
                if view is not self:
                    view.reset()

    def draw_results(self) -> None:
        self.about.value = sections.render_input(self.job)
