"""The components and presets, by name."""

import re
from collections.abc import Iterable

from gpuprof_nb.errors import BadTypeError, BadValueError, one_of
from gpuprof_nb.record.components.base import Component
from gpuprof_nb.record.components.cuda_event import CudaEvent
from gpuprof_nb.record.components.device_memory import DeviceMemory
from gpuprof_nb.record.components.gpu_trace import GpuTrace
from gpuprof_nb.record.components.host_memory import HostMemory
from gpuprof_nb.record.components.lines import Lines
from gpuprof_nb.record.components.wall_clock import WallClock

# In the order in which they start. `lines` is last, so that it samples none of the others' work.
COMPONENTS: dict[str, type[Component]] = {
    each.name: each for each in (WallClock, GpuTrace, CudaEvent, DeviceMemory, HostMemory, Lines)
}

PRESETS = {
    "default": tuple(COMPONENTS),
    "minimal": ("wall_clock", "cuda_event"),
    "timing": ("wall_clock", "gpu_trace", "cuda_event", "lines"),
    "memory": ("wall_clock", "device_memory", "host_memory", "lines"),
    "full": tuple(COMPONENTS),
}


def words(given: object) -> list[str]:
    """The names in a string, or in a list of strings, with their signs."""
    parts = [given] if isinstance(given, str) or not isinstance(given, Iterable) else list(given)
    if not all(isinstance(part, str) for part in parts):
        raise BadTypeError(f"Components are given by name, as in 'gpu_trace,lines', not as {given!r}.")
    return re.findall(r"[^,\s]+", ",".join(map(str, parts)).lower())


def select(given: object, current: Iterable[str]) -> tuple[str, ...]:
    """Plain names replace `current`; `+name` and `-name` change it."""
    asked = words(given)
    if not asked:
        raise BadValueError("No component is named. For the least, use 'wall_clock' or 'minimal'.")
    chosen = set(current) if all(word[0] in "+-" for word in asked) else set()
    for word in asked:
        name = one_of("component", word[1:] if word[0] in "+-" else word, [*COMPONENTS, *PRESETS])
        names = set(PRESETS.get(name, [name]))
        chosen = chosen - names if word[0] == "-" else chosen | names
    return tuple(name for name in COMPONENTS if name in chosen or name == WallClock.name)
