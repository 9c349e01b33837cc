"""The operators that end a symbol of the Module API.

MXNet makes them give predictions, and start a backward pass of their own. Here they give the
predictions outside training, and in it the loss that has that gradient.
"""

import functools
import math
from collections.abc import Callable

import anydnn
from anydnn import Tensor
from anydnn.mxnet._attributes import Attributes
from anydnn.mxnet._operators.table import Context, Kernel, operator

Run = Callable[..., Tensor]


def _head(predict: Run, loss: Run, attributes: Attributes, context: Context) -> Kernel:
    scale = attributes.real("grad_scale", 1.0)
    if context.training:
        return Kernel(lambda x, label: loss(x, label.detach()) * scale, is_loss=True)
    return Kernel(predict, inputs_read=1, is_loss=True)


@operator("SoftmaxOutput")
def _softmax_output(attributes: Attributes, context: Context) -> Kernel:
    attributes.refuse_flags("multi_output", "out_grad")
    attributes.word("smooth_alpha", "0 0.0", None)
    by_last_axis = attributes.flag("preserve_shape")
    ignored = attributes.real("ignore_label", -1.0)
    if not attributes.flag("use_ignore") or abs(ignored) >= 2**31:
        ignored = -(2**62)
    normalization = attributes.word("normalization", "null batch valid", "null")

    def rows(x: Tensor) -> Tensor:
        return x.flatten(0, -2) if by_last_axis else x.flatten(1)

    def loss(x: Tensor, label: Tensor) -> Tensor:
        index = label.flatten().to(anydnn.int64)
        total = rows(x).cross_entropy(index, reduction="sum", ignore_index=int(ignored))
        if normalization == "valid":
            return total / (index != int(ignored)).sum().clamp(1)
        return total / len(index) if normalization == "batch" else total

    return _head(lambda x: rows(x).softmax(1).reshape(x.shape), loss, attributes, context)


def _regression(predict: Run, total: Run, attributes: Attributes, context: Context) -> Kernel:
    def loss(x: Tensor, label: Tensor) -> Tensor:
        return total(x, label.reshape(x.shape).to(x.dtype), "sum") / math.prod(x.shape[1:])

    return _head(predict, loss, attributes, context)


for _name, _predict, _total in (
    ("Linear", lambda x: x, lambda *arguments: anydnn.mse_loss(*arguments) / 2),
    ("MAE", lambda x: x, anydnn.l1_loss),
    ("Logistic", anydnn.sigmoid, anydnn.binary_cross_entropy_with_logits),
):
    operator(f"{_name}RegressionOutput")(functools.partial(_regression, _predict, _total))


@operator("MakeLoss make_loss")
def _make_loss(attributes: Attributes, context: Context) -> Kernel:
    scale = attributes.real("grad_scale", 1.0)
    by_batch = attributes.word("normalization", "null batch", "null") == "batch"

    def loss(x: Tensor) -> Tensor:
        # MXNet counts all dimensions but the last as the batch, so a vector is one sample.
        return x * scale / (math.prod(x.shape[:-1]) if by_batch else 1)

    return Kernel(loss if context.training else lambda x: x, is_loss=True)
