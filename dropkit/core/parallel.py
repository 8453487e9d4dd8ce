"""Thread pools, compiled kernels and progress reporting.

Chunk boundaries do not depend on the thread count, and BLAS is single-threaded within a chunk, so results are equal
at any thread count. Kernels release the GIL.
"""

import inspect
import threading
import zlib
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from itertools import repeat
from pathlib import Path
from typing import Any

import numba
import scipy.linalg  # noqa: F401  # loads SciPy's own BLAS, so that the controller sees it
from threadpoolctl import ThreadpoolController
from tqdm import tqdm

# A pool's threads see the default of 1, so nested work runs in place.
_threads: ContextVar[int] = ContextVar("threads", default=1)
# Told (label, done, total) in place of the terminal's bar. It may raise to stop the work.
progress_callback: ContextVar[Callable[[str, int, int], None] | None] = ContextVar("listener", default=None)


@cache
def _list_blas_libraries() -> list[Any]:
    return ThreadpoolController().select(user_api="blas").lib_controllers


def _set_blas_threads(counts: Iterable[int]) -> None:
    for library, count in zip(_list_blas_libraries(), counts):
        if library.num_threads != count:
            library.set_num_threads(count)


def _set_process_blas_threads(counts: list[int]) -> None:
    """threadpoolctl grants OpenBLAS control to the first live thread that requests it, so use a transient one."""
    (helper_thread := threading.Thread(target=_set_blas_threads, args=[counts])).start()
    helper_thread.join()
    _set_blas_threads(counts)


def kernel(function: Callable[..., Any]) -> Any:
    """Compile `function` with numba, with an on-disk cache if a writable cache directory exists."""
    # Numba notices a change only in a kernel's own file, so the others that it draws on go into its cached name.
    dependency_files = {
        inspect.getfile(item.py_func) for item in function.__globals__.values() if hasattr(item, "py_func")
    }
    for path in sorted(dependency_files - {inspect.getfile(function)}):
        function.__qualname__ += f"_{zlib.crc32(Path(path).read_bytes()):x}"
    settings = {"nogil": True, "error_model": "numpy", "fastmath": {"reassoc", "contract", "nsz", "arcp"}}
    try:
        return numba.njit(cache=True, **settings)(function)
    except RuntimeError:
        return numba.njit(**settings)(function)


class _BlasThreadLimit:
    """A reference-counted, process-wide limit of one BLAS thread."""

    def __init__(self) -> None:
        self._lock, self._reference_count = threading.Lock(), 0

    def __enter__(self) -> None:
        with self._lock:
            if self._reference_count == 0:
                self._before = [library.num_threads for library in _list_blas_libraries()]
                _set_process_blas_threads([1] * len(self._before))
            self._reference_count += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._reference_count -= 1
            if self._reference_count == 0:
                _set_process_blas_threads(self._before)


_blas_thread_limit = _BlasThreadLimit()


@contextmanager
def limit_threads(n_jobs: int) -> Iterator[None]:
    """Set the thread count of `map_parallel` to `n_jobs`, or to all cores if `n_jobs` < 1."""
    token = _threads.set(n_jobs if n_jobs > 0 else numba.config.NUMBA_NUM_THREADS)
    try:
        with _blas_thread_limit:
            yield
    finally:
        _threads.reset(token)


def track_progress[Item](items: Iterable[Item], label: str, total: int) -> Iterator[Item]:
    """Yield `items` and report progress. The terminal's bar appears after a delay of 1.5 s."""
    report_progress = progress_callback.get()
    if report_progress is None:
        yield from tqdm(items, desc=label, total=total, delay=1.5, leave=False) if label else items
        return
    for done, item in enumerate(items, 1):
        report_progress(label, done, total)
        yield item


def map_parallel[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item], label: str = ""
) -> Iterator[Result]:
    """Apply `function` to `items` on the thread pool, preserving order and bounding the pending results."""
    items = list(items)
    count = min(_threads.get(), len(items))
    return track_progress(
        map(function, items) if count <= 1 else _map_on_pool(function, items, count), label, len(items)
    )


def _map_on_pool[Item, Result](function: Callable[[Item], Result], items: list[Item], count: int) -> Iterator[Result]:
    pool = ThreadPoolExecutor(
        count, initializer=_set_blas_threads, initargs=(repeat(1),)
    )  # MKL's limit is each thread's own
    pending: deque[Future[Result]] = deque()
    try:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > 2 * count:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def split_range(length: int, step: int) -> list[slice]:
    """Split range(`length`) into slices of at most `step`."""
    step = max(step, 1)
    return [slice(start, min(start + step, length)) for start in range(0, length, step)]
