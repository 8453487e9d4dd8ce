"""The largest inputs."""

import h5py

import dropkit as dk
from benchmarks.measure import DROPKIT, WORK, get_full_run, made, process, statement


def size(path):
    with h5py.File(path) as file:
        return sum(part.nbytes for part in file["X"].values()) / 1e9


def largest():
    """Peak memory of the whole process, beside the size of the sparse matrix."""
    whitelist = made(
        "v3", lambda: dk.simulation.scenario("full_10x", n_cells=20_000, n_noise=6_700_000, depth=10_000, seed=106)
    )
    many = made("umi_100k", lambda: dk.simulation.umi_cells(n_cells=100_000, n_genes=20_000, seed=107))
    jobs = [
        ("737,280 barcodes, 8,000 cells", get_full_run(), "run"),
        ("737,280 barcodes, 8,000 cells", get_full_run(), "compare"),
        ("6.8 million barcodes, 20,000 cells", whitelist, "run"),
        ("6.8 million barcodes, 20,000 cells", whitelist, "clean"),
        ("100,000 cells x 20,000 genes", many, "impute"),
    ]
    for name, path, task in jobs:
        cost = process(DROPKIT, task, path, "-o", "large", "--no-report")
        yield {"input": name, "work": f"`dropkit {task} --no-report`", "matrix, GB": size(path), "cost": cost}
        for output in (WORK / "large").iterdir():
            output.unlink()
    cost = statement("", f"dk.call_cells(dk.read({whitelist!r}))", 1)
    yield {"input": jobs[2][0], "work": "`dk.read`, `dk.call_cells`", "matrix, GB": size(whitelist), "cost": cost}


TABLES = [largest]
