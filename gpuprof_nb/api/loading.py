"""`kp.load()`."""

from gpuprof_nb import formats
from gpuprof_nb.api.result import Profile
from gpuprof_nb.model.files import PathLike
from gpuprof_nb.record.raw import layout, spool


def load(path: PathLike) -> Profile:
    """Open a saved profile, or a program's spool. The format is found from the content."""
    return Profile(formats.read(path, {layout.MAGIC: spool.load}))
