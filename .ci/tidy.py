"""Runs clang-tidy on every C and C++ source, except those that have passed as they are now."""

import hashlib
import json
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
INCLUDED = (ROOT, ROOT / "sdk/include", ROOT / "plugins", ROOT / "tests")
BARE_METAL = re.compile(r"^examples/firmware/|/bare_metal/")


def flags_outside_build(source: Path) -> list[str]:
    """Flags for what the build does not compile: templates, examples and foreign kernels."""
    flags = ["-std=c11" if source.suffix == ".c" else "-std=c++20"]
    flags += [f"-I{folder}" for folder in INCLUDED] + [f"-iquote{source.parent}"]
    flags += ["-isystem", "/usr/include/eigen3"]
    flags += ['-DLAMINA_COMMAND="lamina"', '-DLAMINA_PLUGIN_LIBRARY="plugin.so"']
    if source.stem.endswith(("_neon", "_neondot")):
        flags += ["--target=aarch64-linux-gnu", "-march=armv8.2-a+dotprod"]
    return flags


def included_names(file: Path) -> list[str]:
    return re.findall(r'#\s*include\s*["<](.+?)[">]', file.read_text())


def text_behind(source: Path) -> bytes:
    """The text of the source and of every header of ours that it includes, directly or not."""
    files = [source]
    for file in files:
        for name in included_names(file):
            found = [(folder / name).resolve() for folder in (file.parent, *INCLUDED)]
            files += [path for path in found if path.is_file() and path not in files]
    return b"".join(file.read_bytes() for file in files)


def main() -> int:
    build = Path(sys.argv[1]).resolve()
    entries = json.loads((build / "compile_commands.json").read_text())
    compiled = {Path(entry["file"]) for entry in entries}
    passed = ROOT / ".cache" / "tidy-passed"
    passed.mkdir(parents=True, exist_ok=True)
    listed = subprocess.check_output(["git", "ls-files", "-z"], cwd=ROOT, text=True).split("\0")
    files = [ROOT / name for name in listed if name.endswith((".c", ".cpp"))]
    # These compile only for a bare core, and are left to tidy_bare_metal.py.
    files = [path for path in files if not BARE_METAL.search(str(path.relative_to(ROOT)))]
    # The build's batches of sources are checked as they are compiled, which reads each header once.
    batches = [path for path in sorted(compiled) if path.parent.name == "Unity"]
    batches = [path for path in batches if Path(included_names(path)[0]) in files]
    batched = {Path(name) for batch in batches for name in included_names(batch)}
    provider = ROOT / "core/frontends/onnxruntime"
    if not any(path.parent == provider for path in compiled | batched):
        print("clang-tidy: core/frontends/onnxruntime is left out, as it is from this build")
        files = [path for path in files if path.parent != provider]
    config = ROOT / ".clang-tidy"
    settings = config.read_bytes()

    def passes(source: Path) -> bool:
        flags = ["-p", str(build)] if source in compiled else ["--", *flags_outside_build(source)]
        command = ["clang-tidy", "--quiet", f"--config-file={config}", "--extra-arg=-w"]
        command += [str(source), *flags]
        stamp = passed / hashlib.sha256(settings + text_behind(source)).hexdigest()
        if stamp.exists():
            return True
        result = subprocess.run(command, capture_output=True, text=True)
        if result.returncode != 0:
            print(result.stdout, result.stderr, flush=True)
            return False
        stamp.touch()
        return True

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        results = list(pool.map(passes, batches + [path for path in files if path not in batched]))
    print(f"clang-tidy: {sum(results)} of {len(results)} batches and single files pass")
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
