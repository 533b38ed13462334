"""A small training loop that sums its loss as a number."""

# %% setup
import torch

model = torch.nn.Sequential(torch.nn.Linear(2048, 2048), torch.nn.ReLU(), torch.nn.Linear(2048, 10)).cuda()
optimiser = torch.optim.SGD(model.parameters(), 0.01)
x, labels = torch.randn(2048, 2048, device="cuda"), torch.randint(10, (2048,), device="cuda")

def train():
    optimiser.zero_grad()
    loss = torch.nn.functional.cross_entropy(model(x), labels)
    loss.backward()
    optimiser.step()
    return loss.detach()

# %% slow
total = 0
for step in range(100):
    total += train().item()  # here

# %% fast
total = 0
for step in range(100):
    total += train()
