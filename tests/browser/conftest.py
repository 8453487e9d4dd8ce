import os
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

from tests.browser.lab import CHROMIUM, browser_page
from tests.helpers import ROOT


@pytest.fixture(scope="session")
def installed(tmp_path_factory):
    """The `bin` of an environment that has dropkit from its wheel alone, and borrows the other packages from ours."""
    if not CHROMIUM:
        (pytest.fail if os.environ.get("DROPKIT_REQUIRE_BROWSER") else pytest.skip)("Install chromium for these tests")
    prefix = tmp_path_factory.mktemp("installed")
    venv.create(prefix, symlinks=True, with_pip=True)
    next(prefix.glob("lib/*/site-packages")).joinpath("borrowed.pth").write_text(sysconfig.get_path("purelib"))
    for pattern in ("share/jupyter/[kn]*", "share/jupyter/lab", "share/jupyter/labextensions/*", "etc/jupyter/*/*"):
        for source in Path(sys.prefix).glob(pattern):
            if source.stem != "dropkit":
                link = prefix / source.relative_to(sys.prefix)
                link.parent.mkdir(parents=True, exist_ok=True)
                link.symlink_to(source)
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", prefix], cwd=ROOT, check=True)
    install = ["-m", "pip", "install", "--no-deps", "--no-index", "--ignore-installed", next(prefix.glob("*.whl"))]
    subprocess.run([prefix / "bin/python", *install], check=True)
    return prefix / "bin"


@pytest.fixture
def page(installed):
    """A page on which no script fails and nothing is asked of another host."""
    with browser_page() as page:
        addresses, problems = [], []
        page.on("request", lambda request: addresses.append(request.url))
        page.on("dialog", lambda dialog: problems.append(dialog.message))
        page.on("pageerror", lambda error: problems.append(error.stack) if "blob:" in (error.stack or "") else None)
        yield page
    assert problems == []
    assert [url for url in addresses if not url.startswith(("http://127.0.0.1:", "blob:", "data:", "file:"))] == []
