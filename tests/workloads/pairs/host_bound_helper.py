"""Noise that a helper draws in NumPy."""

# %% setup
import cupy as cp
import numpy as np

host_rng, gpu_rng = np.random.default_rng(0), cp.random.default_rng(0)
a = cp.random.default_rng(0).random((1024, 1024), dtype=cp.float32)

def noise_level(rng):
    draws = rng.standard_normal(400_000)  # here
    return draws.std()

# %% slow
for step in range(40):
    level = noise_level(host_rng)
    b = (a @ a) * level

# %% fast
for step in range(40):
    level = noise_level(gpu_rng)
    b = (a @ a) * level
