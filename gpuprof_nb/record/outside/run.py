"""One run of an outside program: its environment, and its processes' spools as one trace."""

import os
import signal
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from gpuprof_nb.errors import BadValueError, FileError
from gpuprof_nb.model.trace import Trace, time_of_day
from gpuprof_nb.record import registry
from gpuprof_nb.record.components.users import is_users
from gpuprof_nb.record.cuda import cupti, driver
from gpuprof_nb.record.native import core
from gpuprof_nb.record.outside import environment, processes
from gpuprof_nb.record.raw import spool
from gpuprof_nb.record.settings import settings_in_force

_LONGEST_WAIT_S = 2.0
_NEED_OUR_PROCESS = ("cuda_event", "gpu_power", "roofline")


class OutsideRun:
    def __init__(self, command: Sequence[str], name: str | None, folder: str, **options: object) -> None:
        if not command:
            raise BadValueError("There is no command to run. Put it after --, as in: -- ./app arguments")
        self._command, self._folder = list(command), folder
        self._name = os.path.basename(command[0]) if name is None else name
        self.settings = settings_in_force(**options)
        chosen = self.settings["components"]
        left_out = [each for each in chosen if each in _NEED_OUR_PROCESS or is_users(registry.COMPONENTS[each])]
        self._components = [each for each in chosen if each not in left_out]
        self._warnings = [
            f"{each} is off: it does not work for outside programs." for each in left_out if each in chosen.named
        ]
        self.env = self._environment()
        self._started, self._epoch_ns, self._origin_ns = time_of_day(), time.time_ns(), core.now_ns()

    def _environment(self) -> dict[str, str]:
        settings, wanted = self.settings, self._components
        env = {**os.environ, **environment.for_cuda_and_python(os.environ)}
        env |= environment.for_kokkos(os.environ)
        if "nvtx" in wanted and "NVTX_INJECTION64_PATH" not in os.environ:
            del env["NVTX_INJECTION64_PATH"]
        return env | {
            "KPROFILE_SPOOL_FOLDER": self._folder,
            "KPROFILE_COMPONENTS": ",".join(wanted),
            "KPROFILE_FILTER": settings["filter"],
            "KPROFILE_LOG": str(settings["log"]),
            "KPROFILE_CUPTI_LIBRARY": settings["cupti_library"],
            "KPROFILE_CUPTI_FOUND": (cupti.find() or "") if driver.gpu_present() else "",
        }

    def collect(self, status: int) -> Trace:
        wall_ns = core.now_ns() - self._origin_ns
        _wait_for_stragglers(Path(self._folder))
        traces, warnings = [], list(self._warnings)
        for path in sorted(Path(self._folder).iterdir()):
            try:
                traces.append(spool.load(path, read_sources=True))
            except FileError:
                warnings.append(f"The process {path.stem} left no readable records.")
        # The command's own process comes first. Ids count up from ours, and then start again.
        traces.sort(key=lambda each: (each.info.main_thread < os.getpid(), each.info.main_thread))
        if status:
            how = (
                f"was ended by signal {-status} ({signal.strsignal(-status)})"
                if status < 0
                else f"exited with status {status}"
            )
            warnings.insert(0, f"{self._name} {how}.")
        if status < 0 and not traces:
            warnings.append("This profile was cut short before its first record was written.")
        elif not traces:
            warnings.append("Nothing was recorded: the program did not start Kokkos, CUDA, NVTX or this Python.")
        if "gpu_trace" in self.settings["components"].named and not any(each.measured("gpu_trace") for each in traces):
            warnings.append(
                f"gpu_trace is off: {'the program did not use CUDA.' if driver.gpu_present() else driver.NO_GPU}"
            )
        trace = processes.as_ranks(traces) or processes.as_threads(traces, self._epoch_ns, wall_ns)
        info = replace(
            trace.info,
            name=self._name,
            started=self._started,
            warnings=list(dict.fromkeys([*warnings, *trace.info.warnings])),
            metadata=trace.info.metadata | {"command": self._command, "exit_status": status, "processes": len(traces)},
            filter=self.settings["filter"],
        )
        return replace(trace, info=info)


def _wait_for_stragglers(folder: Path) -> None:
    """Helpers such as multiprocessing's resource tracker end just after the command, and are not cut short."""
    deadline = time.monotonic() + _LONGEST_WAIT_S
    while time.monotonic() < deadline and any(map(_is_being_written, folder.iterdir())):
        time.sleep(0.01)


def _is_being_written(spool_file: Path) -> bool:
    """Its name ends in the process id, and then a number if that name was taken."""
    for process in spool_file.stem.split("-")[-2:]:
        with suppress(OSError):
            has_ended = Path(f"/proc/{process}/stat").read_bytes().rpartition(b") ")[2].startswith(b"Z")
            if not has_ended and os.fsencode(spool_file.parent) in Path(f"/proc/{process}/environ").read_bytes():
                return True
    return False
