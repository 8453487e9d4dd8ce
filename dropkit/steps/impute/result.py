"""The result of `dk.impute`, and its Methods sentence."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from anndata import AnnData

from dropkit.core.summary import Summary
from dropkit.steps.impute import STEP

_METHOD_DESCRIPTIONS = {
    "posterior": "dropkit's sparse factor model, which like scImpute (Li and Li 2018) fills only likely dropouts",
    "lasso": "the lasso of scImpute's preprint (Li and Li 2018)",
    "nnls": "scImpute's non-negative least squares (Li and Li 2018)",
    "magic": "MAGIC (van Dijk et al. 2018)",
}


@dataclass(frozen=True, repr=False)
class ImputeResult(Summary):
    """The method ("none" if imputation would not help), the number of changed entries, and the validation results."""

    method: str
    n_changed: int
    n_entries: int
    messages: tuple[str, ...]
    checks: dict[str, Any]

    @classmethod
    def from_record(cls, adata: AnnData) -> Self:
        record = STEP.read_record(adata)
        counts = int(record["n_changed"]), int(record["n_entries"])
        return cls(str(record["method"]), *counts, tuple(map(str, record["messages"])), dict(record["checks"]))

    def format_headline(self) -> str:
        if not self.n_changed:
            return "Imputation changed nothing"
        return f"Imputed {self.n_changed:,} entries ({self.n_changed / self.n_entries:.1%}) with {self.method}"

    def format_statistics(self) -> dict[str, str]:
        statistics = {}
        if (held_out := self.checks.get("held_out")) and np.isfinite(held_out["imputed"]):
            statistics["held-out error, relative to gene means"] = (
                f"{held_out['imputed'] / held_out['gene_mean'] - 1:+.1%}"
            )
        if (simulated := self.checks.get("simulated")) and simulated.get(
            "tested", True
        ):  # formats 1 and 2 lack the key
            label = "false positives of a simulated difference, raw to imputed"
            statistics[label] = f"{simulated['raw_false']} to {simulated['imputed_false']}"
        if (silent := self.checks.get("silent")) and silent["silent"]:
            statistics["silent genes made positive"] = f"{silent['switched_on']:,} of {silent['silent']:,}"
        return statistics


def describe_methods(adata: AnnData) -> str:
    result = ImputeResult.from_record(adata)
    if result.method == "none":
        return "Imputation did not reduce the error in validation, so no value was changed."
    return f"{result.n_changed:,} entries were imputed with {_METHOD_DESCRIPTIONS[result.method]}."
