"""What a component is."""

from collections.abc import Callable
from typing import ClassVar

from gpuprof_nb.errors import ProfileError
from gpuprof_nb.record.native import core
from gpuprof_nb.record.session import Session

_INTERRUPT_CHECK_NS = 50_000_000


class UnavailableError(ProfileError):
    """Raised by `start`, with the reason and the remedy."""


class Component:
    """One is made for each recording."""

    name: ClassVar[str]
    description = ""
    # Lower starts first, and stops last.
    order: ClassVar[int] = 0

    def __init__(self, session: Session) -> None:
        self.session = session

    def unavailable(self) -> str | None:
        """Why it cannot run here, as the end of a sentence."""
        return None

    def is_missed(self) -> bool:
        """Whether its absence deserves a warning even though the user did not name it."""
        return False

    def start(self) -> None:
        """If this raises, `stop` is still called."""

    def begin(self) -> None:
        """Called last of all, as the user's code is about to run."""

    def end(self) -> None:
        """Called first of all, as soon as the user's code has run."""

    def stand_down(self) -> None:
        """Called when it is wanted but cannot run."""

    def drain(self) -> None:
        """Wait for the GPU work that the recorded code left running."""

    def stop(self) -> None:
        """Undo `start`."""

    def wait(self, finished: Callable[[int], bool]) -> bool:
        """Call `finished(timeout_ns)` until it is true or the deadline passes, so that Ctrl-C works."""
        while not finished(_INTERRUPT_CHECK_NS):
            if self.session.deadline_ns is not None and core.now_ns() > self.session.deadline_ns:
                return False
        return True
