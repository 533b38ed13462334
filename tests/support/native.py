"""Builds the small C libraries beside this file."""

import os
import subprocess
import sys
from pathlib import Path


def build(name, folder):
    library, source = folder / f"{name}.so", Path(__file__).with_name(f"{name}.c")
    subprocess.run([os.environ.get("CC", "cc"), "-shared", "-fPIC", "-o", library, source], check=True)
    return library


def ranges_heard(code, folder):
    """What an NVTX tool is told while this Python code runs."""
    env = {**os.environ, "NVTX_INJECTION64_PATH": str(build("nvtx_listener", folder))}
    done = subprocess.run([sys.executable, "-c", code], env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines()
