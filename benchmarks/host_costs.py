"""What recording costs a program that needs no GPU."""

import os
import subprocess
import sys
import time
from contextlib import nullcontext
from importlib import import_module
from importlib.util import find_spec

import numpy as np
from harness import at_most, beside, on_core, present_core, print_table, processes, seconds_each, spread, take_turns

import gpuprof_nb as kp

PEERS = ("pyinstrument", "memray")
# Where the cost of an array goes.
PARTS = {"-host_memory": "without `host_memory`", "-lines": "without `lines`: its records, but no stack or sampler"}


def null_contexts(count):
    for _ in range(count):
        with nullcontext():
            pass


def regions(count):
    for _ in range(count):
        with kp.region("r"):
            pass


def python_loop(count):
    def square(number):
        return number * number

    total = 0
    for number in range(count):
        total += square(number) % 7


def tiny_arrays(count):
    a = np.ones(16)
    for _ in range(count):
        a + a


LOOPS = {"nullcontext": null_contexts, "kp.region": regions, "Python loop": python_loop, "NumPy a + a": tiny_arrays}


def recording(profiler):
    if profiler == "pyinstrument":
        return import_module(profiler).Profiler()
    if profiler == "memray":
        memray = import_module(profiler)
        return memray.Tracker(destination=memray.FileDestination(os.devnull, overwrite=True, compress_on_exit=False))
    return nullcontext() if profiler == "none" else kp.profile(profiler)


def timed_ns(loop, count, core):
    with on_core(core):
        return seconds_each(loop, count) * 1e9


def unprofiled_ns(loop, count, core):
    """The first pass after a profile finds the caches cold, which would flatter the profiler."""
    timed_ns(loop, count, core)
    return timed_ns(loop, count, core)


def nanoseconds(profiler):
    found = {}
    for name, loop in LOOPS.items():
        # Short, and one straight after the other, as a shared machine's speed changes within a tenth of a second.
        count = 100_000 if loop is python_loop else 20_000
        core = present_core()
        found[f"{name}, before"] = unprofiled_ns(loop, count, core)
        with recording(profiler):
            found[name] = timed_ns(loop, count, core)
    return found


def late_in_a_cell(_):
    """Percent slower, once the sampler has reached its lowest rate."""
    with kp.profile():
        python_loop(7_000_000)
        core = present_core()
        profiled_ns = timed_ns(python_loop, 100_000, core)
    return {"": 100 * (profiled_ns / unprofiled_ns(python_loop, 100_000, core) - 1)}


def worst_share_error(_):
    """In points, against the clock, for lines that take about 10, 30 and 60% of 0.1 s."""
    times = [time.perf_counter()] * 4
    with kp.profile() as profile:
        times[0] = time.perf_counter()
        times[1] = python_loop(100_000) or time.perf_counter()
        times[2] = python_loop(300_000) or time.perf_counter()
        times[3] = python_loop(600_000) or time.perf_counter()
    lines = profile.lines(inclusive=True)
    reported = lines.host_s[lines.source.str.contains("python_loop(", regex=False)].to_numpy()
    return {"": 100 * abs(reported / profile.summary()["wall_s"] - np.diff(times) / (times[3] - times[0])).max()}


def load_seconds(statement):
    """In a new interpreter, as this module has imported NumPy. A kernel has IPython's own modules already."""
    code = (
        "import time, ipykernel.zmqshell, IPython\nshell = IPython.InteractiveShell.instance()\n"
        f"began = time.perf_counter()\n{statement}\nprint(time.perf_counter() - began)"
    )
    return float(subprocess.run([sys.executable, "-c", code], capture_output=True, check=True).stdout)


def measure(rounds):
    peers = [name for name in PEERS if find_spec(name)]
    with processes(["none", "wall_clock", "default", *PARTS, *peers]) as pools:
        took = take_turns(pools, nanoseconds, 6 * rounds)
        late = take_turns({"": pools["default"]}, late_in_a_cell, 3 * rounds, warm_up=0)["", ""]
        errors = take_turns({"": pools["default"]}, worst_share_error, rounds)["", ""]
    statements = "shell.run_line_magic('load_ext', 'gpuprof_nb')", "import bokeh.plotting"
    ours, bokeh = np.array([[load_seconds(each) for each in statements] for _ in range(min(rounds, 5))]).T

    def slower(profiler, loop):
        return 100 * (took[profiler, loop] / took[profiler, f"{loop}, before"] - 1)

    def against_peers(loop):
        return [beside(f"… under {name}", slower(name, loop), 1) for name in peers]

    def region_ratio(profiler):
        return took[profiler, "kp.region"] / took[profiler, "nullcontext"]

    rows = [
        at_most("`kp.region` over `nullcontext`, host timing only", 1.5, region_ratio("wall_clock")),
        beside("… under the defaults, before any use of a GPU", region_ratio("default")),
        at_most("… when not recording", 1, region_ratio("none")),
        at_most("A pure Python loop under the defaults, % slower", 3, slower("default", "Python loop"), 1),
        at_most("… after a cell's first half second", 3, late, 1),
        *against_peers("Python loop"),
        beside("… under no profiler: the noise", slower("none", "Python loop"), 1),
        at_most("Lines that take 10, 30 and 60%: the worst error in points", 5, errors, 1),
        at_most("Tiny NumPy arrays under the defaults, % slower", 25, slower("default", "NumPy a + a"), 1),
        *(beside(f"… {what}", slower(name, "NumPy a + a"), 1) for name, what in PARTS.items()),
        *against_peers("NumPy a + a"),
        at_most("`%load_ext gpuprof_nb` over `import bokeh.plotting`", 0.2, ours / bokeh),
    ]
    print_table(["On any machine", "Target", "Measured", "Met"], rows)
    print_table(
        ["Nanoseconds per iteration", *LOOPS],
        [(name, *(spread(took[name, loop], 0) for loop in LOOPS)) for name in ("none", "wall_clock", "default")],
    )
    if missing := [name for name in PEERS if name not in peers]:
        print(f"\nNot installed: {', '.join(missing)}.")
