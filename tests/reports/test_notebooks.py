import re
from pathlib import Path

import nbformat
import pytest

import dropkit as dk
from dropkit.engine import runner
from dropkit.reports.notebook import execute_notebook
from dropkit.reports.report import write_report
from dropkit.reports.templates import build_notebook_cells, copy_template, get_template_path
from dropkit.workflow.tasks import TASKS
from tests.helpers import SPECIAL_CHARACTERS, parse_page


def get_parameters_cell(path):
    return next(cell for cell in nbformat.read(path, 4).cells if "parameters" in cell.metadata.get("tags", []))


@pytest.mark.parametrize("task", TASKS)
def test_notebooks_match_step_declarations(task):
    cells = nbformat.read(get_template_path(TASKS[task].notebook), 4).cells
    assert [(cell.cell_type, cell.source) for cell in cells] == build_notebook_cells(task), "Run `make docs`."


@pytest.mark.parametrize(
    ("task", "flags", "finding"),
    [
        ("qc", "", "About 200 cells"),
        ("run", "--impute", "200 cells among 2,200"),
        ("impute", "", "Imputed"),
        ("compare", "--programmes 4 --restarts 4", "callers keep"),
    ],
)
def test_each_report_opens_with_its_findings_and_keeps_names_as_text(command, raw, tmp_path, task, flags, finding):
    raw.var_names = [*raw.var_names[:13], *(f"{SPECIAL_CHARACTERS}{i}" for i in range(raw.n_vars - 13))]
    dk.write(raw[raw.obs["true_cell"] | (task != "impute")].copy(), tmp_path / f"{SPECIAL_CHARACTERS}.h5ad")
    assert command(task, tmp_path / f"{SPECIAL_CHARACTERS}.h5ad", "-o", tmp_path, "-q", *flags.split()) == (0, "")
    report = parse_page(tmp_path / f"{SPECIAL_CHARACTERS}_{TASKS[task].report_suffix}")
    text = report.body.get_text()
    assert (
        SPECIAL_CHARACTERS in text and finding in text[: text.index("Counts were processed")] and "views." not in text
    )
    assert report.find("img") and all(image["src"].startswith("data:") for image in report.find_all("img"))
    assert not report.find_all("link") and [tag.attrs for tag in report.find_all("script")] == [{"type": "module"}]
    assert [link["href"][1:] for link in report.nav("a")] == [heading["id"] for heading in report("h2", id=True)]


def test_report_does_not_repeat_analysis(raw_path, tmp_path, monkeypatch):
    ran, run_step = [], runner.run_step
    monkeypatch.setattr(
        runner, "run_step", lambda workspace, step, options: ran.append(step.name) or run_step(workspace, step, options)
    )
    dk.Job(raw_path, tmp_path, impute=True).save(write_report)
    assert ran == [step.name for step in TASKS["run"].steps]


def test_under_papermill_no_widget_is_built(tmp_path):
    notebook = nbformat.read(get_template_path("call_cells"), 4)
    notebook.cells.append(nbformat.v4.new_code_cell("import sys; print('dropkit_widgets.parts.view' in sys.modules)"))
    nbformat.write(notebook, tmp_path / "demo.ipynb")
    assert execute_notebook(tmp_path / "demo.ipynb", {}, cwd=tmp_path).cells[-1].outputs[0].text == "False\n"
    assert all((tmp_path / f"demo_{suffix}").exists() for suffix in ("dropkick.h5ad", "report.html", "coef.png"))


def test_figures_display_in_successive_notebook_cells(raw_path, tmp_path):
    sources = [f"import dropkit as dk; a = dk.read({str(raw_path)!r}); dk.qc(a)", "dk.pl.qc(a);", "dk.pl.qc(a);"]
    nbformat.write(nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, sources))), tmp_path / "a.ipynb")
    assert [list(cell.outputs[-1].data) for cell in execute_notebook(tmp_path / "a.ipynb", {}).cells[1:]] == [
        ["text/plain", "image/png"]
    ] * 2


def test_cohort_notebook_runs_on_its_simulation(tmp_path):
    html = execute_notebook(get_template_path("cohort"), {}, cwd=tmp_path).cells[-1].outputs[-1]["data"]["text/html"]
    assert re.search(r"4 samples: 3 pass, 1 fail", html) and (tmp_path / "cohort/index.html").exists()


@pytest.mark.parametrize("name", [SPECIAL_CHARACTERS, "a\\1\\n", 'x"; print(1) #', "naïve\nline"])
def test_copied_template_holds_path_as_text_and_replaces_nothing(tmp_path, name):
    first, second = (copy_template("qc", tmp_path, tmp_path / f"{name}.h5ad") for _ in range(2))
    values = {}
    exec(get_parameters_cell(first).source, values)
    assert Path(values["input_path"]) == Path(f"{name}.h5ad") and first != second
