"""Transforms, rarer windows and raw integers, against NumPy and ONNX Runtime."""

import numpy as np
import pytest
from onnx import TensorProto, helper

from support.command import compile_model, lamina_json, run_model
from support.onnx_builder import Net
from support.peer import assert_like_onnxruntime


def test_fourier_transforms_on_any_axis_and_of_any_length(tmp_path):
    net = Net(opset=20)
    feeds = {"real": net.random(2, 6, 5, 1), "complex": net.random(2, 6, 5, 2)}
    for name, values in feeds.items():
        net.input(name, values.shape)
    real, number = feeds["real"][..., 0], feeds["complex"] @ [1, 1j]
    expected = {}
    for axis, length in [(1, 6), (1, 4), (-2, 9), (0, 2)]:
        given, along = (np.array(length), np.array(axis)), axis % 4
        for x, values, transform, attributes in [
            ("real", real, np.fft.rfft, {"onesided": 1}),
            ("complex", number, np.fft.fft, {}),
            ("complex", number, np.fft.ifft, {"inverse": 1}),
            ("complex", number, np.fft.irfft, {"inverse": 1, "onesided": 1}),
        ]:
            y = transform(values, length, along)
            parts = [y.real, y.imag] if np.iscomplexobj(y) else [y]
            expected[net.add("DFT", x, *given, **attributes)] = np.stack(parts, -1)
    artifact = compile_model(net.save(tmp_path / "net.onnx", *expected), tmp_path / "net.lam")
    for wanted, got in zip(expected.values(), run_model(artifact, feeds), strict=True):
        np.testing.assert_allclose(got, wanted, atol=1e-5)


def test_windows(tmp_path):
    net = Net(opset=18)
    feeds = {
        "sound": net.random(2, 90, 1),
        "x": net.random(2, 3, 7, 9),
        "columns": net.random(2, 12, 24),
    }
    for name, values in feeds.items():
        net.input(name, values.shape)
    window = net.add("HannWindow", np.array(16))
    halving = {"kernel_shape": [2, 2], "strides": [2, 2]}
    pooled = net.add("MaxPool", "x", **halving)
    net.nodes[-1].output.append("places")
    blocks = {"strides": [2, 1], "dilations": [1, 2], "pads": [1, 0, 1, 1]}
    outputs = [
        net.add("STFT", "sound", np.array(5), window),
        net.add("STFT", "sound", np.array(7), "", np.array(9), onesided=0),
        net.add("MaxUnpool", pooled, "places", np.array([2, 3, 7, 9]), **halving),
        net.add("LpPool", "x", kernel_shape=[3, 2], strides=[2, 2], pads=[1, 0, 1, 0], p=3),
        net.add("LpPool", "x", ceil_mode=1, **halving),
        net.add("Col2Im", "columns", np.array([7, 7]), np.array([3, 2]), **blocks),
    ]
    assert_like_onnxruntime(net, outputs, feeds, tmp_path)


def test_products_of_integers_are_exact_beyond_the_bits_of_a_float(tmp_path):
    net = Net()
    x = net.rng.integers(200, 256, (2, 400, 4, 5), np.uint8)
    weights = net.rng.integers(200, 256, (6, 200, 3, 2), np.uint8)
    net.input("x", x.shape, np.uint8)
    geometry = {"group": 2, "strides": [1, 2], "pads": [1, 1, 0, 0]}
    rows = net.add("Reshape", "x", np.array([2, 8000]))
    outputs = [
        net.add("ConvInteger", "x", weights, np.uint8(3), np.uint8(1), **geometry),
        net.add("MatMulInteger", rows, x.reshape(8000, 2), np.uint8(3), np.uint8([1, 7])),
    ]
    assert_like_onnxruntime(net, outputs, {"x": x}, tmp_path)

    floats = [net.add("Cast", y, to=TensorProto.FLOAT) for y in outputs]
    assert_like_onnxruntime(net, floats, {"x": x}, tmp_path)
    assert "Conv" in {
        layer["op"] for layer in lamina_json("inspect", tmp_path / "net.lam")["layers"]
    }


@pytest.mark.parametrize("dtype", [np.uint8, np.int16, np.int32, np.uint64])
def test_bits(tmp_path, dtype):
    net = Net(opset=18)
    limits = np.iinfo(dtype)
    a, b = (net.rng.integers(limits.min, limits.max, shape, dtype) for shape in [(3, 7), (7,)])
    by = np.arange(7).astype(dtype)
    net.input("a", a.shape, dtype)
    expected = {
        net.add("BitwiseAnd", "a", b): a & b,
        net.add("BitwiseOr", "a", b): a | b,
        net.add("BitwiseXor", "a", b): a ^ b,
        net.add("BitwiseNot", "a"): ~a,
        net.add("BitShift", "a", by, direction="LEFT"): a << by,
        net.add("BitShift", "a", by, direction="RIGHT"): a >> by,
    }
    artifact = compile_model(net.save(tmp_path / "net.onnx", *expected), tmp_path / "net.lam")
    np.testing.assert_equal(run_model(artifact, a), list(expected.values()))


@pytest.mark.parametrize(
    "scales, layout", [((6,), {"axis": 1}), ((2, 6), {"axis": 0, "block_size": 16})]
)
def test_weights_of_four_bits(tmp_path, scales, layout):
    net = Net(opset=21)
    steps, scale = net.rng.integers(-8, 8, (32, 6)), np.abs(net.random(*scales))
    net.constants.append(
        helper.make_tensor("w", TensorProto.INT4, steps.shape, steps.ravel().tolist())
    )
    y = net.add(
        "MatMul", net.input("x", [3, 32]), net.add("DequantizeLinear", "w", scale, **layout)
    )
    x = net.random(3, 32)
    [result] = run_model(compile_model(net.save(tmp_path / "net.onnx", y), tmp_path / "net.lam"), x)
    weights = steps * (scale if scale.ndim == 1 else scale.repeat(16, axis=0))
    np.testing.assert_allclose(result, x @ weights, rtol=1e-4, atol=1e-4)
