import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.colors import to_rgb
from sklearn.neighbors import NearestNeighbors

import dropkit as dk
from dropkit.charts.chart import SHADES, get_color
from dropkit.charts.palette import GREY
from dropkit.cohort import charts as cohort
from dropkit.core.linalg import find_nearest_neighbors
from dropkit.models.embedding.layout import compute_umap_layout
from dropkit.reports.lab import join_flag_values
from dropkit.reports.methods import build_methods_paragraph
from dropkit.steps.call import charts, model_charts


def test_colors_are_distinct_and_legible_in_both_themes():
    series = [get_color(i) for i in range(40)]
    light = np.array([to_rgb(color) for color in (*series, *SHADES, GREY, "#111111")])
    light = (
        np.where(light <= 0.04045, light / 12.92, ((light + 0.055) / 1.055) ** 2.4) @ (0.2126, 0.7152, 0.0722) + 0.05
    )
    assert len(set(series)) == 40 and (1.05 / light[:-1]).min() >= 3 and (light[:-1] / light[-1]).min() >= 3


def test_methods_describe_and_cite_only_completed_steps(raw):
    text, references = build_methods_paragraph(job := dk.Job(raw, task="clean", skip="ambient"))
    assert f"dropkit {dk.__version__}" in text and "MT-1, MT-2" in text and "Ambient RNA" not in text
    assert [reference.split()[0] for reference in references] == ["Heiser"]
    manual = {"input": raw.uns["dropkit"]["qc"]["input"], "drop": list(raw.obs_names[raw.obs["is_cell"]][:3])}
    job.set_options(adopt=["dropkit", "knee"], combine="all", manual=manual, min_genes=60, impute=True, method="nnls")
    job.run()
    text, references = build_methods_paragraph(job)
    assert (
        "dropkit and a cut on the barcode rank curve" in text and "3 were dropped" in text and "min_genes = 60" in text
    )
    assert [reference.split()[0] for reference in references] == ["Heiser", "Li"]


def test_layout_separates_initially_mixed_groups():
    rng, groups = np.random.default_rng(0), np.arange(900) % 6
    points = rng.normal(0, 4, (6, 10))[groups] + rng.normal(size=(900, 10))
    positions = compute_umap_layout(find_nearest_neighbors(points, 10)[1], points[:, :2], 0)
    assert (groups[NearestNeighbors(n_neighbors=10).fit(positions).kneighbors()[1]] == groups[:, None]).mean() > 0.98


def test_score_plot_is_in_genes_and_marks_edits_and_missing_values(called):
    manual = {"input": called.uns["dropkit"]["qc"]["input"], "drop": list(called.obs_names[called.obs["is_cell"]][:3])}
    dk.call_cells(called, manual=manual)
    called.obs["partial"] = np.where(called.obs["is_cell"], 1, np.nan)
    chart = charts.build_score_chart(called, "partial")
    assert chart.layers[1].x == pytest.approx(called.obs["n_genes_by_counts"].iloc[chart.layers[1].ids], rel=1e-4)
    labels = [layer.label for layer in chart.layers if layer.label]
    assert labels == ["Dropped by user (3)", "No value", "Training thresholds"]


@pytest.mark.parametrize("name", ["gene", "cell_map", "ambient"])
def test_dollar_signs_stay_text_on_users_axes(raw, name):
    raw.var_names = [*raw.var_names[:13], *(f"$x^{{{i}$" for i in range(raw.n_vars - 13))]
    dk.clean(raw)
    figure, ax = plt.subplots()
    getattr(dk.pl, name)(
        raw, **{{"gene": "name", "cell_map": "color", "ambient": "gene"}[name]: raw.var_names[20]}, ax=ax
    )
    figure.canvas.draw()
    assert any(raw.var_names[20] in text.get_text() for text in figure.findobj(plt.Text))
    plt.close(figure)


def test_failed_sample_has_no_bar():
    bars, missing = cohort.build_sample_charts(pd.DataFrame({"Cells": [5, np.nan, 0]}, list("abc")), np.zeros(3, bool))[
        0
    ].layers
    assert (bars.x.tolist(), missing.x.tolist()) == ([0, 2], [1])


def test_jupyterlab_flag_value_is_not_parsed_as_input():
    given = "lab --port 8899 --no-browser a.h5ad --ServerApp.ip 127.0.0.1 --template qc"
    assert " ".join(join_flag_values(given.split())) == given.replace(" 8899", "=8899").replace(" 127", "=127")


def test_path_chart_groups_genes_and_labels_both_signs(raw):
    dk.call_cells(raw, thresh_methods="multiotsu")
    layers = model_charts.build_path_chart(raw).layers
    coefficients = raw.var["dropkick_coef"].dropna().loc[lambda values: values != 0].sort_values()
    labels = next(layer for layer in layers if layer.kind == "text")
    assert {coefficients.index[0], coefficients.index[-1]} <= set(labels.names) and (np.diff(labels.y) > 0).all()
    groups = {
        layer.label.split(" (")[0]: layer.get_names(np.arange(len(layer.ids)))
        for layer in layers
        if layer.ids is not None
    }
    assert all(name.startswith("MT-") for name in groups["Mitochondrial"])
    assert set(groups["Top ambient"]) <= set(raw.uns["dropkit"]["qc"]["ambient_genes"])
