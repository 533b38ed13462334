"""Opens the spool that native/collector/standalone.cpp writes while a whole process runs."""

import json
import os
import re
from dataclasses import asdict
from datetime import datetime
from pathlib import Path
from typing import Any

from gpuprof_nb.errors import FileError
from gpuprof_nb.model import storage
from gpuprof_nb.model.trace import RunInfo, Trace
from gpuprof_nb.record import sources
from gpuprof_nb.record.ranks import launcher
from gpuprof_nb.record.raw import layout
from gpuprof_nb.record.raw.code import lines_seen
from gpuprof_nb.record.raw.decode import decode

VERSION = 1


def load(path: Path, read_sources: bool = False) -> Trace:
    """A spool from someone else must not make us read the files that it names, so that is not the default."""
    try:
        raw = layout.parse(path.read_bytes())
        if "spool" not in raw.facts:
            raise FileError("it was cut short before its first record")
        if raw.facts["spool"] > VERSION:
            raise FileError(
                f"it has spool version {raw.facts['spool']}, and this gpuprof_nb reads up to {VERSION}. Upgrade it"
            )
        _complete(raw, read_sources)
        trace = decode(raw)
        trace.info.metadata.pop(sources.FOLDERS_KEY, None)
        storage.check(trace)
    except FileError as error:
        raise FileError(f"Cannot read {path}: {error}.") from None
    except MemoryError:
        raise
    except Exception as error:  # any field of a damaged file can be wrong
        raise FileError(f"{path} is damaged ({error!r}).") from error
    return trace


def last_ns(raw: layout.RawRecording) -> int:
    """Records written after the last facts are later than those say."""
    timed = raw.positions(layout.Kind.SPAN_BEGIN, layout.Kind.SPAN_END, layout.Kind.CALL, layout.Kind.ALLOC)
    return int(raw.records["start_ns"][timed].max(initial=raw.facts.get("last_ns", raw.facts["origin_ns"])))


def _complete(raw: layout.RawRecording, read_sources: bool) -> None:
    """Adds the facts that a recording from Python has when it stops."""
    facts = raw.facts
    origin_ns = facts["origin_ns"]
    facts["complete"] = facts["complete"] and raw.is_whole
    end_ns = last_ns(raw)
    name = os.path.basename(str(facts["command"][0])) if facts["command"] else "program"
    warnings = [str(each) for each in facts["warnings"]]
    if not facts["complete"]:
        warnings.append(
            f"The profile of a {name} process was cut short, as by a crash, a signal or a pool ending its workers. "
            "It may lack its last 0.2 s, and its open regions end there."
        )
    if facts["over_cap"] or facts["dropped"]:
        warnings.append(
            f"{facts['over_cap'] + facts['dropped']:,} records came too fast to be written, and were dropped."
        )
    info = RunInfo(
        name=name,
        started=datetime.fromisoformat(facts["started"]).isoformat(),
        components=[str(each) for each in facts["components"]],
        body_ns=int(facts.get("body_end_ns", end_ns) - origin_ns),
        wall_ns=int(end_ns - origin_ns),
        dropped=int(facts["over_cap"] + facts["dropped"]),
        warnings=warnings,
        metadata={"command": facts["command"]},
        filter=_usable(facts["filter"]),
        main_thread=int(facts["main_thread"]),
        device_names={str(number): str(device) for number, device in facts["devices"].items()},
        thread_names={str(facts["main_thread"]): name},
        place=launcher.place(facts.get("launcher", {})),
        epoch_ns=int(facts.get("epoch_ns", 0)),
    )
    # Otherwise that name is generated code's, such as a dataclass's or multiprocessing's.
    typed_in = "<string>" if facts["command"][1:2] == ["-c"] and "multiprocessing." not in str(facts["command"]) else ""
    files = sources.describe(lines_seen(raw), typed_in, set(), _library_folders(raw)) if read_sources else {}
    facts.update(info=asdict(info), files=files, main_path="")


def _usable(pattern: str) -> str:
    try:
        return re.compile(pattern).pattern
    except re.error:
        return ""


def _library_folders(raw: layout.RawRecording) -> Any:
    logged = raw.of_kind(layout.Kind.METADATA).rows[["name", "a"]].tolist()
    return next(
        (json.loads(raw.strings[value]) for key, value in logged if raw.strings[key] == sources.FOLDERS_KEY), []
    )
