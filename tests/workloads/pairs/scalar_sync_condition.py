"""A loop that tests a GPU value at every step."""

# %% setup
import cupy as cp

x = cp.random.default_rng(0).standard_normal(2_000_000)

# %% slow
total = cp.zeros(())
for step in range(300):
    y = cp.sin(x + step)
    if y[0] > 2:  # here
        break
    total += y @ y

# %% fast
total = cp.zeros(())
for step in range(300):
    y = cp.sin(x + step)
    stop = y[0] > 2
    total += y @ y
