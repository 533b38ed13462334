"""A training loop that keeps the GPU busy, and reads its loss now and then."""

# %% setup
import torch

model = torch.nn.Sequential(torch.nn.Linear(4096, 4096), torch.nn.GELU(), torch.nn.Linear(4096, 4096)).cuda()
optimiser = torch.optim.SGD(model.parameters(), 0.01)
batches = torch.randn(12, 2048, 4096).pin_memory()

# %% fast
for step in range(12):
    batch = batches[step].to("cuda", non_blocking=True)
    loss = model(batch).square().mean()
    optimiser.zero_grad()
    loss.backward()
    optimiser.step()
    if step % 4 == 3:
        latest = loss.item()
