"""The result of `dk.qc`, `dk.call_cells` and `dk.check_cells`."""

from dataclasses import dataclass
from typing import Self

from anndata import AnnData

from dropkit.core.summary import Summary
from dropkit.steps.droplets.libraries import get_kind
from dropkit.steps.verdict import STEP

_STATISTICS = {  # the label and the format of each
    "n_dying": ("dying, not called", "{:,}"),
    "n_debris": ("debris", "{:,}"),
    "n_blank": ("blank wells", "{:,}"),
    "median_pct_mito": ("mitochondrial", "{:.1f}%"),
    "pct_ambient": ("ambient RNA per cell", "{:.1f}%"),
}


def format_depth(adata: AnnData) -> str:
    """Return the clause of a headline that gives the median kept cell's counts and genes."""
    figures = STEP.read_record(adata)["figures"]
    if "median_counts" not in figures:
        return ""
    unit = "reads" if get_kind(adata) == "plate" else "UMIs"
    return f", with a median of {figures['median_counts']:,.0f} {unit} and {figures['median_genes']:,.0f} genes"


@dataclass(frozen=True, repr=False)
class VerdictResult(Summary):
    """The verdict (`pass`, `warn` or `fail`), its reasons, and the sample's statistics (`figures`)."""

    verdict: str
    messages: tuple[str, ...]
    n_barcodes: int
    figures: dict[str, float]
    is_estimate: bool
    depth: str

    @classmethod
    def from_record(cls, adata: AnnData) -> Self:
        record = STEP.read_record(adata)
        messages = tuple(map(str, record["messages"]))
        return cls(
            str(record["verdict"]),
            messages,
            adata.n_obs,
            dict(record["figures"]),
            bool(record["is_estimate"]),
            format_depth(adata),
        )

    @property
    def n_cells(self) -> int:
        return int(self.figures["n_cells"])

    def format_headline(self) -> str:
        return f"{'About ' * self.is_estimate}{self.n_cells:,} cells among {self.n_barcodes:,} barcodes{self.depth}"

    def format_statistics(self) -> dict[str, str]:
        return {
            label: template.format(self.figures[key])
            for key, (label, template) in _STATISTICS.items()
            if self.figures.get(key)
        }
