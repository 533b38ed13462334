"""Long kernels, so that a test at every step costs nothing to speak of."""

# %% setup
import cupy as cp

a = cp.random.default_rng(0).random((8192, 8192), dtype=cp.float32)

# %% fast
for step in range(6):
    b = a @ a
    if b[0, 0] < 0:
        break
