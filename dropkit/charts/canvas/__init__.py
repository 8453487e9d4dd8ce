"""Render charts on a browser's canvas, in the widgets and in pages alike."""

import json
import zlib
from base64 import b64encode
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from dropkit.charts.chart import SHADES, Chart, Layer

STYLE = Path(__file__).with_name("plot.css")
_PAGE = Path(__file__).with_name("page.js")
_MAX_PAGE_POINTS = 12_000  # points of a layer; a page cannot ask for more when it is zoomed


def load_script(host: Path = _PAGE) -> str:
    """Return the renderer's JavaScript, followed by the `host` script."""
    paths = *(Path(__file__).with_name(name) for name in ("draw.js", "mouse.js")), host
    return "\n".join(path.read_text(encoding="utf-8") for path in paths)


def build_spec(chart: Chart, layers: Sequence[Layer]) -> dict[str, Any]:
    """Return the renderer's input: `chart` with `layers` encoded as binary arrays."""
    return vars(chart) | {
        "layers": [_encode_layer(chart, layer) for layer in layers],
        "histograms": [list(map(_encode_float32, pair)) for pair in chart.compute_histograms()],
        "colors": SHADES,
    }


def pack_charts(charts: Mapping[str, Chart]) -> str:
    """Serialise `charts` and their point names for a page. Equal arrays are stored once."""
    pool: dict[bytes | tuple[str, ...], int] = {}

    def intern_item(item: bytes | tuple[str, ...]) -> dict[str, int]:
        return {"pooled": pool.setdefault(item, len(pool))}

    specs = []
    for label, chart in charts.items():
        layers = [chart.thin_layer(layer, max_count=_MAX_PAGE_POINTS) for layer in chart.layers]
        specs.append([label, chart_spec := build_spec(chart, layers)])
        for layer, encoded in zip(layers, chart_spec["layers"]):
            if layer.ids is not None and layer.names is not None:
                encoded["names"] = intern_item(tuple(layer.get_names(np.arange(len(layer.ids)))))
    text = json.dumps(specs, default=intern_item)
    items = [b64encode(item).decode() if isinstance(item, bytes) else item for item in pool]
    return b64encode(zlib.compress(json.dumps({"charts": text, "pool": items}).encode(), 1)).decode()


def _encode_float32(values: Any) -> bytes:
    return np.ascontiguousarray(values, dtype="<f4").tobytes()


def _encode_layer(chart: Chart, layer: Layer) -> dict[str, Any]:
    x, y = chart.get_coordinates(layer)
    encoded = {key: getattr(layer, key) for key in ("kind", "color", "label", "opacity", "drag", "align")}
    encoded |= {
        "x": _encode_float32(x),
        "y": _encode_float32(y),
        "size": _encode_float32(layer.size),
        "named": layer.ids is not None,
    }
    if layer.values is not None:
        encoded |= {"values": _encode_float32(layer.values), "width": np.shape(layer.values)[-1]}
    if layer.kind == "text":
        encoded["names"] = list(layer.names)
    return encoded
