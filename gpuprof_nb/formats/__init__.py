"""Finds the reader or the writer for a file."""

from collections.abc import Callable
from pathlib import Path

from gpuprof_nb.analysis.correlate import Correlated
from gpuprof_nb.errors import FileError, MissingFileError, one_of
from gpuprof_nb.model import storage
from gpuprof_nb.model.files import PathLike, as_path, replacing
from gpuprof_nb.model.trace import Trace
from gpuprof_nb.views.html import html_page
from gpuprof_nb.views.text import text_report

_WRITERS: dict[str, Callable[[Correlated], str]] = {"html": html_page, "txt": lambda events: text_report(events) + "\n"}


def read(path: PathLike, other_readers: dict[bytes, Callable[[Path], Trace]]) -> Trace:
    """A reader is chosen by the bytes that its files begin with."""
    readers = {storage.MAGIC: storage.load, **other_readers}
    file = as_path(path)
    try:
        with file.open("rb") as opened:
            head = opened.read(max(map(len, readers)))
    except FileNotFoundError:
        raise MissingFileError(f"There is no file {path}.") from None
    except OSError as error:
        raise FileError(f"Cannot read {path}: {error.strerror}.") from None
    for magic, reader in readers.items():
        if head.startswith(magic):
            return reader(file)
    raise FileError(f"{path} is {'not a profile' if head else 'empty'}. Expected a .kprof or a .kspool file.")


def export(events: Correlated, path: PathLike, format: str | None) -> None:
    name = as_path(path).suffix.lstrip(".").lower() if format is None else format
    content = _WRITERS[one_of("format", name, _WRITERS)](events)
    with replacing(path) as file:
        file.write(content.encode(errors="backslashreplace"))
