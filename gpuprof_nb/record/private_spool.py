"""A recording's copy on disk, which native/collector/private_spool.cpp writes as it runs."""

import errno
import json
import os
import shutil
import stat
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict, replace
from functools import cache
from pathlib import Path

from gpuprof_nb.model.trace import RunInfo
from gpuprof_nb.record import sources
from gpuprof_nb.record.native import core
from gpuprof_nb.record.raw import layout

VERSION = 1
FILE_BYTES = 16 << 20
SPARE_DISK_BYTES = 256 << 20
"""How far beyond max_memory the files may grow before the program must wait for them to be folded."""

# It first closes the program's files, such as pipes that others wait on.
_HELPER = (
    "import os, sys; os.closerange(3, 65536); sys.path[:] = {path!a}\n"
    "from gpuprof_nb.record.folding.files import keep_folding; keep_folding({folder!a}, {parent})"
)
_NOTABLE_WAIT_NS = 10_000_000
_KEPT_FOR_S, _KEPT_AT_LEAST_S, _MOST_KEPT_BYTES = 7 * 24 * 3600, 3600, 4 << 30


def root() -> Path:
    chosen = os.environ.get("TMPDIR", "")
    return Path(chosen if os.path.isabs(chosen) and os.path.isdir(chosen) else "/tmp", f"gpuprof_nb-{os.geteuid()}")


def held_back(for_ns: int) -> list[str]:
    """The warning, if the wait was long enough to matter."""
    said = (
        f"Events came faster than they could be added up, so the program was held back for {for_ns / 1e9:.3g} s "
        "in all. Counts are exact, but host times include that, and findings may blame your code for it."
    )
    return [said] if for_ns > _NOTABLE_WAIT_NS else []


class PrivateSpool:
    def __init__(self, max_memory: int) -> None:
        self._max_memory = max_memory
        self._folder = root() / f"{time.time_ns()}-{os.getpid()}"
        self._facts: dict[str, object] = {}
        self._in_files, self._failure, self._held_back_ns = False, 0, 0
        self._is_wanted = False

    def start(self, info: RunInfo, main_path: str) -> None:
        """The facts are all that another process needs to decode it."""
        remove_stale()
        self._facts = {
            "private_spool": VERSION,
            "info": asdict(info),
            "origin_ns": core.now_ns(),
            "main_path": main_path,
            "cells": {path: vars(cell) for path, cell in sources.recent_cells(main_path).items()},
            "folders": sources.library_folders(),
            "max_memory": self._max_memory,
            "file_bytes": FILE_BYTES,
        }
        search = [each for each in sys.path if isinstance(each, str) and os.path.isabs(each)]
        if (own := str(Path(__file__).parents[2])) not in search:  # as from the working folder, which may change
            search.insert(0, own)
        helper = _HELPER.format(path=search, folder=str(self._folder), parent=os.getpid())
        most = min(self._max_memory, sys.maxsize // 2)
        folder, python = os.fsencode(self._folder), os.fsencode(sys.executable or "")
        core.spool_start(folder, json.dumps(self._facts), python, helper, most, FILE_BYTES, most + SPARE_DISK_BYTES)

    def stop(self) -> None:
        self._in_files, self._failure, self._held_back_ns = core.spool_stop()

    def warnings(self, dropped: int) -> list[str]:
        found = held_back(self._held_back_ns)
        if dropped:
            why = "with names and call stacks alone, or too suddenly"
            if self._failure == errno.ECHILD:
                why = f"and {sys.executable or 'Python'} could not be run to add up its older part"
            elif self._failure:
                why = f"and could not go on in {root()} ({os.strerror(self._failure)}; TMPDIR sets the place)"
            found.append(
                f"The recording reached max_memory ({self._max_memory:,} bytes) {why}. So {dropped:,} records or names "
                "were dropped, totals may be too low, and arrays that were freed may appear alive. "
                "Raise kp.settings.max_memory, or profile a shorter run."
            )
        return found

    def folded(self, last: layout.RawRecording) -> layout.RawRecording | None:
        """The whole recording, given what the collector still held; None if it is within max_memory."""
        is_over = last.records.rows.nbytes > self._max_memory and not last.facts["over_cap"]
        if not self._in_files and not (is_over and self._facts):
            return None
        from gpuprof_nb.record.folding import files
        from gpuprof_nb.record.folding.fold import Fold

        try:
            fold, rest = files.resume(self._folder) if self._in_files else (None, [])
            for file in rest:
                fold = files.with_file(fold, file)
            if self._in_files and (fold is None or "private_spool" not in fold.raw.facts):
                raise FileNotFoundError(f"{self._folder} was deleted while it held the recording")
            return (fold or Fold(layout.parse(b""))).finish(replace(last, facts=self._facts | last.facts))
        except MemoryError:
            self._is_wanted = True
            raise MemoryError("Free some memory, and open it with kp.recover()") from None

    def close(self) -> None:
        if not self._is_wanted:
            shutil.rmtree(self._folder, ignore_errors=True)
        core.spool_unlock()


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """If this process is killed, a later one removes it."""
    import fcntl  # which Windows lacks

    remove_stale()
    folder = ""
    with suppress(OSError):
        root().mkdir(0o700, exist_ok=True)
        folder = tempfile.mkdtemp(prefix="kprofile-", dir=root()) if _is_private(root()) else ""
    folder = folder or tempfile.mkdtemp(prefix="kprofile-")
    with ExitStack() as stack:
        stack.callback(shutil.rmtree, folder, ignore_errors=True)
        with suppress(OSError):
            stack.callback(os.close, lock := os.open(folder, os.O_RDONLY))
            fcntl.flock(lock, fcntl.LOCK_EX)
        yield Path(folder)


def abandoned() -> list[Path]:
    """Oldest first. Its process holds a lock on a folder from before the first file."""
    return [folder for folder in _folders() if any(folder.glob("*.raw")) and _is_unlocked(folder)]


def last_written(folder: Path) -> float:
    return max(each.lstat().st_mtime for each in (folder, *folder.rglob("*")))


@cache
def remove_stale() -> None:
    """Once in a process. One that is being written may be another machine's, whose lock does not show here."""
    found = []
    for folder in _folders():
        with suppress(OSError):
            if (age_s := time.time() - last_written(folder)) > _KEPT_AT_LEAST_S and _is_unlocked(folder):
                found.append((age_s, sum(each.lstat().st_size for each in folder.rglob("*")), folder))
    newer_bytes = 0
    for age_s, size, folder in sorted(found):
        if age_s > _KEPT_FOR_S or newer_bytes > _MOST_KEPT_BYTES:
            shutil.rmtree(folder, ignore_errors=True)
        newer_bytes += size


def _folders() -> list[Path]:
    """A spool names files to read, so only those in a folder of this user's alone count."""
    with suppress(OSError):
        return sorted(root().iterdir()) if _is_private(root()) else []
    return []


def _is_private(folder: Path) -> bool:
    with suppress(OSError):
        found = folder.lstat()
        return stat.S_ISDIR(found.st_mode) and found.st_uid == os.geteuid() and not found.st_mode & 0o077
    return False


def _is_unlocked(folder: Path) -> bool:
    import fcntl  # which Windows lacks

    with suppress(OSError), ExitStack() as stack:
        stack.callback(os.close, opened := os.open(folder, os.O_RDONLY | os.O_DIRECTORY))
        fcntl.flock(opened, fcntl.LOCK_SH | fcntl.LOCK_NB)
        return True
    return False
