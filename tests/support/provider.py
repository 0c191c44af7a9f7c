"""Sessions of ONNX Runtime with Lamina's provider."""

from pathlib import Path
from typing import Any

import onnxruntime

from support.package import lamina


class Session(onnxruntime.InferenceSession):
    """Keywords are those of add_provider(). With `alone`, ONNX Runtime may run no node."""

    def __init__(self, model: Path | bytes, alone: bool = False, **keywords: Any) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.add_session_config_entry("session.x64quantprecision", "1")  # Or AVX2 saturates.
        if alone:
            options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
        self.provider = lamina.ort.add_provider(options, **{"cache": False, **keywords})
        super().__init__(model, options, enable_fallback=False)
        report = self.provider.report()
        self.subgraphs = report["subgraphs"]
        self.placed = {node["name"]: node["subgraph"] for node in report["nodes"]}
        self.reasons = {node["name"]: node["reason"] for node in report["nodes"] if node["reason"]}

    def on(self, x: Any) -> Any:
        """The only output, from the only input."""
        [y] = self.run(None, {self.get_inputs()[0].name: x})
        return y
