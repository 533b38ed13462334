"""The state lives on the host, and visits the GPU for each step."""

# %% setup
import cupy as cp
import numpy as np

initial = np.random.default_rng(0).random((1024, 1024))

def step_on_gpu(u):
    return cp.fft.irfft2(cp.fft.rfft2(u) * 0.99)

# %% slow
state = initial
for step in range(40):
    state = step_on_gpu(cp.asarray(state)).get()  # here
    state *= 1.01

# %% fast
state = cp.asarray(initial)
for step in range(40):
    state = step_on_gpu(state)
    state *= 1.01
state = state.get()
