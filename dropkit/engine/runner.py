"""Run steps, store their outputs under their keys, and keep the other stored results consistent."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

from anndata import AnnData

from dropkit import __version__
from dropkit.core.parallel import limit_threads
from dropkit.core.records import remove_record, write_record
from dropkit.engine.provenance import hash_values, serialize_options
from dropkit.engine.step import SLOT_GROUPS, Step, StepOutput
from dropkit.engine.workspace import Workspace


def compute_key(workspace: Workspace, step: Step, options: Any) -> str:
    providers = map(workspace.get_provider, step.requires)
    provider_keys = [str(provider.find_record(workspace.adata).get("key", "")) for provider in providers]
    inputs = step.list_inputs(workspace, options)
    return hash_values(serialize_options(options), workspace.get_fingerprint(), provider_keys, *inputs)


def has_matching_key(workspace: Workspace, step: Step, options: Any) -> bool:
    return workspace.has_record(step) and step.find_record(workspace.adata)["key"] == compute_key(
        workspace, step, options
    )


def is_current(workspace: Workspace, step: Step, options: Any) -> bool:
    return workspace.has_result(step) and has_matching_key(workspace, step, options)


def add_providers(workspace: Workspace, steps: Sequence[Step]) -> dict[str, Step]:
    """Return `steps` and their transitive providers, by name and in execution order."""
    selected = {step.name: step for step in steps}
    for step in reversed(workspace.steps):
        if step.name in selected:
            for provider in map(workspace.get_provider, step.requires):
                selected.setdefault(provider.name, provider)
    return {step.name: selected[step.name] for step in workspace.steps if step.name in selected}


def run_steps(
    workspace: Workspace, steps: Sequence[Step], get_options: Callable[[Step], Any], forced: Collection[Step] = ()
) -> None:
    """Bring `steps` and their providers up to date, as one transaction.

    Steps in `forced` run even if they are current or skipped. Any other stored result that this makes stale is
    recomputed with its stored options or, if its step is slow or skipped, removed.
    """
    requested = add_providers(workspace, steps)
    n_jobs = get_options(steps[0]).n_jobs
    has_changed = False
    with workspace.begin_operation(), workspace.roll_back_on_error(), limit_threads(n_jobs):
        for step in workspace.steps:
            step = requested.get(step.name, step)
            if step in forced or (step.name in requested and not workspace.get_skip_reason(step)):
                options = get_options(step)
                if step in forced or not is_current(workspace, step, options):
                    run_step(workspace, step, options)
                    has_changed = True
            elif has_changed and workspace.has_record(step):
                _refresh_result(workspace, step)


def _refresh_result(workspace: Workspace, step: Step) -> None:
    options = replace(step.read_options(workspace.adata), layer=workspace.layer)
    if has_matching_key(workspace, step, options):
        return
    can_run = all(map(workspace.is_provided, step.requires)) and not workspace.get_skip_reason(step)
    if can_run and not step.is_slow:
        run_step(workspace, step, options)
    else:
        remove_result(workspace.adata, step)


def run_step(workspace: Workspace, step: Step, options: Any) -> None:
    store_output(workspace, step, options, step.run(workspace, options))


def store_output(workspace: Workspace, step: Step, options: Any, output: StepOutput) -> None:
    adata = workspace.adata
    slots = {group: list(getattr(output, group)) for group in SLOT_GROUPS if getattr(output, group)}
    previous_slots = step.find_record(adata).get("slots", {})
    provenance = {
        "key": compute_key(workspace, step, options),
        "fingerprint": workspace.get_fingerprint(),
        "slots": slots,
        "version": __version__,
        "options": serialize_options(options),
        "seed": options.seed,
    }
    write_record(adata, step.name, output.record | provenance)
    _remove_slots(adata, {group: set(names) - set(slots.get(group, ())) for group, names in previous_slots.items()})
    for group in slots:
        for name, values in getattr(output, group).items():
            getattr(adata, group)[name] = values


def remove_result(adata: AnnData, step: Step) -> None:
    slots = step.find_record(adata).get("slots", {})
    remove_record(adata, step.name)
    _remove_slots(adata, slots)


def _remove_slots(adata: AnnData, slots: Mapping[str, Collection[str]]) -> None:
    for group, names in slots.items():
        for name in names:
            if name in getattr(adata, group):
                del getattr(adata, group)[name]
