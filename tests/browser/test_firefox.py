"""The main path in Firefox. Playwright drives only its own build of it, so this goes through geckodriver."""

import shutil

import pytest
from selenium import webdriver
from selenium.webdriver.support.wait import WebDriverWait

from tests.browser.lab import TIMEOUT_MS, server

DRIVER, FIREFOX = shutil.which("geckodriver"), shutil.which("firefox") or shutil.which("firefox-esr")
pytestmark = [pytest.mark.browser, pytest.mark.skipif(not (DRIVER and FIREFOX), reason="Needs Firefox and geckodriver")]


def test_matrix_is_cleaned_and_saved_and_its_report_draws(installed, raw_path, tmp_path):
    options = webdriver.FirefoxOptions()
    options.binary_location = FIREFOX
    options.add_argument("-headless")
    with webdriver.Firefox(options, webdriver.FirefoxService(DRIVER)) as browser:

        def wait_until(expression):
            return WebDriverWait(browser, TIMEOUT_MS / 1000).wait_until(
                lambda _: browser.execute_script(f"return {expression}")
            )

        with server(tmp_path, raw_path.name, bin_dir=installed) as (address, token):
            browser.get(f"{address}/lab?token={token}")
            wait_until("document.querySelector('.dropkit-findings')?.textContent.includes('200 clean cells')")
            wait_until("document.querySelector('.dropkit-map canvas')?.frame?.keys.length")
            wait_until("document.querySelector('.dropkit-save')?.textContent.includes('Not saved')")
            browser.execute_script("document.querySelector('.dropkit-save .mod-primary').click()")
            wait_until("document.querySelector('.dropkit-save').textContent.includes('Saved:')")
        browser.get((tmp_path / "sample_clean.html").as_uri())
        assert wait_until(
            "[...document.querySelectorAll('figure')].every((each) => each.querySelector('canvas')?.frame)"
        )
