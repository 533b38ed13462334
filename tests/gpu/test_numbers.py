"""Kernels of known length, in the situations in which profilers tend to get them wrong."""

import asyncio
import math
import sys
import threading
import time

import numpy as np
import pytest

import gpuprof_nb as kp
from gpuprof_nb.record.cuda import driver
from support.programs import SPIN_SOURCE
from support.tables import line_with, only


def about(seconds):
    return pytest.approx(seconds, rel=0.03, abs=2e-4)


def test_a_kernel_that_outlives_its_cell_is_device_time_on_its_line(notebook, cp):
    notebook.run(f"import cupy as cp, numpy as np\nspin = cp.RawKernel({SPIN_SOURCE!r}, 'spin')")
    notebook.run("spin((1,), (1,), (np.int64(0),))")
    profile = notebook.profile("spin((3, 2), (32, 4, 2), (np.int64(50e6),), shared_mem=256)")
    line, totals = only(profile.lines(), line=2), profile.summary()
    assert line.device_s == about(0.05)
    assert line.host_s < 0.1 * line.device_s
    assert totals["wall_s"] >= totals["drain_s"] > 0.045
    kernel = only(profile.kernels(), name="spin", timer="cupti", count=1, grid=(3, 2, 1), block=(32, 4, 2))
    assert kernel.shared_bytes == 256
    assert kernel.registers == max(16, notebook.names["spin"].num_regs)  # a launch takes at least 16


def test_nested_regions_count_nothing_twice(spin):
    with kp.profile() as profile, kp.stage("outer"):
        spin(0.01)
        with kp.region("inner"), kp.kernel("pair"):
            spin(0.01)
            spin(0.02)
    tree = profile.tree()
    outer = only(tree, path=("outer",))
    assert outer.device_s == about(0.04)
    assert outer.event_s == pytest.approx(0.04, rel=0.2)
    assert only(tree, path=("outer", "inner")).event_s == about(0.03)
    assert only(tree, path=("outer", "inner", "pair", "spin"), count=2).device_s == about(0.03)
    assert tree.device_self_s.sum() == pytest.approx(outer.device_s)
    assert tree.host_self_s.sum() == pytest.approx(outer.host_s)
    assert profile.kernels()[["name", "count", "launches"]].values.tolist() == [["pair", 1, 2], ["spin", 1, 1]]
    assert profile.summary()["kernel_count"] == 3


@pytest.mark.parametrize("non_blocking", [True, False])
def test_overlapping_streams_stay_overlapped_and_busy_time_is_their_union(cp, spin, non_blocking):
    streams = [cp.cuda.Stream(non_blocking=non_blocking) for _ in range(2)]
    with kp.profile() as profile:
        for stream in streams:
            with kp.region("around the stream"), stream, kp.region("on it"):
                spin(0.05)
    totals = profile.summary()
    assert totals["kernel_s"] == about(0.1)
    assert 0.049 < totals["device_busy_s"] < 0.07
    assert profile.events().stream.nunique() == 2
    assert only(profile.tree(), label="on it").event_s == pytest.approx(0.1, rel=0.1)


def test_work_on_a_destroyed_stream_is_waited_for(cp, spin):
    with kp.profile() as profile, cp.cuda.Stream(non_blocking=True):
        spin(0.03)
    with kp.profile() as destroyed:
        stream = cp.cuda.Stream(non_blocking=True)
        with stream:
            spin(0.03)
        del stream
    for each in (profile, destroyed):
        assert each.summary()["kernel_s"] == about(0.03)
        assert each.summary()["wall_s"] > 0.03


def test_a_cpu_cell_gets_none_of_an_earlier_kernels_time(spin):
    spin(0.3)
    with kp.profile() as profile, kp.region("host"):
        np.ones(100).sum()
    totals = profile.summary()
    assert (totals["device_busy_s"], totals["kernel_count"], totals["drain_s"]) == (0, 0, 0)
    assert profile.warnings == []


@pytest.mark.isolated
def test_a_cpu_cell_creates_no_context_and_cupy_may_be_imported_inside_one(notebook):
    profile = notebook.profile("with kp.region('host'):\n    kp.fence()")
    assert driver.devices_in_use() == []
    assert "cupy" not in sys.modules
    assert profile.warnings == []

    profile = notebook.profile("import cupy as cp\nwith kp.region('host'):\n    kp.fence()")
    assert driver.devices_in_use() == []
    notebook.profile("pass")
    assert driver.devices_in_use() == []


@pytest.mark.isolated
def test_a_first_cell_that_imports_cupy_is_recorded_whole(notebook):
    profile = notebook.profile("import cupy as cp\nx = cp.ones(1000)\nfloat(x[0])")
    assert only(profile.lines(), line=3).kernels == 1
    assert only(profile.allocations(), space="cuda:0", bytes=8000).line == 3
    assert only(profile.copies(), line=4).bytes == 8
    assert profile.warnings == []


def capture(cp, work):
    stream = cp.cuda.Stream(non_blocking=True)
    with stream:
        stream.begin_capture()
        work()
        return stream.end_capture()


@pytest.mark.isolated
def test_a_graph_from_before_the_first_profile_counts_in_every_profile(cp, spin):
    graph = capture(cp, lambda: [spin(1e-5) for _ in range(3)])
    for _ in range(10):
        with kp.profile() as profile:
            for _ in range(7):
                graph.launch()
        assert line_with(profile, "graph.launch").kernels == profile.summary()["kernel_count"] == 21
        assert profile.warnings == []


def test_a_region_during_capture_leaves_the_graph_unchanged(cp):
    x = cp.zeros(8)
    cp.add(x, 0, out=x)

    def work():
        with kp.region("captured"), kp.kernel("k"):
            cp.add(x, 1, out=x)

    plain = capture(cp, work)
    with kp.profile() as profile:
        graph = capture(cp, work)
    assert (profile.summary()["kernel_count"], profile.warnings) == (0, [])
    assert math.isnan(only(profile.tree(), label="captured").event_s)
    assert graph.debug_dot_str().count("shape=") == plain.debug_dot_str().count("shape=") > 0
    graph.launch()
    assert x.get().tolist() == [1] * 8


@pytest.mark.isolated
@pytest.mark.parametrize("begins", ["before", "inside", "before, unseen"])
def test_a_capture_that_outlasts_the_profile_is_unharmed(cp, begins):
    x = cp.zeros(8)
    cp.add(x, 0, out=x).get()
    stream = cp.cuda.Stream(non_blocking=True)
    with stream:
        if begins != "inside":
            stream.begin_capture()
        with kp.profile():
            if begins == "inside":
                stream.begin_capture()
            if begins != "before, unseen":
                cp.add(x, 1, out=x)
        cp.add(x, 1, out=x)
        stream.end_capture().launch()
        assert x.get().tolist() == [1 if begins == "before, unseen" else 2] * 8


def test_threads_keep_their_own_regions_and_allocations(cp, spin):
    together = threading.Barrier(2)

    def work(name, count):
        with kp.region(name):
            together.wait()
            for _ in range(count):
                spin(1e-5)
                cp.empty(count, "u1")

    threads = [threading.Thread(target=work, args=each) for each in (("a", 300), ("b", 500))]
    with kp.profile() as profile:
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
    for name, count in (("a", 300), ("b", 500)):
        assert only(profile.tree(), path=(name, "spin"))["count"] == count
        # Each round also makes spin's argument, a NumPy scalar.
        assert only(profile.tree(), path=(name,)).alloc_bytes == count * (count + 8)


def test_asyncio_tasks_keep_their_own_kernels(spin):
    async def task(name, count):
        with kp.region(name):
            for _ in range(count):
                await asyncio.sleep(0)
                spin(1e-5)

    async def both():
        with kp.region("both"):
            await asyncio.gather(task("a", 30), task("b", 50))

    with kp.profile() as profile:
        asyncio.run(both())
    assert only(profile.tree(), path=("both", "a", "spin"))["count"] == 30
    assert only(profile.tree(), path=("both", "b", "spin"))["count"] == 50


def test_fifty_profiles_with_idle_gaps_are_each_exact(spin):
    for count in range(1, 51):
        time.sleep(0.02)
        with kp.profile() as profile:
            for _ in range(count):
                spin(1e-6)
        assert (profile.summary()["kernel_count"], profile.warnings) == (count, [])


def test_a_full_launch_queue_is_waiting(spin):
    with kp.profile() as profile:
        for _ in range(4000):
            spin(1e-4)
    totals = profile.summary()
    assert totals["wait_s"] + totals["drain_s"] > 0.75 * totals["kernel_s"]


def test_synchronisations_and_fences_are_waiting(cp, spin):
    with kp.profile() as profile:
        spin(0.02)
        cp.cuda.Device().synchronize()
        spin(0.03)
        kp.fence("all")
    assert line_with(profile, "synchronize").wait_s == pytest.approx(0.02, rel=0.1)
    assert line_with(profile, "kp.fence").wait_s == pytest.approx(0.03, rel=0.1)
    assert (profile.events().kind == "sync").sum() == 2


def test_without_cupti_events_time_each_statement(notebook, spin):
    notebook.names["spin"] = spin
    profile = notebook.profile("spin(0.02)\nwith kp.kernel('k'):\n    spin(0.03)", "-c minimal")
    assert only(profile.lines(), line=2).event_s == pytest.approx(0.02, rel=0.15)
    assert only(profile.lines(), line=3).event_s == pytest.approx(0.03, rel=0.05)
    assert only(profile.kernels(), name="k", timer="cuda_event").total_s == about(0.03)
    assert math.isnan(profile.summary()["kernel_s"])
    assert profile.summary()["wall_s"] > 0.05


def test_many_regions_are_all_timed_by_recycled_events(spin):
    with kp.profile("minimal") as profile:
        for _ in range(2000):
            with kp.kernel("k"):
                spin(1e-4)
    kernel = only(profile.kernels(), count=2000, timer="cuda_event")
    assert kernel.min_s > 0.99e-4
    assert kernel.total_s == pytest.approx(2000 * kernel.mean_s)
