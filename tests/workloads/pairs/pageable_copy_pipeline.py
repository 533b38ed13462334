"""Batches go up and results come down, in ordinary memory. It is no round trip."""

# %% setup
import cupy as cp
import cupyx
import numpy as np

batches = np.random.default_rng(0).random((16, 2048, 2048), np.float32)
results = np.ones_like(batches)
pinned_batches, pinned_results = cupyx.empty_like_pinned(batches), cupyx.empty_like_pinned(batches)
pinned_batches[...] = batches

# %% slow
for batch, result in zip(batches, results, strict=True):
    x = cp.asarray(batch)  # here
    (x @ x).get(out=result)  # here

# %% fast
for batch, result in zip(pinned_batches, pinned_results, strict=True):
    x = cp.asarray(batch)
    (x @ x).get(out=result)
