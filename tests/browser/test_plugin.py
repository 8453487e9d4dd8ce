"""The plugin and every view's main gesture, in a real JupyterLab."""

import re
import subprocess

import numpy as np
import pytest
from playwright.sync_api import expect

import dropkit as dk
from tests.browser.lab import Lab, server
from tests.helpers import SPECIAL_CHARACTERS, simulate_small_sample

pytestmark = pytest.mark.browser


def test_from_file_menu_to_saved_calls_that_batch_run_repeats(installed, page, raw, tmp_path):
    name, own = f"{SPECIAL_CHARACTERS}.h5ad", tmp_path / f"{SPECIAL_CHARACTERS}_clean.ipynb"
    dk.write(raw, tmp_path / name)
    own.write_text("the user's own")
    with server(tmp_path, bin_dir=installed) as address:
        lab = Lab(page, *address)
        lab.open_with_dropkit(name)
        expect(lab.view("findings")).to_contain_text("200 clean cells from 2,200 barcodes")
        expect(lab.view("load")).to_contain_text(name)
        expect(lab.view("save")).to_contain_text("Not saved yet")

        ranks = lab.plot("qc", "Barcodes")
        page.mouse.move(*lab.mark(ranks, 0))
        expect(lab.view("qc").locator(".tip:visible")).to_contain_text(re.compile("[ACGT]{16}"))
        lab.drag(ranks, [(1, 3.5), (2, 2.5)])
        page.wait_for_function("canvas => canvas.chart.view?.[1] < 2.1", arg=ranks.element_handle())
        before = lab.plot("qc", "across barcodes").get_attribute("aria-label")
        page.mouse.click(*lab.mark(lab.plot("qc", "Genes"), 100))
        expect(lab.plot("qc", "across barcodes")).not_to_have_attribute("aria-label", before)

        lab.view("paths").locator("th", has_text="coefficient").click()
        lowest = lab.view("paths").locator("tbody td:nth-child(2)").first
        expect(lowest).to_contain_text("-")
        lab.view("paths").locator(".noUi-handle").press("End")
        expect(lab.figure("paths", "genes in the model")).to_have_text("0")
        lab.click_button("paths", "Cross-validated")
        expect(lab.figure("paths", "genes in the model")).not_to_have_text("0")

        scores = lab.plot("calls", "Scores")
        threshold, top = scores.evaluate(
            "({chart, frame}) => [chart.layers.at(-1).x[0], frame.data([0, frame.top + 5])[1]]"
        )
        lab.drag(scores, [(threshold, 20), (2.5, 20), (2.5, 25)])  # below its handle, a drag from the line is a lasso
        lab.drag(scores, [(threshold, top), (2.5, top)])
        expect(lab.view("calls").get_by_label("Thresholds")).to_have_value(re.compile(r" 3[012]\d"))
        lab.click_button("calls", "Automatic")
        expect(lab.view("calls").get_by_label("Thresholds")).to_have_value("")
        fewer = re.compile(r"^1?\d\d$")
        for button, cells in (("Drop", fewer), ("Undo", "200"), ("Drop", fewer)):
            lab.drag(scores, [(2.74, 12), (2.74, 40), (2.87, 40), (2.87, 12)])
            expect(lab.view("calls").locator("table")).to_be_visible()
            lab.click_button("calls", button)
            expect(lab.figure("calls", "cells")).to_have_text(cells)
        n_live = int(lab.figure("calls", "cells").inner_text())

        expect(lab.view("methods")).to_contain_text(f"{200 - n_live} were dropped")
        lab.click_button("map", "Doublet score")
        expect(lab.plot("map", "Doublet score")).to_be_visible()
        lab.type("map", "Gene", "gene7")
        expect(lab.plot("map", "gene7")).to_be_visible()
        lab.click_button("map", "Fate")
        left, right, bottom, top = lab.plot("map", "Fate").evaluate("({frame}) => frame.box")
        lab.drag(lab.plot("map", "Fate"), [(left, top), (right, top), (right, bottom), (left, bottom)])
        expect(lab.view("map")).to_contain_text(f"selected, of which {n_live} are cells")
        lab.drag(lab.plot("doublets", "Doublet scores"), [(0.3, 50), (0.9, 50)])
        expect(lab.view("methods")).to_contain_text("doublets_threshold = 0.9")
        lab.type("ambient", "Gene", "gene7")
        expect(lab.plot("ambient", "gene7 by cluster")).to_be_visible()

        lab.click_button("imputation", "Impute")
        lab.click_button("imputation", "PCA")
        expect(lab.plot("imputation", "PCA")).to_have_count(2)
        lab.click_button("save", "Save")
        expect(lab.view("save")).to_contain_text("Saved:")

        lab.command("Restart Kernel and Run All Cells")
        page.get_by_role("button", name="Confirm Kernel Restart").click()
        expect(lab.view("load")).to_contain_text("Using the options saved")
        expect(lab.figure("calls", "cells")).to_have_text(str(n_live))
        expect(page.locator(".notice.error")).to_have_count(0)

    assert own.read_text() == "the user's own"
    live, params = (
        dk.read(tmp_path / f"{SPECIAL_CHARACTERS}_dropkick.h5ad").obs["is_cell"],
        f"{SPECIAL_CHARACTERS}_params.yaml",
    )
    (tmp_path / "copy.ipynb").write_bytes((tmp_path / f"{SPECIAL_CHARACTERS}_clean-2.ipynb").read_bytes())
    papermill = ["python", "-m", "papermill", "copy.ipynb", "ran.ipynb", "-f", params, "-p", "output_dir", "again"]
    for program, *arguments in (papermill, ["dropkit", "clean", name, "--params", params, "-o", "again"]):
        subprocess.run([installed / program, *arguments], cwd=tmp_path, check=True)
        again = tmp_path / f"again/{SPECIAL_CHARACTERS}_dropkick.h5ad"
        assert np.array_equal(dk.read(again).obs["is_cell"], live) and live.sum() == n_live
        again.unlink()


def test_launcher_and_palette_start_templates(installed, page, raw_path, tmp_path):
    with server(tmp_path, bin_dir=installed) as address:
        lab = Lab(page, *address)
        expect(page.locator('.jp-LauncherCard[data-category="dropkit"]')).to_have_count(6)
        lab.launch("Quality control")
        expect(lab.view("load")).to_contain_text("Simulated demo data")
        lab.view("load").locator("select").first.select_option(label=raw_path.name)
        lab.click_button("load", "Open")
        expect(lab.view("findings")).to_contain_text("About 200 cells")
        with page.expect_response(lambda response: response.request.method == "PUT" and "qc.ipynb" in response.url):
            lab.command("Save Notebook")
        assert f'input_path = \\"{raw_path.name}' in (tmp_path / "qc.ipynb").read_text()

        (tmp_path / "sheet.csv").write_text(f"sample,path\nfirst,{raw_path.name}")
        lab.command("dropkit: Cohort")
        lab.type("cohort", "Sheet", "sheet.csv")
        lab.click_button("cohort", "Run")
        lab.view("cohort").locator("tbody tr", has_text="pass").click()
        expect(page.frame_locator("iframe:visible").locator("canvas").first).to_be_visible()
        page.locator(".lm-TabBar-tabLabel", has_text="cohort.ipynb").click()
        lab.click_button("cohort", "Index")
        page.frame_locator("iframe:visible").get_by_role("link", name="Notebook").click()
        expect(page.locator(".lm-TabBar-tabLabel", has_text="first.ipynb")).to_be_visible()


def test_dropkit_lab_opens_its_input_behind_authentication(installed, page, tmp_path):
    dk.write(simulate_small_sample(dying_share=0.2), tmp_path / "sample.h5ad")
    with server(tmp_path, "sample.h5ad", "--template", "compare", bin_dir=installed) as (address, token):
        assert page.request.get(f"{address}/api/contents").status == 403
        assert page.request.post(f"{address}/dropkit/notebooks", data={"template": "qc"}).status == 403
        lab = Lab(page, address, token)
        expect(lab.figure("compare", "cells")).to_have_text("160")
        page.mouse.click(*lab.mark(lab.plot("compare", "Clusters"), 0))
        expect(lab.view("compare")).to_contain_text("Markers:")
        lab.view("compare").get_by_label("Adopt").select_option(label="knee")
        expect(lab.figure("compare", "cells")).to_have_text("200")


def test_cohort_table_sorts_by_number_and_fits_phone(command, page, tmp_path):
    for n in (90, 1100, 200):
        dk.write(simulate_small_sample(n_cells=n), tmp_path / f"n{n}.h5ad")
    assert command("batch", tmp_path, "-o", tmp_path / "out")[0] == 0
    page.goto((tmp_path / "out/index.html").as_uri())
    page.get_by_role("columnheader", name="Cells", exact=True).click()
    expect(page.locator(".sortable td:first-child")).to_have_text(["n90", "n200", "n1100"])
    page.set_viewport_size({"width": 380, "height": 800})
    page.wait_for_function("document.documentElement.scrollWidth <= 380", timeout=5000)
