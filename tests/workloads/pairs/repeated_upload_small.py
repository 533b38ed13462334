"""Three coefficients, made into an array at every step."""

# %% setup
import cupy as cp

x = cp.random.default_rng(0).random((3, 1000))

# %% slow
for step in range(2000):
    y = cp.array([[0.25], [0.5], [0.25]]) * x  # here

# %% fast
weights = cp.array([[0.25], [0.5], [0.25]])
for step in range(2000):
    y = weights * x
