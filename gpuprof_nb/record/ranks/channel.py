"""Brings each rank's bytes to rank 0, over a communicator of our own. No MPI call here blocks."""

import ctypes
import math
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from typing import Any

from gpuprof_nb.errors import BadTypeError, BadValueError
from gpuprof_nb.record.ranks import clocks

# Ranks that start together finish the duplication at once. The others finish it as they go on.
_LONGEST_OPENING_S = 5.0
_EAGER_S, _POLL_S = 0.002, 0.001
_PROFILE, _QUESTION, _ANSWER, _KINDS = range(4)
_ROUNDS = 32_768 // _KINDS  # every MPI has that many tags
_WHAT_TIME, _THAT_IS_ALL = b"?", b""

_unfinished: list[tuple[Any, object]] = []
"""Requests with their buffers. MPI may use those until it is finalised, which mpi4py does after Python has gone."""
ctypes.pythonapi.Py_IncRef(ctypes.py_object(_unfinished))


def check(comm: Any) -> None:
    mpi = sys.modules.get("mpi4py.MPI")
    if mpi is None or not isinstance(comm, mpi.Comm):
        raise BadTypeError(f"comm must be an mpi4py communicator, such as MPI.COMM_WORLD, not {type(comm).__name__}.")
    if not mpi.Is_initialized() or mpi.Is_finalized():
        raise BadValueError("comm cannot be used, as MPI has not been initialised or has been finalised.")
    if comm == mpi.COMM_NULL or comm.Is_inter():
        raise BadValueError("comm must be a communicator within one group, and not a null or a freed one.")


class _Duplicate:
    """Kept with the user's communicator, and made once, as that is the only step that needs every rank."""

    def __init__(self, mpi: Any, comm: Any) -> None:
        self.comm, self.made = mpi.Comm.Idup(comm)
        self.profiles = 0
        self.users = 1  # the user's communicator, and each open channel

    def release(self) -> None:
        self.users -= 1
        if not self.users and self.made.Test():
            self.comm.Free()


@cache
def _key(mpi: Any) -> int:
    return int(mpi.Comm.Create_keyval(delete_fn=lambda comm, key, ours: mpi.Is_finalized() or ours.release()))


class Channel:
    """For one profile. Every rank of `comm` opens it."""

    def __init__(self, comm: Any, timeout_s: float) -> None:
        check(comm)
        self._mpi = mpi = sys.modules["mpi4py.MPI"]
        self.rank, self.size = comm.Get_rank(), comm.Get_size()
        self.deadline = time.monotonic() + min(timeout_s, _LONGEST_OPENING_S)
        self._arriving: list[tuple[int, int, Any, bytearray]] = []
        self._longest_answer_s = 1.0
        self._ours = ours = comm.Get_attr(_key(mpi)) or _Duplicate(mpi, comm)
        ours.users, ours.profiles = ours.users + 1, ours.profiles + 1
        # A rank that was too late for one profile must not be taken for part of the next.
        self._first_tag = ours.profiles % _ROUNDS * _KINDS
        groups = comm.Get_group(), mpi.COMM_WORLD.Get_group()
        self.name = f"{mpi.Group.Translate_ranks(groups[0], [0], groups[1])[0]}-{self.size}-{ours.profiles}"
        for group in groups:
            group.Free()
        if ours.profiles == 1:
            comm.Set_attr(_key(mpi), ours)
            self.opens()

    @property
    def is_finalized(self) -> bool:
        return bool(self._mpi.Is_finalized())

    @property
    def is_open(self) -> bool:
        """False until every rank has come to its first profile."""
        return not self.is_finalized and bool(self._ours.made.Test())

    def opens(self) -> bool:
        return not self.is_finalized and bool(self.wait(lambda: self.is_open))

    def close(self) -> None:
        if not self.is_finalized:
            _unfinished[:] = [each for each in _unfinished if not each[0].Test()]
            self._ours.release()

    def send(self, data: bytes) -> bool:
        """To rank 0, and answers its questions. False if it has given up on us. If it is late, the bytes wait."""
        if any(self._take(0, _QUESTION) for _ in range(3)):  # MPICH sees a message only from the second probe on
            return False
        self._post(data, 0, _PROFILE)
        while (question := self.wait(partial(self._take, 0, _QUESTION))) and question[1] == _WHAT_TIME:
            self._post(time.time_ns().to_bytes(8, "little"), 0, _ANSWER)
        return True

    def receive(self, with_clocks: bool) -> dict[int, tuple[bytes, int]]:
        """The bytes of each rank that came in time, and how far its clock is ahead."""
        arrived: dict[int, tuple[bytes, int]] = {}
        take_next = partial(self._take, self._mpi.ANY_SOURCE, _PROFILE)
        while len(arrived) < self.size - 1 and (found := self.wait(take_next)):
            rank, data = found
            arrived[rank] = data, clocks.ahead_ns(partial(self._ask_time, rank)) if with_clocks else 0
            self._post(_THAT_IS_ALL, rank, _QUESTION)
        for rank in set(range(1, self.size)) - set(arrived):  # so that it does not wait for us, if it comes after all
            with suppress(self._mpi.Exception):  # it died
                self._post(_THAT_IS_ALL, rank, _QUESTION)
        return arrived

    def wait(self, attempt: Callable[[], Any], longest_s: float = math.inf) -> Any:
        """Its first true result before the deadline. It sleeps after a moment, as ranks may share cores."""
        began = time.monotonic()
        while not (found := attempt()) and (now := time.monotonic()) < min(self.deadline, began + longest_s):
            time.sleep(0 if now - began < _EAGER_S else _POLL_S)
        return found

    def _ask_time(self, rank: int) -> int | None:
        self._post(_WHAT_TIME, rank, _QUESTION)
        if answer := self.wait(partial(self._take, rank, _ANSWER), self._longest_answer_s):
            return int.from_bytes(answer[1], "little")
        self._longest_answer_s /= 2  # ranks that no longer wait for us must not use up the deadline
        return None

    def _post(self, data: bytes, rank: int, kind: int) -> None:
        request = self._mpi.Comm.Isend(self._ours.comm, [data, self._mpi.BYTE], rank, self._first_tag + kind)
        _unfinished.append((request, data))

    def _take(self, rank: int, kind: int) -> tuple[int, bytes] | None:
        """A whole message, and its sender. A large one arrives over several calls."""
        mpi, status = self._mpi, self._mpi.Status()
        while message := mpi.Comm.Improbe(self._ours.comm, rank, self._first_tag + kind, status):
            buffer = bytearray(status.Get_count(mpi.BYTE))
            request = message.Irecv([buffer, mpi.BYTE])
            self._arriving.append((kind, status.Get_source(), request, buffer))
            _unfinished.append((request, buffer))
        for at, (its_kind, source, request, buffer) in enumerate(self._arriving):
            if its_kind == kind and rank in (source, mpi.ANY_SOURCE) and request.Test():
                del self._arriving[at]
                return source, bytes(buffer)
        return None
