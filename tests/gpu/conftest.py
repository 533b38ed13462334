import gc

import numpy as np
import pytest

from support.programs import SPIN_SOURCE


@pytest.fixture
def cp():
    import cupy

    cupy.ones(1).sum().get()
    gc.collect()
    yield cupy
    gc.collect()


@pytest.fixture
def torch():
    module = pytest.importorskip("torch")
    (module.ones(1, device="cuda") + 1).item()
    return module


@pytest.fixture
def spin(cp):
    """Launches one kernel that runs for the given seconds."""
    kernel = cp.RawKernel(SPIN_SOURCE, "spin")
    kernel((1,), (1,), (np.int64(0),))
    cp.cuda.Device().synchronize()
    return lambda seconds: kernel((1,), (1,), (np.int64(seconds * 1e9),))
