"""Charts as PNG and HTML. The command renders them in a worker process that starts during the analysis."""

from base64 import b64encode
from collections.abc import Sequence
from dataclasses import replace
from html import escape

from dropkit.charts import render_worker
from dropkit.charts.canvas import pack_charts
from dropkit.charts.chart import Chart, ChartVariants, Layer


def render_png_image(charts: Sequence[Chart], columns: int = 2) -> bytes:
    """Return `charts` as one PNG."""

    def strip_layer(chart: Chart, layer: Layer) -> Layer:
        is_binned = chart.margins and layer.ids is not None  # its histograms need every point
        return layer if layer.kind == "text" else replace(layer if is_binned else chart.thin_layer(layer), names=None)

    return render_worker.render_charts(
        [replace(chart, layers=[strip_layer(chart, item) for item in chart.layers]) for chart in charts], columns
    )


def embed_image(png_bytes: bytes, description: str) -> str:
    """Return an HTML image with a data URL."""
    return f'<img alt="{escape(description)}" src="data:image/png;base64,{b64encode(png_bytes).decode()}">'


def render_figures(plots: Sequence[Chart | ChartVariants]) -> str:
    """Return HTML figures with PNG fallbacks, which the page's script replaces with canvases."""
    elements = []
    for charts in ({"": plot} if isinstance(plot, Chart) else plot.charts for plot in plots):
        first = next(iter(charts.values()))
        image = embed_image(render_png_image([first]), first.title)
        elements.append(f'<figure data-charts="{pack_charts(charts)}">{image}</figure>')
    return f'<div class="figures">{"".join(elements)}</div>'
