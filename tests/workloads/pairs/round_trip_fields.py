"""Two fields go down together, and come back together."""

# %% setup
import cupy as cp

first, second = cp.random.default_rng(0).random((2, 1000, 1000))

# %% slow
u, v = first.copy(), second.copy()
for step in range(40):
    u, v = u + 0.1 * v, v - 0.1 * u
    host_u = u.get()  # here
    host_v = v.get()  # here
    host_u[0] = host_v[0] = 0
    u = cp.asarray(host_u)
    v = cp.asarray(host_v)

# %% fast
u, v = first.copy(), second.copy()
for step in range(40):
    u, v = u + 0.1 * v, v - 0.1 * u
    u[0] = v[0] = 0
