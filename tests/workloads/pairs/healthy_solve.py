"""A whole job: make data on the host, upload it once, compute, and download once."""

# %% setup
import cupy as cp
import numpy as np

# %% fast
a = cp.asarray(np.random.default_rng(0).random((1024, 4096), np.float32))
gram = a.T @ a
for step in range(40):
    gram = gram @ gram
    gram /= cp.abs(gram).max()
result = gram[:256].get()
