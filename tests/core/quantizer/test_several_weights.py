"""Layers of several weights: each gets the accuracy steps, and wrong declarations are caught."""

import json

import numpy as np
import pytest

from support.command import BUILD, compile_model, lamina, run_model, snr
from support.installation import layers_of, run_everywhere
from support.onnx_builder import Net

PLUGIN = BUILD / "test-plugins" / "libweights_plugin.so"
IN_INT8 = ["--precision", "int8", "--layer-precision", "*=int8"]


def perceptron(x, w1, b1, w2, b2):
    return np.maximum(x.astype(np.float64) @ w1.T + b1, 0) @ w2.T + b2


def compiled(model, samples, *flags):
    out = model.with_suffix(".lam")
    return compile_model(model, out, "--plugin-path", PLUGIN, *flags, calib=samples)


def snr_of(model, samples, expected, *flags):
    """Calibrates on the first half of the samples, and measures on the second."""
    half = len(samples) // 2
    artifact = compiled(model, samples[:half], *flags)
    return snr(expected[half:], run_model(artifact, samples[half:], "--plugin-path", PLUGIN)[0])


@pytest.mark.parametrize(
    "flags, precision, least_snr", [(IN_INT8, "int8", 30), (["--precision", "int16"], "int16", 60)]
)
def test_squeeze_and_excite_runs_in_integers(tmp_path, flags, precision, least_snr):
    net = Net()
    # The channels are uneven, but the block passes x on, so its weights cannot undo gains.
    filters = net.random(32, 3, 1, 1) * np.geomspace(0.3, 1, 32, dtype="f")[:, None, None, None]
    parameters = [net.random(*shape) / 2 for shape in [(8, 32), (8,), (32, 8), (32,)]]
    features = net.add("Conv", net.input("x", [1, 3, 6, 6]), filters)
    model = net.save(tmp_path / "net.onnx", net.add("test::Excite", features, *parameters))
    samples = net.random(64, 3, 6, 6) + net.random(64, 3, 1, 1)
    x = np.einsum("nchw,mc->nmhw", samples, filters[:, :, 0, 0])
    gates = np.clip(perceptron(x.mean((2, 3)), *parameters) / 6 + 0.5, 0, 1)

    artifact = compiled(model, samples[:48], *flags)
    layer = layers_of(artifact, PLUGIN)[-1]
    width = 1 if precision == "int8" else 2
    assert (layer["precision"], layer["weight_bytes"]) == (precision, width * (512 + 4 * 40))
    actual = run_everywhere(artifact, samples[48:], PLUGIN)
    assert snr((x * gates[:, :, None, None])[48:], actual) > least_snr


@pytest.mark.parametrize("hard", [0, 1])
def test_each_weight_is_rounded_to_fit_what_it_multiplies(tmp_path, hard):
    """One huge weight in each filter, on a channel of zeros, makes that weight's steps coarse."""
    net = Net()
    weights = [net.random(48, 48) / 7, net.random(48, 48) / 7]
    weights[0][0] = 0
    weights[hard][1:, 0] = 10
    samples = net.random(2048, 3) @ net.random(3, 48)
    samples[:, 0] = 0
    zeros = np.zeros(48, "f")
    y = net.add("test::Perceptron", net.input("x", [32, 48]), weights[0], "", weights[1])
    model = net.save(tmp_path / "net.onnx", y)
    expected = perceptron(samples, weights[0], zeros, weights[1], zeros)
    fast = snr_of(model, samples, expected, *IN_INT8, "--effort", "fast")
    assert snr_of(model, samples, expected, *IN_INT8) > fast + 6


def test_equalization_ends_in_the_weight_that_multiplies_the_input(tmp_path):
    net = Net()
    sizes = np.geomspace(0.02, 1, 16, dtype="f")
    first = net.random(16, 16) * sizes
    parameters = [net.random(24, 16) / sizes, net.random(24), net.random(8, 24), net.random(8)]
    y = net.add("test::Perceptron", net.add("MatMul", net.input("x", [32, 16]), first), *parameters)
    model, samples = net.save(tmp_path / "net.onnx", y), net.random(2048, 16)
    expected = perceptron(samples @ first, *parameters)
    fast = snr_of(model, samples, expected, *IN_INT8, "--effort", "fast")
    assert snr_of(model, samples, expected, *IN_INT8) > fast + 6


def test_biases_make_up_for_the_mean_error_that_a_product_inherits(tmp_path):
    """All channels but one lie within half a step of zero, so 8 bits lose their mean."""
    net = Net()
    samples = 0.3 + net.random(2048, 32) / 100
    samples[:, 0] = net.rng.uniform(0, 255, 2048)
    first = np.abs(net.random(16, 32))
    first[:, 0] /= 30
    parameters = [first, net.random(16), net.random(8, 16), net.random(8)]
    y = net.add("test::Perceptron", net.input("x", [32, 32]), *parameters)
    model, expected = net.save(tmp_path / "net.onnx", y), perceptron(samples, *parameters)
    fast = snr_of(model, samples, expected, *IN_INT8, "--effort", "fast")
    assert fast < 10 and snr_of(model, samples, expected, *IN_INT8) > 25


def test_the_second_weight_gets_the_bundles_that_it_asks_for(tmp_path):
    """Four weights of 1 fill their bundle at 32 steps each. A fifth of 0.01 then rounds to 0."""
    net = Net()
    second = np.float32([[1, 1, 0.01, 0, 1, 1, 0, 0]])
    y = net.add("test::Perceptron", net.input("x", [1, 8]), np.eye(8, dtype="f"), "", second)
    model, x = net.save(tmp_path / "net.onnx", y), np.eye(8, dtype="f")
    results = {}
    for bundles in "always", "never":
        artifact = compiled(model, x, *IN_INT8, "--effort", "fast", "--weight-bundles", bundles)
        results[bundles] = run_model(artifact, x, "--plugin-path", PLUGIN)[0][2, 0]
    assert results == {"always": 0, "never": pytest.approx(1 / 127)}


def test_a_weight_that_cannot_be_rounded_is_named(tmp_path):
    net = Net()
    operands = [net.input("x", [4, 8]), net.random(8, 8), "", net.input("w", [8, 8])]
    model = net.save(tmp_path / "net.onnx", net.add("test::Perceptron", *operands))
    for name, shape in ("x", (32, 8)), ("w", (64, 8)):
        np.save(tmp_path / f"{name}.npy", net.random(*shape))
    flags = ["--plugin-path", PLUGIN, "--calib", "x=x.npy", "--calib", "w=w.npy"]
    warnings = lamina("compile", model, "-o", "net.lam", *flags, cwd=tmp_path).stderr
    assert 'cannot be quantized, since its weight "w" is not a constant' in warnings


def test_a_matrix_without_a_role_is_named(tmp_path):
    net = Net()
    operands = [
        net.input("x", [4, 8]),
        net.random(8, 8),
        "",
        net.random(8, 8),
        "",
        net.random(8, 8),
    ]
    model = net.save(tmp_path / "net.onnx", net.add("test::Perceptron", *operands))
    np.save(tmp_path / "x.npy", net.random(32, 8))
    flags = ["--plugin-path", PLUGIN, "--calib", "x.npy", *IN_INT8]
    warnings = lamina("compile", model, "-o", "net.lam", *flags, cwd=tmp_path).stderr
    assert 'keeps the constant "constant2" in f32, since its plugin gives input 5 no' in warnings


def test_the_sound_layers_pass():
    lamina("plugin", "check", PLUGIN)


# In the order of the plugin's `enum class Fault`.
FAULTS = [
    "input 3 must say which tensor it multiplies",
    "input 4 must say whose bias it is",
    "input 3 multiplies values that are not those of input 0",
    "input 3 multiplies inner tensor 7, but the layer declares 1",
    "input 4 is the bias of input 0, which is not a weight",
    "inputs 2 and 4 are both the bias of input 1",
    "input 1 is given another bias than input 4",
    "single weight multiplies its first activation can be linear",
    "inner tensor 0, which the f32 kernel never shows",
    "never shows the product of the weight at input 3",
    "shown for input 3 does not fit its role",
    "kernel does not compute what the f32 one does",
    "output 1 is [2, 2], so it cannot be the state for input 0",
]


@pytest.mark.parametrize("fault, problem", list(enumerate(FAULTS, 1)))
def test_the_validator_catches_a_wrong_declaration(fault, problem):
    operands = "f32[9,6], const f32[6,6] in -9..9, const f32[6], const f32[6,6], const f32[6]"
    flags = ["--layer", "Perceptron", "--node", f"{operands}; fault={fault}", "--json"]
    findings = json.loads(lamina("plugin", "check", PLUGIN, *flags, status=1).stdout)["findings"]
    assert {problem in finding["problem"] for finding in findings} == {True}
