"""Brings each rank's bytes to rank 0 before a deadline, by the way that is safest with this MPI."""

import math
import sys
import time
import zlib
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from gpuprof_nb.errors import BadTypeError, BadValueError
from gpuprof_nb.record.ranks import clocks, mailbox
from gpuprof_nb.record.ranks.wires import KINDS, Duplicated, Partitioned

# Ranks that start together finish a duplication at once. The others finish it as they go on.
_LONGEST_OPENING_S = 5.0
_LONGEST_ANSWER_S = 1.0
_EAGER_S, _POLL_S, _BEFORE_FILES_S = 0.002, 0.001, 0.1
_PROFILE, _QUESTION, _ANSWER = range(KINDS)
_WHAT_TIME, _THAT_IS_ALL, _TOO_LATE = b"?", b"", b"!"

_profiles: Counter[int] = Counter()
"""How many each group of ranks has begun. A rank that was too late for one must not be taken for part of the next."""


def check(comm: Any) -> None:
    mpi = sys.modules.get("mpi4py.MPI")
    if mpi is None or not isinstance(comm, mpi.Comm):
        raise BadTypeError(f"comm must be an mpi4py communicator, such as MPI.COMM_WORLD, not {type(comm).__name__}.")
    if not mpi.Is_initialized() or mpi.Is_finalized():
        raise BadValueError("comm cannot be used, as MPI has not been initialised or has been finalised.")
    if comm == mpi.COMM_NULL or comm.Is_inter():
        raise BadValueError("comm must be a communicator within one group, and not a null or a freed one.")


class Channel:
    """For one profile. Every rank of `comm` opens it. What MPI cannot bring in time goes through files."""

    def __init__(self, comm: Any, timeout_s: float) -> None:
        check(comm)
        self._mpi = mpi = sys.modules["mpi4py.MPI"]
        self.rank, self.size = comm.Get_rank(), comm.Get_size()
        self.deadline = time.monotonic() + min(timeout_s, _LONGEST_OPENING_S)
        self._longest_answer_s = _LONGEST_ANSWER_S
        world_ranks = _world_ranks(mpi, comm)
        group, is_one_job = zlib.crc32(repr(world_ranks).encode()), mpi.UNDEFINED not in world_ranks
        _profiles[group] += 1
        self._mailbox = mailbox.Mailbox(f"{group:x}-{_profiles[group]}")
        self._wire: Any = None
        if is_one_job and Partitioned.works_with(mpi):
            self._wire = Partitioned(mpi, world_ranks, group + _profiles[group])
        elif not (is_one_job and mailbox.reaches_every_rank()):
            self._wire = Duplicated(mpi, comm)
            if self._wire.is_new:
                self._wait(self._is_open)
        self.gone_before = self._mailbox.senders() if not self.rank and self._is_open() else set()
        """Ranks that stopped waiting for rank 0 before it even began."""

    def close(self) -> None:
        if self._has_wire():
            self._wire.close()

    def send(self, data: bytes) -> bool:
        """To rank 0. False if that has given up on us."""
        if not self._is_open():
            self._mailbox.leave(self.rank, data)
            opens = self._has_wire() and self._wait(self._is_open)
            return self._hand_over(data) != _TOO_LATE if opens else True  # rank 0 may yet find the file
        if (reply := self._hand_over(data)) is None:
            self._mailbox.leave(self.rank, data)
        return reply != _TOO_LATE

    def receive(self, with_clocks: bool) -> dict[int, tuple[bytes, int]]:
        """The bytes of each rank that came in time, and how far its clock is ahead."""
        arrived: dict[int, tuple[bytes, int]] = {}
        missing, replies = set(range(1, self.size)), []

        def have_all_come() -> bool:
            for rank in sorted(missing) if self._is_open() else ():
                if (data := self._wire.take(rank, _PROFILE)) is not None:
                    arrived[rank] = data, clocks.ahead_ns(partial(self._ask_time, rank)) if with_clocks else 0
                    replies.append(self._wire.post(_THAT_IS_ALL, rank, _QUESTION))
                    missing.remove(rank)
            return not missing

        self._wait(have_all_come, _BEFORE_FILES_S)
        self._wait(lambda: have_all_come() or missing <= self._mailbox.senders())
        arrived = {rank: (data, 0) for rank, data in self._mailbox.take_all().items()} | arrived
        if self._is_open():
            for rank in missing:  # so that it does not wait for us, if it comes after all
                with suppress(self._mpi.Exception):  # it died
                    self._wire.post(_THAT_IS_ALL if rank in arrived else _TOO_LATE, rank, _QUESTION)
            # A partitioned message leaves only while its sender is in MPI.
            self._wait(lambda: all(each.Test() for each in replies), _LONGEST_ANSWER_S)
        return arrived

    def _has_wire(self) -> bool:
        return self._wire is not None and not self._mpi.Is_finalized()

    def _is_open(self) -> bool:
        return self._has_wire() and bool(self._wire.is_open)

    def _hand_over(self, data: bytes) -> bytes | None:
        """Answers rank 0's questions. Its last word, or None if it stayed silent."""
        next_word = partial(self._wire.take, 0, _QUESTION)
        if (word := self._wait(next_word, _EAGER_S)) is None:
            self._wire.post(data, 0, _PROFILE)
            while (word := self._wait(next_word)) == _WHAT_TIME:
                self._wire.post(time.time_ns().to_bytes(8, "little"), 0, _ANSWER)
        return None if word is None else bytes(word)

    def _ask_time(self, rank: int) -> int | None:
        self._wire.post(_WHAT_TIME, rank, _QUESTION)
        if answer := self._wait(partial(self._wire.take, rank, _ANSWER), self._longest_answer_s):
            return int.from_bytes(answer, "little")
        self._longest_answer_s /= 2  # ranks that no longer wait for us must not use up the deadline
        return None

    def _wait(self, attempt: Callable[[], Any], longest_s: float = math.inf) -> Any:
        """Its first result but None or False, before the deadline. It soon sleeps, as ranks may share cores."""
        began = time.monotonic()
        end = began + longest_s
        while (found := attempt()) in (None, False) and (now := time.monotonic()) < min(self.deadline, end):
            time.sleep(0 if now - began < _EAGER_S else _POLL_S)
        return found


def _world_ranks(mpi: Any, comm: Any) -> tuple[int, ...]:
    own, world = comm.Get_group(), mpi.COMM_WORLD.Get_group()
    try:
        return tuple(mpi.Group.Translate_ranks(own, list(range(comm.Get_size())), world))
    finally:
        own.Free()
        world.Free()
