"""A loop that empties CuPy's pool to save memory."""

# %% setup
import cupy as cp

x = cp.random.default_rng(0).random(20_000_000)
pool = cp.get_default_memory_pool()

# %% slow
for step in range(40):
    total = cp.exp(x) @ x  # here
    pool.free_all_blocks()  # here

# %% fast
for step in range(40):
    total = cp.exp(x) @ x
