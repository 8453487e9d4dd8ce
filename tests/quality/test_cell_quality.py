import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import dropkit as dk
from benchmarks.designs import build_quality_design
from dropkit.core.genes import find_gene_sets
from dropkit.models.metrics import compute_complexity
from dropkit.models.quality import find_lower_mode
from tests.helpers import find_shared_file, simulate_small_sample


def kept(adata, **options):
    result = dk.check_cells(adata, **options)
    return adata.obs.groupby("truth")["is_cell"].mean(), result


def test_lower_mode_is_found_under_damaged_majority():
    rng = np.random.default_rng(0)
    values = np.r_[rng.normal(-3, 0.3, 4000), rng.normal(1, 0.3, 6000)]
    assert find_lower_mode(values, np.ones(10_000)) == pytest.approx((-3, 0.3), abs=0.03)


def test_complexity_is_one_on_usual_curve():
    sizes = np.geomspace(100, 10_000, 200)
    genes = (sizes + 1) ** 0.8 - 1
    genes[100] = (genes[100] + 1) / 2 - 1
    assert compute_complexity(sizes, genes)[[0, 100]] == pytest.approx([1, 0.5], abs=0.02)


@pytest.mark.parametrize(("high_mito", "drained", "raw"), [("B", 0.4, True), ("NK", 1, True), ("MNP", 0.2, False)])
def test_high_mito_type_is_kept_while_dying_and_debris_are_excluded(high_mito, drained, raw):
    fractions, result = kept(
        build_quality_design(dk.read(find_shared_file("data/cells/pbmc4k*")), 7, high_mito, drained, raw=raw)
    )
    assert (
        fractions["healthy"] >= 0.97
        and fractions["rich"] >= 0.9
        and fractions["dying"] <= 0.1
        and fractions["debris"] <= 0.02
    )
    assert any(message.startswith("Kept") for message in result.messages)
    assert any(message.startswith("Dropped") for message in result.messages)


def test_nuclei_are_detected_and_cytoplasmic_debris_excluded():
    adata = build_quality_design(dk.read(find_shared_file("data/cells/pbmc4k*")), 7, nuclei=True)
    fractions, _ = kept(adata)
    assert adata.uns["dropkit"]["cell_quality"]["material"] == "nuclei"
    assert fractions["healthy"] >= 0.97 and fractions["debris"] <= 0.2


@pytest.mark.parametrize(("name", "low", "high"), [("mouse_hpc_P11A", 300, 400), ("breast", 250, 350)])
def test_real_dying_cells_are_excluded(name, low, high):
    adata = dk.read(find_shared_file(f"data/droplets/{name}*"))
    assert low <= dk.call_cells(adata).figures["n_dying"] <= high
    assert (adata.obs["pct_counts_mito"][adata.obs["is_cell"]] > 55).mean() < 0.01


@pytest.mark.parametrize("options", [{}, {"thresh_methods": "multiotsu"}, {"adopt": ["knee"]}])
def test_explicit_max_mito_applies_to_every_caller(raw, options):
    assert dk.call_cells(raw, max_mito=5, **options).n_cells > 20
    assert raw.obs["pct_counts_mito"][raw.obs["is_cell"]].max() <= 5


@pytest.mark.parametrize(
    "names",
    [
        ["ND1", "ND2", "COX1", "COX2", "ATP6", "CYTB"],
        ["nduo-1", "ctc-1", "ctb-1", "atp-6"],
        ["ATMG00010", "ATMG01360"],
        ["mt:CoI", "MT.ND1", "GRCh38_MT-CO1"],
    ],
)
def test_mitochondrial_genes_under_other_names(names):
    others = ["MTOR", "COX10", "MT1A", "ATP6V0C"]
    for var in (pd.DataFrame(index=names + others), pd.DataFrame({"Symbol": names + others})):
        assert find_gene_sets(var)["mito"].tolist() == [True] * len(names) + [False] * len(others)


def test_spike_ins_are_left_out_of_totals():
    adata = simulate_small_sample(n_empty=0)
    adata.var_names = [*adata.var_names[:-1], "ERCC-00002"]
    counts = adata.X.toarray()
    counts[:, -1] = counts[:, :-1].sum(axis=1)
    adata.X = sparse.csr_matrix(counts)
    dk.check_cells(adata)
    assert np.array_equal(adata.obs["total_counts"], counts[:, -1])
    assert np.allclose(adata.obs["pct_counts_spike_in"], 50)
