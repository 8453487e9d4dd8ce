"""Commit a task's staged files to the output directory, together and under a lock."""

import json
from pathlib import Path
from typing import Any

from dropkit.core.errors import InputError
from dropkit.engine.provenance import hash_values
from dropkit.io.atomic import commit_path, lock_path, remove_output
from dropkit.workflow import saved_options
from dropkit.workflow.conflicts import check_sample, resolve_conflicts
from dropkit.workflow.job_options import JobOptions
from dropkit.workflow.parameter_files import write_parameter_file
from dropkit.workflow.sample_outputs import SampleOutputs, read_summary
from dropkit.workflow.saved_options import PARAMETER_SUFFIX, OptionHistory
from dropkit.workflow.summary import build_summary, convert_to_json
from dropkit.workflow.tasks import TASKS, Task


def check_parameter_file(outputs: SampleOutputs, task: Task, options: JobOptions, history: OptionHistory) -> None:
    if not options.overwrite and (cause := saved_options.explain_unloaded_options(outputs, task, options, history)):
        raise InputError(f"{cause} Load them, choose another name or directory, or tick Overwrite to replace them.")


def commit_outputs(
    staging_directory: Path,
    outputs: SampleOutputs,
    task: Task,
    findings: dict[str, Any],
    options: JobOptions,
    history: OptionHistory,
    with_parameters: bool,
) -> list[Path]:
    """Move the staged files into place, remove the files that they outdate, and return the task's files."""
    names = sorted(
        (path.name for path in staging_directory.iterdir()), key=lambda name: (not name.endswith("h5ad"), name)
    )
    findings = convert_to_json(findings)
    entry = {key: findings[key] for key in ("verdict", "messages", "options") if key in findings}
    entry |= {"calls": findings.pop("calls"), "files": names}
    paths = [outputs.directory / name for name in names]
    with lock_path(outputs.summary_path):
        check_sample(outputs, names, options.overwrite)
        resolution = resolve_conflicts(outputs, task, entry, options, history)
        previous = read_summary(outputs.summary_path)
        summary = build_summary(outputs, task, findings, entry, resolution)
        if previous and not outputs.matches(previous):
            summary["foreign_parameter_hashes"] = _hash_parameter_files(outputs)
        parameter_path = None
        if with_parameters:
            check_parameter_file(outputs, task, options, history)
            parameter_path = _save_parameters(outputs, task, options, summary)
        # The summary is committed first, so that a kill leaves no file without an owner.
        summary_name = outputs.summary_path.name
        (staging_directory / summary_name).write_text(json.dumps(summary, indent=1), encoding="utf-8")
        for name in (summary_name, *names):
            if name not in resolution.preserved_names:
                commit_path(staging_directory / name, outputs.directory / name)
        for name in _list_files(previous) - _list_files(summary):
            if not outputs.contains_input(path := outputs.directory / Path(name).name):
                remove_output(path)
        history.record_options(options, parameter_path)
    return [*paths, *filter(None, [parameter_path]), outputs.summary_path]


def _save_parameters(outputs: SampleOutputs, task: Task, options: JobOptions, summary: dict[str, Any]) -> Path:
    """Write the parameter file, and update `summary`. A lower-ranked owner's primary file is renamed, not replaced."""
    path = saved_options.get_parameter_path(outputs, task)
    if path == outputs.get_path(PARAMETER_SUFFIX):
        owner = saved_options.find_primary_owner(outputs)
        if owner is not None and owner is not task:
            path.replace(saved_options.get_task_path(outputs, owner))
        summary["parameters_task"] = task.name
    write_parameter_file(options, task, path)
    foreign_hashes = set(summary.get("foreign_parameter_hashes", ())) - {hash_values(path)}
    summary["foreign_parameter_hashes"] = sorted(foreign_hashes)
    return path


def _hash_parameter_files(outputs: SampleOutputs) -> list[str]:
    paths = [
        outputs.get_path(PARAMETER_SUFFIX),
        *(saved_options.get_task_path(outputs, task) for task in TASKS.values()),
    ]
    return [hash_values(path) for path in paths if path.exists()]


def _list_files(summary: dict[str, Any]) -> set[str]:
    return {name for entry in summary.get("tasks", {}).values() for name in entry["files"]}
