"""Elementwise and reduction kernels that a helper uses for the first time."""

# %% setup
import secrets

import cupy as cp

x = cp.ones(1 << 25)

def new_kernels():
    name = secrets.token_hex(6)
    scale = cp.ElementwiseKernel("T x", "T y", "y = 2 * x + 1", f"scale_{name}")
    return scale, cp.ReductionKernel("T x", "T y", "x", "a + b", "y = a", "0", f"total_{name}")

def apply(scale, total):
    return total(scale(x).reshape(4096, -1), axis=1)  # here

kernels = new_kernels()

# %% slow
kernels = new_kernels()
for step in range(50):
    sums = apply(*kernels)

# %% fast
for step in range(50):
    sums = apply(*kernels)
