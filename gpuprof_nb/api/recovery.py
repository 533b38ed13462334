"""`kp.recover()`."""

import sys

from gpuprof_nb.api.result import Profile
from gpuprof_nb.errors import FileError


def recover() -> list[Profile]:
    """The profiles that this user's processes were recording when they died, oldest first.

    Their files are removed when this process exits, so save those that you want to keep.
    """
    if sys.platform != "linux":
        return []
    from gpuprof_nb.record import private_spool, recovery

    found = []
    for folder in private_spool.abandoned():
        try:
            found.append(Profile(recovery.load(folder)))
            recovery.remove_at_exit(folder)
        except FileError as error:
            print(error, file=sys.stderr)
    return found
