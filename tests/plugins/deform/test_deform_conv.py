import numpy as np
import pytest

from support.command import compile_model, run_model
from support.onnx_builder import Net
from support.peer_check import assert_agrees


@pytest.mark.parametrize("group, offset_group", [(1, 1), (2, 3), (3, 2)])
def test_agrees_with_onnxruntime(tmp_path, group, offset_group):
    net = Net(opset=19)
    shapes = {
        "x": (2, 24, 9, 40),
        "offset": (2, 12 * offset_group, 4, 39),
        "mask": (2, 6 * offset_group, 4, 39),
    }
    x, offset, mask = (net.input(*each) for each in shapes.items())
    y = net.add(
        "DeformConv",
        x,
        net.random(18, 24 // group, 3, 2),
        offset,
        net.random(18),
        mask,
        group=group,
        offset_group=offset_group,
        strides=[2, 1],
        dilations=[1, 2],
        pads=[1, 0, 0, 1],
    )
    feeds = {name: net.random(*shape) for name, shape in shapes.items()}
    assert_agrees(net.save(tmp_path / "net.onnx", y), feeds, "f32", "int8", "int16")


def test_wild_offsets_sample_nothing(tmp_path):
    net = Net(opset=19)
    y = net.add(
        "DeformConv",
        net.input("x", [1, 1, 5]),
        np.ones((1, 1, 1), np.float32),
        net.input("offset", [1, 1, 5]),
    )
    artifact = compile_model(net.save(tmp_path / "net.onnx", y), tmp_path / "net.lam")
    feeds = [np.float32([[[2, 4, 6, 8, 10]]]), np.float32([[[0.5, np.nan, 1e30, -np.inf, 0.5]]])]
    assert run_model(artifact, feeds)[0].ravel().tolist() == [3, 0, 0, 0, 5]
