"""`kp.profile()`."""

import sys
from functools import partial
from types import FrameType, TracebackType

from gpuprof_nb.api import autosave, recent
from gpuprof_nb.api.result import Profile
from gpuprof_nb.errors import BadTypeError
from gpuprof_nb.record import annotations, deep_copy, interrupts  # noqa: F401  (else imported inside the first recording)
from gpuprof_nb.record.native import core
from gpuprof_nb.record.raw.decode import decode
from gpuprof_nb.record.recording import Recording

exit_method = core.before_signals
"""For an `__exit__` that stops a recording: it runs even if an interrupt is pending."""


class Recorder:
    """The context manager that `kp.profile()` returns."""

    def __init__(self, components: object, name: str | None, **options: object) -> None:
        if not isinstance(name, str | None):
            raise BadTypeError(f"A profile's name must be a string, not {type(name).__name__}.")
        self._new_recording = partial(Recording, name, components=components, **options)
        self._new_recording()  # now, so that bad arguments fail here
        self._running: tuple[Recording, Profile] | None = None

    def __enter__(self) -> Profile:
        caller = sys._getframe(1)
        profile = self.start(caller)
        self.statement(caller.f_lineno)
        return profile

    @exit_method
    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        self.stop(interrupted=isinstance(error, KeyboardInterrupt))

    def start(self, caller: FrameType) -> Profile:
        recording, profile = self._new_recording(), Profile()
        try:
            with interrupts.deferred(recording.hurry):
                recording.start(caller)
                self._running = recording, profile
        except BaseException:
            if Recording.active is recording:  # no __exit__ will come
                self.stop(interrupted=True)
            raise
        return profile

    def statement(self, line: int) -> None:
        if self._running:
            self._running[0].statement(line)

    def stop(self, interrupted: bool = False) -> None:
        """Fills the profile. It raises nothing of its own, which would hide the user's result or error."""
        if self._running:
            with interrupts.deferred(self._running[0].hurry):
                (recording, profile), self._running = self._running, None
                self._finish(recording, profile, interrupted)

    @staticmethod
    def _finish(recording: Recording, profile: Profile, interrupted: bool) -> None:
        if Recording.active is not recording:
            profile._why_empty = "This profile belongs to the process that this one was forked from."
            return
        try:
            profile._recorded = decode(recording.stop(interrupted))
            recent.remember(profile)
            autosave.save(profile, recording.settings["output_path"], recording.settings["time_output"])
        except Exception as error:
            profile._why_empty = f"gpuprof_nb failed to build this profile ({error!r}). Your code was not affected."
            print(profile._why_empty, file=sys.stderr)
        if recording.interrupt is not None:
            raise recording.interrupt


def profile(components: object = None, name: str | None = None) -> Recorder:
    """Record a `with` block, which gives the Profile.

    `components` names components and presets, as a list or with commas; `+name` and `-name` change
    `kp.settings.components`.
    """
    return Recorder(components, name)
