import itertools

import numpy as np
import pytest

from support.command import compile_model, lamina_json, run_model, snr
from support.onnx_builder import Net, run_onnxruntime
from support.peer import assert_like_onnxruntime

COORDINATES = "half_pixel half_pixel_symmetric pytorch_half_pixel align_corners asymmetric".split()


def floats(*values):
    return np.array(values, np.float32)


@pytest.mark.parametrize(
    "style",
    [
        *(
            {"nearest_mode": m}
            for m in ("round_prefer_floor", "round_prefer_ceil", "floor", "ceil")
        ),
        {"mode": "linear"},
        {"mode": "cubic"},
        {"mode": "cubic", "exclude_outside": 1, "cubic_coeff_a": -0.5},
        {"mode": "linear", "antialias": 1, "exclude_outside": 1},
        {"mode": "cubic", "antialias": 1},
    ],
    ids=str,
)
def test_resize_in_every_coordinate_mode(tmp_path, style):
    net = Net(opset=19)
    x = net.conv(net.input("x", [2, 3, 8, 11]), 3, 5, kernel=1)
    outputs = []
    for mode in COORDINATES:
        attributes = {**style, "coordinate_transformation_mode": mode}
        for scales in (floats(1, 1, 2, 3), floats(1, 1, 0.5, 1.65), floats(1, 1, 0.6, 0.3)):
            outputs.append(net.add("Resize", x, "", scales, **attributes))
        for sizes in ([2, 5, 15, 22], [2, 5, 1, 4]):
            outputs.append(net.add("Resize", x, "", "", np.array(sizes), **attributes))
    assert_like_onnxruntime(net, outputs, {"x": net.random(2, 3, 8, 11)}, tmp_path)


@pytest.mark.parametrize(("op", "opset"), [("Upsample", 9), ("Resize", 10)])
def test_old_opsets(tmp_path, op, opset):
    net = Net(opset=opset)
    x = net.input("x", [1, 2, 5, 7])
    scales = floats(1, 1, 2.5, 1.5 if op == "Upsample" else 0.6)
    outputs = [net.add(op, x, scales, mode=mode) for mode in ("nearest", "linear")]
    assert_like_onnxruntime(net, outputs, {"x": net.random(1, 2, 5, 7)}, tmp_path)


def test_grid_sample_and_roi_align(tmp_path):
    net = Net(opset=20)
    x = net.conv(net.input("x", [2, 3, 6, 7]), 3, 5, kernel=1)
    grid = net.input("grid", [2, 9, 8, 2])
    outputs = [
        net.add("GridSample", x, grid, mode=mode, padding_mode=border, align_corners=corners)
        for mode, border, corners in itertools.product(
            ("nearest", "linear", "cubic"), ("zeros", "border", "reflection"), (0, 1)
        )
    ]
    regions = floats([0, 0, 6, 5], [-3, 1, 4, 9], [2, 2, 2.2, 2.1], [-90, -70, 120, 100])
    for mode, ratio, origin in itertools.product(
        ("avg", "max"), (0, 2), ("half_pixel", "output_half_pixel")
    ):
        attributes = {"mode": mode, "sampling_ratio": ratio, "output_height": 2, "output_width": 3}
        attributes |= {"coordinate_transformation_mode": origin, "spatial_scale": 0.9}
        outputs.append(net.add("RoiAlign", x, regions, np.array([0, 1, 1, 0]), **attributes))
    feeds = {"x": net.random(2, 3, 6, 7), "grid": net.random(2, 9, 8, 2, deviation=1.2)}
    assert_like_onnxruntime(net, outputs, feeds, tmp_path)


def test_wild_coordinates_read_as_zeros(tmp_path):
    net = Net(opset=20)
    x = net.input("x", [1, 1, 2, 2])
    wild = floats(np.nan, 0, np.inf, -np.inf, 1e30, 0, -1e38, 3e38)
    outputs = [
        net.add("GridSample", x, wild.reshape(1, 1, 4, 2)),
        net.add("RoiAlign", x, wild.reshape(2, 4), np.array([0, 0])),
    ]
    artifact = compile_model(net.save(tmp_path / "net.onnx", *outputs), tmp_path / "net.lam")
    for output in run_model(artifact, np.ones((1, 1, 2, 2), np.float32)):
        np.testing.assert_allclose(output, 0, atol=1e-6)


@pytest.mark.parametrize("precision", ["int8", "int16"])
@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_resize_between_convolutions_is_quantized_and_exact(tmp_path, precision, mode):
    net = Net()
    x = net.conv(net.input("x", [1, 3, 9, 11]), 3, 21, kernel=1)
    y = net.conv(net.add("Resize", x, "", floats(1, 1, 2.5, 3), mode=mode), 21, 4, kernel=1)
    model, samples = net.save(tmp_path / "net.onnx", y), net.random(4, 3, 9, 11)
    artifact = compile_model(model, tmp_path / "net.lam", "--precision", precision, calib=samples)
    layers = lamina_json("inspect", artifact)["layers"]
    assert [layer["precision"] for layer in layers if layer["op"] == "Resize"] == [precision]
    (host,) = run_model(artifact, samples, "--threads", 2)
    np.testing.assert_array_equal(host, run_model(artifact, samples, "--executor", "reference")[0])
    assert snr(run_onnxruntime(model, samples)[0], host) > (28 if precision == "int8" else 60)
