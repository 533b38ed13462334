"""The errors that the package raises on purpose, and helpers for checking arguments."""

import math
from collections.abc import Iterable
from typing import SupportsFloat, cast


class ProfileError(Exception):
    """Base of every error that gpuprof_nb raises on purpose."""


class BadValueError(ProfileError, ValueError):
    """An argument, option or setting that cannot be used."""


class BadTypeError(ProfileError, TypeError):
    """An argument of the wrong type."""


class UnknownSettingError(ProfileError, AttributeError):
    """A setting that does not exist."""


class FileError(ProfileError):
    """A file that cannot be read or written."""


class MissingFileError(FileError, FileNotFoundError):
    """A file or folder that does not exist."""


def unknown(what: str, given: object, choices: Iterable[str]) -> str:
    """The message for a name that is not among `choices`, with the nearest one."""
    import difflib

    names = list(choices)
    nearest = difflib.get_close_matches(str(given).lower(), names, n=1, cutoff=0.5)
    hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
    return f"Unknown {what} {given!r}.{hint} Choose from: {', '.join(names)}."


def one_of(what: str, given: object, choices: Iterable[str]) -> str:
    """Return `given` if it is among `choices`."""
    names = list(choices)
    if not isinstance(given, str) or given not in names:
        raise BadValueError(unknown(what, given, names))
    return given


def as_float(number: SupportsFloat) -> float:
    """An integer too large for a float counts as infinite, so that the caller's own check can refuse it."""
    try:
        return float(number)
    except OverflowError:
        return -math.inf if cast(int, number) < 0 else math.inf
