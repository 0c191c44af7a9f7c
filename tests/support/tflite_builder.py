"""Builds small TFLite models, and runs them on LiteRT.

net = Lite()
x = net.input([1, 8, 8, 3])
y = net.add("MAX_POOL_2D", x, options=("Pool2D", {"strideH": 2, ...}))
net.save(tmp_path / "net.tflite", y)
"""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from numpy.typing import DTypeLike

from support.command import Array

Scales = tuple[Any, Any] | tuple[Any, Any, int]  # Scales, zero points and their axis.


class Id(int):
    """A tensor. Any other number or array among a node's inputs is a constant."""


class Lite:
    def __init__(self, seed: int = 0) -> None:
        self.rng = np.random.default_rng(seed)
        self.graph = schema.SubGraphT(tensors=[], inputs=[], outputs=[], operators=[])
        self.model = schema.ModelT(
            version=3, operatorCodes=[], subgraphs=[self.graph], buffers=[schema.BufferT()]
        )
        self.feeds: list[Array] = []

    def random(self, *shape: int, dtype: DTypeLike = np.float32) -> Array:
        if np.dtype(dtype).kind == "f":
            return np.asarray(self.rng.normal(0, 1, shape), dtype)
        limits = np.iinfo(np.dtype(dtype))
        return np.asarray(self.rng.integers(limits.min + 1, limits.max, shape), dtype)

    def tensor(self, shape: Sequence[int], dtype: DTypeLike, scales: Scales | None = None) -> Id:
        tensor = schema.TensorT(shape=list(shape), name=f"t{len(self.graph.tensors)}")
        tensor.type = getattr(schema.TensorType, np.dtype(dtype).name.upper())
        if scales is not None:
            tensor.quantization = schema.QuantizationParametersT(
                scale=np.ravel(scales[0]).tolist(),
                zeroPoint=np.broadcast_to(scales[1], np.size(scales[0])).tolist(),
                quantizedDimension=scales[2] if len(scales) == 3 else 0,
            )
        self.graph.tensors.append(tensor)
        return Id(len(self.graph.tensors) - 1)

    def input(self, values: Array, scales: Scales | None = None) -> Id:
        """The values are kept in `feeds`."""
        self.feeds.append(values)
        self.graph.inputs.append(self.tensor(values.shape, values.dtype, scales))
        return Id(self.graph.inputs[-1])

    def constant(self, values: Any, scales: Scales | None = None) -> Id:
        """Python's numbers become int32 and float32."""
        array = np.asarray(values)
        if not isinstance(values, np.ndarray):
            array = array.astype(np.float32 if array.dtype.kind == "f" else np.int32)
        tensor = self.tensor(array.shape, array.dtype, scales)
        self.graph.tensors[tensor].buffer = len(self.model.buffers)
        self.model.buffers.append(schema.BufferT(data=np.frombuffer(array.tobytes(), np.uint8)))
        return tensor

    def add(
        self,
        op: str,
        *inputs: Any,
        options: tuple[str, Mapping[str, Any]] | bytes | None = None,
        dtype: DTypeLike = np.float32,
        scales: Scales | None = None,
        more: Sequence[DTypeLike] = (),
    ) -> Id:
        """Returns output 0; those whose types `more` lists have the next ids."""
        number = getattr(schema.BuiltinOperator, op, schema.BuiltinOperator.CUSTOM)
        code = schema.OperatorCodeT(deprecatedBuiltinCode=min(number, 127), builtinCode=number)
        code.customCode = op if number == schema.BuiltinOperator.CUSTOM else None
        node = schema.OperatorT(opcodeIndex=len(self.model.operatorCodes))
        node.inputs = [
            x if isinstance(x, Id) else -1 if x is None else self.constant(x) for x in inputs
        ]
        node.outputs = [self.tensor([], each, scales) for each in (dtype, *more)]
        if isinstance(options, bytes):
            node.customOptions = list(options)
        elif options is not None:
            node.builtinOptionsType = getattr(schema.BuiltinOptions, f"{options[0]}Options")
            node.builtinOptions = getattr(schema, f"{options[0]}OptionsT")(**options[1])
        self.model.operatorCodes.append(code)
        self.graph.operators.append(node)
        return Id(node.outputs[0])

    def save_open(self, path: Path, *outputs: int) -> Path:
        """With 1 for each extent that is computed, as a converter does where an input is open."""
        self.save(path, *outputs)
        for tensor in self.graph.tensors:
            if tensor.buffer == 0:
                tensor.shapeSignature = [-1] * len(tensor.shape)
                tensor.shape = [1] * len(tensor.shape)
        return self.write(path, *outputs)

    def sign(self, inputs: Mapping[str, int], outputs: Mapping[str, int]) -> None:
        entries = [
            [schema.TensorMapT(name, tensor) for name, tensor in ports.items()]
            for ports in (inputs, outputs)
        ]
        self.model.signatureDefs = [schema.SignatureDefT(*entries, "serving_default")]

    def write(self, path: Path, *outputs: int) -> Path:
        self.graph.outputs = list(outputs)
        builder = flatbuffers.Builder()
        builder.Finish(self.model.Pack(builder), file_identifier=b"TFL3")
        path.write_bytes(builder.Output())
        return path

    def save(self, path: Path, *outputs: int) -> Path:
        """With the shapes that LiteRT finds, as a converter would store them."""
        interpreter = invoke(self.write(path, *outputs), self.feeds, plain=True)
        for tensor, found in zip(
            self.graph.tensors, interpreter.get_tensor_details(), strict=False
        ):
            tensor.shape = found["shape"].tolist()
        return self.write(path, *outputs)


def invoke(model: Path, feeds: Sequence[Array], plain: bool) -> Any:
    kernels = OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES if plain else OpResolverType.AUTO
    interpreter = Interpreter(str(model), num_threads=1, experimental_op_resolver_type=kernels)
    for details, values in zip(interpreter.get_input_details(), feeds, strict=True):
        interpreter.resize_tensor_input(details["index"], values.shape)
    interpreter.allocate_tensors()
    for details, values in zip(interpreter.get_input_details(), feeds, strict=True):
        interpreter.set_tensor(details["index"], values)
    interpreter.invoke()
    return interpreter


def stream_litert(model: Path, sequence: Array, plain: bool = True) -> Array:
    """The first output's values, from one run for each sample and with no reset between them."""
    interpreter = invoke(model, [sequence[:1]], plain)
    x, y = interpreter.get_input_details()[0], interpreter.get_output_details()[0]
    results = [interpreter.get_tensor(y["index"])]
    for index in range(1, len(sequence)):
        interpreter.set_tensor(x["index"], sequence[index : index + 1])
        interpreter.invoke()
        results.append(interpreter.get_tensor(y["index"]))
    return np.concatenate(results)


def run_litert(model: Path, feeds: Sequence[Array], plain: bool = True) -> list[Array]:
    """With LiteRT's own kernels, or unless `plain` with XNNPACK's where it has them."""
    interpreter = invoke(model, feeds, plain)
    return [interpreter.get_tensor(output["index"]) for output in interpreter.get_output_details()]
