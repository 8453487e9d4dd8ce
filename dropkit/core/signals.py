"""Interrupt handling for the command. Imports no large library."""

import _thread
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


def install_interrupt_handlers() -> None:
    """Make SIGTERM raise `KeyboardInterrupt`, and raise that again where a library's callback swallowed it."""
    if threading.current_thread() is not threading.main_thread():
        return
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    previous_hook = sys.unraisablehook

    def handle_unraisable(unraisable: Any) -> None:
        if issubclass(unraisable.exc_type, KeyboardInterrupt):
            threading.Timer(0.01, _thread.interrupt_main, [signal.SIGTERM]).start()
        else:
            previous_hook(unraisable)

    sys.unraisablehook = handle_unraisable


@contextmanager
def defer_sigint() -> Iterator[None]:
    """Deliver SIGINT only after the block. Child processes started in it inherit the mask, and never receive it."""
    if sys.platform == "win32" or threading.current_thread() is not threading.main_thread():
        yield
        return
    received: list[int] = []
    previous_handler = signal.signal(signal.SIGINT, lambda number, _: received.append(number))  # for other threads
    previous_mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, previous_handler)
        signal.pthread_sigmask(signal.SIG_SETMASK, previous_mask)
    if received:
        signal.raise_signal(signal.SIGINT)
