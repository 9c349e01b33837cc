"""The steps of nn.SyncBatchNorm between its collectives. PyTorch has them for CUDA alone."""

import torch
from torch import Tensor

_library = torch.library.Library("aten", "IMPL", "PrivateUse1")


def install() -> None:
    for kernel in (
        batch_norm_stats,
        batch_norm_gather_stats_with_counts,
        batch_norm_elemt,
        batch_norm_backward_reduce,
        batch_norm_backward_elemt,
    ):
        _library.impl(kernel.__name__, kernel)


def _wide(x: Tensor) -> Tensor:
    return x.to(torch.promote_types(x.dtype, torch.float32))


def _all_but_channels(x: Tensor) -> list[int]:
    return [0, *range(2, x.ndim)]


def _per_channel(vector: Tensor, x: Tensor) -> Tensor:
    return vector.reshape(-1, *[1] * (x.ndim - 2))


def _scale(inverse_std: Tensor, weight: Tensor | None) -> Tensor:
    return inverse_std if weight is None else inverse_std * weight


def batch_norm_stats(x: Tensor, eps: float) -> tuple[Tensor, Tensor]:
    variance, mean = torch.var_mean(_wide(x), _all_but_channels(x), correction=0)
    return mean, (variance + eps).rsqrt()


def batch_norm_gather_stats_with_counts(
    x: Tensor,
    means: Tensor,
    inverse_stds: Tensor,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    momentum: float,
    eps: float,
    counts: Tensor,
) -> tuple[Tensor, Tensor]:
    """Joins the statistics of the ranks, which are rows here."""
    counts = counts.to(means.dtype)[:, None]
    total = counts.sum()
    mean = (means * counts).sum(0) / total
    variances = (inverse_stds.square().reciprocal() - eps).clamp(min=0)
    squares = ((variances + (means - mean).square()) * counts).sum(0)
    for running, now in ((running_mean, mean), (running_var, squares / (total - 1))):
        if running is not None:
            running.copy_(torch.lerp(running.to(now.dtype), now, momentum))
    return mean, (squares / total + eps).rsqrt()


def batch_norm_elemt(
    x: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    mean: Tensor,
    inverse_std: Tensor,
    eps: float,
) -> Tensor:
    y = (x - _per_channel(mean, x)) * _per_channel(_scale(inverse_std, weight), x)
    return (y if bias is None else y + _per_channel(bias, x)).to(x.dtype)


def batch_norm_backward_reduce(
    gradient: Tensor,
    x: Tensor,
    mean: Tensor,
    inverse_std: Tensor,
    weight: Tensor | None,
    *wanted: bool,
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Two sums for the other ranks, then the gradients of the weight and the bias."""
    plain = _wide(gradient).sum(_all_but_channels(x))
    centred = (gradient * (x - _per_channel(mean, x))).sum(_all_but_channels(x))
    dtype = plain.dtype if weight is None else weight.dtype
    return plain, centred, (centred * inverse_std).to(dtype), plain.to(dtype, copy=True)


def batch_norm_backward_elemt(
    gradient: Tensor,
    x: Tensor,
    mean: Tensor,
    inverse_std: Tensor,
    weight: Tensor | None,
    plain: Tensor,
    centred: Tensor,
    counts: Tensor,
) -> Tensor:
    total = counts.sum()
    slope = _per_channel(centred * inverse_std.square() / total, x)
    residue = gradient - _per_channel(plain / total, x) - (x - _per_channel(mean, x)) * slope
    return (residue * _per_channel(_scale(inverse_std, weight), x)).to(x.dtype)
