"""Forms of operators that ONNX's node tests leave out, against the CPU provider."""

import itertools
import random

import numpy as np
import pytest
from support import assert_agree, compare, cpu_session, normal, session_for, single_node

import anydnn

# A GPU's driver compiles every distinct kernel.
DRAWS = 60 if anydnn.Device().id == "cpu" else 6
LAST = np.iinfo(np.int64).max


def check(*arguments, tolerance=1e-5, **attributes):
    try:
        compare(*single_node(*arguments, **attributes), tolerance=tolerance)
    except Exception as error:
        error.add_note(f"{arguments[0]} {[x.shape for x in arguments[1]]} {attributes}")
        raise


def draws():
    return (random.Random(seed) for seed in range(DRAWS))


def window(draw, dilates=True):
    """The spatial sizes of an image, and the attributes of a window over it."""
    rank = draw.choice([1, 2, 2, 3])

    def each(low, high):
        return [draw.randint(low, high) for _ in range(rank)]

    attributes = {"kernel_shape": each(1, 3), "strides": each(1, 3)}
    if draw.random() < 0.3:
        attributes["strides"] = [draw.randint(1, size) for size in attributes["kernel_shape"]]
        attributes["auto_pad"] = draw.choice(["SAME_UPPER", "SAME_LOWER", "VALID"])
    else:
        attributes["pads"] = [draw.randrange(size) for size in attributes["kernel_shape"] * 2]
        attributes["dilations"] = each(1, 2 if dilates else 1)
    return each(5, 8), attributes


def test_convolution():
    for draw in draws():
        sizes, attributes = window(draw)
        groups = draw.choice([1, 2, 4])
        weights = [normal(8, 4 // groups, *attributes["kernel_shape"]), normal(8)]
        check("Conv", [normal(2, 4, *sizes)], weights, group=groups, **attributes)


def test_transposed_convolution():
    for draw in draws():
        sizes, attributes = window(draw)
        attributes["output_padding"] = [draw.randrange(step) for step in attributes["strides"]]
        groups = draw.choice([1, 2])
        weights = [normal(4, 3, *attributes["kernel_shape"]), normal(3 * groups)]
        check("ConvTranspose", [normal(2, 4, *sizes)], weights, group=groups, **attributes)


@pytest.mark.parametrize("operator", ["MaxPool", "AveragePool", "LpPool"])
def test_pooling(operator):
    for draw in draws():
        sizes, attributes = window(draw)
        attributes["ceil_mode"] = draw.randint(0, "pads" in attributes)
        if operator == "AveragePool":
            attributes["count_include_pad"] = draw.randint(0, 1)
        if operator == "MaxPool":
            attributes |= {"outputs": draw.randint(1, 2), "storage_order": draw.randint(0, 1)}
        check(operator, [normal(2, 3, *sizes)], **attributes)


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
def test_resize(mode):
    for draw in draws():
        coordinates = draw.choice(
            [
                "half_pixel",
                "asymmetric",
                "align_corners",
                "pytorch_half_pixel",
                "half_pixel_symmetric",
            ]
        )
        if coordinates == "align_corners" or draw.random() < 0.5:
            constants = [None, None, [2, 3, draw.randint(2, 14), draw.randint(2, 14)]]
        else:
            constants = [None, np.float32([1, 1, *draw.choices([0.5, 0.7, 1, 1.5, 2, 3], k=2)])]
        rounding = draw.choice(["floor", "ceil", "round_prefer_floor", "round_prefer_ceil"])
        attributes = {"coordinate_transformation_mode": coordinates, "nearest_mode": rounding}
        check("Resize", [normal(2, 3, 6, 7)], constants, mode=mode, **attributes)


def test_slices():
    ends = [-LAST, -9, -5, -2, 0, 1, 4, 9, LAST]
    for draw in draws():
        bounds = [draw.choices(ends, k=2) for _ in range(2)]
        check("Slice", [normal(4, 3, 5)], [*bounds, [-1, 0], draw.choices([-3, -1, 1, 2], k=2)])


@pytest.mark.parametrize("mode", ["constant", "edge", "reflect", "wrap"])
def test_padding(mode):
    check("Pad", [normal(3, 3, 4, 3, 4)], [[1, 0, 2, 0, 1, 0, 2, 1, 0, 2]], mode=mode)
    check("Pad", [normal(6, 7)], [[-1, 2, 2, -2]], mode=mode)


@pytest.mark.parametrize(
    ("equation", "shapes"),
    [
        ("bqnc,bnchw->bqnhw", [(2, 3, 2, 4), (2, 2, 4, 3, 2)]),
        ("...ij,...jk", [(2, 1, 3, 4), (1, 5, 4, 2)]),
        ("ij,jk,kl->li", [(2, 3), (3, 4), (4, 5)]),
        ("i,j", [(3,), (4,)]),
        ("iij,jk->k", [(3, 3, 2), (2, 4)]),
        ("ba", [(2, 3)]),
    ],
)
def test_einsum(equation, shapes):
    check("Einsum", [normal(*shape) for shape in shapes], equation=equation)


@pytest.mark.parametrize(("operator", "gates"), [("RNN", 1), ("GRU", 3), ("LSTM", 4)])
@pytest.mark.parametrize("direction", ["reverse", "bidirectional"])
def test_recurrent_layers_start_from_their_states(operator, gates, direction):
    count, states = 1 + (direction == "bidirectional"), 1 + (operator == "LSTM")
    weights = [normal(count, gates * 5, 3), normal(count, gates * 5, 5), normal(count, gates * 10)]
    constants = [*(w / 2 for w in weights), None, *(normal(count, 2, 5) for _ in range(states))]
    own = {"linear_before_reset": 1} if operator == "GRU" else {}
    own |= {"hidden_size": 5, "direction": direction}
    check(operator, [normal(4, 2, 3)], constants, outputs=1 + states, **own)


def test_older_forms():
    x = normal(2, 3, 4, 5)
    check("Softmax", [x], opset=11, axis=1)
    check("Clip", [x], opset=9, min=-0.5)
    check("Pad", [x], opset=9, pads=[0, 0, 1, 2, 0, 0, 2, 1], value=1.5)
    check("Slice", [x], opset=9, starts=[1, -3], ends=[9, -1], axes=[1, 3])
    check("Split", [x], outputs=2, opset=11, axis=3, split=[2, 3])
    check("Unsqueeze", [x], opset=11, axes=[-1, 1])
    check("ReduceSum", [x], opset=11, axes=[1, -1], keepdims=0)
    check("TopK", [x], outputs=2, opset=9, k=2)
    check("GlobalLpPool", [x], p=3)
    for mode in ["nearest", "linear"]:
        check("Upsample", [x], opset=7, mode=mode, scales=[1.0, 1.0, 2.0, 1.5])
        check("Resize", [x], [np.float32([1, 1, 0.6, 2.5])], opset=10, mode=mode)


def test_integers_stay_exact():
    large = np.int64([2**53 + 1, -(2**40) - 7, 7, -7])
    for operator, other in itertools.product(["Div", "Mod", "Add", "Max"], [3, -(2**33)]):
        check(operator, [large], [np.int64(other)])
    check("Pow", [np.int64([123457, -3])], [np.float32(2)])
    check("Clip", [large], [np.int64(-(2**40)), np.int64(2**53)])
    check("Pad", [large], [[1, 1], np.int64(2**53 + 3)])
    check("Cast", [np.float32([0.5, -1.9, 0, 3e9])], to=7)
    check("Cast", [np.float32([0.5, -0.0, np.nan])], to=9)


def test_quantised_products_are_exact():
    a, b = np.random.default_rng(0).integers(200, 256, (2, 3, 700), np.uint8)
    model, inputs = single_node("MatMulInteger", [a], [b.T, np.uint8(1), np.uint8([0, 2, 3])])
    expected = (np.int32(a) - 1) @ (np.int32(b.T) - np.int32([0, 2, 3]))
    assert_agree(session_for(model).run(None, inputs), [expected])
    check("DynamicQuantizeLinear", [np.zeros(4, np.float32)], outputs=3)


def test_infinity_and_nan():
    x = np.float32([np.inf, -np.inf, np.nan, 0, -100, 100])
    for operator in ["Relu", "Softplus", "Sigmoid", "Tanh", "Abs", "Elu", "LeakyRelu", "IsInf"]:
        check(operator, [x])
    check("Max", [x], [np.float32(1)])


def test_empty_tensors():
    check("Conv", [normal(0, 2, 5, 5)], [normal(3, 2, 3, 3)])
    check("MaxPool", [normal(0, 2, 5, 5)], kernel_shape=[2, 2])
    check("Resize", [normal(0, 2, 3, 3)], [None, np.float32([1, 1, 2, 2])])
    check("MatMul", [normal(3, 0), normal(0, 2)])
    check("Gemm", [normal(0, 3)], [normal(3, 2), normal(2)])
    check("Gather", [normal(3, 2), np.zeros((0, 4), np.int64)])
    check("GatherND", [normal(3, 2), np.zeros((0, 2), np.int64)])
    check("ScatterND", [normal(3, 2), np.zeros((0, 1), np.int64), normal(0, 2)])
    check("Concat", [normal(0, 2), normal(3, 2)], axis=0)
    check("Reshape", [normal(0, 4)], [[-1, 2, 2]])
    check("TopK", [normal(0)], [[0]], outputs=2)
    check("NonZero", [np.zeros((2, 3), np.float32)])
    check("ArgMax", [normal(0, 3)], axis=1)
    check("LayerNormalization", [normal(0, 3)], [normal(3)])
    check("Softmax", [normal(2, 0)])


@pytest.mark.sample
def test_float16_models_accumulate_in_float32():
    x = np.float16([[32] * 128])
    model, inputs = single_node("MatMul", [x], [np.float16([[32]] * 64 + [[-32]] * 63 + [[-31]])])
    assert_agree(session_for(model).run(None, inputs), [np.float16([[32]])], 0)
    model, inputs = single_node("ReduceMean", [np.full((256, 256), 2, np.float16)])
    assert_agree(session_for(model).run(None, inputs), cpu_session(model).run(None, inputs), 0)
