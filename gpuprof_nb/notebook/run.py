"""What a rewritten cell calls. See transform.py."""

import argparse
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import TracebackType

from IPython.core.error import UsageError

from gpuprof_nb.api.recorder import Recorder
from gpuprof_nb.errors import ProfileError
from gpuprof_nb.model.files import writable_path
from gpuprof_nb.notebook import frontend, options

_current: Recorder | None = None
_kept: list[object] = []


class CellRun:
    def __init__(self, line: str) -> None:
        """All that can be wrong with the options fails here, before the cell runs."""
        self._shell = frontend.connect()
        self.options: argparse.Namespace = options.parse(line, lambda word: self._shell.var_expand(word, depth=99))
        with _as_usage_error():
            self._recorder = Recorder(self.options.components, self.options.name, filter=self.options.filter, log=self.options.log)
            # Resolved now, as the cell may change the working folder.
            self._save_to = None if self.options.save is None else writable_path(self.options.save)

    def __enter__(self) -> None:
        global _current
        with _as_usage_error():
            self._profile = self._recorder.start(sys._getframe(1))
        _current = self._recorder

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        global _current
        _current = None
        try:
            self._recorder.stop(interrupted=isinstance(error, KeyboardInterrupt))
        finally:
            if self._profile._recorded is not None:
                self._deliver()

    def _deliver(self) -> None:
        if self.options.output:
            self._shell.user_ns[self.options.output] = self._profile
        if path := self._save_to:
            _attempt("save the profile", lambda: self._profile.save(path))
        if not self.options.quiet:
            _attempt("show the report", self._profile.show)


def warmups(line: str) -> list[tuple[()]]:
    return [()] * int(CellRun(line).options.warmup)


def statement(line: int) -> None:
    if _current:
        _current.statement(line)


def keep(value: object) -> None:
    _kept[:] = [value]


def take() -> object:
    return _kept.pop()


@contextmanager
def _as_usage_error() -> Iterator[None]:
    """IPython shows these as one line, with no traceback."""
    try:
        yield
    except ProfileError as error:
        raise UsageError(str(error)) from None


def _attempt(what: str, action: Callable[[], None]) -> None:
    """A failure of ours must not cost the cell its result or hide its exception."""
    try:
        action()
    except Exception as error:
        said = str(error) if isinstance(error, ProfileError) else repr(error)
        print(f"gpuprof_nb could not {what}: {said} It is still in kp.last().", file=sys.stderr)
