"""Render charts with matplotlib."""

import io
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.collections import LineCollection
from matplotlib.colors import ListedColormap, Normalize
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.text import Text

from dropkit.charts.chart import SHADES, Chart, Layer
from dropkit.charts.palette import GREY

_PANEL = (5.6, 4.2)  # inches
COLORMAP = ListedColormap(SHADES).with_extremes(bad=GREY)
_STYLE: Any = {
    "text.parse_math": False,  # users' names may hold dollar signs
    "font.size": 9,
    "axes.titlesize": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.use_mathtext": False,
}
_LABEL: Any = {"fontsize": 8, "in_layout": False, "bbox": {"color": "white", "alpha": 0.75, "pad": 0.6, "linewidth": 0}}


def draw_charts(charts: Chart | Sequence[Chart], ax: Any = None) -> Any:
    """Draw on the given axes or a new pyplot figure. Returns the axes, or for several charts the figure."""
    chart_list = [charts] if isinstance(charts, Chart) else charts
    if ax is None:
        import matplotlib.pyplot as plt

        # Outside the style, which would undo the settings that a notebook makes on its first figure.
        figure = plt.figure()
    with mpl.rc_context(_STYLE):
        if ax is None:
            axes = _create_axes(figure, len(chart_list))
        elif len(axes := list(np.ravel(ax))) == 1 < len(chart_list):
            axes = _split_axes(axes[0], len(chart_list))
        for chart, target in zip(chart_list, axes, strict=True):
            _draw_chart(chart, target)
            # The user's own axes made their texts before the style was set.
            for text in target.findobj(Text):
                text.set_parse_math(False)
    return axes[0] if isinstance(charts, Chart) else axes[0].get_figure(root=True)


def render_png(charts: Sequence[Chart], columns: int = 2) -> bytes:
    """Return `charts` as one PNG."""
    return render_panels(
        [partial(_draw_chart, chart) for chart in charts], columns, not any(map(_needs_layout_engine, charts))
    )


def _needs_layout_engine(chart: Chart) -> bool:
    return chart.margins or any(len(name) > 3 for name in (*(chart.xticks or ()), *(chart.yticks or ())))


def render_panels(
    panel_renderers: Sequence[Callable[[Axes], object]], columns: int = 2, is_plain: bool = False
) -> bytes:
    """Return one PNG with a panel for each of `panel_renderers`, without using pyplot."""
    figure, buffer = Figure(dpi=110), io.BytesIO()
    with mpl.rc_context(_STYLE):
        for render_panel, ax in zip(panel_renderers, _create_axes(figure, len(panel_renderers), columns, is_plain)):
            render_panel(ax)
        figure.savefig(buffer, format="png", pil_kwargs={"compress_level": 1})
    return buffer.getvalue()


def _create_axes(figure: Figure, n: int, columns: int = 2, is_plain: bool = False) -> list[Axes]:
    """Create `n` axes. If `is_plain`, margins are fixed, since layout takes as long as drawing."""
    columns = min(n, columns)
    rows = -(-n // columns)
    figure.set_size_inches(_PANEL[0] * (columns if n == 1 else max(columns, 1.5)), _PANEL[1] * rows)
    if is_plain:
        width, height = figure.get_size_inches()
        figure.subplots_adjust(0.8 / width, 0.55 / height, 1 - 0.65 / width, 1 - 0.35 / height, 0.38, 0.3)
    else:
        figure.set_layout_engine("constrained")
    return [figure.add_subplot(rows, columns, i + 1) for i in range(n)]


def _split_axes(ax: Axes, n: int) -> list[Axes]:
    ax.set_axis_off()
    return [ax.inset_axes((i / n, 0, 0.75 / n, 1)) for i in range(n)]


def _draw_chart(chart: Chart, ax: Axes) -> None:
    ax.set(xlabel=chart.xlabel, ylabel=chart.ylabel)
    ax.set_title(chart.title, loc="left", fontweight="bold", y=1.13 if chart.margins else 1)
    if chart.note:
        ax.text(0.5, 0.5, chart.note, ha="center", wrap=True, transform=ax.transAxes)
        ax.set(xticks=[], yticks=[])
        return
    for axis, is_log, set_scale in ((ax.xaxis, chart.xlog, ax.set_xscale), (ax.yaxis, chart.ylog, ax.set_yscale)):
        if is_log:
            set_scale("log")
            # Plain numbers read better than powers, and minor ticks are most of the drawing time.
            axis.set_major_formatter(lambda value, _: f"{value:,.0f}" if value >= 1 else f"{value:g}")
            axis.minorticks_off()
    norm = Normalize(*chart.color_range)
    for layer in chart.layers:
        _draw_layer(chart.thin_layer(layer), ax, norm)
    for axis, names, rotation in ((ax.xaxis, chart.xticks, 90), (ax.yaxis, chart.yticks, 0)):
        if names is not None:
            is_crowded = len(names) > 3 and max(map(len, names)) > 3
            axis.set_ticks(range(len(names)), names, rotation=rotation if is_crowded else 0, parse_math=False)
    if chart.margins:
        _draw_margins(chart, ax)
    if chart.color_label:
        ax.figure.colorbar(ScalarMappable(norm, COLORMAP), ax=ax, label=chart.color_label, shrink=0.8, pad=0.02)
    if keys := [_make_legend_handle(layer) for layer in chart.layers if layer.label]:
        ax.legend(handles=keys, loc=chart.legend, fontsize=8, framealpha=0.8, edgecolor="none")


def _draw_layer(layer: Layer, ax: Axes, norm: Normalize) -> None:
    x, y = np.asarray(layer.x), np.asarray(layer.y)
    style: dict[str, Any] = {"color": layer.color, "alpha": layer.opacity}
    match layer.kind:
        case "points" if layer.values is None and np.isscalar(layer.size):
            ax.plot(x, y, "o", markersize=layer.size, markeredgewidth=0, **style)
        case "points":
            order = slice(None) if layer.values is None else np.argsort(np.nan_to_num(layer.values, nan=-np.inf))
            shades = {"c": layer.values[order], "cmap": COLORMAP, "norm": norm} if layer.values is not None else style
            sizes = np.broadcast_to(np.square(layer.size), x.shape)[order]
            ax.scatter(x[order], y[order], s=sizes, linewidths=0, plotnonfinite=True, **shades)
        case "lines" if y.ndim == 1:
            ax.plot(x, y, linewidth=layer.size, **style)
        case "lines":
            ax.add_collection(
                LineCollection(list(np.stack(np.broadcast_arrays(x, y), -1)), linewidth=layer.size, **style)
            )
            ax.autoscale_view()
        case "band":
            ax.fill_between(x, *y, linewidth=0, **style)
        case "bars":
            bottom, top = y if y.ndim == 2 else (0, y)
            ax.bar(x, top - bottom, layer.size, bottom, **style)
        case "image":
            ax.imshow(np.asarray(layer.values), COLORMAP, norm, aspect="auto", origin="lower", interpolation="nearest")
        case "vline" | "hline":
            (ax.axvline if layer.kind == "vline" else ax.axhline)([*x, *y][0], linestyle="--", linewidth=1, **style)
        case "text":
            for position, name in zip(zip(x, y), layer.names):
                ax.annotate(
                    name,
                    position,
                    xytext=(4 * (layer.align == "left"), 1),
                    ha=layer.align,
                    textcoords="offset points",
                    **_LABEL,
                )


def _make_legend_handle(layer: Layer) -> Line2D:
    is_line = layer.kind in ("lines", "vline", "hline")
    style: Any = "none" if not is_line else "-" if layer.kind == "lines" else "--"
    return Line2D([], [], color=layer.color, label=layer.label, linestyle=style, marker="" if is_line else "o")


def _draw_margins(chart: Chart, ax: Axes) -> None:
    orientation: Any
    top, side = ax.inset_axes((0, 1.01, 1, 0.12), sharex=ax), ax.inset_axes((1.01, 0, 0.1, 1), sharey=ax)
    for margin, (heights, edges), orientation in zip(
        (top, side), chart.compute_histograms(), ("vertical", "horizontal")
    ):
        is_log = chart.xlog if margin is top else chart.ylog
        margin.stairs(heights, 10**edges if is_log else edges, fill=True, color=GREY, orientation=orientation)
        margin.set_axis_off()
