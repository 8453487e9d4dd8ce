"""Build the contents of `NAME_summary.json`."""

import math
from typing import Any

from dropkit import __version__
from dropkit.core.errors import FORMAT_VERSION
from dropkit.workflow.conflicts import Resolution
from dropkit.workflow.sample_outputs import SampleOutputs
from dropkit.workflow.tasks import TASKS, Task

_CARRIED_KEYS = ("parameters_task", "foreign_parameter_hashes")


def build_summary(
    outputs: SampleOutputs, task: Task, findings: dict[str, Any], entry: dict[str, Any], resolution: Resolution
) -> dict[str, Any]:
    """Return the summary with `entry` for `task`.

    The top level holds the new `findings`, unless the existing ones describe calls that this task leaves in place.
    """
    previous = outputs.read_own_summary()
    previous_name = previous.get("task", "run")  # format 1 does not name it
    previous_task = TASKS[previous_name]
    is_still_saved = previous_name in resolution.other_tasks or "tasks" not in previous
    is_outranked = not task.writes_calls or task.rank < previous_task.rank
    keeps_findings = (
        "n_cells" in previous
        and previous_task is not task
        and is_still_saved
        and is_outranked
        and not resolution.outdates_others
    )
    summary = {
        "format_version": FORMAT_VERSION,
        "version": __version__,
        "name": outputs.name,
        "input": {"path": findings["input"], "sample": outputs.counts.sample_id},
        "n_barcodes": outputs.shape[0],
        "n_genes": outputs.shape[1],
        "tasks": resolution.other_tasks | {task.name: entry},
    }
    summary |= {key: previous[key] for key in _CARRIED_KEYS if key in previous}
    top_level = previous if keeps_findings else {"task": task.name, **findings}
    return summary | {key: value for key, value in top_level.items() if key not in summary}


def convert_to_json(value: Any) -> Any:
    """Return `value` without NumPy types, and with None for NaN and infinity."""
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, dict):
        return {key: convert_to_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(convert_to_json, value))
    return None if isinstance(value, float) and not math.isfinite(value) else value
