"""A PyTorch script whose only word of anydnn is the device's name."""

import torch

torch.manual_seed(0)
model = torch.nn.Sequential(torch.nn.Linear(2, 16), torch.nn.Tanh(), torch.nn.Linear(16, 2))
model = model.to("anydnn")
x = torch.tensor([[0.0, 0], [0, 1], [1, 0], [1, 1]], device="anydnn")
labels = torch.tensor([0, 1, 1, 0], device="anydnn")
optimizer = torch.optim.AdamW(model.parameters(), lr=0.1)
for _ in range(50):
    loss = torch.nn.functional.cross_entropy(model(x), labels)
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
assert loss.item() < 0.01, loss
assert torch.anydnn.stats()["cpu_fallbacks"] == 0
