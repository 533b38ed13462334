"""The spools of a command's processes, each a folder as folding/files.py has it. They share one max_memory.

Past it, a thread here folds them in turn, so the program needs no Python and has no child that it did not start.
"""

import os
import shutil
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from gpuprof_nb.errors import FileError
from gpuprof_nb.model.trace import Trace
from gpuprof_nb.record import private_spool
from gpuprof_nb.record.folding import files
from gpuprof_nb.record.folding.fold import passed_max_memory
from gpuprof_nb.record.outside import processes
from gpuprof_nb.record.raw import layout, spool

PATIENCE_TICKS = 2000
"""Of 10 ms: how long a program waits for us to fold before it stops recording."""
RECENT_S = 3.0
"""Processes that ended longer than this before the last one keep only their totals."""

_POLL_S, _RETRY_S, _LONGEST_WAIT_S = 0.05, 5.0, 2.0
_SILENT_IF_DEAD_S = 300  # a process writes ten times a second, but it may be on another machine
_LEAST_KEPT_BYTES = 64 << 10


@dataclass(frozen=True)
class _Seen:
    folder: Path
    parts: list[Path]
    size: int
    written_at: float


class Spools:
    def __init__(self, folder: Path, max_memory: int) -> None:
        self._folder, self._max_memory = folder, max_memory
        self._is_over = False
        self._earlier: dict[tuple[int, ...], Trace] = {}  # of processes that have ended, by their place in a job
        self._retired: set[Path] = set()  # but not yet removed
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._keep_folding, name="gpuprof_nb folding", daemon=True)
        self.read = 0
        self.warnings: list[str] = []

    def variables(self) -> dict[str, str]:
        """native/collector/spool_limit.cpp reads the plan."""
        plan = self._max_memory + private_spool.SPARE_DISK_BYTES, private_spool.FILE_BYTES, PATIENCE_TICKS
        return {"KPROFILE_SPOOL_FOLDER": str(self._folder), "KPROFILE_SPOOL_PLAN": " ".join(map(str, plan))}

    @contextmanager
    def folding(self) -> Iterator[None]:
        self._thread.start()
        try:
            yield
        finally:
            self._stop_folding()

    def finish(self) -> list[Trace]:
        """Past max_memory, they are parts for `processes` to add up."""
        self._stop_folding()
        # Helpers such as multiprocessing's resource tracker end just after the command, and are not cut short.
        deadline = time.monotonic() + _LONGEST_WAIT_S
        while time.monotonic() < deadline and any(map(_is_running_here, self._folder.iterdir())):
            time.sleep(0.01)
        seen = self._look()
        while self._is_over and (ended := _next_to_retire(seen)):
            self._retire(ended)
            seen = self._look()
        share = max(self._max_memory // max(len(seen), 1), _LEAST_KEPT_BYTES)
        traces = self._load(seen, min(share, private_spool.FILE_BYTES) if self._is_over else self._max_memory)
        traces += self._earlier.values()
        if any(each.totals for each in traces):
            self.warnings.append(passed_max_memory(self._max_memory, "its last events"))
        return traces

    def _stop_folding(self) -> None:
        self._stopping.set()
        self._thread.join()

    def _keep_folding(self) -> None:
        """After a failure, such as a full disk, the files are as they were, so it can be tried again."""
        pause_s = 0.0
        while not self._stopping.wait(pause_s):
            pause_s, started = _RETRY_S, time.monotonic()
            with suppress(Exception):
                seen = self._look()
                looked_s = time.monotonic() - started
                pause_s = 0 if self._is_over and self._take_turns(seen) else max(_POLL_S, 20 * looked_s)

    def _take_turns(self, seen: list[_Seen]) -> bool:
        """Whether there was work. A process's last part is still being written."""
        waiting = [each for each in seen if each.parts[1:]]
        for each in waiting:
            if not self._stopping.is_set():
                fold, parts = _resume(each.folder, self._max_memory)
                fold.add(layout.parse(parts[0].read_bytes()))
                files.save(fold, each.folder, int(parts[0].stem))
        ended = _next_to_retire([each for each in seen if not each.parts[1:]])
        if is_worthwhile := sum(each.size for each in ended) >= private_spool.FILE_BYTES:
            self._retire(ended)
        return is_worthwhile or bool(waiting)

    def _look(self) -> list[_Seen]:
        seen = [
            _look_at(each) for each in sorted(self._folder.iterdir()) if each.is_dir() and each not in self._retired
        ]
        self._is_over |= sum(each.size for each in seen) > self._max_memory
        return seen

    def _retire(self, ended: list[_Seen]) -> None:
        by_place: dict[tuple[int, ...], list[Trace]] = {}
        for trace in self._load(ended, private_spool.FILE_BYTES):
            place = tuple(trace.info.place)
            by_place.setdefault(place, [self._earlier[place]] if place in self._earlier else []).append(trace)
        self._earlier |= {place: processes.without_events(own) for place, own in by_place.items()}
        self._retired |= {each.folder for each in ended}
        for each in ended:
            with suppress(OSError):
                shutil.rmtree(each.folder)
                self._retired.remove(each.folder)  # as a later process may have its id

    def _load(self, seen: list[_Seen], most_bytes: int) -> list[Trace]:
        traces = []
        for each in seen:
            try:
                with spool.explaining(each.folder):
                    traces.append(_load(each, most_bytes))
            except FileError:
                self.warnings.append(f"The process {each.folder.stem} left no readable records.")
        self.read += len(traces)
        return traces


def _look_at(folder: Path) -> _Seen:
    parts = files.numbered(folder, ".raw")
    size = sum(each.stat().st_size for each in folder.iterdir())
    return _Seen(folder, parts, size, parts[-1].stat().st_mtime if parts else 0)


def _resume(folder: Path, most_bytes: int) -> tuple[spool.SpoolFold, list[Path]]:
    fold, parts = files.resume(folder)
    return spool.SpoolFold(fold.raw if fold else layout.parse(b""), most_bytes, read_sources=True), parts


def _load(seen: _Seen, most_bytes: int) -> Trace:
    if seen.size <= most_bytes and not files.numbered(seen.folder, ".rest"):
        return spool.whole(b"".join(each.read_bytes() for each in seen.parts), read_sources=True)
    fold, parts = _resume(seen.folder, most_bytes)
    for part in parts:
        fold.add(layout.parse(part.read_bytes()))
    return spool.as_trace(fold.finish_part(layout.parse(b"")))


def _next_to_retire(seen: list[_Seen]) -> list[_Seen]:
    """The oldest of those that have ended, up to a part's worth. Only the files' times are compared: clocks differ."""
    now = max((each.written_at for each in seen), default=0)
    newest_first = sorted((each for each in seen if each.parts), key=lambda each: -each.written_at)
    last_end = next((each.written_at for each in newest_first if _has_ended(each, now)), 0)
    chosen, size = [], 0
    for each in reversed(newest_first):
        if size < private_spool.FILE_BYTES and each.written_at < last_end - RECENT_S and _has_ended(each, now):
            chosen.append(each)
            size += each.size
    return chosen


def _has_ended(seen: _Seen, now: float) -> bool:
    with seen.parts[-1].open("rb") as file:
        file.seek(max(file.seek(0, os.SEEK_END) - 64, 0))
        if b'"body_end_ns":' in file.read():
            return True
    return seen.written_at < now - _SILENT_IF_DEAD_S and not _is_running_here(seen.folder)


def _is_running_here(folder: Path) -> bool:
    """Its name ends in the process id, and then a number if that name was taken."""
    for process in folder.stem.split("-")[-2:]:
        with suppress(OSError):
            has_ended = Path(f"/proc/{process}/stat").read_bytes().rpartition(b") ")[2].startswith(b"Z")
            if not has_ended and os.fsencode(folder.parent) in Path(f"/proc/{process}/environ").read_bytes():
                return True
    return False
