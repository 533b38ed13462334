"""Times the calls made through mpi4py, and counts messages. It imports no NumPy, for the sake of outside scripts."""

import ctypes
import functools
import gc
import math
import re
import threading
from collections.abc import Callable
from types import ClassMethodDescriptorType
from typing import Any

from gpuprof_nb.record.native import core
from gpuprof_nb.record.patches import Patches
from gpuprof_nb.record.ranks.buffers import bytes_in
from gpuprof_nb.record.session import Session

MPI_CALL = "mpi"
"""The pattern of a span that times a call into MPI."""
_EVENT = 6  # SpanKind.EVENT

_SENDS = r"i?[bsr]?send|i?sendrecv(_replace)?|r?(put|get|accumulate|get_accumulate)"
# As in PETSc, every collective that moves data is a reduction.
_REDUCTIONS = r"i?(neighbor_)?(bcast|(all)?gatherv?|scatterv?|alltoall[vw]?|(all)?reduce(_scatter(_block)?)?|(ex)?scan)"
_WAITS = r"(wait|test)(all|any|some)?"
# A class, what MPI's names for these of its methods begin with, and the methods, in either case.
_METHODS = (
    ("Comm", "", rf"{_SENDS}|{_REDUCTIONS}|i?(recv|m?probe|barrier)"),
    ("Comm", "Comm_", r"dup|clone|create|split(_type)?"),
    ("Intracomm", "", _REDUCTIONS),
    ("Topocomm", "", _REDUCTIONS),
    ("Request", "", _WAITS),
    ("Prequest", "", r"start(all)?"),
    ("Message", "M", r"recv|probe"),
    ("Win", "", rf"{_SENDS}|fetch_and_op|compare_and_swap"),
    ("Win", "Win_", rf"{_WAITS}|fence|start|complete|post|(un)?lock(_all)?|flush\w*"),
    ("File", "File_", r"open|close|sync|i?(read|write)\w*"),
)

_Count = Callable[[tuple[Any, ...], dict[str, Any]], None]


class _Pickled(threading.local):
    bytes: int | None = None  # of the last object that this thread sent


def follow_mpi(mpi: Any, session: Session, patches: Patches) -> None:
    """The methods are replaced in mpi4py's classes, so that communicators made earlier are seen too."""
    for name in ("messages", "message_bytes", "reductions"):  # so that a rank with none says 0
        core.log_amount(name, 0)
    pickled = _follow_pickle(mpi, patches)

    def count_reduction(*_: object) -> None:
        core.log_amount("reductions", 1)

    def count_message(name: str, args: tuple[Any, ...], keywords: dict[str, Any]) -> None:
        is_pickled, rank_at = name.islower(), 3 if name.lower().endswith("get_accumulate") else 2
        if _argument(args, keywords, rank_at, "dest", "target_rank") == mpi.PROC_NULL:
            return
        core.log_amount("messages", 1)
        size = pickled.bytes if is_pickled else bytes_in(mpi, _argument(args, keywords, 1, "buf", "sendbuf", "origin"))
        pickled.bytes = None
        if size is None:
            session.warn("The size of some MPI messages could not be read, so message_bytes is too low.")
        core.log_amount("message_bytes", size or 0)

    def count_nothing(*_: object) -> None:
        session.warn("Persistent MPI requests are timed, but their messages are not counted.")

    for class_name, prefix, pattern in _METHODS:
        owner = getattr(mpi, class_name)
        for name, original in list(vars(owner).items()):
            if not re.fullmatch(pattern, name, re.IGNORECASE):
                continue
            count: _Count | None = count_nothing if class_name == "Prequest" else None
            if re.fullmatch(_SENDS, name, re.IGNORECASE):
                count = functools.partial(count_message, name)
            elif re.fullmatch(_REDUCTIONS, name, re.IGNORECASE):
                count = count_reduction
            _set_method(owner, name, _timed(original, f"MPI_{(prefix + name).capitalize()}", count))
            patches.callback(_set_method, owner, name, original)


def _timed(original: Any, label: str, count: _Count | None) -> Any:
    span = core.detailed_span(_EVENT, label, MPI_CALL, "", math.nan, math.nan)
    function = getattr(original, "__func__", original)

    @functools.wraps(function)
    def call(*args: Any, **keywords: Any) -> Any:
        __tracebackhide__ = True
        with span:
            result = function(*args, **keywords)
            if count:
                count(args, keywords)
        return result

    return classmethod(call) if isinstance(original, classmethod | ClassMethodDescriptorType) else call


def _argument(args: tuple[Any, ...], keywords: dict[str, Any], position: int, *names: str) -> Any:
    return args[position] if position < len(args) else next((keywords[n] for n in names if n in keywords), None)


def _set_method(owner: type, name: str, value: object) -> None:
    """An extension's class refuses setattr, so this writes to the dict behind its read-only view."""
    gc.get_referents(vars(owner))[0][name] = value
    ctypes.pythonapi.PyType_Modified(ctypes.py_object(owner))


def _follow_pickle(mpi: Any, patches: Patches) -> _Pickled:
    """Notes the size of what mpi4py pickles. It has no way to read its settings, which users change (mpi4py 4.1)."""

    def held() -> list[Any]:
        return [each for each in gc.get_referents(mpi.pickle) if each is not type(mpi.pickle)]

    pickled, before = _Pickled(), held()
    if len(before) < 2 or not all(map(callable, before[:2])):
        return pickled

    def dumps(*args: Any, **keywords: Any) -> Any:
        __tracebackhide__ = True
        data = before[0](*args, **keywords)
        pickled.bytes = len(data)
        return data

    def restore() -> None:
        if (now := held())[0] is dumps:
            mpi.pickle.__init__(before[0], *now[1:])

    mpi.pickle.__init__(dumps, *before[1:])
    patches.callback(restore)
    return pickled
