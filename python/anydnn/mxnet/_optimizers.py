"""MXNet's optimisers, under its names for their options. The rules are the library's."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import ClassVar, TypeAlias

import anydnn
from anydnn import Operation, Tensor, _core

# A weight, its gradient, its state, its rate and decay, and the number of its step, from 1.
Update: TypeAlias = tuple[Tensor, Tensor, Sequence[Tensor], float, float, int]


@dataclass
class Optimizer:
    learning_rate: float = 0.01
    wd: float = 0.0
    clip_gradient: float = 0.0

    rule: ClassVar[Operation]
    fractions: ClassVar[tuple[str, ...]] = ()  # the options that must be less than 1

    @property
    def state_size(self) -> int:
        """The number of tensors that it keeps for a weight. They start as zeros."""
        return 1

    def settings(self, step: int, device: anydnn.Device) -> tuple[object, ...]:
        """What the rule takes after the state."""
        raise NotImplementedError

    def apply(self, updates: Iterable[Update], rescale: float = 1.0) -> None:
        """If a gradient is lost for lack of memory, no weight changes. Autograd must not record."""
        rule, limit, latest = self.rule.outputs, self.clip_gradient, None
        settings: tuple[object, ...] = ()
        _core.begin_step()
        try:
            for weight, gradient, state, rate, decay, step in updates:
                if latest != (step, weight.device):
                    latest = step, weight.device
                    settings = self.settings(*latest)
                rule(weight, gradient, None, rate, decay, rescale, limit, *state, *settings)
        finally:
            _core.end_step()


@dataclass
class Sgd(Optimizer):
    momentum: float = 0.0

    rule = Operation("mxnet_sgd_step_")
    fractions = ("momentum",)
    nesterov: ClassVar[bool] = False

    @property
    def state_size(self) -> int:
        return 1 if self.momentum else 0

    def settings(self, step: int, device: anydnn.Device) -> tuple[object, ...]:
        no_velocity = () if self.momentum else (None,)
        return *no_velocity, self.momentum, self.nesterov


class Nag(Sgd):
    nesterov = True


@dataclass
class Adam(Optimizer):
    learning_rate: float = 0.001
    beta1: float = 0.9
    beta2: float = 0.999
    epsilon: float = 1e-8

    rule = Operation("mxnet_adam_step_")
    fractions = ("beta1", "beta2")

    @property
    def state_size(self) -> int:
        return 2

    def settings(self, step: int, device: anydnn.Device) -> tuple[object, ...]:
        count = anydnn.full((), float(step), device=device)
        scale, _ = anydnn.adam_corrections(count, self.beta1, self.beta2)
        return self.beta1, self.beta2, scale, self.epsilon


@dataclass
class AdaGrad(Optimizer):
    eps: float = 1e-7

    rule = Operation("mxnet_adagrad_step_")

    def settings(self, step: int, device: anydnn.Device) -> tuple[object, ...]:
        return (self.eps,)


OPTIMIZERS: dict[str, type[Optimizer]] = {"sgd": Sgd, "nag": Nag, "adam": Adam, "adagrad": AdaGrad}
