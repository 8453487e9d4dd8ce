"""The comparison view, in which a click lights up a cluster or a combination of callers."""

from collections.abc import Callable
from typing import Any

import ipywidgets as w
import numpy as np

from dropkit.steps.call import CallOptions
from dropkit.steps.compare.agreement import encode_combinations
from dropkit.steps.compare.charts import build_call_table
from dropkit_widgets.parts.controls import CONTROL_STYLE
from dropkit_widgets.views.step import StepView


class CompareView(StepView):
    help = "Click a bar, a cluster or a row of the table to light up its barcodes."

    def create_extra_controls(self) -> list[Any]:
        help = f"{CallOptions.get_specs()['adopt'].help} Ctrl-click for several."
        return [self.bind_control("adopt", w.SelectMultiple(description="Adopt", tooltip=help, **CONTROL_STYLE))]

    def get_event_handlers(self, part: str) -> dict[str, Callable[..., None]]:
        selectors: dict[str, Callable[[int], Any]] = {
            "upset": lambda code: encode_combinations(build_call_table(self.job.adata)) == code,
            "embedding": lambda index: self._get_cluster_mask(self.job.adata.obs["compare_cluster"].iloc[index]),
            "clusters": lambda index: self._get_cluster_mask(self.clusters.frame["cluster"].iloc[index]),
        }

        def select_group(index: int) -> None:
            if not self.is_stale():  # or the click would be on clusters that are no longer there
                self.selection = np.flatnonzero(selectors[part](index))

        return (
            {"on_click": lambda index: self.submit_action(lambda: select_group(index), is_local=True)}
            if part in selectors
            else {}
        )

    def _get_cluster_mask(self, number: object) -> Any:
        return self.job.adata.obs["compare_cluster"] == str(number)

    def sync_controls(self) -> None:
        if not self.status.error and not self.is_stale():
            self.controls["adopt"].options = list(build_call_table(self.job.adata))
        super().sync_controls()
