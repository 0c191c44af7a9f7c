"""Well-known classifiers at 224 x 224, with seeded weights and normalisation already folded."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from support.onnx_builder import Net


class Layers:
    def __init__(self) -> None:
        self.net = Net()
        self.x = self.net.input("x", [1, 3, 224, 224])
        self.channels = {self.x: 3}

    def conv(self, x: str, filters: int, kernel: int, stride: int = 1, group: int = 1) -> str:
        geometry = {"strides": [stride] * 2, "pads": [kernel // 2] * 4, "group": group}
        y = self.net.conv(x, self.channels[x], filters, kernel, **geometry)
        self.channels[y] = filters
        return y

    def same(self, op: str, x: str, *others: str, **attributes: object) -> str:
        """A layer that keeps the number of channels."""
        y = self.net.add(op, x, *others, **attributes)  # type: ignore[arg-type]
        self.channels[y] = self.channels[x]
        return y

    def unit(self, x: str, filters: int, kernel: int, stride: int = 1, group: int = 1) -> str:
        return self.same("Relu", self.conv(x, filters, kernel, stride, group))

    def pool(self, x: str, stride: int) -> str:
        return self.same("MaxPool", x, kernel_shape=[3, 3], strides=[stride] * 2, pads=[1] * 4)

    def classify(self, x: str, path: Path) -> Path:
        features = self.net.add("Flatten", self.net.add("GlobalAveragePool", x))
        weights = self.net.random(1000, self.channels[x], deviation=0.05)
        bias = np.zeros(1000, np.float32)
        return self.net.save(path, self.net.add("Gemm", features, weights, bias, transB=1))


def resnet18(path: Path) -> Path:
    n = Layers()
    x = n.pool(n.unit(n.x, 64, 7, 2), 2)
    for filters in (64, 64, 128, 128, 256, 256, 512, 512):
        stride = 1 if filters == n.channels[x] else 2
        y = n.conv(n.unit(x, filters, 3, stride), filters, 3)
        x = n.same("Relu", n.same("Add", y, x if stride == 1 else n.conv(x, filters, 1, 2)))
    return n.classify(x, path)


def mobilenet_v1(path: Path) -> Path:
    n = Layers()
    x = n.unit(n.x, 32, 3, 2)
    for filters in (64, 128, 128, 256, 256, *[512] * 6, 1024, 1024):
        stride = 2 if filters > max(n.channels[x], 64) else 1
        x = n.unit(n.unit(x, n.channels[x], 3, stride, n.channels[x]), filters, 1)
    return n.classify(x, path)


def mobilenet_v2(path: Path) -> Path:
    n = Layers()
    x = n.conv(n.unit(n.unit(n.x, 32, 3, 2), 32, 3, 1, 32), 16, 1)
    stages = [(24, 2, 2), (32, 3, 2), (64, 4, 2), (96, 3, 1), (160, 3, 2), (320, 1, 1)]
    for filters, blocks, stride in stages:
        for block in range(blocks):
            wide = 6 * n.channels[x]
            y = n.unit(n.unit(x, wide, 1), wide, 3, 1 if block else stride, wide)
            y = n.conv(y, filters, 1)
            x = n.same("Add", x, y) if block else y
    return n.classify(n.unit(x, 1280, 1), path)


def googlenet(path: Path) -> Path:
    n = Layers()
    x = n.unit(n.unit(n.pool(n.unit(n.x, 64, 7, 2), 2), 64, 1), 192, 3)
    stages = [
        [(64, 96, 128, 16, 32, 32), (128, 128, 192, 32, 96, 64)],
        [
            (192, 96, 208, 16, 48, 64),
            (160, 112, 224, 24, 64, 64),
            (128, 128, 256, 24, 64, 64),
            (112, 144, 288, 32, 64, 64),
            (256, 160, 320, 32, 128, 128),
        ],
        [(256, 160, 320, 32, 128, 128), (384, 192, 384, 48, 128, 128)],
    ]
    for stage in stages:
        x = n.pool(x, 2)
        for a, b_in, b, c_in, c, d in stage:
            branches = [n.unit(x, a, 1), n.unit(n.unit(x, b_in, 1), b, 3)]
            branches += [n.unit(n.unit(x, c_in, 1), c, 5), n.unit(n.pool(x, 1), d, 1)]
            x = n.net.add("Concat", *branches, axis=1)
            n.channels[x] = a + b + c + d
    return n.classify(x, path)


CLASSIFIERS: dict[str, Callable[[Path], Path]] = {
    build.__name__: build for build in (resnet18, mobilenet_v1, mobilenet_v2, googlenet)
}
