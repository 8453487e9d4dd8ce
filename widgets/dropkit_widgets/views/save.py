"""Write the results, the report and the options."""

from html import escape
from pathlib import Path
from typing import Any

import ipywidgets as w

from dropkit.core.summary import render_block, render_list
from dropkit.reports import repeat
from dropkit.reports.report import write_report
from dropkit.workflow.saved_options import explain_unloaded_options, get_parameter_path
from dropkit_widgets.parts.bridge import Bridge
from dropkit_widgets.parts.controls import CONTROL_STYLE, create_button, create_hint, create_row
from dropkit_widgets.parts.view import View

_REPEAT_HINT = (
    "To repeat this, click either text to select it, and copy it. The command needs the saved parameter file."
)


def _render_notice(text: str) -> str:
    return render_block(f'<p class="notice">{escape(text)}</p>')


class SaveView(View):
    def build_widgets(self) -> tuple[list[Any], list[Any]]:
        self.files: list[Path] = []
        self.directory = w.Text(
            str(self.job.output_dir), description="Directory", tooltip="The output directory.", **CONTROL_STYLE
        )
        self.directory.observe(lambda _: self.submit_action(is_local=True), "value")
        self.save_button = create_button(
            "Save",
            "Write the results, the report and the parameter file.",
            lambda: self.submit_action(self._save),
            True,
        )
        self.load_button = create_button(
            "Load saved", "Replace the options here with the saved ones.", lambda: self.submit_action(self._load_saved)
        )
        self.written, self.repeat, self.bridge = w.HTML(), w.HTML(), Bridge()
        names = [name for name in ("name", "export", "overwrite") if name in self.job.task.get_specs()]
        header = create_row(self.directory, *map(self.bind_control, names), self.save_button, self.load_button)
        return [header, self.bridge], [self.written, create_hint(_REPEAT_HINT), self.repeat]

    def _get_directory(self) -> Path:
        return Path(self.directory.value.strip() or ".").expanduser()

    def _save(self) -> None:
        job = self.job
        previous_directory, job.output_dir = job.output_dir, self._get_directory()
        try:
            job.save(write_report, with_parameters=True)
        except BaseException:
            job.output_dir = previous_directory
            raise
        job.set_options(overwrite=False)  # the permission covers one save
        self._store_location()

    def _load_saved(self) -> None:
        self.job.output_dir = self._get_directory()
        manual = self.job.options.manual
        self.job.load_saved_options()
        self.group.edits, _ = self.group.edits.apply(manual, self.job.options.manual)
        self._store_location()

    def _store_location(self) -> None:
        self.bridge.set_parameters(output_dir=self.directory.value.strip() or ".", name=self.job.options.name)

    def draw_results(self) -> None:
        job = self.job
        outputs = job.get_outputs(self._get_directory())
        entry = outputs.read_own_summary().get("tasks", {}).get(job.task.name, {})
        files = [*map(outputs.directory.joinpath, entry.get("files", ())), get_parameter_path(outputs, job.task)]
        conflict = explain_unloaded_options(outputs, job.task, job.options, job.history)
        is_saved = entry.get("options") == job.options.get_changed(job.task) and all(map(Path.exists, files))
        self.files = files if is_saved and not conflict else []
        self.load_button.layout.display = None if conflict else "none"
        if conflict:
            self.written.value = _render_notice(f"{conflict} Load them, or tick Overwrite to replace them.")
        elif is_saved:
            self.written.value = render_block("<p>Saved:</p>", render_list(map(str, self.files)))
        else:
            self.written.value = _render_notice("There are unsaved changes." if entry else "Not saved yet.")
        texts = [repeat.format_python_call(job), *([repeat.format_command(job)] if job.input_path else [])]
        self.repeat.value = render_block(*(f'<pre class="copy">{escape(text)}</pre>' for text in texts))
