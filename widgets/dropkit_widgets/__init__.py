"""dropkit's views. Each is one call on an AnnData, or on the `Job` that a notebook template starts.

In JupyterLab a view is a live widget. Under papermill, or with `live=False`, it is a static figure and table, and
ipywidgets is not even imported. Views of one AnnData follow each other's changes.
"""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from dropkit_widgets.api import (
        calls,
        cohort,
        compare,
        findings,
        imputation,
        load,
        methods,
        paths,
        qc,
        save,
        show,
        start,
    )

__all__ = [
    "calls",
    "cohort",
    "compare",
    "findings",
    "imputation",
    "load",
    "methods",
    "paths",
    "qc",
    "save",
    "show",
    "start",
]


def __getattr__(name: str) -> Any:
    # On first use, so that JupyterLab's server does not load the analysis along with `server`.
    if name not in __all__:
        raise AttributeError(f"module 'dropkit_widgets' has no attribute {name!r}")
    from dropkit_widgets import api

    return getattr(api, name)


def __dir__() -> list[str]:
    return __all__
