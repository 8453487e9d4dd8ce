"""The UMAP view, on which a click on a cluster's row shows its first marker."""

from collections.abc import Callable

from dropkit_widgets.views.step import StepView


class UmapView(StepView):
    help = (
        "Draw around barcodes on the left UMAP to select them. Shift-drag to zoom. Click a legend's entry to hide it."
    )

    def get_event_handlers(self, part: str) -> dict[str, Callable[..., None]]:
        return {"on_click": self._show_gene} if part == "clusters" else super().get_event_handlers(part)

    def _show_gene(self, row: int) -> None:
        self.gene.value = self.clusters.frame["Markers"].iloc[row].split(", ")[0]
