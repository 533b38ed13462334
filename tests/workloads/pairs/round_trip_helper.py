"""A smoother whose limiter, in a helper, runs in NumPy."""

# %% setup
import cupy as cp
import numpy as np

field = cp.random.default_rng(0).random((512, 512), dtype=cp.float32)

def limit_on_host(u):
    host = cp.asnumpy(u)  # here
    limited = np.clip(host, 0.1, 0.9)
    return cp.asarray(limited)

# %% slow
u = field
for step in range(150):
    u = 0.5 * (u + cp.roll(u, 1, axis=0))
    u = limit_on_host(u)

# %% fast
u = field
for step in range(150):
    u = 0.5 * (u + cp.roll(u, 1, axis=0))
    u = cp.clip(u, 0.1, 0.9)
