"""Gains and offsets behind a normalization, and the other things that transformers need."""

import numpy as np
import pytest

from support.command import compile_model, lamina, lamina_json, run_model, snr
from support.onnx_builder import Net, run_onnxruntime

CHANNELS = 24
SIZES = np.geomspace(0.1, 10, CHANNELS, dtype=np.float32)


def unseen_snr(model, samples, *flags):
    artifact = compile_model(model, model.with_suffix(".lam"), *flags, calib=samples[::2])
    pairs = zip(
        run_onnxruntime(model, samples[1::2]), run_model(artifact, samples[1::2]), strict=True
    )
    return [snr(expected, actual) for expected, actual in pairs]


def operators(model):
    return [layer["op"] for layer in lamina_json("inspect", model.with_suffix(".lam"))["layers"]]


def normalized(net, shape, gains=SIZES, offsets=0 * SIZES):
    return net.add("LayerNormalization", net.input("x", shape), gains, offsets)


# One scale for channels of sizes 0.1 to 10 gives the smallest a step of three of its deviations,
# which is about 10 dB over all of them. Even channels would get about 35 dB.
@pytest.mark.parametrize("target", ["host", "tda4vm"])
def test_a_product_in_8_bits_sees_every_channel_of_a_normalization(tmp_path, target):
    net = Net()
    y = normalized(net, [1, 50, CHANNELS])
    products = [net.add("MatMul", y, net.random(CHANNELS, 16) / SIZES[:, None]) for _ in range(2)]
    residual = net.add("Add", y, "x")
    model, samples = (
        net.save(tmp_path / "n.onnx", *products, residual),
        net.random(64, 50, CHANNELS),
    )
    flags = ["--precision", "int8", "--target", target]
    assert max(unseen_snr(model, samples, *flags, "--effort", "fast")[:2]) < 16
    assert min(unseen_snr(model, samples, *flags)) > 28
    assert operators(model).count("lamina::ChannelAffine") == 1
    artifact = model.with_suffix(".lam")
    for executor in "reference", "sim":
        lamina("diff", artifact, artifact, "--exact", "--executor-b", executor)


def test_a_channel_far_from_zero_is_centred(tmp_path):
    net = Net()
    y = normalized(net, [1, 50, CHANNELS], np.ones_like(SIZES), np.full_like(SIZES, 60))
    weights = net.random(CHANNELS, 16)
    y = net.add("Add", net.add("MatMul", y, weights), -60 * weights.sum(0))
    model = net.save(tmp_path / "n.onnx", y)
    assert unseen_snr(model, net.random(64, 50, CHANNELS), "--precision", "int8")[0] > 30


def test_a_convolution_that_pads_gets_gains_but_no_offsets(tmp_path):
    net = Net()
    y = net.add("Transpose", normalized(net, [1, 5, 5, CHANNELS], offsets=SIZES), perm=[0, 3, 1, 2])
    weights = net.random(16, CHANNELS, 3, 3) / SIZES[:, None, None]
    model = net.save(tmp_path / "n.onnx", net.add("Conv", y, weights, pads=[1] * 4))
    assert unseen_snr(model, net.random(64, 5, 5, CHANNELS), "--precision", "int8")[0] > 28
    assert "lamina::ChannelAffine" in operators(model)


def test_the_gains_behind_a_curve_reach_a_smoothed_pool(tmp_path):
    net = Net()
    sizes = SIZES[:, None, None, None]
    y = net.add("Conv", net.input("x", [1, 3, 16, 16]), net.random(CHANNELS, 3, 1, 1) * sizes)
    y = net.add("Mul", y, net.add("Sigmoid", y))
    pooled = net.add("AveragePool", y, kernel_shape=[2, 2])
    weights = net.random(16, CHANNELS, 1, 1) / SIZES[:, None, None]
    model = net.save(tmp_path / "n.onnx", *(net.add("Conv", x, weights) for x in (y, pooled)))
    assert min(unseen_snr(model, net.random(64, 3, 16, 16), "--precision", "int8")) > 26
    assert "lamina::ChannelAffine" in operators(model)


def test_even_channels_are_left_alone(tmp_path):
    net = Net()
    y = normalized(net, [1, 200, CHANNELS], np.ones_like(SIZES))
    model = net.save(tmp_path / "n.onnx", net.add("MatMul", y, net.random(CHANNELS, 16)))
    assert unseen_snr(model, net.random(64, 200, CHANNELS), "--precision", "int8")[0] > 30
    assert "lamina::ChannelAffine" not in operators(model)


def test_a_single_value_in_each_sample_is_too_little_to_smooth_by(tmp_path):
    net = Net()
    y = net.add("MatMul", normalized(net, [1, CHANNELS]), net.random(CHANNELS, 16))
    model = net.save(tmp_path / "n.onnx", y)
    assert unseen_snr(model, net.random(64, CHANNELS), "--precision", "int8")[0] > 20
    assert "lamina::ChannelAffine" not in operators(model)


@pytest.mark.parametrize("precision", ["int8", "int16"])
def test_a_guard_against_nan_needs_no_table(tmp_path, precision):
    net = Net()
    shares = net.add("Softmax", net.input("x", [1, 40, CHANNELS]))
    y = net.add("Where", net.add("IsNaN", shares), np.float32(0), shares)
    model = net.save(tmp_path / "n.onnx", net.add("MatMul", y, net.random(CHANNELS, 16)))
    assert unseen_snr(model, net.random(64, 40, CHANNELS), "--precision", precision)[0] > 28
    assert "lamina::Lookup" not in operators(model)


def test_16_bits_before_a_curve_hold_a_channel_that_the_samples_left_idle(tmp_path):
    net = Net()
    sizes = np.geomspace(0.05, 20, 8, dtype=np.float32)
    y = net.add("MatMul", net.input("x", [1, 64, 9]), np.eye(9, 8, dtype=np.float32) * sizes)
    y = net.add("Mul", y, net.add("Sigmoid", y))
    model = net.save(tmp_path / "n.onnx", net.add("MatMul", y, np.diag(1 / sizes)))
    samples = net.rng.uniform(-1, 0.2, (32, 64, 9)).astype(np.float32)
    samples[..., 8] += 1  # This channel only keeps the input's range wide.
    flags = ["--precision", "mixed", "--max-slowdown", "9"]
    artifact = compile_model(model, tmp_path / "n.lam", *flags, calib=samples)
    [table] = [x for x in lamina_json("inspect", artifact)["layers"] if x["op"] == "lamina::Lookup"]
    assert table["precision"] == "int16" and table["weight_bytes"] == 8 * 257 * 2
    rare = np.zeros((1, 64, 9), np.float32)
    rare[..., :3] = 0.7
    np.testing.assert_allclose(run_model(artifact, rare), run_onnxruntime(model, rare), atol=0.01)
