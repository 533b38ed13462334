"""Host work that is hidden behind the GPU's."""

# %% setup
import cupy as cp

a = cp.random.default_rng(0).random((4096, 4096), dtype=cp.float32)

# %% fast
for step in range(30):
    b = a @ a
    checksum = sum(range(30_000))
