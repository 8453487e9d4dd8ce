"""`dropkit lab`: start JupyterLab on a fresh copy of a template."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from dropkit.io.paths import ensure_writable_directory, require_path
from dropkit.reports.templates import copy_template

PENDING = "DROPKIT_PENDING_NOTEBOOK"  # the plugin opens and runs this notebook, once


def join_flag_values(arguments: Sequence[str]) -> list[str]:
    """Rewrite `--port 8899` as `--port=8899`, so that a JupyterLab flag's value is not parsed as the input."""
    from jupyter_server.serverapp import aliases
    from jupyterlab.labapp import LabApp

    joined: list[str] = []
    for argument in arguments:
        flag = re.fullmatch(r"--([\w.-]+)", joined[-1]) if joined and not argument.startswith("-") else None
        if flag and ("." in flag[1] or flag[1] in {*aliases, *LabApp.aliases}):
            joined[-1] += f"={argument}"
        else:
            joined.append(argument)
    return joined


def launch_lab(source: Path | None, template: str | None, flags: Sequence[str]) -> None:
    """Run JupyterLab with its authentication settings unchanged."""
    root = Path.cwd()
    if source is not None:
        source = Path(os.path.abspath(require_path(source)))
    if source or template:
        directory = source.parent if source and os.access(source.parent, os.W_OK) else ensure_writable_directory(root)
        root = root if directory.is_relative_to(root) else directory
        os.environ[PENDING] = copy_template(template or "clean", directory, source).relative_to(root).as_posix()
    os.chdir(root)
    from jupyterlab.labapp import LabApp

    LabApp.launch_instance(list(flags))
