"""The live form of any declared view: its controls, and a widget for each of its parts."""

from collections.abc import Callable
from dataclasses import replace
from html import escape
from itertools import groupby
from typing import Any

import ipywidgets as w
import numpy as np
import pandas as pd

from dropkit.charts.chart import Chart, Layer
from dropkit.charts.palette import PINK
from dropkit.core.errors import InputError
from dropkit.core.sparse import Array
from dropkit.core.summary import render_block
from dropkit.reports.sections import render_skip_reason
from dropkit.workflow.call_summary import get_sample_id, render_call_summary
from dropkit.workflow.job import Job
from dropkit.workflow.manual_edits import ManualEdits, mark_barcodes
from dropkit.workflow.tasks import find_view
from dropkit_widgets.parts.controls import create_button, create_hint, create_row, create_view_control
from dropkit_widgets.parts.edits import EditHistory
from dropkit_widgets.parts.plot import Plot
from dropkit_widgets.parts.table import Table
from dropkit_widgets.parts.view import View

type EditOperation = Callable[[EditHistory, ManualEdits], tuple[EditHistory, ManualEdits]]


class StepView(View):
    """Each view option's control, and each part's widget, is an attribute of that name."""

    help = "Drag to zoom, and double-click to zoom out."

    def __init__(self, job: Job, name: str) -> None:
        self.step, self.declaration = find_view(name)
        self.selection: Array = np.zeros(0, dtype=int)  # rows of the AnnData
        self.view_controls: dict[str, Any] = {}
        self.parts: dict[str, Any] = {}
        self._drawn_key = ""
        self._drawn_names: list[str] = []
        super().__init__(job, name)

    def __getattr__(self, name: str) -> Any:
        for group in ("view_controls", "parts"):
            if name in self.__dict__.get(group, ()):
                return self.__dict__[group][name]
        raise AttributeError(name)

    def build_widgets(self) -> tuple[list[Any], list[Any]]:
        controls = self.create_extra_controls()
        controls += [self.bind_control(name) for name in self.declaration.controls if name not in self.controls]
        if self.step.is_slow:
            self.run_button = create_button(
                self.step.run_button_label, "Run with these options.", lambda: self.submit_action(self._run_step), True
            )
            controls.append(self.run_button)
        for name, spec in self.declaration.view_options.items():
            self.view_controls[name] = control = create_view_control(name, spec)
            control.value = spec.default
            control.observe(lambda _: self.submit_action(is_local=True), "value")
        self.note, self._body = w.HTML(), w.VBox()
        self._buttons = create_row(*self._create_edit_buttons()) if self.declaration.selectable_chart else create_row()
        return [create_row(*controls), create_row(*self.view_controls.values(), self.note)], [self._body]

    def create_extra_controls(self) -> list[Any]:
        """Return controls in addition to those of the declared options."""
        return []

    def get_event_handlers(self, part: str) -> dict[str, Callable[..., None]]:
        """Return the mouse handlers of `part`, as keywords of its `Plot` or `Table`."""
        return {"on_lasso": self.select} if part == self.declaration.selectable_chart else {}

    def _get_drag_handler(self, part: Any) -> dict[str, Callable[..., None]]:
        """Dragging a rule that is named after one of the view's options sets that option."""

        def handle_drag(name: str, value: float) -> None:
            spec = self.step.get_flat_specs()[name]
            self.change_options(**{name: float(np.clip(round(value, 2), spec.min_value, spec.max_value))})

        has_rule = isinstance(part, Chart) and any(layer.drag in self.declaration.controls for layer in part.layers)
        return {"on_drag": handle_drag} if has_rule else {}

    def start(self) -> None:
        if self.step.is_slow and self.job.is_enabled(self.step):
            self.perform_action(self._run_step, is_local=True)
        else:
            self.refresh()

    def reset(self) -> None:
        self.selection = self.selection[:0]
        super().reset()

    def _run_step(self) -> None:
        if self.step.enabling_option:
            self.job.set_options(**{self.step.enabling_option: True})
        self.job.get_result(self.step)

    def compute_results(self) -> None:
        self.job.update_results()

    def is_stale(self) -> bool:
        return bool(self.job.get_skip_reason(self.step)) or not self.job.is_current(self.step)

    def draw_results(self) -> None:
        if self.is_stale():
            reason = self.job.get_skip_reason(self.step) if self.job.is_enabled(self.step) else ""
            self.selection = self.selection[:0]
            self.note.value = reason and render_skip_reason(reason)
            return
        workspace = self.job.get_workspace(self.step)
        if self.step.is_slow and self._drawn_key != (key := self.step.read_record(workspace.adata)["key"]):
            self._drawn_key, self.selection = key, self.selection[:0]  # it refers to the previous result
        view_state = {name: control.value.strip() for name, control in self.view_controls.items()}
        try:
            parts = self.declaration.build_parts(workspace, view_state | {"selection": self.selection})
            self.note.value = ""
        except InputError as error:
            view_state |= {
                name: spec.default for name, spec in self.declaration.view_options.items() if not spec.choices
            }
            parts = self.declaration.build_parts(workspace, view_state | {"selection": self.selection})
            self.note.value = render_block(f'<p class="notice">{escape(str(error))}</p>')
        if chart_name := self.declaration.selectable_chart:
            selected_count = len(self.selection)
            parts[chart_name] = self._highlight_selection(parts[chart_name])
            if len(self.selection) < selected_count:
                return self.draw_results()
            parts = {"figures": render_call_summary(workspace.adata, self.selection), **parts}
        self._show_parts({name: part for name, part in parts.items() if part is not None})

    def _highlight_selection(self, chart: Chart) -> Chart:
        """Add a layer for the selection, and deselect the barcodes that `chart` no longer contains."""
        if len(self.selection) == 0:
            return chart
        layers = [layer for layer in chart.layers if layer.kind == "points" and layer.ids is not None]
        ids, x, y = (np.concatenate([[], *(getattr(layer, name) for layer in layers)]) for name in ("ids", "x", "y"))
        is_selected = np.isin(ids.astype(int), self.selection)
        self.selection = np.unique(ids[is_selected]).astype(int)
        highlight = Layer("points", x[is_selected], y[is_selected], PINK, "Selected", size=7)
        return replace(chart, layers=[highlight, *chart.layers])

    def _show_parts(self, parts: dict[str, Any]) -> None:
        for name, part in parts.items():
            if name not in self.parts:
                widget_type = Plot if isinstance(part, Chart) else Table if isinstance(part, pd.DataFrame) else w.HTML
                self.parts[name] = widget_type(**self._get_drag_handler(part) | self.get_event_handlers(name))
            if isinstance(part, str):
                self.parts[name].value = render_block(part)
            else:
                self.parts[name].show(part)
        if list(parts) == self._drawn_names:
            return
        self._drawn_names = list(parts)
        children: list[Any] = []
        for is_plot, names in groupby(parts, lambda name: isinstance(parts[name], Chart)):
            widgets = [self.parts[name] for name in names]
            if is_plot:
                # Rows are reused. Otherwise their plots would be recreated whenever another part is added or removed.
                self.parts.setdefault(key := f"row of {widgets[0].model_id}", create_row()).children = widgets
                widgets = [self.parts[key]]
                if self._buttons not in children:
                    widgets += [self.parts.setdefault("hint", create_hint(self.help)), self._buttons]
            children += widgets
        self._body.children = children

    def select(self, rows: Array) -> None:
        self.submit_action(lambda: setattr(self, "selection", rows), is_local=True)

    def _create_edit_buttons(self) -> list[Any]:
        def create_edit_button(label: str, help: str, operation: EditOperation) -> w.Button:
            def apply_operation() -> None:
                self.group.edits, manual = operation(self.group.edits, self.job.options.manual)
                self.job.set_options(manual=manual)

            return create_button(label, help, lambda: self.submit_action(apply_operation))

        def build_marking(action: str) -> EditOperation:
            return lambda edits, current: edits.apply(current, self._mark_selection(current, action))

        self.keep_button = create_edit_button("Keep", "Keep the selected barcodes as cells.", build_marking("keep"))
        self.drop_button = create_edit_button("Drop", "Exclude the selected barcodes.", build_marking("drop"))
        self.undo_button = create_edit_button("Undo", "Revert the last edit.", EditHistory.undo)
        self.redo_button = create_edit_button("Redo", "Repeat the edit that Undo reverted.", EditHistory.redo)
        self.clear_button = create_edit_button(
            "Clear edits", "Revert all edits, saved ones too.", lambda edits, current: edits.apply(current, None)
        )
        deselect = create_button("Deselect", "Clear the selection.", lambda: self.select(self.selection[:0]))
        return [self.keep_button, self.drop_button, self.undo_button, self.redo_button, self.clear_button, deselect]

    def _mark_selection(self, manual: ManualEdits, action: str) -> ManualEdits:
        if len(self.selection) == 0:
            raise InputError("Nothing is selected. Select some barcodes first.")
        adata = self.job.adata
        return mark_barcodes(manual, get_sample_id(adata), adata.obs_names[self.selection], action)

    def sync_controls(self) -> None:
        super().sync_controls()
        if self.declaration.selectable_chart:
            self.keep_button.disabled = self.drop_button.disabled = len(self.selection) == 0
            self.undo_button.disabled = not self.group.edits.past
            self.redo_button.disabled = not self.group.edits.future
            self.clear_button.disabled = not self.job.options.manual
