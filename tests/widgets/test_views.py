"""The live views, driven through their controls with no browser."""

import dropkit_widgets as views
import numpy as np
import pytest
from dropkit_widgets.parts.plot import Plot

import dropkit as dk
from dropkit.models.gene_model.features import FeatureSpace
from dropkit.steps.call import charts, training
from tests.helpers import SPECIAL_CHARACTERS, click_button, simulate_small_sample


def set_controls(view, **values):
    for name, value in values.items():
        view.controls[name].value = value
    view.wait()


def draw_lasso(view, min_genes):
    low = np.log10(min_genes)
    view.scores.handle_message({"lasso": [[low, -1], [20, -1], [20, 101], [low, 101]]})
    view.wait()


def fail_if_called(monkeypatch, owner, name):
    monkeypatch.setattr(owner, name, lambda *_, **__: pytest.fail(f"{name} was run again"))


@pytest.mark.parametrize("name", ["findings", "load", "qc", "paths", "calls", "imputation", "save"])
def test_each_view_works_alone_and_has_help_on_every_control(called, name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    view = getattr(views, name)(called, live=True)
    assert view.status.error == "" and view.results.layout.display is None

    def descendants(widget):
        return [widget, *(item for child in getattr(widget, "children", ()) for item in descendants(child))]

    controls = [
        widget for widget in descendants(view) if hasattr(widget, "disabled") and not hasattr(widget, "tooltips")
    ]
    assert all(widget.tooltip for widget in controls)
    assert "dropkit" in getattr(views, name)(called, live=False).html


def test_qc_follows_its_controls_and_clicked_gene(raw):
    view = views.qc(raw, live=True)
    set_controls(view, n_ambient=3, mito_genes="MT-1 MT-2")
    assert len(raw.uns["dropkit"]["qc"]["ambient_genes"]) == 3
    assert raw.obs["pct_counts_mito"].to_numpy() == pytest.approx(100 * raw.X[:, :2].sum(1).A1 / raw.X.sum(1).A1, 1e-4)
    view.dropout.on_click(700)
    view.wait()
    assert raw.var_names[700] in view.across.chart.title


def test_error_shows_message_and_keeps_last_result(raw):
    view = views.qc(raw, live=True)
    shown = view.rank.spec
    set_controls(view, mito_genes="<b>none</b>")
    assert (
        "No gene matches &#x27;&lt;b&gt;" in view.status.message.value and "no longer match" in view.stale_notice.value
    )
    assert view.rank.spec is shown and view.job.options.mito_genes == ()
    set_controls(view, mito_genes="")
    assert (view.status.message.value, view.stale_notice.value) == ("", "")


def test_lambda_and_cut_off_need_no_refit(monkeypatch):
    n_cells = dk.call_cells(raw := simulate_small_sample(depth=150, empty_depth=80)).n_cells
    paths, calls = views.paths(raw, live=True), views.calls(raw, live=True)
    set_controls(calls, score_cutoff=0.6)  # the stored results come without their fit
    fail_if_called(monkeypatch, training, "fit_model")
    assert len(paths.table.frame) > 0
    paths.slider.value = paths.slider.max
    paths.wait()
    assert len(paths.table.frame) == np.count_nonzero(raw.var["dropkick_coef"].dropna()) == 0
    set_controls(calls, score_cutoff=0.99)
    assert raw.obs["is_cell"].equals(raw.obs["dropkick_score"] >= 0.99) and raw.obs["is_cell"].sum() < n_cells


def test_dragging_threshold_refits_on_same_features(raw, monkeypatch):
    view = views.calls(raw, live=True)
    set_controls(view, thresholds="75 200")
    fail_if_called(monkeypatch, FeatureSpace, "build")
    view.scores.handle_message(
        {"drag": [layer.drag for layer in view.scores.chart.layers if layer.drag][-1], "to": 2.5}
    )
    view.wait()
    assert raw.uns["dropkick_thresholds"]["arcsinh_n_genes_by_counts"]["thresh"][-1] == pytest.approx(
        np.arcsinh(10**2.5), abs=1e-4
    )
    assert view.controls["thresholds"].value == "75 316.2"
    assert (raw.obs["is_cell"] != raw.obs["true_cell"]).sum() < 10


def test_lasso_reaches_barcodes_that_browser_was_not_sent():
    adata = simulate_small_sample(n_empty=60_000)
    view = views.calls(adata, live=True)
    draw_lasso(view, 55.5)
    assert np.array_equal(view.selection, np.flatnonzero(adata.obs["n_genes_by_counts"] > 55))
    sent = view.scores.spec["layers"][1]["x"]
    assert isinstance(sent, bytes) and len(sent) / 4 < len(view.selection) / 2


def test_selections_can_be_dropped_and_undone(raw):
    view = views.calls(raw, live=True)
    draw_lasso(view, 550.5)
    click_button(view, view.drop_button)
    assert raw.obs["is_cell"].equals(raw.obs["true_cell"] & (raw.obs["n_genes_by_counts"] <= 550))
    assert 0 < raw.obs["is_cell"].sum() < 200
    click_button(view, view.undo_button)
    assert raw.obs["is_cell"].equals(raw.obs["true_cell"])


def test_saved_options_repeat_labels_and_stay_with_their_sample(command, raw_path, tmp_path):
    job = dk.Job(raw_path.rename(tmp_path / f"{SPECIAL_CHARACTERS}.h5ad"), tmp_path)
    calls, save = views.calls(job, live=True), views.save(job, live=True)
    draw_lasso(calls, 550.5)
    click_button(calls, calls.drop_button)
    click_button(save, save.save_button)
    live, params = job.adata.obs["is_cell"], job.get_output_path("params.yaml")
    assert live.sum() < 200 and job.get_output_path("report.html") in save.files

    restarted = dk.Job(job.input_path, tmp_path)
    restarted.load_saved_options()
    restarted.run()
    assert restarted.adata.obs["is_cell"].equals(live)
    command("run", job.input_path, "-o", tmp_path, "--name", "again", "--params", params, "--no-report")
    assert dk.read(tmp_path / "again_dropkick.h5ad").obs["is_cell"].equals(live)

    dk.write(simulate_small_sample(seed=1), tmp_path / "other.h5ad")  # with the same barcodes
    command("run", tmp_path / "other.h5ad", "-o", tmp_path, "--params", params, "--no-report")
    assert dk.read(tmp_path / "other_dropkick.h5ad").obs["is_cell"].sum() == 200


def test_imputation_is_marked_stale_until_it_is_run_again(cells):
    view = views.imputation(cells, live=True)
    for kind in view.kind.options:
        view.kind.value = kind
        view.wait()
        assert view.status.error == "" and view.left.chart.layers
    methods = views.methods(cells, live=True)
    set_controls(view, method="magic")
    assert (view.status.error, methods.status.error) == ("", "") and "imputed with" in methods.summary.value
    assert "no longer match" in view.stale_notice.value
    click_button(view, view.run_button)
    assert view.stale_notice.value == "" and cells.uns["dropkit"]["impute"]["method"] == "magic"


def test_stop_keeps_last_result(cells, monkeypatch):
    view = views.imputation(cells, live=True)
    before, report_progress = cells.layers["imputed"].copy(), view.status.report_progress
    monkeypatch.setattr(
        view.status,
        "report_progress",
        lambda *arguments: (view.status.stop_button.click(), report_progress(*arguments)),
    )
    set_controls(view, method="lasso")
    click_button(view, view.run_button)
    assert view.status.error.startswith("Stopped") and (cells.layers["imputed"] != before).nnz == 0


def test_load_switches_every_view_or_none(raw_path, tmp_path):
    job = dk.Job(raw_path)
    load, calls = views.load(job, live=True), views.calls(job, live=True)
    load.open_input(str(tmp_path / "absent.h5ad"))
    load.wait()
    assert "does not exist" in load.status.error and job.input_path == raw_path
    dk.write(simulate_small_sample(n_cells=123), tmp_path / "other.h5ad")
    load.open_input(str(tmp_path / "other.h5ad"))
    load.wait()
    assert "<b>123</b>cells" in calls.figures.value


def test_compare_highlights_cluster_and_adopts_caller():
    adata = simulate_small_sample(dying_share=0.2)
    view = views.compare(dk.Job(adata, task="compare", programmes=4, restarts=4), live=True)
    view.clusters.on_click(int(view.clusters.frame["% mito"].argmax()))
    view.wait()
    assert set(adata.obs["true_type"].iloc[view.selection]) == {"dying"} and "Markers: MT-" in view.selected.value
    set_controls(view, adopt=("knee",))
    assert adata.obs["is_cell"].equals(adata.obs["is_cell_knee"])
    click_button(view, view.drop_button)
    assert adata.obs["is_cell"].sum() == adata.obs["is_cell_knee"].sum() - len(view.selection)


def test_zooming_shows_points_that_thinning_hid():
    adata, plot = simulate_small_sample(n_empty=60_000), Plot()
    dk.call_cells(adata)
    plot.show(charts.build_score_chart(adata))

    def inside():
        x, y = (np.frombuffer(plot.spec["layers"][0][axis], "f4") for axis in "xy")
        return np.count_nonzero((x > 1.82) & (x < 1.92) & (y > 20) & (y < 30))

    before = inside()
    plot.handle_message({"zoom": [1.82, 1.92, 20, 30]})
    assert inside() > before > 0
