"""Models that come quantized keep their scales, and run in integers."""

import numpy as np
import onnx
import pytest
from onnxruntime import quantization

from support.command import compile_model, lamina_json, run_model, snr
from support.onnx_builder import Net, run_onnxruntime
from support.peer_quantizer import quantize_with_onnxruntime


def small_net(path):
    net = Net()
    x = net.input("x", [1, 3, 12, 12])
    a = net.add("Relu", net.conv(x, 3, 8, 3, pads=[1] * 4))
    b = net.add("Clip", net.conv(a, 8, 8, 3, pads=[1] * 4, group=8), np.float32(0), np.float32(6))
    c = net.add("MaxPool", net.add("Add", a, b), kernel_shape=[2, 2], strides=[2, 2])
    d = net.add("Mul", c, net.add("Sigmoid", net.add("GlobalAveragePool", c)))
    e = net.add("Concat", d, net.add("LeakyRelu", net.conv(c, 8, 4, 1), alpha=0.1), axis=1)
    f = net.add("Pad", e, np.int64([0, 0, 1, 1, 0, 0, 1, 1]))
    g = net.add("AveragePool", f, kernel_shape=[2, 2], strides=[2, 2])
    h = net.add("Reshape", g, np.int64([1, 192]))
    i = net.add("Gemm", h, net.random(16, 192, deviation=0.1), net.random(16), transB=1)
    j = net.add("MatMul", i, net.random(16, 10, deviation=0.1))
    return net.save(path, net.add("Softmax", j)), net.random(8, 3, 12, 12)


@pytest.mark.parametrize("per_channel", [False, True])
@pytest.mark.parametrize(
    ("form", "activations"), [("QDQ", "QUInt8"), ("QDQ", "QInt8"), ("QOperator", "QUInt8")]
)
def test_what_onnxruntime_quantized(tmp_path, form, activations, per_channel):
    model, samples = small_net(tmp_path / "float.onnx")
    quantized = quantize_with_onnxruntime(
        model,
        {"x": samples},
        quant_format=quantization.QuantFormat[form],
        activation_type=quantization.QuantType[activations],
        per_channel=per_channel,
    )
    (expected,) = run_onnxruntime(quantized, samples)
    artifact = compile_model(quantized, tmp_path / "int8.lam")
    assert snr(expected, run_model(artifact, samples)[0]) > 33

    layers = lamina_json("inspect", artifact)["layers"]
    assert {layer["precision"] for layer in layers if layer["op"] != "lamina::Convert"} == {"int8"}

    # The quantizer left out Relu and Clip, for saturation to do.
    in_f32 = compile_model(quantized, tmp_path / "f32.lam", "--precision", "f32")
    assert snr(run_onnxruntime(model, samples)[0], run_model(in_f32, samples)[0]) > 30


@pytest.mark.parametrize("per_channel", [False, True])
def test_a_dynamically_quantized_model_becomes_a_float_one(tmp_path, per_channel):
    net = Net()
    y = net.add("Relu", net.conv(net.input("x", [1, 3, 8, 8]), 3, 6, 3))
    y = net.add("Reshape", y, np.int64([12, 1, 18]))
    gates = [net.random(2, 20, depth, deviation=0.3) for depth in (18, 5)]
    y = net.add("LSTM", y, *gates, net.random(2, 40), hidden_size=5, direction="bidirectional")
    y = net.add("MatMul", y, net.random(5, 7))
    y = net.add("MatMul", net.add("Transpose", y, perm=[0, 1, 3, 2]), y)
    model, quantized = net.save(tmp_path / "float.onnx", y), tmp_path / "dynamic.onnx"
    quantization.quantize_dynamic(
        model,
        quantized,
        per_channel=per_channel,
        weight_type=quantization.QuantType.QUInt8,
        extra_options={"MatMulConstBOnly": False},
    )
    kinds = {node.op_type for node in onnx.load(quantized).graph.node}
    assert {"ConvInteger", "MatMulInteger", "DynamicQuantizeLSTM"} <= kinds

    x = net.random(8, 3, 8, 8)
    (expected,) = run_onnxruntime(model, x)
    (restored,) = run_model(compile_model(quantized, tmp_path / "f32.lam"), x)
    assert snr(expected, restored) > snr(expected, run_onnxruntime(quantized, x)[0]) > 25
    artifact = compile_model(quantized, tmp_path / "int8.lam", calib=x)
    assert snr(expected, run_model(artifact, x)[0]) > 25


def pair(net, x, scale, zero_point):
    parameters = np.float32(scale), zero_point
    return net.add("DequantizeLinear", net.add("QuantizeLinear", x, *parameters), *parameters)


def test_integer_inputs_and_outputs_keep_type_and_scale(tmp_path):
    net = Net()
    x = net.add("DequantizeLinear", net.input("x", [2, 3], np.int8), np.float32(0.5), np.int8(-3))
    q = net.add("QuantizeLinear", net.add("Neg", x), np.float32(0.25), np.uint8(100))
    path = net.save(tmp_path / "net.onnx", net.add("Transpose", q))
    artifact = compile_model(path, tmp_path / "net.lam")

    values = np.int8([[-128, -3, 0], [10, 47, 127]])
    (y,) = run_model(artifact, values)
    assert y.dtype == np.uint8
    np.testing.assert_array_equal(y, [[255, 74], [100, 0], [94, 0]])
    report = lamina_json("inspect", artifact)
    ends = [report["inputs"][0], report["outputs"][0]]
    assert [(end["scale"], end["zero_point"]) for end in ends] == [(0.5, -3), (0.25, 100)]


def test_each_reader_gets_its_own_rounding(tmp_path):
    net = Net()
    x = net.add("Abs", net.input("x", [4]))
    fine = pair(net, x, 0.25, np.uint8(0))
    outputs = [x, fine, pair(net, x, 2, np.int8(0)), pair(net, fine, 1, np.uint8(0))]
    artifact = compile_model(net.save(tmp_path / "net.onnx", *outputs), tmp_path / "net.lam")
    values = np.float32([0.1, 0.55, 3.3, 100])
    expected = [values, [0, 0.5, 3.25, 63.75], [0, 0, 4, 100], [0, 0, 3, 64]]
    np.testing.assert_array_equal(run_model(artifact, values), np.float32(expected))


def test_weights_that_are_quantized_in_the_graph(tmp_path):
    """As after quantization-aware training: float weights, and casts between the pairs."""
    net = Net()
    parameters = np.float32([0.02, 0.01, 0.03, 0.02]), net.add("Cast", np.zeros(4, np.int32), to=3)
    q = net.add("QuantizeLinear", net.random(4, 3, 1, 1), *parameters, axis=0)
    weights = net.add("DequantizeLinear", q, *parameters, axis=0)
    scale = np.float32(0.03), np.uint8(128)
    x = net.add("Cast", net.add("QuantizeLinear", net.input("x", [1, 3, 5, 5]), *scale), to=2)
    y = net.add("Conv", net.add("DequantizeLinear", x, *scale), weights, name="conv")
    path = net.save(tmp_path / "net.onnx", pair(net, y, 0.0517, np.uint8(120)))
    artifact = compile_model(path, tmp_path / "net.lam")

    values = net.random(1, 3, 5, 5)
    assert snr(run_onnxruntime(path, values)[0], run_model(artifact, values)[0]) > 45
    layers = {layer["name"]: layer for layer in lamina_json("inspect", artifact)["layers"]}
    assert layers["conv"]["precision"] == "int8"
