"""Imports run one way: each layer may use only those before it."""

import ast
import json
import tomllib
from graphlib import TopologicalSorter

import pytest
import yaml

import dropkit as dk
from dropkit.workflow.tasks import list_steps
from tests.helpers import ROOT

LAYERS = [
    "core",
    "io",
    "simulation",
    "models",
    "charts",
    "engine",
    "steps",
    "workflow",
    "api",
    "pl",
    "comparison",
    "reports",
    "cohort",
    "cli",
]
STEP_USERS = {"steps", "workflow", "api", "pl", "comparison"}  # the last three are the public functions of single steps
JUPYTER = {"IPython", "papermill", "nbformat", "nbconvert", "nbclient", "jupyter_client"}
SOURCES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): ast.parse(path.read_text())
    for path in ROOT.glob("dropkit/**/*.py")
    if path.parent != ROOT / "dropkit" or path.stem in LAYERS
}


def list_imports(module):
    """Yield the modules that `module` imports, at any level of its code."""
    for node in ast.walk(SOURCES[module]):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            names = (f"{node.module}.{alias.name}" for alias in node.names)
            yield from (name if name in SOURCES else node.module for name in names)


def list_modules(layer):
    return [module for module in SOURCES if module.split(".")[1] == layer]


def test_every_module_has_a_layer():
    assert {path.stem for path in ROOT.glob("dropkit/[a-z]*")} - {"py"} == set(LAYERS)


@pytest.mark.parametrize("layer", LAYERS)
def test_layer_imports_only_lower_layers(layer):
    index = LAYERS.index(layer)
    imported = [name.split(".") for module in list_modules(layer) for name in list_imports(module)]
    allowed = set(LAYERS[: index + 1]) - (set() if layer in STEP_USERS else {"steps"})
    assert {parts[1] for parts in imported if parts[0] == "dropkit" and parts[1:]} <= allowed
    banned = {"dropkit_widgets", "ipywidgets", "anywidget"}
    banned |= JUPYTER if index < LAYERS.index("reports") else set()
    banned |= {"matplotlib", "seaborn"} if index < LAYERS.index("charts") else set()
    assert not banned & {parts[0] for parts in imported}


def test_imports_have_no_cycle():
    graph = {module: set(list_imports(module)) & set(SOURCES) for module in SOURCES}
    assert len(list(TopologicalSorter(graph).static_order())) == len(SOURCES)


@pytest.mark.parametrize("layer", ["core", "charts", "engine", "reports", "cohort"])
def test_generic_code_compares_with_no_step_name(layer):
    step_names = {step.name for step in list_steps()}
    comparisons = (
        node for name in list_modules(layer) for node in ast.walk(SOURCES[name]) if isinstance(node, ast.Compare)
    )
    constants = {node.value for item in comparisons for node in ast.walk(item) if isinstance(node, ast.Constant)}
    assert not constants & step_names


def test_plugin_has_packages_version():
    assert json.loads((ROOT / "widgets/labextension/package.json").read_text())["version"] == dk.__version__


def test_conda_environment_matches_pyproject():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    python, _, pip = yaml.safe_load((ROOT / "environment.yml").read_text())["dependencies"]
    version = (ROOT / ".python-version").read_text().strip()
    assert (python, project["requires-python"]) == (f"python={version}", f">={version}")
    assert pip["pip"] == [*project["dependencies"], "."]
