"""Builds small ONNX models, and runs them on ONNX Runtime.

net = Net()
x = net.input("x", [1, 3, 32, 32])
y = net.add("Relu", net.conv(x, 3, 16, kernel=3, pads=[1, 1, 1, 1]))
net.save(tmp_path / "net.onnx", y)
"""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from numpy.typing import DTypeLike
from onnx import helper, numpy_helper

from support.command import Array


class Net:
    def __init__(self, seed: int = 0, opset: int = 17) -> None:
        self.rng = np.random.default_rng(seed)
        self.opsets = {"": opset}
        self.inputs: list[onnx.ValueInfoProto] = []
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []

    def random(self, *shape: int, deviation: float = 1.0) -> Array:
        return np.asarray(self.rng.normal(0, deviation, shape), np.float32)

    def input(self, name: str, shape: Sequence[int | str], dtype: DTypeLike = np.float32) -> str:
        element = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        self.inputs.append(helper.make_tensor_value_info(name, element, shape))
        return name

    def constant(self, values: Array) -> str:
        name = f"constant{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(np.asarray(values), name))
        return name

    def add(self, op: str, *inputs: str | Array, name: str = "", **attributes: Any) -> str:
        """`op` is "Relu" or "domain::Type", and arrays become constants. Returns the output."""
        domain, _, kind = op.rpartition("::")
        self.opsets.setdefault(domain, 1)
        name = name or f"{kind.lower()}{len(self.nodes)}"
        operands = [x if isinstance(x, str) else self.constant(x) for x in inputs]
        self.nodes.append(
            helper.make_node(kind, operands, [f"{name}_out"], name, domain=domain, **attributes)
        )
        return f"{name}_out"

    def conv(self, x: str, channels: int, filters: int, kernel: int, **attributes: Any) -> str:
        """With random weights and biases that keep the signal's size."""
        shape = (filters, channels // attributes.get("group", 1), kernel, kernel)
        weights = self.random(*shape, deviation=float(np.prod(shape[1:])) ** -0.5)
        return self.add("Conv", x, weights, self.random(filters, deviation=0.1), **attributes)

    def save(self, path: Path, *outputs: str) -> Path:
        results = [helper.make_empty_tensor_value_info(name) for name in outputs]
        graph = helper.make_graph(self.nodes, "net", self.inputs, results, self.constants)
        opsets = [helper.make_opsetid(*opset) for opset in self.opsets.items()]
        onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=9), path)
        return path


def run_onnxruntime(model: Path, feeds: Mapping[str, Array] | Array) -> list[Array]:
    """As `lamina run`: a first axis k times the input's is k samples, and outputs are joined."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    options.add_session_config_entry("session.x64quantprecision", "1")  # Or AVX2 saturates.
    session = onnxruntime.InferenceSession(str(model), options)
    first = session.get_inputs()[0]
    named = feeds if isinstance(feeds, Mapping) else {first.name: feeds}
    batch = first.shape[0] if first.shape else None
    if not isinstance(batch, int) or len(named[first.name]) == batch:
        return list(session.run(None, named))
    count = len(named[first.name]) // batch
    parts = {name: np.split(array, count) for name, array in named.items()}
    runs = [session.run(None, {name: parts[name][i] for name in parts}) for i in range(count)]
    return [np.concatenate(output) for output in zip(*runs, strict=True)]
