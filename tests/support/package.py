"""The Python package of the build tree, and the plugin that its tests share."""

import importlib
import os
import subprocess
import sys
import textwrap

import pytest

from support.command import BUILD

PACKAGE = BUILD / "python"
PLUGINS = BUILD / "test-plugins" / "front"

sys.path.insert(0, str(PACKAGE))
lamina = importlib.import_module("lamina") if (PACKAGE / "lamina").exists() else None

needs_package = pytest.mark.skipif(lamina is None, reason="needs a build with -DLAMINA_PYTHON=ON")
needs_provider = pytest.mark.skipif(
    lamina is None or not (BUILD / "lib" / "liblamina_ort.so").exists(),
    reason="needs a build with -DLAMINA_PYTHON=ON and ONNX Runtime's headers (docs/onnxruntime.md)",
)


def python(code: str, *arguments: object, **env: str) -> subprocess.CompletedProcess[str]:
    """Runs the code in a process of its own, which must succeed."""
    done = subprocess.run(
        [sys.executable, "-c", textwrap.dedent(code), *map(str, arguments)],
        capture_output=True,
        text=True,
        env={**os.environ, "PYTHONPATH": str(PACKAGE), **env},
        timeout=300,
    )
    assert done.returncode == 0, f"exit {done.returncode}\n{done.stdout}\n{done.stderr}"
    return done
