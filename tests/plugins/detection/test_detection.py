import numpy as np
import pytest

from support.onnx_builder import Net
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
