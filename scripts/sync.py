"""Rewrite what follows from the options and docstrings: the notebooks and docs/reference.md."""

import inspect
import re

import dropkit_widgets
import nbformat

import dropkit as dk
from dropkit.cohort import BatchOptions
from dropkit.reports.templates import build_notebook_cells, get_template_path
from dropkit.workflow.job_options import get_all_specs
from dropkit.workflow.tasks import TASKS
from scripts.pages import ROOT, markdown

INTRODUCTION = """# Reference

Made from the docstrings by `make docs`. `dk` is `dropkit`, and `views` is `dropkit_widgets`.

## Options

Each is a keyword in Python, a line in a parameter file, and a flag with hyphens (`--min-genes`). `batch` also takes
those of `run`.
"""


def build_option_rows():
    tasks = {name: task.get_specs() for name, task in TASKS.items()} | {"batch": BatchOptions.get_specs()}
    for name, spec in (get_all_specs() | BatchOptions.get_specs()).items():
        taken_by = [task for task, specs in tasks.items() if name in specs]
        default = (
            " ".join(map(str, spec.default)) if spec.is_list else "" if spec.default is None else str(spec.default)
        )
        choices = f" From: {', '.join(spec.choices)}." if spec.choices else ""
        yield f"`{name}`", default, ", ".join(taken_by), spec.help + choices


def describe(name, item):
    """A heading with the signature, then the docstring without the options, which stand in their own table."""
    if not callable(item) or item is dk.InputError:
        return f"### `{name}`\n\n{inspect.getdoc(item) if callable(item) else ', '.join(f'`{key}`' for key in item)}"
    own = inspect.signature(item).parameters.values()
    text, _, options = inspect.getdoc(item).partition("\n\nOptions\n-------")
    shown = [
        entry.replace(annotation=entry.empty) for entry in own if not (options and entry.kind is entry.KEYWORD_ONLY)
    ]
    signature = str(inspect.Signature(shown))[:-1] + (", **options)" if options else ")")
    text, _, example = text.partition("\n\nExamples\n--------\n")
    text = re.sub(r"(?m)^(\w+)\n    ", r"- `\1`: ", text.replace("Parameters\n----------\n", ""))
    return f"### `{name}{signature}`\n\n{text}" + (f"\n\n```pycon\n{example}\n```" if example else "")


def reference():
    parts = [INTRODUCTION + "\n" + markdown([("Option", "Default", "Commands", "Meaning"), *build_option_rows()])]
    modules = {"dk": dk, "dk.pl": dk.pl, "dk.comparison": dk.comparison, "dk.simulation": dk.simulation}
    for prefix, module in (modules | {"views": dropkit_widgets}).items():
        parts.append(f"## `{prefix}`\n\n{inspect.getdoc(module)}")
        items = {name: getattr(module, name) for name in module.__all__}
        parts += [describe(f"{prefix}.{name}", item) for name, item in items.items() if not inspect.ismodule(item)]
    return "\n\n".join(parts) + "\n"


def notebook(task):
    makers = {"markdown": nbformat.v4.new_markdown_cell, "code": nbformat.v4.new_code_cell}
    cells = [makers[kind](source, id=f"cell-{i}") for i, (kind, source) in enumerate(build_notebook_cells(task))]
    cells[1].metadata.update(tags=["parameters"], jupyter={"source_hidden": True})  # so that the verdict is in sight
    kernel = {"display_name": "Python 3", "language": "python", "name": "python3"}
    return nbformat.v4.new_notebook(cells=cells, metadata={"kernelspec": kernel, "language_info": {"name": "python"}})


if __name__ == "__main__":
    (ROOT / "docs/reference.md").write_text(reference())
    for task in TASKS.values():
        nbformat.write(notebook(task.name), get_template_path(task.notebook))
