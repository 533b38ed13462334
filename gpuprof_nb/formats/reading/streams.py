"""Opens a file that may be gzipped, and keeps what comes out of it within the limits."""

import gzip
import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from gpuprof_nb.formats.progress import progress
from gpuprof_nb.model import limits

_GZIP_MAGIC = b"\x1f\x8b"
_PIECE_BYTES = 2**20


def unpacked(file: BinaryIO) -> BinaryIO | gzip.GzipFile:
    is_packed = file.read(len(_GZIP_MAGIC)) == _GZIP_MAGIC
    file.seek(0)
    return gzip.GzipFile(fileobj=file) if is_packed else file


def pieces(file: BinaryIO, title: str, most: int) -> Iterator[bytes]:
    size, given, taken = file.seek(0, 2), 0, 0
    file.seek(0)
    source = unpacked(file)
    with progress(f"Reading {title}", size) as advance:
        while piece := source.read(_PIECE_BYTES):
            advance(file.tell() - taken)
            given, taken = given + len(piece), file.tell()
            limits.check_size("its unpacked size", given, most)
            limits.check_unpacked(given, size)
            yield piece


@contextmanager
def pieces_of(path: Path, most: int = limits.LARGEST_UNPACKED) -> Iterator[Iterator[bytes]]:
    limits.check_size("its size", path.stat().st_size, min(most, limits.LARGEST_FILE))
    with path.open("rb") as file:
        yield pieces(file, path.name, most)


def json_head(head: bytes) -> str:
    """The start of a file as text, if it is JSON at all."""
    return head.decode(json.detect_encoding(head), "replace").lstrip()
