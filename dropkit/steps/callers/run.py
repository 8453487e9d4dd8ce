"""Run every other caller, and store each one's cells."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from dropkit.core.errors import InputError
from dropkit.core.parallel import track_progress
from dropkit.engine.step import StepOutput
from dropkit.engine.workspace import Workspace
from dropkit.steps.callers import ANY_CALLER, AllCallerOptions
from dropkit.steps.callers.dispatch import MitoFilter, parse_imports, run_named_caller


def list_inputs(workspace: Workspace, options: AllCallerOptions) -> list[Any]:
    return [vars(MitoFilter.from_stored_options(workspace.adata)), *map(Path, parse_imports(options).values())]


def run_callers(workspace: Workspace, options: AllCallerOptions) -> StepOutput:
    calls, notes = {}, {}
    # Imports run first, so that an invalid file is reported before the slow callers start.
    for name in parse_imports(options):
        calls[name], notes[name] = run_named_caller(workspace, name, options)
    for name in track_progress(options.callers, "Running the other callers", len(options.callers)):
        try:
            calls[name], notes[name] = run_named_caller(workspace, name, options)
        except InputError as error:
            notes[name] = str(error)
    table = pd.DataFrame(
        {"caller": list(notes), "available": [name in calls for name in notes], "note": notes.values()}
    )
    obs = {f"is_cell_{name}": is_cell.copy() for name, is_cell in calls.items()}
    obs[ANY_CALLER] = np.any([np.zeros(workspace.adata.n_obs, dtype=bool), *calls.values()], axis=0)
    return StepOutput({"callers": table}, obs)
