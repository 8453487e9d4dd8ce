"""Whole processes, as a user meets them."""

import sys
import tempfile

from benchmarks.measure import DROPKIT, PEERS, WORK, get_full_run, get_paper_simulation, process, ratio
from benchmarks.peers import convert_for_dropkick


def dropkick_command():
    return process(
        PEERS / "dropkick/bin/dropkick",
        "run",
        convert_for_dropkick(get_paper_simulation()),
        "-o",
        "out",
        "-j",
        "2",
        "-q",
    )


def run():
    """On the paper's simulation of 12,000 barcodes unless stated, beside `dropkick run`, which makes no report."""
    command, peer = (DROPKIT, "run", get_paper_simulation(), "-o", "out", "--overwrite"), dropkick_command()
    with tempfile.TemporaryDirectory() as empty:
        cold = process(*command, env={"NUMBA_CACHE_DIR": empty})
    yield {"command": "`dropkick run`", "cost": peer}
    for name, ours in {
        "`dropkit run --no-report`": process(*command, "--no-report", repeats=3),
        "`dropkit run`": process(*command, repeats=3),
        "`dropkit run`, compiling its kernels": cold,
    }.items():
        yield {"command": name, "cost": ours, "faster by": ratio(peer, ours)}
    whole = process(DROPKIT, "clean", get_full_run(), "-o", "out", "--overwrite", repeats=2)
    yield {
        "command": "`dropkit clean`, on 737,280 barcodes and 8,000 cells",
        "cost": whole,
        "faster by": ratio(peer, whole),
    }
    yield {"command": "its report", "cost": f"{(WORK / 'out/full_clean.html').stat().st_size / 1e6:.1f} MB"}


def start():
    """Start-up."""
    for module in ("anndata", "dropkit"):
        yield {"command": f"`import {module}`", "cost": process(sys.executable, "-c", f"import {module}", repeats=5)}
    yield {"command": "`dropkit --help`", "cost": process(DROPKIT, "--help", repeats=5)}


TABLES = [run, start]
