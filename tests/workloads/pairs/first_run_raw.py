"""A kernel that was never compiled before, and the same again."""

# %% setup
import secrets

import cupy as cp

x = cp.zeros(1 << 24, cp.float32)

def new_kernel():
    name = f"wave_{secrets.token_hex(6)}"
    body = "int i = blockIdx.x * 256 + threadIdx.x; x[i] = sinf(x[i]) + 1;"
    return cp.RawKernel(f'extern "C" __global__ void {name}(float* x) {{ {body} }}', name)

wave = new_kernel()

# %% slow
wave = new_kernel()
for step in range(200):
    wave((1 << 16,), (256,), (x,))  # here

# %% fast
for step in range(200):
    wave((1 << 16,), (256,), (x,))
