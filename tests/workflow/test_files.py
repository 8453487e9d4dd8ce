"""No result is lost or left stale, whatever the machine does."""

import json
import os
import resource
import signal
import subprocess
import sys
import threading
import time
from functools import partial

import anndata
import psutil
import pytest
from threadpoolctl import threadpool_info

import dropkit as dk
from dropkit.core.parallel import limit_threads
from dropkit.io.paths import get_distinctive_name
from dropkit.reports.notebook import execute_notebook
from dropkit.reports.templates import get_template_path
from dropkit.workflow.parameter_files import read_parameter_file, write_parameter_file
from tests.helpers import ROOT, simulate_small_sample


def read_files(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def start_command(*arguments, **settings):
    command = [sys.executable, "-m", "dropkit", *map(str, arguments)]
    return subprocess.Popen(command, stderr=subprocess.PIPE, text=True, **{"stdout": subprocess.DEVNULL} | settings)


def test_another_sample_of_same_name_is_rejected(command, raw_path, tmp_path):
    dk.write(simulate_small_sample(n_cells=120), tmp_path / "second/sample.h5ad")
    out = ["-o", tmp_path / "out", "--no-report"]
    command("run", raw_path, *out, "--export")
    before = read_files(tmp_path / "out")
    for task in ("run", "qc"):
        status, message = command(task, tmp_path / "second/sample.h5ad", *out)
        assert status == 2 and "--name" in message and "--overwrite" in message and str(raw_path) in message
    assert read_files(tmp_path / "out") == before
    assert command("run", tmp_path / "second/sample.h5ad", *out, "--overwrite")[0] == 0
    assert dk.read(tmp_path / "out/sample_dropkick.h5ad").obs["is_cell"].sum() == 120
    assert not list(tmp_path.glob("out/sample_cells*"))


def test_rerun_removes_stale_outputs_and_qc_preserves_calls(command, raw_path, tmp_path):
    out = ["-o", tmp_path / "out", "--no-report"]
    command("run", raw_path, *out, "--export", "--impute")
    (tmp_path / "out/sample_cells/mine.txt").touch()
    command("run", raw_path, *out, "--max-mito", 5)
    command("qc", raw_path, *out)
    left = {path.name for path in read_files(tmp_path / "out")}
    assert left == {
        "mine.txt",
        *(f"sample_{end}" for end in ("dropkick.h5ad", "summary.json", "qc.png", "coef.png", "score.png")),
    }
    summary = json.loads((tmp_path / "out/sample_summary.json").read_text())
    assert summary["n_cells"] == dk.read(tmp_path / "out/sample_dropkick.h5ad").obs["is_cell"].sum() < 200


def test_two_runs_at_once_do_not_mix_their_files(raw_path, tmp_path):
    dk.write(simulate_small_sample(n_cells=120), tmp_path / "second/sample.h5ad")
    runs = [start_command("run", path, "-o", tmp_path / "out") for path in (raw_path, tmp_path / "second/sample.h5ad")]
    assert sorted(run.wait() for run in runs) == [0, 2]
    n_cells = json.loads((tmp_path / "out/sample_summary.json").read_text())["n_cells"]
    assert dk.read(tmp_path / "out/sample_dropkick.h5ad").obs["is_cell"].sum() == n_cells
    assert f"{n_cells} cells among" in (tmp_path / "out/sample_report.html").read_text()


@pytest.mark.parametrize("path", ["liver/outs", "liver/outs/raw_feature_bc_matrix.h5", "liver/Solo.out/GeneFull/raw"])
def test_distinctive_name_skips_pipeline_directories(path):
    assert get_distinctive_name(path) == "liver"


@pytest.mark.parametrize("existing", ["liver/liver_dropkick.h5ad", "index.html", "summary.csv"])
def test_cohort_replaces_neither_its_input_nor_users_files(command, raw, tmp_path, existing):
    source = existing if existing.endswith("h5ad") else "liver.h5ad"
    dk.write(raw, tmp_path / source)
    if source != existing:
        (tmp_path / existing).write_text("mine")
    (tmp_path / "sheet.csv").write_text(f"sample,path\nliver,{source}")
    before = (tmp_path / existing).read_bytes()
    status, message = command("batch", tmp_path / "sheet.csv", "-o", tmp_path)
    assert status == 2 and existing in message and (tmp_path / existing).read_bytes() == before


def test_manual_edits_of_reopened_result_can_be_saved(called, tmp_path):
    manual = {"input": called.uns["dropkit"]["qc"]["input"], "drop": list(called.obs_names[:2])}
    dk.call_cells(called, manual=manual)
    dk.write(called, tmp_path / "result.h5ad")
    write_parameter_file((job := dk.Job(dk.read(tmp_path / "result.h5ad"))).options, job.task, tmp_path / "params.yaml")
    assert read_parameter_file(tmp_path / "params.yaml")["manual"] == manual


def test_full_disk_prints_one_line_error(command, raw_path, tmp_path):
    command("run", raw_path, "-o", tmp_path / "warm")  # so that no compiled kernel needs writing
    run = start_command(
        "run",
        raw_path,
        "-o",
        tmp_path / "out",
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (500_000,) * 2),
    )
    message = run.communicate()[1]
    assert run.returncode == 1 and "ulimit -f" in message and message.count("\n") == 1
    assert not list(tmp_path.glob("out/*"))


@pytest.mark.parametrize("sent", [signal.SIGTERM, signal.SIGKILL])
def test_stopped_run_leaves_no_partial_files(command, raw_path, tmp_path, sent):
    run = start_command("run", raw_path, "-o", tmp_path / "out")
    while not list(tmp_path.glob("out/.partial-*")):
        assert run.poll() is None
        time.sleep(0.005)
    run.send_signal(sent)
    run.communicate()
    if sent == signal.SIGKILL:
        command("qc", raw_path, "-o", tmp_path / "out", "--no-report")
    assert run.returncode != 0 and not list(tmp_path.glob("out/.partial-*"))


def test_broken_pipe_exits_zero(raw_path, tmp_path):
    run = start_command("qc", raw_path, "-o", tmp_path, "--no-report", stdout=subprocess.PIPE)
    run.stdout.close()
    assert (run.stderr.read(), run.wait()) == ("", 0)


def test_long_temporary_directory_does_not_stop_notebook(raw_path, tmp_path, monkeypatch):
    (long := tmp_path / ("x" * 120)).mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(long))
    execute_notebook(get_template_path("qc"), {"input_path": str(raw_path)}, cwd=tmp_path)
    assert (tmp_path / "sample_qc.png").exists()


def test_job_accepts_backed_matrix(raw_path, tmp_path):
    dk.Job(anndata.read_h5ad(raw_path, backed="r"), tmp_path / "out", impute=True).save()
    assert dk.read(tmp_path / "out/sample_imputed.h5ad").n_obs == 200


def test_overlapping_thread_limits_restore_blas_threads():
    def limits():
        return [pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"]

    before, entered, left = limits(), threading.Event(), threading.Event()

    def second():
        with limit_threads(1):
            entered.set()
            left.wait()

    with limit_threads(1):
        (other := threading.Thread(target=second)).start()
        entered.wait()
    during = limits()
    left.set()
    other.join()
    assert set(during) == {1} and limits() == before


def test_kernel_cache_tracks_dependencies_and_is_optional(tmp_path):
    head = "from dropkit.core.parallel import kernel\n"
    (tmp_path / "outer.py").write_text(f"{head}from inner import one\n@kernel\ndef two():\n    return one() + 1\n")

    def result(code):
        env = os.environ | {"PYTHONPATH": f"{tmp_path}{os.pathsep}{ROOT}"}
        return subprocess.run([sys.executable, "-B", "-c", code], env=env, capture_output=True, text=True).stdout

    for value in (1, 50):
        (tmp_path / "inner.py").write_text(f"{head}@kernel\ndef one():\n    return {value}\n")
        assert result("import outer; print(outer.two())") == f"{value + 1}\n"
    nowhere = "from numba.core import caching; caching.CacheImpl._locator_classes = []"
    assert result(f"{nowhere}; import outer; print(outer.two())") == "51\n"


@pytest.mark.parametrize("task", ["clean", "batch"])
@pytest.mark.parametrize("child_count", [1, 3])
def test_ctrl_c_prints_no_traceback(raw_path, tmp_path, task, child_count):
    """Ctrl-C signals the whole process group, here while the worker processes are starting."""
    restore_sigint = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)  # a background shell ignores it
    run = start_command(task, raw_path, "-o", tmp_path / "out", preexec_fn=restore_sigint, start_new_session=True)
    while len(psutil.Process(run.pid).children(recursive=True)) < child_count and not list(tmp_path.glob("out/.part*")):
        assert run.poll() is None
        time.sleep(0.005)
    os.killpg(run.pid, signal.SIGINT)
    message = run.communicate()[1]
    assert run.returncode == 1 and "Interrupted" in message and "Traceback" not in message
