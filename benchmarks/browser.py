"""The widgets in Chromium, on a run of 737,280 barcodes."""

import statistics
import time

import nbformat

from benchmarks.measure import WORK, get_full_run
from tests.browser.lab import Lab, browser_page, server

# From the key or click, to the first plot that is drawn after it.
ARM = """view => { window.lag = new Promise((done, fail) => {
    let start;
    setTimeout(() => fail(new Error(`The ${view} view was not redrawn.`)), 20000);
    const begin = () => start ??= performance.now();
    for (const type of ['keydown', 'pointerup']) document.addEventListener(type, begin, true);
    document.addEventListener('dropkit-drawn', ({target}) => {
        if (start && target.closest('.dropkit-' + view)) done(performance.now() - start);
    });
}) }"""


def latency():
    """Milliseconds to the first redrawn plot: the median of five for a control, with all the views open."""
    setup = f"import dropkit as dk, dropkit_widgets as views; views.qc; job = dk.Job({get_full_run()!r})"
    setup += "; job.update_results(); print('ready')"
    names = ("calls", "qc", "paths", "map")
    cells = [nbformat.v4.new_code_cell(source) for source in (setup, *(f"views.show(job, {name!r})" for name in names))]
    kernel = {"kernelspec": {"name": "python3", "display_name": "Python 3"}}
    nbformat.write(nbformat.v4.new_notebook(cells=cells, metadata=kernel), WORK / "browser.ipynb")
    with server(WORK) as address, browser_page(height=3600) as page:
        lab = Lab(page, *address)

        def lag(view, gesture):
            time.sleep(1)
            page.evaluate(ARM, view)
            gesture()
            return round(page.evaluate("window.lag"))

        page.get_by_text("browser.ipynb").dblclick()
        page.get_by_text("Python 3 (ipykernel) | Idle").wait_for()
        page.locator(".jp-Cell .cm-content").first.click()
        page.keyboard.press("Shift+Enter")
        page.locator(".jp-OutputArea-output", has_text="ready").wait_for()
        for name in names:
            yield {
                "gesture": f"the {name} view first appears",
                "ms": lag(name, lambda: page.keyboard.press("Shift+Enter")),
            }

        def slide(view, *keys):
            return lambda i: lab.view(view).locator(".noUi-handle").press(keys[i % len(keys)])

        def lasso(i):
            lab.drag(lab.plot("calls", "barcodes"), [(3, 1), (3.3 + i / 25, 1), (3.3 + i / 25, 20), (3, 20)])

        get_event_handlers = {
            "lambda": ("paths", slide("paths", "ArrowRight")),
            "colour by a gene": ("calls", lambda i: lab.type("calls", "Colour by", f"gene{i + 1}")),
            "colour the map": ("map", lambda i: lab.click_button("map", ("Cluster", "Mitochondrial")[i % 2])),
            "lasso": ("calls", lasso),
            "drop, and undo": ("calls", lambda i: lab.click_button("calls", ("Drop", "Undo")[i % 2])),
            "click a gene": ("qc", lambda i: page.mouse.click(*lab.mark(lab.plot("qc", "Genes"), 30 * i + 30))),
            "new thresholds (a refit)": ("calls", lambda i: lab.type("calls", "Thresholds", f"120 {550 + 50 * i}")),
        }
        for name, (view, gesture) in get_event_handlers.items():
            lags = [lag(view, lambda i=i, gesture=gesture: gesture(i)) for i in range(5)]
            yield {"gesture": name, "ms": statistics.median(lags)}


TABLES = [latency]
