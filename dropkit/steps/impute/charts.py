"""Pairs of charts of a matrix before and after imputation."""

from functools import cached_property
from typing import Any

import numpy as np

from dropkit.charts.chart import Chart, Layer, compute_robust_range, get_color, make_umap_chart
from dropkit.charts.palette import BLUE, GREY, ORANGE
from dropkit.core.linalg import compute_pca, correlate_rows
from dropkit.core.sparse import Array, invert_nonzero, sum_rows
from dropkit.steps.impute.layout import read_layout
from dropkit.steps.impute.sample import STAGES, ImputedSample, to_dense

_UNIT = "log10(1 + counts)"
_HEAT_MAP_GENES = 24
_MAX_LEGEND_ENTRIES = 12


class ImputationCharts(ImputedSample):
    def build_cell_pair(self, first: str | None = None, second: str | None = None) -> list[Chart]:
        """Return two cells against each other over all genes, with the imputed points marked."""
        rows = self.locate_cells(first, second)
        stages = [to_dense(matrix[rows])[:, self.columns] for matrix in self.matrices]
        return _build_scatter_pair(self.adata.obs_names[rows], stages, self.adata.var_names[self.columns])

    def build_gene_pair(self, first: str | None = None, second: str | None = None) -> list[Chart]:
        """Return two genes against each other over all cells, with the imputed points marked."""
        columns = self.locate_genes(first, second)
        stages = [to_dense(matrix[:, columns])[self.cells].T for matrix in self.matrices]
        return _build_scatter_pair(self.adata.var_names[columns], stages, self.adata.obs_names[self.cells])

    @cached_property
    def _components(self) -> list[tuple[Array, Array]]:
        before, after = (compute_pca(values, 2, np.random.default_rng(0), passes=6) for values in self.values)
        signs = np.where((before[0] * after[0]).sum(axis=0) < 0, -1, 1)  # so that both plots have one orientation
        return [before, (after[0] * signs, after[1])]

    @cached_property
    def _cell_correlations(self) -> list[Array]:
        return [correlate_rows(values, values) for values in self.values]

    def build_cell_correlations(self) -> list[Chart]:
        """Return heat maps of the cells, ordered by label and then by angle in the first two components."""
        labels = self.get_labels(self.rows)
        scores = self._components[1][0]
        order = np.lexsort([np.arctan2(scores[:, 0], scores[:, -1]), labels])
        names, starts, sizes = np.unique(labels[order], return_index=True, return_counts=True)
        is_large = (sizes > 0.04 * len(labels)) & (names != "")
        centres = (starts + sizes / 2)[is_large]
        text = [Layer("text", centres, centres, names=names[is_large].tolist(), align="center")] * int(is_large.any())
        matrices = [values[np.ix_(order, order)] for values in self._cell_correlations]
        return _build_heat_maps(f"cell correlations{self.title_suffix}", matrices, text, xlabel="Cell", ylabel="Cell")

    def build_gene_correlations(self) -> list[Chart]:
        """Return heat maps of the most changed genes, ordered by hierarchical clustering."""
        from scipy.cluster.hierarchy import leaves_list, linkage

        indices = self.rank_changed_genes()[:_HEAT_MAP_GENES]
        if len(indices) > 2:
            after = self.values[1].T[indices]
            indices = indices[leaves_list(linkage(correlate_rows(after, after), "average"))]
        names = list(map(str, self.adata.var_names[self.genes[indices]]))
        matrices = [correlate_rows(values.T[indices], values.T[indices]) for values in self.values]
        return _build_heat_maps("gene correlations", matrices, [], xticks=names, yticks=names)

    def build_correlation_distributions(self) -> list[Chart]:
        """Return the distributions of the correlation of two cells, within a label and between labels."""
        labels = self.get_labels(self.rows)
        is_pair = np.triu(np.ones((len(labels),) * 2, dtype=bool), 1)
        is_within = labels[:, None] == labels
        groups = [("Within", is_pair & is_within, BLUE), ("Between", is_pair & ~is_within, ORANGE)]
        if not all(mask.any() for _, mask, _ in groups):
            note = "This needs cell types. Name them in the option labels."
            return [Chart(f"{stage}: within and between types", note=note) for stage in STAGES]
        edges = np.linspace(
            *compute_robust_range(np.ravel([values[is_pair] for values in self._cell_correlations])), 41
        )
        charts = []
        for stage, values in zip(STAGES, self._cell_correlations):
            layers = [
                Layer(
                    "lines",
                    (edges[1:] + edges[:-1]) / 2,
                    100 * np.histogram(values[mask], edges)[0] / mask.sum(),
                    color,
                    f"{name}: mean r = {values[mask].mean():.2f}",
                    size=2,
                )
                for name, mask, color in groups
            ]
            title = f"{stage}: within and between {self.label_column}"
            charts.append(Chart(title, "Pearson r of two cells", "% of pairs", layers, legend="upper left"))
        return charts

    def build_marker_umaps(self, gene: str | None = None) -> list[Chart]:
        """Return a gene on the UMAP. Cells in which it is zero are grey."""
        column = self.locate_genes(gene, None)[:1]
        name = self.adata.var_names[column[0]]
        rows, coordinates = read_layout(self.adata, self.cells)
        totals = sum_rows(self.matrices[0])[rows]
        scale = np.median(totals) * invert_nonzero(totals) if len(rows) else totals
        stages = [np.log10(to_dense(matrix[:, column])[rows, 0] * scale + 1) for matrix in self.matrices]
        labels = self.get_labels(rows)
        x, y = coordinates.T
        charts = []
        for stage, values in zip(STAGES, stages):
            is_positive = values > 0
            layers = [
                Layer("points", x[mask], y[mask], GREY, label, shades, ids=rows[mask], names=self.adata.obs_names)
                for mask, label, shades in ((~is_positive, "Zero", None), (is_positive, "", values[is_positive]))
            ]
            title = f"{stage}: {name} in {is_positive.sum() / max(len(rows), 1):.0%} of cells"
            colors = {"color_label": _UNIT, "color_range": (0, compute_robust_range(stages[1])[1])}
            charts.append(make_umap_chart(title, layers, coordinates, labels, **colors))
        return charts

    def build_pca(self) -> list[Chart]:
        if min(self.adata.shape) < 2:
            return [Chart(f"{stage}: PCA", note="PCA needs two cells and two genes.") for stage in STAGES]
        names, codes = np.unique(self.get_labels(self.rows), return_inverse=True)
        charts = []
        for stage, (scores, fractions) in zip(STAGES, self._components):
            layers = [
                Layer(
                    "points",
                    scores[codes == code, 0],
                    scores[codes == code, 1],
                    color=get_color(code),
                    label=str(name) if len(names) <= _MAX_LEGEND_ENTRIES else "",
                    size=5,
                    ids=self.rows[codes == code],
                    names=self.adata.obs_names,
                )
                for code, name in enumerate(names)
            ]
            x_label, y_label = (f"PC{index + 1} ({fractions[index]:.0%} of variance)" for index in range(2))
            charts.append(Chart(f"{stage}: PCA{self.title_suffix}", x_label, y_label, layers))
        return charts


def _build_scatter_pair(names: Any, stages: list[Array], point_names: Any) -> list[Chart]:
    is_changed = (stages[0] != stages[1]).any(axis=0)
    charts = []
    for stage, counts in zip(STAGES, stages):
        values = np.log10(counts + 1.0)
        changed_label = f"{'Imputed' if stage == 'After' else 'To be imputed'} ({is_changed.sum():,})"
        groups = ((np.flatnonzero(~is_changed), BLUE, "Unchanged"), (np.flatnonzero(is_changed), ORANGE, changed_label))
        layers = [
            Layer("points", values[0, ids], values[1, ids], color, label, opacity=0.6, ids=ids, names=point_names)
            for ids, color, label in groups
        ]
        title = f"{stage}: r = {correlate_rows(values, values)[0, 1]:.2f}"
        charts.append(Chart(title, f"{names[0]}, {_UNIT}", f"{names[1]}, {_UNIT}", layers, legend="upper left"))
    return charts


def _build_heat_maps(title: str, matrices: list[Array], overlays: list[Layer], **settings: Any) -> list[Chart]:
    is_off_diagonal = ~np.eye(len(matrices[0]), dtype=bool)
    settings |= {"color_range": compute_robust_range(np.ravel([values[is_off_diagonal] for values in matrices]))}
    return [
        Chart(
            f"{stage}: {title}", layers=[Layer("image", values=values), *overlays], color_label="Pearson r", **settings
        )
        for stage, values in zip(STAGES, matrices)
    ]
