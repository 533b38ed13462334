"""Batches go up and results come down, all pinned: neither a round trip nor a repeated upload."""

# %% setup
import cupy as cp
import cupyx
import numpy as np

batches, results = cupyx.empty_pinned((20, 2048, 2048), np.float32), cupyx.empty_pinned((20, 2048, 2048), np.float32)
batches[...] = np.random.default_rng(0).random(batches.shape, np.float32)

# %% fast
for batch, result in zip(batches, results, strict=True):
    x = cp.asarray(batch)
    (x @ x @ x).get(out=result)
