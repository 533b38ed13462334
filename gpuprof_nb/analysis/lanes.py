"""Events sorted into the lanes of a timeline: each thread's, then each stream's."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpuprof_nb.analysis.correlate import Correlated
from gpuprof_nb.analysis.groups import depths, factorize, nearest
from gpuprof_nb.model.schema import CallKind, SpanKind
from gpuprof_nb.model.table import NONE, Bools, Ints, lookup
from gpuprof_nb.model.trace import RunInfo

# Those beyond these share a lane, so that a thousand streams still fit on a page.
_MOST_THREADS = 4
_MOST_STREAMS = 8
_MOST_LEVELS = 8
_MOST_SECTIONS = 4
_NESTING = (SpanKind.STAGE, SpanKind.REGION, SpanKind.KERNEL, SpanKind.COPY, SpanKind.FENCE)


@dataclass(frozen=True)
class Lane:
    owner: str  # a thread or a stream
    kind: str  # line, region, section, mark, mpi, call, wait, kernel or copy
    start_ns: Ints
    end_ns: Ints
    stack: Ints
    label: Ints  # positions in `labels`
    labels: NDArray[Any]
    bytes: Ints | None = None

    def only(self, rows: Bools | Ints) -> "Lane":
        return replace(
            self,
            start_ns=self.start_ns[rows],
            end_ns=self.end_ns[rows],
            stack=self.stack[rows],
            label=self.label[rows],
            bytes=None if self.bytes is None else self.bytes[rows],
        )

    def __len__(self) -> int:
        return len(self.start_ns)


def lanes(events: Correlated) -> list[Lane]:
    return [lane for lane in (*_thread_lanes(events), *_stream_lanes(events)) if len(lane)]


def lanes_of_rank(events: Correlated, rank: int) -> list[Lane]:
    """`events` are that rank's alone. Its first thread goes by the rank's name."""
    own = lanes(events)
    first = next((lane.owner for lane in own if lane.kind not in ("kernel", "copy")), None)
    return [replace(lane, owner=f"Rank {rank}" + f", {lane.owner}" * (lane.owner != first)) for lane in own]


def _thread_lanes(events: Correlated) -> Iterator[Lane]:
    trace, info = events.trace, events.trace.info
    spans, calls, samples = trace.spans, trace.calls, trace.samples
    # A library's event lasts, and a mark does not.
    lasts = (spans.kind == SpanKind.EVENT) & (spans.end_ns > spans.start_ns)
    in_mpi = lasts & np.array([each.startswith("MPI_") for each in trace.strings])[spans.label]
    nests, sample_frame = (np.isin(spans.kind, _NESTING) | lasts) & ~in_mpi, events.user_frame(samples.stack)
    level = np.minimum(depths(lookup(nearest(spans.parent, nests), spans.parent, NONE)), _MOST_LEVELS - 1)
    wait_ns = events.call_costs.wait_ns
    span_label, first = factorize(spans.label, spans.kind == SpanKind.COPY)
    span_labels = trace.texts[spans.label[first]]
    is_copy = spans.kind[first] == SpanKind.COPY
    span_labels[is_copy] = "deep_copy " + span_labels[is_copy]

    threads, counts = np.unique(
        np.concatenate([spans.thread, calls.thread, samples.thread[sample_frame != NONE]]), return_counts=True
    )
    busiest = threads[np.lexsort((-counts, threads != info.main_thread))].tolist()
    owners = [(info.thread_names.get(str(each), f"Thread {each}"), [each]) for each in busiest]
    if len(owners) > _MOST_THREADS + 1:
        owners[_MOST_THREADS:] = [(f"{len(busiest) - _MOST_THREADS:,} more threads", busiest[_MOST_THREADS:])]

    for owner, members in owners:
        if trace.measured("lines"):
            yield _line_lane(events, owner, members)

        own = np.isin(spans.thread, members)
        annotated = Lane(owner, "region", spans.start_ns, spans.end_ns, spans.stack, span_label, span_labels)
        for each in np.unique(level[own & nests]):
            yield annotated.only(own & nests & (level == each))
        sections = replace(annotated, kind="section").only(own & (spans.kind == SpanKind.SECTION))
        row = factorize(sections.label)[0] % _MOST_SECTIONS
        for each in np.unique(row):
            yield sections.only(row == each)
        yield replace(annotated, kind="mark", end_ns=spans.start_ns).only(own & (spans.kind == SpanKind.EVENT) & ~lasts)
        yield replace(annotated, kind="mpi").only(own & in_mpi)

        own = np.isin(calls.thread, members)
        driver = Lane(owner, "call", calls.start_ns, calls.end_ns, calls.stack, calls.name, trace.texts)
        # A call waits for earlier work first, and then does its own.
        waited_until = calls.start_ns + wait_ns
        yield replace(driver, start_ns=waited_until).only(own & ((calls.kind != CallKind.SYNC) | (wait_ns == 0)))
        waits = replace(driver, kind="wait", end_ns=waited_until).only(own & (wait_ns > 0))
        yield _with_last_wait(waits, info) if info.main_thread in members and info.wall_ns > info.body_ns else waits


def _with_last_wait(waits: Lane, info: RunInfo) -> Lane:
    return replace(
        waits,
        start_ns=np.append(waits.start_ns, info.body_ns),
        end_ns=np.append(waits.end_ns, info.wall_ns),
        stack=np.append(waits.stack, NONE),
        label=np.append(waits.label, len(waits.labels)),
        labels=np.append(waits.labels, "work still running at the end"),
    )


def _line_lane(events: Correlated, owner: str, threads: list[int]) -> Lane:
    stacks = events.trace.stacks
    line_of_frame, first = factorize(stacks.file, stacks.line)
    runs = [_lines_run(events, each, line_of_frame) for each in threads]
    start, end, line = map(np.concatenate, zip(*runs, strict=True))
    labels = np.array([f"line {number}" for number in stacks.line[first].tolist()], object)
    return Lane(owner, "line", start, end, first[line], line, labels)


def _lines_run(events: Correlated, thread: int, line_of_frame: Ints) -> tuple[Ints, Ints, Ints]:
    """When a thread was on which line. The sampler skips driver calls, so within one the call's line holds."""
    samples, calls = events.trace.samples, events.trace.calls
    sampled = np.flatnonzero(samples.thread == thread)
    sampled = sampled[np.argsort(samples.start_ns[sampled], kind="stable")]
    called = (calls.thread == thread) & ~calls.borrowed
    sources = [
        (samples.start_ns[sampled], samples.end_ns[sampled], samples.stack[sampled]),
        (calls.start_ns[called], calls.end_ns[called], calls.stack[called]),
    ]
    edges = np.sort(np.concatenate([times for each in sources for times in each[:2]]), kind="stable")
    start, end = edges[:-1][np.diff(edges) > 0], edges[1:][np.diff(edges) > 0]
    stack = np.full(len(start), NONE)
    for begins, ends, stacks in sources:
        last = np.searchsorted(begins, start, side="right") - 1
        stack = np.where((last >= 0) & (start < lookup(ends, last, 0)), lookup(stacks, last, NONE), stack)
    line = lookup(line_of_frame, events.user_frame(stack), NONE)
    opens = np.append(True, np.diff(line) != 0)[: len(line)]
    start, end, line = start[opens], end[np.roll(opens, -1)], line[opens]
    return start[line != NONE], end[line != NONE], line[line != NONE]


def _stream_lanes(events: Correlated) -> Iterator[Lane]:
    ran = events.trace.operations
    which, labels = events.op_labels
    stream, first = factorize(ran.device, ran.stream)
    busiest = np.argsort(-np.bincount(stream, events.op_ns), kind="stable")
    shown = busiest if len(busiest) <= _MOST_STREAMS + 1 else busiest[:_MOST_STREAMS]
    places = sorted((int(ran.device[first[each]]), int(ran.stream[first[each]]), each) for each in shown.tolist())
    owners = [(f"GPU {device}, stream {number}", stream == each) for device, number, each in places]
    if len(shown) < len(busiest):
        owners.append((f"{len(busiest) - len(shown):,} more streams", ~np.isin(stream, shown)))
    for owner, own in owners:
        work = Lane(owner, "kernel", ran.start_ns, ran.end_ns, events.op_stack, which, np.array(labels, object))
        yield work.only(own & events.op_is_kernel & ~ran.hidden)
        yield replace(work, kind="copy", bytes=ran.bytes).only(own & ~events.op_is_kernel & ~ran.hidden)
