"""Files in place of the channel, for when a rank never came to open it or MPI has been finalised."""

import os
import re
import stat
import tempfile
from contextlib import suppress
from pathlib import Path

_JOB_VARIABLES = ("PMIX_NAMESPACE", "SLURM_JOB_ID", "SLURM_STEP_ID")


class Mailbox:
    """It reaches the ranks of a job that share a temporary folder."""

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
                partial.replace(self._path(rank))

    def holds(self, rank: int) -> bool:
        return self._path(rank).exists()

    def take(self, rank: int) -> bytes | None:
        data = None
        with suppress(OSError):
            if self._is_ours():
                data = self._path(rank).read_bytes()
                self._path(rank).unlink()
                self._folder.rmdir()  # after the last
        return data

    def _path(self, rank: int) -> Path:
        return self._folder / f"{rank}.kprof"

    def _is_ours(self) -> bool:
        found = self._folder.lstat()
        return stat.S_ISDIR(found.st_mode) and found.st_uid == os.getuid()
