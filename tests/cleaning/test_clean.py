import json

import numpy as np
import pandas as pd
import pytest
from anndata import concat, read_h5ad

import dropkit as dk
from benchmarks import designs
from tests.helpers import find_shared_file, parse_page, run_r, simulate_small_sample


@pytest.fixture
def run():
    return simulate_small_sample(n_cells=400, doublet_share=0.08, dying_share=0.1, empty_depth=200)


def test_real_cells_end_as_pure_singlets(pbmcs):
    run = designs.build_ambient_design(pbmcs, 0.15, seed=7, doublets=0.08)
    is_singlet = dk.clean(run).obs["truth"] == "singlet"
    assert is_singlet.mean() > 0.975 and is_singlet.sum() > 0.95 * (run.obs["truth"] == "singlet").sum()


def test_filter_summary_adds_up_and_cells_are_those_of_steps(run, pooled_modules):
    before, by_steps = run.X.copy(), run.copy()
    cells = dk.clean(run, n_jobs=3)
    assert {"dropkit.models.doublets.score", "dropkit.models.ambient.removal", "dropkit.core.sparse"} <= set(
        pooled_modules
    )
    for step in (dk.call_cells, dk.find_doublets, dk.remove_ambient):
        step(by_steps, n_jobs=1)
    kept = by_steps[by_steps.obs["is_cell"] & ~by_steps.obs["is_doublet"]]
    assert (before != run.X).nnz == 0 and cells.obs_names.equals(kept.obs_names)
    assert (kept.layers["clean"] != cells.X).nnz == 0 and (cells.layers["counts"] != kept.X).nnz == 0
    figures = cells.uns["dropkit"]["account"]["figures"]
    assert run.n_obs - sum(figures[f"n_{loss}"] for loss in ("empty", "dying", "debris", "doublets")) == cells.n_obs
    assert figures["n_dying"] > 20 and figures["n_doublets"] > 10 and cells.obs["true_cell"].all()


def test_antibody_counts_are_preserved(run):
    tags = run[:, :5].copy()
    tags.var_names = [f"ADT{i}" for i in range(5)]
    both = concat({"Antibody Capture": tags, "Gene Expression": run}, axis=1, label="feature_types")
    cells = dk.clean(both)
    assert (cells.X[:, :5] != tags[cells.obs_names].X).nnz == 0 and (cells.X[:, 5:] != dk.clean(run).X).nnz == 0


def test_clean_command_writes_documented_files(run, tmp_path, command):
    dk.write(run, path := tmp_path / "s.h5ad")
    out = tmp_path / "out"
    assert command("clean", path, "-o", out, "--impute", "--export") == (0, "")
    endings = "clean.h5ad clean.html summary.json dropkick.h5ad qc.png coef.png score.png"
    endings += " cells cells.h5 cells_barcodes.csv"
    assert {item.name for item in out.iterdir()} == {f"s_{ending}" for ending in endings.split()}
    cells = read_h5ad(out / "s_clean.h5ad")
    assert (cells.X != dk.clean(run).X).nnz == 0 and "imputed" in cells.layers
    assert json.loads((out / "s_summary.json").read_text())["n_clean"] == cells.n_obs
    assert f"{cells.n_obs} clean cells" in parse_page(out / "s_clean.html").text
    assert (dk.read(out / "s_cells.h5").X != cells.X).nnz == 0
    code = "x <- suppressWarnings(CreateSeuratObject(Read10X('s_cells'),"
    code += " meta.data = read.csv('s_cells_barcodes.csv', row.names = 1)))"
    seen = run_r("Seurat", f"{code}; cat(ncol(x), sum(x$nCount_RNA), sum(x$doublet_score))", out)
    assert seen == pytest.approx([cells.n_obs, cells.X.sum(), cells.obs["doublet_score"].sum()], rel=1e-5)


def test_skipped_steps_leave_their_cells_and_counts(run):
    cells = dk.clean(run, skip=["doublets", "ambient"])
    assert cells.n_obs == run.obs["is_cell"].sum() and (cells.layers["counts"] != cells.X).nnz == 0
    assert "ambient step was skipped" in cells.uns["dropkit"]["account"]["messages"][-1]


def test_failed_sample_gives_its_verdict_and_no_clean_file(tmp_path, command):
    dk.write(failed := dk.simulation.scenario("failed", n_genes=1500, n_empty=3000), tmp_path / "s.h5ad")
    assert command("clean", tmp_path / "s.h5ad", "-o", tmp_path, "--impute", "--export")[0] == 0
    assert json.loads((tmp_path / "s_summary.json").read_text())["verdict"] == "fail"
    assert (
        not (tmp_path / "s_clean.h5ad").exists() and "No cells were found" in parse_page(tmp_path / "s_clean.html").text
    )
    with pytest.raises(dk.InputError, match="No cells were found"):
        dk.clean(failed)


@pytest.mark.parametrize(("name", "said"), [("pbmc4k", "estimated from the cells"), ("deng", "share no ambient RNA")])
def test_filtered_and_plate_input_take_steps_that_apply(name, said, tmp_path):
    job = dk.Job(find_shared_file(f"data/cells/{name}*"), tmp_path, "clean", name="s")
    assert {path.name for path in job.save()} == {"s_clean.h5ad", "s_summary.json"}
    assert said in str(job.run()) and job.cells.n_obs > 0.85 * job.adata.n_obs


def test_cohort_merges_by_gene_id_with_metadata(run, tmp_path, command):
    run.var["gene_ids"] = [f"ENSG{i:011}" for i in range(run.n_vars)]
    other = run[: run.n_obs - 50, ::-1].copy()
    other.var_names = other.var_names.str.replace("gene7", "renamed7")
    for name, adata in {"a": run, "b": other}.items():
        dk.write(adata, tmp_path / f"{name}.h5ad")
    (tmp_path / "sheet.csv").write_text("sample,path,barcode\na,a.h5ad,SI-1\nb,b.h5ad,SI-2")
    flags = "--task", "clean", "--merge", "--impute", "-q"
    out = tmp_path / "out"
    assert command("batch", tmp_path / "sheet.csv", "-o", out, *flags)[0] == 0
    merged, own = read_h5ad(out / "merged.h5ad"), read_h5ad(out / "b/b_clean.h5ad")
    part = merged[merged.obs["sample"] == "b", np.arange(merged.n_vars)[::-1]]
    assert merged.n_vars == run.n_vars and (part.X != own.X).nnz == 0
    assert all((part.layers[name] != own.layers[name]).nnz == 0 for name in ("counts", "imputed"))
    assert set(part.obs["barcode (sheet)"]) == {"SI-2"} and np.array_equal(
        part.obs["call_reason"], own.obs["call_reason"]
    )
    assert merged.uns["dropkit"]["samples"]["1"]["doublets"]["options"]["threshold"] == 0.3
    assert pd.read_csv(out / "summary.csv")["n_clean"].sum() == merged.n_obs
    assert "n_doublets" in (out / "b/dropkit_stats_mqc.tsv").read_text()
