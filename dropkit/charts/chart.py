"""A figure as data. Matplotlib and the browser canvas render the same description."""

import colorsys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np

from dropkit.charts.palette import BLUE, GREY, PALETTE

Array = np.ndarray  # as in core.sparse, which the render_worker's process should not have to import

_RAMP = np.array([(45, 95, 215), (160, 70, 170), (215, 65, 80), (218, 122, 0)])  # a colour bar, from low to high
SHADES = [
    "#" + "".join(f"{round(np.interp(fraction, range(4), channel)):02x}" for channel in _RAMP.T)
    for fraction in np.linspace(0, 3, 32)
]
type Box = tuple[float, float, float, float]  # left, right, bottom, top
_MIN_UMAP_POINTS = 5
_GRID = 400  # points closer than 1/400 of the plot cover each other


@dataclass(frozen=True)
class Layer:
    """One kind of mark. For `lines`, `y` has a row for each line; for `band` or raised `bars`, a low and a high
    row. `image` shows `values`."""

    kind: Literal["points", "lines", "band", "bars", "image", "vline", "hline", "text"]
    x: Any = ()
    y: Any = ()
    color: str = GREY
    label: str = ""
    values: Array | None = None  # colours by the chart's colour bar
    size: Any = 3.0  # a point's diameter, a line's or a bar's width
    opacity: float = 1.0
    names: Any = None  # of each text, point or line; indexed by `ids` if those are given
    ids: Array | None = None  # what a click or a lasso returns
    drag: str = ""  # the key under which a dragged rule reports
    align: Literal["left", "center", "right"] = "left"  # of a text

    def get_names(self, marks: Array) -> list[str]:
        keys = marks if self.kind == "text" or self.ids is None else self.ids[marks]
        names = [self.names[key] for key in keys] if isinstance(self.names, dict) else np.asarray(self.names)[keys]
        return list(map(str, names))


@dataclass(frozen=True)
class Chart:
    title: str
    xlabel: str = ""
    ylabel: str = ""
    layers: Sequence[Layer] = field(default_factory=list)
    xlog: bool = False
    ylog: bool = False
    color_label: str = ""
    color_range: tuple[float, float] = (0, 1)
    xticks: Sequence[str] | None = None  # names at 0, 1, 2...
    yticks: Sequence[str] | None = None
    margins: bool = False  # histograms of the points along both axes
    note: str = ""  # shown in place of marks that do not exist
    legend: Literal["upper right", "upper left", "center left", "lower left", "lower right"] = "upper right"

    def get_coordinates(self, layer: Layer) -> tuple[Array, Array]:
        """A layer's coordinates in the space where the axes are linear."""
        x, y = np.asarray(layer.x, dtype=np.float32), np.asarray(layer.y, dtype=np.float32)
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.log10(x) if self.xlog else x, np.log10(y) if self.ylog else y

    def compute_histograms(self) -> list[tuple[Array, Array]]:
        """Heights and edges along each axis, if the chart has margins."""
        if not self.margins:
            return []
        points = next(layer for layer in self.layers if layer.ids is not None)
        result = (np.histogram(values[np.isfinite(values)], 60) for values in self.get_coordinates(points))
        # The root lets a few hundred cells show beside many thousands of empty droplets.
        return [(np.sqrt(counts), edges) for counts, edges in result]

    def thin_layer(self, layer: Layer, view: Box | None = None, max_count: int = 3000) -> Layer:
        """Return `layer` without the points that are occluded or outside `view`."""
        if layer.kind != "points" or len(layer.x) <= max_count:
            return layer
        x, y = self.get_coordinates(layer)
        shown = np.isfinite(x) & np.isfinite(y)
        if view is not None:
            shown &= (x >= view[0]) & (x <= view[1]) & (y >= view[2]) & (y <= view[3])
        rows = np.flatnonzero(shown)
        if len(rows) > max_count:
            x_bins, y_bins = ((v - v.min()) * ((_GRID - 1) / max(np.ptp(v), 1e-9)) for v in (x[rows], y[rows]))
            topmost = np.full(_GRID * _GRID, -1)
            topmost[x_bins.astype(np.int32) * _GRID + y_bins.astype(np.int32)] = rows
            rows = np.sort(topmost[topmost >= 0])
        arrays = (name for name in ("x", "y", "values", "ids") if getattr(layer, name) is not None)
        picked: dict[str, Any] = {name: np.asarray(getattr(layer, name))[rows] for name in arrays}
        return replace(layer, **picked)


@dataclass(frozen=True)
class ChartVariants:
    """One plot in several colourings, by name. A page has a button for each, and a PNG shows the first."""

    charts: Mapping[str, Chart]


def make_value_layers(x: Array, y: Array, values: Array, **rest: Any) -> list[Layer]:
    """Return points coloured by `values`, and a legend entry if any value is missing."""
    missing = [Layer("points", label="No value")] if np.isnan(values).any() else []
    return [Layer("points", x, y, values=values, **rest), *missing]


def make_umap_chart(title: str, layers: list[Layer], coordinates: Array, labels: Array, **settings: Any) -> Chart:
    """Return `layers` without axes, and with each of `labels` on its points unless a larger group's covers that."""
    if len(coordinates) < _MIN_UMAP_POINTS:
        return Chart(title, note="There are too few barcodes, or too little structure, for a UMAP.")
    names, sizes = np.unique(labels[labels != ""], return_counts=True)
    extent = np.ptp(coordinates, axis=0)
    positions: dict[str, Array] = {}
    for name in names[np.argsort(-sizes, kind="stable")]:
        members = coordinates[labels == name]
        # The member nearest to the median, since the median itself may lie between two islands.
        position = members[np.abs(members - np.median(members, axis=0)).sum(axis=1).argmin()]
        if not any((np.abs(position - other) < extent / (7, 20)).all() for other in positions.values()):
            positions[str(name)] = position
    x, y = np.reshape(list(positions.values()), (-1, 2)).T
    legend_padding = Layer("points", [coordinates[:, 0].max() + 0.3 * extent[0]], [coordinates[:, 1].min()], opacity=0)
    layers = [*layers, Layer("text", x, y, names=list(positions), align="center"), legend_padding]
    return Chart(title, "", "", layers, xticks=[], yticks=[], legend="lower right", **settings)


def build_histogram(title: str, xlabel: str, values: Array) -> Chart:
    counts, edges = np.histogram(values[np.isfinite(values)], 40)
    bars = Layer("bars", (edges[1:] + edges[:-1]) / 2, counts, BLUE, size=edges[1] - edges[0])
    return Chart(title, xlabel, "Cells", [bars])


def get_color(index: int) -> str:
    """Return a colour for `index`. Beyond the palette, hues are a golden angle apart, legible in both themes."""
    if index < len(PALETTE):
        return PALETTE[index]
    linear_rgb = np.array(colorsys.hsv_to_rgb(index * 0.381966 % 1, (0.85, 0.6)[index % 2], 1)) ** 2.2
    linear_rgb *= min(1, (0.26, 0.19, 0.14)[index % 3] / (linear_rgb @ (0.2126, 0.7152, 0.0722)))
    linear_rgb += max(0, 0.14 - linear_rgb @ (0.2126, 0.7152, 0.0722)) * (1 - linear_rgb) * 1.2
    return "#" + "".join(f"{round(255 * channel ** (1 / 2.2)):02x}" for channel in linear_rgb)


def compute_robust_range(values: Array) -> tuple[float, float]:
    """Return colour bar limits from the 0.5% and 99.5% quantiles of `values`."""
    finite = values[np.isfinite(values)]
    if len(finite) == 0:
        return 0.0, 1.0
    low, high = np.quantile(finite[:: max(1, len(finite) // 20_000)], [0.005, 0.995])
    return float(low), float(high if high > low else max(finite.max(), low + 1))
