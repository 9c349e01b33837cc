"""Whole training steps on the device."""

import dataclasses
import functools
import math
import numbers
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import anydnn
from anydnn import Tensor
from anydnn.errors import FileError, InvalidArgumentError, UnsupportedError
from anydnn.mxnet._files import PathLike
from anydnn.mxnet._model import Model, as_tensor
from anydnn.mxnet._optimizers import OPTIMIZERS, Optimizer, Update


class Trainer:
    """Trains a model as Gluon's Trainer would, with its names for optimisers and their options.

    `loss` is a Gluon loss, or a function from the output and the labels to each sample's loss, on
    anydnn's tensors. It is None for a graph that ends in its own, such as SoftmaxOutput.
    """

    def __init__(
        self,
        model: Model,
        loss: Any,
        optimizer: str,
        optimizer_params: Mapping[str, Any] | None = None,
    ) -> None:
        if not isinstance(model, Model):
            raise TypeError(f"expected an anydnn.mxnet.Model, got a {type(model).__name__}")
        if model.has_loss == (loss is not None):
            own = "ends in its own loss, so pass None" if model.has_loss else "needs a loss"
            raise InvalidArgumentError(f"the model {own}")
        if loss is not None and (not callable(loss) or isinstance(loss, type)):
            raise TypeError(f"the loss must be a Gluon loss or a function, got {loss!r}")
        options = dict(optimizer_params or {})
        self._scheduler = options.pop("lr_scheduler", None)
        self._optimizer = _make_optimizer(optimizer, options)
        if self._scheduler and ("learning_rate" in options or optimizer.lower() == "adam"):
            self._scheduler.base_lr = self._optimizer.learning_rate  # as MXNet does
        self._model, self._loss, self._name = model, loss, optimizer.lower()
        self._translations: dict[int, Model] = {}  # of a Gluon loss, by its number of labels
        self.steps = 0

        self._weights = {name: w for name, w in model.parameters.items() if w.requires_grad}
        if not self._weights:
            raise InvalidArgumentError("the model has no parameter that requires a gradient")
        with anydnn.no_grad():
            self._states = {
                name: [anydnn.zeros_like(weight) for _ in range(self._optimizer.state_size)]
                for name, weight in self._weights.items()
            }

    @property
    def learning_rate(self) -> float:
        return self._scheduler(self.steps) if self._scheduler else self._optimizer.learning_rate

    def set_learning_rate(self, rate: float) -> None:
        if self._scheduler:
            raise InvalidArgumentError("the lr_scheduler sets the learning rate")
        self._optimizer.learning_rate = _checked_option("learning_rate", rate)

    def step(self, *batch: Any, batch_size: int | None = None) -> Tensor:
        """Takes the model's inputs and then the labels, and does not wait for the device.

        Gives the loss whose gradient it followed: the sum over the batch, divided by `batch_size`.
        By default that is the length of the loss, or for a graph's own loss that of the first input.
        """
        loss = self._record_step(batch, batch_size)
        self._model.device.flush()  # only now, so that the gradients are gone and fuse away
        return loss

    def save_states(self, path: PathLike) -> None:
        """Writes the optimiser's state and the number of steps, as a safetensors file."""
        description = {"optimizer": self._name, "steps": str(self.steps)}
        anydnn.save({**description, **self._state_tensors()}, path)

    def load_states(self, path: PathLike) -> None:
        """If the file does not fit, the trainer is as it was."""
        stored, own = anydnn.load(path, self._model.device), self._state_tensors()
        name, steps = stored.pop("optimizer", None), stored.pop("steps", None)
        if not isinstance(steps, str) or not (steps.isdecimal() and len(steps) < 19):
            raise FileError(f"{path} does not come from save_states()")
        if not isinstance(name, str) or name != self._name:
            raise InvalidArgumentError(f"{path} holds the state of {name}, not of {self._name}")
        for key in sorted(own.keys() | stored.keys()):
            if getattr(stored.get(key), "shape", None) != getattr(own.get(key), "shape", ...):
                raise InvalidArgumentError(f"{path} does not fit the trainer at {key!r}")
        for key, tensor in own.items():
            tensor.copy_(stored[key])
        self.steps = int(steps)

    def _record_step(self, batch: Sequence[Any], batch_size: int | None) -> Tensor:
        tensors = [as_tensor(value, self._model.device) for value in batch]
        terms = self._losses(tensors)
        if batch_size is None:
            batch_size = math.prod(
                (tensors if self._loss is None and tensors else terms)[0].shape[:1]
            )
        if batch_size <= 0:
            raise InvalidArgumentError(f"the batch size must be positive, got {batch_size}")
        total = sum((term.sum() for term in terms[1:]), terms[0].sum()) / batch_size
        gradients = anydnn.grad(total, list(self._weights.values()))

        self.steps += 1
        with anydnn.no_grad():
            self._optimizer.apply(self._updates(gradients, self.learning_rate))
        return total.detach()

    def _updates(self, gradients: Sequence[Tensor | None], rate: float) -> Iterator[Update]:
        for (name, weight), gradient in zip(self._weights.items(), gradients):
            if gradient is None:  # as for a fixed gamma, which MXNet still decays
                gradient = anydnn.zeros_like(weight)
            lr, wd = (
                rate * self._model.lr_mult[name],
                self._optimizer.wd * self._model.wd_mult[name],
            )
            yield weight, gradient, self._states[name], lr, wd, self.steps

    def _state_tensors(self) -> dict[str, Tensor]:
        states = self._states.items()
        return {f"{name}.{i}": tensor for name, state in states for i, tensor in enumerate(state)}

    def _losses(self, batch: list[Tensor]) -> list[Tensor]:
        model = self._model
        if self._loss is None:
            heads = _listed(model(*batch, training=True))
            return [head for head in heads if head.requires_grad] or heads
        inputs, labels = batch[: len(model.inputs)], batch[len(model.inputs) :]
        if not labels:
            raise InvalidArgumentError(f"step() takes {model.inputs}, and then the labels")
        loss = self._loss
        if hasattr(loss, "collect_params"):
            if len(labels) not in self._translations:
                self._translations[len(labels)] = self._translated_loss(inputs, labels)
            loss = functools.partial(self._translations[len(labels)], training=True)
        return _listed(loss(*_listed(model(*inputs, training=True)), *labels))

    def _translated_loss(self, inputs: list[Tensor], labels: list[Tensor]) -> Model:
        example = [*_listed(self._model(*inputs)), *labels]
        loss = Model.from_block(self._loss, *example, device=self._model.device)
        if trained := [name for name, w in loss.parameters.items() if w.requires_grad]:
            raise UnsupportedError(f"the loss has weights of its own: {trained}")
        return loss


def _listed(result: Any) -> list[Tensor]:
    return [result] if isinstance(result, Tensor) else list(result)


def _make_optimizer(name: str, options: Mapping[str, Any]) -> Optimizer:
    kind = OPTIMIZERS.get(name.lower()) if isinstance(name, str) else None
    if kind is None:
        raise UnsupportedError(
            f"the optimizer {name!r} is not one of {', '.join(OPTIMIZERS)}; with "
            "anydnn.mxnet.hybridize, Gluon's own Trainer runs any other"
        )
    known = [field.name for field in dataclasses.fields(kind)]
    for option in options:
        if option not in known:
            raise UnsupportedError(f"{name} has no option {option!r}, only {', '.join(known)}")
    checked = {
        option: _checked_option(option, value, 1 if option in kind.fractions else math.inf)
        for option, value in options.items()
        if value is not None
    }
    return kind(**checked)


def _checked_option(name: str, value: Any, limit: float = math.inf) -> float:
    if not isinstance(value, numbers.Real) or not 0 <= float(value) < limit:
        raise InvalidArgumentError(f"{name} must be at least 0 and below {limit}, got {value!r}")
    return float(value)
