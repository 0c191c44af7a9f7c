import numpy as np
import pytest

from support.command import compile_model, lamina_json, refusal, run_model, snr
from support.onnx_builder import Net, run_onnxruntime
from support.peer_check import assert_agrees
from support.targets import target

STEPS, BATCH, FEATURES, SIZE = 6, 3, 21, 10


def build(path, op, direction="forward", layout=0, **attributes):
    """A model with every optional input, and its feeds. Layouts differ only by transposition."""
    net = Net()
    ways = 2 if direction == "bidirectional" else 1
    rows = {"RNN": 1, "GRU": 3, "LSTM": 4}[op] * SIZE
    feeds = {"x": net.random(STEPS, BATCH, FEATURES), "h": net.random(ways, BATCH, SIZE)}
    if op == "LSTM":
        feeds["c"] = net.random(ways, BATCH, SIZE)
    feeds = {name: values.swapaxes(0, layout).copy() for name, values in feeds.items()}
    x, *states = (net.input(name, values.shape) for name, values in feeds.items())
    weights = [
        net.random(ways, *shape, deviation=0.3)
        for shape in [(rows, FEATURES), (rows, SIZE), (2 * rows,)]
    ]
    peepholes = [net.random(ways, 3 * SIZE)] if op == "LSTM" else []
    net.add(
        op,
        x,
        *weights,
        np.int32([STEPS, 0, 4]),
        *states,
        *peepholes,
        hidden_size=SIZE,
        direction=direction,
        layout=layout,
        **attributes,
    )
    net.nodes[-1].output.extend(f"last_{state}" for state in states)
    return net.save(path, *net.nodes[-1].output), feeds


@pytest.mark.parametrize("direction", ["forward", "reverse", "bidirectional"])
@pytest.mark.parametrize(
    "op, attributes",
    [
        ("RNN", {}),
        ("GRU", {}),
        ("GRU", {"linear_before_reset": 1, "clip": 0.8}),
        ("LSTM", {}),
        ("LSTM", {"input_forget": 1, "clip": 0.8}),
    ],
)
def test_agrees_with_onnxruntime(tmp_path, op, attributes, direction):
    assert_agrees(*build(tmp_path / "net.onnx", op, direction, **attributes), "f32")


@pytest.mark.parametrize(
    "op, attributes",
    [("RNN", {}), ("GRU", {}), ("GRU", {"linear_before_reset": 1}), ("LSTM", {"clip": 2.0})],
)
def test_the_quantized_kernels_agree_too(tmp_path, op, attributes):
    model, feeds = build(tmp_path / "net.onnx", op, "bidirectional", **attributes)
    assert_agrees(model, feeds, "int8", "int16")


@pytest.mark.parametrize("op, gates", [("RNN", 1), ("GRU", 3), ("LSTM", 4)])
def test_a_long_sequence_has_8_bit_weights_and_is_exact_in_16_kib(tmp_path, op, gates):
    net, size = Net(), 80
    weights = [net.random(1, gates * size, n, deviation=0.8 * n**-0.5) for n in (70, size)]
    x = net.input("x", [40, 1, 70])
    y = net.add(op, x, *weights, net.random(1, 2 * gates * size) / 4, hidden_size=size)
    model, samples = net.save(tmp_path / "net.onnx", y), net.random(9 * 40, 1, 70)
    flags = ["--target", target(tmp_path, "16KiB")]
    artifact = compile_model(model, tmp_path / "net.lam", *flags, calib=samples[40:])
    [layer] = [row for row in lamina_json("inspect", artifact)["layers"] if row["op"] == op]
    assert (layer["precision"], layer["exact"]) == ("int8", True)
    # Each row has two biases in f32, and two corrections in int32.
    assert layer["weight_bytes"] == gates * size * (70 + size + 16)
    [actual] = run_model(artifact, samples[:40])
    assert snr(run_onnxruntime(model, samples[:40])[0], actual) > 32
    for executor in "reference", "sim":
        np.testing.assert_equal(run_model(artifact, samples[:40], "--executor", executor), [actual])


@pytest.mark.parametrize("precision, least_snr", [("f32", 90), ("int8", 30)])
def test_a_layer_that_keeps_its_state_goes_on_where_it_ended(tmp_path, precision, least_snr):
    def lstm(path, steps, **attributes):
        net = Net()
        weights = [net.random(1, 4 * SIZE, n, deviation=0.3) for n in (FEATURES, SIZE)]
        x = net.input("x", [steps, 1, FEATURES])
        return net.save(path, net.add("LSTM", x, *weights, hidden_size=SIZE, **attributes))

    sequence = Net(1).random(60, 1, FEATURES)
    [expected] = run_onnxruntime(lstm(tmp_path / "whole.onnx", 60), sequence)
    model = lstm(tmp_path / "pairs.onnx", 2, lamina_keeps_state=1)
    calib = () if precision == "f32" else sequence
    artifact = compile_model(model, tmp_path / "net.lam", "--precision", precision, calib=calib)
    assert len(lamina_json("inspect", artifact)["states"]) == 2
    assert snr(expected, run_model(artifact, sequence)[0]) > least_snr


def test_each_direction_has_its_own_activations(tmp_path):
    model, feeds = build(
        tmp_path / "net.onnx",
        "LSTM",
        "bidirectional",
        activations=["HardSigmoid", "Softsign", "LeakyRelu", "Sigmoid", "ScaledTanh", "Elu"],
        activation_alpha=[0.3, 0.1, 1.5, 0.7],
        activation_beta=[0.4, 0.6],
    )
    assert_agrees(model, feeds, "f32")


@pytest.mark.parametrize("op", ["GRU", "LSTM"])
def test_batch_first_is_the_same_transposed(tmp_path, op):
    y, *states = run_onnxruntime(*build(tmp_path / "time_first.onnx", op, "bidirectional"))
    model, feeds = build(tmp_path / "net.onnx", op, "bidirectional", layout=1)
    results = run_model(compile_model(model, tmp_path / "net.lam"), feeds)
    expected = [y.transpose(2, 0, 1, 3), *(state.swapaxes(0, 1) for state in states)]
    assert min(snr(*pair) for pair in zip(expected, results, strict=True)) > 90


def test_an_unknown_activation_is_named(tmp_path):
    model, _ = build(
        tmp_path / "net.onnx", "GRU", "bidirectional", activations=["Tanh", "Swish"] * 2
    )
    assert '"Swish" is not one of Relu, Tanh' in refusal(
        "compile", model, "-o", tmp_path / "net.lam"
    )
