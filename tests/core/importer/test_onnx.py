"""What the ONNX importer translates, and what it refuses."""

import numpy as np
import onnx
import onnx.parser
import pytest
from onnx import TensorProto, helper, numpy_helper

from support.command import compile_model, lamina_json, refusal, run_model
from support.onnx_builder import Net, run_onnxruntime
from support.peer import assert_like_onnxruntime

X = np.array([[-2, -1, 0.5], [1, 2, 3]], np.float32)


def parse(source, opset=17):
    header = f'<ir_version: 9, opset_import: ["": {opset}, "local": 1]>'
    return onnx.parser.parse_model(header + source)


def save(model, folder, name="net.onnx"):
    (folder / name).write_bytes(model if isinstance(model, bytes) else model.SerializeToString())
    return folder / name


def run(path, feeds, *flags):
    return run_model(compile_model(path, path.with_suffix(".lam"), *flags), feeds)


def message(path):
    return refusal("compile", path, "-o", path.with_suffix(".lam"))


def adding(weights):
    model = parse("g (float[2,3] x) => (float[2,3] y) { y = Add(x, w) }")
    model.graph.initializer.append(weights)
    return model


def external(location, **entries):
    weights = TensorProto(name="w", data_type=TensorProto.FLOAT, dims=[3], data_location=1)
    for key, value in {"location": location, **entries}.items():
        weights.external_data.add(key=key, value=str(value))
    return adding(weights)


def test_unsorted_unnamed_nodes_and_weights_among_the_inputs(tmp_path):
    model = parse("""g (float[2,3] x, float[3] w) => (float[2,3] y) <float[3] w = {1, 2, 3}> {
        y = Mul(b, a)
        b = Neg(a)
        a = Add(x, w)
    }""")
    model.graph.node[1].name = model.graph.node[2].name = "y"
    path = save(model, tmp_path, "NET.MODEL")
    np.testing.assert_array_equal(run(path, X)[0], -((X + [1, 2, 3]) ** 2))
    assert [layer["name"] for layer in lamina_json("inspect", path)["layers"]] == [
        "y_3",
        "y",
        "y_2",
    ]


@pytest.mark.parametrize("raw", [False, True])
@pytest.mark.parametrize(
    ("code", "bits", "values"),
    [
        (TensorProto.FLOAT16, [0x0001, 0xFBFF, 0x7C00], [2.0**-24, -65504, np.inf]),
        (TensorProto.BFLOAT16, [0x3F80, 0xC049, 0x7F00], [1, -3.140625, 2.0**127]),
    ],
)
def test_half_floats_become_f32(tmp_path, code, bits, values, raw):
    model = parse(f"g (float[3] x) => (float[3] y) {{ h = Cast<to={code}>(x) y = Add(h, w) }}")
    stored = {"raw_data": np.uint16(bits).tobytes()} if raw else {"int32_data": bits}
    model.graph.initializer.add(name="w", data_type=code, dims=[3], **stored)
    (y,) = run(save(model, tmp_path), np.zeros(3, np.float32))
    np.testing.assert_array_equal(y, np.float32(values))


@pytest.mark.parametrize(
    ("op", "attributes"),
    [("MaxPool", {}), ("AveragePool", {}), ("AveragePool", {"count_include_pad": 1})],
)
def test_valid_padding_with_ceil_mode(tmp_path, op, attributes):
    net = Net(opset=19)
    window = {"kernel_shape": [3, 2], "strides": [2, 3], "auto_pad": "VALID", "ceil_mode": 1}
    y = net.add(op, net.input("x", [1, 2, 6, 7]), **window, **attributes)
    assert_like_onnxruntime(net, [y], {"x": net.random(1, 2, 6, 7)}, tmp_path)


def test_the_first_mean_variance_normalization(tmp_path):
    net = Net(opset=7)
    x = net.input("x", [2, 3, 4, 5])
    outputs = [
        net.add("MeanVarianceNormalization", x, across_channels=across, normalize_variance=scales)
        for across in (0, 1)
        for scales in (0, 1)
    ]
    assert_like_onnxruntime(net, outputs, {"x": net.random(2, 3, 4, 5, deviation=3)}, tmp_path)


@pytest.mark.parametrize(
    ("opsets", "cause"), [({"": 30}, "has opset 30"), ({"com.acme": 1}, "declares no opset for")]
)
def test_an_unknown_opset_is_refused(tmp_path, opsets, cause):
    net = Net()
    y = net.add("Softmax", net.input("x", [2, 3, 4]))
    net.opsets = opsets
    assert cause in message(net.save(tmp_path / "net.onnx", y))


def test_functions_are_written_out(tmp_path):
    model = parse("""g (float[2,3] x) => (float[2,3] y, float[2,3] z) {
        y = local.Twice<slope = 0.5>(x)
        z = local.Leak(x)
    }
    <domain: "local", opset_import: ["": 17]>
    Leak <alpha: float = 0.25> (a) => (b) { t = LeakyRelu<alpha: float = @alpha>(a) b = Neg(t) }
    <domain: "local", opset_import: ["local": 1]>
    Twice <slope> (a) => (b) { t = local.Leak<alpha: float = @slope>(a) b = local.Leak(t) }""")

    def leak(x, alpha):
        return -np.where(x > 0, x, alpha * x)

    y, z = run(save(model, tmp_path), X)
    np.testing.assert_array_equal(y, leak(leak(X, 0.5), 0.25))
    np.testing.assert_array_equal(z, leak(X, 0.25))


def test_functions_cannot_grow_without_end(tmp_path):
    def function(level, callee):
        return f"""<domain: "local", opset_import: ["local": 1]>
            F{level} (a) => (b) {{ t = local.F{callee}(a) b = local.F{callee}(t) }}"""

    graph = "g (float[1] x) => (float[1] y) { y = local.F0(x) }"
    assert '"F0" that calls itself' in message(save(parse(graph + function(0, 0)), tmp_path))
    doubling = "".join(function(level, level + 1) for level in range(60))
    assert "grows past the limit" in message(save(parse(graph + doubling), tmp_path))


def test_withdrawn_operators(tmp_path):
    model = parse(
        """g (float[1,2,5,6] x) => (float y, float z) {
        s = ImageScaler<scale = 2.0, bias = [1.0, -1.0]>(x)
        a = Affine<alpha = 3.0, beta = 0.5>(s)
        y = Crop<border = [1, 2, 3, 0]>(a)
        z = Crop<border = [1, 2, 0, 0], scale = [2, 4]>(x)
    }""",
        opset=7,
    )
    x = np.arange(60, dtype=np.float32).reshape(1, 2, 5, 6)
    y, z = run(save(model, tmp_path), x)
    np.testing.assert_array_equal(y, (3 * (2 * x + [[[1]], [[-1]]]) + 0.5)[:, :, 2:, 1:3])
    np.testing.assert_array_equal(z, x[:, :, 2:4, 1:5])


@pytest.mark.parametrize("entries", [{"offset": 8, "length": 12}, {"offset": 8}])
def test_external_data(tmp_path, entries):
    (tmp_path / "my data").mkdir()
    np.arange(6, dtype=np.float32).tofile(tmp_path / "my data" / "w.bin")
    path = save(external("my data/w.bin", **entries), tmp_path)
    np.testing.assert_array_equal(run(path, X)[0], X + [2, 3, 4])


def test_external_data_stays_inside_the_folder(tmp_path):
    folder = tmp_path / "model"
    folder.mkdir()
    (tmp_path / "model.bin").write_bytes(bytes(12))
    (folder / "link.bin").symlink_to(tmp_path / "model.bin")
    (folder / "short.bin").write_bytes(bytes(8))
    for location in ["../model.bin", tmp_path / "model.bin", "link.bin"]:
        assert "outside the model's folder" in message(save(external(location), folder))
    assert '"absent.bin", which is missing' in message(save(external("absent.bin"), folder))
    assert "truncated" in message(save(external("short.bin", length=12), folder))
    assert "no number of bytes" in message(save(external("short.bin", offset=-4), folder))


def test_all_that_is_unsupported_is_listed_at_once(tmp_path):
    model = parse("""g (float[2,3] x, bool c) => (float y, float z, float s) {
        r = Relu(x)
        y = If(c) <then_branch = a () => (float p) { p = Abs(r) },
                   else_branch = b () => (float q) { q = Neg(r) }>
        z = local.Warp(y)
        s = Add(x, words)
    }""")
    model.graph.initializer.append(helper.make_tensor("words", TensorProto.STRING, [1], [b"a"]))
    path = save(model, tmp_path)
    text = message(path)
    for part in [
        "3 problems",
        "control flow",
        "local::Warp",
        '"words" has the element type string',
    ]:
        assert part in text
    np.testing.assert_array_equal(run(path, X, "--output", "r")[0], np.maximum(X, 0))


def test_an_if_that_shapes_decide_leaves_one_branch(tmp_path):
    """As PyTorch writes squeeze(0) for an open batch. The other branch could not be compiled."""
    path = save(
        parse("""g (float[N,3] x) => (float y) <int64[1] zero = {0}, int64[1] one = {1}> {
        n = Shape<end = 1>(x)
        single = Equal(n, one)
        y = If(single) <
            then_branch = a () => (float t) { t = Squeeze(x, zero) },
            else_branch = b () => (float t) <float[3] w = {1, 2, 3}> {
                many = Not(single)
                t = If(many) <then_branch = c () => (float u) { u = Mul(x, w) },
                              else_branch = d () => (float u) { u = local.Warp(x) }>
            }>
    }"""),
        tmp_path,
    )
    np.testing.assert_array_equal(run(path, X[:1])[0], X[0], strict=True)
    np.testing.assert_array_equal(run(path, X, "--shape", "2x3")[0], X * [1, 2, 3])


def test_a_fault_in_the_branch_taken_is_reported(tmp_path):
    model = parse("""g (float[2,3] x) => (float y) <bool c = {1}> { y = local.Pick(c, x) }
    <domain: "local", opset_import: ["": 17, "local": 1]>
    Pick (c, x) => (y) {
        y = If(c) <then_branch = a () => (float t) { t = local.Warp(x) },
                   else_branch = b () => (float t) { t = local.Weft(x) }>
    }""")
    text = message(save(model, tmp_path))
    assert "1 problem" in text and "local::Warp" in text
    model.graph.node[0].input[0] = ""
    assert "control flow" in message(save(model, tmp_path))


def test_members_of_a_split_sequence(tmp_path):
    model = parse("""g (float[2,3] x) => (float a, float b, float c)
        <int64 first = {0}, int64 last = {-1}, int64 two = {2}, int64[2] sizes = {1, 2}> {
        rows = SplitToSequence<keepdims = 0>(x)
        chunks = SplitToSequence<axis = -1>(x, two)
        parts = SplitToSequence<axis = 1>(x, sizes)
        a = SequenceAt(rows, first)
        b = SequenceAt(chunks, last)
        c = SequenceAt(parts, last)
    }""")
    for got, wanted in zip(run(save(model, tmp_path), X), [X[0], X[:, 2:], X[:, 1:]], strict=True):
        np.testing.assert_array_equal(got, wanted, strict=True)


def floats(dims, count):
    return adding(TensorProto(name="w", data_type=1, dims=dims, raw_data=bytes(4 * count)))


def with_input(dims):
    model = parse("g (float[1] x) => (float y) { y = Relu(x) }")
    model.graph.input[0].CopyFrom(helper.make_tensor_value_info("x", TensorProto.FLOAT, dims))
    return model


BAD_FILES = {
    "net.onnx is empty": b"",
    "Git LFS pointer": b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n",
    "a zip archive": b"PK\x03\x04" + bytes(40),
    "a PNG image": b"\x89PNG\r\n\x1a\n" + bytes(40),
    "a web page": b"<!DOCTYPE html><html></html>",
    "another format": b"just some words\n",
    'node "b" (Relu, opset 17): it lies on a cycle': parse(
        "g (float[1] x) => (float b) { a = Add(x, b) b = Relu(a) }"
    ),
    'its input "ghost" is dangling': parse("g (float[1] x) => (float y) { y = Add(x, ghost) }"),
    'output "ghost" is dangling': parse("g (float[1] x) => (float ghost) { y = Relu(x) }"),
    '"y" is defined more than once': parse("g (float[1] x) => (float y) { y = Abs(x) y = Neg(x) }"),
    'tensor "w" has too few values': floats([2, 3], 5),
    'tensor "w" has too many values': floats([3], 4),
    '"w" cannot be held: the shape [-3] has a negative dimension': floats([-3], 3),
    '"w" cannot be held: float32 [1048576, 1048576] is larger than': floats([2**20, 2**20], 1),
    '"w" has 9 axes': floats([1] * 9, 1),
    'input "x": the shape [1, -5] has a negative dimension': with_input([1, -5]),
    'input "x": float32 [4611686018427387904, 8] is larger': with_input([2**62, 8]),
    'input "x" has open dimensions': with_input([1, -1]),
}


@pytest.mark.parametrize("cause", BAD_FILES)
def test_bad_file(tmp_path, cause):
    assert cause in message(save(BAD_FILES[cause], tmp_path))


def test_a_file_cut_anywhere_is_called_truncated(tmp_path):
    model = adding(numpy_helper.from_array(X, "w"))
    del model.opset_import[1]
    whole = model.SerializeToString()
    for size in [1, 2, 3, len(whole) // 2, len(whole) - 7, len(whole) - 6, len(whole) - 1]:
        assert "truncated" in message(save(whole[:size], tmp_path)), size


def test_a_long_chain_in_reverse_order(tmp_path):
    net = Net()
    x = net.input("x", [2, 3])
    for _ in range(2500):
        x = net.add("Transpose", net.add("Add", x, np.float32(1)))
    net.nodes.reverse()
    path = net.save(tmp_path / "net.onnx", x)
    np.testing.assert_array_equal(run(path, X)[0], X + 2500)


def test_a_model_with_no_input_shape_takes_one_from_the_flag(tmp_path):
    path = save(with_input(None), tmp_path)
    assert "--shape" in message(path)
    expected = run_onnxruntime(path, X)[0]
    np.testing.assert_array_equal(run(path, X, "--shape", "x=2x3")[0], expected)
