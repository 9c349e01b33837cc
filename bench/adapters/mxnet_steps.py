"""Times training steps of Gluon networks in MXNet and on anydnn. cpp_steps has the same ones."""

import math
import time
from collections.abc import Callable
from typing import Any

import numpy as np

import anydnn.mxnet

SHAPES = {"lenet": (128, 1, 28, 28), "lstm": (32, 32, 64), "resnet18": (32, 3, 64, 64)}
SGD = {"learning_rate": 0.01, "momentum": 0.9}
ROUNDS = 10
SHORTEST_ROUND = 0.05  # seconds. In a shorter one, the wait at its end would count


def make_block(name: str) -> Any:
    from mxnet import gluon
    from mxnet.gluon import nn

    block = nn.HybridSequential()
    if name == "lenet":
        block.add(nn.Conv2D(20, 5, activation="tanh"), nn.MaxPool2D(2))
        block.add(nn.Conv2D(50, 5, activation="tanh"), nn.MaxPool2D(2))
        block.add(nn.Dense(500, "tanh"), nn.Dense(10))
    elif name == "lstm":
        last_step = nn.HybridLambda(lambda F, x: x.slice_axis(1, -1, None))
        block.add(gluon.rnn.LSTM(256, 2, layout="NTC"), last_step, nn.Dense(10))
    else:
        block.add(gluon.model_zoo.vision.resnet18_v1(classes=10))
    block.initialize("xavier")
    return block


def make_batch(name: str) -> list[Any]:
    shape = SHAPES[name]
    values = np.sin(np.arange(math.prod(shape), dtype=np.float32))
    return [values.reshape(shape), np.arange(shape[0], dtype=np.float32) % 10]


def report(label: str, step: Callable[[], object], wait: Callable[[], object]) -> None:
    """The fastest of several rounds, each of which waits only at its end."""
    clock = cpu = math.inf
    rounds, steps = 0, 2
    while rounds < ROUNDS:
        start, cpu_start = time.perf_counter(), time.process_time()
        for _ in range(steps):
            step()
        wait()
        took = time.perf_counter() - start
        if took < SHORTEST_ROUND:
            steps *= 2
            continue
        rounds += 1
        clock = min(clock, took / steps)
        cpu = min(cpu, (time.process_time() - cpu_start) / steps)
    print(f"mxnet_{label}: {clock * 1e3:.3f} ms a step, {cpu * 1e3:.3f} ms of CPU time", flush=True)


def time_trainer(name: str, model: anydnn.mxnet.Model, loss: Any) -> None:
    trainer, batch = anydnn.mxnet.Trainer(model, loss, "sgd", SGD), make_batch(name)
    report(f"{name} with anydnn's Trainer", lambda: trainer.step(*batch), model.device.synchronize)


def time_gluon(name: str, label: str, hybridize: Callable[[Any], object], loss: Any) -> None:
    import mxnet as mx

    block = make_block(name)
    hybridize(block)
    trainer = mx.gluon.Trainer(block.collect_params(), "sgd", SGD)
    x, y = map(mx.nd.array, make_batch(name))

    def step() -> None:
        with mx.autograd.record():
            losses = loss(block(x), y)
        losses.backward()
        trainer.step(len(x))

    report(f"{name} {label}", step, mx.nd.waitall)


def main() -> None:
    from mxnet import gluon

    gluons = gluon.loss.SoftmaxCrossEntropyLoss()
    scripts = type("Loss", (type(gluons),), {})()  # stays on the host, as it is not hybridised
    gluons.hybridize()
    hybridize = anydnn.mxnet.hybridize
    for name in SHAPES:
        time_gluon(name, "on MXNet's CPU", lambda b: b.hybridize(static_alloc=True), gluons)
        time_gluon(name, "with anydnn's hybridize", hybridize, gluons)
        time_gluon(name, "with hybridize and a loss on the host", hybridize, scripts)
        model = anydnn.mxnet.Model.from_block(make_block(name), make_batch(name)[0])
        time_trainer(name, model, gluons)


if __name__ == "__main__":
    main()
