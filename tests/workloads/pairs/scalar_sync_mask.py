"""A boolean mask, whose size CuPy downloads."""

# %% setup
import cupy as cp

x = cp.random.default_rng(0).standard_normal(3_000_000)
zeros = cp.zeros_like(x)

# %% slow
for step in range(200):
    y = cp.sin(x + step)
    positive = y[y > 0]  # here
    total = positive @ positive

# %% fast
for step in range(200):
    y = cp.sin(x + step)
    positive = cp.where(y > 0, y, zeros)
    total = positive @ positive
