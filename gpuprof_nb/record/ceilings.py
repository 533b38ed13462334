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
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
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


def ceilings(name: str, device: int | None) -> dict[str, float]:
    """`device` is None for the CPU."""
    if name in (known := _cached()):
        return known[name]
    with _one_at_a_time():
        known = _cached()
        if name not in known:
            known[name] = _measure(device)
            with suppress(ProfileError), replacing(cache_file()) as file:
                file.write(json.dumps(known, indent=1).encode())
    return known[name]


@contextmanager
def _one_at_a_time() -> Iterator[None]:
    """Ranks that measured at the same time would each get a part of the machine."""
    with ExitStack() as held:
        with suppress(OSError):
            cache_file().parent.mkdir(parents=True, exist_ok=True)
            lock, deadline = (
                held.enter_context(cache_file().with_suffix(".lock").open("w")),
                time.monotonic() + _LONGEST_S,
            )
            while not _took(lock):
                if time.monotonic() > deadline:
                    raise ProfileError("another process has been measuring them for too long")
                time.sleep(0.1)
        yield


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


def _measure(device: int | None) -> dict[str, float]:
    env = {name: value for name, value in os.environ.items() if not name.startswith(_NOT_INHERITED)}
    env["PYTHONPATH"] = os.pathsep.join(each for each in sys.path if isinstance(each, str) and each)
    command = [sys.executable, "-P", str(Path(__file__).with_name("ceiling_probe.py"))]
    command += [] if device is None else [str(device)]
    try:
        done = subprocess.run(
            command, env=env, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=_LONGEST_S
        )
    except subprocess.TimeoutExpired:
        raise ProfileError(f"it took over {_LONGEST_S} s") from None
    if done.returncode:
        raise ProfileError((done.stderr.strip().splitlines() or [f"exit status {done.returncode}"])[-1])
    return dict(zip(NAMES, map(float, done.stdout.split()[-len(NAMES) :]), strict=True))
