"""The MNIST test set, from the folder of public data."""

import gzip

import numpy as np

from support.command import Array, shared


def digits() -> tuple[Array, Array]:
    """10,000 images of bytes, as [N, 1, 28, 28], and their labels."""
    images = gzip.decompress(shared("data/mnist/t10k-images-idx3-ubyte.gz").read_bytes())
    labels = gzip.decompress(shared("data/mnist/t10k-labels-idx1-ubyte.gz").read_bytes())
    return (
        np.frombuffer(images, np.uint8, offset=16).reshape(-1, 1, 28, 28),
        np.frombuffer(labels, np.uint8, offset=8),
    )
