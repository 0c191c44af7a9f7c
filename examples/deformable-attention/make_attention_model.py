"""Writes net.onnx, its inputs values.npy, locations.npy and weights.npy, and NumPy's y.npy."""

import itertools

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, helper

Floats = NDArray[np.float32]

LEVELS = [(32, 32), (16, 16), (8, 8), (4, 4)]
QUERIES, HEADS, POINTS, CHANNELS = 100, 8, 4, 32


def deformable_attention(values: Floats, locations: Floats, weights: Floats) -> Floats:
    batch, queries, heads = weights.shape[:3]
    n, h = np.arange(batch)[:, None, None, None], np.arange(heads)[None, None, :, None]
    total = np.zeros((batch, queries, heads, values.shape[3]))
    first = 0
    for level, (height, width) in enumerate(LEVELS):
        x = locations[:, :, :, level, :, 0].astype(np.float64) * width - 0.5
        y = locations[:, :, :, level, :, 1].astype(np.float64) * height - 0.5
        for down, right in itertools.product([0, 1], repeat=2):
            row, column = np.floor(y).astype(int) + down, np.floor(x).astype(int) + right
            inside = (row >= 0) & (row < height) & (column >= 0) & (column < width)
            share = (1 - abs(y - row)) * (1 - abs(x - column)) * inside * weights[:, :, :, level]
            pixels = values[n, first + np.where(inside, row * width + column, 0), h]
            total += (share[..., None] * pixels).sum(3)
        first += height * width
    return total.reshape(batch, queries, -1).astype(np.float32)


def main() -> None:
    rng = np.random.default_rng(0)
    samples = (1, QUERIES, HEADS, len(LEVELS), POINTS)
    centres = rng.uniform(0, 1, (1, QUERIES, 1, 1, 1, 2))
    scores = np.exp(rng.normal(0, 1, samples))
    drawn = {
        "values": rng.normal(0, 1, (1, sum(h * w for h, w in LEVELS), HEADS, CHANNELS)),
        "locations": centres + rng.normal(0, 0.1, (*samples, 2)),
        "weights": scores / scores.sum((3, 4), keepdims=True),
    }
    feeds = {name: array.astype(np.float32) for name, array in drawn.items()}
    y = deformable_attention(**feeds)
    for name, array in {**feeds, "y": y}.items():
        np.save(f"{name}.npy", array)

    node = helper.make_node(
        "MultiScaleDeformableAttention",
        list(feeds),
        ["y"],
        "attention",
        domain="com.example",
        levels=[side for level in LEVELS for side in level],
    )
    inputs = [
        helper.make_tensor_value_info(name, TensorProto.FLOAT, array.shape)
        for name, array in feeds.items()
    ]
    output = helper.make_tensor_value_info("y", TensorProto.FLOAT, y.shape)
    graph = helper.make_graph([node], "attention", inputs, [output])
    opsets = [helper.make_opsetid("", 17), helper.make_opsetid("com.example", 1)]
    onnx.save(helper.make_model(graph, opset_imports=opsets), "net.onnx")


if __name__ == "__main__":
    main()
