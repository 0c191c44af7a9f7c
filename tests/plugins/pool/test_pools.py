import numpy as np
import pytest

from support.command import compile_model, run_model, snr
from support.onnx_builder import Net, run_onnxruntime


def test_padding_that_ceil_mode_adds_is_not_counted(tmp_path):
    """Before opset 19, ONNX Runtime divides the last window by 3."""
    net = Net(opset=11)
    options = {"kernel_shape": [3], "strides": [2], "pads": [1, 1]}
    y = net.add(
        "AveragePool", net.input("x", [1, 1, 4]), ceil_mode=1, count_include_pad=1, **options
    )
    artifact = compile_model(net.save(tmp_path / "net.onnx", y), tmp_path / "net.lam")
    np.testing.assert_allclose(run_model(artifact, np.float32([[[1, 2, 3, 4]]]))[0], [[[1, 3, 2]]])


def random_pool(net, x, rank):
    def each(low, high):
        return net.rng.integers(low, high, rank, endpoint=True).tolist()

    kernel = each(1, 4)
    attributes = {
        "kernel_shape": kernel,
        "strides": each(1, 3),
        "dilations": each(1, 2),
        "pads": each(0, np.array(kernel) - 1) + each(0, np.array(kernel) - 1),
        "ceil_mode": int(net.rng.integers(2)),
    }
    return [
        net.add("MaxPool", x, **attributes),
        net.add("AveragePool", x, count_include_pad=int(net.rng.integers(2)), **attributes),
    ]


@pytest.mark.parametrize("shape", [(2, 3, 23), (1, 19, 11, 12), (1, 5, 8, 9, 7)])
@pytest.mark.parametrize(("precision", "least"), [("f32", 120), ("int8", 30)])
def test_random_windows_agree_with_onnx_runtime(tmp_path, shape, precision, least):
    net = Net(seed=len(shape), opset=19)
    x = net.rng.uniform(-1, 2, shape).astype(np.float32)
    name = net.input("x", shape)
    outputs = [y for _ in range(20) for y in random_pool(net, name, len(shape) - 2)]
    model = net.save(tmp_path / "net.onnx", *outputs)
    calib = () if precision == "f32" else x
    artifact = compile_model(model, tmp_path / "net.lam", "--precision", precision, calib=calib)
    results = zip(net.nodes, run_onnxruntime(model, x), run_model(artifact, x), strict=True)
    for node, expected, actual in results:
        assert snr(expected, actual) > least, node
