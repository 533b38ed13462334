"""How far another machine's time of day is from ours."""

import time
from collections.abc import Callable

_ROUND_TRIPS = 5


def ahead_ns(ask: Callable[[], int | None]) -> int:
    """`ask` fetches its `time.time_ns()`, or None when it does not answer.

    Each answer was given between the question and its return. Clocks that fit those bounds are left as they are,
    which is exact on one machine; otherwise the error is at most half the quickest round trip.
    """
    bounds = []
    for _ in range(_ROUND_TRIPS):
        asked_ns, theirs_ns, answered_ns = time.time_ns(), ask(), time.time_ns()
        if theirs_ns is None:
            break
        bounds.append((theirs_ns - answered_ns, theirs_ns - asked_ns))
    least, most = max((each[0] for each in bounds), default=0), min((each[1] for each in bounds), default=0)
    return 0 if least <= 0 <= most else (least + most) // 2
