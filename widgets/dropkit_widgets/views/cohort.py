"""A cohort's progress and results."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import ipywidgets as w

from dropkit.cohort.overview import build_summary_table
from dropkit.cohort.run import Cohort
from dropkit.core.errors import InputError
from dropkit_widgets.parts.bridge import Bridge
from dropkit_widgets.parts.controls import CONTROL_STYLE, create_button, create_row
from dropkit_widgets.parts.runner import Runner, Status
from dropkit_widgets.parts.table import Table


class CohortView(w.VBox):
    """Runs only when asked, as a cohort can take hours."""

    def __init__(self, parameters: Mapping[str, Any]) -> None:
        self._parameters, self._runner, self._done_count = parameters, Runner(), -1
        self.cohort: Cohort | None = None
        help = "A table with sample and path columns, or a directory of matrices."
        self.sheet = w.Text(
            parameters["sheet"],
            description="Sheet",
            tooltip=help,
            placeholder="empty: a simulated cohort",
            **CONTROL_STYLE,
        )
        self.run_button = create_button("Run", "Run the samples that are missing or have changed.", self.run, True)
        self.status, self.table, self.figures, self.bridge = Status(), Table(self._open_result), w.HTML(), Bridge()
        self.opens = w.ToggleButtons(options=["Report", "Notebook"], description="A click opens the", **CONTROL_STYLE)
        index = create_button("Index", "Open the cohort's own page.", lambda: self._open_result(None))
        super().__init__(
            [
                create_row(self.sheet, self.run_button, index, self.opens),
                self.status,
                self.table,
                self.figures,
                self.bridge,
            ]
        )
        self.add_class("dropkit-cohort")
        if parameters["sheet"]:
            self.status.run_guarded(self._read_cohort)

    def run(self) -> None:
        self.run_button.disabled, self.status.message.value = True, ""
        self._runner.submit(self.status.run_guarded, self._run_cohort).add_done_callback(
            lambda _: setattr(self.run_button, "disabled", False)
        )

    def wait(self) -> None:
        self._runner.wait()

    def _read_cohort(self) -> Cohort:
        self.cohort = Cohort.from_parameters({**self._parameters, "sheet": self.sheet.value.strip()})
        self._show_table(self.cohort)
        return self.cohort

    def _run_cohort(self) -> None:
        self.bridge.set_parameters(sheet=self.sheet.value.strip())
        cohort = self._read_cohort()

        def report_progress(label: str, done: int, total: int) -> None:
            self.status.report_progress(f"{done} of {total} samples", done, total)
            if done != self._done_count:
                self._done_count = done
                self._show_table(cohort)

        cohort.run(report_progress)
        self._show_table(cohort)
        self.figures.value = cohort.render_html(Path.cwd(), with_table=False)

    def _show_table(self, cohort: Cohort) -> None:
        titles = {name: name.capitalize() for name in ("sample", "status", "verdict", "outlier", "message")}
        table = build_summary_table(cohort.list_results()).drop(columns=["n_barcodes", "median_genes"], errors="ignore")
        self.table.show(table.rename(columns=titles | cohort.task.get_summary_columns()))

    def _open_result(self, index: int | None) -> None:
        def open_file() -> None:
            cohort = self.cohort or self._read_cohort()
            path = cohort.output_dir / "index.html"
            if index is not None:
                result = cohort.list_results()[index]
                path = (
                    result.report_path
                    if self.opens.value == "Report" and result.status == "done"
                    else result.notebook_path
                )
            if not path.exists():
                raise InputError(f"There is no {path.name} yet. Press Run, and wait for it.")
            self.bridge.open_file(path)

        # A running cohort owns the status line.
        (Status() if self.run_button.disabled else self.status).run_guarded(open_file)
