"""Small models, and comparisons with ONNX Runtime's CPU provider."""

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

from anydnn.ort import InferenceSession

RUNS = 3  # the first goes node by node, the second is recorded, and the third repeats that
_generator = np.random.default_rng(0)


def normal(*shape):
    return _generator.standard_normal(shape, np.float32)


def quiet_options():
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    return options


def session_for(model, cpu_fallback=False, rewritten=True, **options):
    """Unless the model is `rewritten` by ONNX Runtime first, the provider sees every node."""
    own = quiet_options()
    if not rewritten:
        own.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return InferenceSession(model, cpu_fallback=cpu_fallback, sess_options=own, **options)


def cpu_session(model):
    return onnxruntime.InferenceSession(model, quiet_options(), ["CPUExecutionProvider"])


def parsed(text, opset=21, **weights):
    """A model from a graph in ONNX's text form."""
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": {opset}]> {text}')
    model.graph.initializer.extend(numpy_helper.from_array(w, name) for name, w in weights.items())
    return model.SerializeToString()


def single_node(operator, variables, constants=(), outputs=1, opset=21, **attributes):
    """A model of one node, and its inputs. A constant that is None is left out."""
    inputs = {f"x{i}": x for i, x in enumerate(variables)}
    names = ["" if value is None else f"c{i}" for i, value in enumerate(constants)]
    results = [f"y{i}" for i in range(outputs)]
    graph = helper.make_graph(
        [helper.make_node(operator, [*inputs, *names], results, **attributes)],
        operator,
        [
            helper.make_tensor_value_info(
                name, helper.np_dtype_to_tensor_dtype(x.dtype), [None] * x.ndim
            )
            for name, x in inputs.items()
        ],
        [helper.make_empty_tensor_value_info(name) for name in results],
        [numpy_helper.from_array(np.asarray(c), name) for name, c in zip(names, constants) if name],
    )
    model = helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", opset)])
    return model.SerializeToString(), inputs


def assert_agree(outputs, expected, tolerance=1e-5):
    """Floats may differ by `tolerance` times the largest finite size in the expected tensor."""
    for got, want in zip(outputs, expected, strict=True):
        if want.dtype.kind != "f":
            np.testing.assert_array_equal(got, want, strict=True)
            continue
        largest = np.abs(want[np.isfinite(want)]).max(initial=0)
        np.testing.assert_allclose(got, want, rtol=0, atol=tolerance * largest, strict=True)


def compare(model, *feeds, tolerance=1e-5, **options):
    """Runs each set of inputs several times, and gives the session."""
    session, reference = session_for(model, **options), cpu_session(model)
    for inputs in feeds:
        expected = reference.run(None, inputs)
        for _ in range(RUNS):
            assert_agree(session.run(None, inputs), expected, tolerance)
    return session
