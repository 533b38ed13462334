"""A trace that torch.profiler makes now, against its own table."""

import pytest

import gpuprof_nb as kp
from support.torch_tables import check_against_torch

STEPS = 200


@pytest.mark.isolated  # torch.profiler keeps CUPTI
@pytest.mark.parametrize(("name", "detailed"), [("plain.json", False), ("stacks.json.gz", True)])
def test_a_fresh_trace_gives_torchs_totals_and_our_findings(torch, tmp_path, name, detailed):
    matrix, vector = torch.rand(1024, 1024, device="cuda"), torch.rand(1024, device="cuda")

    def step():
        with torch.profiler.record_function("step"):
            product = matrix @ vector
            return product / product.norm().item()

    step()
    activities = [torch.profiler.ProfilerActivity.CPU, torch.profiler.ProfilerActivity.CUDA]
    with torch.profiler.profile(activities=activities, with_stack=detailed, profile_memory=detailed) as theirs:
        for _ in range(STEPS):
            vector = step()
    theirs.export_chrome_trace(str(tmp_path / name))

    ours = kp.load(tmp_path / name)
    table = [
        (each.key, each.count, each.self_device_time_total, str(each.device_type)) for each in theirs.key_averages()
    ]
    check_against_torch(ours, table)
    assert ours.summary()["d2h_bytes"] == 4 * STEPS
    assert "scalar_sync" in set(ours.findings().rule)
    assert [each.rpartition("/")[2] for each in ours.lines().query("kernels > 0").file] == [
        "test_torch_trace.py"
    ] * detailed
