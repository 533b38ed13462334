"""Runs and delivers a profile: what a rewritten cell calls (see transform.py), and `%kprofile_run`."""

import argparse
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import TracebackType

from IPython.core.error import UsageError

from gpuprof_nb.api.outside import run_in_notebook
from gpuprof_nb.api.recorder import Recorder, exit_method
from gpuprof_nb.api.result import Profile
from gpuprof_nb.errors import ProfileError
from gpuprof_nb.model.files import writable_path
from gpuprof_nb.notebook import frontend, options

_NO_FRAME = 1 << 20  # so that only the notebook's variables are expanded, and none of ours
_current: Recorder | None = None
_kept: list[object] = []


class _Request:
    def __init__(self, line: str) -> None:
        """All that can be wrong with the options fails here, before anything runs."""
        self._shell = frontend.connect()
        self.options: argparse.Namespace = options.parse(line, self.expand)
        self.chosen = {name: getattr(self.options, name) for name in ("components", "filter", "log")}
        with as_usage_error():
            # Resolved now, as the cell may change the working folder.
            self._save_to = None if self.options.save is None else writable_path(self.options.save)

    def expand(self, word: str) -> str:
        return str(self._shell.var_expand(word, depth=_NO_FRAME))

    def deliver(self, profile: Profile) -> None:
        if self.options.output:
            self._shell.user_ns[self.options.output] = profile
        if path := self._save_to:
            _attempt("save the profile", lambda: profile.save(path))
        if not self.options.quiet:
            _attempt("show the report", profile.show)
        else:
            for warning in profile.warnings:
                print(f"Warning: {warning}", file=sys.stderr)


class CellRun(_Request):
    def __init__(self, line: str) -> None:
        super().__init__(line)
        with as_usage_error():
            self._recorder = Recorder(name=self.options.name, **self.chosen)

    def __enter__(self) -> None:
        global _current
        with as_usage_error():
            self._profile = self._recorder.start(sys._getframe(1))
        _current = self._recorder

    @exit_method
    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        global _current
        _current = None
        try:
            self._recorder.stop(error)
        finally:
            if self._profile._recorded is not None:
                self.deliver(self._profile)


def run_command(line: str) -> None:
    flags, rest = options.split(line)
    request = _Request(" ".join(flags))
    command = options.command_words(rest, request.expand)
    if request.options.warmup:
        raise UsageError("--warmup does nothing for a program, which starts anew each time.")
    with as_usage_error():
        status, interrupted, profile = run_in_notebook(command, request.options.name, **request.chosen)
    frontend.connect().user_ns["_exit_code"] = status
    if profile:
        request.deliver(profile)
    if interrupted:
        raise KeyboardInterrupt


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
def as_usage_error() -> Iterator[None]:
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
