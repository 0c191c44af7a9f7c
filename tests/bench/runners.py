"""Converts and times a model in child processes, so that no runtime's threads outlive its turn."""

import hashlib
import importlib.metadata
import json
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from peers import PEERS, memory_mb

WORKER = Path(__file__).with_name("peers.py")


class Unavailable(Exception):
    """A runtime cannot convert or run a model. The text says why."""


@dataclass(frozen=True)
class Timing:
    median_ms: float
    load_ms: float
    peak_mb: float

    def best_of(self, other: "Timing") -> "Timing":
        return Timing(
            min(self.median_ms, other.median_ms),
            min(self.load_ms, other.load_ms),
            max(self.peak_mb, other.peak_mb),
        )


class Runner(Protocol):
    name: str

    def describe(self) -> str: ...
    def takes(self, precision: str) -> bool: ...
    def convert(self, model: Path, precision: str, folder: Path) -> Path: ...
    def time(self, file: Path, threads: int, seconds: float) -> Timing: ...


def run_watched(*command: object) -> tuple[str, float]:
    """The output, and the peak of resident memory in MB.

    getrusage() would not do: a child inherits the peak of the process that started it.
    """
    peak = 0.0
    with subprocess.Popen(
        [str(part) for part in command],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        errors="replace",
    ) as child:
        while True:
            try:
                output, errors = child.communicate(timeout=0.04)
                break
            except subprocess.TimeoutExpired:
                peak = max(peak, memory_mb("VmHWM", str(child.pid)))
    if child.returncode != 0:
        lines = [line.strip() for line in errors.splitlines() if line.strip()]
        raise Unavailable(lines[-1][:200] if lines else f"exit status {child.returncode}")
    return output, peak


def run(*command: object) -> str:
    return run_watched(*command)[0]


class Lamina:
    name = "lamina"

    def __init__(self, command: Path, effort: str, keeps_artifacts: bool) -> None:
        self.command = command.resolve()
        self.effort = effort
        self.keeps_artifacts = keeps_artifacts
        self.isa = "no run"
        self.last_ms: dict[tuple[Path, int], float] = {}

    def describe(self) -> str:
        return f"{self.isa}, compiled with --effort {self.effort}"

    def takes(self, precision: str) -> bool:
        return True

    def convert(self, model: Path, precision: str, folder: Path) -> Path:
        build = hashlib.sha256(bytes(self.command)).hexdigest()[:8]
        artifact = folder / f"lamina-{build}-{self.effort}-{precision}.lam"
        if artifact.exists() and (
            self.keeps_artifacts or artifact.stat().st_mtime > self.built_at()
        ):
            return artifact
        flags = ["--precision", precision]
        if precision != "f32":
            flags += ["--effort", self.effort]
            for sample in run(sys.executable, WORKER, "samples", model, folder).splitlines():
                flags += ["--calib", sample]
        run(self.command, "compile", model, "-o", artifact, *flags)
        return artifact

    def built_at(self) -> float:
        libraries = (self.command.parents[1] / "lib").rglob("liblamina*.so")
        return max(file.stat().st_mtime for file in [self.command, *libraries])

    def time(self, file: Path, threads: int, seconds: float) -> Timing:
        bench = [self.command, "bench", file, "--json", "--threads", threads, "--runs"]
        if (file, threads) not in self.last_ms:
            self.last_ms[file, threads] = json.loads(run(*bench, 3))["min_ms"]
        runs = max(3, round(1000 * seconds / max(self.last_ms[file, threads], 1e-3)))
        output, peak = run_watched(*bench, runs)
        result = json.loads(output)
        self.isa = result["isa"]
        self.last_ms[file, threads] = result["median_ms"]
        return Timing(result["median_ms"], result["load_ms"], peak)


class Peer:
    def __init__(self, name: str, converting_python: Path) -> None:
        self.name = name
        self.converting_python = converting_python
        try:
            self.version = importlib.metadata.version(PEERS[name].package)
        except importlib.metadata.PackageNotFoundError:
            self.version = ""

    def describe(self) -> str:
        return f"{self.version or 'not installed'}; int8: {PEERS[self.name].int8}"

    def takes(self, precision: str) -> bool:
        return precision == "int8" or not PEERS[self.name].is_variant

    def convert(self, model: Path, precision: str, folder: Path) -> Path:
        if not self.version:
            raise Unavailable(f"needs pip install {PEERS[self.name].package}")
        converted = folder / f"{self.name}-{self.version}-{precision}"
        if not converted.exists():
            run(self.converting_python, WORKER, "convert", self.name, model, precision, converted)
        return converted

    def time(self, file: Path, threads: int, seconds: float) -> Timing:
        output = run(sys.executable, WORKER, "time", self.name, file, threads, seconds)
        return Timing(**json.loads(output.splitlines()[-1]))
