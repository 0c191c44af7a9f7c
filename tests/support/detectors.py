"""Small detectors with random weights, and the decoding of each family in NumPy.

The decoders are written from the papers and the projects' training code, on the raw heads. They
share nothing with Lamina's, and do not depend on how a model arranges its outputs.
"""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from support.command import Array
from support.onnx_builder import Net, run_onnxruntime

COCO_ANCHORS = [
    [(10, 13), (16, 30), (33, 23)],
    [(30, 61), (62, 45), (59, 119)],
    [(116, 90), (156, 198), (373, 326)],
]


class Detector(Net):
    """Its heads are strided convolutions of the image, as [1, channels, rows, columns]."""

    def __init__(self, height: int = 96, width: int = 128, channels_last: bool = False) -> None:
        super().__init__()
        self.height, self.width = height, width
        shape = [1, height, width, 3] if channels_last else [1, 3, height, width]
        self.image = self.random(*shape)
        self.planes = self.input("image", shape)
        if channels_last:
            self.planes = self.add("Transpose", self.planes, perm=[0, 3, 1, 2])

    def grid(self, stride: int) -> tuple[int, int]:
        return -(-self.height // stride), -(-self.width // stride)

    def head(self, stride: int, biases: Sequence[float], gain: float = 1.0) -> str:
        weights = self.random(len(biases), 3, 1, 1, deviation=0.6 * gain)
        return self.add("Conv", self.planes, weights, np.array(biases, "f4"), strides=[stride] * 2)

    def reshape(self, x: str, *shape: int) -> str:
        return self.add("Reshape", x, np.array(shape, "i8"))

    def part(self, x: str, first: int, end: int, axis: int) -> str:
        return self.add("Slice", x, *(np.array([each], "i8") for each in (first, end, axis)))

    def last(self, x: str) -> str:
        return self.add("Transpose", x, perm=[0, 2, 3, 1])

    def table(self, heads: Sequence[str], values: int) -> str:
        """The heads as one [1, anchors, values], cell by cell."""
        rows = [self.reshape(self.last(head), 1, -1, values) for head in heads]
        return self.add("Concat", *rows, axis=1)

    def raw(self, folder: Path, heads: Sequence[str], values: int) -> list[Array]:
        """What ONNX Runtime finds in each head, as [rows, columns, anchors, values]."""
        found = run_onnxruntime(self.save(folder / "raw.onnx", *heads), self.image)
        return [
            x[0].transpose(1, 2, 0).reshape(*x.shape[2:], -1, values).astype("f8") for x in found
        ]


def sigmoid(x: Array) -> Array:
    return np.asarray(1 / (1 + np.exp(-x)))


def softmax(x: Array) -> Array:
    return np.asarray(np.exp(x) / np.exp(x).sum(-1, keepdims=True))


def cells(level: Array) -> Array:
    """The x and y of each cell, shaped to broadcast over the anchors."""
    rows, columns = level.shape[:2]
    return np.stack(np.meshgrid(np.arange(columns), np.arange(rows)), -1)[:, :, None]


def corners(centres: Array, sizes: Array) -> Array:
    return np.concatenate([centres - sizes / 2, centres + sizes / 2], -1)


def yolox_boxes(raw: Array, stride: float) -> Array:
    return corners((raw[..., :2] + cells(raw)) * stride, np.exp(raw[..., 2:4]) * stride)


def yolov3_boxes(raw: Array, stride: float, anchors: object) -> Array:
    sizes = np.exp(raw[..., 2:4]) * np.array(anchors)
    return corners((sigmoid(raw[..., :2]) + cells(raw)) * stride, sizes)


def yolov5_boxes(raw: Array, stride: float, anchors: object) -> Array:
    y = sigmoid(raw[..., :4])
    return corners(
        (2 * y[..., :2] - 0.5 + cells(raw)) * stride, 4 * y[..., 2:] ** 2 * np.array(anchors)
    )


def distance_boxes(raw: Array, stride: float, offset: float = 0.5) -> Array:
    bins = raw.shape[-1] // 4
    sides = softmax(raw.reshape(*raw.shape[:3], 4, bins)) @ np.arange(bins)
    centres = cells(raw) + offset
    return np.concatenate([centres - sides[..., :2], centres + sides[..., 2:]], -1) * stride


def delta_boxes(raw: Array, centres: Array, sizes: object, divisors: object = 1) -> Array:
    deltas = raw / np.array(divisors)
    sizes = np.array(sizes)
    return corners(centres + deltas[..., :2] * sizes, np.exp(deltas[..., 2:]) * sizes)


def overlaps(box: Array, others: Array) -> Array:
    both = np.minimum(box[2:4], others[:, 2:4]) - np.maximum(box[:2], others[:, :2])
    shared = both.clip(0).prod(1)
    areas = (others[:, 2:4] - others[:, :2]).prod(1) + (box[2:4] - box[:2]).prod()
    return np.asarray(shared / (areas - shared))


def suppress(
    boxes: Sequence[Array],
    scores: Sequence[Array],
    *,
    each_class: bool = False,
    threshold: float = 0.3,
    overlap: float = 0.6,
    most: int = 100,
) -> Array:
    """Rows of left, top, right, bottom, score and class, from each level's boxes and scores."""
    all_boxes = np.concatenate([level.reshape(-1, 4) for level in boxes])
    table = np.concatenate([level.reshape(-1, level.shape[-1]) for level in scores])
    if not each_class:
        table = table * (np.arange(table.shape[1]) == table.argmax(1)[:, None])
    anchors, classes = np.nonzero(table > threshold)
    rows = np.c_[all_boxes[anchors], table[anchors, classes], classes]
    kept = np.zeros((0, 6))
    for row in rows[np.argsort(-rows[:, 4], kind="stable")]:
        if len(kept) < most and not (overlaps(row, kept[kept[:, 5] == row[5]]) > overlap).any():
            kept = np.r_[kept, [row]]
    return kept


def assert_same_detections(actual: Array, expected: Array) -> None:
    """Scores that differ only in their last bits may change places, so rows are sorted by box."""
    assert len(expected) >= 5, "the test's model finds too little"
    assert actual.shape == expected.shape
    assert (np.diff(actual[:, 4]) <= 0).all()
    for row in expected:
        distances = np.abs(actual - row) / [1, 1, 1, 1, 0.01, 0.001] / (1 + np.abs(row) / 100)
        assert distances.max(1).min() < 0.01, f"{row} is missing"


def yolox(path: Path, classes: int = 3) -> Detector:
    """Saves a YOLOX that takes 96x128 pixels with the mean 127.5 and the scale 1/64."""
    net = Detector()
    heads = [net.head(stride, [0.5, 0.5, 1, 1, 0] + [-0.5] * classes) for stride in (16, 32)]
    net.save(path, *heads)
    return net


def planted(path: Path, rows: object, height: int = 64, width: int = 64) -> Path:
    """Saves a YOLOv8 of 3 classes that always finds these rows of a detector's output."""
    net = Detector(height, width)
    table = np.zeros((1, 7, sum(np.prod(net.grid(stride)) for stride in (8, 16, 32))), "f4")
    for index, (left, top, right, bottom, score, label) in enumerate(np.array(rows)):
        table[0, :4, index] = (left + right) / 2, (top + bottom) / 2, right - left, bottom - top
        table[0, 4 + int(label), index] = score
    nothing = net.add("Mul", net.add("ReduceMean", net.planes, keepdims=0), np.array(0, "f4"))
    return net.save(path, net.add("Add", table, nothing))
