"""A worker process for matplotlib, which holds the GIL and is slow to import."""

import gc
import signal
import threading
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from multiprocessing import get_context, parent_process
from os import _exit
from typing import Any

from dropkit.core.signals import defer_sigint

_pools: list[ProcessPoolExecutor] = []
_matplotlib_lock = threading.Lock()  # matplotlib's settings are the whole process's


def render_charts(charts: list[Any], columns: int) -> bytes:
    if _pools:
        return _pools[0].submit(render_charts, charts, columns).result()
    from dropkit.charts.draw import render_png

    with _matplotlib_lock:
        return render_png(charts, columns)


@contextmanager
def start_render_worker() -> Iterator[None]:
    _pools.append(ProcessPoolExecutor(1, get_context("spawn")))
    try:
        with defer_sigint():
            _pools[0].submit(_initialize_worker)
        yield
    finally:
        _pools.pop().shutdown(wait=False, cancel_futures=True)


def _initialize_worker() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the command decides when to stop
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    gc.disable()
    from dropkit.charts.chart import Chart

    render_charts([Chart("Warming up", xlog=True)], 1)
    gc.freeze()
    gc.enable()


def _exit_with_parent() -> None:
    if parent := parent_process():
        parent.join()
        _exit(0)
