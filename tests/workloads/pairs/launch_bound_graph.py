"""A time loop on a small grid, in a helper; the fix is a graph."""

# %% setup
import cupy as cp

u = cp.random.default_rng(0).random(20_000)
scratch = cp.empty_like(u)

def advance(steps):
    for step in range(steps):
        cp.add(cp.cos(u, out=scratch), u, out=u)  # here

stream = cp.cuda.Stream()
advance(1)
with stream:
    stream.begin_capture()
    advance(2000)
    graph = stream.end_capture()

# %% slow
advance(2000)

# %% fast
graph.launch()
