"""Frames that CuPy stages through its own buffer."""

# %% setup
import cupy as cp
import cupyx
import numpy as np

frames = np.random.default_rng(0).random((24, 2048, 1024), dtype=np.float32)
pinned = cupyx.empty_like_pinned(frames)
pinned[...] = frames
buffer = cp.empty(frames.shape[1:], cp.float32)

# %% slow
total = cp.zeros(frames.shape[1:], cp.float32)
for frame in frames:
    total += cp.asarray(frame)  # here

# %% fast
total = cp.zeros(frames.shape[1:], cp.float32)
for frame in pinned:
    buffer.set(frame)
    total += buffer
