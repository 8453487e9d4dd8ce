"""Charts of a cohort. `figures` has a row for each sample and a column for each figure."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from dropkit.charts.chart import Chart, Layer, get_color
from dropkit.charts.draw import render_panels
from dropkit.charts.palette import BLUE, GREY, ORANGE, RED
from dropkit.core.sparse import Array

_COLORS = {"pass": BLUE, "warn": ORANGE, "fail": RED}
_MAX_CURVES = 12
_MAX_NAMES = 35  # more cannot be read along an axis


def _truncate_name(name: str) -> str:
    return name if len(name) <= 20 else f"{name[:9]}…{name[-10:]}"


def build_rank_curves(summaries: Mapping[str, Any]) -> Chart:
    """Return every sample's rank curve. Up to `_MAX_CURVES` are labelled; more are coloured by verdict."""
    layers, labelled_verdicts, names = [], set(), list(summaries)
    for i, (name, summary) in enumerate(summaries.items()):
        verdict, curve = summary["verdict"], summary["rank_curve"]
        color, label = _COLORS[verdict], "" if verdict in labelled_verdicts else verdict
        if len(names) <= _MAX_CURVES:
            color, label = get_color(i), _truncate_name(name)
        layers.append(
            Layer("lines", curve["rank"], curve["total"], color, label, size=1.2, ids=np.array([i]), names=names)
        )
        labelled_verdicts.add(verdict)
    return Chart("Rank curves", "Barcode rank", "Total counts", layers, xlog=True, ylog=True, legend="lower left")


def build_sample_charts(figures: pd.DataFrame, is_outlier: Array) -> list[Chart]:
    """A bar for each sample that has the figure, in the sheet's order."""
    x, charts = np.arange(len(figures)), []
    names = list(map(_truncate_name, figures.index)) if len(x) <= _MAX_NAMES else None
    for title, values in figures.dropna(axis=1, how="all").items():
        has_value = values.notna().to_numpy()
        groups = ((has_value & ~is_outlier, GREY, ""), (has_value & is_outlier, RED, "Outlier in some figure"))
        layers = [
            Layer("bars", x[mask], values[mask], color, label, size=0.8, ids=x[mask], names=figures.index)
            for mask, color, label in groups
            if mask.any()
        ]
        layers.append(
            Layer("text", x[~has_value], 0 * x[~has_value], names=["n/a"] * np.sum(~has_value), align="center")
        )
        charts.append(
            Chart(str(title), "" if names else "Sample, in the sheet's order", str(title), layers, xticks=names)
        )
    return charts


def render_metadata_panels(figures: pd.DataFrame, groups: pd.Series) -> bytes:
    """Plot each statistic against `groups`: a scatter plot if numeric with many values, else a strip plot."""
    import seaborn as sns

    numbers = pd.to_numeric(groups.str.replace(r"^(\d+),(\d{1,2})$", r"\1.\2", regex=True), errors="coerce")
    are_numbers, labels = numbers.count() == (groups != "").sum(), groups.replace("", "(none)")
    is_numeric, order = (
        are_numbers and numbers.nunique() > 8,
        labels[numbers.sort_values().index] if are_numbers else labels,
    )

    def draw_panel(title: str, ax: Any) -> None:
        values = figures[title].to_numpy()
        if is_numeric:
            sns.scatterplot(x=numbers.to_numpy(), y=values, color=BLUE, ax=ax)
        else:
            sns.stripplot(
                x=labels.to_numpy(object),
                y=values,
                order=list(order.unique()),
                color=BLUE,
                jitter=False,
                alpha=0.7,
                ax=ax,
            )
            names = [_truncate_name(label.get_text()) for label in ax.get_xticklabels()]
            ax.set_xticks(ax.get_xticks(), names, rotation=90 * (len(names) > 5))
        ax.set(xlabel=groups.name, ylabel=title, ylim=(0, 1.1 * np.nanmax([*values, 1])))

    return render_panels([partial(draw_panel, title) for title in figures])
