from types import SimpleNamespace

import pytest

import dropkit as dk
from dropkit.cohort.sheet import list_skipped_entries, read_cohort
from tests.helpers import matrix
from tests.io import formats


@pytest.fixture
def read(tmp_path):
    for name in "ab":
        (tmp_path / f"{name}.h5ad").touch()

    def read(text, **shared):
        (tmp_path / "sheet.csv").write_text(text)
        return read_cohort([tmp_path / "sheet.csv"], shared, tmp_path / "out")

    return read


def test_columns_override_shared_options_or_carry_metadata(read, tmp_path):
    first, second = read("sample,path,min_genes,Donor\n007,a.h5ad,20,NA\nb,b.h5ad,,x", min_genes=30)
    assert (first.name, first.path, first.metadata) == ("007", tmp_path / "a.h5ad", {"Donor": "NA"})
    assert (first.options, second.options) == ({"min_genes": 20}, {"min_genes": 30})


def test_spreadsheets_export_reads_same(read):
    assert read('\ufeffCohort 1;\r\nSample;Path\r\n"a";a.h5ad\r\n;\r\n') == read("sample,path\na,a.h5ad")


def test_decimal_commas_are_read_where_they_cannot_be_anything_else(read):
    assert read("sample;path;max_mito;alphas\na;a.h5ad;25,5;0,1 0,5")[0].options == {
        "max_mito": 25.5,
        "alphas": [0.1, 0.5],
    }
    assert read('sample,path,thresholds\na,a.h5ad,"4,6"')[0].options == {"thresholds": [4, 6]}
    with pytest.raises(dk.InputError, match="lower must be a number"):
        read("sample;path;lower\na;a.h5ad;1,000")


def test_name_that_windows_cannot_hold_is_rejected_there(read, monkeypatch):
    assert read("sample,path\nday 1: liver?,a.h5ad")[0].name == "day 1: liver?"
    monkeypatch.setattr("dropkit.io.paths.sys", SimpleNamespace(platform="win32"))
    with pytest.raises(dk.InputError, match="Windows cannot"):
        read("sample,path\nday 1: liver?,a.h5ad")


def test_directory_runs_are_found_in_any_layout_and_rest_is_named(tmp_path):
    for name in ("multi", "Velocyto", "STARsolo with introns and a prefix", "kallisto nac"):
        formats.WRITERS[name](matrix([[1, 2], [3, 4]]), tmp_path / f"a {name}")
    formats.write_lines(tmp_path / "odd/counts.rds", ["?"])
    assert len(read_cohort([tmp_path], {}, tmp_path / "out")) == 4
    assert list_skipped_entries([tmp_path], tmp_path / "out") == ["odd"]


def test_every_bad_row_is_named(read):
    rows = ["good,a.h5ad,", "../up,a.h5ad,", "GOOD,b.h5ad,", "lost,c.h5ad,", "seed,a.h5ad,x", ",a.h5ad,", "nopath,,"]
    with pytest.raises(dk.InputError) as error:
        read("\n".join(["sample,path,seed", *rows, "index.html,a.h5ad,"]))
    assert sorted(line.split(":")[0].strip() for line in str(error.value).splitlines()[1:]) == [
        f"line {number}" for number in range(3, 10)
    ]


@pytest.mark.parametrize(
    ("text", "cause"),
    [("name,file\na,a.h5ad", "no header"), ("sample,path\n", "no samples"), ("sample,path,min_gene\n", "min_genes")],
)
def test_invalid_sheet_error_names_cause(read, text, cause):
    with pytest.raises(dk.InputError, match=cause):
        read(text)


def test_directory_or_paths_can_replace_sheet(read, tmp_path):
    (tmp_path / "a_dropkick.h5ad").touch()
    (tmp_path / "run1/outs").mkdir(parents=True)
    (tmp_path / "run1/outs/raw_feature_bc_matrix.h5").touch()
    assert [entry.name for entry in read_cohort([tmp_path], {}, tmp_path / "out")] == ["a", "b", "run1"]
    paths = [tmp_path / "b.h5ad", tmp_path / "run1/outs/raw_feature_bc_matrix.h5"]
    assert [entry.name for entry in read_cohort(paths, {}, tmp_path / "out")] == ["b", "run1"]
