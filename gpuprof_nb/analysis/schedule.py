"""A replay of the host and the GPU, which says how long the recording would take if some steps were cheaper.

A step is a driver call with the host time before it. The host runs ahead of the GPU until a step blocks.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from gpuprof_nb.analysis.correlate import Correlated
from gpuprof_nb.analysis.groups import sum_by
from gpuprof_nb.analysis.waits import is_transfer
from gpuprof_nb.model.schema import CallKind, Direction
from gpuprof_nb.model.table import NONE, Bools, Floats, Ints, lookup

# Measured on an H100: the gap between two queued kernels, and how much longer an idle GPU takes to start one.
GAP_NS, _LATENCY_NS = 1_300, 900
_CLOCK_ERROR_NS = 20_000
# The driver returns at once from a pageable upload that fits its own buffer.
_LARGEST_BUFFERED_BYTES = 64 << 10


@dataclass(frozen=True)
class Schedule:
    host_ns: Floats  # before the step's work is queued, or its wait begins
    gpu_ns: Floats
    blocks: Bools  # until the GPU has run dry
    after_ns: Floats  # what a blocking step takes from then on, its own copy included

    @cached_property
    def wall_ns(self) -> float:
        """Each blocking step leaves the GPU idle, so the stretches between them add up."""
        host, queued = np.cumsum(self.host_ns), np.cumsum(self.gpu_ns)
        last = np.flatnonzero(self.blocks)
        lag = host - queued + self.gpu_ns + _LATENCY_NS * (self.gpu_ns > 0)
        ends = np.maximum.reduceat(lag, np.append(0, last[:-1] + 1)) + queued[last]
        return float(ends.sum() - host[last[:-1]].sum() + self.after_ns.sum())

    def less_host(self, saved_ns: Any) -> "Schedule":
        return replace(self, host_ns=np.maximum(self.host_ns - saved_ns, 0))

    def less_around(self, saved_ns: Any) -> "Schedule":
        """What a step's own host time cannot give comes from the next: a call has costs on both sides."""
        return self.less_host(saved_ns + np.append(0, np.maximum(saved_ns - self.host_ns, 0)[:-1]))

    def without(self, steps: Ints) -> "Schedule":
        """These neither block nor give the GPU work. The host time before them stays."""
        kept = np.ones(len(self.blocks), bool)
        kept[steps] = False
        return Schedule(self.host_ns, self.gpu_ns * kept, self.blocks & kept, self.after_ns * kept)


class Steps:
    """The driver calls of all threads in order of time, and a last step for the wait at the end."""

    def __init__(self, events: Correlated) -> None:
        trace, calls = events.trace, events.trace.calls
        self.events = events
        self.call: Ints = np.append(np.argsort(calls.start_ns, kind="stable"), NONE)
        self.of_call: Ints = np.empty(len(calls), np.int64)
        self.of_call[self.call[:-1]] = np.arange(len(calls))
        self.of_operation: Ints = lookup(self.of_call, trace.operations.call, NONE)
        self.kind: Ints = lookup(calls.kind, self.call, CallKind.SYNC)
        self.stack: Ints = lookup(calls.stack, self.call, NONE)
        self.start_ns: Ints = lookup(calls.start_ns, self.call, trace.info.body_ns)
        self.end_ns: Ints = np.maximum.accumulate(lookup(calls.end_ns, self.call, trace.info.body_ns))
        # A recording that outgrew its memory has the events of only its last part.
        self._ended_before_ns = np.append(self.start_ns[0] if trace.totals else 0, self.end_ns[:-1])
        self.idle_from_ns: Ints = np.minimum(self._ended_before_ns, self.start_ns)
        """When the host last left the driver."""
        # Where threads' calls overlap, the time counts once.
        took_ns = self.end_ns - self._ended_before_ns - (self.start_ns - self.idle_from_ns)
        self.in_driver_ns: Ints = np.maximum(took_ns - lookup(events.call_costs.wait_ns, self.call, 0), 0)

    def __len__(self) -> int:
        return len(self.call)

    def having(self, operations: Bools) -> Bools:
        return sum_by(self.of_operation[operations], 1, len(self)) > 0

    def at(self, time_ns: Ints) -> Ints:
        """The step that each moment leads up to, or lies in."""
        return np.minimum(np.searchsorted(self.end_ns, time_ns), len(self) - 1)

    def as_recorded(self) -> Schedule:
        ran = self.events.trace.operations
        work_ends = np.zeros(len(self) + 1, np.int64)
        np.maximum.at(work_ends, self.of_operation, ran.end_ns)
        dry_at = np.append(0, np.maximum.accumulate(work_ends[:-2]))
        # A wait for one stream or event need not leave the GPU idle.
        blocks = self._may_block() & (dry_at <= self.end_ns + _CLOCK_ERROR_NS)
        blocks[-1] = True
        after_ns = np.clip(self.end_ns - dry_at, 0, self.end_ns - self.start_ns)
        after_ns = np.minimum(after_ns, self.end_ns - self._ended_before_ns)

        # Where streams overlap, the time counts once.
        order = np.argsort(ran.start_ns, kind="stable")
        reach = np.maximum.accumulate(ran.end_ns[order])
        alone = reach - np.maximum(ran.start_ns[order], np.append(0, reach[:-1])[: len(ran)])
        gap_ns = GAP_NS * self.events.op_share[order]  # a graph has one
        gpu_ns = sum_by(self.of_operation[order], np.where(alone > 0, alone + gap_ns, 0), len(self))
        host_ns = (self.start_ns - self.idle_from_ns + self.in_driver_ns * ~blocks).astype(np.float64)
        return Schedule(host_ns, gpu_ns * ~blocks, blocks, (after_ns * blocks).astype(np.float64))

    def _may_block(self) -> Bools:
        trace, ran = self.events.trace, self.events.trace.operations
        is_async = lookup(np.array(["Async" in each for each in trace.strings])[trace.calls.name], self.call, False)
        transfer, large = is_transfer(ran), ran.bytes > _LARGEST_BUFFERED_BYTES
        down = ran.direction == Direction.D2H
        copies = self.having(transfer & ~ran.pinned & (down | large)) | (
            self.having(transfer & (down | large)) & ~is_async
        )
        waited = lookup(self.events.call_costs.wait_ns, self.call, 0) > 0
        frees = (self.kind == CallKind.FREE) & ~is_async
        return np.asarray(copies | frees | (self.kind == CallKind.SYNC) | ((self.kind == CallKind.LOAD) & waited))
