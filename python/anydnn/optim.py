"""Optimisers, gradient clipping and loss scaling. No step waits for the device."""

from anydnn._core import SGD, AdamW, LossScaler, Optimizer, clip_grad_norm

__all__ = ["SGD", "AdamW", "LossScaler", "Optimizer", "clip_grad_norm"]
