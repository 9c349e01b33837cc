"""Partitions, replay, dynamic shapes, memory on the device, threads and errors."""

import gc
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from onnxruntime.capi.onnxruntime_pybind11_state import InvalidArgument, InvalidProtobuf
from support import assert_agree, compare, cpu_session, normal, parsed, quiet_options, session_for

import anydnn
import anydnn.ort

NETWORK = parsed(
    """g (float[N, 8, H, W] x) => (float[N, K] y) {
        c = Conv <pads = [1, 1, 1, 1]> (x, w)
        n = BatchNormalization (c, scale, shift, mean, variance)
        r = Relu (n)
        size = Shape <end = 1> (x)
        rest = Constant <value_ints = [-1]> ()
        shape = Concat <axis = 0> (size, rest)
        y = Reshape (r, shape)
    }""",
    w=normal(64, 8, 3, 3),
    **{name: normal(64) ** 2 for name in ["scale", "shift", "mean", "variance"]},
)
PRODUCT = parsed("g (float[N, K] x) => (float[N, 3] y) { y = MatMul (x, w) }", w=normal(4, 3))
LOOKUP = parsed("g (int64[N] i) => (float[N, 2] y) { y = Gather (table, i) }", table=normal(5, 2))
MIXED = parsed(
    """g (float[2, 3, 3] x) => (float[2, 3, 3] y, float[2] z) {
        a = MatMul (x, x)
        [volume] d = Det (a)
        axes = Constant <value_ints = [1, 2]> ()
        u = Unsqueeze (d, axes)
        b = Mul (a, u)
        y = MatMul (b, a)
        e = Det (y)
        z = Atan (e)
    }"""
)


def python(*arguments, **environment):
    return subprocess.run(
        [sys.executable, *map(str, arguments)],
        env=os.environ | environment,
        capture_output=True,
        text=True,
        check=False,
    )


def growth(device, action):
    names = ["kernels_launched", "kernels_replayed", "plans_built", "bytes_in_use"]
    before = device.counters()
    action()
    return {name: getattr(device.counters(), name) - getattr(before, name) for name in names}


@pytest.mark.sample
def test_a_partition_is_one_replayed_plan_with_its_constants_folded():
    session = session_for(NETWORK, rewritten=False)
    assert {node.operator for node in session.report} >= {"BatchNormalization", "Shape"}
    for _ in range(6):
        inputs = {"x": normal(1, 8, 6, 6)}
        assert_agree(session.run(None, inputs), cpu_session(NETWORK).run(None, inputs))
    grown = growth(session.device, lambda: session.run(None, inputs))
    assert grown["plans_built"] == grown["bytes_in_use"] == 0
    # The convolution, and a change of layout on either side.
    assert 1 <= grown["kernels_launched"] == grown["kernels_replayed"] <= 3


@pytest.mark.sample
def test_a_busy_session_does_not_cut_the_first_run_of_another():
    """Other cuts would fuse other kernels than those that were compiled ahead of time."""

    def layers(count):
        steps = " ".join(f"p{i} = MatMul (x{i}, w) x{i + 1} = Tanh (p{i})" for i in range(count))
        text = f"g (float[8, 8] x0) => (float[8, 8] x{count}) {{ {steps} }}"
        return session_for(parsed(text, w=normal(8, 8)))

    busy, other, inputs = layers(150), layers(140), {"x0": normal(8, 8)}
    for _ in range(4):
        busy.run(None, inputs)
    before = other.device.counters().plans_built
    other.run(None, inputs)
    assert other.device.counters().plans_built == before + 1


def test_many_shapes_share_one_copy_of_the_weights():
    model = parsed(
        "g (float[N, 512] x) => (float[N, 512] y) { t = Transpose (w) y = MatMul (x, t) }",
        w=normal(512, 512),
    )
    session = compare(model, {"x": normal(1, 512)})
    reference = cpu_session(model)

    def run_all():
        for rows in [*range(2, 22), 1, 2]:  # more than it keeps
            for _ in range(3):
                inputs = {"x": normal(rows, 512)}
                assert_agree(session.run(None, inputs), reference.run(None, inputs))

    assert growth(session.device, run_all)["bytes_in_use"] < 512 * 512 * 4


def test_dynamic_shapes():
    shapes = [(1, 8, 5, 5), (3, 8, 4, 7), (1, 8, 5, 5), (2, 8, 1, 1)]
    compare(NETWORK, *({"x": normal(*shape)} for shape in shapes))


def test_shapes_that_depend_on_values():
    given = parsed(
        "g (float[N] x, int64[2] s) => (float[A, B] y) { r = Reshape (x, s) y = Softmax (r) }"
    )
    compare(given, *({"x": normal(24), "s": np.int64(s)} for s in [(4, 6), (6, 4), (4, 6)]))
    found = parsed("g (float[N] x) => (int64[1, M] y) { r = Relu (x) y = NonZero (r) }")
    compare(found, *({"x": normal(size)} for size in [40, 40, 40, 5, 5]))


def test_outputs_that_are_inputs_weights_or_each_other():
    model = parsed(
        """g (float[2, 3] x, float[2, 3] z) => (float[6] a, float[6] b, float[3] c, int64[2] d) {
            flat = Constant <value_ints = [6]> ()
            a = Reshape (x, flat)
            s = Add (x, z)
            b = Reshape (s, flat)
            c = Identity (w)
            d = Shape (s)
        }""",
        w=normal(3),
    )
    session = compare(model, *({"x": normal(2, 3), "z": normal(2, 3)} for _ in range(2)))
    x = normal(2, 3)
    same = session.upload(x)
    for _ in range(3):
        outputs = session.run_on_device({"x": same, "z": same})
        np.testing.assert_array_equal(outputs[1].numpy(), 2 * x.ravel())


@pytest.mark.sample
def test_the_report_says_what_is_left_to_the_cpu_and_why():
    session = compare(
        MIXED, *({"x": normal(2, 3, 3)} for _ in range(2)), cpu_fallback=True, tolerance=1e-3
    )
    assert [(node.partition, node.operator) for node in session.report] == [
        *[(0, "MatMul"), (1, "Unsqueeze"), (1, "Mul"), (1, "MatMul")],
        *[(None, "Det"), (None, "Det"), (None, "Atan")],
    ]
    assert session.report.on_cpu[0] == anydnn.ort.Placement(
        None, "Det", "volume", "the operator is not implemented"
    )
    assert "too light" in session.report.on_cpu[2].reason
    with pytest.raises(
        anydnn.errors.UnsupportedError, match="2 Det: the operator is not implemented"
    ):
        session_for(MIXED)


def test_the_bodies_of_loops_and_branches():
    model = parsed(
        """g (float[3, 3] x, int64 n, bool c) => (float[3, 3] y, float[T, 3, 3] all) {
            first = MatMul (x, w)
            last, all = Loop (n, c, first) <body = step (int64 i, bool go, float[3, 3] s)
                    => (bool on, float[3, 3] t, float[3, 3] seen) {
                on = Identity (go)
                p = MatMul (s, w)
                t = Tanh (p)
                seen = Add (t, x)
            }>
            y = If (c) <then_branch = a () => (float[3, 3] u) { u = MatMul (last, first) },
                        else_branch = b () => (float[3, 3] v) { v = Neg (last) }>
        }""",
        w=normal(3, 3) / 2,
    )
    feeds = ({"x": normal(3, 3), "n": np.array(4), "c": np.array(c)} for c in [True, False])
    session = compare(model, *feeds, cpu_fallback=True)
    assert len({node.partition for node in session.report} - {None}) == 3


@pytest.mark.sample
def test_float16_is_an_option():
    inputs = {"x": normal(1, 8, 6, 6)}
    session = compare(NETWORK, inputs, float16=True, tolerance=3e-3)
    with pytest.raises(AssertionError):
        assert_agree(session.run(None, inputs), cpu_session(NETWORK).run(None, inputs))


def test_the_autocast_of_the_calling_thread_does_not_reach_the_model():
    with anydnn.autocast(anydnn.bfloat16):
        compare(PRODUCT, {"x": normal(2, 4)})


@pytest.mark.sample
def test_values_stay_on_the_device_between_sessions():
    first = session_for(PRODUCT)
    second = session_for(parsed("g (float[N, 3] y) => (float[N, 3] z) { z = Neg (y) }"))
    arrays = [normal(2, 4) for _ in range(4)]
    results = [second.run_on_device({"y": first.run_on_device({"x": x})[0]})[0] for x in arrays]
    del first, second
    for x, result in zip(arrays, results):
        assert result.device_name() != "cpu"
        assert_agree([-result.numpy()], cpu_session(PRODUCT).run(None, {"x": x}))


def test_bound_values_are_updated_in_place():
    session = session_for(PRODUCT)
    x, y = session.upload(normal(2, 4)), session.upload(normal(2, 3))
    binding = session.io_binding()
    binding.bind_ortvalue_input("x", x)
    binding.bind_ortvalue_output("y", y)
    for _ in range(4):
        x.update_inplace(array := normal(2, 4))
        session.run_with_iobinding(binding)
        assert_agree([y.numpy()], cpu_session(PRODUCT).run(None, {"x": array}))


def test_a_session_gives_its_memory_back():
    device = anydnn.Device()

    def use():
        compare(NETWORK, {"x": normal(1, 8, 9, 9)})
        gc.collect()
        device.synchronize()

    use()
    assert growth(device, use)["bytes_in_use"] <= 0


@pytest.mark.sample
def test_a_bad_index_reaches_only_its_own_thread():
    lookup, product = session_for(LOOKUP), session_for(PRODUCT)
    reference = cpu_session(PRODUCT)

    def work(number):
        if number % 3 == 0:
            with pytest.raises(InvalidArgument, match="index 5 is out of range"):
                lookup.run(None, {"i": np.int64([0, 5])})
        else:
            inputs = {"x": np.full((number % 2 + 1, 4), number, np.float32)}
            assert_agree(product.run(None, inputs), reference.run(None, inputs))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(300)))
    inputs = {"i": np.int64([-5, 4])}
    assert_agree(lookup.run(None, inputs), cpu_session(LOOKUP).run(None, inputs))


def test_a_wrong_shape_names_the_node_and_spoils_nothing():
    session = session_for(PRODUCT)
    with pytest.raises(
        InvalidArgument, match=r"MatMul on \[2, 5\], \[4, 3\]: .*cannot be multiplied"
    ):
        session.run(None, {"x": normal(2, 5)})
    with pytest.raises(InvalidArgument, match="Invalid rank for input: x"):
        session.run(None, {"x": normal(4)})
    inputs = {"x": normal(2, 4)}
    assert_agree(session.run(None, inputs), cpu_session(PRODUCT).run(None, inputs))


def test_a_truncated_model(tmp_path):
    (path := tmp_path / "half.onnx").write_bytes(NETWORK[: len(NETWORK) // 2])
    with pytest.raises(InvalidProtobuf, match="half.onnx"):
        session_for(path)


def test_a_missing_device_is_never_the_cpu():
    with pytest.raises(anydnn.Error, match="vulkan:9"):
        session_for(PRODUCT, device="vulkan:9")


@pytest.mark.parametrize(
    ("option", "words"),
    [
        ({"device": "vulkan:9"}, "vulkan:9"),
        ({"float16": "yes"}, "must be 0 or 1, got 'yes'"),
        ({"fp16": "1"}, "no option 'fp16'"),
        ({"report": "/no/such/folder"}, "cannot write the report"),
    ],
)
def test_a_bad_option(option, words):
    options = quiet_options()
    options.add_provider_for_devices([anydnn.ort.register()], option)
    with pytest.raises(Exception, match=words):
        onnxruntime.InferenceSession(PRODUCT, options, enable_fallback=False)


@pytest.mark.sample
def test_the_process_ends_quietly_with_live_sessions_and_values(tmp_path):
    (path := tmp_path / "model.onnx").write_bytes(PRODUCT)
    script = """if True:
        import sys, numpy, anydnn.ort
        session = anydnn.ort.InferenceSession(sys.argv[1])
        kept = [session.run_on_device({"x": numpy.ones((2, 4), "f")}) for _ in range(4)]
    """
    result = python("-c", script, path)
    assert (result.returncode, result.stdout, result.stderr) == (0, "", "")


@pytest.mark.sample
def test_after_tuning_ahead_of_time_nothing_is_compiled_or_tuned(tmp_path):
    if anydnn.Device().id == "cpu":
        pytest.skip("the cpu device compiles nothing")
    model = parsed(
        "g (float[N, 128] x) => (float[N, 128] y) { y = MatMul (x, w) }", w=normal(128, 128)
    )
    (path := tmp_path / "model.onnx").write_bytes(model)
    cache = {"ANYDNN_CACHE_DIR": str(tmp_path / "cache")}
    tuning = python("-m", "anydnn.ort", path, "--shape", "x=64x128", **cache)
    assert tuning.returncode == 0, tuning.stderr
    assert tuning.stdout.splitlines()[1].endswith("tuned 1")
    subprocess.run(["chmod", "-R", "a-w", tmp_path / "cache"], check=True)
    script = """if True:
        import sys, numpy, anydnn.ort
        session = anydnn.ort.InferenceSession(sys.argv[1])
        for _ in range(1000):
            session.run(None, {"x": numpy.ones((64, 128), "f")})
        counters = session.device.counters()
        print(counters.kernels_compiled, counters.kernels_tuned, counters.kernels_replayed >= 990)
    """
    assert python("-c", script, path, **cache).stdout == "0 0 True\n"


@pytest.mark.sample
def test_the_cpp_example(tmp_path):
    """It links the oldest ONNX Runtime that the provider serves."""
    (path := tmp_path / "model.onnx").write_bytes(
        model := parsed(
            """g (float[N, 2, 2] x) => (float[N] y) {
            a = MatMul (x, w)
            b = Add (a, v)
            y = Det (b)
        }""",
            w=normal(2, 2),
            v=normal(2, 2),
        )
    )
    command = [
        Path(anydnn.__file__).parent / "bin" / "onnxruntime_example",
        anydnn.ort.library_path(),
        path,
    ]
    name, value = subprocess.check_output(command, text=True).split()
    (expected,) = cpu_session(model).run(None, {"x": np.ones((1, 2, 2), np.float32)})
    assert (name, float(value)) == ("y:", pytest.approx(expected[0], 1e-4))
    missing = subprocess.run([*command, "vulkan:9"], capture_output=True, text=True, check=False)
    assert missing.returncode == 1 and "vulkan:9" in missing.stderr
