"""Signals reach the user's code, wherever they find the profiler, and leave nothing claimed."""

import ctypes
import operator
import signal
from collections import deque
from functools import partial

import pytest

import gpuprof_nb as kp
from gpuprof_nb.record import registry
from gpuprof_nb.record.components.host_memory import HostMemory

# Leaves the signal pending: Python does not look for one after an item is stored.
PENDING = "type('Late', (), {'__setitem__': ctypes.pythonapi.PyErr_SetInterrupt})()[0] = 0"


@pytest.fixture(autouse=True)
def _python_handles_interrupts():
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    assert signal.signal(signal.SIGINT, before) is signal.default_int_handler
    with kp.profile() as later:
        pass
    assert later.warnings == []


def test_an_interrupt_in_a_blocks_last_statement(notebook):
    notebook.names["ctypes"] = ctypes
    for first_line in ("%%kprofile -q -n cut\nif True:", "with kp.profile(name='cut'):"):
        result = notebook.attempt(f"{first_line}\n    {PENDING}")
        assert (type(result.error_in_exec), kp.last().name) == (KeyboardInterrupt, "cut")
        with kp.profile():
            pass


@pytest.mark.parametrize("step", ["start", "drain", "stop"])
def test_an_interrupt_while_a_component_starts_or_stops(monkeypatch, step):
    works = getattr(HostMemory, step)
    with monkeypatch.context() as patched:
        patched.setattr(HostMemory, step, lambda self: (signal.raise_signal(signal.SIGINT), works(self)))
        with pytest.raises(KeyboardInterrupt), kp.profile(name=step):
            pass
    assert (kp.last().name, kp.last().warnings) == (step, [])


def test_a_signal_handlers_exception_is_not_swallowed_by_a_hook(monkeypatch):
    def time_out(*_):
        raise TimeoutError

    monkeypatch.setattr(registry, "COMPONENTS", dict(registry.COMPONENTS))
    monkeypatch.setattr(registry, "PRESETS", dict(registry.PRESETS))
    kp.register(type("Idle", (kp.Component,), {"name": "idle"}))
    before = signal.signal(signal.SIGUSR1, time_out)
    steps = [partial(ctypes.pythonapi.PyErr_SetInterruptEx, signal.SIGUSR1), partial(kp.push_region, "r")]
    try:
        with kp.profile("idle") as profile, pytest.raises(TimeoutError):
            deque(map(operator.call, steps))
    finally:
        signal.signal(signal.SIGUSR1, before)
    assert profile.warnings == []
