"""The screenshots in the README and docs, from a real JupyterLab on simulated data."""

import tempfile
from pathlib import Path

from playwright.sync_api import expect

import dropkit as dk
from dropkit.reports.report import write_report
from scripts.pages import ROOT
from tests.browser.lab import Lab, browser_page, server


def take_screenshot(lab, view, name):
    lab.view(view).evaluate("view => view.scrollIntoView()")
    lab.page.mouse.move(0, 0)
    lab.page.wait_for_timeout(1000)
    lab.page.screenshot(path=ROOT / f"docs/images/{name}.png")


with tempfile.TemporaryDirectory() as directory, browser_page(1280, 860) as page:
    job = dk.Job(None, directory, "clean")
    job.save(write_report)
    page.goto(job.get_output_path("clean.html").as_uri())
    expect(page.locator("figure.live").last).to_be_visible()
    page.screenshot(
        path=ROOT / "docs/images/report.png", full_page=True, clip={"x": 0, "y": 0, "width": 1280, "height": 1400}
    )
    dk.write(dk.simulation.scenario("demo"), Path(directory, "sample.h5ad"))
    with server(directory, "sample.h5ad") as address:
        lab = Lab(page, *address)
        expect(lab.view("save")).to_contain_text("Not saved yet")
        take_screenshot(lab, "map", "map")
    with server(directory, "sample.h5ad", "--template", "compare") as address:
        lab = Lab(page, *address)
        expect(lab.view("save")).to_contain_text("Not saved yet")
        lab.command("Use Theme: JupyterLab Dark")
        lab.view("compare").locator("tbody tr").nth(2).click()
        expect(lab.view("compare")).to_contain_text("Markers:")
        take_screenshot(lab, "compare", "compare")
