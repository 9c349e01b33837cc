"""Autograd, optimisers and files."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import anydnn
from anydnn import errors, optim


def test_gradients_add_up_in_leaves(device):
    x = anydnn.tensor([1.0, 2, 3], device=device, requires_grad=True)
    assert x.grad is None
    (x[1:] ** 2).sum().backward()
    (x * 3).backward(anydnn.ones_like(x))
    assert x.grad.tolist() == [3, 7, 9]
    x.grad = None
    assert x.grad is None


def test_grad_leaves_the_leaves_alone():
    x, unused = (anydnn.tensor([2.0, 3], requires_grad=True) for _ in range(2))
    y = x * x
    found, none = anydnn.grad(y, [x, unused], anydnn.tensor([1.0, 10]), retain_graph=True)
    assert (found.tolist(), none, x.grad) == ([4, 60], None, None)
    assert anydnn.grad(y.sum(), x)[0].tolist() == [4, 6]
    with pytest.raises(ValueError, match="one gradient for each"):
        anydnn.grad([y, y], x, y)
    with pytest.raises(TypeError, match="tensor, got int"):
        anydnn.grad(y, [1])


def test_scopes_end_with_an_error_too():
    x = anydnn.ones(2, 2).requires_grad_()
    with pytest.raises(KeyError), anydnn.no_grad(), anydnn.autocast(anydnn.bfloat16):
        assert ((x @ x).requires_grad, (x @ x).dtype) == (False, anydnn.bfloat16)
        raise KeyError
    assert ((x @ x).requires_grad, (x @ x).dtype) == (True, anydnn.float32)


@pytest.mark.parametrize("updates", [True, False])
def test_descent_follows_numpy(device, updates):
    """To 1e-5 after 20 steps, and not without the updates."""
    x, y = np.random.default_rng(0).normal(size=(2, 16, 3)).astype(np.float32)
    expected = np.zeros((3, 3))
    weight = anydnn.zeros(3, 3, device=device).requires_grad_()
    optimizer = optim.SGD([weight], lr=0.1)
    for _ in range(20):
        expected -= 0.1 * x.T @ (2 * (x @ expected - y) / y.size)
        inputs, targets = (anydnn.tensor(array, device=device) for array in (x, y))
        anydnn.mse_loss(inputs @ weight, targets).backward()
        if updates:
            optimizer.step()
        optimizer.zero_grad()
    assert np.allclose(weight, expected, rtol=0, atol=1e-5) == updates


def test_training_resumes_from_a_file(tmp_path):
    def step(weight, optimizer):
        (weight - 3).square().sum().backward()
        optim.clip_grad_norm([weight], 1)
        optimizer.step()
        optimizer.zero_grad()

    weight = anydnn.tensor([0.0, 1], requires_grad=True)
    optimizer = optim.AdamW([weight], lr=0.5)
    step(weight, optimizer)
    anydnn.save({"weight": weight, "note": "één", **optimizer.state_dict()}, tmp_path / "state")
    step(weight, optimizer)

    state = anydnn.load(tmp_path / "state")
    assert state.pop("note") == "één"
    resumed = state.pop("weight").requires_grad_()
    optimizer = optim.AdamW([resumed])
    optimizer.load_state_dict(state)
    step(resumed, optimizer)
    assert resumed.tolist() == weight.tolist() != [0, 1]


def test_bad_files_and_names_are_refused(tmp_path):
    with pytest.raises(errors.FileError, match="absent"):
        anydnn.load(tmp_path / "absent")
    with pytest.raises(ValueError, match="null"):
        anydnn.save({"a\0b": anydnn.ones(1)}, tmp_path / "file")
    with pytest.raises(TypeError, match="list"):
        anydnn.save({"a": [1]}, tmp_path / "file")
    assert not list(tmp_path.iterdir())


def test_the_scaler_skips_a_step_that_overflows():
    weight = anydnn.tensor([1.0], requires_grad=True)
    optimizer, scaler = optim.SGD([weight], lr=0.25), optim.LossScaler()
    for factor, expected in [(np.inf, 1), (2, 0.5)]:
        scaler.scale((weight * factor).sum()).backward()
        scaler.step(optimizer)
        optimizer.zero_grad()
        assert_allclose(weight, [expected])
