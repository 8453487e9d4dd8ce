"""The gene model's view, with a slider along lambda."""

from collections.abc import Callable
from typing import Any

import ipywidgets as w
import numpy as np

from dropkit.steps.call.model_charts import read_selected_path
from dropkit_widgets.parts.controls import CONTROL_STYLE, create_button
from dropkit_widgets.views.step import StepView


class PathsView(StepView):
    help = "Hover a path for its gene, or drag the dashed line. Several alphas, such as 0.1 0.5, are compared."
    _lambdas = np.zeros(0)

    def create_extra_controls(self) -> list[Any]:
        help = "Further right is a larger lambda, which keeps fewer genes. Nothing is refitted."
        self.slider = w.IntSlider(description="Lambda", tooltip=help, readout=False, **CONTROL_STYLE)
        self.slider.observe(self._handle_slider, "value")
        help = "Go back to the lambda that cross-validation chose."
        return [self.slider, create_button("Cross-validated", help, lambda: self.change_options(penalty=None))]

    def get_event_handlers(self, part: str) -> dict[str, Callable[..., None]]:
        if part == "table":
            return {"on_click": lambda index: setattr(self.search, "value", self.table.frame["gene"].iloc[index])}
        return {} if part == "figures" else {"on_drag": lambda _, value: self.change_options(penalty=value)}

    def _handle_slider(self, change: dict[str, Any]) -> None:
        if len(self._lambdas):
            self.change_options(penalty=float(self._lambdas[-1 - min(change["new"], len(self._lambdas) - 1)]))

    def sync_controls(self) -> None:
        super().sync_controls()
        result = None if self.status.error else read_selected_path(self.job.adata)
        self._lambdas, index = (result[0]["lambdas"], result[1]) if result else (np.zeros(0), 0)
        self.slider.disabled, self.slider.max = not result, max(len(self._lambdas) - 1, 0)
        self.slider.value = self.slider.max - index
