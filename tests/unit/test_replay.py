"""Raw recordings from a real GPU, through the real decoder and analysis."""

import numpy as np
import pytest

import gpuprof_nb as kp
from gpuprof_nb.record.raw.decode import decode
from gpuprof_nb.record.raw.layout import Kind
from support.programs import COPIES, check_yax, copies_by_line
from support.recordings import NAMES, raw_recording, replay
from support.tables import only

# Kernels by line. tests/gpu checks the same cells against torch.profiler.
KERNELS = {
    "healthy_fast": {3: 50, 4: 2},
    "lanczos_slow": {4: 400, 5: 800, 6: 800, 7: 800, 8: 200},
    "launch_bound_slow": {3: 4000},
    "pageable_slow": {3: 20},
    "ping_pong_slow": {2: 1, 4: 200},
}


@pytest.mark.parametrize(("workload", "cell"), COPIES)
def test_copies_are_on_their_lines(workload, cell):
    assert copies_by_line(replay(f"{workload}_{cell}")) == COPIES[workload, cell]


@pytest.mark.parametrize("name", KERNELS)
def test_kernels_are_on_their_lines(name):
    lines = replay(name).lines().query("kernels > 0")
    assert dict(zip(lines.line, lines.kernels, strict=True)) == KERNELS[name]


def test_yax():
    check_yax(replay("yax"), "cuda:0", "cupti")


def test_the_last_line_of_healthy_code_waits():
    profile = replay("healthy_fast")
    totals = profile.summary()
    assert only(profile.lines(), line=4).wait_s > 0.9 * totals["kernel_s"]
    assert totals["transfer_s"] + totals["transfer_host_s"] < 0.01 * totals["wait_s"]


@pytest.mark.parametrize("name", NAMES)
def test_the_tables_agree_with_each_other_and_with_the_raw_records(name):
    profile, kernels = replay(name), raw_recording(name).of_kind(Kind.KERNEL)
    totals, lines, copies = profile.summary(), profile.lines(), profile.copies()
    assert (profile.warnings, totals["dropped"]) == ([], 0)
    assert totals["kernel_count"] == len(kernels) == profile.kernels().launches.sum() == lines.kernels.sum()
    assert totals["kernel_s"] == pytest.approx((kernels["end_ns"] - kernels["start_ns"]).sum() * 1e-9)
    assert profile.kernels().total_s.sum() == pytest.approx(totals["kernel_s"])
    on_gpu = profile.events().dropna(subset="device")
    for table in (lines.device_s, profile.tree().device_self_s, profile.tree("calls").device_self_s):
        assert table.sum() == pytest.approx((on_gpu.end_s - on_gpu.start_s).sum())
    transfers = copies[copies.direction.isin(["h2d", "d2h"])]
    assert transfers.host_s.sum() == pytest.approx(totals["transfer_host_s"])
    assert transfers.device_s.sum() == pytest.approx(totals["transfer_s"])
    assert lines.wait_s.sum() == pytest.approx(totals["wait_s"])
    assert (lines.host_s >= lines.wait_s).all()
    assert lines.host_s.sum() <= totals["wall_s"] >= totals["device_busy_s"]
    assert all(totals["reserved_bytes"][space] >= peak for space, peak in totals["peak_bytes"].items())


def test_work_moved_to_a_second_device_is_reported_with_the_first():
    raw = raw_recording("launch_bound_slow")
    kernels = np.flatnonzero(raw.records["kind"] == Kind.KERNEL)
    raw.records["unit"][kernels[::4]] = 1
    profile = kp.Profile(decode(raw))
    assert profile.events().query("kind == 'kernel'").device.value_counts().to_dict() == {0: 3000, 1: 1000}
    assert profile.summary()["kernel_s"] == replay("launch_bound_slow").summary()["kernel_s"]
