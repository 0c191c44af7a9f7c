"""Writes Caffe's files, and runs them on OpenCV."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import cv2
import numpy as np

from support.command import Array


def varint(value: int) -> bytes:
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + varint(value >> 7)


def field(number: int, value: int | bytes) -> bytes:
    if isinstance(value, int):
        return varint(number << 3) + varint(value)
    return varint(number << 3 | 2) + varint(len(value)) + value


def blob(values: Array, form: str) -> bytes:
    if form == "v1":
        dims = (1,) * (4 - values.ndim) + values.shape
        shape = b"".join(field(axis + 1, extent) for axis, extent in enumerate(dims))
    else:
        shape = field(7, field(1, b"".join(map(varint, values.shape))))
    if form == "raw16":
        return shape + field(10, 2) + field(12, values.astype(np.float16).tobytes())
    if form == "double":
        return shape + field(8, values.astype(np.float64).tobytes())
    return shape + field(5, values.astype(np.float32).tobytes())


def caffemodel(weights: Mapping[str, Sequence[Array]], form: str = "current") -> bytes:
    """`form` is current, v1, double, or NVCaffe's raw16."""
    layer, name, blobs = (2, 4, 6) if form == "v1" else (100, 1, 7)
    return field(1, b"net") + b"".join(
        field(layer, field(name, key.encode()) + b"".join(field(blobs, blob(x, form)) for x in row))
        for key, row in weights.items()
    )


def run_opencv(prototxt: Path, weights: Path, x: Array, outputs: Sequence[str]) -> list[Array]:
    """`outputs` names layers."""
    cv2.setNumThreads(1)
    net = cv2.dnn.readNetFromCaffe(str(prototxt), str(weights))
    net.enableWinograd(False)
    net.setInput(x)
    return list(net.forward(list(outputs)))
