"""Writes net.onnx, its inputs features.npy and cells.npy, and NumPy's output y.npy."""

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, helper

POINTS, CHANNELS, SIDE = 5632, 64, 64


def bev_pool(
    features: NDArray[np.float32], cells: NDArray[np.int32], count: int
) -> NDArray[np.float32]:
    inside = (cells >= 0) & (cells < count)
    sums = np.zeros((count, features.shape[1]))
    np.add.at(sums, cells[inside], features[inside])
    return sums.astype(np.float32)


def main() -> None:
    node = helper.make_node(
        "BevPool", ["features", "cells"], ["y"], "pool", domain="com.example", cells=SIDE * SIDE
    )
    inputs = [
        helper.make_tensor_value_info("features", TensorProto.FLOAT, [POINTS, CHANNELS]),
        helper.make_tensor_value_info("cells", TensorProto.INT32, [POINTS]),
    ]
    output = helper.make_tensor_value_info("y", TensorProto.FLOAT, [SIDE * SIDE, CHANNELS])
    graph = helper.make_graph([node], "bev", inputs, [output])
    opsets = [helper.make_opsetid("", 17), helper.make_opsetid("com.example", 1)]
    onnx.save(helper.make_model(graph, opset_imports=opsets), "net.onnx")

    # The points crowd around the vehicle in the middle, and some lie beyond the grid.
    rng = np.random.default_rng(0)
    row, column = np.floor(rng.normal(SIDE / 2, SIDE / 4, (2, POINTS)))
    inside = (np.minimum(row, column) >= 0) & (np.maximum(row, column) < SIDE)
    cells = np.where(inside, row * SIDE + column, -1).astype(np.int32)
    features = rng.normal(0, 1, (POINTS, CHANNELS)).astype(np.float32)
    np.save("features.npy", features)
    np.save("cells.npy", cells)
    np.save("y.npy", bev_pool(features, cells, SIDE * SIDE))


if __name__ == "__main__":
    main()
