"""MXNet's optimisers, on the library's update operations. They take MXNet's option names."""

from dataclasses import dataclass
from typing import ClassVar

import anydnn
from anydnn import Operation, Tensor

_sgd_step = Operation("sgd_step_").outputs
_adam_step = Operation("adam_step_").outputs
_adagrad_step = Operation("adagrad_step_").outputs


@dataclass
class Optimizer:
    learning_rate: float = 0.01
    wd: float = 0.0
    clip_gradient: float | None = None

    fractions: ClassVar[tuple[str, ...]] = ()  # the options that must be less than 1

    def new_state(self, weight: Tensor) -> list[Tensor]:
        raise NotImplementedError

    def begin(self, step: int, device: anydnn.Device) -> None:
        """Comes before the updates of each step. The first is step 1."""

    def update(self, w: Tensor, grad: Tensor, state: list[Tensor], lr: float, wd: float) -> None:
        raise NotImplementedError

    def clipped(self, grad: Tensor) -> Tensor:
        return grad.clamp(-self.clip_gradient, self.clip_gradient) if self.clip_gradient else grad


@dataclass
class Sgd(Optimizer):
    """MXNet's momentum sums steps that the learning rate has already scaled."""

    momentum: float = 0.0

    fractions = ("momentum",)

    def new_state(self, weight: Tensor) -> list[Tensor]:
        return [anydnn.zeros_like(weight)] if self.momentum else []

    def update(self, w: Tensor, grad: Tensor, state: list[Tensor], lr: float, wd: float) -> None:
        # The momentum takes 1 - dampening of each gradient.
        rate, velocity = (1.0, state[0]) if state else (lr, None)
        _sgd_step(w, self.clipped(grad), None, rate, wd, velocity, self.momentum, 1 - lr, 0, 0)


@dataclass
class Nag(Sgd):
    def update(self, w: Tensor, grad: Tensor, state: list[Tensor], lr: float, wd: float) -> None:
        step, velocity = self.clipped(grad) * lr, state[0] if state else None
        before = w.clone() if state and wd else None
        _sgd_step(w, step, None, 1.0, wd * lr, velocity, self.momentum, 0.0, True, False)
        if before is not None:  # MXNet's momentum takes the decay of the new weight
            state[0].add_((w - before) * (wd * lr))


@dataclass
class Adam(Optimizer):
    learning_rate: float = 0.001
    beta1: float = 0.9
    beta2: float = 0.999
    epsilon: float = 1e-8

    fractions = ("beta1", "beta2")

    def new_state(self, weight: Tensor) -> list[Tensor]:
        return [anydnn.zeros_like(weight), anydnn.zeros_like(weight)]

    def begin(self, step: int, device: anydnn.Device) -> None:
        count = anydnn.full((), float(step), device=device)
        scale = anydnn.adam_corrections(count, self.beta1, self.beta2)[0]
        # MXNet leaves epsilon out of the correction.
        self._factors = (self.beta1, self.beta2, scale, anydnn.full_like(scale, self.epsilon))

    def update(self, w: Tensor, grad: Tensor, state: list[Tensor], lr: float, wd: float) -> None:
        if self.clip_gradient:  # only this optimiser clips the decay too
            grad, wd = self.clipped(anydnn.add_scaled(grad, w, wd)), 0.0
        _adam_step(w, grad, None, lr, wd, *state, None, *self._factors, False)


@dataclass
class AdaGrad(Optimizer):
    eps: float = 1e-7

    def new_state(self, weight: Tensor) -> list[Tensor]:
        return [anydnn.full_like(weight, self.eps)]  # MXNet adds it under the root

    def begin(self, step: int, device: anydnn.Device) -> None:
        self._count = anydnn.full((), float(step), device=device)

    def update(self, w: Tensor, grad: Tensor, state: list[Tensor], lr: float, wd: float) -> None:
        if wd:
            w.mul_(1 - lr * wd)
        _adagrad_step(w, self.clipped(grad), None, lr, 0.0, state[0], self._count, 0.0, 0.0)


OPTIMIZERS: dict[str, type[Optimizer]] = {"sgd": Sgd, "nag": Nag, "adam": Adam, "adagrad": AdaGrad}
