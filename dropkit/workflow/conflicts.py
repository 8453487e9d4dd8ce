"""Decide which existing files a save may replace. Without `overwrite`, anything that would lose a result is refused."""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dropkit.core.errors import InputError
from dropkit.core.options import FileOptions, OutputOptions
from dropkit.workflow.job_options import JobOptions
from dropkit.workflow.sample_outputs import SampleOutputs, read_summary
from dropkit.workflow.saved_options import OptionHistory, find_saved_parameters
from dropkit.workflow.tasks import TASKS, Task

# For equal options, the files that `run` writes under these names are subsets of those that `clean` writes.
_SHARED_SUFFIXES = ("_dropkick.h5ad", "_dropkick_scores.csv")


@dataclass(frozen=True)
class Resolution:
    other_tasks: dict[str, dict[str, Any]]  # their entries in the new summary
    preserved_names: set[str]  # staged files that are not committed, as the existing ones hold the same and more
    outdates_others: bool  # whether another task's files were replaced with different results


def check_sample(outputs: SampleOutputs, names: Collection[str], overwrite: bool) -> None:
    """Raise `InputError` if writing the files `names` would replace the input, or another sample's files."""
    existing = [path for path in (outputs.summary_path, *map(outputs.directory.joinpath, names)) if path.exists()]
    for path in filter(outputs.contains_input, existing):
        raise InputError(f"Writing {path} would replace the input. Choose another output directory or name.")
    if existing and not overwrite and not outputs.matches(summary := read_summary(outputs.summary_path)):
        owner = summary.get("input", {}).get("path") or "not named"
        cause = f"belongs to another sample ({owner})" if summary else "already exists, and may be another sample's"
        raise InputError(
            f"{existing[0]} {cause}. Give this sample its own name with --name, choose another directory, or replace "
            "the file with --overwrite."
        )


def check_manual_edits(outputs: SampleOutputs, task: Task, options: JobOptions, history: OptionHistory) -> None:
    """Raise `InputError` if the saved result of `task` has manual edits that the job has not seen."""
    entry = outputs.read_own_summary().get("tasks", {}).get(task.name, {})
    saved = entry.get("options", {}).get("manual") or {}
    if options.overwrite or saved.get("input") != outputs.counts.sample_id or history.has_seen_edits(saved, options):
        return
    path = find_saved_parameters(outputs.directory, outputs.name, task)
    keep_hint = f"To keep them, load {path} (--params), or choose" if path else "To keep them, choose"
    raise InputError(
        f"The saved {task.name} result in {outputs.directory} has manual edits that this run lacks. {keep_hint} "
        "another name or directory. To discard them, give --overwrite."
    )


def resolve_conflicts(
    outputs: SampleOutputs, task: Task, entry: dict[str, Any], options: JobOptions, history: OptionHistory
) -> Resolution:
    """Compare the new summary `entry` of `task` with the other tasks' entries for the same sample."""
    check_manual_edits(outputs, task, options, history)
    other_tasks, preserved_names, outdates_others = {}, set(), False
    for name, other_entry in outputs.read_own_summary().get("tasks", {}).items():
        if name == task.name:
            continue
        other = TASKS[name]
        common = {file for file in other_entry["files"] if file in entry["files"] and not file.endswith(".png")}
        is_equivalent = _have_equal_results(task, entry, other, other_entry)
        shared = {file for file in common if is_equivalent and file.endswith(_SHARED_SUFFIXES)}
        conflicts = common - shared
        if common and task.writes_calls and other.writes_calls and task.rank > other.rank:
            check_manual_edits(outputs, other, options, history)
            if not is_equivalent:
                continue  # superseded, as by a rerun with other options: its files are removed
        else:
            preserved_names |= shared
            if conflicts and not options.overwrite:
                raise InputError(
                    f"{Path(outputs.directory, min(conflicts))} belongs to this sample's {name} result, and "
                    f"{task.name} would replace it with different contents. Choose another name or directory, or "
                    "give --overwrite."
                )
            outdates_others |= bool(conflicts) and not is_equivalent
        other_tasks[name] = other_entry | {"files": [file for file in other_entry["files"] if file not in conflicts]}
    return Resolution(other_tasks, preserved_names, outdates_others)


def _have_equal_results(task: Task, entry: dict[str, Any], other: Task, other_entry: dict[str, Any]) -> bool:
    names = task.get_specs().keys() & other.get_specs().keys()
    names -= {*FileOptions.get_specs(), *OutputOptions.get_specs()}
    has_equal_options = all(entry["options"].get(name) == other_entry["options"].get(name) for name in names)
    return has_equal_options and entry["calls"] == other_entry.get("calls")
