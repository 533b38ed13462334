"""Finds the reader or the writer for a file. A format's module is imported only when its turn comes."""

from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Protocol

from gpuprof_nb.analysis.correlate import Correlated
from gpuprof_nb.errors import FileError, MissingFileError, one_of
from gpuprof_nb.model import limits, storage
from gpuprof_nb.model.files import PathLike, as_path, replacing
from gpuprof_nb.model.trace import Trace
from gpuprof_nb.views.html import html_page
from gpuprof_nb.views.text import text_report

_HEAD_BYTES = 2**16
# Asked in this order, so those that have to search a file come last.
_READERS = ("petsc",)
_EXPECTED = "a .kprof or .kspool file, or a PETSc log"
_WRITERS: dict[str, Callable[[Correlated], str]] = {"html": html_page, "txt": lambda events: text_report(events) + "\n"}


class Reader(Protocol):
    """A format's module."""

    def recognises(self, path: Path, head: bytes) -> bool:
        """`head` is how the file begins."""

    def read_all(self, path: Path) -> list[Trace]:
        """A trace for each run, and at least one. A ValueError says what is damaged."""


def read_all(path: PathLike, by_magic: dict[bytes, Callable[[Path], Trace]]) -> list[Trace]:
    """`by_magic` holds readers from other layers, by the bytes that their files begin with."""
    file = as_path(path)
    with limits.explaining(path):
        head = _head(file)
        for magic, read in {storage.MAGIC: storage.load, **by_magic}.items():
            if head.startswith(magic):
                return [read(file)]
        for name in _READERS:
            reader: Reader = import_module(f"{__name__}.{name}")
            if reader.recognises(file, head):
                traces = reader.read_all(file)
                for each in traces:
                    storage.check(each)
                return traces
    raise FileError(f"{path} is {'not a profile' if head else 'empty'}. Expected {_EXPECTED}.")


def _head(file: Path) -> bytes:
    try:
        limits.check_size("its size", file.stat().st_size, limits.LARGEST_FILE)
        with file.open("rb") as opened:
            return opened.read(_HEAD_BYTES)
    except FileNotFoundError:
        raise MissingFileError(f"There is no file {file}.") from None
    except OSError as error:
        raise FileError(f"Cannot read {file}: {error.strerror}.") from None


def export(events: Correlated, path: PathLike, format: str | None) -> None:
    name = as_path(path).suffix.lstrip(".").lower() if format is None else format
    content = _WRITERS[one_of("format", name, _WRITERS)](events)
    with replacing(path) as file:
        file.write(content.encode(errors="backslashreplace"))
