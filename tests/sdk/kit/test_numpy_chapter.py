"""The commands of docs/plugins/numpy.md, as they stand there, with an installation."""

import os
import re
import sys
from pathlib import Path

import numpy as np
from onnx import load, numpy_helper

from support.command import lamina_json, run_model, snr
from support.installation import layers_of, run


def convolved(x, weights):
    reach = weights.shape[-1] // 2
    padded = np.pad(x, [(0, 0), (0, 0), (reach, reach), (reach, reach)])
    windows = np.lib.stride_tricks.sliding_window_view(padded, weights.shape[2:], (2, 3))
    return np.einsum("nihwyx,oiyx->nohw", windows, weights)


def test_the_chapter_takes_a_layer_from_numpy_to_int8(installed, tmp_path):
    share = installed.root / "share/lamina"
    page = (share / "docs/plugins/numpy.md").read_text()
    [function] = re.findall(r"^```python\n(.*?)^```", page, re.M | re.S)
    assert function in (share / "examples/numpy-layer/gate.py").read_text()
    commands = "".join(re.findall(r"^```sh\n(.*?)^```", page, re.M | re.S))
    path = f"{installed.root / 'bin'}:{Path(sys.executable).parent}:{os.environ['PATH']}"
    said = run("bash", "-ec", commands, cwd=tmp_path, PATH=path)
    assert said.count('needs Python: "gate.py"') == 2 and said.count("compared with gate.py") == 2

    first, second = map(numpy_helper.to_array, load(tmp_path / "net.onnx").graph.initializer)
    x = np.load(tmp_path / "x.npy")
    wide = convolved(x, first)
    expected = convolved(0.5 * wide[:, :8] * wide[:, 8:], second)
    assert snr(expected, np.load(tmp_path / "from-numpy/output_0.npy")) > 100

    artifact, plugins = tmp_path / "net.lam", tmp_path / "gate/build"
    assert [layer["precision"] for layer in layers_of(artifact, plugins)] == ["int8"] * 3
    assert lamina_json("inspect", artifact, "--plugin-path", plugins)["needs_python"] == []
    assert snr(expected, run_model(artifact, x, "--plugin-path", plugins)[0]) > 28
