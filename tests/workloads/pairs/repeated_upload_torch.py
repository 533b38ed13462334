"""An attention mask that is moved to the GPU at every step."""

# %% setup
import torch

mask = torch.randn(1024, 1024)
queries = torch.randn(1024, 512, device="cuda")

# %% slow
for step in range(200):
    scores = queries @ queries.T
    scores += mask.to("cuda")  # here
    attention = scores.softmax(-1)

# %% fast
on_gpu = mask.to("cuda")
for step in range(200):
    scores = queries @ queries.T
    scores += on_gpu
    attention = scores.softmax(-1)
