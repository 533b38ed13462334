"""The packages that only one format needs."""

from importlib import import_module

from gpuprof_nb.errors import ProfileError

_PACKAGES = {"otf2": "otf2", "hatchet": "llnl-hatchet"}


def require(module: str, purpose: str) -> None:
    try:
        import_module(module)
    except ImportError as error:
        package = _PACKAGES[module]
        raise ProfileError(
            f"{purpose} needs the {package} package ({error}). Install it: pip install {package}"
        ) from error
