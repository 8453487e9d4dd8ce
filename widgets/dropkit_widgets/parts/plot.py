"""A `Chart` on a canvas. The browser gets thinned binary points; hovers, clicks and lassos are resolved here."""

from collections.abc import Callable, Sequence
from itertools import chain, repeat
from pathlib import Path
from typing import Any

import anywidget
import numpy as np
import traitlets
from matplotlib.path import Path as PolygonPath

from dropkit.charts import canvas
from dropkit.charts.chart import Box, Chart, Layer
from dropkit.core.sparse import Array


class Plot(anywidget.AnyWidget):
    """`on_click` gets a mark's id, `on_lasso` the ids of all points inside, and `on_drag` a rule's key and value."""

    _esm = canvas.load_script(Path(__file__).with_suffix(".js"))
    _css = canvas.STYLE
    spec = traitlets.Dict().tag(sync=True)

    def __init__(
        self,
        on_click: Callable[[int], None] | None = None,
        on_lasso: Callable[[Array], None] | None = None,
        on_drag: Callable[[str, float], None] | None = None,
    ) -> None:
        super().__init__(layout={"flex": "1 1 380px", "min_width": "300px"})
        self.on_click, self.on_lasso, self.on_drag = on_click, on_lasso, on_drag
        self.chart, self._view, self._shown = Chart(""), None, list[Layer]()
        self.on_msg(lambda _, message, __: self.handle_message(message))

    def show(self, chart: Chart) -> None:
        """Draw the chart. The zoom is kept while the axes stay the same."""
        if chart is self.chart:
            return
        if (chart.xlabel, chart.ylabel) != (self.chart.xlabel, self.chart.ylabel):
            self._view = None
        self.chart = chart
        self._show_thinned()

    def _show_thinned(self) -> None:
        chart = self.chart
        self._shown = shown = [chart.thin_layer(layer, self._view) for layer in chart.layers]
        self.spec = canvas.build_spec(chart, shown) | {
            "view": self._view,
            "lasso": self.on_lasso is not None,
            "clickable": self.on_click is not None,
            "draggable": self.on_drag is not None,
        }

    def zoom(self, view: Box | None) -> None:
        """Show this box, with the points that thinning had hidden in it."""
        self._view = view  # type: ignore[assignment]
        self._show_thinned()

    def handle_message(self, message: dict[str, Any]) -> None:
        """Act on a gesture. Coordinates are those of `Chart.get_coordinates`."""
        match message:
            case {"zoom": view}:
                self.zoom(view)
            case {"lasso": polygon} if self.on_lasso:
                self.on_lasso(self._find_enclosed_ids(np.array(polygon), message.get("hidden", ())))
            case {"drag": key, "to": x} if self.on_drag:
                self.on_drag(key, 10**x if self.chart.xlog else x)
            case {"layer": layer_index, "mark": index} if layer_index < len(self._shown):
                layer = self._shown[layer_index]
                if layer.ids is None or index >= len(layer.ids):
                    return
                if message.get("click") and self.on_click:
                    self.on_click(int(layer.ids[index]))
                elif layer.names is not None:
                    self.send({"layer": layer_index, "mark": index, "name": layer.get_names(np.array([index]))[0]})

    def _find_enclosed_ids(self, polygon: Array, hidden: Sequence[bool]) -> Array:
        result = [np.zeros(0, dtype=int)]
        for layer, is_hidden in zip(self.chart.layers, chain(hidden, repeat(False))):
            if layer.kind == "points" and layer.ids is not None and not is_hidden:
                points = np.column_stack(self.chart.get_coordinates(layer))
                result.append(layer.ids[PolygonPath(polygon).contains_points(points)])
        return np.unique(np.concatenate(result))
