"""Run one notebook per sample on Dask: the sample sheet, workers, stored state and overview."""

from dataclasses import dataclass

from dropkit.core.option_spec import Options, option
from dropkit.workflow.tasks import TASKS


@dataclass(frozen=True, kw_only=True)
class BatchOptions(Options):
    task: str = option("run", str, "The command to run on each sample.", choices=tuple(TASKS))
    notebook: str | None = option(None, str, "Your own edited template to run for each sample.", is_path=True)
    scheduler: str | None = option(None, str, "Address of a running Dask scheduler; a local cluster if not given.")
    workers: int | None = option(
        None, int, "Local workers; as many as the cores and memory allow if not given.", min_value=1
    )
    timeout: float | None = option(None, float, "Seconds after which a sample is stopped.", min_value=0.1)
    memory: float | None = option(
        None, float, "GB after which a sample is stopped; a worker's share if not given.", min_value=0.01
    )
    merge: bool = option(False, bool, "Also write all samples' cells to merged.h5ad.")
