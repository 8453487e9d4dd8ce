"""The filter summary: the barcodes, less each exclusion, down to the clean cells."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import pandas as pd
from anndata import AnnData

from dropkit.core.options import StepOptions
from dropkit.core.summary import Summary
from dropkit.engine.step import StepOutput
from dropkit.engine.workspace import Workspace
from dropkit.steps import verdict
from dropkit.steps.filter import STEP
from dropkit.steps.verdict.result import format_depth


@dataclass(frozen=True, repr=False)
class FilterResult(Summary):
    """The verdict, the barcodes that each filter excluded, and the statistics (`figures`) of all steps."""

    verdict: str
    messages: tuple[str, ...]
    n_barcodes: int
    figures: dict[str, float]
    excluded_counts: dict[str, int]  # by class label
    depth: str

    @classmethod
    def from_record(cls, adata: AnnData) -> Self:
        record = STEP.read_record(adata)
        exclusions = verdict.STEP.read_record(adata)["exclusions"]
        counts = {str(label): int(count) for label, count in zip(exclusions["label"], exclusions["count"]) if count}
        messages = tuple(map(str, record["messages"]))
        return cls(str(record["verdict"]), messages, adata.n_obs, dict(record["figures"]), counts, format_depth(adata))

    def format_headline(self) -> str:
        return f"{self.figures['n_clean']:,} clean cells from {self.n_barcodes:,} barcodes{self.depth}"

    def format_statistics(self) -> dict[str, str]:
        statistics = {"barcodes": f"{self.n_barcodes:,}"}
        statistics |= {label.lower(): f"- {count:,}" for label, count in self.excluded_counts.items()}
        return statistics | {"clean cells": f"= {self.figures['n_clean']:,}"}


def list_skipped_steps(workspace: Workspace, options: StepOptions) -> list[str]:
    reasons = {step.name: workspace.get_skip_reason(step) for step in workspace.steps if step.is_optional}
    return [f"The {name} step was skipped: {reason}." for name, reason in reasons.items() if reason]


def run_filter(workspace: Workspace, options: StepOptions) -> StepOutput:
    adata = workspace.adata
    record = verdict.STEP.read_record(adata)
    figures: dict[str, float] = {}
    for step in workspace.list_completed_steps(before=STEP):
        figures |= step.read_record(adata).get("figures", {})
    kept_count = int(adata.n_obs - record["exclusions"]["count"].sum())
    figures["n_clean"] = 0 if record["verdict"] == "fail" else kept_count
    messages = [*map(str, record["messages"]), *list_skipped_steps(workspace, options)]
    return StepOutput({"verdict": record["verdict"], "figures": figures, "messages": messages})


def build_parts(workspace: Workspace, view_state: Mapping[str, Any]) -> dict[str, Any]:
    result = FilterResult.from_record(workspace.adata)
    rows = [
        ("All barcodes", result.n_barcodes),
        *((label, -count) for label, count in result.excluded_counts.items()),
        ("Clean cells", result.figures["n_clean"]),
    ]
    table = pd.DataFrame(rows, columns=["Class", "Barcodes"])
    table["% of all"] = (100 * table["Barcodes"].abs() / result.n_barcodes).round(2)
    return {"table": table}
