"""Install the last commit as newcomers do, outside the checkout, then run the demo and open the plugin."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from playwright.sync_api import expect

from scripts.pages import ROOT
from tests.browser.lab import Lab, browser_page, server

SOURCES = ("wheel", "git", "conda")


def run(*command, **settings):
    subprocess.run(list(map(str, command)), check=True, **settings)


def install(source, directory):
    prefix, clone = directory / "env", directory / "clone"
    run("git", "clone", "--quiet", ROOT, clone)
    if source == "conda":
        run("micromamba", "create", "--quiet", "--yes", "--prefix", prefix, "-f", "environment.yml", cwd=clone)
    else:
        run(sys.executable, "-m", "venv", prefix)
        pip = prefix / "bin/python", "-m", "pip", "--quiet", "--disable-pip-version-check"
        if source == "wheel":
            run(*pip, "wheel", "--no-deps", "--wheel-dir", directory, clone)
        run(*pip, "install", next(directory.glob("*.whl")) if source == "wheel" else f"git+{clone.as_uri()}")
    return prefix


def check(prefix, directory):
    # Root can write anywhere, so it gives up that power first.
    drop_privileges = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []
    package = next(prefix.glob("lib/python*/site-packages/dropkit"))
    run("chmod", "-R", "a-w", package)
    try:
        for which in ("first", "second"):
            start = time.perf_counter()
            run(
                *drop_privileges,
                prefix / "bin/dropkit",
                "demo",
                "-q",
                cwd=directory,
                env=os.environ | {"HOME": str(directory)},
            )
            print(f"  {which} demo: {time.perf_counter() - start:.1f} s")
        assert not list(package.rglob("*.nbi")), "the package's directory was not read-only"
        n_cells = json.loads((directory / "dropkit_demo_summary.json").read_text())["n_cells"]
        with server(directory, bin_dir=prefix / "bin") as address, browser_page() as page:
            lab = Lab(page, *address)
            lab.open_with_dropkit("dropkit_demo.h5ad")
            expect(lab.figure("calls", "cells")).to_have_text(f"{n_cells:,}")
            expect(lab.plot("qc", "Barcodes")).to_be_visible()
        print(f"  the plugin shows the same {n_cells:,} cells, on {package.parents[1].name}")
    finally:
        run("chmod", "-R", "u+w", package)


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("sources", nargs="*", choices=SOURCES, default=SOURCES)
for source in parser.parse_args().sources:
    print(source, flush=True)
    with tempfile.TemporaryDirectory() as temporary_path:
        check(install(source, Path(temporary_path)), Path(temporary_path))
