"""The node tests that the onnx package generates, for operators beyond the stored suite."""

import importlib
import warnings

import numpy as np
import onnx
import pytest
from onnx.backend.test.case import node as generator

from support.command import compile_model, run_model, tensor_flags

MODULES = (
    "bitshift bitwiseand bitwisenot bitwiseor bitwisexor blackmanwindow col2im compress "
    "convinteger dft hammingwindow hannwindow loop lppool matmulinteger maxunpool nonzero scan stft"
).split()
# The inputs that decide a shape or a count.
BOUND = {
    "BlackmanWindow": [0],
    "Col2Im": [1, 2],
    "DFT": [1, 2],
    "HammingWindow": [0],
    "HannWindow": [0],
    "Loop": [0, 1],
    "MaxUnpool": [2],
    "STFT": [1, 3],
}
REFUSED = {
    "test_compress_bfloat16": "a NumPy file cannot hold its input",
    "test_loop13_seq": "a sequence is the model's input",
    "test_loop16_seq_none": "a sequence is the model's input",
    "test_scan_sum": "Scan of opset 8",
}


def cases():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for module in MODULES:
            importlib.import_module(f"{generator.__name__}.{module}")
    found = generator._NodeTestCases
    return [case for case in found if case.name not in REFUSED and "_expanded" not in case.name]


@pytest.mark.parametrize("case", cases(), ids=lambda case: case.name)
def test_case(tmp_path, case):
    graph, [(inputs, outputs)] = case.model.graph, case.data_sets
    feeds = {value.name: np.asarray(x) for value, x in zip(graph.input, inputs, strict=True)}
    node = graph.node[0]
    names = [name for i, name in enumerate(node.input) if name and i in BOUND.get(node.op_type, [])]
    bound = tensor_flags("--bind", {name: feeds.pop(name) for name in names}, tmp_path)
    onnx.save(case.model, tmp_path / "net.onnx")
    artifact = compile_model(tmp_path / "net.onnx", tmp_path / "net.lam", *bound)
    for wanted, got in zip(outputs, run_model(artifact, feeds), strict=True):
        # The error of a transform follows its largest value.
        tolerance = 1e-6 * np.abs(wanted).max(initial=1) if wanted.dtype.kind == "f" else 0
        np.testing.assert_allclose(
            got, wanted, rtol=1e-3 * bool(tolerance), atol=tolerance, strict=True
        )
