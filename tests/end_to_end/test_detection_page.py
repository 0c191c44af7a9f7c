"""Runs the five commands that docs/detection.md begins with."""

import re
import shlex

import cv2
import numpy as np

from support import detectors
from support.command import SOURCE, lamina, shared

PAGE = (SOURCE / "docs" / "detection.md").read_text()


def block(language):
    return re.search(f"```{language}\n(.*?)```", PAGE, re.S)[1]


def follow_the_page(folder, classes):
    """Returns the mAP in percent of the quantized model and of f32, and the best box's name."""
    (folder / "yolox.yaml").write_text(block("yaml"))
    (folder / "coco.names").write_text("".join(f"thing{i}\n" for i in range(classes)))
    lines = block("sh").splitlines()
    assert len(lines) == 5
    printed = [lamina(*shlex.split(line)[1:], cwd=folder).stdout for line in lines]
    assert f"detector: yolox; {classes} class" in printed[2] and "bit-exact: yes" in printed[2]
    photo, drawn = cv2.imread(folder / "street.jpg"), cv2.imread(folder / "out" / "street.png")
    assert drawn.shape == photo.shape and (drawn != photo).any()
    quantized, f32 = map(float, re.findall(r"mAP ([\d.]+)%", printed[3]))
    return quantized, f32, printed[4].splitlines()[1].split()[1]


def test_with_a_stand_in(tmp_path):
    """The model finds a box of 32x32 pixels in each cell of 32x32 that is red."""
    net = detectors.Detector(64, 64)
    weights = np.zeros((6, 3, 1, 1), "f4")
    weights[4, :, 0, 0] = [-0.05, 0, 0.05]
    biases = np.float32([0.5, 0.5, 0, 0, -6, 5])
    cells = net.add("AveragePool", net.planes, kernel_shape=[32, 32], strides=[32, 32])
    net.save(tmp_path / "yolox_nano.onnx", net.add("Conv", cells, weights, biases))
    for part in ("calibration", "test"):
        for kind in ("images", "labels"):
            (tmp_path / "coco" / kind / part).mkdir(parents=True)
        for index, left in enumerate((0, 64)):
            image = np.zeros((64, 128, 3), "u1")
            image[:, left : left + 64, 2] = 255
            cv2.imwrite(tmp_path / "coco" / "images" / part / f"{index}.png", image)
            label = f"0 {(left + 32) / 128} 0.5 0.5 1\n"
            (tmp_path / "coco" / "labels" / part / f"{index}.txt").write_text(label)
    cv2.imwrite(tmp_path / "street.jpg", image)
    assert follow_the_page(tmp_path, 1) == (100, 100, "thing0")


def test_with_yolox_nano(tmp_path):
    (tmp_path / "yolox_nano.onnx").symlink_to(shared("models/onnx/yolox-nano/yolox_nano.onnx"))
    (tmp_path / "coco").symlink_to(shared("data/coco"))
    labels = min(shared("data/coco/labels/test").iterdir())
    (tmp_path / "street.jpg").symlink_to(shared("data/coco/images/test") / f"{labels.stem}.jpg")
    quantized, f32, best = follow_the_page(tmp_path, 80)
    # ONNX Runtime, with NumPy's decoding and pycocotools, gets 33.5: see docs/accuracy.md.
    assert abs(f32 - 33.5) < 0.5 and quantized > f32 - 1
    assert best in {f"thing{line.split()[0]}" for line in labels.read_text().splitlines()}
