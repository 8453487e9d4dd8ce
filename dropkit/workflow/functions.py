"""Run steps on an AnnData for the functions of the public API."""

from collections.abc import Mapping, Sequence
from typing import Any

from dropkit.core.option_spec import OptionSpec, reject_unknown_options
from dropkit.engine.runner import run_steps
from dropkit.engine.step import Step
from dropkit.engine.workspace import Workspace
from dropkit.steps import cell_quality, droplets, embedding, metrics, verdict

# A function that runs these steps again keeps their stored options, unless it is given others.
QC_STEPS = (metrics.STEP, droplets.STEP, cell_quality.STEP, embedding.STEP, verdict.STEP)


def merge_specs(steps: Sequence[Step]) -> dict[str, OptionSpec]:
    return {name: spec for step in steps for name, spec in step.options.get_specs().items()}


def run_function(
    workspace: Workspace, steps: Sequence[Step], given: Mapping[str, Any], reused_steps: Sequence[Step] = ()
) -> None:
    """Run `steps` with the `given` options. `reused_steps`, and providers, run only if they are missing or stale."""
    adata = workspace.adata
    all_steps = [*reused_steps, *steps]
    configured_steps = [*steps, *(step for step in reused_steps if step in QC_STEPS)]
    reject_unknown_options(given, merge_specs(configured_steps))
    stored = metrics.STEP.read_options(adata)
    inherited = {"layer": stored.layer} if any(step.requires for step in steps) else {}  # the counts that were called
    if metrics.STEP in all_steps:
        inherited["seed"] = stored.seed
    given = {**inherited, **given}
    shared = {name: given.get(name) for name in ("layer", "n_jobs")}

    def get_options(step: Step) -> Any:
        is_reset = step in steps and step not in QC_STEPS
        values = {} if is_reset else step.find_record(adata).get("options", {})
        default_seed = {} if values else {"seed": given.get("seed")}
        overrides = given if step in configured_steps else default_seed
        return step.options.from_values({**values, **overrides, **shared})

    workspace.layer = get_options(steps[0]).layer
    run_steps(workspace, all_steps, get_options, forced=steps)
