"""An installed and then moved Lamina, and projects that are built against it alone."""

import os
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

from support.command import BUILD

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
