"""Random Gluon scripts, run as they are and with the one changed line. What they see must agree to
1e-4 of a tensor's largest value, though arrays come and go between the host and the device."""

import copy
import pickle
import random

import mxnet as mx
import pytest
from common import assert_close, initialised, labels, noise, sequence
from mxnet import autograd, gluon
from mxnet.gluon import nn

import anydnn.mxnet

OPTIMIZERS = [
    ("sgd", {"momentum": 0.9, "wd": 0.01}),
    ("nag", {"momentum": 0.8, "wd": 0.01, "clip_gradient": 0.3}),
    ("adam", {"epsilon": 1e-2, "rescale_grad": 2}),
    ("adagrad", {"eps": 1e-2}),
    ("adadelta", {}),  # which stays on the host
]


class Script:
    def __init__(self, seed, hybridize, folder):
        mx.random.seed(seed)
        self.random, self.file = random.Random(seed), str(folder / "file")
        self.x, self.y = noise(4, 2, 3, 3), labels(3, 4)
        self.body = sequence(nn.Conv2D(3, 2, activation="tanh"), nn.Dense(3, "tanh"))
        self.head = sequence(nn.Dense(3))
        whole = initialised(sequence(self.body, self.head), self.x)
        self.parameters = list(whole.collect_params().values())
        hybridize(self.body)
        hybridize(self.head)
        name, options = OPTIMIZERS[seed % len(OPTIMIZERS)]
        self.trainer = gluon.Trainer(self.parameters, name, {"learning_rate": 0.1, **options})
        self.loss = gluon.loss.SoftmaxCrossEntropyLoss()
        self.views, self.seen = [], []
        self.hidden = noise(4, 3)

    def run(self, length):
        actions = [name for name in dir(self) if name.startswith("do_")]
        for _ in range(length):
            self.action = self.random.choice(actions + ["do_backward", "do_step"] * 4)
            getattr(self, self.action)()
        for parameter in self.parameters:
            self.see(parameter.data())
        return self.seen

    def see(self, array):
        direct = self.random.random() < 0.5
        self.seen.append((self.action, array.asnumpy() if direct else (array * 1).asnumpy()))

    def trained(self):
        return self.random.choice([p for p in self.parameters if p.grad_req != "null"])

    def any_array(self):
        return self.random.choice([self.trained().data, self.trained().grad])()

    def forward(self):
        self.hidden = self.body(self.x * self.random.random())
        return self.loss(self.head(self.hidden), self.y)

    def do_backward(self):
        with autograd.record():
            loss = self.forward()
        loss.backward()
        self.see(loss)

    def do_backward_twice(self):
        with autograd.record():
            loss = self.forward()
        loss.backward(retain_graph=True)
        self.see(self.any_array())
        loss.backward(self.random.choice([None, self.y]))

    def do_backward_after_a_metric(self):
        with autograd.record():
            loss = self.forward()
        self.see(self.hidden)
        loss.backward()

    def do_backward_of_a_mean(self):
        with autograd.record():
            loss = self.forward()
            loss = self.random.choice([loss.mean, loss.sum, lambda: mx.nd.mean(loss)])()
        loss.backward()
        self.see(loss)

    def do_backward_of_two_calls(self):
        with autograd.record():
            losses = [self.forward(), self.forward()]
        autograd.backward(losses)

    def do_backward_through_a_block_twice(self):
        with autograd.record():
            loss = self.loss(self.head(self.head(self.body(self.x))), self.y)
        loss.backward()

    def do_backward_from_an_earlier_output(self):
        """Its graph is gone, so it counts as a constant."""
        with autograd.record():
            loss = self.loss(self.head(self.hidden), self.y)
        loss.backward()

    def do_backward_with_a_penalty(self):
        terms = [lambda: self.trained().data().sum(), self.forward]
        self.random.shuffle(terms)
        with autograd.record():
            loss = terms[0]() + terms[1]()
        loss.backward()

    def do_backward_of_an_earlier_penalty(self):
        with autograd.record():
            penalty = self.trained().data().sum()
        self.random.choice([self.do_backward, self.do_backward_of_a_mean])()
        penalty.backward()

    def do_backward_to_the_input(self):
        x = self.x.copy()
        x.attach_grad()
        with autograd.record():
            loss = self.loss(self.head(self.body(x)), self.y)
        loss.backward()
        self.see(x.grad)

    def do_grad(self):
        with autograd.record():
            loss = self.forward()
        # Not of a bias alone, for which MXNet's dense layer gives garbage.
        self.see(autograd.grad(loss, [p.data() for p in self.parameters[:2]])[0])

    def do_step(self):
        self.seen.append(("fresh", [int(p.data()._fresh_grad) for p in self.parameters]))
        self.trainer.step(4, ignore_stale_grad=True)

    def do_predict(self):
        output = self.head(self.body(self.x))
        self.do_step()
        output[0] = self.body(self.x)[1]
        self.see(self.head(output))

    def do_read(self):
        self.see(self.random.choice([*self.views, self.any_array()]))

    def do_write(self):
        self.random.choice([*self.views, self.any_array()])[:] *= 0.9

    def do_set_data(self):
        self.parameters[-1].set_data(self.head(self.hidden).mean(0))

    def do_keep_a_view(self):
        weight = self.trained().data()
        view = self.random.choice(
            [weight.detach, lambda: weight.grad, lambda: self.any_array()[:1]]
        )
        self.views = [view()]

    def do_drop_the_view(self):
        self.views = []

    def do_clip(self):
        gradients = [p.grad() for p in self.parameters if p.grad_req != "null"]
        gluon.utils.clip_global_norm(gradients, 1.0)

    def do_zero_grad(self):
        self.head.collect_params().zero_grad()

    def do_set_grad_req(self):
        request = self.random.choice(["write", "write", "add", "null"])
        self.body[1].collect_params().setattr("grad_req", request)

    def do_save_and_load(self):
        self.body.save_parameters(self.file)
        self.do_step()
        self.body.load_parameters(self.file)

    def do_save_and_load_states(self):
        self.trainer.save_states(self.file)
        self.trainer.load_states(self.file)
        with open(self.file, "rb") as file:
            for _, state in sorted(pickle.load(file)[0].items()):
                self.see(state[0])

    def do_copy(self):
        self.see(copy.deepcopy(self.parameters[0].data()))


def compare(seed, folder, length=60):
    expected = Script(seed, lambda block: block.hybridize(), folder).run(length)
    actual = Script(seed, anydnn.mxnet.hybridize, folder).run(length)
    for number, ((action, ours), (_, theirs)) in enumerate(zip(actual, expected, strict=True)):
        assert_close(ours, theirs, 1e-4, f"{number}, in {action}", least=1e-2)


@pytest.mark.parametrize("seed", range(25))
def test_a_random_script_sees_the_same_values(seed, tmp_path):
    compare(seed, tmp_path)


def test_the_comparison_fails_without_updates(tmp_path, monkeypatch):
    monkeypatch.setattr("anydnn.mxnet._hybrid.updates._update_on_device", lambda *_: None)
    monkeypatch.delattr(Script, "do_save_and_load_states")
    with pytest.raises(AssertionError, match="off by"):
        compare(0, tmp_path)
