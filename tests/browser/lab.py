"""A real JupyterLab in Chromium. The browser tests, the screenshots and the browser benchmark all drive this."""

import json
import os
import secrets
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import psutil
from playwright.sync_api import expect, sync_playwright

CHROMIUM = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
TIMEOUT_MS = 120_000  # milliseconds, enough for a first run that compiles
expect.set_options(timeout=TIMEOUT_MS)


@contextmanager
def browser_page(width=1400, height=1100):
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=["--disable-gpu", "--disable-quic"])
        page = browser.new_page(viewport={"width": width, "height": height})
        page.set_default_timeout(TIMEOUT_MS)
        yield page
        browser.close()


@contextmanager
def server(directory, *arguments, bin_dir=Path(sys.executable).parent):
    """Run `dropkit lab` with settings of its own, and yield its address and token."""
    token = secrets.token_hex(16)
    with tempfile.TemporaryDirectory() as home:
        settings = Path(home, "lab/user-settings/@jupyterlab")
        for name, values in {
            "apputils-extension/notification": {"fetchNews": "false", "checkForUpdates": False},
            "notebook-extension/tracker": {"windowingMode": "none"},  # so that every view is in the page
        }.items():
            (settings / name).parent.mkdir(parents=True)
            (settings / f"{name}.jupyterlab-settings").write_text(json.dumps(values))
        positions = dict.fromkeys(("JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR", "IPYTHONDIR"), home)
        flags = ["--no-browser", "--allow-root", "--port=0", "--LabApp.extension_manager=readonly"]
        command = [bin_dir / "dropkit", "lab", *arguments, *flags]
        with open(Path(home, "log"), "w+") as log:
            env = os.environ | positions | {"JUPYTER_TOKEN": token}
            process = psutil.Popen(command, cwd=directory, env=env, stdout=log, stderr=subprocess.STDOUT)
            try:
                while not (ports := [c.laddr.port for c in process.net_connections() if c.status == "LISTEN"]):
                    assert process.poll() is None, Path(log.name).read_text()
                    time.sleep(0.2)
                yield f"http://127.0.0.1:{ports[0]}", token
            finally:
                for item in [*process.children(recursive=True), process]:
                    item.kill()
                process.wait()


def pixels(plot, points):
    """Page positions of points in a plot's own coordinates."""
    plot.evaluate("canvas => canvas.scrollIntoView({block: 'center'})")
    return plot.evaluate(
        """(canvas, points) => {
            const {left, top} = canvas.getBoundingClientRect();
            return points.map(([x, y]) => [left + canvas.frame.px(x), top + canvas.frame.py(y)]);
        }""",
        points,
    )


class Lab:
    def __init__(self, page, address, token):
        self.page, self.address = page, address
        page.goto(f"{address}/lab?token={token}&reset")
        page.locator("#jupyterlab-splash").wait_for(state="detached")

    def open_with_dropkit(self, name):
        self.page.locator(".jp-DirListing-itemText").get_by_text(name, exact=True).click(button="right")
        self.page.get_by_role("menuitem", name="Open with dropkit").click()

    def launch(self, label):
        self.page.locator('.jp-LauncherCard[data-category="dropkit"]:visible', has_text=label).click()

    def command(self, label):
        self.page.keyboard.press("Control+Shift+C")
        self.page.locator(".lm-CommandPalette-input").fill(label)
        self.page.locator(".lm-CommandPalette-item", has_text=label).first.click()

    def view(self, name):
        return self.page.locator(f".jp-NotebookPanel:visible .dropkit-{name}")

    def figure(self, view, label):
        return self.view(view).locator(f'.facts div:text-is("{label}") b')

    def plot(self, view, title):
        return self.view(view).locator(f'canvas[aria-label*="{title}"]')

    def click_button(self, view, label):
        self.view(view).get_by_role("button", name=label, exact=True).click()

    def type(self, view, label, text):
        box = self.view(view).get_by_label(label, exact=True)
        box.fill(text)
        box.press("Enter")

    def drag(self, plot, points):
        first, *rest = pixels(plot, points)
        self.page.mouse.move(*first)
        self.page.mouse.down()
        for position in rest:
            self.page.mouse.move(*position, steps=3)
        self.page.mouse.up()

    def mark(self, plot, index):
        """Page position of a mark in the first layer that answers to the mouse."""
        layer = "chart.layers.find(layer => layer.named)"
        return pixels(plot, [plot.evaluate(f"({{chart}}) => [{layer}.x[{index}], {layer}.y[{index}]]")])[0]
