"""Run a notebook through papermill on this interpreter, and export it as a self-contained report."""

import logging
import sys
import tempfile
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import Any

import nbformat
import papermill
import psutil
from jupyter_client.kernelspec import KernelSpec, KernelSpecManager
from jupyter_client.manager import AsyncKernelManager
from nbclient.exceptions import DeadKernelError

from dropkit.core.errors import InputError, NotebookError
from dropkit.io.atomic import write_text
from dropkit.reports.page import render_page

type KernelMonitor = Callable[[psutil.Process], str | None]  # looks at the kernel, and gives a reason to stop it


class _CurrentInterpreterSpecs(KernelSpecManager):
    """Resolve every kernel name to the interpreter that dropkit is installed in."""

    def get_kernel_spec(self, kernel_name: str) -> KernelSpec:
        # -P keeps files in the data directory from shadowing modules.
        argv = [sys.executable, "-P", "-m", "ipykernel_launcher", "-f", "{connection_file}", "--log-level=ERROR"]
        return KernelSpec(argv=[*argv, "--HistoryManager.enabled=False"], language="python", display_name="Python 3")


def execute_notebook(
    path: Path,
    parameters: Mapping[str, Any],
    *,
    cwd: Path | None = None,
    monitor: KernelMonitor | None = None,
    save_as: Path | None = None,
) -> nbformat.NotebookNode:
    """Return the executed notebook. The kernel never outlives the call."""
    logging.getLogger("papermill").setLevel(logging.CRITICAL)
    # The exporter takes a while to import, and this process has nothing to do while the kernel works.
    threading.Timer(0.5, import_module, ["nbconvert.exporters.html"]).start()
    finished, reasons = threading.Event(), list[str]()
    # A socket's path holds about 100 characters, which a cluster's TMPDIR can use up.
    is_short = len(tempfile.gettempdir()) < 60 or sys.platform == "win32"
    with tempfile.TemporaryDirectory(dir=None if is_short else "/tmp") as private:
        # Unix sockets in a private directory, so that other users of the machine cannot listen in.
        sockets = {} if sys.platform == "win32" else {"transport": "ipc", "ip": f"{private}/kernel"}
        manager = AsyncKernelManager(
            kernel_spec_manager=_CurrentInterpreterSpecs(), connection_file=f"{private}/kernel.json", **sockets
        )

        def monitor_kernel() -> None:
            while monitor and not finished.wait(0.1):
                with suppress(psutil.NoSuchProcess):
                    if (kernel := _get_kernel_process(manager)) and (reason := monitor(kernel)):
                        reasons.append(reason)
                        _kill_kernel(manager)

        threading.Thread(target=monitor_kernel, daemon=True).start()
        try:
            # Passing the notebook itself keeps papermill from treating braces in its path as fields.
            return papermill.execute_notebook(
                nbformat.read(path, as_version=4),
                save_as and str(save_as).replace("{", "{{").replace("}", "}}"),
                dict(parameters),
                kernel_name="python3",
                language="python",
                progress_bar=False,
                autosave_cell_every=0,
                request_save_on_cell_execute=False,
                km=manager,
                resources={"metadata": {"path": str(cwd or Path.cwd())}},
            )
        except papermill.PapermillExecutionError as error:
            if error.ename == InputError.__name__:
                raise InputError(error.evalue) from None
            cause = "It ran out of memory." if "MemoryError" in error.ename else f"{error.ename}: {error.evalue}"
            raise NotebookError(f"The notebook stopped in cell {error.exec_count}. {cause}") from error
        except (DeadKernelError, RuntimeError) as error:
            raise NotebookError(
                reasons[0] if reasons else "The kernel died, most likely for lack of memory."
            ) from error
        finally:
            finished.set()
            _kill_kernel(manager)
            manager.context.destroy(linger=0)


def _get_kernel_process(manager: AsyncKernelManager) -> psutil.Process | None:
    process = getattr(manager.provisioner, "process", None)
    return psutil.Process(process.pid) if process and process.returncode is None else None


def _kill_kernel(manager: AsyncKernelManager) -> None:
    with suppress(psutil.NoSuchProcess):
        if kernel := _get_kernel_process(manager):
            for process in [*kernel.children(recursive=True), kernel]:
                process.kill()
            manager.provisioner.process.wait()  # type: ignore[union-attr]


def write_report(notebook: nbformat.NotebookNode, title: str, path: Path) -> None:
    """Write the prose and outputs as one HTML file, without the code or progress bars."""
    from nbconvert.exporters.html import HTMLExporter

    exporter = HTMLExporter(
        template_name="basic",
        template_file="report.html.j2",
        extra_template_paths=[str(Path(__file__).parent)],
        exclude_input=True,
        exclude_output_prompt=True,
        exclude_anchor_links=True,
    )
    write_text(path, render_page(title, exporter.from_notebook_node(notebook)[0]))
