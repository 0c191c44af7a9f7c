"""Writes net.onnx, with a Gate between two convolutions, samples.npy and an input x.npy."""

import numpy as np
import onnx
from onnx import helper, numpy_helper


def main() -> None:
    rng = np.random.default_rng(0)
    weights = {
        "widen": rng.normal(0, 0.2, (16, 3, 3, 3)).astype(np.float32),
        "narrow": rng.normal(0, 0.4, (4, 8, 1, 1)).astype(np.float32),
    }
    nodes = [
        helper.make_node("Conv", ["x", "widen"], ["wide"], "first", pads=[1, 1, 1, 1]),
        helper.make_node("Gate", ["wide"], ["gated"], "gate", domain="com.acme", gain=0.5),
        helper.make_node("Conv", ["gated", "narrow"], ["y"], "second"),
    ]
    graph = helper.make_graph(
        nodes,
        "gated",
        [helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, [1, 3, 32, 32])],
        [helper.make_tensor_value_info("y", onnx.TensorProto.FLOAT, [1, 4, 32, 32])],
        [numpy_helper.from_array(values, name) for name, values in weights.items()],
    )
    opsets = [helper.make_opsetid("", 17), helper.make_opsetid("com.acme", 1)]
    onnx.save(helper.make_model(graph, opset_imports=opsets), "net.onnx")
    np.save("samples.npy", rng.uniform(-1, 1, (16, 3, 32, 32)).astype(np.float32))
    np.save("x.npy", rng.uniform(-1, 1, (1, 3, 32, 32)).astype(np.float32))


if __name__ == "__main__":
    main()
