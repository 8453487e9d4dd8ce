"""Figures. Each draws from stored results alone, so it works on a reopened `.h5ad`, and none shows or saves.

`ax` is one axes, or one for each panel. A figure of one panel returns its axes; one of several returns the figure.
"""

from typing import Any

from anndata import AnnData

from dropkit.charts.draw import draw_charts
from dropkit.steps.ambient import charts as ambient_charts
from dropkit.steps.call import charts as call_charts
from dropkit.steps.call import model_charts
from dropkit.steps.cell_quality import charts as quality_charts
from dropkit.steps.compare import charts as compare_charts
from dropkit.steps.doublets import charts as doublet_charts
from dropkit.steps.embedding import UMAP_COLORINGS
from dropkit.steps.embedding.charts import UmapCharts
from dropkit.steps.impute.charts import ImputationCharts
from dropkit.steps.impute.diagnostics import build_check_charts, build_mixture_chart
from dropkit.steps.metrics import charts as metric_charts
from dropkit.steps.metrics.genes import resolve_gene
from dropkit.workflow.migrations import open_workspace

__all__ = [
    "ambient",
    "calls",
    "cell_map",
    "cell_pair",
    "cell_quality",
    "checks",
    "coefficients",
    "correlation",
    "correlation_by_type",
    "doublets",
    "embedding",
    "gene",
    "gene_correlation",
    "gene_pair",
    "imputed_gene",
    "markers",
    "mixture",
    "pca",
    "programmes",
    "qc",
    "roc",
    "score",
    "upset",
]


def _migrate(adata: AnnData) -> AnnData:
    return open_workspace(adata).adata


def qc(adata: AnnData, *, ax: Any = None) -> Any:
    """The QC report's figure: the rank plot, and the dropout curve with the ambient genes."""
    adata = _migrate(adata)
    return draw_charts([metric_charts.build_rank_chart(adata), metric_charts.build_dropout_chart(adata)], ax)


def gene(adata: AnnData, name: str, *, ax: Any = None) -> Any:
    """One gene's fraction of the counts across barcodes."""
    return draw_charts(metric_charts.build_gene_chart(_migrate(adata), name), ax)


def coefficients(adata: AnnData, *, ax: Any = None) -> Any:
    """Coefficient paths, and the held-out deviance."""
    adata = _migrate(adata)
    return draw_charts([model_charts.build_path_chart(adata), model_charts.build_deviance_chart(adata)], ax)


def score(adata: AnnData, *, color: str = "dropkick_score", ax: Any = None) -> Any:
    """Ambient fraction against detected genes, coloured by the score, another `obs` column or a gene."""
    return draw_charts(call_charts.build_score_chart(_migrate(adata), color), ax)


def calls(adata: AnnData, *, ax: Any = None) -> Any:
    """The rank plot coloured by call, and the barcodes rescued and rejected relative to a simple threshold."""
    adata = _migrate(adata)
    return draw_charts([metric_charts.build_rank_chart(adata), call_charts.build_rescue_chart(adata)], ax)


def cell_quality(adata: AnnData, *, ax: Any = None) -> Any:
    """The mitochondrial fraction against total counts, coloured by barcode class."""
    return draw_charts(quality_charts.build_metric_chart(_migrate(adata)), ax)


def cell_map(adata: AnnData, *, color: str = "Fate", ax: Any = None) -> Any:
    """The UMAP, by "Fate" (the barcode class), "Cluster", "Mitochondrial", "Doublet score", "Background" or a gene."""
    umap = UmapCharts(_migrate(adata))
    if color in UMAP_COLORINGS:
        return draw_charts(umap.build_colored_chart(color), ax)
    return draw_charts(umap.build_gene_chart(resolve_gene(adata, color)), ax)


def doublets(adata: AnnData, *, ax: Any = None) -> Any:
    """The doublet scores beside those of artificial doublets, and against total counts."""
    adata = _migrate(adata)
    return draw_charts([doublet_charts.build_score_histogram(adata), doublet_charts.build_score_scatter(adata)], ax)


def ambient(adata: AnnData, gene: str = "", *, ax: Any = None) -> Any:
    """Each cell's ambient fraction, and a gene by cluster before and after: by default the most corrected."""
    adata = _migrate(adata)
    return draw_charts(
        [ambient_charts.build_fraction_histogram(adata), ambient_charts.build_gene_chart(adata, gene)], ax
    )


def cell_pair(adata: AnnData, first: str | None = None, second: str | None = None, *, ax: Any = None) -> Any:
    """Two cells against each other, before and after imputation."""
    return draw_charts(ImputationCharts(_migrate(adata)).build_cell_pair(first, second), ax)


def gene_pair(adata: AnnData, first: str | None = None, second: str | None = None, *, ax: Any = None) -> Any:
    """Two genes against each other, before and after imputation."""
    return draw_charts(ImputationCharts(_migrate(adata)).build_gene_pair(first, second), ax)


def correlation(adata: AnnData, *, color: str | None = None, ax: Any = None) -> Any:
    """Cell-cell correlations before and after imputation, ordered by the `obs` column `color`."""
    return draw_charts(ImputationCharts(_migrate(adata), color).build_cell_correlations(), ax)


def gene_correlation(adata: AnnData, *, ax: Any = None) -> Any:
    """Correlations of the most changed genes, before and after imputation."""
    return draw_charts(ImputationCharts(_migrate(adata)).build_gene_correlations(), ax)


def correlation_by_type(adata: AnnData, *, color: str | None = None, ax: Any = None) -> Any:
    """Cell-cell correlations within and between the labels of the `obs` column `color`, before and after imputation."""
    return draw_charts(ImputationCharts(_migrate(adata), color).build_correlation_distributions(), ax)


def imputed_gene(adata: AnnData, gene: str | None = None, *, ax: Any = None) -> Any:
    """A gene on the UMAP, before and after imputation."""
    return draw_charts(ImputationCharts(_migrate(adata)).build_marker_umaps(gene), ax)


def pca(adata: AnnData, *, color: str | None = None, ax: Any = None) -> Any:
    """The first two principal components before and after imputation, coloured by an `obs` column."""
    return draw_charts(ImputationCharts(_migrate(adata), color).build_pca(), ax)


def mixture(adata: AnnData, gene: str | None = None, *, ax: Any = None) -> Any:
    """A gene's values with scImpute's fitted mixture."""
    return draw_charts(build_mixture_chart(ImputationCharts(_migrate(adata)), gene), ax)


def checks(adata: AnnData, *, ax: Any = None) -> Any:
    """Imputation's held-out error and its shuffled control."""
    return draw_charts(build_check_charts(_migrate(adata)), ax)


def upset(adata: AnnData, *, ax: Any = None) -> Any:
    """Barcodes kept by each combination of callers."""
    return draw_charts(compare_charts.build_upset_chart(_migrate(adata)), ax)


def roc(adata: AnnData, *, ax: Any = None) -> Any:
    """The score as a predictor of each other caller."""
    return draw_charts(compare_charts.build_roc_chart(_migrate(adata)), ax)


def embedding(adata: AnnData, *, ax: Any = None) -> Any:
    """The UMAP of all barcodes that any caller keeps, with its clusters."""
    return draw_charts(compare_charts.build_umap_chart(_migrate(adata)), ax)


def markers(adata: AnnData, *, ax: Any = None) -> Any:
    """A dot plot of each cluster's markers."""
    return draw_charts(compare_charts.build_marker_chart(_migrate(adata)), ax)


def programmes(adata: AnnData, *, ax: Any = None) -> Any:
    """cNMF's stability and error, for choosing the number of programmes."""
    return draw_charts(compare_charts.build_programme_chart(_migrate(adata)), ax)
