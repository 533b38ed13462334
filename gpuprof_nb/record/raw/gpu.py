"""Joins what the GPU ran to the driver calls that asked for it."""

import re
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpuprof_nb.analysis.kernel_names import shorten
from gpuprof_nb.model.schema import CallKind, Calls, OperationKind, Operations, Transfers
from gpuprof_nb.model.table import NONE, Bools, Ints, lookup
from gpuprof_nb.record.raw.context import Decoding, RowFinder
from gpuprof_nb.record.raw.labels import Labels
from gpuprof_nb.record.raw.layout import CALL_BORROWED, CALL_IDLE, COPY_PINNED, Kind, Records
from gpuprof_nb.record.raw.transfers import decode_transfers

# CUPTI fits the GPU's clock to the host's; a record further outside the recording is from another clock.
_CLOCK_SLACK_NS = 10_000_000_000


def decode_gpu(decoding: Decoding, labels: Labels) -> tuple[Calls, Operations, Transfers]:
    issued, ran, call = _within_the_recording(decoding)
    operations = _operations(decoding, ran, call, _names(decoding, ran, call, issued, labels))
    calls = Calls.of(
        len(issued),
        kind=call_kinds(issued),
        name=_function_names(decoding, issued["unit"]),
        thread=issued.thread,
        stack=decoding.stack_rows(issued["stack"]),
        span=decoding.span_rows(issued["span"]),
        start_ns=decoding.time(issued["start_ns"]),
        end_ns=decoding.time(issued["end_ns"]),
        borrowed=(issued["variant"] & CALL_BORROWED) != 0,
    )
    return calls, operations, decode_transfers(decoding, issued, calls, operations)


def _within_the_recording(decoding: Decoding) -> tuple[Records, Records, Ints]:
    """The calls by thread, the operations by time, and each operation's call."""
    issued = decoding.raw.of_kind(Kind.CALL)
    issued = issued.where(np.argsort(issued.thread, kind="stable"))
    call_kind = call_kinds(issued)
    start_ns = decoding.time(issued["start_ns"])
    # Other threads go on launching while the recording starts and stops.
    in_time = (start_ns >= 0) & (start_ns <= decoding.info.body_ns)

    # If another profiler took CUPTI midway, the first part alone would pass for the whole.
    traced = "gpu_trace" in decoding.info.components
    ran = decoding.raw.of_kind(*([Kind.KERNEL, Kind.COPY, Kind.MEMSET] if traced else []))
    call = join(ran["stack"], issued["name"], np.flatnonzero(call_kind <= CallKind.MEMSET))
    start_ns, end_ns = decoding.time(ran["start_ns"]), decoding.time(ran["end_ns"])
    possible = (start_ns > decoding.time(np.array(0))) & (end_ns >= start_ns)
    possible &= (start_ns > -_CLOCK_SLACK_NS) & (end_ns < decoding.info.wall_ns + _CLOCK_SLACK_NS)
    in_window = (start_ns >= 0) & (start_ns <= decoding.info.body_ns)
    ours = np.where(call == NONE, in_window | ~possible, lookup(in_time, call, False))

    answered = np.zeros(len(issued) + 1, bool)
    answered[call] = True
    expected = traced & in_time & (call_kind == CallKind.LAUNCH) & ((issued["variant"] & CALL_IDLE) == 0)
    _report_losses(decoding, int((ours & ~possible).sum()), issued.where(expected & ~answered[:-1])["stack"])

    kept = np.flatnonzero(ours & possible)
    kept = kept[np.argsort(start_ns[kept], kind="stable")]
    return issued.where(in_time), ran.where(kept), lookup(np.cumsum(in_time, dtype=np.int32) - 1, call[kept], NONE)


def call_kinds(calls: Records) -> Ints:
    return np.asarray(calls["variant"] & ~np.uint8(CALL_BORROWED | CALL_IDLE))


def join(wanted: NDArray[Any], correlation: NDArray[Any], candidates: Ints) -> Ints:
    """For each wanted correlation id, the candidate row that has it."""
    ids = correlation[candidates].astype(np.int64)
    below = int(ids.min()) - 1 if len(ids) else 0  # a process numbers its calls from its start
    return lookup(candidates.astype(np.int32), RowFinder(ids - below)(wanted.astype(np.int64) - below), NONE)


def _function_names(decoding: Decoding, functions: NDArray[Any]) -> Ints:
    named = decoding.raw.of_kind(Kind.CALL_NAME)
    string_ids = np.zeros(1 << 16, np.uint32)
    string_ids[named["unit"]] = named["name"]
    return decoding.text(string_ids[functions])


def _names(decoding: Decoding, ran: Records, call: Ints, issued: Records, labels: Labels) -> Ints:
    """A kernel's name; for a copy, the label of its destination, or else of its source."""
    names = decoding.text(ran["name"])
    copies = np.flatnonzero((ran["kind"] == Kind.COPY) & (call != NONE))
    asked = issued.where(call[copies])
    time_ns = decoding.time(asked["start_ns"])
    destination = labels.at(asked["a"], time_ns)
    names[copies] = np.where(destination != 0, destination, labels.at(asked["b"], time_ns))
    return names


def _operations(decoding: Decoding, ran: Records, call: Ints, names: Ints) -> Operations:
    kind, variant, first, second = ran["kind"], ran["variant"], ran["a"], ran["b"]
    is_kernel: Bools = kind == Kind.KERNEL
    size = first * ~is_kernel
    first[~is_kernel] = 0

    def bits(packed: Ints, shift: int, count: int, dtype: type) -> Ints:
        return np.asarray((packed >> shift).astype(dtype) & ((1 << count) - 1))

    return Operations.of(
        len(ran),
        kind=kind - int(Kind.KERNEL - OperationKind.KERNEL),
        name=names,
        call=call,
        device=ran["unit"].astype(np.int16),
        stream=ran["span"],
        start_ns=decoding.time(ran["start_ns"]),
        end_ns=decoding.time(ran["end_ns"]),
        bytes=size.view(np.int64),
        direction=variant & ~np.uint8(COPY_PINNED),
        pinned=(variant & COPY_PINNED) != 0,
        hidden=is_kernel & _filtered_out(decoding, names),
        grid_x=bits(first, 0, 32, np.uint32),
        grid_y=bits(first, 32, 16, np.uint16),
        grid_z=bits(first, 48, 16, np.uint16),
        block_x=bits(second, 0, 11, np.uint16),
        block_y=bits(second, 11, 11, np.uint16),
        block_z=bits(second, 22, 8, np.uint8),
        registers=bits(second, 30, 10, np.uint16),
        shared_bytes=bits(second, 40, 24, np.uint32),
    )


def _filtered_out(decoding: Decoding, names: Ints) -> Bools:
    strings = decoding.strings.frozen()
    left_out = np.zeros(len(strings), bool)
    for name in np.unique(names) if decoding.info.filter else ():
        left_out[name] = not re.match(decoding.info.filter, shorten(strings[name]))
    return np.asarray(left_out[names])


def _report_losses(decoding: Decoding, impossible: int, unanswered: Ints) -> None:
    """`unanswered` holds those launches' stacks."""
    if impossible:
        decoding.warnings.append(
            f"{impossible:,} GPU operations came with zero, reversed or impossible timestamps and were left out."
        )
    # Those that CUPTI or the memory cap dropped are counted already.
    missing = len(unanswered) - decoding.dropped
    if missing > 0:
        place = decoding.place(unanswered[-1])
        decoding.warnings.append(
            f"{missing:,} kernel launches have no record from the GPU, so device times are too low. "
            "They had not run when the recording ended, or another profiler took their records."
            + (place and f" The last was{place}.")
        )
    decoding.dropped += impossible + max(missing, 0)
