"""The QC view, in which a click on a gene shows it across barcodes."""

from collections.abc import Callable

from dropkit_widgets.views.step import StepView


class QcView(StepView):
    help = f"{StepView.help} Click a gene to see it across barcodes."

    def get_event_handlers(self, part: str) -> dict[str, Callable[..., None]]:
        return {"on_click": self._show_gene} if part == "dropout" else {}

    def _show_gene(self, column: int) -> None:
        self.gene.value = self.job.adata.var_names[column]
