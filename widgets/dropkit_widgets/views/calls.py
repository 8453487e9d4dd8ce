"""The calls view, in which the training thresholds can be dragged."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

from dropkit.steps.call.charts import invert_arcsinh
from dropkit_widgets.parts.controls import create_button
from dropkit_widgets.views.step import StepView


class CallsView(StepView):
    help = (
        "Draw around barcodes to select them. Drag a line's handle to refit on your own thresholds. Shift-drag to zoom."
    )

    def create_extra_controls(self) -> list[Any]:
        reset = create_button("Automatic", "Forget your thresholds.", lambda: self.change_options(thresholds=None))
        box = self.bind_control("thresholds")
        box.tooltip = "One or two training thresholds, in the units of the plot: genes, unless you chose a metric."
        return [box, reset]

    def get_event_handlers(self, part: str) -> dict[str, Callable[..., None]]:
        return super().get_event_handlers(part) | ({"on_drag": self._handle_drag} if part == "scores" else {})

    def _handle_drag(self, key: str, value: float) -> None:
        rules = {layer.drag: float(layer.x[0]) for layer in self.scores.chart.layers if layer.drag} | {key: value}
        self.change_options(thresholds=self.to_option_units("thresholds", sorted(rules.values())))

    def to_control_units(self, name: str, value: Any) -> Any:
        if name != "thresholds":
            return value
        return tuple(
            np.format_float_positional(cut, 4, fractional=False, trim="-")
            for cut in invert_arcsinh(self.job.options.metrics[0], value)
        )

    def to_option_units(self, name: str, value: Any) -> Any:
        if name == "thresholds" and self.job.options.metrics[0].startswith("arcsinh_"):
            with suppress(ValueError):  # the option will say what is wrong with it
                return np.arcsinh(np.array(value, float)).round(5).tolist()
        return value
