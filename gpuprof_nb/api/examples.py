"""`kp.example()`."""

from pathlib import Path

from gpuprof_nb.api.loading import load
from gpuprof_nb.api.result import Profile
from gpuprof_nb.errors import one_of

FOLDER = Path(__file__).with_name("recordings")


def example(name: str = "lanczos") -> Profile:
    """A profile recorded on a real GPU.

    The names are "healthy", "lanczos", "lanczos_fixed", "launch_bound", "pageable", "ping_pong" and "yax".
    """
    names = sorted(each.stem for each in FOLDER.glob("*.kprof"))
    return load(FOLDER / f"{one_of('example', name, names)}.kprof")
