"""The report, opened from disk."""

import re

import pytest
from playwright.sync_api import expect

import dropkit as dk
from dropkit.reports.report import write_report
from tests.browser.lab import pixels
from tests.helpers import SPECIAL_CHARACTERS, simulate_small_sample

pytestmark = pytest.mark.browser


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    adata = simulate_small_sample(dying_share=0.1)
    adata.obs_names = [f"{SPECIAL_CHARACTERS}</script>{i}" for i in range(adata.n_obs)]
    job = dk.Job(adata, tmp_path_factory.mktemp("report"), "clean")
    job.save(write_report)
    return job.get_output_path("clean.html").as_uri()


def test_first_screen_has_verdict_and_plots_are_interactive(page, report):
    page.set_viewport_size({"width": 1280, "height": 720})
    page.goto(report)
    ranks = page.locator('canvas[aria-label="Barcodes by rank"]')
    for part in (ranks, page.locator(".verdict"), page.get_by_text("Next:"), page.get_by_role("link", name="Methods")):
        expect(part).to_be_in_viewport(ratio=1)
    page.mouse.move(*pixels(ranks, [ranks.evaluate("({chart}) => [chart.layers[1].x[0], chart.layers[1].y[0]]")])[0])
    expect(page.locator(".tip:visible")).to_contain_text(f"{SPECIAL_CHARACTERS}</script>")
    x, y, *_ = ranks.evaluate("({frame}) => frame.keys[0].box")
    ranks.click(position={"x": x + 20, "y": y + 7})
    assert ranks.evaluate("({chart}) => chart.layers.map((layer) => layer.hidden)")[:2] == [True, False]
    start, end = pixels(ranks, [(1, 3.6), (2, 3.4)])
    page.mouse.move(*start)
    page.mouse.down()
    page.mouse.move(*end, steps=2)
    page.mouse.up()
    assert ranks.evaluate("({frame}) => frame.box") == pytest.approx([1, 2, 3.4, 3.6], abs=0.03)
    page.get_by_role("button", name="Background").click()
    expect(page.locator("figure:has(button) canvas").first).to_have_attribute("aria-label", re.compile("^Background"))


def test_every_plot_has_png_fallback(page, report):
    plain = page.context.browser.new_page(java_script_enabled=False)
    plain.goto(report)
    assert plain.locator("figure img:visible").count() == plain.locator("figure").count() > 10
