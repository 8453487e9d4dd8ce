"""The Dask cluster that a cohort runs on."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import psutil
from dask.system import CPU_COUNT
from distributed import Client, LocalCluster
from distributed.system import MEMORY_LIMIT

from dropkit.cohort import BatchOptions
from dropkit.core.errors import InputError
from dropkit.core.signals import defer_sigint


@contextmanager
def connect_cluster(options: BatchOptions, sizes: list[int], temporary_path: Path) -> Iterator[tuple[Client, dict]]:
    """Yield a client and the per-sample limits. `sizes` are the input sizes in bytes."""
    limits = {"timeout": options.timeout, "memory": options.memory, "n_jobs": None}
    with ExitStack() as stack:
        stack.callback(_kill_orphaned_kernels, temporary_path)
        if options.scheduler:
            try:
                client = Client(options.scheduler, timeout=15, set_as_default=False)
            except (OSError, ValueError) as error:
                raise InputError(f"No Dask scheduler answers at {options.scheduler}. Check the address.") from error
        else:
            memory = 0.9 * min(MEMORY_LIMIT, psutil.virtual_memory().available) / 1e9
            # A compressed matrix can grow tenfold in memory, on top of the kernel itself.
            fitting = int(memory / (options.memory or 1 + 10 * max(sizes) / 1e9))
            workers = min(options.workers or max(1, min(CPU_COUNT, fitting)), len(sizes))
            limits |= {"memory": options.memory or memory / workers, "n_jobs": max(1, CPU_COUNT // workers)}
            with defer_sigint():
                cluster = stack.enter_context(_start_local_cluster(workers))
                client = Client(cluster, set_as_default=False)
        yield stack.enter_context(client), limits


def find_idle_workers(client: Client, sent: dict[str, str | None]) -> list[str | None]:
    """Return the workers with none of the `sent` tasks. By default Dask would assign one task per thread.

    With no worker and no task, return `[None]` (any worker): an adaptive cluster scales up only for a pending task.
    """
    held = client.processing()
    idle = [worker for worker, keys in held.items() if worker not in sent.values() and sent.keys().isdisjoint(keys)]
    return idle if held or sent else [None]


def _start_local_cluster(workers: int) -> LocalCluster:
    # Whoever reaches a scheduler can run code, so it also takes throwaway certificates that other users lack.
    return LocalCluster(
        n_workers=workers,
        threads_per_worker=1,
        memory_limit=0,
        host="127.0.0.1",
        security=True,
        dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False},
        silence_logs=logging.CRITICAL,
    )


def _kill_orphaned_kernels(temporary_path: Path) -> None:
    """Kill kernels whose working directory is under `temporary_path`, which only this run uses."""
    for process in psutil.process_iter(["cwd", "cmdline"]):
        if "ipykernel_launcher" in (process.info["cmdline"] or ()) and Path(process.info["cwd"] or "/").is_relative_to(
            temporary_path.resolve()
        ):
            with suppress(psutil.Error):
                process.kill()
