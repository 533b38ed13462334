"""A recurrence in PyTorch whose activation runs on the CPU."""

# %% setup
import torch

weights = torch.randn(2048, 2048, device="cuda") / 45
start = torch.randn(2048, 2048, device="cuda")

# %% slow
x = start
for layer in range(20):
    on_cpu = (x @ weights).cpu()  # here
    x = on_cpu.relu_().cuda()

# %% fast
x = start
for layer in range(20):
    x = (x @ weights).relu_()
