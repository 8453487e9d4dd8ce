"""From a raw single-cell RNA-seq count matrix to cells a biologist can trust."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.3.0-dev0"

if TYPE_CHECKING:
    from dropkit import comparison, pl, simulation
    from dropkit.api import (
        call_cells,
        check_cells,
        clean,
        compare,
        export_cells,
        find_doublets,
        get_denoised_expression,
        impute,
        qc,
        remove_ambient,
        run_caller,
    )
    from dropkit.core.errors import InputError
    from dropkit.io.read import read
    from dropkit.io.write import write
    from dropkit.workflow.job import Job

# Names load on first use, so that `import dropkit` and `dropkit --help` do not pay for NumPy or AnnData.
_MODULES = {"read": "io.read", "write": "io.write", "Job": "workflow.job", "InputError": "core.errors"}
_SUBPACKAGES = ("comparison", "pl", "simulation")
__all__ = [
    "InputError",
    "Job",
    "call_cells",
    "check_cells",
    "clean",
    "compare",
    "comparison",
    "export_cells",
    "find_doublets",
    "get_denoised_expression",
    "impute",
    "pl",
    "qc",
    "read",
    "remove_ambient",
    "run_caller",
    "simulation",
    "write",
]


def __getattr__(name: str) -> Any:
    if name in _SUBPACKAGES:
        return import_module(f"dropkit.{name}")
    if name in __all__:
        return getattr(import_module(f"dropkit.{_MODULES.get(name, 'api')}"), name)
    raise AttributeError(f"module 'dropkit' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
