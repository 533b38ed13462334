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

# Those beyond these share a lane, so that a thousand streams still fit on a page.
_MOST_THREADS = 4
_MOST_STREAMS = 8
_MOST_LEVELS = 6
_MOST_SECTIONS = 4
_NESTING = (SpanKind.STAGE, SpanKind.REGION, SpanKind.KERNEL, SpanKind.COPY, SpanKind.FENCE)


@dataclass(frozen=True)
class Lane:
    owner: str  # a thread or a stream
    kind: str  # line, region, section, mark, call, wait, kernel or copy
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


def _thread_lanes(events: Correlated) -> Iterator[Lane]:
    trace, info = events.trace, events.trace.info
    spans, calls, samples = trace.spans, trace.calls, trace.samples
    nests, sample_frame = np.isin(spans.kind, _NESTING), events.user_frame(samples.stack)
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
        sampled = np.isin(samples.thread, members) & (sample_frame != NONE)
        yield _line_lane(events, owner, np.flatnonzero(sampled))

        own = np.isin(spans.thread, members)
        annotated = Lane(owner, "region", spans.start_ns, spans.end_ns, spans.stack, span_label, span_labels)
        for each in np.unique(level[own & nests]):
            yield annotated.only(own & nests & (level == each))
        sections = replace(annotated, kind="section").only(own & (spans.kind == SpanKind.SECTION))
        row = factorize(sections.label)[0] % _MOST_SECTIONS
        for each in np.unique(row):
            yield sections.only(row == each)
        yield replace(annotated, kind="mark", end_ns=spans.start_ns).only(own & (spans.kind == SpanKind.EVENT))

        own = np.isin(calls.thread, members)
        driver = Lane(owner, "call", calls.start_ns, calls.end_ns, calls.stack, calls.name, trace.texts)
        # A call waits for earlier work first, and then does its own.
        waited_until = calls.start_ns + wait_ns
        yield replace(driver, start_ns=waited_until).only(own & ((calls.kind != CallKind.SYNC) | (wait_ns == 0)))
        yield replace(driver, kind="wait", end_ns=waited_until).only(own & (wait_ns > 0))


def _line_lane(events: Correlated, owner: str, rows: Ints) -> Lane:
    """Samples that follow each other on one line become one stretch."""
    samples, stacks = events.trace.samples, events.trace.stacks
    rows = rows[np.lexsort((samples.start_ns[rows], samples.thread[rows]))]
    start, end, frame = samples.start_ns[rows], samples.end_ns[rows], events.user_frame(samples.stack[rows])
    line, first = factorize(stacks.file[frame], stacks.line[frame])
    opens = np.append(True, (line[1:] != line[:-1]) | (start[1:] != end[:-1]))[: len(rows)]
    labels = np.array([f"line {number}" for number in stacks.line[frame[first]].tolist()], object)
    return Lane(owner, "line", start[opens], end[np.roll(opens, -1)], frame[opens], line[opens], labels)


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
        yield work.only(own & events.op_is_kernel)
        yield replace(work, kind="copy", bytes=ran.bytes).only(own & ~events.op_is_kernel)
