"""Models that come quantized keep their scales, and run in integers."""

import numpy as np
import onnx
import onnxruntime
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


def clipped_pair(net, x, scale, zero_point, low, high, **attributes):
    parameters = np.float32(scale), zero_point
    q = net.add("QuantizeLinear", x, *parameters, **attributes)
    q = net.add("Clip", q, *np.array([low, high], zero_point.dtype))
    return net.add("DequantizeLinear", q, *parameters, **attributes)


def weight_pair(net, *shape, top=127):
    """With a scale for each index of axis 0, at which the largest weights are clipped."""
    weights = net.random(*shape, deviation=float(np.prod(shape[1:])) ** -0.5)
    scales = np.abs(weights).reshape(shape[0], -1).max(1) / (1.2 * top)
    return clipped_pair(net, weights, scales, np.zeros(shape[0], np.int8), -top, top, axis=0)


def run_as_written(path, x):
    """ONNX Runtime's optimiser would quantize float weights, and move pairs."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(str(path), options).run(None, {"x": x})


def assert_in_integers(net, outputs, x, folder, least_snr, precisions=("int8",)):
    """Compiles without samples, compares with ONNX Runtime, and returns the layers."""
    path = net.save(folder / "net.onnx", *outputs)
    artifact = compile_model(path, folder / "net.lam")
    for expected, actual in zip(run_as_written(path, x), run_model(artifact, x), strict=True):
        assert snr(expected, actual) > least_snr
    layers = lamina_json("inspect", artifact)["layers"]
    products = ("Conv", "ConvTranspose", "Gemm", "MatMul")
    assert {each["precision"] for each in layers if each["op"] in products} == set(precisions)
    return layers


@pytest.mark.parametrize("bits", [2, 4, 8])
def test_a_clip_between_quantize_and_dequantize(tmp_path, bits):
    net = Net()
    top, levels = 2 ** (bits - 1) - 1, 2**bits - 1
    y = clipped_pair(net, net.input("x", [1, 8, 9, 9]), 2 / top, np.int8(0), -top, top)
    for _ in range(2):
        y = net.add("Relu", net.add("Conv", y, weight_pair(net, 8, 8, 3, 3, top=top)))
        y = clipped_pair(net, y, 1.7 / levels, np.uint8(0), 0, levels)
    layers = assert_in_integers(net, [y], net.random(1, 8, 9, 9), tmp_path, 50)
    assert "f32" not in {layer["precision"] for layer in layers}


def test_onnxs_own_4_bit_types(tmp_path):
    net = Net(opset=21)

    def four_bits(values, kind):
        name = f"constant{len(net.constants)}"
        net.constants.append(
            onnx.helper.make_tensor(name, kind, np.shape(values), np.ravel(values))
        )
        return name

    x = pair(net, net.input("x", [1, 3, 9, 9]), 0.2, four_bits(-1, onnx.TensorProto.INT4))
    weights = four_bits(net.rng.integers(-8, 8, (5, 3, 3, 3)), onnx.TensorProto.INT4)
    weights = net.add("DequantizeLinear", weights, np.float32([3, 4, 5, 6, 7]) / 113, axis=0)
    y = net.add("Conv", x, weights)
    y = net.add("QuantizeLinear", y, np.float32(0.11), output_dtype=onnx.TensorProto.UINT4)
    y = net.add("DequantizeLinear", y, np.float32(0.11))
    assert_in_integers(net, [y], net.random(1, 3, 9, 9), tmp_path, 50)


FOLDED_WEIGHTS = {
    "per tensor": lambda rng: rng.integers(-100, 100, (6, 4, 3, 3)) * 0.003,
    "per channel": lambda rng: (
        rng.integers(-128, 128, (6, 4, 3, 3)) * rng.random((6, 1, 1, 1)) / 99
    ),
    "with a zero point": lambda rng: rng.integers(-60, 196, (6, 4, 3, 3)) * 0.001,
    "four bits, one filter pruned": lambda rng: (
        rng.integers(-7, 8, (6, 4, 3, 3)) * 0.03 * np.arange(6).reshape(6, 1, 1, 1)
    ),
}


@pytest.mark.parametrize("grid", [*FOLDED_WEIGHTS, "none"])
def test_weights_that_were_folded_to_floats(tmp_path, grid):
    """Rounding anew leaves about 48 dB, so only the weights' own grid reaches 70."""
    net = Net()
    weights = FOLDED_WEIGHTS.get(grid, lambda rng: rng.normal(0, 0.2, (6, 4, 3, 3)))(net.rng)
    x = pair(net, net.input("x", [1, 4, 9, 9]), 0.02, np.uint8(128))
    y = net.add("Conv", x, np.float32(weights), net.random(6))
    assert_in_integers(net, [y], net.random(1, 4, 9, 9), tmp_path, 40 if grid == "none" else 70)


def input_paired(net, op, x, *shape, scale=0.04, **attributes):
    """A layer as TensorRT wants it: its input and its weights have pairs, and its result none."""
    weights = weight_pair(net, *shape)
    return net.add(op, pair(net, x, scale, np.int8(0)), weights, **attributes)


def same_conv(net, x):
    return input_paired(net, "Conv", x, 8, 8, 3, 3, pads=[1] * 4)


def silu(net, x):
    return net.add("Mul", x, net.add("Sigmoid", x))


def test_pairs_on_inputs_only_round_early_where_that_changes_nothing(tmp_path):
    net = Net()
    y = net.add("Relu", same_conv(net, net.input("x", [1, 8, 12, 12])))
    y = same_conv(net, net.add("MaxPool", y, kernel_shape=[2, 2], strides=[2, 2]))
    y = net.add("Flatten", net.add("Relu", net.add("MaxPool", y, kernel_shape=[2, 2])))
    y = input_paired(net, "Gemm", y, 10, 200, transB=1, alpha=-3.0)
    layers = assert_in_integers(net, [y], net.random(1, 8, 12, 12), tmp_path, 55)
    assert {layer["precision"] for layer in layers if layer["op"] != "lamina::Convert"} == {"int8"}


def residual_blocks(net, x):
    for _ in range(2):
        y = same_conv(net, net.add("Relu", same_conv(net, x)))
        x = net.add("Relu", net.add("Add", y, x))
    return [same_conv(net, net.add("GlobalAveragePool", x))]


def curves(net, x):
    x = silu(net, same_conv(net, x))
    y = net.add("HardSwish", same_conv(net, x))
    return [net.add("Sigmoid", same_conv(net, net.add("Add", x, y)))]


def curve_beside_an_output(net, x):
    y = input_paired(net, "Conv", x, 8, 8, 3, 3, scale=0.5)
    return [y, pair(net, net.add("Tanh", net.add("Mul", y, np.float32(4))), 1 / 127, np.int8(0))]


UNROUNDED = {
    "residual blocks": residual_blocks,
    "curves": curves,
    "curve beside an output": curve_beside_an_output,
    "sum of two": lambda net, x: [
        same_conv(net, net.add("Add", same_conv(net, x), same_conv(net, x)))
    ],
}


@pytest.mark.parametrize("case", UNROUNDED)
def test_pairs_on_inputs_only_leave_results_in_16_bits(tmp_path, case):
    net = Net()
    outputs = UNROUNDED[case](net, net.input("x", [1, 8, 12, 12]))
    assert_in_integers(net, outputs, net.random(1, 8, 12, 12), tmp_path, 40)


@pytest.mark.parametrize("depth", [2, 64])
def test_16_bits_round_to_the_models_own_integers(tmp_path, depth):
    """Scales that are powers of two make many ties, which rounding twice could break otherwise."""
    net = Net()
    weights = np.int8(net.rng.integers(-20, 21, (depth, 32)))
    weights = net.add("DequantizeLinear", weights, np.float32(1 / 64))
    y = net.add("MatMul", pair(net, net.input("x", [64, depth]), 1 / 32, np.int8(0)), weights)
    rounded = pair(net, net.add("Relu", y), 1 / 16, np.int8(0))
    path, x = net.save(tmp_path / "net.onnx", rounded, y), net.random(64, depth)
    actual = run_model(compile_model(path, tmp_path / "net.lam"), x)[0]
    np.testing.assert_array_equal(actual, run_as_written(path, x)[0])


def test_only_a_product_without_an_8_bit_kernel_for_wide_results_runs_in_16_bits(tmp_path):
    net = Net()
    x = pair(net, net.input("x", [1, 8, 12, 12]), 0.03, np.int8(0))
    scores = net.add("MatMul", x, net.add("Transpose", x, perm=[0, 1, 3, 2]))
    larger = net.add("ConvTranspose", x, net.random(8, 4, 2, 2), strides=[2, 2])
    x = net.random(1, 8, 12, 12)
    layers = assert_in_integers(net, [scores, larger], x, tmp_path, 40, ["int8", "int16"])
    assert [each["precision"] for each in layers if each["op"] == "MatMul"] == ["int8"]


@pytest.mark.parametrize("sign", [-1, 1])
def test_no_input_saturates_an_unrounded_result(tmp_path, sign):
    net = Net()
    weights = np.float32(net.rng.integers(-127, 128, (1, 64)) / 128)
    x = pair(net, net.input("x", [1, 64]), 0.5, np.uint8(100))
    y = net.add("Gemm", x, weights, np.float32([300]), transB=1)
    assert_in_integers(net, [y], np.float32(np.where(sign * weights > 0, 77.5, -50)), tmp_path, 80)


PADS = [0, 0, 1, 1, 0, 0, 1, 1]
# The opset, and a layer that writes -1 beside the values of its input.
BRINGS_IN_A_VALUE = {
    "pad": (17, lambda net, x: net.add("Pad", x, np.int64(PADS), np.float32(-1))),
    "old pad": (10, lambda net, x: net.add("Pad", x, pads=PADS, value=-1.0)),
    "crop": (
        17,
        lambda net, x: net.add(
            "Resize",
            x,
            np.float32([0, 0, -0.3, -0.3, 1, 1, 1.2, 1.2]),
            "",
            np.int64([1, 2, 7, 7]),
            mode="linear",
            coordinate_transformation_mode="tf_crop_and_resize",
            extrapolation_value=-1.0,
        ),
    ),
}


@pytest.mark.parametrize("case", BRINGS_IN_A_VALUE)
@pytest.mark.parametrize("source", ["pairs", "pair on the input", "softmax"])
def test_a_value_that_a_layer_brings_in_is_not_clipped(tmp_path, case, source):
    opset, layer = BRINGS_IN_A_VALUE[case]
    net = Net(opset=opset)
    x, samples = net.input("x", [1, 2, 4, 4]), np.abs(net.random(4, 2, 4, 4))
    x = net.add("Softmax", x) if source == "softmax" else pair(net, x, 1 / 255, np.uint8(0))
    y = layer(net, x)
    if source == "pairs":
        y = pair(net, y, 2 / 200, np.uint8(100))
    path = net.save(tmp_path / "net.onnx", y)
    flags = ["--precision", "int8"]
    calib = () if source == "pairs" else samples
    (actual,) = run_model(compile_model(path, tmp_path / "net.lam", *flags, calib=calib), samples)
    (expected,) = run_onnxruntime(path, samples)
    assert expected.min() == pytest.approx(-1)
    np.testing.assert_allclose(actual, expected, atol=0.015)


def test_values_among_integers_are_integers(tmp_path):
    net = Net()
    parameters = np.float32(0.1), np.int8(-20)
    q = net.add("QuantizeLinear", net.input("x", [1, 2, 4, 4]), *parameters)
    crop = {"coordinate_transformation_mode": "tf_crop_and_resize", "extrapolation_value": 50.0}
    region, sizes = np.float32([0, 0, -0.3, -0.3, 1, 1, 1.2, 1.2]), np.int64([1, 2, 7, 7])
    moved = [
        net.add("Relu", q),
        net.add("Max", q, np.int8(-25)),
        net.add("Pad", q, np.int64(PADS), np.int8(7)),
        net.add("Resize", q, region, "", sizes, **crop),
    ]
    outputs = [net.add("DequantizeLinear", each, *parameters) for each in moved]
    path, x = net.save(tmp_path / "net.onnx", *outputs), net.random(1, 2, 4, 4, deviation=2)
    actual = run_model(compile_model(path, tmp_path / "net.lam"), x)
    for expected, got in zip(run_as_written(path, x), actual, strict=True):
        np.testing.assert_allclose(got, expected, atol=1e-5)
