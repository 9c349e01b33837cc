"""The PyTorch device "anydnn". `import torch` loads it, and `torch.anydnn` is its module."""

NAME = "anydnn"

# Before any module of this package starts to load, since PyTorch's first import loads them.
import torch  # noqa: F401
