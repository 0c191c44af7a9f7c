"""An installed and then moved Lamina, and projects that are built against it alone."""

import os
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from support.command import BUILD, Array, Feeds, lamina_json, run_model

COMPILERS = {"gcc": ("gcc", "g++"), "clang": ("clang", "clang++")}


def run(*line: object, status: int = 0, cwd: Path | None = None, **env: str) -> str:
    """Returns all that the command printed."""
    done = subprocess.run(
        list(map(str, line)),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        cwd=cwd,
        env={**os.environ, **env},
        timeout=600,
    )
    assert done.returncode == status, f"{line}: exit {done.returncode}\n{done.stdout}"
    return done.stdout


@dataclass
class Installation:
    root: Path

    @staticmethod
    def make(folder: Path) -> "Installation":
        run("cmake", "--install", BUILD, "--prefix", folder / "first")
        return Installation(Path(shutil.move(folder / "first", folder / "moved here")))

    def lamina(self, *arguments: object, cwd: Path | None = None, **env: str) -> str:
        return run(self.root / "bin" / "lamina", *arguments, status=0, cwd=cwd, **env)

    def build(self, project: Path, *flags: str, compiler: str = "gcc", target: str = "all") -> Path:
        """Returns the build folder. Any warning is an error."""
        build = project / f"build-{compiler}"
        c, cxx = COMPILERS[compiler]
        strict = "-Wall -Wextra -Werror"
        run(
            "cmake",
            "-S",
            project,
            "-B",
            build,
            *flags,
            CC=c,
            CXX=cxx,
            CFLAGS=strict,
            CXXFLAGS=strict,
        )
        run("cmake", "--build", build, "--target", target)
        return build


def layers_of(artifact: Path, plugins: Path) -> list[Any]:
    layers = lamina_json("inspect", artifact, "--plugin-path", plugins)["layers"]
    return [layer for layer in layers if layer["op"] != "lamina::Convert"]


def on_application_core(artifact: Path, plugins: Path) -> list[str]:
    rows = lamina_json("simulate", artifact, "--plugin-path", plugins)["layers"]
    return [row["name"] for row in rows if row["on_application_core"]]


def run_everywhere(artifact: Path, feeds: Feeds, plugins: Path) -> Array:
    """The output, which must have the same bits on every executor."""
    reference, *others = (
        run_model(artifact, feeds, "--plugin-path", plugins, "--executor", executor)[0]
        for executor in ["reference", "host", "sim"]
    )
    for other in others:
        np.testing.assert_array_equal(other, reference)
    return reference
