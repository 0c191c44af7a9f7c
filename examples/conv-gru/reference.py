"""ConvGRU in NumPy. As a script, it writes a model with one such layer, and data to try it on:

python reference.py
lamina plugin check build/libconv_gru.so --model net.onnx -i x.npy -i h.npy --expect y.npy
lamina compile net.onnx --plugin-path build --calib x=xs.npy --calib h=hs.npy -o net.lam
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper

Array = NDArray[Any]


def convolve(image: Array, weights: Array, bias: Array) -> Array:
    size = weights.shape[2:]
    padded = np.pad(image.astype(np.float64), [(0, 0), (0, 0), *[(n // 2, n // 2) for n in size]])
    windows = np.lib.stride_tricks.sliding_window_view(padded, size, (2, 3))
    sums: Array = np.einsum("nchwij,mcij->nmhw", windows, weights, optimize=True)
    return sums + bias.reshape(-1, 1, 1)


def conv_gru(x: Array, h: Array, parameters: Sequence[Array]) -> Array:
    """`parameters` are Wr, Ur, Wz, Uz, Wn and Un, each followed by its bias."""

    def sums(gate: int, state: Array) -> Array:
        w, w_bias, u, u_bias = parameters[4 * gate : 4 * gate + 4]
        return np.asarray(convolve(x, w, w_bias) + convolve(state, u, u_bias))

    r, z = (1 / (1 + np.exp(-sums(gate, h))) for gate in (0, 1))
    return np.asarray((1 - z) * np.tanh(sums(2, r * h)) + z * h, np.float32)


def main() -> None:
    rng = np.random.default_rng(0)
    inputs, channels, height, width, steps = 16, 32, 24, 40, 17
    parameters = []
    for depth in [inputs, channels] * 3:
        weights = rng.normal(0, (9 * depth) ** -0.5, (channels, depth, 3, 3))
        parameters += [weights.astype(np.float32), rng.normal(0, 0.2, channels).astype(np.float32)]

    # The states are those that the layer itself reaches on a sequence.
    xs = rng.normal(0, 1, (steps, inputs, height, width)).astype(np.float32)
    hs = np.zeros((steps + 1, channels, height, width), np.float32)
    for t in range(steps):
        hs[t + 1] = conv_gru(xs[t : t + 1], hs[t : t + 1], parameters)[0]
    files = {"xs": xs[1:-1], "hs": hs[1:-2], "x": xs[-1:], "h": hs[-2:-1], "y": hs[-1:]}
    for name, values in files.items():
        np.save(f"{name}.npy", values)

    constants = [numpy_helper.from_array(p, f"parameter{i}") for i, p in enumerate(parameters)]
    names = ["x", "h", *(constant.name for constant in constants)]
    node = helper.make_node("ConvGRU", names, ["y"], "gru", domain="com.example")
    x, h, y = (
        helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, files[name].shape)
        for name in "xhy"
    )
    graph = helper.make_graph([node], "conv-gru", [x, h], [y], constants)
    opsets = [helper.make_opsetid("", 17), helper.make_opsetid("com.example", 1)]
    onnx.save(helper.make_model(graph, opset_imports=opsets), "net.onnx")


if __name__ == "__main__":
    main()
