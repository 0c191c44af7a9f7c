"""Runs clang-tidy on every C and C++ source, except those that have passed as they are now."""

import hashlib
import json
import os
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent


def flags_outside_build(source: Path) -> list[str]:
    """For templates, examples and the kernels of another architecture."""
    flags = ["-std=c11" if source.suffix == ".c" else "-std=c++20"]
    flags += [f"-I{folder}" for folder in (ROOT, ROOT / "sdk/include", ROOT / "plugins")]
    flags += ["-isystem", "/usr/include/eigen3"]
    if source.stem.endswith(("_neon", "_neondot")):
        flags += ["--target=aarch64-linux-gnu", "-march=armv8.2-a+dotprod"]
    return flags


def main() -> int:
    build = Path(sys.argv[1]).resolve()
    entries = json.loads((build / "compile_commands.json").read_text())
    compiled = {Path(entry["file"]): entry for entry in entries}
    passed = build / "tidy-passed"
    passed.mkdir(exist_ok=True)
    listed = subprocess.check_output(["git", "ls-files", "-z"], cwd=ROOT, text=True).split("\0")
    files = [ROOT / name for name in listed]
    # A change to any header checks everything again: that is rare enough, and cannot miss one.
    shared = hashlib.sha256((ROOT / ".clang-tidy").read_bytes())
    for header in (path for path in files if path.suffix in (".h", ".hpp")):
        shared.update(header.read_bytes())

    def passes(source: Path) -> bool:
        command = ["clang-tidy", "--quiet", "--extra-arg=-w", str(source)]
        command += (
            ["-p", str(build)] if source in compiled else ["--", *flags_outside_build(source)]
        )
        key = shared.copy()
        key.update(shlex.join(command).encode() + source.read_bytes())
        stamp = passed / key.hexdigest()
        if stamp.exists():
            return True
        result = subprocess.run(command, capture_output=True, text=True)
        if result.returncode != 0:
            print(result.stdout, result.stderr, flush=True)
            return False
        stamp.touch()
        return True

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        results = list(pool.map(passes, (path for path in files if path.suffix in (".c", ".cpp"))))
    print(f"clang-tidy: {sum(results)} of {len(results)} files pass")
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
