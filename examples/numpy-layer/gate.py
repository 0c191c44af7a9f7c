"""The layer of docs/plugins/numpy.md in NumPy. gate.cpp is the same layer in C++."""

import numpy as np
from numpy.typing import NDArray


def gate(x: NDArray[np.float32], gain: float = 1.0) -> NDArray[np.floating]:
    values, gates = np.split(x, 2, axis=1)
    return gain * values * gates


LAYERS = {"com.acme::Gate": gate}
