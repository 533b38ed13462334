"""A device's roofline ceilings: measured once, by ceiling_probe.py in a process of its own, and then cached."""

import fcntl
import json
import math
import os
import platform
import re
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryFile
from typing import TextIO

from gpuprof_nb.errors import ProfileError
from gpuprof_nb.model.files import replacing

NAMES = ("float32", "float64", "bytes")
"""Flops a second in each precision, and bytes a second."""
_LONGEST_S = 60
# The probe must not be recorded itself, nor take single precision for TF32.
_NOT_INHERITED = ("KPROFILE_", "CUDA_INJECTION", "NVTX_INJECTION", "CUPY_TF32", "TORCH_ALLOW_TF32")


def cache_file() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "kprofile", "ceilings.json")


def cpu_name() -> str:
    """With what limits its threads, as the ceilings depend on that."""
    model = None
    with suppress(OSError):
        model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    limits = [f"{name}={value}" for name, value in sorted(os.environ.items()) if name.endswith("_NUM_THREADS")]
    return ", ".join([model[1] if model else platform.machine(), f"{len(os.sched_getaffinity(0))} cores", *limits])


def ceilings(name: str, device: int | None, is_interrupted: Callable[[], bool]) -> dict[str, float]:
    """`device` is None for the CPU."""
    if name in (known := _cached()):
        return known[name]
    with _one_at_a_time(is_interrupted):
        known = _cached()
        if name not in known:
            known[name] = _measure(device, is_interrupted)
            with suppress(ProfileError), replacing(cache_file()) as file:
                file.write(json.dumps(known, indent=1).encode())
    return known[name]


@contextmanager
def _one_at_a_time(is_interrupted: Callable[[], bool]) -> Iterator[None]:
    """Ranks that measured at the same time would each get a part of the machine."""
    with ExitStack() as held:
        with suppress(OSError):
            cache_file().parent.mkdir(parents=True, exist_ok=True)
            lock = held.enter_context(cache_file().with_suffix(".lock").open("w"))
            _wait(lambda: _took(lock), is_interrupted, "another process has been measuring them for too long")
        yield


def _wait(is_done: Callable[[], bool], is_interrupted: Callable[[], bool], too_long: str) -> None:
    deadline = time.monotonic() + _LONGEST_S
    while not is_done():
        if is_interrupted() or time.monotonic() > deadline:
            raise ProfileError("it was interrupted" if is_interrupted() else too_long)
        time.sleep(0.05)


def _took(lock: TextIO) -> bool:
    with suppress(BlockingIOError):
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        return True
    return False


def _cached() -> dict[str, dict[str, float]]:
    """What is damaged is measured again."""
    try:
        stored = json.loads(cache_file().read_bytes())
        found = {name: {each: float(values[each]) for each in NAMES} for name, values in stored.items()}
    except (OSError, ValueError, TypeError, KeyError, AttributeError, RecursionError, OverflowError):
        return {}
    return {name: values for name, values in found.items() if all(0 < each < math.inf for each in values.values())}


def _measure(device: int | None, is_interrupted: Callable[[], bool]) -> dict[str, float]:
    env = {name: value for name, value in os.environ.items() if not name.startswith(_NOT_INHERITED)}
    env["PYTHONPATH"] = os.pathsep.join(each for each in sys.path if isinstance(each, str) and each)
    command = [sys.executable, "-P", str(Path(__file__).with_name("ceiling_probe.py"))]
    command += [] if device is None else [str(device)]
    with TemporaryFile("w+") as printed, TemporaryFile("w+", errors="replace") as errors:
        with subprocess.Popen(command, env=env, stdin=subprocess.DEVNULL, stdout=printed, stderr=errors) as probe:
            try:
                _wait(lambda: probe.poll() is not None, is_interrupted, f"it took over {_LONGEST_S} s")
            finally:
                probe.kill()
        printed.seek(0)
        errors.seek(0)
        if probe.returncode:
            raise ProfileError((errors.read().strip().splitlines() or [f"exit status {probe.returncode}"])[-1])
        return dict(zip(NAMES, map(float, printed.read().split()[-len(NAMES) :]), strict=True))
