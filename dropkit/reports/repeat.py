"""The Python call and the shell command that repeat a job."""

import shlex
import subprocess
import sys
from pathlib import Path

from dropkit.workflow.job import Job
from dropkit.workflow.saved_options import get_parameter_path


def format_python_call(job: Job) -> str:
    source = repr(str(job.input_path)) if job.input_path else "None" if job.source.is_demo else "adata"
    options = [f"{name}={value!r}" for name, value in job.options.get_changed(job.task).items()]
    arguments = [source, repr(str(job.output_dir)), repr(job.task.name), *options]
    return f"import dropkit as dk\ndk.Job({', '.join(arguments)}).save()"


def format_command(job: Job) -> str:
    """Return a command that reads the options from the task's parameter file."""
    paths = job.input_path or Path("INPUT"), job.output_dir, get_parameter_path(job.get_outputs(), job.task)
    source, directory, parameter_file = (str(path.absolute()) for path in paths)
    name_flag = ["--name", job.name] if job.options.name else []
    join = subprocess.list2cmdline if sys.platform == "win32" else shlex.join
    return join(["dropkit", job.task.name, source, "-o", directory, "--params", parameter_file, *name_flag])
