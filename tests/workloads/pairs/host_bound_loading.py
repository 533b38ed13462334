"""Each batch is prepared by several lines of NumPy before it goes up."""

# %% setup
import numpy as np
import torch

records = np.random.default_rng(0).random((30, 512, 512), np.float32)
prepared = torch.from_numpy(np.sort(np.log1p(records)))
weights = torch.randn(512, 8192, device="cuda")

# %% slow
for record in records:
    scaled = np.log1p(record)  # here
    ordered = np.sort(scaled)  # here
    output = torch.from_numpy(ordered).cuda() @ weights

# %% fast
for ordered in prepared:
    output = ordered.cuda() @ weights
