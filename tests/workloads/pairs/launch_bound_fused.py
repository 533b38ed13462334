"""A chain of operations on a small array; the fix is one kernel for them."""

# %% setup
import cupy as cp

start = cp.linspace(0, 1, 5000)

@cp.fuse()
def fused(x):
    return 0.5 * cp.sin(x) + 0.25 * cp.cos(x) * x - 0.1 * x * x

# %% slow
x = start
for step in range(600):
    x = 0.5 * cp.sin(x) + 0.25 * cp.cos(x) * x - 0.1 * x * x  # here

# %% fast
x = start
for step in range(600):
    x = fused(x)
