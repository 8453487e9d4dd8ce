import os
import shutil
import subprocess
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from anndata import AnnData
from bs4 import BeautifulSoup
from scipy import sparse

import dropkit as dk

ROOT = Path(__file__).parents[1]
SPECIAL_CHARACTERS = "=1+1 <img src=x onerror=alert(1)> \"q\" 'r' $x$ {y}"


def simulate_small_sample(**changes):
    sizes = {"n_cells": 200, "n_empty": 2000, "n_genes": 1500, "n_types": 3, "depth": 3000, "empty_depth": 100}
    return dk.simulation.droplets(**sizes | changes)


def matrix(rows, genes=None):
    """An AnnData from a few rows of counts."""
    values = np.array(rows)
    var = pd.DataFrame(index=genes or [f"gene{i}" for i in range(values.shape[1])])
    return AnnData(sparse.csr_matrix(values), pd.DataFrame(index=[f"cell{i}" for i in range(len(values))]), var)


def to_dense(values):
    return values.toarray() if sparse.issparse(values) else np.asarray(values)


def find_shared_file(pattern):
    """A public data or reference file. The test is skipped where those are not beside the checkout."""
    directory = Path(os.environ.get("DROPKIT_DATA", ROOT.parent / "shared/data")).parent
    report_missing = pytest.fail if os.environ.get("DROPKIT_REQUIRE_DATA") else pytest.skip
    return next(iter(sorted(directory.glob(pattern))), None) or report_missing(f"No file matches {pattern}")


@cache
def _has_r_package(name):
    return (
        shutil.which("Rscript")
        and subprocess.run(["Rscript", "-e", f"find.package('{name}')"], capture_output=True).returncode == 0
    )


def run_r(package, code, directory):
    """Run R as an oracle, and return the numbers that it prints. Skips where the package is missing."""
    if not _has_r_package(package):
        pytest.skip(f"R's {package} is not installed")
    script = f"suppressMessages(library({package})); options(digits = 15); {code}"
    done = subprocess.run(["Rscript", "-e", script], cwd=directory, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return np.array(done.stdout.split(), dtype=float)


def parse_page(path):
    return BeautifulSoup(path.read_text(), "html.parser")


def build_manual_edits(adata, **barcodes):
    """Return the option `manual` for the `keep` and `drop` barcodes of the analysed `adata`."""
    return {"input": adata.uns["dropkit"]["qc"]["input"]} | {
        action: sorted(names) for action, names in barcodes.items()
    }


def click_button(view, button):
    button.click()
    view.wait()
