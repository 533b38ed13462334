"""A recording's copy on disk, which native/collector/private_spool.cpp writes as it runs."""

import errno
import json
import os
import shutil
import stat
import sys
import time
from contextlib import suppress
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
_KEPT_FOR_S = 7 * 24 * 3600


def root() -> Path:
    chosen = os.environ.get("TMPDIR", "")
    return Path(chosen if os.path.isabs(chosen) else "/tmp", f"gpuprof_nb-{os.geteuid()}")


def held_back(for_ns: int) -> list[str]:
    """The warning, if the wait was long enough to matter."""
    said = (
        f"Events came faster than they could be added up, so the program was held back for {for_ns / 1e9:.3g} s "
        "in all. Counts are exact, but host times include that."
    )
    return [said] if for_ns > _NOTABLE_WAIT_NS else []


class PrivateSpool:
    def __init__(self, max_memory: int) -> None:
        self._max_memory = max_memory
        self._folder = root() / f"{time.time_ns()}-{os.getpid()}"
        self._facts: dict[str, object] = {}
        self._in_files, self._failure, self._held_back_ns = False, 0, 0

    def start(self, info: RunInfo, main_path: str) -> None:
        """The facts are all that another process needs to decode it."""
        _remove_stale()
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

        fold, rest = files.resume(self._folder) if self._in_files else (None, [])
        for file in rest:
            fold = files.with_file(fold, file)
        if self._in_files and (fold is None or "private_spool" not in fold.raw.facts):
            raise FileNotFoundError(f"{self._folder} was deleted while it held the recording")
        return (fold or Fold(layout.parse(b""))).finish(replace(last, facts=self._facts | last.facts))

    def close(self) -> None:
        shutil.rmtree(self._folder, ignore_errors=True)
        core.spool_unlock()


def abandoned() -> list[Path]:
    """Oldest first. A spool names files to read, so only those in a folder of this user's alone count."""
    with suppress(OSError):
        found = root().lstat()
        if stat.S_ISDIR(found.st_mode) and found.st_uid == os.geteuid() and not found.st_mode & 0o077:
            return [folder for folder in sorted(root().iterdir()) if _is_abandoned(folder)]
    return []


@cache
def _remove_stale() -> None:
    """Once in a process."""
    for folder in abandoned():
        with suppress(OSError):
            if time.time() - folder.stat().st_mtime > _KEPT_FOR_S:
                shutil.rmtree(folder)


def _is_abandoned(folder: Path) -> bool:
    """Its process holds a lock on it from before the first file."""
    import fcntl  # which Windows lacks

    with suppress(OSError):
        if any(folder.glob("*.raw")):
            opened = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
            try:
                fcntl.flock(opened, fcntl.LOCK_SH | fcntl.LOCK_NB)
                return True
            finally:
                os.close(opened)
    return False
