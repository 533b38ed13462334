"""Files in place of messages. They reach the ranks of a job that share a temporary folder."""

import os
import re
import stat
import tempfile
from contextlib import suppress
from pathlib import Path

# Not SLURM_JOB_ID, which every mpiexec in an allocation shares.
_JOB_VARIABLES = ("PMIX_NAMESPACE", "PMI_JOBID")


def reaches_every_rank() -> bool:
    """Open MPI's launcher names the job, and tells each rank whether they are all on one machine."""
    here, size = os.environ.get("OMPI_COMM_WORLD_LOCAL_SIZE"), os.environ.get("OMPI_COMM_WORLD_SIZE")
    return here is not None and here == size and "PMIX_NAMESPACE" in os.environ


class Mailbox:
    def __init__(self, name: str) -> None:
        named = [os.environ[each] for each in _JOB_VARIABLES if each in os.environ]
        # MPICH's launcher names no job, but is the parent of the ranks on a machine.
        job = re.sub(r"\W", "_", "-".join(named) or f"{os.uname().nodename}-{os.getppid()}")
        self._folder = Path(tempfile.gettempdir(), f"kprofile-ranks-{os.getuid()}-{job}-{name}")

    def leave(self, rank: int, data: bytes) -> None:
        with suppress(OSError):
            self._folder.mkdir(0o700, exist_ok=True)
            if self._is_ours():
                partial = self._folder / f"{rank}.partial"
                partial.write_bytes(data)
                partial.replace(self._folder / str(rank))

    def senders(self) -> set[int]:
        with suppress(OSError):
            if self._is_ours():
                return {int(each) for each in os.listdir(self._folder) if each.isdecimal()}
        return set()

    def take_all(self) -> dict[int, bytes]:
        found = {}
        with suppress(OSError):
            for rank in self.senders():
                found[rank] = (self._folder / str(rank)).read_bytes()
                (self._folder / str(rank)).unlink()
            self._folder.rmdir()
        return found

    def _is_ours(self) -> bool:
        found = self._folder.lstat()
        return stat.S_ISDIR(found.st_mode) and found.st_uid == os.getuid()
