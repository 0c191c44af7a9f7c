"""Writes the tutorial's net.onnx, samples.npy to calibrate it, and x.npy with its output y.npy."""

import numpy as np
import onnx
from onnx import helper, numpy_helper

CHANNELS, SIZE, EPSILON = 16, 160, 1e-6


def main() -> None:
    rng = np.random.default_rng(0)
    mix = rng.normal(0, 0.6, (CHANNELS, 3, 1, 1)).astype(np.float32)
    weight = rng.uniform(0.5, 1.5, CHANNELS).astype(np.float32)
    bias = rng.uniform(-0.5, 0.5, CHANNELS).astype(np.float32)
    nodes = [
        helper.make_node("Conv", ["x", "mix"], ["mixed"], "conv"),
        helper.make_node(
            "Frn", ["mixed", "weight", "bias"], ["even"], "frn", domain="com.acme", epsilon=EPSILON
        ),
        helper.make_node("Relu", ["even"], ["y"], "relu"),
    ]
    constants = {"mix": mix, "weight": weight, "bias": bias}
    graph = helper.make_graph(
        nodes,
        "tutorial",
        [helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, [1, 3, SIZE, SIZE])],
        [helper.make_tensor_value_info("y", onnx.TensorProto.FLOAT, [1, CHANNELS, SIZE, SIZE])],
        [numpy_helper.from_array(values, name) for name, values in constants.items()],
    )
    opsets = [helper.make_opsetid("", 17), helper.make_opsetid("com.acme", 1)]
    onnx.save(helper.make_model(graph, opset_imports=opsets), "net.onnx")

    samples = rng.uniform(-1, 1, (16, 3, SIZE, SIZE)).astype(np.float32)
    mixed = np.einsum("oi,nihw->nohw", mix[:, :, 0, 0].astype(np.float64), samples[:1])
    even = mixed / np.sqrt(np.mean(mixed**2, axis=(2, 3), keepdims=True) + EPSILON)
    y = np.maximum(even * weight[:, None, None] + bias[:, None, None], 0)
    np.save("samples.npy", samples)
    np.save("x.npy", samples[:1])
    np.save("y.npy", y.astype(np.float32))


if __name__ == "__main__":
    main()
