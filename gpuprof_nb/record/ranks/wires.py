"""Ways to send bytes between ranks, so that no receive of the user's can take them. No MPI call here blocks."""

import atexit
import ctypes
import sys
from functools import cache
from typing import Any

KINDS = 3
"""Of messages. Those of one kind between two ranks keep their order."""
_LENGTH_BYTES = 8
_LEAST_TAGS = 32_768  # every MPI has that many

_unfinished: list[tuple[Any, object]] = []
"""Requests with their buffers. MPI may use those until it is finalised, which mpi4py does after Python has gone."""
ctypes.pythonapi.Py_IncRef(ctypes.py_object(_unfinished))


@atexit.register
def _free_finished() -> None:
    if _unfinished and not sys.modules["mpi4py.MPI"].Is_finalized():
        for request, _ in _unfinished:
            if request.Test() and request:  # only a partitioned one outlives its completion
                request.Free()
        _unfinished[:] = [each for each in _unfinished if each[0]]


class Partitioned:
    """MPI 4's partitioned messages match only each other, have no wildcards, and need no collective to set up.

    They go over COMM_WORLD, as the user may free `comm` within the block.
    """

    is_open = True

    @staticmethod
    def works_with(mpi: Any) -> bool:
        """MPICH's ch3 device aborts on them, and Open MPI 5 sets them up with a collective on COMM_WORLD."""
        vendor, version = mpi.get_vendor()
        is_mpich = vendor == "MPICH" and version >= (4, 1) and "ch4:" in mpi.Get_library_version()
        return is_mpich and hasattr(mpi.Comm, "Psend_init")

    def __init__(self, mpi: Any, world_ranks: tuple[int, ...], number: int) -> None:
        self._mpi, self._world_ranks = mpi, world_ranks
        half = mpi.COMM_WORLD.Get_attr(mpi.TAG_UB) // 2  # the lower is left to the user's own partitioned messages
        self._first_tag = half + number % (half // KINDS) * KINDS
        self._arriving: dict[tuple[int, int], tuple[Any, bytearray, bool]] = {}

    def post(self, data: bytes, rank: int, kind: int) -> Any:
        """Its length goes first, as these messages cannot be probed."""
        for part in filter(None, (len(data).to_bytes(_LENGTH_BYTES, "little"), data)):
            request = self._start(self._mpi.COMM_WORLD.Psend_init, part, rank, kind)
            request.Pready(0)
        return request

    def take(self, rank: int, kind: int) -> bytes | None:
        if (rank, kind) not in self._arriving:
            self._expect(_LENGTH_BYTES, rank, kind, is_length=True)
        request, buffer, is_length = self._arriving[rank, kind]
        if not request.Test():
            return None
        del self._arriving[rank, kind]
        if is_length and any(buffer):
            self._expect(int.from_bytes(buffer, "little"), rank, kind, is_length=False)
            return None
        return b"" if is_length else bytes(buffer)

    def close(self) -> None:
        _free_finished()

    def _expect(self, size: int, rank: int, kind: int, is_length: bool) -> None:
        buffer = bytearray(size)
        self._arriving[rank, kind] = self._start(self._mpi.COMM_WORLD.Precv_init, buffer, rank, kind), buffer, is_length

    def _start(self, init: Any, buffer: object, rank: int, kind: int) -> Any:
        request = init([buffer, self._mpi.BYTE], 1, self._world_ranks[rank], self._first_tag + kind)
        _unfinished.append((request, buffer))
        request.Start()
        return request


class Duplicated:
    """Ordinary messages on a duplicate of `comm`. Making it is a collective, so that is done only once."""

    def __init__(self, mpi: Any, comm: Any) -> None:
        self._mpi, self._ours = mpi, comm.Get_attr(_key(mpi))
        self.is_new = self._ours is None
        if self.is_new:
            self._ours = _Duplicate(mpi, comm)
            comm.Set_attr(_key(mpi), self._ours)
        self._ours.users, self._ours.profiles = self._ours.users + 1, self._ours.profiles + 1
        self._first_tag = self._ours.profiles % (_LEAST_TAGS // KINDS) * KINDS
        self._arriving: dict[tuple[int, int], tuple[Any, bytearray]] = {}

    @property
    def is_open(self) -> bool:
        """False until every rank has come to its first profile."""
        return bool(self._ours.made.Test())

    def post(self, data: bytes, rank: int, kind: int) -> Any:
        request = self._ours.comm.Isend([data, self._mpi.BYTE], rank, self._first_tag + kind)
        _unfinished.append((request, data))
        return request

    def take(self, rank: int, kind: int) -> bytes | None:
        if (rank, kind) not in self._arriving:
            status = self._mpi.Status()
            if not (message := self._ours.comm.Improbe(rank, self._first_tag + kind, status)):
                return None
            buffer = bytearray(status.Get_count(self._mpi.BYTE))
            self._arriving[rank, kind] = message.Irecv([buffer, self._mpi.BYTE]), buffer
            _unfinished.append(self._arriving[rank, kind])
        return bytes(self._arriving.pop((rank, kind))[1]) if self._arriving[rank, kind][0].Test() else None

    def close(self) -> None:
        _free_finished()
        self._ours.release()


class _Duplicate:
    def __init__(self, mpi: Any, comm: Any) -> None:
        self.comm, self.made = mpi.Comm.Idup(comm)
        self.profiles = 0
        self.users = 1  # the user's communicator, and each open wire

    def release(self) -> None:
        self.users -= 1
        if not self.users and self.made.Test():
            self.comm.Free()


@cache
def _key(mpi: Any) -> int:
    return int(mpi.Comm.Create_keyval(delete_fn=lambda comm, key, ours: mpi.Is_finalized() or ours.release()))
