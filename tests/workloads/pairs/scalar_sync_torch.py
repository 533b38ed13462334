"""Power iteration in PyTorch, whose helper reads the norm."""

# %% setup
import torch

matrix = torch.randn(4096, 4096, device="cuda")
start = torch.randn(4096, device="cuda")

def normalised_by_number(w):
    return w / w.norm().item()  # here

def normalised(w):
    return w / w.norm()

# %% slow
v = start
for step in range(500):
    v = normalised_by_number(matrix @ v)

# %% fast
v = start
for step in range(500):
    v = normalised(matrix @ v)
