"""Keeps Ctrl-C out of a recording's start and stop, which must run whole."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def deferred(on_interrupt: Callable[[], None]) -> Iterator[None]:
    """An interrupt calls `on_interrupt` at once, and reaches the user's own handler at the end."""
    theirs = signal.getsignal(signal.SIGINT)
    if threading.current_thread() is not threading.main_thread() or not callable(theirs):
        yield
        return
    arrived = []

    def note(*details: object) -> None:
        arrived.append(details)
        on_interrupt()

    signal.signal(signal.SIGINT, note)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, theirs)
        if arrived:
            theirs(signal.SIGINT, None)
