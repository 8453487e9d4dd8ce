"""The parts of the imputation view."""

from collections.abc import Mapping
from typing import Any

from anndata import AnnData

from dropkit.charts.chart import Chart
from dropkit.engine.workspace import Workspace
from dropkit.steps.impute import STEP
from dropkit.steps.impute.charts import ImputationCharts
from dropkit.steps.impute.diagnostics import build_check_charts, build_mixture_chart
from dropkit.steps.impute.result import ImputeResult


def build_report_charts(adata: AnnData) -> list[Chart]:
    charts = ImputationCharts(adata)
    return [
        *charts.build_gene_pair(),
        *charts.build_cell_pair(),
        *charts.build_marker_umaps(),
        *charts.build_gene_correlations(),
        *charts.build_cell_correlations(),
        *charts.build_correlation_distributions(),
    ]


def build_parts(workspace: Workspace, view_state: Mapping[str, Any]) -> dict[str, Any]:
    adata = workspace.adata
    result = ImputeResult.from_record(adata)
    if not view_state:
        if not result.n_changed:
            return {"summary": "<p>Nothing was changed, so there is no before and after.</p>"}
        return {
            f"chart {index}": chart
            for index, chart in enumerate([*build_report_charts(adata), *build_check_charts(adata)])
        }
    pairs = workspace.get_cached("before and after", STEP.read_record(adata)["key"], lambda: ImputationCharts(adata))
    first, second = view_state["first"], view_state["second"]
    left, *others = {
        "Gene pair": lambda: pairs.build_gene_pair(first, second),
        "Cell pair": lambda: pairs.build_cell_pair(first, second),
        "UMAP": lambda: pairs.build_marker_umaps(first),
        "Gene correlations": pairs.build_gene_correlations,
        "Correlations": pairs.build_cell_correlations,
        "Within and between": pairs.build_correlation_distributions,
        "PCA": pairs.build_pca,
        "Mixture": lambda: [build_mixture_chart(pairs, first)],
        "Checks": lambda: build_check_charts(adata),
    }[view_state["kind"]]()
    return {"summary": result._repr_html_(), "left": left, "right": others[0] if others else None}
