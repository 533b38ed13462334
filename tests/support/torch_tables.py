"""Compares a profile with the table that torch.profiler made of the same run."""

import pytest

from support.tables import only


def check_against_torch(profile, table):
    """Its rows are a name, a count, microseconds on the GPU without children's, and a device type."""
    on_gpu = {name: (count, took * 1e-6) for name, count, took, device in table if device.endswith("CUDA")}
    kernels, tree = profile.kernels(), profile.tree()
    regions = set(tree.label[tree.depth == 0])
    wanted = {name: each for name, each in on_gpu.items() if not name.startswith("Mem") and name not in regions}
    assert wanted
    assert set(kernels.full_name) == set(wanted)
    for name, (count, total_s) in wanted.items():
        assert only(kernels, full_name=name, count=count).total_s == pytest.approx(total_s, rel=1e-6)
    copied_s = sum(total_s for name, (_, total_s) in on_gpu.items() if name.startswith("Memcpy"))
    assert profile.copies().device_s.sum() == pytest.approx(copied_s, rel=1e-6)

    leaves = tree[tree.kind.isin(["kernel", "copy"]) & (tree.depth > 0)]
    launched_s = leaves.groupby([path[-2] for path in leaves.path]).device_s.sum()
    for name, count, took, _ in (row for row in table if row[0].startswith("aten::")):
        assert tree["count"][tree.label == name].sum() == count, name
        assert launched_s.get(name, 0) == pytest.approx(took * 1e-6, rel=1e-6), name
