"""`dropkit batch`: run the samples that are missing or changed, and collect the results."""

import hashlib
import json
import shutil
import tempfile
import time
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import nbformat
from filelock import FileLock, Timeout
from tqdm import tqdm

from dropkit import __version__
from dropkit.cohort import BatchOptions, merge, overview, state
from dropkit.cohort.saved_changes import add_saved_edits, list_unapplied_options
from dropkit.cohort.sheet import Entry, list_skipped_entries, read_cohort
from dropkit.core.errors import InputError, format_names
from dropkit.io.paths import ensure_writable_directory, require_path, translate_read_errors
from dropkit.reports.templates import get_template_path
from dropkit.workflow.parameter_files import read_parameter_file
from dropkit.workflow.tasks import TASKS

_WORKER_TIMEOUT = 30  # seconds without a local worker; a crashed one restarts sooner
type ProgressCallback = Callable[[str, int, int], None]


class Cohort:
    """The samples of a sheet, a directory or several paths, with the options that they share."""

    def __init__(
        self, paths: Sequence[Path], output_dir: Path, shared: Mapping[str, Any], options: BatchOptions
    ) -> None:
        self.output_dir = Path(output_dir).expanduser().absolute()
        self.options = options
        self.task = TASKS[options.task]
        if options.merge and not self.task.writes_calls:
            raise InputError(f"The task {self.task.name} writes no cells to merge. Omit --merge, or use run or clean.")
        self.overwrite = bool(shared.get("overwrite"))
        shared = {name: value for name, value in shared.items() if name != "overwrite"}
        self.entries = read_cohort(paths, shared, self.output_dir)
        self.skipped = list_skipped_entries(paths, self.output_dir)
        self.notebook = _read_notebook(require_path(options.notebook or get_template_path(self.task.notebook)))
        self.pending = self._find_pending()
        self.run_count = 0

    @classmethod
    def from_parameters(cls, parameters: Mapping[str, Any]) -> Self:
        """Return the cohort that the `cohort` notebook's parameters describe."""
        output_dir = Path(parameters["output_dir"])
        shared = read_parameter_file(parameters["params"]) if parameters.get("params") else {}
        sheet = parameters["sheet"] or _write_simulated_sheet(output_dir)
        return cls([sheet], output_dir, shared, BatchOptions.from_values(parameters))

    def run(self, report_progress: ProgressCallback | None = None) -> None:
        """`report_progress(label, done, total)` replaces the progress bar. It may raise to cancel the run."""
        lock_directory = ensure_writable_directory(self.output_dir) / ".dropkit"
        try:
            lock = FileLock(ensure_writable_directory(lock_directory) / "lock").acquire(timeout=0)
        except Timeout:
            raise InputError(
                f"Another run is writing to {self.output_dir}. Wait for it, or use another directory."
            ) from None
        with lock:
            for orphan in lock_directory.glob("run-*"):
                shutil.rmtree(orphan, ignore_errors=True)
            self.pending = self._find_pending()
            self.run_count = len(self.pending)
            if not self.overwrite:
                self._check_overwrite()
            merge.remove_stale_merge(self.list_results(), self.output_dir)
            try:
                if self.pending:
                    with tempfile.TemporaryDirectory(
                        prefix="run-", dir=lock_directory, ignore_cleanup_errors=True
                    ) as name:
                        Path(name).chmod(lock_directory.stat().st_mode)  # workers may run as another group member
                        try:
                            self._run_pending(Path(name), report_progress)
                        except ConnectionError:  # Dask does not replace local workers that lose their connection
                            self._run_pending(Path(name), report_progress)
            finally:  # a cancelled run must not leave the overview of the previous one
                overview.write_overview(self.list_results(), self.output_dir)
            if self.options.merge and not self.list_failures():
                merge.merge_cells(self.list_results(), self.output_dir)

    def _find_pending(self) -> dict[str, Entry]:
        pending = {}
        for entry in self.entries:
            directory = self.output_dir / entry.name
            entry = entry if self.overwrite else add_saved_edits(entry, directory)
            if not state.is_current(directory, self._build_recipe(entry), entry.list_input_files()):
                pending[entry.name] = entry
        return pending

    def _check_overwrite(self) -> None:
        foreign_paths = overview.find_foreign_files(self.output_dir)
        saved_options = []
        for name, entry in self.pending.items():
            directory = self.output_dir / name
            is_unmanaged = not state.read_state(directory) and (directory / f"{name}_summary.json").exists()
            if is_unmanaged or state.holds_other_sample(directory, entry.path, entry.list_input_files()):
                foreign_paths.append(directory)
            elif names := list_unapplied_options(entry, directory, self.task):
                saved_options.append(f"{name}: {', '.join(names)}")
        if foreign_paths:
            raise InputError(
                f"Nothing was run: the results would replace {format_names(foreign_paths)}, which this cohort did not "
                "write. Choose another directory or sample name, or replace them with --overwrite."
            )
        if saved_options:
            raise InputError(
                f"Nothing was run: a rerun would lose the options saved for {format_names(saved_options)}. Add them to "
                "the sheet as columns, or discard them with --overwrite."
            )

    def _build_recipe(self, entry: Entry) -> dict[str, Any]:
        """Return everything that a result depends on, except the contents of its input files."""
        sources = json.dumps([cell.source for cell in self.notebook.cells]).encode()
        return {
            "input": str(entry.path),
            "options": {name: value for name, value in entry.options.items() if name != "n_jobs"},
            "notebook": hashlib.sha256(sources).hexdigest(),
            "version": __version__,
        }

    def _run_pending(self, temporary_path: Path, report_progress: ProgressCallback | None) -> None:
        from dropkit.cohort.cluster import connect_cluster, find_idle_workers
        from dropkit.cohort.worker import run_sample

        notebook = temporary_path / "template.ipynb"  # a copy, so that edits during the run cannot split the cohort
        nbformat.write(self.notebook, notebook)
        inputs = {name: entry.list_input_files() for name, entry in self.pending.items()}
        sizes = [sum(path.stat().st_size for path in files) for files in inputs.values()]
        queue = deque(enumerate(self.pending.values()))
        running: dict[Any, tuple[Entry, str | None]] = {}  # each future's sample and worker
        with (
            connect_cluster(self.options, sizes, temporary_path) as (client, limits),
            tqdm(desc="Samples", total=self.run_count, disable=report_progress and True) as bar,
        ):

            def submit_sample(index: int, entry: Entry, worker: str | None) -> None:
                n_jobs = entry.options["n_jobs"] if entry.options.get("n_jobs", 0) > 0 else limits["n_jobs"]
                sample = entry.name, self.task.name, self._build_recipe(entry), inputs[entry.name]
                paths = notebook, temporary_path / str(index)
                placement = {"workers": [worker], "allow_other_workers": True} if worker else {}
                future = client.submit(
                    run_sample, *sample, *paths, limits | {"n_jobs": n_jobs}, pure=False, **placement
                )
                running[future] = entry, worker

            last_worker_time = time.monotonic()
            while queue or running:
                if self.options.scheduler or client.nthreads():
                    last_worker_time = time.monotonic()
                elif time.monotonic() - last_worker_time > _WORKER_TIMEOUT:
                    raise ConnectionError("All local Dask workers were lost. Run the command again to continue.")
                assignments = {future.key: worker for future, (_, worker) in running.items()}
                for worker in find_idle_workers(client, assignments)[: len(queue)]:
                    submit_sample(*queue.popleft(), worker)
                time.sleep(0.1)
                for future in [future for future in running if future.done()]:
                    self._record_outcome(running.pop(future)[0], _get_outcome(future))
                    future.release()  # otherwise Dask would run it again if its worker were lost later
                    bar.update()
                if report_progress:
                    report_progress("Samples", self.run_count - len(self.pending), self.run_count)

    def _record_outcome(self, entry: Entry, outcome: dict[str, Any]) -> None:
        directory = self.output_dir / entry.name
        attempt = outcome.pop("attempt", None)
        if "cause" in outcome:  # an earlier run's results stay, marked as not current
            state.write_state(directory, status="failed", cause=outcome["cause"])
            if attempt and (attempt / f"{entry.name}.ipynb").exists():
                (attempt / f"{entry.name}.ipynb").replace(directory / "failed.ipynb")
                files = {*state.read_state(directory).get("files", []), "failed.ipynb"}
                state.write_state(directory, files=sorted(files))
        else:
            state.publish_attempt(attempt, directory, recipe=self._build_recipe(entry), cause="", **outcome)
        del self.pending[entry.name]

    def list_results(self) -> list[overview.SampleResult]:
        return [
            overview.SampleResult.from_state(entry, self.output_dir, entry.name in self.pending, self.task)
            for entry in self.entries
        ]

    def list_failures(self) -> list[overview.SampleResult]:
        """Return the samples that did not finish. A sample whose verdict is `fail` did finish."""
        return [result for result in self.list_results() if result.status != "done"]

    def format_status(self) -> str:
        failures = self.list_failures()
        total = len(self.entries)
        lines = [
            f"{total - len(failures)} of {total} samples are done; {total - self.run_count} were already up to date."
        ]
        lines += [f"  {result.entry.name} failed: {result.message}" for result in failures]
        if self.skipped:
            lines.append(f"Skipped, as not matrices: {format_names(self.skipped, 50)}. Name any in a sheet to run it.")
        if failures and self.options.merge:
            lines.append("Nothing was merged, as that would omit these. Fix them, or remove them from the sheet.")
        return "\n".join([*lines, f"See {self.output_dir / 'index.html'}"])

    def render_html(self, links_from: Path, with_table: bool = True) -> str:
        return overview.render_body(self.list_results(), links_from, with_table)


def _get_outcome(future: Any) -> dict[str, Any]:
    from distributed import KilledWorker

    try:
        return future.result()
    except KilledWorker:
        return {"cause": "Its worker was lost each time that it was tried. Check the workers' memory and time limits."}
    except Exception as error:  # no failure on a worker may stop the other samples
        return {"cause": f"{type(error).__name__}: {error}"}


def _read_notebook(path: Path) -> nbformat.NotebookNode:
    with translate_read_errors(path):
        notebook = nbformat.read(path, as_version=4)
    if not any("parameters" in cell.metadata.get("tags", []) for cell in notebook.cells):
        raise InputError(f"{path} has no cell tagged 'parameters', so it cannot take a sample. Start from a template.")
    return notebook


def _write_simulated_sheet(output_dir: Path) -> Path:
    from dropkit import simulation
    from dropkit.io.write import write

    directory = output_dir / "simulated"
    if not (directory / "samples.csv").exists():
        lines = ["sample,path,batch"]
        for i, n_cells in enumerate((600, 500, 700, 0)):
            sizes = {"n_cells": n_cells, "n_empty": 4000, "n_noise": 0, "low_rna_share": 0}
            write(simulation.scenario("demo", **sizes, seed=i), directory / f"{i + 1}.h5ad")
            lines.append(f"sample {i + 1},{i + 1}.h5ad,{'AB'[i % 2]}")
        (directory / "samples.csv").write_text("\n".join(lines))
    return directory / "samples.csv"
