"""Runs the fuzzers, one after the other, from files that the tests generate.

    tests/run && CXXFLAGS=-O1 .ci/sanitize               # in a new build-sanitize/
    .venv/bin/python tests/fuzz/run.py --seconds 600     # or name some: onnx lam

Corpora grow in build-sanitize/corpus/, and inputs that fail go to build-sanitize/findings/.
"""

import argparse
import os
import re
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

TESTS = Path(__file__).resolve().parents[1]
FUZZERS = sorted(path.name.removesuffix("_fuzzer.cpp") for path in TESTS.glob("fuzz/*_fuzzer.cpp"))


def runs_clean(build: Path, name: str, seconds: int) -> bool:
    findings = build / "findings"
    findings.mkdir(exist_ok=True)
    line = [build / "test-bin" / f"{name}_fuzzer", build / "corpus" / name, "-timeout=30"]
    line += ["-entropic_scale_per_exec_time=1"]
    line += [
        f"-max_total_time={seconds}" if seconds else "-runs=0",
        f"-artifact_prefix={findings}/{name}-",
    ]
    before = resource.getrusage(resource.RUSAGE_CHILDREN).ru_utime
    with tempfile.TemporaryDirectory() as empty:
        done = subprocess.run(
            list(map(str, line)),
            cwd=empty,
            env={**os.environ, "UBSAN_OPTIONS": "print_stacktrace=1"},
            stderr=subprocess.PIPE,
            text=True,
            errors="replace",
        )
    spent = resource.getrusage(resource.RUSAGE_CHILDREN).ru_utime - before
    *_, last_progress, report = re.split(r"^(#\d+\s.*)$", "#0 \n" + done.stderr, flags=re.M)
    verdict = "clean" if done.returncode == 0 else f"FAILED{report}"
    print(f"{name}: {spent:.0f} s of CPU, {last_progress.split(' corp')[0]}: {verdict}", flush=True)
    return done.returncode == 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=FUZZERS, help=", ".join(FUZZERS))
    parser.add_argument(
        "--seconds", type=int, default=600, help="for each; 0 only replays its corpus"
    )
    parser.add_argument("--build", type=Path, default=TESTS.parent / "build-sanitize")
    options = parser.parse_args()
    build = options.build.resolve()
    if not (build / "corpus").exists():
        line = [sys.executable, "-m", "fuzz.seeds", str(build / "corpus")]
        subprocess.run(line, cwd=TESTS, check=True)
    return 0 if all([runs_clean(build, name, options.seconds) for name in options.names]) else 1


if __name__ == "__main__":
    sys.exit(main())
