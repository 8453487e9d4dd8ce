import pandas as pd
import pytest

import dropkit as dk
from dropkit.io.imported_calls import read_called_barcodes
from dropkit.io.lists import read_by_name
from dropkit.workflow.parameter_files import read_parameter_file


@pytest.mark.parametrize(
    "text",
    [
        "AA\nGG\nTT",
        "GRCh38,AA\nGRCh38,GG\nGRCh38,TT",
        '"","x"\n"1","AA"\n"2","GG"\n"3","TT"',
        "cell?,barcode\nyes,AA\nno,CC\nyes,GG\nyes,TT",
        "Run 4\nbarcode;score;label;why\nAA;0,9;True;big\nCC;0,1;False;small\nGG;0,8;True;big\nTT;0,7;True;",
        '"","x"\n"AA",TRUE\n"CC",NA\n"GG",TRUE\n"NN",FALSE\n"TT",TRUE\n"XX",NA',
        '"","Total","LogProb","PValue","Limited","FDR"\n"AA",900,-9,1e-4,TRUE,0\n"CC",200,-5,1e-4,TRUE,0.01\n'
        '"GG",800,-8,0.5,FALSE,0\n"NN",3,NA,NA,NA,NA\n"TT",700,-7,1e-4,TRUE,0.001',
        "Total\tLimited\tFDR\nAA\t900\tFALSE\t0\nCC\t3\tNA\tNA\nGG\t800\tTRUE\t0\nTT\t700\tTRUE\t0",
        "barcode,doublet,is_cell\nAA,0,1\nCC,1,0\nGG,1,1\nTT,0,1",
    ],
)
def test_each_form_of_barcode_list_gives_its_cells(tmp_path, text):
    (tmp_path / "cells.csv").write_text(text)
    assert list(read_called_barcodes(tmp_path / "cells.csv").intersection(["AA", "CC", "GG", "TT"])) == [
        "AA",
        "GG",
        "TT",
    ]


def test_ambiguous_call_columns_are_rejected(tmp_path):
    (tmp_path / "cells.csv").write_text("barcode,a,b\nAA,0,1\nCC,1,0\nGG,1,1")
    with pytest.raises(dk.InputError, match="several true-or-false columns"):
        read_called_barcodes(tmp_path / "cells.csv")


@pytest.mark.parametrize(
    "text", ["a,T cell\nb,NK", "type\tcell\nT\xa0cell\ta\nNK\tb", ",cell,type\n1,a,T cell\n2,b,NK"]
)
def test_labels_are_found_beside_their_names(tmp_path, text):
    (tmp_path / "labels.csv").write_text(text)
    assert read_by_name(tmp_path / "labels.csv", pd.Index(["a", "b"])).to_dict() == {"a": "T cell", "b": "NK"}


@pytest.mark.parametrize("corner", ['"",', ""])
def test_multiple_label_columns_require_option_and_na_is_missing(tmp_path, cells, corner):
    rows = (f"{name},project,{i},{'AB'[i % 2]},{'NA' if i == 7 else 'T'}" for i, name in enumerate(cells.obs_names))
    (path := tmp_path / "meta.csv").write_text("\n".join([f"{corner}orig.ident,nCount_RNA,type,fine", *rows]))
    with pytest.raises(dk.InputError, match=r"'orig\.ident', 'nCount_RNA', 'type', 'fine'\. Say which"):
        dk.impute(cells, labels=path)
    with pytest.raises(dk.InputError, match=f"no label: '{cells.obs_names[7]}'"):
        dk.impute(cells, labels=path, labels_column="fine")
    assert "".join(read_by_name(path, cells.obs_names, "type")[:4]) == "ABAB"


@pytest.mark.parametrize("name", ["010", "1.10", "no", "2024-01-02", "1:30", "1_000"])
def test_name_in_parameter_file_stays_text(tmp_path, name):
    (tmp_path / "p.yaml").write_text(f"name: {name}\nseed: 010\nimpute: yes\nmax_mito:\nretain: .inf")
    expected = {"name": name, "seed": 10, "impute": True, "max_mito": None, "retain": float("inf")}
    assert read_parameter_file(tmp_path / "p.yaml") == expected


@pytest.mark.parametrize("value", ["1.200", "1.000", "12.345"])
def test_ambiguous_thousands_separator_is_rejected(tmp_path, value):
    (tmp_path / "table.csv").write_text(f"gene;cell1;cell2\ngene1;{value};3\ngene2;0;1")
    with pytest.raises(dk.InputError, match=f"line 2 .* {value} could be"):
        dk.read(tmp_path / "table.csv")
