"""The same tasks through the API, the command, the notebook and the widgets."""

import sys

from benchmarks.measure import DROPKIT, process, statement
from benchmarks.scaling import SIZES, cells, droplets
from dropkit.reports.templates import get_template_path
from dropkit.workflow.tasks import TASKS


def tasks():
    """Seconds from the file to the results. The API and widgets run in a warm process, and widgets write no files."""
    for task in TASKS:
        views = [view.name for view in TASKS[task].views()]
        for size in SIZES if task == "clean" else ["usual"]:  # `scaling` has the other tasks' steps at each size
            path, repeats = (cells if task == "impute" else droplets)(size), 1 + (size != "tenfold")
            job, command = (
                f"job = dk.Job({path!r}, 'out', {task!r}, overwrite=True)",
                (DROPKIT, task, path, "-o", "out", "--overwrite"),
            )
            runs = {
                "API": statement("dk.Job", f"{job}; job.save()", repeats),
                "widgets": statement(
                    "import dropkit_widgets as v; v.qc",
                    f"{job}\nfor name in {views}: v.show(job, name, live=True)",
                    repeats,
                ),
                "command": process(*command, "--no-report"),
                "with its report": process(*command),
                "notebook": process(
                    sys.executable,
                    "-m",
                    "papermill",
                    get_template_path(TASKS[task].notebook),
                    "ran.ipynb",
                    "-p",
                    "input_path",
                    path,
                    "-p",
                    "output_dir",
                    "out",
                    "-p",
                    "overwrite",
                    "True",
                ),
            }
            yield {"task": task, "input": size, **{name: round(run.seconds, 2) for name, run in runs.items()}}


TABLES = [tasks]
