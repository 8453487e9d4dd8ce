"""Run the papers' notebooks at full size into papers/, and with the public data also update docs/papers.md."""

import argparse
from base64 import b64decode
from pathlib import Path

from bs4 import BeautifulSoup

from dropkit.reports.notebook import execute_notebook, write_report
from scripts.pages import ROOT, fill, markdown

FILES = {
    "dropkick_robustness": {"input_path": "*breast*"},
    "dropkick_callers": {"input_path": "*breast*"},
    "scimpute_real_cells": {"embryo_path": "*deng*", "lines_path": "*3lines*"},
}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("data", type=Path, nargs="?", help="A directory that holds the public data sets.")
parser.add_argument("--only", default="*", help="A pattern of notebook names.")
arguments = parser.parse_args()
(ROOT / "papers").mkdir(exist_ok=True)
for path in sorted(ROOT.glob(f"notebooks/papers/{arguments.only}.ipynb")):
    parameters = {}
    for name, pattern in FILES.get(path.stem, {}).items() if arguments.data else ():
        result = sorted(arguments.data.absolute().rglob(pattern)) or parser.error(f"{arguments.data} has no {pattern}.")
        parameters[name] = str(result[0])
    notebook = execute_notebook(path, parameters, save_as=ROOT / "papers" / path.name)
    write_report(notebook, path.stem, ROOT / "papers" / f"{path.stem}.html")
    print(f"Wrote papers/{path.stem}.html")
    if arguments.data:
        rows = BeautifulSoup(notebook.cells[-1].outputs[-1].data["text/html"], "html.parser").find_all("tr")
        header, _, *body = ([cell.get_text() for cell in row.find_all(["th", "td"])] for row in rows)
        body = [[name, *(f"{float(value):zg}".replace("nan", "") for value in values)] for name, *values in body]
        fill("papers.md", path.stem, markdown([header, *body]))
        figure = next(cell for cell in notebook.cells if "key-figure" in cell.metadata.tags).outputs[-1]
        (ROOT / f"docs/images/{path.stem}.png").write_bytes(b64decode(figure.data["image/png"]))
