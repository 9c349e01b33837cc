"""Runs the samples of one OpInfo on the device and on the CPU."""

import contextlib
import dataclasses
import functools

import torch
from comparison import Mismatch, check_kinds, check_moments, check_values
from torch.testing._internal import common_methods_invocations
from torch.testing._internal.common_utils import set_rng_seed
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map

DEVICE = "anydnn"
DRAWS = 16
SAMPLES_WITH_VARIANTS = 3
REFUSALS = (AssertionError, IndexError, RuntimeError, TypeError, ValueError)

UNINITIALISED = {
    *("empty", "empty_like", "empty_permuted", "empty_strided"),
    *("new_empty", "new_empty_strided", "resize_", "resize_as_"),
}
# These return (values, indices), and may choose among equal values. The number is the position of
# `dim` among their arguments.
CHOOSES_AMONG_TIES = {"kthvalue": 1, "mode": 0, "topk": 1}
ENDS_ON_THE_CPU = {"to"}
# As on CUDA, the statistics that these return for 16-bit inputs are float32.
KEEPS_WIDE_STATISTICS = {
    *("native_batch_norm", "_native_batch_norm_legit", "_batch_norm_with_update"),
    *("native_group_norm", "native_layer_norm"),
}
# The device's sort is always stable, and the CPU's only if it is asked to be.
SORTS = {"sort", "argsort", "msort"}

# PyTorch's wrapper draws the same numbers each time, which would hide that a sample is random.
common_methods_invocations.wrapper_set_seed = lambda op, *args, **kwargs: op(*args, **kwargs)


class StableSorts(TorchDispatchMode):
    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        kwargs, sort = kwargs or {}, torch.ops.aten.sort
        if op.overloadpacket is sort:
            named = dict(zip(("dim", "descending"), args[1:])) | kwargs | {"stable": True}
            return (sort.values_stable if "values" in named else sort.stable)(args[0], **named)
        return op(*args, **kwargs)


def is_tensor(value):
    return isinstance(value, torch.Tensor)


def copied(tensor, device, dtype):
    """A leaf with the same strides, offset and surrounding storage."""
    if tensor.layout != torch.strided:
        return tensor.detach().to(device, dtype, copy=True).requires_grad_(tensor.requires_grad)
    count = tensor.untyped_storage().nbytes() // tensor.element_size()
    storage = tensor.detach().as_strided([count], [1], 0).to(device, dtype, copy=True)
    view = storage.as_strided(tensor.shape, tensor.stride(), tensor.storage_offset())
    return view.requires_grad_(tensor.requires_grad)


class Trial:
    """One sample, run through one form of an operation: plain, not contiguous, in place or out=."""

    def __init__(self, op, sample, form="plain"):
        self.op, self.sample, self.form = op, sample, form

    def arguments(self, device, widen):
        def convert(value):
            if is_tensor(value):
                wide = widen and value.is_floating_point()
                return copied(value, device, torch.float64 if wide else value.dtype)
            if widen and isinstance(value, torch.dtype) and value.is_floating_point:
                return torch.float64
            if type(value).__name__ == "LinearCrossEntropyOptions":
                # PyTorch's own defaults are less precise on devices that it does not know.
                policy = "accurate" if value.acc_policy == "auto" else value.acc_policy
                wide = torch.float64 if widen else torch.float32
                return dataclasses.replace(value, acc_policy=policy, acc_dtype=wide)
            return value

        is_scattered = self.form == "not contiguous" and device == DEVICE
        sample = self.sample.noncontiguous() if is_scattered else self.sample
        args, kwargs = tree_map(
            convert,
            ([sample.input, *sample.args], dict(sample.kwargs)),
            is_leaf=lambda value: isinstance(value, torch.Size),
        )
        is_factory = not any(map(is_tensor, tree_leaves((args, kwargs))))
        if "device" in kwargs or (is_factory and self.op.name != "broadcast_shapes"):
            kwargs["device"] = device
        if self.op.name == "tensor_split" and is_tensor(args[1]):
            args[1] = args[1].cpu()
        return args, kwargs

    def call(self, args, kwargs):
        if self.form in ("plain", "not contiguous"):
            return self.op(*args, **kwargs)
        if self.form == "in place":
            target = args[0].clone()
            self.op.inplace_variant(target, *args[1:], **kwargs)
            return target
        with torch.no_grad():
            out = tree_map(torch.zeros_like, self.op(*args, **kwargs))
            self.op(*args, **kwargs, out=out)
        return out

    def run(self, device, widen=False, indices=None):
        """The results, then the gradients, as they arrive on the CPU."""
        args, kwargs = self.arguments(device, widen)
        is_unstable = device == "cpu" and self.op.name in SORTS
        with StableSorts() if is_unstable else contextlib.nullcontext():
            results = self.call(args, kwargs)
        if self.op.name in CHOOSES_AMONG_TIES:
            results = self.with_ties_settled(args, kwargs, *results, indices)
        outputs = tree_leaves(results)
        if self.op.name in KEEPS_WIDE_STATISTICS:
            outputs = [x.to(outputs[0].dtype) for x in outputs]
        strays = any(is_tensor(x) and x.device.type != device for x in outputs)
        if strays and self.op.name not in ENDS_ON_THE_CPU:
            raise Mismatch("a result is not on the device")
        inputs = [x for x in tree_leaves((args, kwargs)) if is_tensor(x) and x.requires_grad]
        if inputs and self.form != "out=" and self.op.name not in UNINITIALISED:
            outputs += gradients(self.sample.output_process_fn_grad(results), inputs)
        if self.form == "not contiguous" and self.op.name not in UNINITIALISED:
            outputs += filter(is_tensor, tree_leaves((args, kwargs)))  # in case they are written
        return [x.detach().cpu() if is_tensor(x) else x for x in outputs]

    def with_ties_settled(self, args, kwargs, values, own, indices):
        """The values, and the elements at `indices`, through which the gradient then flows."""
        position = CHOOSES_AMONG_TIES[self.op.name] + 1
        x, dim = args[0], kwargs.get("dim", args[position] if len(args) > position else -1)
        ordered = values.detach().sort(dim).values if self.op.name == "topk" else values.detach()
        if indices is None:
            return values, values.detach(), ordered, own
        kept = indices if indices.dim() == x.dim() else indices.unsqueeze(dim)
        chosen = x.gather(dim, kept).reshape(values.shape)
        is_sorted = self.op.name != "topk" or kwargs.get("sorted", args[4:] != [False])
        return chosen, values.detach() if is_sorted else chosen.detach(), ordered, indices

    def check(self):
        """Returns False if the CPU refuses the sample."""
        state = torch.get_rng_state()
        try:
            expected = self.run("cpu")
        except REFUSALS:
            return False
        got = self.run(DEVICE)
        if self.op.name in UNINITIALISED:
            check_kinds(got, expected)
        elif not torch.equal(state, torch.get_rng_state()):
            check_moments(*([self.run(device) for _ in range(DRAWS)] for device in (DEVICE, "cpu")))
        else:
            indices = got[3] if self.op.name in CHOOSES_AMONG_TIES else None
            if indices is not None:
                expected = self.run("cpu", indices=indices)
            check_values(self.op, got, expected, functools.cache(lambda: self.exact(indices)))
        return True

    def exact(self, indices):
        try:
            return self.run("cpu", widen=True, indices=indices)
        except RuntimeError:
            return None


def gradients(results, inputs):
    outputs = [y for y in tree_leaves(results) if is_tensor(y) and y.requires_grad]
    if not outputs:
        return []
    # Sixteenths are the same in every type.
    generator = torch.Generator().manual_seed(0)
    seeds = [(torch.randint(-16, 17, y.shape, generator=generator) / 16).to(y) for y in outputs]
    return [*torch.autograd.grad(outputs, inputs, seeds, allow_unused=True, materialize_grads=True)]


def names_another_gpu(sample):
    """Where PyTorch has CUDA, `to` has such samples, and one backward pass cannot span two GPUs."""
    arguments = tree_leaves((sample.args, sample.kwargs))
    places = [x.device if is_tensor(x) else x for x in arguments]
    return any(isinstance(x, torch.device) and x.type == "cuda" for x in places)


def trials(op, dtype, most):
    differentiable = op.supports_autograd and dtype in op.supported_backward_dtypes("cpu")
    samples = [*op.sample_inputs("cpu", dtype, requires_grad=differentiable)]
    samples = [x for x in samples if not (differentiable and names_another_gpu(x))]
    for sample in spaced(samples, most):
        yield Trial(op, sample)
    if differentiable:
        # Without gradients, PyTorch takes other paths, and some OpInfos have more samples.
        plain = [*op.sample_inputs("cpu", dtype)]
        few = min(most, SAMPLES_WITH_VARIANTS)
        for sample in spaced(plain, few if len(plain) == len(samples) else most):
            yield Trial(op, sample)
    for sample in spaced(samples, min(most, SAMPLES_WITH_VARIANTS)):
        if "as_strided" not in op.name and all(
            x.layout == torch.strided for x in tree_leaves(sample.input) if is_tensor(x)
        ):
            yield Trial(op, sample, "not contiguous")
        if op.inplace_variant and not sample.broadcasts_input:
            yield Trial(op, sample, "in place")
        if op.supports_out:
            yield Trial(op, sample, "out=")


def spaced(items, most):
    count = min(len(items), most)
    return [items[(2 * i + 1) * len(items) // (2 * count)] for i in range(count)]


@dataclasses.dataclass
class Outcome:
    status: str  # native, fallback, raises, wrong, or untested if the CPU refuses every sample
    detail: str = ""
    trials: int = 0
    refused_by_cpu: int = 0


def outcome(op, dtype, most):
    set_rng_seed(0)
    before, result = torch.ops.anydnn.fallbacks(), Outcome("native")
    for trial in trials(op, dtype, most):
        try:
            if trial.check():
                result.trials += 1
            elif trial.form == "plain":
                result.refused_by_cpu += 1
        except REFUSALS as error:
            result.status = "wrong" if isinstance(error, Mismatch) else "raises"
            reason = str(error).partition("\n")[0]
            result.detail = f"{reason}\n{trial.form}: {trial.sample.summary()}"
            if result.status == "wrong":
                return result
    lacking = [name for name, n in torch.ops.anydnn.fallbacks().items() if n > before.get(name, 0)]
    if result.status == "native" and (lacking or result.trials == 0):
        result.status, result.detail = "fallback" if lacking else "untested", " ".join(lacking)
    return result
