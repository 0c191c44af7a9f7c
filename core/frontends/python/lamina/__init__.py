"""Compiles neural networks for edge processors, and runs them.

model = lamina.compile("net.onnx", calib=samples)
outputs = model.run({"input": array})
model.save("net.lam")

The package is a thin layer over the same core as the `lamina` command. It checks Python's values
and turns keywords into the settings that flags become, so both have the same defaults, results and
messages. Its folder is also a whole installation, with the command, the plugins and the SDK.
"""

from lamina import ort
from lamina._commands import (
    compile,
    detect,
    diff,
    draw,
    eval,
    inspect,
    list_passes,
    report,
    simulate,
)
from lamina._errors import Error, LaminaWarning
from lamina._frames import Frame, FramePlanes
from lamina._installation import prefix
from lamina._model import Model, Tensor, load
from lamina._options import Options
from lamina.lib import _native

__version__ = _native.version
__all__ = [
    "Error",
    "Frame",
    "LaminaWarning",
    "Model",
    "Options",
    "FramePlanes",
    "Tensor",
    "compile",
    "detect",
    "diff",
    "draw",
    "eval",
    "inspect",
    "list_passes",
    "load",
    "ort",
    "prefix",
    "report",
    "simulate",
]
