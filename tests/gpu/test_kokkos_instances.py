"""The tool's interface is called as Kokkos would, since no installed Kokkos program has two CUDA instances."""

import ctypes

import pytest

import gpuprof_nb as kp

CUDA = 2 << 24


@pytest.mark.isolated
def test_two_execution_instances_get_no_fence_and_keep_their_overlap(cp, spin):
    kp.enable_kokkos()
    tool, handle, fences = ctypes.CDLL(kp.kokkos_library()), ctypes.c_uint64(), ctypes.c_bool(True)
    streams = [cp.cuda.Stream(non_blocking=True) for _ in range(2)]
    tool.kokkosp_request_tool_settings(1, ctypes.byref(fences))
    tool.kokkosp_init_library(0, 0, 0, None)
    with kp.profile() as profile:
        for instance, stream in enumerate(streams, 1):
            tool.kokkosp_begin_parallel_for(b"k", CUDA | instance, ctypes.byref(handle))
            with stream:
                spin(0.05)
            tool.kokkosp_end_parallel_for(handle)
    assert not fences.value
    assert profile.kernels()[["name", "count", "timer"]].values.tolist() == [["k", 2, "cupti"]]
    assert profile.summary()["device_busy_s"] < 0.6 * profile.summary()["kernel_s"]
