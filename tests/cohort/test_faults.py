"""Isolation and reruns. The notebook is a user's own, which does whatever its sample's file says."""

import signal
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager

import nbformat
import pandas as pd
import psutil
import pytest
from filelock import FileLock

from dropkit.cohort import BatchOptions, cluster
from dropkit.cohort.run import Cohort

QUICK = "open('result.txt', 'w').write(str(seed))"
# Tells the test which kernel it is in, and then waits for the test's word.
WAITING = """
(here / 'pid.new').write_text(str(os.getpid())); (here / 'pid.new').rename(here / 'pid')
while not (here / 'go').exists(): time.sleep(0.1)
"""


@pytest.fixture
def samples(tmp_path):
    """Write these samples' code, and return the command's arguments."""
    body = "import os, time, pathlib; here = pathlib.Path(input_path).parent; exec(open(input_path).read())"
    cells = [nbformat.v4.new_code_cell("seed = 0", metadata={"tags": ["parameters"]}), nbformat.v4.new_code_cell(body)]
    nbformat.write(nbformat.v4.new_notebook(cells=cells), tmp_path / "own.ipynb")

    def write(**codes):
        for name, code in codes.items():
            (tmp_path / f"{name}.h5ad").write_text(code)
        (tmp_path / "sheet.csv").write_text("sample,path\n" + "".join(f"{name},{name}.h5ad\n" for name in codes))
        return ["batch", tmp_path / "sheet.csv", "-o", tmp_path / "out", "--notebook", tmp_path / "own.ipynb"]

    return write


def summary(directory):
    return pd.read_csv(directory / "out/summary.csv", index_col=0, keep_default_na=False)


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.1)
    return result


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@contextmanager
def running(module, *arguments, **settings):
    process = psutil.Popen([sys.executable, "-m", module, *map(str, arguments)], text=True, **settings)
    try:
        yield process
    finally:
        for item in [] if has_ended(process) else [*process.children(recursive=True), process]:
            item.kill()
        process.communicate()


def wait_for_kernel(directory):
    wait_until((directory / "pid").exists)
    return psutil.Process(int((directory / "pid").read_text()))


def test_each_error_is_recorded_and_rest_finish(command, samples, tmp_path):
    arguments = samples(
        slow="time.sleep(600)",
        greedy="x = bytearray(b'x') * 10**9; time.sleep(600)",
        broken="1 / 0",
        crashing="os.kill(os.getpid(), 9)",
        good=QUICK,
    )
    with pytest.raises(SystemExit, match="1 of 5 samples are done"):
        command(*arguments, "--timeout", 20, "--memory", 0.6)
    causes = ["timed out", "out of memory at 0.6", "ZeroDivisionError", "kernel died", ""]
    assert all(cause in message for cause, message in zip(causes, summary(tmp_path)["message"], strict=True))
    assert (tmp_path / "out/good/result.txt").exists() and (tmp_path / "out/broken/failed.ipynb").exists()


def test_rerun_does_only_what_has_changed(command, samples, tmp_path, monkeypatch):
    def stale(**shared):
        options = BatchOptions(notebook=tmp_path / "own.ipynb")
        cohort = Cohort([tmp_path / "sheet.csv"], tmp_path / "out", shared, options)
        return "".join(cohort.pending)

    assert command(*samples(a=QUICK, b=QUICK, c=QUICK))[0] == 0
    samples(a=QUICK, b=QUICK, c=QUICK)
    assert (stale(), stale(n_jobs=1), stale(seed=1)) == ("", "", "abc")
    (tmp_path / "out/b/result.txt").unlink()
    arguments, untouched = samples(a=QUICK, b=QUICK, c=QUICK + " "), (tmp_path / "out/a/result.txt").stat()
    assert stale() == "bc"
    assert command(*arguments)[0] == 0
    assert stale() == "" and (tmp_path / "out/a/result.txt").stat().st_mtime_ns == untouched.st_mtime_ns
    with monkeypatch.context() as patch:
        patch.setattr("dropkit.cohort.run.__version__", "99")
        assert stale() == "abc"
    (tmp_path / "own.ipynb").write_text((tmp_path / "own.ipynb").read_text().replace("seed = 0", "seed = 1"))
    assert stale() == "abc"


def test_second_run_into_one_directory_is_rejected(command, samples, tmp_path):
    with FileLock(tmp_path / "out/.dropkit/lock"):
        status, message = command(*samples(a=QUICK))
    assert status == 2 and "Another run" in message


@pytest.mark.parametrize("sent", [signal.SIGINT, signal.SIGKILL], ids=["ctrl-c", "kill"])
def test_no_process_outlives_coordinator_and_rerun_finishes(command, samples, tmp_path, sent):
    arguments = samples(a=QUICK, b=WAITING + QUICK)
    # A test run that was started in the background would pass on its deafness to Ctrl-C.
    with running("dropkit", *arguments, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)) as coordinator:
        wait_for_kernel(tmp_path)
        descendants = coordinator.children(recursive=True)
        ours = {process.pid for process in (coordinator, *descendants)}
        listening = [link for link in psutil.net_connections() if link.pid in ours and link.status == "LISTEN"]
        assert {link.laddr.ip for link in listening} == {"127.0.0.1"}
        coordinator.send_signal(sent)
        assert coordinator.wait(60) != 0
    wait_until(lambda: all(map(has_ended, descendants)), 60)
    (tmp_path / "go").touch()
    assert command(*arguments)[0] == 0
    assert summary(tmp_path)["status"].tolist() == ["done", "done"] and not list(tmp_path.glob("out/.dropkit/run-*"))


def test_existing_cluster_survives_loss_of_worker(samples, tmp_path):
    local, quiet = ["--host", "127.0.0.1", "--no-dashboard"], {"stderr": subprocess.DEVNULL}
    local += ["--dashboard-address", "127.0.0.1:0", "--scheduler-file", tmp_path / "scheduler.json"]
    with ExitStack() as stack:
        stack.enter_context(running("dask", "scheduler", "--port", 0, *local, **quiet))
        for _ in range(2):
            stack.enter_context(running("dask", "worker", "--nthreads", 4, "--no-nanny", *local, **quiet))
        wait_until((tmp_path / "scheduler.json").exists)
        address = wait_until(lambda: pd.read_json(tmp_path / "scheduler.json", typ="series")["address"])
        arguments = samples(a=WAITING + QUICK, b=QUICK)
        coordinator = stack.enter_context(running("dropkit", *arguments, "--scheduler", address))
        kernel = wait_for_kernel(tmp_path)
        wait_until(
            (tmp_path / "out/b/state.json").exists
        )  # it did not queue behind the first, on a worker with spare threads
        kernel.parent().kill()
        wait_until(lambda: has_ended(kernel))
        (tmp_path / "go").touch()
        assert coordinator.wait(120) == 0
    assert summary(tmp_path)["message"].tolist() == ["Its worker was lost, so it was run again.", ""]


def test_local_cluster_without_workers_is_replaced(command, samples, monkeypatch):
    start_cluster, worker_counts = cluster._start_local_cluster, [0, 1]
    monkeypatch.setattr(cluster, "_start_local_cluster", lambda _: start_cluster(worker_counts.pop(0)))
    monkeypatch.setattr("dropkit.cohort.run._WORKER_TIMEOUT", 1)
    assert command(*samples(a=QUICK))[0] == 0 and not worker_counts
