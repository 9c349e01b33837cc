"""The gradients that are not PyTorch's own, and tracing."""

import copy

import pytest
import torch
import torch.nn.functional as F
from support import DEVICE, assert_close, check, leaf
from torch import nn


class Penalty(nn.Module):
    """A gradient of a layer whose second call depends on its weights through the state too."""

    def __init__(self, layer):
        super().__init__()
        self.layer = layer

    def forward(self, x):
        y, _ = self.layer(x, self.layer(x)[1])
        return torch.autograd.grad(y.sum(), [x, *self.parameters()], create_graph=True)


@pytest.mark.parametrize("kind", [nn.GRU, nn.LSTM])
def test_create_graph_through_a_layer_that_is_called_twice(kind):
    check(Penalty(kind(3, 4)), leaf(2, 2, 3))


def test_create_graph_with_a_target_that_depends_on_the_logits():
    def slope(x):
        return torch.autograd.grad(F.cross_entropy(x, x.softmax(1)), x, create_graph=True)

    check(slope, leaf(4, 3))


def test_create_graph_runs_a_hook_once():
    def slope(x, labels):
        logits = x.clone()
        logits.register_hook(lambda gradient: 2 * gradient)
        return torch.autograd.grad(F.cross_entropy(logits, labels), x, create_graph=True)

    check(slope, leaf(4, 3), torch.tensor([0, 1, 2, 0]))


def test_create_graph_after_autocast_has_ended():
    layer, x = nn.LSTM(4, 4).to(DEVICE), torch.randn(2, 1, 4, device=DEVICE, requires_grad=True)
    with torch.autocast(DEVICE, torch.bfloat16):
        total = layer(x.bfloat16())[0].sum()
    expected = torch.autograd.grad(total, x, retain_graph=True)
    assert_close(torch.autograd.grad(total, x, create_graph=True), expected, 0.01)
    assert not torch.is_autocast_enabled(DEVICE)


def test_create_graph_after_freezing():
    layer, x = nn.GRU(2, 2).to(DEVICE), torch.randn(2, 1, 2, device=DEVICE, requires_grad=True)
    total = layer(x)[0].sum()
    expected = torch.autograd.grad(total, x, retain_graph=True)
    layer.requires_grad_(False)
    assert_close(torch.autograd.grad(total, x, create_graph=True), expected)


@pytest.mark.parametrize(
    "write",
    [
        lambda y: y.add_(7),
        lambda y: y[0].add_(7),
        lambda y: y.detach().copy_(torch.zeros(2, 3)),
        lambda y: y.detach()[0].zero_(),
        lambda y: y.index_put_([torch.tensor([1])], y.new_zeros([])),
    ],
)
def test_writing_to_the_result_of_relu6_in_place(write):
    def function(x):
        y = F.relu6(x + 0, inplace=True)
        write(y)
        return y

    check(function, torch.tensor([[-1.0, 2, 7], [3, 8, 1]], requires_grad=True))


def test_batched_seeds():
    def jacobians(x, labels):
        def losses(logits):
            return F.cross_entropy(logits, labels, reduction="none")

        y = losses(x)
        rows = torch.vmap(lambda seed: torch.autograd.grad(y, x, seed, retain_graph=True))
        return rows(torch.eye(4).to(x)), torch.autograd.functional.jacobian(
            losses, x, vectorize=True
        )

    check(jacobians, leaf(4, 3), torch.tensor([0, 1, 2, 0]))


@pytest.mark.filterwarnings("ignore:.*torch.jit.trace")
def test_a_trace_records_convolutions():
    model, x = nn.Sequential(nn.Conv2d(2, 4, 3), nn.ReLU()), torch.randn(2, 2, 4, 4)
    with torch.no_grad():
        example = torch.zeros_like(x, device=DEVICE)
        traced = torch.jit.trace(copy.deepcopy(model).to(DEVICE), example, check_trace=False)
        assert_close(traced(x.to(DEVICE)), model(x))


@pytest.mark.parametrize("has_bias", [False, True])
@pytest.mark.parametrize("shape", [(2, 3), (2, 2, 3)])
def test_linear_has_every_kind_of_derivative(shape, has_bias):
    shapes = [shape, (4, 3), (4,)][: 2 + has_bias]
    inputs = [torch.randn(s, dtype=torch.float64).to("anydnn").requires_grad_() for s in shapes]
    linear = torch.nn.functional.linear
    assert torch.autograd.gradcheck(linear, inputs, check_forward_ad=True, check_batched_grad=True)
    assert torch.autograd.gradgradcheck(linear, inputs, check_fwd_over_rev=True)
    penalty = torch.autograd.grad(linear(*inputs).square().sum(), inputs[0], create_graph=True)[0]
    theirs = [x.detach().cpu().requires_grad_() for x in inputs]
    expected = torch.autograd.grad(linear(*theirs).square().sum(), theirs[0], create_graph=True)[0]
    torch.testing.assert_close(
        torch.autograd.grad(penalty.square().sum(), inputs),
        torch.autograd.grad(expected.square().sum(), theirs),
        check_device=False,
    )
