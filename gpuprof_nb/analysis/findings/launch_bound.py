"""Kernels that take less time to run than to launch."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from gpuprof_nb.analysis import units
from gpuprof_nb.analysis.findings.evidence import Evidence, costliest
from gpuprof_nb.analysis.findings.finding import Finding, listed
from gpuprof_nb.analysis.findings.host_work import LONGEST_DISPATCH_NS, HostWork
from gpuprof_nb.analysis.findings.traffic import LARGEST_SCALAR_BYTES, SMALLEST_LARGE_BYTES, Traffic
from gpuprof_nb.analysis.groups import NS, factorize, sum_by
from gpuprof_nb.analysis.schedule import GAP_NS, Schedule
from gpuprof_nb.model.schema import CallKind
from gpuprof_nb.model.table import Bools, Floats, Ints

_WINDOW, _FEWEST = 32, 100
_LONGEST_MEAN_NS, _MOST_BUSY_SHARE = 10_000, 0.6
_EMPTY_KERNEL_NS = 800
_FIX = {
    "cupy": "Work on whole arrays in place of the loop, or join the operations with `@cp.fuse`. "
    "If each step needs the last, capture the loop in a graph (`stream.begin_capture()`).",
    "torch": "Batch the tensors in place of the loop, or use a `torch.cuda.graph` "
    'or `torch.compile(mode="reduce-overhead")`.',
    "kokkos": "Merge the loop into one `parallel_for` (`MDRangePolicy`, `TeamPolicy`), or record it in a Kokkos graph.",
    "": "Give each kernel more work, or capture the loop in a CUDA graph.",
}


def find(seen: Evidence, traffic: Traffic, works: list[HostWork], others: list[Finding]) -> Iterator[Finding]:
    """Small copies count as launches, unless they are scalars coming down or another finding is about them."""
    is_small = (traffic.bytes < SMALLEST_LARGE_BYTES) & (traffic.is_upload | (traffic.bytes > LARGEST_SCALAR_BYTES))
    for each in others:
        is_small[[] if each.copies is None else each.copies] = False
    dispatch_ns = np.clip(seen.unprofiled.host_ns - sum(each.by_step_ns for each in works), 0, LONGEST_DISPATCH_NS)
    tiny = np.flatnonzero(
        _in_tiny_window(seen, traffic.step[~is_small], dispatch_ns) & (seen.steps.kind <= CallKind.MEMSET)
    )
    for _, at in costliest(_loops(seen, tiny), dispatch_ns[tiny], _FEWEST):
        yield _finding(seen, traffic, tiny[at], dispatch_ns)


def _in_tiny_window(seen: Evidence, transfers: Ints, dispatch_ns: Floats) -> Bools:
    """A loop with transfers or driver allocations cannot be batched until those are gone."""
    steps = seen.steps
    in_the_way = (steps.kind > CallKind.SYNC) | (sum_by(transfers, 1, len(steps)) > 0)

    def window_sums(values: Any) -> Floats:
        total = np.append(0, np.cumsum(values))
        return np.asarray(total[_WINDOW:] - total[:-_WINDOW])

    gpu_ns, launches = window_sums(seen.recorded.gpu_ns), window_sums(steps.kind <= CallKind.MEMSET)
    is_tiny = (gpu_ns < _LONGEST_MEAN_NS * launches) & (gpu_ns < _MOST_BUSY_SHARE * window_sums(dispatch_ns))
    first = np.flatnonzero(is_tiny & (window_sums(in_the_way) == 0))
    return np.cumsum(sum_by(first, 1, len(steps) + 1) - sum_by(first + _WINDOW, 1, len(steps) + 1))[:-1] > 0


def _loops(seen: Evidence, tiny: Ints) -> Ints:
    """By step, one number for sites that take turns."""
    which, first = factorize(seen.site[tiny])
    last = np.zeros(len(first), np.int64)
    last[which] = np.arange(len(tiny))
    return np.cumsum(first > np.roll(np.maximum.accumulate(last), 1), dtype=np.int64)[which]


def _finding(seen: Evidence, traffic: Traffic, rows: Ints, dispatch_ns: Floats) -> Finding:
    steps, chosen = seen.steps, np.zeros(len(seen.steps), bool)
    chosen[rows] = True
    copies = np.flatnonzero(chosen[traffic.step])
    chosen[traffic.last_step[copies]] = True
    waits = np.flatnonzero(chosen & seen.recorded.blocks)
    each_ns = (dispatch_ns + seen.recorded.after_ns)[chosen].sum() / len(rows)
    places = [seen.place(site) for site, _ in costliest(seen.site[rows], dispatch_ns[rows])]
    runs = np.flatnonzero(np.diff(chosen, prepend=False, append=False))
    start_ns, end_ns = steps.idle_from_ns[runs[::2]], steps.end_ns[runs[1::2] - 1]
    cost_s = float((end_ns - start_ns - seen.busy.within(start_ns, end_ns)).sum()) * NS
    ran_ns = float(seen.events.op_ns[np.append(chosen, False)[steps.of_operation]].sum())
    what = f"launches, {len(copies):,} of them small copies," if len(copies) else "launches"
    message = (
        f"{len(rows):,} {what} on {listed([each.name for each in places])} run for "
        f"{units.duration(ran_ns / len(rows) * NS)} each, but take the host about "
        f"{units.duration(float(each_ns) * NS)} each. The GPU was idle for {units.duration(cost_s)}."
    )

    def batched(schedule: Schedule) -> Schedule:
        schedule = schedule.without(waits)
        gpu_ns = np.maximum(schedule.gpu_ns - chosen * (GAP_NS + _EMPTY_KERNEL_NS), 0)
        return replace(schedule, gpu_ns=gpu_ns, host_ns=np.maximum(schedule.host_ns - chosen * dispatch_ns, 0))

    fix = "Copy all the data at once, outside the loop. " * bool(len(copies)) + seen.advice(_FIX, places[0])
    return Finding("launch_bound", places[0], message, fix, cost_s, batched)
