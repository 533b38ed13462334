"""One run of an outside program: its environment, and its processes' spools as one trace."""

import os
import signal
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from gpuprof_nb.errors import BadValueError
from gpuprof_nb.model.trace import Trace, time_of_day
from gpuprof_nb.record import registry
from gpuprof_nb.record.components.users import is_users
from gpuprof_nb.record.cuda import cupti, driver
from gpuprof_nb.record.native import core
from gpuprof_nb.record.outside import environment, processes
from gpuprof_nb.record.outside.spools import Spools
from gpuprof_nb.record.settings import settings_in_force

_NEED_OUR_PROCESS = ("cuda_event", "gpu_power", "roofline")


class OutsideRun:
    def __init__(self, command: Sequence[str], name: str | None, folder: Path, **options: object) -> None:
        if not command:
            raise BadValueError("There is no command to run. Put it after --, as in: -- ./app arguments")
        self._command = list(command)
        self._name = os.path.basename(command[0]) if name is None else name
        self.settings = settings_in_force(**options)
        chosen = self.settings["components"]
        left_out = [each for each in chosen if each in _NEED_OUR_PROCESS or is_users(registry.COMPONENTS[each])]
        self._components = [each for each in chosen if each not in left_out]
        self._warnings = [
            f"{each} is off: it does not work for outside programs." for each in left_out if each in chosen.named
        ]
        self.spools = Spools(folder, self.settings["max_memory"])
        self.env = self._environment()
        self._started, self._epoch_ns, self._origin_ns = time_of_day(), time.time_ns(), core.now_ns()

    def _environment(self) -> dict[str, str]:
        settings, wanted = self.settings, self._components
        env = {**os.environ, **environment.for_cuda_and_python(os.environ)}
        env |= environment.for_kokkos(os.environ)
        if "nvtx" in wanted and "NVTX_INJECTION64_PATH" not in os.environ:
            del env["NVTX_INJECTION64_PATH"]
        return env | {
            **self.spools.variables(),
            "KPROFILE_COMPONENTS": ",".join(wanted),
            "KPROFILE_FILTER": settings["filter"],
            "KPROFILE_LOG": str(settings["log"]),
            "KPROFILE_CUPTI_LIBRARY": settings["cupti_library"],
            "KPROFILE_CUPTI_FOUND": (cupti.find() or "") if driver.gpu_present() else "",
        }

    def collect(self, status: int) -> Trace:
        wall_ns = core.now_ns() - self._origin_ns
        traces = self.spools.finish()
        warnings = [*self._warnings, *self.spools.warnings]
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
            metadata=trace.info.metadata
            | {"command": self._command, "exit_status": status, "processes": self.spools.read},
            filter=self.settings["filter"],
        )
        return replace(trace, info=info)
