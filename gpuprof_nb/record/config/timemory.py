"""timemory's variables, files and component names. What means nothing here is passed over."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress

from gpuprof_nb.errors import FileError
from gpuprof_nb.record.config import files
from gpuprof_nb.record.config.files import Entry

_ALIASES_OF = {
    "wall_clock": "real_clock virtual_clock monotonic_clock monotonic_raw_clock trip_count",
    "cpu_clock": "user_clock system_clock sys_clock cpu_util process_cpu_clock process_cpu_util "
    "thread_cpu_clock thread_cpu_util user_mode_time kernel_mode_time",
    "peak_rss": "page_rss current_rss current_peak_rss",
    "page_faults": "num_minor_page_faults num_major_page_faults",
    "context_switch": "voluntary_context_switch priority_context_switch",
    "io_bytes": "read_bytes written_bytes write_bytes read_char written_char",
    "cpu_counters": "papi papi_array papi_vector",
    "gpu_trace": "cupti_activity",
    "nvtx": "nvtx_marker",
}
ALIASES = {alias: name for name, aliases in _ALIASES_OF.items() for alias in aliases.split()}

_SETTINGS = {
    "timing_units": "timing_units",
    "timing_precision": "timing_precision",
    "memory_units": "memory_units",
    "output_path": "output_path",
    "time_output": "time_output",
    "kokkos_kernel_logger": "log",
}


def entries() -> Iterator[Entry]:
    """Under our names. As in timemory, a variable beats a file, and the Kokkos list the global one."""
    found: dict[str, Entry] = {}
    named = filter(None, re.split("[;:]", os.environ.get("TIMEMORY_CONFIG", "")))
    for path in (*files.in_home(".config/timemory.cfg", ".timemory.cfg"), *named):
        with suppress(FileError):
            found.update((entry.name.removeprefix("timemory_"), entry) for entry in files.read(path))
    for variable, value in os.environ.items():
        if variable.startswith("TIMEMORY_") and value.strip():
            found[variable.lower().removeprefix("timemory_")] = Entry("", value, variable)
    if listed := found.get("kokkos_components") or found.get("global_components"):
        # Each only adds, so that a leftover variable cannot switch GPU tracing off.
        for word in re.findall(r"(?<![\w-])\w+", listed.value):
            yield Entry("components", f"+{word}", listed.origin)
    for theirs, ours in _SETTINGS.items():
        if theirs in found:
            yield Entry(ours, found[theirs].value, found[theirs].origin)
