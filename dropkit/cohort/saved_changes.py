"""What a user saved into a sample's directory since the cohort wrote it, which a rerun must not lose."""

from dataclasses import replace
from pathlib import Path

from dropkit.cohort.sheet import Entry
from dropkit.cohort.state import hash_file, read_state
from dropkit.workflow.job_options import JobOptions
from dropkit.workflow.manual_edits import mark_barcodes
from dropkit.workflow.parameter_files import read_parameter_file
from dropkit.workflow.sample_outputs import read_summary
from dropkit.workflow.saved_options import PARAMETER_SUFFIX
from dropkit.workflow.tasks import Task


def add_saved_edits(entry: Entry, directory: Path) -> Entry:
    """Return `entry` with the manual edits of the results in `directory`. Its own edits take precedence."""
    summary = read_summary(directory / f"{entry.name}_summary.json")
    sample_id = summary.get("input", {}).get("sample")
    all_edits = [
        *(task["options"].get("manual") for task in summary.get("tasks", {}).values()),
        entry.options.get("manual"),
    ]
    merged = None
    for edits in (edits for edits in all_edits if edits and edits.get("input") == sample_id):
        for action in ("keep", "drop"):
            merged = mark_barcodes(merged, sample_id, edits.get(action, ()), action)
    return replace(entry, options=entry.options | {"manual": merged}) if merged else entry


def list_unapplied_options(entry: Entry, directory: Path, task: Task) -> list[str]:
    """Return the options that the user saved in the sample's parameter file, and that `entry` lacks."""
    path = directory / f"{entry.name}_{PARAMETER_SUFFIX}"
    state = read_state(directory)
    if not path.exists() or state.get("result_digests", {}).get(path.name) == hash_file(path):
        return []
    recipe = state.get("recipe", {})
    previous = recipe.get("options") or recipe.get("choices") or {}  # formats 1 and 2 use the second key
    saved = JobOptions(**read_parameter_file(path)).get_changed(task)
    known = [previous, entry.options]
    return [
        name for name, value in saved.items() if name != "manual" and all(item.get(name) != value for item in known)
    ]
