import numpy as np
import pytest

from support.command import compile_model, lamina_json, run_model, snr
from support.onnx_builder import Net, run_onnxruntime
from support.peer_check import assert_agrees


def written_out(net, x, axes, weight_shape, centres=True, multiplies=False, casts=False):
    def cast(tensor):
        return net.add("Cast", tensor, to=1) if casts else tensor

    def centred():
        return net.add("Sub", x, net.add("ReduceMean", x, axes=axes))

    value = centred() if centres else x
    if multiplies:
        square = net.add("Mul", value, value)
    else:
        square = net.add("Pow", cast(centred() if centres else x), np.float32(2))
    mean = net.add("ReduceMean", square, axes=axes)
    root = net.add("Sqrt", net.add("Add", mean, np.float32(0.01)))
    if multiplies:
        y = net.add("Mul", net.add("Reciprocal", root), value)
    else:
        y = net.add("Div", value, root)
    y = net.add("Mul", net.random(*weight_shape), cast(y))
    return net.add("Add", y, net.random(*weight_shape)) if centres else y


@pytest.mark.parametrize(
    ("expected", "form"),
    [
        ("LayerNormalization", {"axes": [-1], "weight_shape": [24]}),
        ("LayerNormalization", {"axes": [3, 2], "weight_shape": [5, 24], "multiplies": True}),
        ("LayerNormalization", {"axes": [-1], "weight_shape": [24], "casts": True}),
        ("AxisNormalization", {"axes": [1], "weight_shape": [12, 1, 1]}),
        ("RMSNormalization", {"axes": [-1], "weight_shape": [24], "centres": False, "casts": True}),
    ],
)
def test_a_written_out_normalization_becomes_one_layer(tmp_path, expected, form):
    net = Net()
    x = net.random(1, 12, 5, 24) + 1
    model = net.save(tmp_path / "net.onnx", written_out(net, net.input("x", x.shape), **form))
    artifact = compile_model(model, tmp_path / "net.lam")
    ops = [layer["op"].split("::")[-1] for layer in lamina_json("inspect", artifact)["layers"]]
    assert [op for op in ops if op != "Convert"] == [expected]
    assert snr(run_onnxruntime(model, x)[0], run_model(artifact, x)[0]) > 100


def group_norm(net, x):
    planes = net.add("Reshape", x, np.int64([0, 3, -1]))
    y = net.add("InstanceNormalization", planes, net.random(3), net.random(3))
    y = net.add("Mul", net.add("Reshape", y, net.add("Shape", x)), net.random(12, 1, 1))
    return net.add("Add", y, net.random(12, 1, 1))


def unit_length(net, x, least=1e-12):
    length = net.add("Clip", net.add("ReduceL2", x, axes=[1]), np.float32(least))
    return net.add("Div", x, net.add("Expand", length, net.add("Shape", x)))


def hidden(net):
    """The first key of each row stays."""
    return (net.random(5, 24) > 0) & (np.arange(24) > 0)


def shifted_windows(net, x):
    y = net.add("Reshape", x, np.int64([3, 4, 5, 24]))
    y = net.add("Add", y, np.float32(-100) * hidden(net))
    return net.add("Softmax", net.add("Reshape", y, np.int64([12, 5, 24])))


def masked_fill(net, x):
    return net.add("Softmax", net.add("Where", hidden(net), np.float32(-np.inf), x))


def mask_at_run_time(net, x):
    is_hidden = net.add("Less", net.add("Gather", x, np.int64([0]), axis=1), np.float32(-9))
    is_hidden = net.add("Cast", net.add("Or", is_hidden, hidden(net)), to=1)
    return net.add("Softmax", net.add("Add", x, net.add("Mul", is_hidden, np.float32(-1e4))))


@pytest.mark.parametrize(
    ("write", "expected"),
    [
        (group_norm, "GroupNormalization"),
        (unit_length, "LpNormalization"),
        (lambda net, x: unit_length(net, x, least=4), "Div"),
        (shifted_windows, "lamina::MaskedSoftmax"),
        (masked_fill, "lamina::MaskedSoftmax"),
        (mask_at_run_time, "lamina::MaskedSoftmax"),
    ],
)
def test_what_pytorch_writes_out_stays_in_integers(tmp_path, write, expected):
    net = Net()
    x = net.random(1, 12, 5, 24)
    y = net.add("MatMul", write(net, net.input("x", x.shape)), net.random(24, 4))
    model = net.save(tmp_path / "net.onnx", y)
    assert_agrees(model, {"x": x}, "f32", "int16", "int8")
    layers = lamina_json("inspect", model.with_suffix(".lam"))["layers"]
    assert [layer["precision"] for layer in layers if layer["op"] == expected] == ["int8"]


def layers_of(net, x):
    def channels():
        return net.random(12)

    return [
        net.add("BatchNormalization", x, channels(), channels(), channels(), channels() ** 2 + 1),
        net.add("InstanceNormalization", x, channels(), channels()),
        net.add("GroupNormalization", x, channels(), channels(), num_groups=3),
        net.add("LayerNormalization", x, net.random(40, 50), net.random(40, 50), axis=2),
        net.add("LpNormalization", x, axis=1),
        net.add("LpNormalization", x, axis=2, p=1),
        net.add("LRN", x, size=5, alpha=0.5),
        net.add("LRN", x, size=3, alpha=0.5, beta=0.6),
        net.add("Softmax", x, axis=1),
        net.add("LogSoftmax", x),
        net.add("Softmax", net.add("Flatten", x)),
    ]


@pytest.mark.parametrize(("precision", "least"), [("f32", 100), ("int16", 55), ("int8", 22)])
def test_normalizations_agree_with_onnx_runtime(tmp_path, precision, least):
    net = Net(opset=21)
    x = net.rng.uniform(-2, 3, (1, 12, 40, 50)).astype(np.float32)
    outputs = layers_of(net, net.input("x", x.shape))
    model = net.save(tmp_path / "net.onnx", *outputs)
    calib = () if precision == "f32" else x
    artifact = compile_model(model, tmp_path / "net.lam", "--precision", precision, calib=calib)
    results = zip(outputs, run_onnxruntime(model, x), run_model(artifact, x), strict=True)
    for name, expected, actual in results:
        assert snr(expected, actual) > least, name
