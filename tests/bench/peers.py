"""The other runtimes, each with its own converter and default settings. Run as a child process.

A converter fills the current folder. A loader reads that folder, and returns one inference.
"""

import contextlib
import importlib
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Feed = dict[str, NDArray[np.float32]]
Inference = Callable[[], object]

# Else ONNX Runtime, OpenVINO and NNCF would send usage statistics.
os.environ.update(ORT_DISABLE_TELEMETRY="1", CI="true", NNCF_CI="1")


def samples(model: Path, count: int = 4) -> list[Feed]:
    import onnx

    graph = onnx.load(model).graph
    constants = {constant.name for constant in graph.initializer}
    shapes = {
        value.name: [max(dim.dim_value, 1) for dim in value.type.tensor_type.shape.dim]
        for value in graph.input
        if value.name not in constants
    }
    rng = np.random.default_rng(0)
    return [
        {name: rng.standard_normal(shape, np.float32) for name, shape in shapes.items()}
        for _ in range(count)
    ]


def convert_onnxruntime(model: Path, precision: str, is_unsigned: bool = False) -> None:
    if precision == "f32":
        Path("model.onnx").symlink_to(model)
        return
    import onnx
    from onnxruntime import quantization

    class Reader:
        feeds = iter(samples(model))

        def get_next(self) -> Feed | None:
            return next(self.feeds, None)

    loaded = onnx.load(model)
    if loaded.opset_import[0].version < 13:  # Which has no scales per channel.
        loaded = onnx.version_converter.convert_version(loaded, 13)
    onnx.save(loaded, "model.onnx")
    quantization.quant_pre_process("model.onnx", "model.onnx", skip_symbolic_shape=True)
    options = {"activation_type": quantization.QuantType.QUInt8} if is_unsigned else {}
    quantization.quantize_static("model.onnx", "model.onnx", Reader(), per_channel=True, **options)


def load_onnxruntime(runtime: Any, feed: Feed, threads: int) -> Inference:
    options = runtime.SessionOptions()
    options.intra_op_num_threads = threads
    session = runtime.InferenceSession("model.onnx", options, providers=["CPUExecutionProvider"])
    return lambda: session.run(None, feed)


def convert_openvino(model: Path, precision: str) -> None:
    import openvino

    feeds = samples(model)
    converted = openvino.Core().read_model(model)
    converted.reshape({name: list(values.shape) for name, values in feeds[0].items()})
    if precision == "int8":
        import nncf

        converted = nncf.quantize(converted, nncf.Dataset(feeds), subset_size=len(feeds))
    openvino.save_model(converted, "model.xml", compress_to_fp16=False)


def load_openvino(runtime: Any, feed: Feed, threads: int) -> Inference:
    # Without the hint, a CPU that has bfloat16 would use it for f32.
    settings = {"INFERENCE_NUM_THREADS": threads, "INFERENCE_PRECISION_HINT": "f32"}
    request = runtime.Core().compile_model("model.xml", "CPU", settings).create_infer_request()
    return lambda: request.infer(feed, share_inputs=True, share_outputs=True)


def mark_int8(param: Path) -> None:
    """Marks the layers that ncnn2int8 would, which PyPI's ncnn lacks."""
    lines = [line.split() for line in param.read_text().splitlines()]
    readers = {blob: layer[0] for layer in lines[2:] for blob in layer[4 : 4 + int(layer[2])]}
    scale_terms = {"Convolution": 2, "ConvolutionDepthWise": 1, "InnerProduct": 2}
    for layer in lines[2:]:
        if layer[0] in scale_terms:
            pair = (layer[0], readers.get(layer[5], ""))
            requantizes = all(kind in ("Convolution", "ConvolutionDepthWise") for kind in pair)
            layer.append(f"8={scale_terms[layer[0]] + 100 * requantizes}")
    param.write_text("".join(" ".join(line) + "\n" for line in lines))


def convert_ncnn(model: Path, precision: str) -> None:
    import pnnx

    Path("model.onnx").symlink_to(model)
    shapes = ",".join(
        str(list(values.shape)).replace(" ", "") for values in samples(model)[0].values()
    )
    subprocess.run(
        [Path(pnnx.__file__).with_name("pnnx"), "model.onnx", f"inputshape={shapes}", "fp16=0"],
        check=True,
    )
    for file in Path().glob("*pnnx*"):
        file.unlink()
    if precision == "int8":
        mark_int8(Path("model.ncnn.param"))
        Path("model.ncnn.bin").unlink()


def load_ncnn(runtime: Any, feed: Feed, threads: int) -> Inference:
    net = runtime.Net()
    net.opt.num_threads = threads
    net.opt.use_vulkan_compute = net.opt.use_bf16_storage = False
    net.opt.use_fp16_storage = net.opt.use_fp16_packed = net.opt.use_fp16_arithmetic = False
    weights = "model.ncnn.bin" if Path("model.ncnn.bin").exists() else "/dev/zero"
    if net.load_param("model.ncnn.param") != 0 or net.load_model(weights) != 0:
        raise RuntimeError("ncnn cannot load what pnnx made of the model")
    inputs = {f"in{i}": runtime.Mat(values[0]).clone() for i, values in enumerate(feed.values())}

    def infer() -> None:
        with net.create_extractor() as extractor:
            for name, values in inputs.items():
                extractor.input(name, values)
            if any(extractor.extract(name)[0] != 0 for name in net.output_names()):
                raise RuntimeError("ncnn cannot run what pnnx made of the model")

    return infer


def convert_litert(model: Path, precision: str) -> None:
    import onnx
    import onnx2tf
    import onnxsim
    import tensorflow as tf

    with tempfile.TemporaryDirectory(dir=".") as scratch, contextlib.chdir(scratch):
        # Unless it finds this file, onnx2tf downloads it.
        np.save(
            "calibration_image_sample_data_20x128x128x3_float32.npy",
            np.zeros((20, 128, 128, 3), np.float32),
        )
        onnx.save(onnxsim.simplify(str(model))[0], "model.onnx")
        network = onnx2tf.convert(
            "model.onnx",
            batch_size=1,
            not_use_onnxsim=True,
            disable_model_save=True,
            # Else MaxPool is padded with the lowest float, which spoils the scales.
            output_integer_quantized_tflite=precision == "int8",
            non_verbose=True,
        )
    specs = [tf.TensorSpec(each.shape, each.dtype) for each in network.inputs]
    function = tf.function(lambda *inputs: network(list(inputs))).get_concrete_function(*specs)
    converter = tf.lite.TFLiteConverter.from_concrete_functions([function])
    if precision == "int8":
        converter.optimizations = [tf.lite.Optimize.DEFAULT]
        converter.representative_dataset = lambda: (
            [np.moveaxis(values, 1, -1) for values in feed.values()] for feed in samples(model)
        )
    Path("model.tflite").write_bytes(converter.convert())


def load_litert(runtime: Any, feed: Feed, threads: int) -> Inference:
    interpreter = runtime.Interpreter("model.tflite", num_threads=threads)
    interpreter.allocate_tensors()
    values = next(iter(feed.values()))
    inputs = {
        each["index"]: np.resize(values, each["shape"]) for each in interpreter.get_input_details()
    }
    outputs = [each["index"] for each in interpreter.get_output_details()]

    def infer() -> object:
        for index, values in inputs.items():
            interpreter.set_tensor(index, values)
        interpreter.invoke()
        return [interpreter.get_tensor(index) for index in outputs]

    return infer


@dataclass(frozen=True)
class Runtime:
    package: str
    module: str
    int8: str  # How its quantized model is made.
    convert: Callable[[Path, str], None]
    load: Callable[[Any, Feed, int], Inference]
    is_variant: bool = False  # Of another peer's int8.


PEERS = {
    "onnxruntime": Runtime(
        "onnxruntime",
        "onnxruntime",
        "quantize_static, per channel",
        convert_onnxruntime,
        load_onnxruntime,
    ),
    "onnxruntime-u8": Runtime(
        "onnxruntime",
        "onnxruntime",
        "the same with unsigned activations, which its x86 kernels are made for",
        partial(convert_onnxruntime, is_unsigned=True),
        load_onnxruntime,
        is_variant=True,
    ),
    "openvino": Runtime("openvino", "openvino", "NNCF", convert_openvino, load_openvino),
    "ncnn": Runtime(
        "ncnn",
        "ncnn",
        "layers marked as int8 and run on zero weights, as PyPI has no quantizer for it",
        convert_ncnn,
        load_ncnn,
    ),
    "litert": Runtime(
        "ai-edge-litert",
        "ai_edge_litert.interpreter",
        "TensorFlow's converter, through onnx2tf",
        convert_litert,
        load_litert,
    ),
}


def memory_mb(field: str, process: str = "self") -> float:
    """0 for a process that has ended."""
    try:
        found = re.search(rf"{field}:\s*(\d+)", Path("/proc", process, "status").read_text())
    except OSError:
        return 0
    return int(found[1]) * 1024 / 1e6 if found else 0


def write_samples(model: str, folder: str) -> None:
    feeds = samples(Path(model))
    for i, name in enumerate(feeds[0]):
        path = Path(folder, f"samples_{i}.npy")
        np.save(path, np.concatenate([feed[name] for feed in feeds]))
        print(path)


def convert(peer: str, model: str, precision: str, folder: str) -> None:
    with tempfile.TemporaryDirectory(dir=Path(folder).parent) as scratch:
        made = Path(scratch, "made")
        made.mkdir()
        os.chdir(made)
        PEERS[peer].convert(Path(model), precision)
        feed: dict[str, Any] = samples(Path(model))[0]
        np.savez("feed.npz", **feed)
        made.rename(folder)


def measure(peer: str, folder: str, threads: str, seconds: str) -> None:
    """Memory counts from before the runtime is imported, and load time from after."""
    os.chdir(folder)
    feed = dict(np.load("feed.npz"))
    python_mb = memory_mb("VmRSS")
    runtime = importlib.import_module(PEERS[peer].module)
    start = time.perf_counter()
    infer = PEERS[peer].load(runtime, feed, int(threads))
    load_ms = 1000 * (time.perf_counter() - start)
    infer()
    times: list[float] = []
    end = time.perf_counter() + float(seconds)
    while (start := time.perf_counter()) < end or len(times) < 3:
        infer()
        times.append(1000 * (time.perf_counter() - start))
    peak_mb = memory_mb("VmHWM") - python_mb
    print(
        json.dumps({"median_ms": statistics.median(times), "load_ms": load_ms, "peak_mb": peak_mb})
    )


if __name__ == "__main__":
    jobs: dict[str, Callable[..., None]] = {
        "samples": write_samples,
        "convert": convert,
        "time": measure,
    }
    jobs[sys.argv[1]](*sys.argv[2:])
