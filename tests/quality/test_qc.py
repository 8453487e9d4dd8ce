import numpy as np
import pandas as pd
import pytest
import scanpy as sc

import dropkit as dk
from dropkit.core.genes import find_gene_sets
from tests.helpers import find_shared_file, matrix, simulate_small_sample


def mito_mask(var, chosen=()):
    return find_gene_sets(var, chosen)["mito"]


def test_metrics_hand_computed():
    adata = matrix([[6, 2, 2, 0], [0, 5, 0, 0], [0, 0, 0, 0], [1, 1, 0, 2]], ["mt-Co1", "Actb", "Cd4", "Xist"])
    dk.qc(adata, min_genes=1, n_ambient=1)
    assert adata.obs["total_counts"].tolist() == [10, 5, 0, 4]
    assert adata.obs["n_genes_by_counts"].tolist() == [3, 1, 0, 3]
    assert adata.obs["pct_counts_mito"].tolist() == [60, 0, 0, 25]
    assert adata.obs["pct_counts_ambient"].tolist() == [20, 100, 0, 25]
    assert adata.var["pct_dropout_by_counts"].to_numpy() == pytest.approx([100 / 3, 0, 200 / 3, 200 / 3])


def test_metrics_agree_with_scanpy(raw):
    dk.qc(raw)
    expected, _ = sc.pp.calculate_qc_metrics(raw, qc_vars=["mito", "ambient"], percent_top=None)
    for name in ("total_counts", "n_genes_by_counts", "pct_counts_mito", "pct_counts_ambient"):
        assert raw.obs[name].to_numpy() == pytest.approx(expected[name].to_numpy(), rel=1e-5)


def test_mitochondrial_genes_are_found_by_name_or_id():
    result = [
        "MT-CO1",
        "mt-Nd1",
        "Mt-co2",
        "GRCh38_MT-ND2",
        "ENSG00000198804",
        "ENSG00000198804.2",
        "ENSMUSG00000064351",
    ]
    others = ["MTOR", "MT1A", "INMT-MINDY4", "ENSG00000198805"]
    assert mito_mask(pd.DataFrame(index=result + others)).tolist() == [True] * len(result) + [False] * len(others)
    assert mito_mask(pd.DataFrame(index=others), ["mt1*"]).tolist() == [False, True, False, False]


def test_without_mitochondrial_genes_fraction_is_missing(raw):
    raw.var_names = raw.var_names.str.replace("MT-", "x")
    assert "No mitochondrial genes" in dk.qc(raw).messages[-1]
    assert raw.obs["pct_counts_mito"].isna().all()


@pytest.mark.parametrize(
    ("changes", "verdict", "words"),
    [
        ({}, "pass", "clearly separated"),
        ({"n_cells": 60}, "warn", "Few cells"),
        ({"empty_depth": 800, "empty_spread": 0.3}, "warn", "High ambient fraction"),
        ({"dying_share": 0.3}, "warn", "dying"),
        ({"n_cells": 0, "empty_depth": 400, "empty_spread": 1.0}, "fail", "No cells were found"),
        ({"n_empty": 0}, "pass", "filtered already"),
    ],
)
def test_verdict_gives_its_reason(changes, verdict, words):
    result = dk.qc(simulate_small_sample(**changes))
    assert (result.verdict, words in " ".join(result.messages)) == (verdict, True)


@pytest.mark.parametrize("name", ["pbmc4k", "deng", "chu", "mixology_3", "mixology_rna"])
def test_real_filtered_matrices_are_recognised(name):
    adata = dk.read(find_shared_file(f"data/cells/{name}*"))
    assert np.isfinite(dk.qc(adata).figures["median_counts"])
    with pytest.raises(dk.InputError, match="raw_feature_bc_matrix"):
        dk.call_cells(adata)


def test_headline_gives_median_depth(raw):
    result = dk.call_cells(raw)
    totals, genes = raw.obs.loc[raw.obs["is_cell"], ["total_counts", "n_genes_by_counts"]].median()
    assert f"{totals:,.0f} UMIs and {genes:,.0f} genes" in result.format_headline()


def test_min_genes_is_named_when_it_leaves_no_cell(raw):
    result = dk.call_cells(raw, min_genes=1400)
    assert result.verdict == "fail" and "min_genes = 1,400" in result.messages[0]


def test_contaminants_of_blood_come_from_monocytes():
    job = dk.Job(dk.read(find_shared_file("data/cells/pbmc4k*")), task="qc")
    job.run()
    sources = job.adata.uns["dropkit"]["contaminants"]["genes"].set_index("Gene")["Source cluster"]
    assert not sources.index.str.match("RP[LS]|MALAT1|TMSB").any()
    for gene in ("LYZ", "S100A8"):
        assert (
            job.adata.obs["cell_type"][job.adata.obs["dropkit_cluster"] == sources[gene].split()[0]].mode()[0] == "MNP"
        )
