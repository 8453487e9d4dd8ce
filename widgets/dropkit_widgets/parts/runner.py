"""Work off the kernel's thread, so that the page stays alive and a Stop button can be heard."""

import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from html import escape

import ipywidgets as w

from dropkit.core.errors import InputError, NotebookError
from dropkit.core.parallel import progress_callback
from dropkit.core.summary import render_block
from dropkit_widgets.parts.controls import create_button, create_row


class CancelledError(Exception):
    """The user pressed Stop."""


class Status(w.VBox):
    """A view's progress bar, Stop button and error sentence."""

    def __init__(self) -> None:
        self.bar = w.FloatProgress(max=1, style={"description_width": "initial"}, layout={"width": "380px"})
        self.stop_button = create_button("Stop", "Stop this work, and keep the last result.", self.stop)
        self.progress, self.message = create_row(self.bar, self.stop_button), w.HTML()
        self.progress.layout.display = "none"
        self.error, self._is_cancelled, self._last_report_time = "", False, 0.0
        super().__init__([self.progress, self.message])

    def stop(self) -> None:
        self._is_cancelled = True

    def report_progress(self, label: str, done: int, total: int) -> None:
        if self._is_cancelled:
            raise CancelledError
        if time.monotonic() - self._last_report_time > 0.25:  # quick work shows no bar, or the page would jump
            self._last_report_time, self.progress.layout.display = time.monotonic(), None
            self.bar.description = label or self.bar.description or "Working"
            self.bar.value = done / total if label else self.bar.value

    def run_guarded(self, *actions: Callable[[], object]) -> bool:
        """Do the work under this bar. Whatever goes wrong becomes a sentence."""
        self._is_cancelled, self._last_report_time, token = (
            False,
            time.monotonic(),
            progress_callback.set(self.report_progress),
        )
        try:
            for action in actions:
                action()
        except CancelledError:
            self.error = "Stopped. The last result is kept."
        except (InputError, NotebookError, OSError) as error:
            self.error = str(error)
        except MemoryError:
            self.error = "There is not enough memory for this. Close other notebooks, or use the command line."
        except Exception as error:
            self.error = f"dropkit hit an unexpected error. Please report it. {type(error).__name__}: {error}"
        else:
            self.error = ""
        finally:
            progress_callback.reset(token)
            self.progress.layout.display, self.bar.description = "none", ""
        self.message.value = self.error and render_block(
            f'<p class="notice error" role="alert">{escape(self.error)}</p>'
        )
        return not self.error


class Runner(ThreadPoolExecutor):
    """One thread, so that work is done in the order that it was asked for."""

    def __init__(self) -> None:
        super().__init__(1, "dropkit")

    def wait(self) -> None:
        self.submit(lambda: None).result()
