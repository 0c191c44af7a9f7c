"""Models that the tests of the toolchain and the command share."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import DTypeLike

from support.onnx_builder import Net


def passthrough(folder: Path, shape: Sequence[int | str], dtype: DTypeLike = np.float32) -> Path:
    """Its output shows what its input, x, was given."""
    net = Net()
    return net.save(folder / "passthrough.onnx", net.add("Identity", net.input("x", shape, dtype)))


def classifier(folder: Path, batch: int | str = 1) -> Path:
    """From x, 3x16x16, to 10 scores. Its layers: stem, relu, /head/conv, pool, flatten."""
    net = Net()
    y = net.conv(net.input("x", [batch, 3, 16, 16]), 3, 8, kernel=3, pads=[1] * 4, name="stem")
    y = net.conv(net.add("Relu", y, name="relu"), 8, 10, kernel=3, name="/head/conv")
    y = net.add("Flatten", net.add("GlobalAveragePool", y, name="pool"), name="flatten")
    return net.save(folder / "classifier.onnx", y)
