"""Which parameter file belongs to a task, and whether replacing it would lose options that a job has not seen.

`NAME_params.yaml` belongs to the highest-ranked task that saved options, and `NAME_TASK_params.yaml` to any other.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from dropkit.core.errors import InputError, format_names
from dropkit.engine.provenance import hash_values
from dropkit.workflow.job_options import JobOptions
from dropkit.workflow.parameter_files import read_parameter_file, select_portable_options
from dropkit.workflow.sample_outputs import SampleOutputs, read_summary
from dropkit.workflow.tasks import TASKS, Task

PARAMETER_SUFFIX = "params.yaml"


@dataclass
class OptionHistory:
    """What a job has loaded or saved, and so may replace without asking."""

    baseline: JobOptions  # the options when the job was created, or last loaded or saved
    file_hashes: set[str] = field(default_factory=set)  # of parameter files
    manual_edits: list[Any] = field(default_factory=list)  # earlier values of the option `manual`
    notes: list[str] = field(default_factory=list)  # on the last attempt to load

    def record_options(self, options: JobOptions, path: Path | None = None) -> None:
        self.manual_edits.append(self.baseline.manual)
        self.baseline = options
        if path is not None:
            self.file_hashes.add(hash_values(path))

    def has_seen_edits(self, saved: Mapping[str, Any], options: JobOptions) -> bool:
        """Test whether `options`, or options that this job had before, contain all of the `saved` manual edits."""
        return any(
            all(set(saved.get(action, ())) <= set((manual or {}).get(action, ())) for action in ("keep", "drop"))
            for manual in (options.manual, self.baseline.manual, *self.manual_edits)
        )


def get_task_path(outputs: SampleOutputs, task: Task) -> Path:
    return outputs.get_path(f"{task.name}_{PARAMETER_SUFFIX}")


def find_primary_owner(outputs: SampleOutputs) -> Task | None:
    """Return the task that `NAME_params.yaml` belongs to. Format 2 and batch runs record no owner."""
    summary = outputs.read_own_summary()
    if not outputs.get_path(PARAMETER_SUFFIX).exists() or not summary.get("tasks"):
        return None
    names = [summary["parameters_task"]] if "parameters_task" in summary else summary["tasks"]
    return max((TASKS[name] for name in names), key=lambda task: task.rank)


def get_parameter_path(outputs: SampleOutputs, task: Task) -> Path:
    """Return the file that `task` saves its options to."""
    owner = find_primary_owner(outputs)
    has_own_file = get_task_path(outputs, task).exists() or (owner is not None and owner.rank > task.rank)
    return get_task_path(outputs, task) if has_own_file else outputs.get_path(PARAMETER_SUFFIX)


def is_of_other_sample(outputs: SampleOutputs, path: Path) -> bool:
    summary = read_summary(outputs.summary_path)
    return bool(summary) and (
        not outputs.matches(summary) or hash_values(path) in summary.get("foreign_parameter_hashes", ())
    )


def find_saved_parameters(directory: Path, name: str, task: Task) -> Path | None:
    """Return the file to load for `task`: its own, or else the sample's primary one."""
    paths = directory / f"{name}_{task.name}_{PARAMETER_SUFFIX}", directory / f"{name}_{PARAMETER_SUFFIX}"
    return next(filter(Path.exists, paths), None)


def explain_unloaded_options(outputs: SampleOutputs, task: Task, options: JobOptions, history: OptionHistory) -> str:
    """Return what saving `options` would replace that the job has not loaded, or "" if nothing."""
    path = get_parameter_path(outputs, task)
    if not path.exists() or hash_values(path) in history.file_hashes:
        return ""
    if is_of_other_sample(outputs, path):
        return f"{path} holds the options of another sample."
    try:
        saved = JobOptions(**read_parameter_file(path)).get_changed(task)
    except InputError:
        return f"{path} holds options that could not be read."
    current = options.to_dict()
    names = [name for name, value in select_portable_options(saved).items() if current[name] != value]
    return f"{path} holds saved options that were not loaded here: {format_names(names)}." if names else ""
