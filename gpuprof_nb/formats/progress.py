"""What long work, such as an export, tells the user on the way."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_BAR_WIDTH = 20
_EVERY_S = 0.5


def say(sentence: str) -> None:
    print(f"gpuprof_nb: {sentence}", file=sys.stderr)


@contextmanager
def progress(title: str, total: float, quiet_s: float = 2.0) -> Iterator[Callable[[float], None]]:
    """Gives a function to call with each amount done. Work that ends quickly shows nothing."""
    done, due, shown = 0.0, time.monotonic() + quiet_s, False

    def advance(amount: float) -> None:
        nonlocal done, due, shown
        done += amount
        if time.monotonic() >= due:
            due, shown = time.monotonic() + _EVERY_S, True
            _draw(title, min(done / max(total, 1), 1))

    try:
        yield advance
        if shown:
            _draw(title, 1)
    finally:
        if shown:
            print(file=sys.stderr, flush=True)


def _draw(title: str, share: float) -> None:
    print(f"\r{title} {'#' * int(share * _BAR_WIDTH):-<{_BAR_WIDTH}} {share:4.0%}", end="", file=sys.stderr, flush=True)
