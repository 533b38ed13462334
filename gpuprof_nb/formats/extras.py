"""The packages that only one format needs."""

from importlib.util import find_spec

from gpuprof_nb.errors import ProfileError

_PACKAGES = {"otf2": "otf2", "hatchet": "llnl-hatchet"}


def require(module: str, purpose: str) -> None:
    if find_spec(module) is None:
        raise ProfileError(f"{purpose} needs the {_PACKAGES[module]} package: pip install {_PACKAGES[module]}")
