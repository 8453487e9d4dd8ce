"""The notebook templates, and copies of them for live use. Imports no large library."""

import json
import re
from collections.abc import Mapping
from itertools import count
from pathlib import Path
from typing import Any

from dropkit.core.errors import FORMAT_VERSION
from dropkit.io.paths import get_distinctive_name, get_sample_name
from dropkit.workflow.tasks import TASKS

COHORT = "cohort"
NOTEBOOKS = (*(task.notebook for task in TASKS.values()), COHORT)


def get_template_path(name: str) -> Path:
    """Return the template's path: inside the package when installed, and beside it in a checkout."""
    package = Path(__file__).parents[1]
    return (package if (package / "notebooks").is_dir() else package.parent) / "notebooks" / f"{name}.ipynb"


def build_parameters_source(task: str) -> str:
    """Return the source of the `parameters` cell of the notebook of `task`."""
    lines = [
        'input_path = ""  # The count matrix. Leave it empty for simulated demo data.',
        'output_dir = "."  # Where results are saved.',
        f"format_version = {FORMAT_VERSION}  # Of these parameters.",
    ]
    for name, spec in TASKS[task].get_specs().items():
        default = list(spec.default) if spec.is_list else spec.default
        lines += [
            f"# {spec.help}",
            f"{name} = {json.dumps(default) if spec.kind is str and default else repr(default)}",
        ]
    return "\n".join(lines)


def build_notebook_cells(task: str) -> list[tuple[str, str]]:
    """Return the type and source of each cell of the notebook of `task`. The second holds the parameters."""
    start = f'import dropkit_widgets as views\n\njob = views.start("{task}", globals())\nviews.findings(job)'
    cells = [("markdown", f"# {TASKS[task].title}"), ("code", build_parameters_source(task)), ("code", start)]
    cells += [("markdown", "## Input"), ("code", "views.load(job)")]
    for view in TASKS[task].list_views():
        cells += [("markdown", f"## {view.title}\n{view.description}"), ("code", f'views.show(job, "{view.name}")')]
    cells += [("markdown", "## Methods"), ("code", "views.methods(job)")]
    return [*cells, ("markdown", "## Files"), ("code", "views.save(job)")]


def copy_template(name: str, directory: Path, input_path: Path | None = None) -> Path:
    """Copy a template into `directory` under an unused name, with `input_path` filled in."""
    notebook = json.loads(get_template_path(name).read_bytes())
    if input_path is not None:
        shown = str(input_path.relative_to(directory) if input_path.is_relative_to(directory) else input_path)
        values = {"sheet" if name == COHORT else "input_path": shown}
        if get_distinctive_name(input_path) != get_sample_name(input_path):
            values["name"] = get_distinctive_name(input_path)
        _set_parameters(notebook, values)
    stem = f"{get_distinctive_name(input_path)}_{name}" if input_path else name
    for number in count(1):
        path = directory / f"{stem}{f'-{number}' if number > 1 else ''}.ipynb"
        try:
            with path.open("x", encoding="utf-8") as file:
                json.dump(notebook, file, indent=1)
        except FileExistsError:
            continue
        break
    return path


def _set_parameters(notebook: dict[str, Any], values: Mapping[str, str]) -> None:
    cell = next(cell for cell in notebook["cells"] if "parameters" in cell["metadata"].get("tags", []))
    source = "".join(cell["source"])
    for name, value in values.items():
        # repr makes any file name a plain string literal.
        source = re.sub(rf'(?m)^{name} = (""|None)', f"{name} = {value!r}".replace("\\", "\\\\"), source)
    cell["source"] = source
