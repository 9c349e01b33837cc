"""Defaults, keywords and the order of arguments, against PyTorch's on the CPU."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from numpy.testing import assert_allclose

import anydnn

# Each is run with `m` as anydnn, and as whichever of PyTorch's modules has the name.
CALLS = """
    m.sum(x); x.sum(1, keepdim=True); x.mean(dim=(0, 2)); x.amax(-1); x.logsumexp(1)
    x.var(); x.var(1, correction=0); x.std(2); x.argmax(); x.argmin(1, True)
    x.sort(); x.sort(descending=True); x.topk(2); x.topk(1, 1, False); x.cumsum(1)
    m.cat([x, y]); m.stack([x, y], dim=1); x.split(1); x.chunk(2, 1); x.unbind()
    x.reshape(6, -1); x.reshape((-1,)); x.permute(2, 0, 3, 1); x.flip(0, 1); x.repeat(1, 2, 1, 1)
    x.flatten(); x.flatten(1); x.diagonal(); x.tril(); x.triu(1); x[0, 0].T
    x.clamp(-0.5, 0.5); x.clamp(min=0); x.clamp(max=y); (x / 0 * 0).clamp(min=0)
    m.elu(x); m.leaky_relu(x); m.leaky_relu(x, negative_slope=0.5); m.softplus(x); m.hardtanh(x)
    m.pad(x, (1, 2)); m.pad(x, (1, 0, 0, 1), mode='reflect'); m.pad(x, (1, 1), value=3)
    m.linear(x, y[0, 0]); m.layer_norm(x, (4, 4)); m.group_norm(x, 3); m.rms_norm(x, (4,))
    m.batch_norm(x, None, None, training=True); m.batch_norm(x, y[0, :, 0, 0], y[1, :, 0, 0] ** 2)
    m.mse_loss(x, y); m.l1_loss(x, y, reduction='none'); m.huber_loss(x, y, reduction='sum')
    m.smooth_l1_loss(x, y); m.cross_entropy(x[0, 0], labels); m.nll_loss(x[0, 0], labels)
    m.cross_entropy(x[0, 0], labels, label_smoothing=0.1); m.embedding(labels[:3], x[0, 0])
    m.conv(x, y); m.conv(x, y, stride=2, padding=(1, 2)); m.conv_transpose(x, y.transpose(0, 1))
    m.max_pool(x, 2); m.max_pool(x, kernel_size=3, stride=1); m.avg_pool(x, 3, padding=1)
    m.attention(x, y, y); m.resize(x, (8, 6)); m.grid_sample(x, y[..., :2], align_corners=True)
    x[x > 0]; x[0, :, labels[:3]]; x.kthvalue(2); x.median(1); (x > 0).nonzero(); m.unfold(x, 2)
"""

THEIR_NAMES = {
    "attention": "scaled_dot_product_attention",
    "avg_pool": "avg_pool2d",
    "conv": "conv2d",
    "conv_transpose": "conv_transpose2d",
    "max_pool": "max_pool2d",
    "resize": "interpolate",
}


class PyTorch:
    def __getattr__(self, name):
        return getattr(F, THEIR_NAMES.get(name, name), None) or getattr(torch, name)


def run(call, module, tensor):
    x, y = np.random.default_rng(0).normal(size=(2, 2, 3, 4, 4)).astype(np.float32)
    names = {"m": module, "x": tensor(x), "y": tensor(y), "labels": tensor([1, 0, 3, -100])}
    results = eval(call, names)
    return [result.numpy() for result in (results if isinstance(results, tuple) else [results])]


@pytest.mark.parametrize("call", CALLS.strip().replace("\n    ", "; ").split("; "))
def test_a_call_means_what_it_does_in_pytorch(call):
    expected = run(call, PyTorch(), torch.tensor)
    for ours, theirs in zip(run(call, anydnn, anydnn.tensor), expected, strict=True):
        assert_allclose(ours, theirs, rtol=1e-5, atol=1e-5, strict=True)


def test_pytorch_and_anydnn_share_host_memory():
    theirs = torch.ones(2, dtype=torch.bfloat16)
    ours = anydnn.from_dlpack(theirs)
    ours += 1
    torch.from_dlpack(ours).mul_(3)
    assert theirs.tolist() == ours.tolist() == [6, 6]
