"""Real Kokkos programs, and an independent count of what they do."""

import os
import subprocess
import sys
from collections import Counter

import gpuprof_nb as kp

PECLET = """\
import numpy as np
from peclet import dem
s = dem.Simulation(capacity=2000)
s.initialize_shape("sphere", 0.5)
s.set_global_scale(0.01)
s.set_domain(extent=(0.2, 0.2, 0.4), origin=(0, 0, 0), periodic=(True, True, False))
s.set_positions((np.random.default_rng(0).random((300, 3)) * [0.2, 0.2, 0.4]).astype("f4"))
s.set_gravity((0, 0, -9.81))
s.set_dt(1e-4)
s.step(5)
positions = s.get_positions()
"""
# For scripts that call the tool interface directly.
TOOL_PRELUDE = f"""
import ctypes, os, time
class Space(ctypes.Structure):
    _fields_ = [("name", ctypes.c_char * 64)]
class Tool:
    library = ctypes.CDLL({kp.kokkos_library()!r})
    def __getattr__(self, name):
        return self.library["kokkosp_" + name]
tool, handle, fences = Tool(), ctypes.byref(ctypes.c_uint64()), ctypes.c_bool(True)
def init():
    tool.request_tool_settings(1, ctypes.byref(fences))
    tool.init_library(0, 0, 0, None)
def kernel(label, device=0):
    tool.begin_parallel_for(label, device, handle)
    tool.end_parallel_for(0)
def memory(call, label, address, size):
    call(Space(b"Host"), label, ctypes.c_void_p(address), ctypes.c_uint64(size))
"""


def run(command, folder, **variables):
    env = {**os.environ, "OMP_NUM_THREADS": "1", "OMP_PROC_BIND": "false", **{k: str(v) for k, v in variables.items()}}
    return subprocess.run(list(map(str, command)), cwd=folder, env=env, capture_output=True, text=True)


def cli(*arguments):
    return [sys.executable, "-m", "gpuprof_nb", *arguments]


def tools(*libraries):
    return dict.fromkeys(("KOKKOS_TOOLS_LIBS", "KOKKOS_PROFILE_LIBRARY"), ";".join(map(str, libraries)))


def printed(path):
    """What printing_tool.c saw, as counts of (kind, label, bytes). Mangled names go through c++filt."""
    rows = [line.split("\t") for line in path.read_text().splitlines()]
    mangled = sorted({label for kind, label, _ in rows if kind == "kernel" and label[:1] in "NZ123456789"})
    names = subprocess.run(["c++filt", "-t"], input="\n".join(mangled), capture_output=True, text=True, check=True)
    plain = dict(zip(mangled, names.stdout.splitlines(), strict=True))
    return Counter((kind, plain.get(label, label), int(size)) for kind, label, size in rows)


def recorded(profile):
    """The same from a profile's tables."""
    events = profile.events().query("device != device and kind in ('kernel', 'fence', 'region', 'event', 'copy')")
    counts = Counter(
        (kind, "", int(size)) if kind == "copy" else (kind, label, 0)
        for kind, label, size in zip(events.kind, events.label, events.bytes, strict=True)
    )
    for block in profile.allocations().itertuples():
        if block.space[0].isupper():
            for kind in ("allocate", "free") if block.end_s == block.end_s else ("allocate",):
                counts[kind, f"{block.space}/{block.label}", block.bytes] += 1
    return counts


def in_ipython(cells, folder):
    script = f"import IPython\nshell = IPython.InteractiveShell.instance()\nfor cell in {cells!r}:\n"
    done = run([sys.executable, "-c", script + "    shell.run_cell(cell, store_history=True).raise_error()"], folder)
    assert done.returncode == 0, done.stdout + done.stderr
    return done
