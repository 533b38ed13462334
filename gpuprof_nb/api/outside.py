"""Profiles a program outside this process."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from gpuprof_nb.api import autosave, recent
from gpuprof_nb.api.result import Profile
from gpuprof_nb.errors import ProfileError
from gpuprof_nb.record import interrupts, native, private_spool
from gpuprof_nb.record.outside import process
from gpuprof_nb.record.outside.run import OutsideRun


def run_in_terminal(command: Sequence[str], name: str | None, **options: object) -> tuple[int, Profile | None]:
    """The status is as a shell gives it."""
    with _prepared(command, name, options) as run:
        try:
            status = process.in_terminal(command, run.env)
        except OSError as error:
            print(f"gpuprof-nb: {_cannot_run(command, error)}", file=sys.stderr)
            return 127 if isinstance(error, FileNotFoundError) else 126, None
        return status if status >= 0 else 128 - status, _collect_whole(run, status)[1]


def run_in_notebook(command: Sequence[str], name: str | None, **options: object) -> tuple[int, bool, Profile | None]:
    """The status is negative for a signal, as with `!command`. The flag says whether the user interrupted it."""
    with _prepared(command, name, options) as run:
        try:
            status, interrupted = process.in_notebook(command, run.env)
        except OSError as error:
            raise ProfileError(_cannot_run(command, error)) from None
        interrupted_since, profile = _collect_whole(run, status)
        return status, interrupted or interrupted_since, profile


@contextmanager
def _prepared(command: Sequence[str], name: str | None, options: dict[str, object]) -> Iterator[OutsideRun]:
    if native.missing:
        raise ProfileError(native.missing)
    with private_spool.scratch_folder() as folder:
        run = OutsideRun(command, name, folder, **options)
        with run.spools.folding():
            yield run


def _collect_whole(run: OutsideRun, status: int) -> tuple[bool, Profile | None]:
    """One Ctrl-C too many must not cost the profile of a long run. The flag says whether it came."""
    profile = None
    with suppress(KeyboardInterrupt):
        with interrupts.deferred(lambda: print("gpuprof_nb is finishing the profile.", file=sys.stderr)):
            profile = _collect(run, status)
        return False, profile
    return True, profile


def _cannot_run(command: Sequence[str], error: OSError) -> str:
    return f"Cannot run {command[0]}: {error.strerror}."


def _collect(run: OutsideRun, status: int) -> Profile | None:
    try:
        profile = Profile(run.collect(status))
    except Exception as error:  # the program's status must still reach the user
        print(f"gpuprof_nb failed to build this profile ({error!r}). The program was not affected.", file=sys.stderr)
        return None
    recent.remember(profile)
    autosave.save(profile, run.settings["output_path"], run.settings["time_output"])
    return profile
