"""Splits the time in driver calls into waiting for earlier GPU work, and the cost of transfers."""

from dataclasses import dataclass

import numpy as np

from gpuprof_nb.analysis.intervals import Coverage
from gpuprof_nb.model.schema import NEVER, CallKind, Direction, OperationKind, Operations
from gpuprof_nb.model.table import NONE, Bools, Ints, lookup
from gpuprof_nb.model.trace import Trace

# The driver queues about a thousand operations; a launch behind half as many may have been held back.
_DEEP_QUEUE = 500
# A download starts within microseconds, unless work that we did not see launched is in its way.
_UNSEEN_WORK_NS = 1_000_000


@dataclass(frozen=True)
class CallCosts:
    wait_ns: Ints
    transfer_ns: Ints
    owner: Ints  # the call itself; for a wait that completes a copy, that copy's call
    usual_launch_ns: int | None  # if the queue was ever full


def is_transfer(operations: Operations) -> Bools:
    found: Bools = (operations.kind == OperationKind.COPY) & (operations.direction <= Direction.D2H)
    return found


def split_calls(trace: Trace, site: Ints, usual_launch_ns: int | None = None) -> CallCosts:
    """`site` tells apart the places in the user's code that made the calls."""
    calls, ran = trace.calls, trace.operations
    start, end = calls.start_ns, calls.end_ns
    rows = np.arange(len(calls), dtype=np.int32)

    def calls_with(chosen: Bools) -> Bools:
        found = np.zeros(len(calls) + 1, bool)
        found[ran.call[chosen]] = True
        return found[:-1]

    transfers = calls_with(is_transfer(ran))
    # CuPy and PyTorch download into pinned memory with an asynchronous copy and then a wait.
    completes = (calls.kind == CallKind.SYNC) & np.roll(transfers, 1) & (rows > 0)
    completes &= (site == np.roll(site, 1)) & (calls.thread == np.roll(calls.thread, 1))
    owner = rows - completes

    wait, usual_launch_ns = _queue_waits(trace, usual_launch_ns)
    plain = np.flatnonzero((calls.kind == CallKind.SYNC) & ~completes)
    wait[plain] = end[plain] - start[plain]
    frees_or_loads = (calls.kind == CallKind.FREE) | (calls.kind == CallKind.LOAD)
    if len(at := np.flatnonzero(completes | ((calls.kind == CallKind.COPY) & transfers) | frees_or_loads)):
        work_starts = np.full(len(calls) + 1, NEVER)
        np.minimum.at(work_starts, ran.call, ran.start_ns)
        work_starts, pending = work_starts[owner[at]], _pending_work(trace)
        must_block = calls_with(is_transfer(ran) & (ran.direction == Direction.D2H) & ~ran.pinned)[at]
        # Freeing and loading may synchronise. They did if the GPU had run dry by their end.
        blocked = np.where(
            frees_or_loads[at], ~pending.covers(end[at]), completes[at] | must_block | (work_starts < end[at])
        )
        wait[at[blocked]] = pending.within(start[at], np.minimum(end[at], work_starts))[blocked]

    transfer_ns, at = np.zeros(len(calls), np.int64), np.flatnonzero(transfers | completes)
    transfer_ns[at] = end[at] - start[at] - wait[at]
    return CallCosts(wait, transfer_ns, owner, usual_launch_ns)


def _pending_work(trace: Trace) -> Coverage:
    """When the GPU had work, running or queued. A transfer's own latency is not waiting."""
    ran, calls = trace.operations, trace.calls
    queued = np.minimum(lookup(calls.end_ns, ran.call, NEVER), ran.start_ns)
    start, end = np.where(is_transfer(ran), ran.start_ns, queued), ran.end_ns
    if len(ran) and ran.call[0] != NONE and is_transfer(ran)[0] and ran.direction[0] == Direction.D2H:
        asked = calls.start_ns[ran.call[0]]
        if ran.start_ns[0] - asked > _UNSEEN_WORK_NS:
            start, end = np.append(start, asked), np.append(end, ran.start_ns[0])
    return Coverage(start, end)


def _queue_waits(trace: Trace, usual: int | None) -> tuple[Ints, int | None]:
    """What each launch took beyond the usual while the driver's queue was full; and the usual."""
    calls, ran = trace.calls, trace.operations
    took = calls.end_ns - calls.start_ns
    work_ends = np.full(len(calls) + 1, -1)
    np.maximum.at(work_ends, ran.call, ran.end_ns)
    queued = work_ends[:-1] >= 0
    starts, ends = (np.sort(each[queued], kind="stable") for each in (calls.start_ns, work_ends[:-1]))
    is_deep = np.zeros(len(starts), bool)
    is_deep[_DEEP_QUEUE:] = ends[:-_DEEP_QUEUE] >= starts[_DEEP_QUEUE:]
    if not is_deep.any():
        return np.zeros(len(calls), np.int64), usual
    behind = queued & is_deep.take(np.searchsorted(starts, calls.start_ns), mode="clip")
    usual = usual or int(np.median(took[queued & ~behind]))
    return np.where(behind & (took > 2 * usual), took - usual, 0), usual
