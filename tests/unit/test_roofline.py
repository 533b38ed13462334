"""The roofline on the CPU, and the cache of ceilings."""

import json
import time

import numpy as np
import pytest

import gpuprof_nb as kp
from gpuprof_nb.analysis.roofline import roofline
from gpuprof_nb.record import ceilings
from gpuprof_nb.record.native import core
from support.tables import only

KNOWN = {"float32": 2e10, "float64": 1e10, "bytes": 1e9}


@pytest.fixture
def probes(tmp_path, monkeypatch):
    """For each measurement of the ceilings, whether a recording was running."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    made = []
    monkeypatch.setattr(ceilings, "_measure", lambda *_: made.append(bool(core.recording())) or KNOWN)
    return made


def declared():
    with kp.profile("roofline") as profile:
        for label, work in {
            "double": {"flops": 1e8, "bytes": 1e3},
            "single": {"flops": 1e8, "bytes": 1e3, "dtype": np.float32},
            "stream": {"flops": 1e3, "bytes": 2e7},
            "half": {"flops": 1e8, "bytes": 1e3, "dtype": "f2"},
        }.items():
            with kp.kernel(label, **work):
                time.sleep(0.02)
        with kp.region("outer"):
            kp.log_flops(1e6)
            with kp.region("inner"):
                kp.log_flops(3e8)
                time.sleep(0.05)
    return profile


def test_shares_are_the_least_time_over_the_time_taken(probes, tmp_path):
    declared().save(tmp_path / "saved.kprof")
    profile = kp.load(tmp_path / "saved.kprof")
    kernels, table = profile.kernels().set_index("name"), roofline(profile._events)
    least_s = (kernels.roofline_share * kernels.total_s).to_dict()
    assert least_s == pytest.approx({"double": 0.01, "single": 0.005, "stream": 0.02, "half": np.nan}, nan_ok=True)
    assert dict(zip(table.label, table.limit, strict=True)) == {
        **dict.fromkeys(("double", "single", "outer", "inner"), "compute"),
        **{"stream": "memory", "half": ""},
    }
    outer = only(profile.tree(), label="outer")
    assert only(table, label="outer")[["flops", "time_s"]].tolist() == pytest.approx([3.01e8, outer.host_s])
    assert "cpu reached 20.0 Gflop/s in float32" in profile.text()


def test_ceilings_are_measured_once_and_never_inside_a_recording(probes):
    declared()
    declared()
    assert probes == [False]


@pytest.mark.parametrize("damage", [b"", b"[1]", b"\xff", b'{"%s": {"bytes": 1}}', b'{"%s": null}'])
def test_a_damaged_cache_is_measured_again(probes, damage):
    ceilings.cache_file().parent.mkdir()
    ceilings.cache_file().write_bytes(damage.replace(b"%s", ceilings.cpu_name().encode()))
    assert declared().warnings == []
    assert json.loads(ceilings.cache_file().read_text()) == {ceilings.cpu_name(): KNOWN}


def test_with_nothing_declared_nothing_is_measured(probes):
    with kp.profile("roofline") as profile, kp.kernel("bare"):
        pass
    assert (probes, "Declare work with" in profile.warnings[0]) == ([], True)


def test_a_probe_that_fails_costs_only_the_roofline(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr("sys.executable", "false")
    profile = declared()
    assert ["could not measure the ceilings" in each for each in profile.warnings] == [True]
    assert len(profile.kernels()) == 4


def test_an_interrupt_ends_the_probe_and_keeps_the_profile(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    (probe := tmp_path / "probe").write_text("#!/bin/sh\nkill -INT $PPID\nexec sleep 50\n")
    probe.chmod(0o700)
    monkeypatch.setattr("sys.executable", str(probe))
    with pytest.raises(KeyboardInterrupt):
        declared()
    assert kp.last().warnings[-1].endswith("it was interrupted.")
    assert len(kp.last().kernels()) == 4


def test_the_real_probe(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    [measured] = declared()._trace.info.ceilings.values()
    assert all(1e8 < measured[name] < 1e15 for name in ceilings.NAMES)
