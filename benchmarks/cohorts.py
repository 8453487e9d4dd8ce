"""`dropkit batch`: throughput, the coordinator's memory, and recovery from kills."""

import random
import shutil
import subprocess
import time
from contextlib import suppress

import nbformat
import psutil

import dropkit as dk
from benchmarks.commands import dropkick_command
from benchmarks.measure import DROPKIT, WORK, get_paper_simulation, made, process


def command(path, n, *flags):
    """A fresh run of n samples that share a file and differ in their seeds."""
    (WORK / "sheet.csv").write_text("sample,path,seed\n" + "".join(f"s{i},{path},{i}\n" for i in range(n)))
    shutil.rmtree(WORK / "cohort", ignore_errors=True)
    return [DROPKIT, "batch", WORK / "sheet.csv", "-o", WORK / "cohort", "-q", *flags]


def small():
    return made(
        "cohort_sample", lambda: dk.simulation.droplets(n_cells=150, n_empty=1500, n_genes=1500, empty_depth=90)
    )


def throughput():
    """The paper's simulation as each sample, with reports."""
    peer = dropkick_command().seconds
    yield {"run": "`dropkick run`, one sample", "seconds a sample": peer}
    for n, flags in ((12, ()), (6, ("--workers", "1", "-j", "1"))):
        item = process(*command(get_paper_simulation(), n, *flags)).seconds / n
        yield {"run": f"{n} samples {' '.join(flags)}", "seconds a sample": item, "faster by": f"{peer / item:.1f}x"}
    shutil.rmtree(WORK / "cohort")


def coordinator():
    """The coordinator's peak memory. Each notebook only copies a real summary, which is all that it sees."""
    process(DROPKIT, "run", small(), "-o", "out", "--no-report", "--overwrite")
    summary = WORK / "out/cohort_sample_summary.json"
    cells = [nbformat.v4.new_code_cell("name = ''", metadata={"tags": ["parameters"]})]
    cells.append(nbformat.v4.new_code_cell(f"import shutil; shutil.copy({str(summary)!r}, name + '_summary.json')"))
    nbformat.write(nbformat.v4.new_notebook(cells=cells), WORK / "copy.ipynb")
    for n in (10, 100):
        running, peak = psutil.Popen(command(small(), n, "--notebook", WORK / "copy.ipynb")), 0
        while running.poll() is None:
            with suppress(psutil.NoSuchProcess):
                peak = max(peak, running.memory_info().rss)
            time.sleep(0.05)
        assert running.returncode == 0
        yield {"samples": n, "peak, MB": round(peak / 1e6)}


def kills():
    """Four samples, with `kill -9` at a random moment and then a rerun, against an undisturbed run."""

    def results():
        calls = [
            dk.read(path).obs["dropkick_score"].tolist() for path in sorted(WORK.glob("cohort/s*/*_dropkick.h5ad"))
        ]
        return calls, sorted(path.relative_to(WORK) for path in WORK.glob("cohort/s*/*"))

    duration, undisturbed, rng = process(*command(small(), 4)).seconds, results(), random.Random(501)
    for victim in ("worker", "coordinator") * 2:
        arguments, moment = command(small(), 4), rng.uniform(0.3, 0.8) * duration
        running = psutil.Popen(arguments, stderr=subprocess.DEVNULL)
        time.sleep(moment)
        workers = [child for child in running.children() if "spawn_main" in " ".join(child.cmdline())]
        (rng.choice(workers) if victim == "worker" else running).kill()
        running.wait()
        process(*arguments)
        yield {"killed": victim, "after, s": round(moment, 1), "same results": str(results() == undisturbed)}


TABLES = [throughput, coordinator, kills]
