"""Timing and memory of child processes, the inputs that they share, and tables."""

import json
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import dropkit as dk
from benchmarks.designs import drop_mixed_cells
from scripts.pages import markdown

HERE = Path(__file__).parent
WORK = Path(os.environ.get("DROPKIT_BENCHMARK_WORK", HERE / "work"))
PEERS = Path(os.environ.get("DROPKIT_PEERS", WORK / "peers"))
DATA = Path(os.environ.get("DROPKIT_DATA", HERE.parents[1] / "shared/data"))
DROPKIT = Path(sys.executable).with_name("dropkit")
WORK.mkdir(exist_ok=True)


@dataclass
class Run:
    seconds: float
    peak: float  # GB resident, of the whole process
    added: float = 0  # GB above what the set-up left
    result: object = None

    def __str__(self):
        return (
            f"{self.seconds:.3g} s, {self.peak:.2f} GB"
            if self.seconds < float("inf")
            else "out of memory at the 15 GB limit"
        )


def statement(setup, work, repeats=3, python=sys.executable):
    """The best of several runs in one new process. `work` may set `result`."""
    if python == sys.executable:
        setup = f"import dropkit as dk, numpy as np\n{setup}"
    done = subprocess.run(
        [python, HERE / "timer.py", setup, work, str(repeats)], capture_output=True, text=True, cwd=WORK
    )
    if done.returncode and python != sys.executable and "MemoryError" in done.stderr:
        return Run(float("inf"), float("nan"))
    assert done.returncode == 0, done.stderr[-3000:]
    return Run(**json.loads(done.stdout.splitlines()[-1]))


def process(*command, repeats=1, env=None):
    """A whole command: its best wall time, and the peak of its largest process."""
    runs = []
    for _ in range(repeats):
        with tempfile.NamedTemporaryFile("r") as peak:
            start = time.perf_counter()
            # GNU time, as a child of this large process would inherit its peak.
            timed = ["/usr/bin/time", "-f", "%M", "-o", peak.name, *map(str, command)]
            done = subprocess.run(timed, capture_output=True, text=True, cwd=WORK, env=os.environ | (env or {}))
            assert done.returncode == 0, done.stderr[-3000:]
            runs.append(Run(time.perf_counter() - start, int(peak.read()) * 1024 / 1e9, result=done.stdout))
    return min(runs, key=lambda run: run.seconds)


def made(name, make):
    """The path of a simulated input, which is made only once."""
    path = WORK / f"{name}.h5ad"
    if not path.exists():
        dk.write(make(), path)
    return str(path)


def get_paper_simulation():
    return made("paper", lambda: dk.simulation.scenario("high_background", seed=101))


def get_full_run():
    return made("full", lambda: dk.simulation.scenario("full_10x", seed=102))


def pbmcs():
    """Real PBMCs, less the doublets that their markers show, and the genes that nearly no cell has."""
    cells = drop_mixed_cells(dk.read(real("cells", "pbmc4k")["pbmc4k"]))
    return cells[:, cells.X.getnnz(axis=0) >= 3].copy()


def real(directory, *patterns):
    """The public matrices that are present, by the first word of each pattern."""
    return {pattern: str(path) for pattern in patterns for path in sorted((DATA / directory).glob(f"*{pattern}*"))[:1]}


def ratio(peer, ours):
    return f"{peer.seconds / ours.seconds:.1f}x" if peer.seconds < float("inf") else ""


def format_table(rows):
    def text(value):
        return f"{value:,}" if isinstance(value, int) else f"{value:.4g}" if isinstance(value, float) else str(value)

    columns = list(dict.fromkeys(key for row in rows for key in row))
    return markdown([columns, *([text(row.get(key, "")) for key in columns] for row in rows)])
