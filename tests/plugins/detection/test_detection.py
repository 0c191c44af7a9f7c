import numpy as np
import pytest

from support.command import run_model
from support.onnx_builder import Net, run_onnxruntime
from support.peer import assert_like_onnxruntime


@pytest.mark.parametrize("centred", [0, 1])
def test_suppression_is_cut_to_its_real_size(tmp_path, centred):
    net = Net()
    boxes, scores = net.input("boxes", [2, 60, 4]), net.input("scores", [2, 3, 60])
    outputs = [
        net.add(
            "NonMaxSuppression",
            *(boxes, scores, np.array([limit]), np.float32([0.3]), np.float32([least])),
            center_point_box=centred,
        )
        for limit, least in [(4, 0), (2**63 - 1, 0.5), (10, 99), (0, 0)]
    ]
    feeds = {"boxes": np.abs(net.random(2, 60, 4)), "scores": net.random(2, 3, 60)}
    assert_like_onnxruntime(net, outputs, feeds, tmp_path)


def kept_boxes(net, least, end):
    """boxes[nms(boxes, scores)[:end]], as PyTorch exports it."""
    limits = np.int64([2**63 - 1]), np.float32([0.3]), np.float32([least])
    keep = net.add("NonMaxSuppression", "boxes", "scores", *limits)
    keep = net.add("Squeeze", net.add("Gather", keep, np.int64([2]), axis=1), np.int64([1]))
    return net.add(
        "Gather", "boxes", net.add("Slice", keep, np.int64([0]), np.int64([end])), axis=1
    )


def test_only_the_first_detections_are_taken(tmp_path):
    net = Net()
    feeds = {"boxes": np.abs(net.random(1, 60, 4)), "scores": net.random(1, 1, 60)}
    for name, values in feeds.items():
        net.input(name, values.shape)
    outputs = [kept_boxes(net, least, 10) for least in (-9, 1.5)]
    assert_like_onnxruntime(net, outputs, feeds, tmp_path)
    many, few = run_onnxruntime(tmp_path / "net.onnx", feeds)
    assert many.shape[1] == 10 > few.shape[1]
    reference = run_model(tmp_path / "net.lam", feeds, "--executor", "reference")
    np.testing.assert_equal(reference, [many, few])
