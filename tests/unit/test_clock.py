"""The collector counts the processor's ticks between its readings of the system's clock."""

import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from gpuprof_nb.record.native import core


def readings(pause_s):
    found = []
    for _ in range(8):
        found += [(time.monotonic_ns(), core.now_ns(), time.monotonic_ns()) for _ in range(3000)]
        time.sleep(pause_s)
    return np.array(found).T


def test_it_rises_and_stays_within_a_microsecond_of_the_systems():
    with ThreadPoolExecutor(3) as pool:
        for before, ours, after in pool.map(readings, [0, 0.0002, 0.02]):
            assert (np.diff(ours) >= 0).all()
            assert max((before - ours).max(), (ours - after).max()) < 1000
