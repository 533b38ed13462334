"""Small matrix products, one at a time."""

# %% setup
import torch

left = torch.randn(1500, 16, 16, device="cuda")
right = torch.randn(1500, 16, 16, device="cuda")

# %% slow
products = []
for a, b in zip(left, right, strict=True):
    products.append((a @ b).tanh())  # here

# %% fast
products = (left @ right).tanh()
