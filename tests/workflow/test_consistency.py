"""Results follow every edit, and what is reported is what is returned."""

import anndata
import matplotlib.pyplot as plt
import numpy as np
import pytest

import dropkit as dk
from dropkit.reports.methods import build_methods_paragraph
from dropkit.steps import call
from tests.helpers import build_manual_edits, find_shared_file, simulate_small_sample


@pytest.fixture
def mixed():
    """A raw matrix with dying cells and doublets."""
    return simulate_small_sample(n_cells=400, dying_share=0.2, doublet_share=0.1)


def get_reported_count(cells):
    return cells.uns["dropkit"]["account"]["figures"]["n_clean"]


def test_second_clean_keeps_raw_and_corrected_counts(raw, tmp_path):
    dk.write(first := dk.clean(raw), tmp_path / "clean.h5ad")
    second = dk.clean(dk.read(tmp_path / "clean.h5ad"))
    assert (first.layers["counts"] != first.X).nnz > 0
    assert (second.X != first.X).nnz == 0 and (second.layers["counts"] != first.layers["counts"]).nnz == 0


def test_manual_edits_change_no_other_barcode(mixed):
    before = dk.clean(mixed)
    kept = mixed.obs_names[(mixed.obs["call_reason"] == "dying") | mixed.obs["is_doublet"]]
    dropped = before.obs_names[:50]
    assert mixed.obs["is_doublet"].sum() > 10
    job = dk.Job(mixed, task="clean", manual=build_manual_edits(mixed, keep=kept, drop=dropped))
    after = job.cells
    assert set(after.obs_names) == {*before.obs_names[50:], *kept} and get_reported_count(after) == after.n_obs
    assert (before.X[50:] != after[before.obs_names[50:]].X).nnz == 0
    assert f"{len(kept)} barcodes were kept and 50 were dropped" in build_methods_paragraph(job)[0]


def test_edited_is_cell_column_is_reported(mixed):
    dk.clean(mixed)
    mixed.obs["is_cell"] &= np.arange(mixed.n_obs) % 2 == 0
    cells = dk.clean(mixed)
    assert get_reported_count(cells) == cells.n_obs <= mixed.obs["is_cell"].sum() < 200


@pytest.mark.parametrize(
    ("group", "name"),
    [
        ("layers", "clean"),
        ("obs", "is_doublet"),
        ("obs", "is_cell"),
        ("obs", "dropkit_cluster"),
        ("obs", "total_counts"),
    ],
)
def test_deleted_slot_is_recomputed(mixed, group, name):
    expected = dk.clean(mixed)
    del getattr(mixed, group)[name]
    assert (dk.clean(mixed).X != expected.X).nnz == 0 and name in getattr(mixed, group)


def test_skip_applies_to_one_call(mixed):
    counts = [dk.clean(mixed, skip=skip).n_obs for skip in ((), ["doublets"], ())]
    assert counts[0] == counts[2] < counts[1]


def test_live_job_detects_edit_of_one_entry(raw):
    job = dk.Job(raw, task="clean")
    total = job.cells.layers["counts"].sum()
    raw.X.data[raw.X.indptr[raw.obs_names.get_loc(job.cells.obs_names[7])]] += 1
    assert not job.is_current(call.STEP) and job.cells.layers["counts"].sum() == total + 1


def test_verdict_describes_kept_cells():
    adata = dk.read(find_shared_file("data/droplets/breast*"))
    default = dk.call_cells(adata)
    dying = adata.obs_names[adata.obs["call_reason"] == "dying"]
    assert default.verdict == "warn"
    assert dk.call_cells(adata, manual=build_manual_edits(adata, drop=dying)).messages == default.messages
    adopted = dk.call_cells(adata, adopt="cellranger3")
    assert adopted.verdict == "warn" and adopted.messages[0].startswith("Damaged cells kept")


def test_training_thresholds_keep_cell_quality(mixed):
    dying_count = dk.call_cells(mixed).figures["n_dying"]
    assert dk.call_cells(mixed, thresholds=np.arcsinh([70, 200])).figures["n_dying"] == dying_count > 50


def test_clean_cells_omit_log_transformed_slots(raw):
    raw.layers["counts"] = raw.X.copy()
    raw.X = raw.X.astype(np.float32).log1p()
    raw.raw, raw.uns["log1p"] = raw, {"base": None}
    cells = dk.clean(raw, layer="counts")
    assert cells.raw is None and "log1p" not in cells.uns and (cells.X.data % 1 == 0).all()


def test_ambient_figure_draws_from_clean_cells(raw):
    assert all(ax.has_data() for ax in dk.pl.ambient(dk.clean(raw)).axes)
    plt.close("all")


def test_backed_view_names_the_next_step(raw_path):
    with pytest.raises(dk.InputError, match="to_memory"):
        dk.clean(anndata.read_h5ad(raw_path, backed="r")[:1000])
