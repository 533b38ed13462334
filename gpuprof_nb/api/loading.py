"""`kp.load()`."""

from gpuprof_nb.api.result import Profile
from gpuprof_nb.formats import read
from gpuprof_nb.model.files import PathLike


def load(path: PathLike) -> Profile:
    """Open a saved profile. The format is found from the content."""
    return Profile(read(path))
