"""Reads the chunks that native/collector/records.h defines. Field meanings are documented there."""

import json
import struct
from dataclasses import dataclass, field
from enum import IntEnum, IntFlag
from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpuprof_nb.errors import FileError

VERSION = 1
MAGIC = b"KPCH"
_HEADER = struct.Struct("<4sHHII")
_RECORDS, _STRINGS, _FACTS = 1, 2, 3

RECORD = np.dtype(
    [
        ("kind", "u1"),
        ("variant", "u1"),
        ("unit", "<u2"),
        ("name", "<u4"),
        ("stack", "<u4"),
        ("span", "<u4"),
        ("start_ns", "<i8"),
        ("end_ns", "<i8"),
        ("a", "<u8"),
        ("b", "<u8"),
    ]
)

Kind = IntEnum(
    "Kind",
    "FRAME SAMPLE SPAN_BEGIN SPAN_END SPAN_DETAIL SPAN_EVENT FLOPS EXTRA_POP CALL_NAME CALL KERNEL "
    "COPY MEMSET ALLOC FREE ALLOC_FAILED POOL_LEVEL LABEL UNLABEL COUNTER GAUGE METADATA DIGEST UPLOADED",
)
Allocator = IntEnum("Allocator", "NUMPY POOL CUPY DRIVER KOKKOS", start=0)
Space = IntEnum("Space", "HOST PINNED MANAGED FIRST_DEVICE", start=0)
LabelFlag = IntFlag("LabelFlag", "EARLIER POOLED FOREIGN")
PATTERN_BITS, FROM_KOKKOS, FENCED = 3, 4, 16
NAMED_SPACE = 0xFFFF
AT_BEGIN, AT_END, ADDED = 0, 1, 2
CALL_BORROWED, CALL_IDLE, COPY_PINNED = 0x40, 0x80, 0x10


def space_name(code: int) -> str:
    if code == NAMED_SPACE:
        return ""
    return f"cuda:{code - Space.FIRST_DEVICE}" if code >= Space.FIRST_DEVICE else Space(code).name.lower()


@dataclass
class Records:
    """Records, each with the thread that logged it. A thread's own are in their order."""

    rows: NDArray[np.void]
    thread: NDArray[np.uint32]

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, name: str) -> NDArray[Any]:
        return self.rows[name]

    def where(self, chosen: NDArray[Any]) -> "Records":
        positions = np.flatnonzero(chosen) if chosen.dtype == bool else chosen
        # Taken as plain words, which is several times faster than field by field.
        words = self.rows.view(np.uint64).reshape(-1, RECORD.itemsize // 8).take(positions, axis=0)
        return Records(words.reshape(-1).view(RECORD), self.thread[positions])

    def then(self, later: "Records") -> "Records":
        words = np.concatenate([self.rows.view(np.uint64), later.rows.view(np.uint64)])
        return Records(words.view(RECORD), np.concatenate([self.thread, later.thread]))


@dataclass
class RawRecording:
    records: Records
    strings: list[str]
    facts: dict[str, Any] = field(default_factory=dict)
    is_whole: bool = True  # it ends where a chunk does
    totals: dict[str, Any] = field(default_factory=dict)  # of a long recording, whose records here are its last

    def __post_init__(self) -> None:
        self._kinds = np.ascontiguousarray(self.records["kind"])

    def positions(self, *kinds: int) -> NDArray[np.intp]:
        return np.flatnonzero(reduce(np.logical_or, (self._kinds == kind for kind in map(int, kinds)), False))

    def of_kind(self, *kinds: int) -> Records:
        return self.records.where(self.positions(*kinds))

    def then(self, later: "RawRecording") -> "RawRecording":
        return RawRecording(
            self.records.then(later.records), self.strings + later.strings[1:], self.facts | later.facts
        )


def parse(data: bytes | bytearray) -> RawRecording:
    view, at = memoryview(data), 0
    chunks: list[memoryview] = []
    threads: list[int] = []
    strings = [""]
    facts: dict[str, Any] = {}
    while at + _HEADER.size <= len(view):
        magic, version, kind, thread, size = _HEADER.unpack_from(view, at)
        if magic == MAGIC and version > VERSION:
            raise FileError(f"it has format version {version}, and this gpuprof_nb reads up to {VERSION}. Upgrade it")
        if magic != MAGIC:
            break
        at += _HEADER.size + size
        payload = view[at - size : at]
        if kind == _RECORDS:
            chunks.append(payload[: len(payload) - len(payload) % RECORD.itemsize])
            threads.append(thread)
        elif kind == _STRINGS:
            strings += str(payload, "utf-8", "replace").split("\0")[:-1]
        elif kind == _FACTS and len(payload) == size:
            facts.update(json.loads(str(payload, "utf-8", "replace")))
    rows = np.frombuffer(bytearray().join(chunks), RECORD)
    counts = [len(chunk) // RECORD.itemsize for chunk in chunks]
    return RawRecording(Records(rows, np.repeat(np.array(threads, np.uint32), counts)), strings, facts, at == len(view))


def serialise(raw: RawRecording) -> bytes:
    """The inverse of `parse`."""

    def chunk(kind: int, payload: bytes, thread: int = 0) -> bytes:
        return _HEADER.pack(MAGIC, VERSION, kind, thread, len(payload)) + payload

    chunks = [
        chunk(_FACTS, json.dumps(raw.facts).encode()),
        chunk(_STRINGS, "".join(f"{each}\0" for each in raw.strings[1:]).encode()),
    ]
    for thread in np.unique(raw.records.thread):
        chunks.append(chunk(_RECORDS, raw.records.where(raw.records.thread == thread).rows.tobytes(), thread))
    return b"".join(chunks)
