"""Run one sample on a Dask worker. The analysis has its own kernel, so a crash does not kill the worker."""

import json
import tempfile
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil
from distributed import get_worker

from dropkit import __version__
from dropkit.cohort.multiqc import write_multiqc
from dropkit.cohort.state import get_file_stamps, hash_files, hash_results
from dropkit.core.errors import InputError, NotebookError
from dropkit.reports.notebook import execute_notebook, write_report
from dropkit.workflow.job_options import JobOptions
from dropkit.workflow.parameter_files import write_parameter_file
from dropkit.workflow.tasks import TASKS

_SAMPLE_LOCK = threading.Lock()  # on workers with several threads, a sample gets them all


def run_sample(
    name: str,
    task: str,
    recipe: dict[str, Any],
    inputs: list[Path],
    notebook: Path,
    temporary_path: Path,
    limits: dict[str, Any],
) -> dict[str, Any]:
    """Run the notebook in a new directory under `temporary_path`. Only the coordinator moves results into place."""
    if recipe["version"] != __version__:
        return {"cause": f"Its worker has dropkit {__version__}, not {recipe['version']}. Install the same release."}
    if not notebook.exists():
        return {
            "cause": "Its worker cannot see the output directory. Put that on a file system that all machines share."
        }
    worker = get_worker()
    key = worker.get_current_task()
    memory = limits["memory"] or (worker.memory_manager.memory_limit or float("inf")) / 1e9

    def monitor(kernel: psutil.Process) -> str | None:
        if limits["timeout"] and time.monotonic() - start > limits["timeout"]:
            return f"It timed out after {limits['timeout']:g} seconds. Raise --timeout."
        if kernel.memory_info().rss > memory * 1e9:
            return f"It ran out of memory at {memory:.3g} GB. Use fewer --workers, or raise --memory."
        running = worker.state.tasks.get(key)
        return "It was cancelled." if running is None or running.state == "cancelled" else None

    with _SAMPLE_LOCK:
        temporary_path.mkdir(exist_ok=True)
        note = "Its worker was lost, so it was run again." if any(temporary_path.iterdir()) else ""
        start, directory = time.monotonic(), Path(tempfile.mkdtemp(dir=temporary_path))
        location = {"input_path": recipe["input"], "output_dir": ".", "name": name}
        parameters = {**recipe["options"], **location, "n_jobs": limits["n_jobs"] or worker.state.nthreads}
        try:
            result = {
                "stamps": get_file_stamps(inputs),
                "digests": hash_files(inputs),
                "attempt": directory,
                "note": note,
            }
            executed = execute_notebook(
                notebook, parameters, cwd=directory, monitor=monitor, save_as=directory / f"{name}.ipynb"
            )
            write_report(executed, name, directory / f"{name}_{TASKS[task].report_suffix}")
            options = recipe["options"]
            with suppress(FileNotFoundError):  # a user's notebook need not write a summary
                summary = json.loads((directory / f"{name}_summary.json").read_bytes())
                options = summary["options"]
                write_multiqc(summary, directory)
            write_parameter_file(JobOptions(**options), TASKS[task], directory / f"{name}_params.yaml")
        except (InputError, NotebookError, OSError) as error:
            return {"cause": str(error), "attempt": directory}
    return result | {"result_digests": hash_results(directory), "seconds": round(time.monotonic() - start, 2)}
