"""Temporaries that come straight from the driver."""

# %% setup
import cupy as cp

x = cp.random.default_rng(0).random(2_000_000)

# %% slow
with cp.cuda.using_allocator(cp.cuda.memory._malloc):
    for step in range(100):
        y = 2 * x + 1  # here

# %% fast
for step in range(100):
    y = 2 * x + 1
