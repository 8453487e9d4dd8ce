"""The manual's examples run, and its links and generated pages are current."""

import doctest
import re
from importlib import import_module

import matplotlib.pyplot as plt
import pytest

import dropkit as dk
from scripts.sync import reference
from tests.helpers import ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
EXAMPLES = [code for path in PAGES for code in re.findall(r"(?s)```python\n(.*?)```", path.read_text())]


@pytest.mark.parametrize("code", EXAMPLES, ids=range(len(EXAMPLES)))
def test_example_runs_and_finds_cells(code, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    dk.write(dk.simulation.scenario("demo"), "demo/dropkit_demo.h5ad")  # as `make demo` leaves it
    exec(code, names := {})
    plt.close("all")
    assert names["adata"].obs["is_cell"].sum() > 900


def test_docstring_examples_pass():
    result = doctest.testmod(import_module("dropkit.api"))
    assert result.attempted > 0 and result.failed == 0


def test_reference_is_current():
    assert (ROOT / "docs/reference.md").read_text() == reference(), "Run `make docs`."


@pytest.mark.parametrize("path", PAGES, ids=lambda path: path.name)
def test_links_resolve(path):
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", path.read_text()):
        target = path.parent / name if name else path
        assert target.exists(), name
        assert not anchor or re.search(rf"(?im)^#+ {anchor.replace('-', '.')}$", target.read_text()), anchor
