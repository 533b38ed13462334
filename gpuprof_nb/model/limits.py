"""How much of someone else's file we take on, and the error for one that is damaged."""

from collections.abc import Iterator
from contextlib import contextmanager

from gpuprof_nb.errors import FileError, ProfileError

LARGEST_FILE = 16 * 2**30
LARGEST_UNPACKED = 32 * 2**30
DEEPEST_NESTING = 10_000


class TooLargeError(ValueError):
    """Past one of the limits."""


def check_size(what: str, size: float, most: int) -> None:
    if size > most:
        raise TooLargeError(f"{what} is over the limit of {most / 2**30:g} GiB")


@contextmanager
def explaining(path: object) -> Iterator[None]:
    """Any part of a file can be wrong, and each library has errors of its own for that."""
    try:
        yield
    except (ProfileError, MemoryError):
        raise
    except TooLargeError as error:
        raise FileError(f"Cannot read {path}: {error}.") from None
    except Exception as error:
        said = f"it has no {error}" if isinstance(error, KeyError) and len(str(error)) < 40 else str(error)
        detail = said.strip("\"' \n").splitlines() or [type(error).__name__]
        raise FileError(f"{path} is damaged or cut short ({detail[0][:200]}). Copy or save it again.") from error
