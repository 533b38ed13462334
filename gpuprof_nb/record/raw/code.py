"""Decodes Python stacks, and the source lines that they pass through."""

from typing import Any

import numpy as np

from gpuprof_nb.model.schema import Sources, SpanKind, Stacks
from gpuprof_nb.model.table import NONE
from gpuprof_nb.record.raw.context import Decoding, RowFinder
from gpuprof_nb.record.raw.layout import Kind, RawRecording

_LINE_BITS = 0xFFFF_FFFF


def lines_seen(raw: RawRecording) -> dict[str, set[int]]:
    """For each file on a stack, the lines to keep: a function's from its `def` to the last seen."""
    frames = raw.of_kind(Kind.FRAME)
    seen: dict[tuple[int, int, int], list[int]] = {}
    for name, file, packed in frames.rows[["name", "a", "b"]].tolist():
        seen.setdefault((file, name, packed >> 32), []).append(packed & _LINE_BITS)
    wanted: dict[str, set[int]] = {}
    for (file, name, first_line), lines in seen.items():
        if max(file, name) < len(raw.strings):
            first = min(lines) if raw.strings[name] == "<module>" else min(first_line, *lines)
            wanted.setdefault(raw.strings[file], set()).update(range(first, max(lines) + 1))
    return wanted


def statement_lines(raw: RawRecording) -> set[int]:
    begins = raw.of_kind(Kind.SPAN_BEGIN)
    return {int(raw.strings[name] or 0) for name in begins["name"][begins["variant"] == SpanKind.STATEMENT]}


def decode_stacks(decoding: Decoding) -> None:
    raw = decoding.raw
    frames = raw.of_kind(Kind.FRAME)
    frames = frames.where(np.argsort(frames["stack"]))
    decoding.stack_rows = RowFinder(frames["stack"])
    files, file_of_frame = np.unique(frames["a"], return_inverse=True)
    described: list[dict[str, Any]] = [
        raw.facts["files"].get(raw.strings[each], {}) if each < len(raw.strings) else {} for each in files
    ]
    caller = decoding.stack_rows(frames["span"])
    offsets = np.array([each.get("line_offset", 0) for each in described], int)[file_of_frame]
    decoding.stacks = Stacks.of(
        len(frames),
        caller=np.where(caller < np.arange(len(frames)), caller, NONE),
        function=decoding.text(frames["name"]),
        file=np.array([decoding.strings.id(each.get("name", "")) for each in described], int)[file_of_frame],
        line=(frames["b"] & _LINE_BITS).astype(int) + offsets,
        is_users=np.array(["lines" in each for each in described], bool)[file_of_frame],
    )


def decode_sources(decoding: Decoding) -> Sources:
    rows = [
        (decoding.strings.id(file["name"]), int(line), decoding.strings.id(source))
        for file in decoding.raw.facts["files"].values()
        for line, source in file.get("lines", {}).items()
    ]
    file, line, source = np.array(rows, int).reshape(-1, 3).T
    return Sources.of(len(rows), file=file, line=line, source=source)
