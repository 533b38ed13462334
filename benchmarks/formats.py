"""Export and load of a million events against a tenth as many, on synthetic traces. It needs no GPU.

PYTHONPATH=tests python benchmarks/formats.py [FORMAT...]

An event is a kernel, a call, a region or an allocation. Each step runs in a process of its own, after a small one of
its kind has done the imports. Time is CPU time, a child's included; memory is the rise in the peak resident size.
"""

import multiprocessing
import os
import re
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import gpuprof_nb as kp
from support.synthetic import synthetic

SIZES = (100_000, 1_000_000)
EVENTS_A_LAUNCH = 3.1
FORMATS = ("chrome", "otf2", "cubex", "timemory", "folded", "csv")
# The others hold only a tree, which here is as small for either size.
READ_BACK = ("chrome", "otf2")
MOST_RATIO = 13
LEAST_BYTES = 8e6  # a smaller rise is the allocator's noise


def cpu_s():
    return time.process_time() + sum(os.times()[2:4])


def peak_bytes():
    return int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) * 1024


def measure(step, format, events, folder):
    warm, path, launches = folder / f"warm-{format}", folder / f"{events}-{format}", round(events / EVENTS_A_LAUNCH)
    synthetic(10).export(warm, format)
    if step == "load":
        kp.load(warm)
    profile = synthetic(launches) if step == "export" else None
    Path("/proc/self/clear_refs").write_text("5")  # forgets the peak so far
    before_s, before_bytes = cpu_s(), peak_bytes()
    loaded = profile.export(path, format) if profile else kp.load(path)
    cost = cpu_s() - before_s, peak_bytes() - before_bytes
    assert profile or loaded.summary()["kernel_count"] == launches
    return cost


def alone(*arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(measure, *arguments).result()


if __name__ == "__main__":
    ratios = []
    print(f"{'':<16}{SIZES[0]:>19,}{SIZES[1]:>19,}   time  memory")
    with tempfile.TemporaryDirectory() as folder:
        for format in sys.argv[1:] or FORMATS:
            for step in ("export", "load")[: 1 + (format in READ_BACK)]:
                small, large = (alone(step, format, each, Path(folder)) for each in SIZES)
                ratios += [large[0] / small[0], large[1] / max(small[1], LEAST_BYTES)]
                costs = "".join(f"{seconds:>9.2f} s{size / 1e6:>5.0f} MB" for seconds, size in (small, large))
                print(f"{step + ' ' + format:<16}{costs}{ratios[-2]:>6.1f}×{ratios[-1]:>7.1f}×", flush=True)
    sys.exit(
        None if max(ratios) <= MOST_RATIO else f"Missed: ten times the events may cost {MOST_RATIO} times as much."
    )
