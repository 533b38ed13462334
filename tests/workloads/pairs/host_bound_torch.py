"""A Python sum that does not depend on the loop, with GPU work of half its length."""

# %% setup
import torch

a = torch.randn(3072, 3072, device="cuda")

# %% slow
for step in range(30):
    scale = sum(1 / k for k in range(1, 80_000))  # here
    b = (a @ a) * scale

# %% fast
scale = sum(1 / k for k in range(1, 80_000))
for step in range(30):
    b = (a @ a) * scale
