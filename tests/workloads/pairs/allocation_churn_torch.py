"""A loop that empties PyTorch's cache."""

# %% setup
import torch

x = torch.randn(2048, 2048, device="cuda")

def loss(x):
    return (x @ x).softmax(-1).square().mean()  # here

# %% slow
for step in range(60):
    value = loss(x)
    torch.cuda.empty_cache()  # here

# %% fast
for step in range(60):
    value = loss(x)
