"""The base of all live views: controls bound to a job's options, and redrawing when any view changes them."""

import threading
from collections.abc import Callable
from typing import Any
from weakref import WeakKeyDictionary

import ipywidgets as w

from dropkit.core.summary import render_block
from dropkit.workflow.job import Job
from dropkit.workflow.job_options import get_all_specs
from dropkit_widgets.parts.controls import create_control, read_control, write_control
from dropkit_widgets.parts.edits import EditHistory
from dropkit_widgets.parts.runner import Runner, Status

_STALE_NOTICE = render_block('<p class="notice">These results no longer match the controls.</p>')


class ViewGroup:
    """The views of one job, with their thread and their history of manual edits."""

    def __init__(self) -> None:
        self.views: list[View] = []
        self.runner = Runner()
        self.edits = EditHistory()


_GROUPS: WeakKeyDictionary[Job, ViewGroup] = WeakKeyDictionary()


class View(w.VBox):
    """`controls[name].value` reads and sets an option, and `wait()` returns once the view is up to date."""

    def __init__(self, job: Job, name: str) -> None:
        self.job = job
        self.group = _GROUPS.setdefault(job, ViewGroup())
        self.controls: dict[str, Any] = {}
        self.status = Status()
        self.stale_notice = w.HTML()
        self.results = w.VBox()
        self._has_results = False
        self._pending: dict[str, Any] = {}
        self._lock = threading.Lock()
        self._thread_state = threading.local()
        super().__init__()
        header, self.results.children = self.build_widgets()
        self.children = [*header, self.status, self.stale_notice, self.results]
        self.add_class(f"dropkit-{name}")
        # The first result is computed in the cell, so that the cells after it can use it.
        self.wait()
        self.group.views = [*(view for view in self.group.views if view.comm), self]
        with job.begin_operation():
            self.start()
            self._refresh_others()

    def build_widgets(self) -> tuple[list[Any], list[Any]]:
        """Return the widgets above the status line, and those that show results."""
        raise NotImplementedError

    def compute_results(self) -> None:
        """Bring the quick steps that the view shows up to date."""

    def draw_results(self) -> None:
        raise NotImplementedError

    def start(self) -> None:
        self.refresh()

    def reset(self) -> None:
        """Start again, after the job's input has changed."""
        self._has_results = False
        self.start()

    def is_stale(self) -> bool:
        """Test whether a slow step is waiting for its button."""
        return False

    def wait(self) -> None:
        self.group.runner.wait()

    def bind_control(self, name: str, widget: Any = None) -> Any:
        """Return a control bound to the option `name`: `widget`, or one made from the option's declaration."""
        spec = get_all_specs()[name]
        self.controls[name] = widget = widget or create_control(name, spec)
        write_control(widget, spec, self.to_control_units(name, getattr(self.job.options, name)))
        widget.observe(
            lambda _: self.change_options(**{name: self.to_option_units(name, read_control(widget, spec))}), "value"
        )
        return widget

    def to_control_units(self, name: str, value: Any) -> Any:
        return value

    def to_option_units(self, name: str, value: Any) -> Any:
        return value

    def change_options(self, **changes: Any) -> None:
        """Queue option changes. Those that accumulate while a slider moves are coalesced."""
        if not getattr(self._thread_state, "is_syncing", False):
            with self._lock:
                self._pending |= changes
            self.group.runner.submit(self._apply_pending)

    def _apply_pending(self) -> None:
        with self._lock:
            changes, self._pending = self._pending, {}
        if changes:
            self.perform_action(lambda: self.job.set_options(**changes))

    def submit_action(self, action: Callable[[], object] = lambda: None, *, is_local: bool = False) -> None:
        """Run `action` on the job's thread and redraw. `is_local` means that it cannot affect the other views."""
        self.group.runner.submit(self.perform_action, action, is_local)

    def perform_action(self, action: Callable[[], object], is_local: bool = False) -> None:
        """Run `action`, and roll the options back if it fails, so that the view keeps showing what is stored."""
        options, edits = self.job.options, self.group.edits
        with self.job.begin_operation():
            if self.status.run_guarded(action, self.compute_results):
                self.status.run_guarded(self.draw_results)
                self._update_state()
            else:
                self.job.options, self.group.edits = options, edits
                self._mark_stale(True)
            if not is_local and not self._pending:
                self._refresh_others()

    def refresh(self) -> None:
        with self.job.begin_operation():
            self.status.run_guarded(self.compute_results, self.draw_results)
            self._update_state()

    def _refresh_others(self) -> None:
        for view in self.group.views:
            if view is not self and view.comm and not self._pending:
                view.refresh()

    def _update_state(self) -> None:
        self._thread_state.is_syncing = True
        try:
            if not self._pending:  # otherwise a slider would jump back while it is dragged
                self.sync_controls()
        finally:
            self._thread_state.is_syncing = False
        self._mark_stale(bool(self.status.error) or self.is_stale())

    def sync_controls(self) -> None:
        specs = get_all_specs()
        for name, widget in self.controls.items():
            write_control(widget, specs[name], self.to_control_units(name, getattr(self.job.options, name)))

    def _mark_stale(self, is_stale: bool) -> None:
        self._has_results = self._has_results or not is_stale
        self.stale_notice.value = _STALE_NOTICE if is_stale and self._has_results else ""
        self.results.layout.display = None if self._has_results else "none"
