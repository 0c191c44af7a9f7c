"""Artifacts that were compiled on x86-64 give the same bits on every emulated CPU."""

import math

import numpy as np
import pytest

from support.classifiers import CLASSIFIERS
from support.command import SOURCE, compile_model, lamina_json, run_model, tensor_flags
from support.emulated import ARM_CPUS, NEHALEM, each_cpu
from support.onnx_builder import Net

STORED = sorted((SOURCE / "tests/compatibility/stored").glob("*.lam"))
# The element types of abi/base.h.
DTYPES = {1: "f4", 2: "u1", 3: "i1", 4: "u2", 5: "i2", 6: "i4", 7: "i8", 9: "?", 11: "f8"}
DTYPES |= {12: "u4", 13: "u8"}


def stored_arrays(path):
    """Reads a .bits file of tests/compatibility/stored.cpp."""
    arrays = []
    with path.open("rb") as file:
        while header := file.read(16):
            dtype, rank = np.frombuffer(header, np.int64)
            shape = np.fromfile(file, np.int64, rank)
            arrays.append(np.fromfile(file, DTYPES[dtype], shape.prod()).reshape(shape))
    return arrays


def run_raw(cpu, isa, artifact, inputs, descriptions, folder):
    """The outputs of run_raw.c, cut to their real shapes."""
    (folder / "inputs").write_bytes(b"".join(array.tobytes() for array in inputs))
    cpu.test_program("run_raw", artifact, folder / "inputs", folder / "outputs", LAMINA_ISA=isa)
    with (folder / "outputs").open("rb") as file:
        for io in descriptions:
            real_shape = np.fromfile(file, np.int64, len(io["shape"]))
            whole = np.fromfile(file, io["dtype"], math.prod(io["shape"])).reshape(io["shape"])
            yield whole[tuple(map(slice, real_shape))]


@each_cpu(*ARM_CPUS)
@pytest.mark.parametrize("kernels", ["tuned", "portable"])
@pytest.mark.parametrize("artifact", STORED, ids=lambda path: path.stem)
def test_stored_artifacts_give_their_bits(artifact, kernels, cpu, tmp_path):
    facts = lamina_json("inspect", artifact)
    arrays, count = stored_arrays(artifact.with_suffix(".bits")), len(facts["inputs"])
    isa = cpu.isa if kernels == "tuned" else "scalar"
    outputs = run_raw(cpu, isa, artifact, arrays[:count], facts["outputs"], tmp_path)

    def is_right(actual, expected):
        if actual.shape != expected.shape:
            return False
        if facts["bit_exact"]:
            return actual.tobytes() == expected.tobytes()
        return np.allclose(actual, expected, rtol=0, atol=1e-4, equal_nan=True)

    stored_outputs = arrays[count : len(arrays) - len(facts["states"])]
    triples = zip(facts["outputs"], outputs, stored_outputs, strict=True)
    assert [io["name"] for io, actual, expected in triples if not is_right(actual, expected)] == []


def many_layers(path):
    net = Net(opset=20)
    x = net.conv(net.input("x", [1, 3, 37, 29]), 3, 24, 11, pads=[5] * 4)
    x = net.add("InstanceNormalization", x, net.random(24), net.random(24))
    y = net.add("HardSwish", net.conv(x, 24, 24, 5, pads=[2] * 4, group=24))
    y = net.add("Mul", y, net.add("Sigmoid", net.conv(net.add("GlobalAveragePool", y), 24, 24, 1)))
    x = net.add(
        "Concat", net.add("Add", x, y), net.conv(x, 24, 18, 3, pads=[1] * 4, group=3), axis=1
    )
    x = net.add("Resize", x, "", np.float32([1, 1, 2, 2]), mode="linear")
    x = net.add(
        "AveragePool",
        net.add("MaxPool", x, kernel_shape=[3, 3]),
        kernel_shape=[2, 2],
        strides=[2, 2],
    )
    x = net.add("LayerNormalization", x, net.random(28), net.random(28))
    return net.save(path, net.add("Softmax", net.add("MatMul", x, net.random(28, 10))))


def tail(path):
    net = Net(opset=20)
    x = net.input("x", [1, 3, 37, 29])
    positive = net.add("Softplus", net.add("Gelu", net.add("Tanh", x)))
    x = net.add("Add", net.add("Log", positive), net.add("Pow", positive, net.add("Sigmoid", x)))
    x = net.add("LayerNormalization", net.add("Exp", x), net.random(29))
    return net.save(path, net.add("ReduceMean", net.add("Softmax", x), np.int64([2])))


CASES = {
    "resnet18": (CLASSIFIERS["resnet18"], (1, 3, 224, 224), "int8"),
    "mobilenet_v2": (CLASSIFIERS["mobilenet_v2"], (1, 3, 224, 224), "int8"),
    "many_layers": (many_layers, (1, 3, 37, 29), "int8"),
    "many_layers_int16": (many_layers, (1, 3, 37, 29), "int16"),
    "tail": (tail, (1, 3, 37, 29), "f32"),
}


@pytest.fixture(scope="module", params=CASES)
def case(request, tmp_path_factory):
    """An artifact, its input, and its output on this machine."""
    folder = tmp_path_factory.mktemp(request.param)
    build, shape, precision = CASES[request.param]
    frame = np.random.default_rng(0).standard_normal(shape, np.float32)
    flags = ["--effort", "fast", "--precision", precision, "--require-exact"]
    artifact = compile_model(build(folder / "net.onnx"), folder / "net.lam", *flags, calib=frame)
    return artifact, frame, run_model(artifact, frame)[0]


@each_cpu(*ARM_CPUS, NEHALEM)
def test_new_artifacts_give_the_bits_of_this_machine(case, cpu, tmp_path):
    artifact, frame, expected = case
    cpu.lamina(
        "run",
        artifact,
        *tensor_flags("-i", frame, tmp_path),
        "-o",
        tmp_path / "out",
        "--threads",
        2,
    )
    assert np.load(tmp_path / "out/output_0.npy").tobytes() == expected.tobytes()
