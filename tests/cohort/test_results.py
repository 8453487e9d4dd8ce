"""One real cohort, and what it leaves in its directory."""

import json
import shutil
import subprocess
from urllib.parse import unquote

import nbformat
import numpy as np
import pandas as pd
import pytest

import dropkit as dk
from dropkit.cli import main
from dropkit.cohort import BatchOptions
from dropkit.cohort.multiqc import write_multiqc
from dropkit.cohort.overview import find_outliers
from dropkit.cohort.run import Cohort
from dropkit.io.export import write_10x_export
from dropkit.workflow.parameter_files import read_parameter_file
from tests.helpers import SPECIAL_CHARACTERS, build_manual_edits, parse_page, simulate_small_sample


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    directory = tmp_path_factory.mktemp("cohort")
    dk.write(simulate_small_sample(), directory / "a.h5ad")
    dk.write(simulate_small_sample(n_cells=150, seed=1)[:, ::-1][:, 5:].copy(), directory / "b.h5ad")
    (directory / "c.h5ad").write_text("not a matrix")
    sheet = {
        "sample": ["a", SPECIAL_CHARACTERS, "c"],
        "path": ["a.h5ad", "b.h5ad", "c.h5ad"],
        "n_hvgs": ["300", "", ""],
    }
    pd.DataFrame(sheet | {"donor": ["x", SPECIAL_CHARACTERS, "x"]}).to_csv(directory / "sheet.csv", index=False)
    with pytest.raises(SystemExit, match="2 of 3 samples are done"):
        main(["batch", str(directory / "sheet.csv"), "-o", str(directory / "out"), "--merge"])
    assert not (directory / "out/merged.h5ad").exists()
    pd.DataFrame(sheet | {"donor": ["x", SPECIAL_CHARACTERS, "x"]})[:2].to_csv(directory / "good.csv", index=False)
    main(["batch", str(directory / "good.csv"), "-o", str(directory / "out"), "--merge"])
    (directory / "out/merged.h5ad").rename(directory / "merged.h5ad")
    with pytest.raises(SystemExit, match="2 were already"):
        main(["batch", str(directory / "sheet.csv"), "-o", str(directory / "out")])
    return directory / "out"


def test_samples_directory_holds_its_notebook_report_results_and_parameters(out):
    assert "200 cells" in parse_page(out / "a/a_report.html").get_text()
    assert {"UMAP", "Methods"} < {link.text for link in parse_page(out / "a/a_report.html").nav("a")}
    assert all(cell.execution_count for cell in nbformat.read(out / "a/a.ipynb", 4).cells if cell.cell_type == "code")
    again = dk.Job(out.parent / "a.h5ad", **read_parameter_file(out / "a/a_params.yaml"))
    again.run()
    assert again.options.n_hvgs == 300
    assert again.adata.obs["dropkick_score"].equals(dk.read(out / "a/a_dropkick.h5ad").obs["dropkick_score"])


def test_summary_has_each_samples_figures_or_cause(out):
    table = pd.read_csv(out / "summary.csv")
    assert table["status"].tolist() == ["done", "done", "failed"] and table["n_cells"][:2].tolist() == [200, 150]
    assert "c.h5ad" in table["message"][2]
    assert table["sample"][1] == table["donor"][1] == f"'{SPECIAL_CHARACTERS}"


def test_index_works_offline_and_keeps_names_as_text(out):
    index = parse_page(out / "index.html")
    assert index.find("a", string=SPECIAL_CHARACTERS) and all(
        (out / unquote(a["href"])).exists() for a in index.select("td a")
    )
    assert all(tag["src"].startswith("data:") for tag in index.find_all(src=True))


def test_merged_cells_keep_their_counts_over_union_of_genes(out):
    merged, second = dk.read(out.parent / "merged.h5ad"), dk.read(out.parent / "b.h5ad")
    assert merged.shape == (350, 1500) and merged.obs["sample"].value_counts().to_dict() == {
        "a": 200,
        SPECIAL_CHARACTERS: 150,
    }
    part = merged[merged.obs["sample"] == SPECIAL_CHARACTERS]
    assert (part[:, second.var_names].X != second[part.obs["barcode"].to_numpy()].X).nnz == 0


@pytest.mark.skipif(not shutil.which("multiqc"), reason="MultiQC is not installed")
def test_multiqc_picks_up_every_sample(out, tmp_path):
    summary, names = json.loads((out / "a/a_summary.json").read_text()), ["d1.sorted", "d1.trimmed", "d1", "007"]
    for name in names:
        write_multiqc(summary | {"name": name}, tmp_path / "more" / f"of {name}_")
    command = ["multiqc", out, tmp_path / "more", "-o", tmp_path, "--no-version-check"]
    subprocess.run(command, check=True, capture_output=True)
    table = pd.read_csv(tmp_path / "multiqc_data/multiqc_general_stats.txt", sep="\t")
    assert sorted(table.filter(like="n_cells").iloc[:, 0]) == [150, *[200] * 5] and {*names} < {*table["Sample"]}
    plots = json.loads((tmp_path / "multiqc_data/multiqc_data.json").read_text())["report_plot_data"]
    lines = {
        line["name"]: np.array(line["pairs"], float).tolist()
        for line in plots["dropkit_ranks_plot"]["datasets"][0]["lines"]
    }
    assert len(lines) == 6 and lines["d1.sorted"] == list(map(list, zip(*summary["rank_curve"].values())))


def test_outliers_name_the_deviating_statistic():
    table = pd.DataFrame({"n_cells": [900, 1000, 1100, 1050, np.nan]})
    table.loc[1, "n_cells"] = 80
    assert find_outliers(table, {"n_cells": "Cells"}) == ["", "low cells", "", "", ""]


def test_rerun_follows_every_change_and_keeps_saved_edits(raw, raw_path, tmp_path):
    barcodes = raw.obs_names[raw.obs["true_cell"]]
    sample_directory = tmp_path / "out/a"

    def run_cohort(donor="x", **shared):
        (tmp_path / "sheet.csv").write_text(f"sample,path,donor,imports,adopt\na,{raw_path},{donor},mine=calls,mine")
        cohort = Cohort([tmp_path / "sheet.csv"], tmp_path / "out", shared, BatchOptions(merge=donor != "unmerged"))
        cohort.run()
        assert not cohort.list_failures()
        return cohort.run_count, dk.read(path).n_obs if (path := tmp_path / "out/merged.h5ad").exists() else None

    for count in (150, 120):  # a file in an imported directory changes
        write_10x_export(raw[barcodes[:count]].X, raw[barcodes[:count]].obs, raw.var, tmp_path / "calls")
        assert run_cohort() == (1, count)
    assert run_cohort("y") == (0, 120) and set(dk.read(tmp_path / "out/merged.h5ad").obs["donor"]) == {"y"}
    assert run_cohort("unmerged") == (0, None)

    job = dk.Job(raw_path, sample_directory, name="a")  # another command, with other calls
    job.save()
    assert run_cohort() == (1, 120)

    job.load_saved_options()
    job.set_options(manual=build_manual_edits(job.adata, drop=barcodes[:5]))
    job.save(with_parameters=True)
    assert [run_cohort(), run_cohort()] == [(1, 115), (0, 115)]

    job.load_saved_options()
    job.set_options(min_genes=77)
    job.save(with_parameters=True)
    with pytest.raises(dk.InputError, match="a: min_genes"):
        run_cohort()
    assert run_cohort(overwrite=True) == (1, 120)


@pytest.mark.parametrize(
    ("task", "flags", "column"),
    [("qc", "", "n_cells"), ("impute", "", "n_imputed"), ("compare", "--programmes 4 --restarts 4", "n_cells")],
)
def test_batch_runs_other_tasks(command, raw, cells, tmp_path, task, flags, column):
    dk.write(cells if task == "impute" else raw, tmp_path / "in/a.h5ad")
    arguments = ["batch", tmp_path / "in", "-o", tmp_path / "out", "--task", task, *flags.split(), "-q"]
    assert command(*arguments, "--merge")[0] == 2 and command(*arguments)[0] == 0
    assert pd.read_csv(tmp_path / "out/summary.csv")[column][0] == (
        dk.impute(cells).n_changed if task == "impute" else 200
    )
    assert all((tmp_path / f"out/a/a_{task}.{suffix}").exists() for suffix in ("html", "png"))
