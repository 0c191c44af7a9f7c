"""Compares many small nodes with ONNX Runtime in one run."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from support.command import Array, compile_model, run_model
from support.onnx_builder import Net, run_onnxruntime


def assert_like_onnxruntime(
    net: Net, outputs: Sequence[str], feeds: Mapping[str, Array], folder: Path
) -> None:
    """Leaves the artifact in the folder, as net.lam."""
    model = net.save(folder / "net.onnx", *outputs)
    actual = run_model(compile_model(model, folder / "net.lam"), feeds)
    nodes = {name: node for node in net.nodes for name in node.output}
    for name, wanted, got in zip(outputs, run_onnxruntime(model, feeds), actual, strict=True):
        np.testing.assert_allclose(
            got, wanted, rtol=1e-4, atol=1e-4, err_msg=str(nodes[name]), strict=True
        )
