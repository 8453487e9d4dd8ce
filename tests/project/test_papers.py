"""The papers' notebooks, run small."""

import nbformat
import pandas as pd
import pytest

import dropkit as dk
from dropkit.reports.notebook import execute_notebook
from tests.helpers import ROOT

# Each notebook's small parameters, and something that its last table must show.
SMALL = {
    "dropkick_simulations": ({"replicates": 1, "n_cells": 300, "n_genes": 3000}, "t['default'].min() > 0.99"),
    "dropkick_robustness": ({"n_cells": 200}, "t['default'].iloc[[0, 2]].tolist() == [1, 0]"),
    "dropkick_callers": ({"n_cells": 200, "restarts": 4}, "t['default'].min() > 0.7"),
    "scimpute_simulations": ({"n_genes": 600, "decays": [0.3]}, "t.iloc[0]['default'] < t.iloc[0]['magic']"),
    "scimpute_real_cells": ({"n_genes": 600}, "t.iloc[0]['default'] > t.iloc[0]['raw']"),
    "scimpute_differential": ({"n_genes": 600}, "t.loc['correlation with bulk'].idxmin() == 'raw'"),
}


def run(name, parameters, claim, directory):
    notebook = nbformat.read(ROOT / f"notebooks/papers/{name}.ipynb", 4)
    notebook.cells.append(nbformat.v4.new_code_cell(f"t = table; assert {claim}, t.to_string()"))
    nbformat.write(notebook, directory / "paper.ipynb")
    outputs = [
        output
        for cell in execute_notebook(directory / "paper.ipynb", parameters).cells
        for output in cell.get("outputs", [])
    ]
    assert any("image/png" in output.get("data", {}) for output in outputs)
    return "".join(output.get("text", "") for output in outputs)


@pytest.mark.parametrize("name", sorted(path.stem for path in ROOT.glob("notebooks/papers/*.ipynb")))
def test_notebook_runs_and_says_when_it_simulates(name, tmp_path):
    printed = run(name, *SMALL[name], tmp_path)
    assert ("on a simulation" in printed) != name.endswith("simulations") and "Warning" not in printed


def test_real_files_replace_simulation(tmp_path):
    course = dk.simulation.time_course(n_genes=300, cells_per_time=20)
    course.obs["cell_type"] = pd.Categorical(course.obs["time"].map({0: "H1", 96: "DEC"}))
    dk.write(course, tmp_path / "cells.h5ad")
    course.to_df("complete").groupby(course.obs["time"]).mean().T.to_csv(tmp_path / "bulk.csv")
    (tmp_path / "genes.txt").write_text("\n".join(course.var_names[course.var["changing"]]))
    files = {"cells": "cells.h5ad", "course": "cells.h5ad", "bulk": "bulk.csv", "reference": "genes.txt"}
    parameters = {f"{key}_path": str(tmp_path / name) for key, name in files.items()}
    assert "simulation" not in run("scimpute_differential", parameters, SMALL["scimpute_differential"][1], tmp_path)
