import math

import numpy as np

from support.command import compile_model, run_model
from support.onnx_builder import Net

erf = np.vectorize(math.erf)


def sigmoid(x):
    return np.exp(-np.logaddexp(0, -x))


CURVES = [
    ("Exp", {}, np.exp),
    ("Sigmoid", {}, sigmoid),
    ("Swish", {"alpha": 0.5}, lambda x: x * sigmoid(x / 2)),
    ("Tanh", {}, np.tanh),
    ("Elu", {"alpha": 2.0}, lambda x: np.where(x < 0, 2 * np.expm1(x), x)),
    ("Mish", {}, lambda x: x * np.tanh(np.logaddexp(0, x))),
    ("Erf", {}, erf),
    ("Gelu", {}, lambda x: x / 2 * (1 + erf(x / math.sqrt(2)))),
    (
        "Gelu",
        {"approximate": "tanh"},
        lambda x: x / 2 * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))),
    ),
    ("HardSwish", {}, lambda x: x * np.clip(x / 6 + 0.5, 0, 1)),
    ("Softplus", {}, lambda x: np.logaddexp(0, x)),
]


def test_curves_are_accurate_from_tiny_to_huge_inputs(tmp_path):
    magnitudes = np.concatenate([np.geomspace(1e-8, 1e6, 2000), np.linspace(0, 90, 9001)])
    x = np.concatenate([magnitudes, -magnitudes, [np.nan]]).astype(np.float32)
    net = Net(opset=24)
    name = net.input("x", x.shape)
    outputs = [net.add(op, name, **attributes) for op, attributes, _ in CURVES]
    artifact = compile_model(net.save(tmp_path / "net.onnx", *outputs), tmp_path / "net.lam")
    for (op, _, curve), y in zip(CURVES, run_model(artifact, x), strict=True):
        with np.errstate(all="ignore"):
            expected = curve(x.astype(np.float64)).astype(np.float32)
        np.testing.assert_allclose(y, expected, rtol=2e-6, atol=3e-7, err_msg=op)
