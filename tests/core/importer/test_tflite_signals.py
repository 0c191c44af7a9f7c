"""TFLite's fused LSTM, transforms and operators of detectors, against LiteRT."""

import numpy as np
import pytest

from support.command import compile_model, refusal, run_model, shared, snr
from support.tflite_builder import Lite, run_litert, stream_litert


def assert_like_litert(net, tmp_path, *outputs):
    model = net.save(tmp_path / "net.tflite", *outputs)
    actual = run_model(compile_model(model, tmp_path / "net.lam"), net.feeds)
    for wanted, got in zip(run_litert(model, net.feeds), actual, strict=True):
        np.testing.assert_allclose(got, wanted, rtol=1e-4, atol=1e-4, strict=True)


def lstm(net, x, coupled=False, peepholes=False, states=None, **options):
    def gates(*shape, count=4):
        return [None if coupled else net.random(*shape)] + [
            net.random(*shape) for _ in range(count - 1)
        ]

    states = states or [net.tensor([2, 8], np.float32) for _ in range(2)]
    for state in states:
        net.graph.tensors[state].isVariable = True
    weights = [*gates(8, 5), *gates(8, 8), *(gates(8, count=3) if peepholes else [None] * 3)]
    fields = ("UnidirectionalSequenceLSTM", {"fusedActivationFunction": 4, **options})
    operands = [x, *weights, *gates(8), None, None, *states, *[None] * 4]
    return net.add("UNIDIRECTIONAL_SEQUENCE_LSTM", *operands, options=fields)


def test_fused_lstms(tmp_path):
    net = Lite()
    x, by_time = net.input(net.random(2, 6, 5)), net.input(net.random(6, 2, 5))
    outputs = [
        lstm(net, x),
        lstm(net, x, cellClip=0.5),
        lstm(net, by_time, timeMajor=True, peepholes=True),
        lstm(net, x, coupled=True, peepholes=True),
    ]
    assert_like_litert(net, tmp_path, *outputs)


def test_two_lstms_that_share_their_state_are_refused(tmp_path):
    net = Lite()
    x, states = net.input(net.random(2, 6, 5)), [net.tensor([2, 8], np.float32) for _ in range(2)]
    model = net.write(tmp_path / "a.tflite", *(lstm(net, x, states=states) for _ in range(2)))
    assert "is a variable" in refusal("compile", model, "-o", tmp_path / "a.lam")


def test_a_trained_lstm(tmp_path):
    model = shared("models/more/lstm-mnist/trained_lstm.tflite")
    artifact = compile_model(model, tmp_path / "net.lam")
    images = np.random.default_rng(0).random((5, 28, 28), np.float32)
    expected = stream_litert(model, images)
    assert snr(expected, run_model(artifact, images)[0]) > 80
    assert snr(expected[1:2], run_model(artifact, images[1:2])[0]) < 60  # Without the state.


@pytest.mark.parametrize("lengths", [[1, 16], [4, 8]])
def test_a_spectrum(tmp_path, lengths):
    net = Lite()
    spectrum = net.add("RFFT2D", net.input(net.random(2, 3, 12)), lengths, dtype="c8")
    rows = net.add("RESHAPE", spectrum, [2, -1], dtype="c8")
    assert_like_litert(
        net, tmp_path, *(net.add(op, rows) for op in ["REAL", "IMAG", "COMPLEX_ABS"])
    )
    model = net.write(tmp_path / "a.tflite", rows)
    assert "COMPLEX64" in refusal("compile", model, "-o", tmp_path / "a.lam")


def test_scattered_updates_add_up(tmp_path):
    net = Lite()
    indices, updates = net.input(np.int32([[3], [0], [3]])), net.input(net.random(3, 4))
    assert_like_litert(net, tmp_path, net.add("SCATTER_ND", indices, updates, [5, 4]))


def test_boxes_are_picked_and_suppressed(tmp_path):
    net = Lite()
    corners = net.rng.random((30, 2), np.float32)
    boxes, scores = net.input(np.hstack([corners, corners + 0.5])), net.input(net.random(30))
    places = net.add("WHERE", net.add("GREATER", scores, 0.0, dtype=bool), dtype=np.int64)
    picked = [net.add("GATHER_ND", x, places) for x in (boxes, scores)]
    v4 = net.add("NON_MAX_SUPPRESSION_V4", boxes, scores, 40, 0.4, 0.1, dtype="i4", more=["i4"])
    v5 = net.add(
        "NON_MAX_SUPPRESSION_V5", *picked, 12, 0.3, 0.5, 0.0, dtype="i4", more=["f4", "i4"]
    )
    assert_like_litert(net, tmp_path, places, v4, v4 + 1, v5, v5 + 1, v5 + 2)


def test_a_file_for_another_accelerator_is_called_that(tmp_path):
    net = Lite()
    y = net.add("ethos-u", net.tensor([64], np.uint8), net.input(net.random(1, 4)))
    model = net.write(tmp_path / "vela.tflite", y)
    assert "compiled for Arm's Ethos-U" in refusal("compile", model, "-o", tmp_path / "a.lam")
