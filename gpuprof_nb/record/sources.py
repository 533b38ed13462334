"""Names the files on recorded stacks, tells the user's from the libraries', and keeps their lines."""

import linecache
import os
import sys
import sysconfig
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from glob import escape, iglob
from typing import Any


@dataclass(frozen=True)
class Cell:
    name: str
    lines: list[str]  # as the editor shows them
    line_offset: int = 0  # blank lines at the top, which IPython does not count


find_cell: Callable[[str], Cell | None] = lambda path: None  # noqa: E731
"""The notebook layer replaces this."""

FOLDERS_KEY = "gpuprof_nb.library_folders"
"""A Python process outside logs its `library_folders()` under this name in its metadata."""

_OWN_FOLDER = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
_TYPED_IN = ("<stdin", "<python-input", "<console")
_MOST_CELLS = 500
_cells_found: dict[str, tuple[object, Cell]] = {}


def describe(
    seen: dict[str, set[int]],
    main_path: str,
    main_lines: set[int],
    other_folders: Sequence[str] = (),
    cells: dict[str, Cell] | None = None,
) -> dict[str, dict[str, Any]]:
    """For each path, its `name` in reports; and for the user's files, their `lines`. `cells` are another process's."""
    seen = {main_path: set(), **seen}
    seen[main_path] = seen[main_path] | main_lines
    folders = [*other_folders, *library_folders()]
    files: dict[str, dict[str, Any]] = {}
    taken: set[str] = set()
    for path, numbers in seen.items():
        cell = find_cell(path) if cells is None else cells.get(path)
        if cell:
            # Cells that are run without history all have the same number.
            names = (cell.name if n == 1 else f"{cell.name} ({n})" for n in range(1, len(seen) + 1))
            name = next(each for each in names if each not in taken)
            taken.add(name)
            lines = {str(number): _storable(line) for number, line in enumerate(cell.lines, 1)}
            files[path] = {"name": name, "lines": lines, "line_offset": cell.line_offset}
        elif library := _library_name(path, folders, main_path):
            files[path] = {"name": library}
        else:
            linecache.checkcache(path)  # it may have been edited and reloaded
            lines = {str(n): _storable(linecache.getline(path, n).rstrip()) for n in sorted(numbers) if n > 0}
            files[path] = {"name": _storable(path), "lines": lines}
    return files


def recent_cells(main_path: str) -> dict[str, Cell]:
    """By path. IPython keeps each cell in linecache, in an entry that is new each time it runs."""
    global _cells_found
    entries = dict(linecache.cache)
    found: dict[str, tuple[object, Cell]] = {}
    for path in [*list(entries)[-_MOST_CELLS:], main_path]:
        entry, cell = _cells_found.get(path, (None, None))
        if cell := cell if cell and entry is entries.get(path) else find_cell(path):
            found[path] = entries.get(path), cell
    _cells_found = found
    return {path: cell for path, (_, cell) in found.items()}


def _storable(text: str) -> str:
    return text.encode("utf-8", "backslashreplace").decode()


def _library_name(path: str, folders: list[str], main_path: str) -> str | None:
    """A short name if the file is not the user's."""
    if path.startswith("<") or not path:
        return None if path == main_path or path.startswith(_TYPED_IN) else path or "<unknown>"
    if path == "__init__":  # the frame that Python 3.13 and 3.14 put around a specialised constructor call
        return path
    for marker in ("/site-packages/", "/dist-packages/"):
        if marker in path:
            return path.rpartition(marker)[2]
    if "/torchinductor_" in path:  # code that torch.compile generated
        return os.path.basename(path)
    if path.startswith(_OWN_FOLDER + os.sep):
        return os.path.relpath(path, os.path.dirname(_OWN_FOLDER))
    return next((path[len(folder) + 1 :] for folder in folders if path.startswith(folder + os.sep)), None)


def library_folders() -> list[str]:
    installed = [each for each in sys.path if isinstance(each, str) and _holds_packages(each)]
    return [os.path.dirname(os.__file__), sysconfig.get_path("scripts"), *installed]


@cache
def _holds_packages(folder: str) -> bool:
    """True for the target of `pip install --target`."""
    return os.path.isabs(folder) and any(iglob(os.path.join(escape(folder), "*.dist-info")))
