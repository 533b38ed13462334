"""Embeddings that PyTorch downloads into ordinary memory."""

# %% setup
import torch

inputs = torch.randn(4096, 256, device="cuda")
weights = torch.randn(256, 1024, device="cuda")
ordinary = torch.zeros(4096, 1024)
pinned = ordinary.pin_memory()

# %% slow
for batch in range(50):
    ordinary.copy_(inputs @ weights)  # here

# %% fast
for batch in range(50):
    pinned.copy_(inputs @ weights)
