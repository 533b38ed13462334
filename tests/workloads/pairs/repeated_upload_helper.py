"""A filter whose helper uploads its window at every call."""

# %% setup
import cupy as cp
import numpy as np

window = np.hanning(2_000_000)
signal = cp.random.default_rng(0).random(2_000_000)

def taper(x, w):
    return x * cp.asarray(w)  # here

# %% slow
for frame in range(60):
    spectrum = cp.fft.rfft(taper(signal, window))

# %% fast
on_gpu = cp.asarray(window)
for frame in range(60):
    spectrum = cp.fft.rfft(taper(signal, on_gpu))
