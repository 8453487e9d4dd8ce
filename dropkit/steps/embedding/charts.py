"""The UMAP in each colouring, and the table of clusters."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from dropkit.charts.chart import (
    Chart,
    ChartVariants,
    Layer,
    compute_robust_range,
    get_color,
    make_umap_chart,
    make_value_layers,
)
from dropkit.charts.palette import GREY
from dropkit.core.sparse import Array
from dropkit.engine.workspace import Workspace
from dropkit.steps.barcode_classes import BARCODE_CLASS, build_class_layers
from dropkit.steps.cells import get_fitted_mask
from dropkit.steps.embedding import CLUSTER, UMAP, UMAP_COLORINGS
from dropkit.steps.embedding.stored import get_embedded_rows, read_coordinates, read_markers
from dropkit.steps.metrics.genes import get_gene_counts, resolve_gene

_NUMERIC_COLORINGS = {  # the obs column, its scale factor and its unit
    "Mitochondrial": ("pct_counts_mito", 1, "% of counts"),
    "Doublet score": ("doublet_score", 1, "Probability of two cells"),
    "Background": ("ambient_fraction", 100, "% of counts"),
}
_MAX_MARKER_PLOTS = 16


class UmapCharts:
    """Charts of the stored UMAP of `rows`, by default every embedded barcode."""

    def __init__(self, adata: AnnData, rows: Array | None = None) -> None:
        self.adata = adata
        self.rows = get_embedded_rows(adata) if rows is None else np.intersect1d(rows, get_embedded_rows(adata))
        self.first_markers = {name: genes.split(", ")[0] for name, genes in read_markers(adata).items()}
        self.clusters = adata.obs[CLUSTER].array[self.rows]
        self.point_size = float(np.clip(200 / np.sqrt(len(self.rows) + 1), 2, 6))
        coordinates = read_coordinates(adata, UMAP, self.rows) if len(self.rows) else np.zeros((0, 2))
        self.x: Array = coordinates[:, 0]
        self.y: Array = coordinates[:, 1]

    def _build_chart(self, title: str, layers: list[Layer], **settings: Any) -> Chart:
        names = np.array([*(f"{name} {self.first_markers[name]}" for name in self.clusters.categories), ""])
        return make_umap_chart(title, layers, np.column_stack([self.x, self.y]), names[self.clusters.codes], **settings)

    def build_value_chart(
        self, title: str, values: Array, unit: str, limits: tuple[float, float] | None = None
    ) -> Chart:
        style = {"size": self.point_size, "ids": self.rows, "names": self.adata.obs_names}
        layers = make_value_layers(self.x, self.y, values, **style)
        return self._build_chart(title, layers, color_label=unit, color_range=limits or compute_robust_range(values))

    def has_coloring(self, coloring: str) -> bool:
        return coloring not in _NUMERIC_COLORINGS or _NUMERIC_COLORINGS[coloring][0] in self.adata.obs

    def build_colored_chart(self, coloring: str) -> Chart:
        title = f"{coloring}: {len(self.rows):,} non-empty barcodes"
        if coloring == "Fate":
            return self._build_chart(title, build_class_layers(self.adata, self.rows, self.x, self.y, self.point_size))
        if coloring == "Cluster":
            masks = {get_color(int(name) - 1): self.clusters == name for name in self.first_markers}
            style: dict[str, Any] = {"size": self.point_size, "names": self.adata.obs_names}
            layers = [
                Layer("points", self.x[mask], self.y[mask], color, ids=self.rows[mask], **style)
                for color, mask in (masks | {GREY: self.clusters.isna()}).items()
                if mask.any()
            ]
            return self._build_chart(title, layers)
        if not self.has_coloring(coloring):
            return Chart(title, note="That step has not been run. `dropkit clean` runs it.")
        column, scale, unit = _NUMERIC_COLORINGS[coloring]
        values = scale * self.adata.obs[column].to_numpy(float)[self.rows]
        if column == "doublet_score":  # it is 0, not missing, in rows that were not scored
            values[~get_fitted_mask(self.adata)[self.rows]] = np.nan
        return self.build_value_chart(title, values, unit)

    def build_gene_chart(self, gene: str) -> Chart:
        total_counts = self.adata.obs["total_counts"].to_numpy()[self.rows].clip(1)
        return self.build_value_chart(
            gene, 100 * get_gene_counts(self.adata, gene, self.rows) / total_counts, "% of counts"
        )


def build_cluster_table(adata: AnnData) -> pd.DataFrame:
    """Return each cluster's markers, barcode counts by class, and median metrics."""
    titles = {"total_counts": "Counts", "pct_counts_mito": "% mito", "pct_counts_nuclear": "% nuclear"}
    obs = adata.obs.filter([CLUSTER, BARCODE_CLASS, *titles]).iloc[get_embedded_rows(adata)]
    medians = obs.filter(list(titles)).groupby(obs[CLUSTER], observed=True).median().round(1).rename(columns=titles)
    table = pd.crosstab(obs[CLUSTER], obs[BARCODE_CLASS]).rename_axis(columns=None).join(medians)
    markers = read_markers(adata)
    table.insert(0, "Markers", [markers[name] for name in table.index])
    return table.dropna(axis=1, how="all").reset_index(names="Cluster")


def build_parts(workspace: Workspace, view_state: Mapping[str, Any]) -> dict[str, Any]:
    adata = workspace.adata
    umap = UmapCharts(adata)
    markers = list(umap.first_markers.values())
    if view_state:
        gene = resolve_gene(adata, view_state["gene"]) if view_state["gene"] else next(iter(markers), "")
        colored: Any = umap.build_colored_chart(view_state["color"])
        marker_chart: Any = umap.build_gene_chart(gene) if gene else None
    else:
        colored = ChartVariants(
            {name: umap.build_colored_chart(name) for name in UMAP_COLORINGS if umap.has_coloring(name)}
        )
        gene_charts = {gene: umap.build_gene_chart(gene) for gene in markers[:_MAX_MARKER_PLOTS]}
        marker_chart = ChartVariants(gene_charts) if gene_charts else None
    return {"map": colored, "marker": marker_chart, "clusters": build_cluster_table(adata)}
