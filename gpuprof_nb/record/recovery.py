"""Opens the private spools of processes that died while recording."""

import atexit
import shutil
from contextlib import suppress
from functools import cache, reduce
from pathlib import Path

from gpuprof_nb.errors import FileError
from gpuprof_nb.model import storage
from gpuprof_nb.model.trace import Trace
from gpuprof_nb.record import private_spool
from gpuprof_nb.record.folding import files
from gpuprof_nb.record.folding.fold import described_files
from gpuprof_nb.record.raw import layout
from gpuprof_nb.record.raw.decode import decode
from gpuprof_nb.record.raw.spool import last_ns


@cache
def remove_at_exit(folder: Path) -> None:
    """Not at once, so that it can be opened again, even if this process dies too."""

    def remove() -> None:
        with suppress(OSError):
            # If it has grown, it is of a live process on another machine, whose lock does not show here.
            if private_spool.last_written(folder) == written_at:
                shutil.rmtree(folder)

    with suppress(OSError):
        written_at = private_spool.last_written(folder)
        atexit.register(remove)


def load(folder: Path) -> Trace:
    try:
        trace = decode(_read(folder))
        storage.check(trace)
    except MemoryError:
        raise
    except Exception as error:  # any field of a damaged file can be wrong
        raise FileError(
            f"Cannot recover {folder} ({error if isinstance(error, FileError) else repr(error)})."
        ) from error
    return trace


def _read(folder: Path) -> layout.RawRecording:
    with files.alone_in(folder):
        fold, rest = files.resume(folder)
        first = fold.raw if fold else layout.parse(rest[0].read_bytes())
        if first.facts.get("private_spool", 0) > private_spool.VERSION:
            raise FileError("a later gpuprof_nb wrote it; upgrade this one")
        if fold is None and sum(each.stat().st_size for each in rest) <= first.facts["max_memory"]:
            raw = layout.parse(b"".join(each.read_bytes() for each in rest))
            raw.facts.update(_last_facts(raw), files=described_files(raw))
            return raw
        fold = reduce(files.with_file, rest, fold)
    assert fold is not None
    last = layout.parse(b"")
    last.facts = _last_facts(fold.raw)
    return fold.finish(last)


def _last_facts(raw: layout.RawRecording) -> dict[str, object]:
    """What a recording learns when it stops."""
    facts, info = raw.facts, raw.facts["info"]
    lasted_ns = last_ns(raw) - facts["origin_ns"]
    dropped = facts.get("over_cap", 0)
    warnings = [
        *info["warnings"],
        "This profile was recovered from a process that died while recording. It may lack the last half second, "
        "or more if the disk was full.",
        *([f"{dropped:,} records or names had been dropped at max_memory."] if dropped else []),
    ]
    info = info | {"body_ns": lasted_ns, "wall_ns": lasted_ns, "dropped": dropped, "warnings": warnings}
    return {"info": info, "complete": False, "recovered": True}
