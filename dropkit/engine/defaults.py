"""The default result and view of a step."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from anndata import AnnData

from dropkit.charts.chart import build_histogram
from dropkit.core.counts import get_cell_mask
from dropkit.core.summary import Summary
from dropkit.engine.step import Step


@dataclass(frozen=True, repr=False)
class StepResult(Summary):
    """A step's findings: a headline, statistics by name (`figures`), and messages."""

    headline: str
    figures: dict[str, float]
    messages: tuple[str, ...]
    titles: Mapping[str, str]

    @classmethod
    def from_record(cls, adata: AnnData, step: Step) -> Self:
        record = step.read_record(adata)
        headline = str(record.get("headline", step.name))
        messages = tuple(map(str, record.get("messages", ())))
        return cls(headline, dict(record.get("figures", {})), messages, step.summary_columns)

    def format_headline(self) -> str:
        return self.headline

    def format_statistics(self) -> dict[str, str]:
        values = {title: self.figures.get(key, np.nan) for key, title in self.titles.items()}
        return {
            title: f"{value:,}" if float(value).is_integer() else f"{value:,.1f}"
            for title, value in values.items()
            if np.isfinite(value)
        }


def build_default_parts(adata: AnnData, step: Step) -> dict[str, Any]:
    columns = adata.obs[list(step.read_record(adata)["slots"].get("obs", []))].select_dtypes("number")
    is_cell = get_cell_mask(adata)
    charts = {name: build_histogram(name, name, values.to_numpy()[is_cell]) for name, values in columns.items()}
    return {"summary": step.get_result(adata)._repr_html_(), **charts}
