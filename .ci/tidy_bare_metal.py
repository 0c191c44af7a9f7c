"""Runs clang-tidy on the sources that compile only for a bare core. It is a part of .ci/firmware.

They need a toolchain file's flags and generated headers, so their projects are configured for each
board, though not built.
"""

import json
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from image import TOOLCHAINS
from tidy import BARE_METAL, ROOT, included_names


def call(*line: str | Path) -> None:
    subprocess.run(line, check=True, stdout=subprocess.DEVNULL)


def configure_projects(build: Path, board: str) -> Iterator[Path]:
    artifact, model = build / f"{board}.lam", ROOT / "examples/fashion-mnist/model.onnx"
    call(build / "bin/lamina", "compile", model, "--target", board, "-o", artifact)
    flags = [f"--toolchain={ROOT}/sdk/cmake/{TOOLCHAINS[board]}", "--no-warn-unused-cli"]
    flags += [f"-DCMAKE_PREFIX_PATH={build}", f"-DBOARD={board}", f"-DARTIFACT={artifact}"]
    for project in ROOT / "tests/sdk/kernels/bare_metal", ROOT / "examples/firmware":
        folder = build / f"{board}-tidy-{project.name}"
        call("cmake", "-S", project, "-B", folder, *flags, "-DCMAKE_EXPORT_COMPILE_COMMANDS=ON")
        yield folder


def main() -> int:
    build = Path(sys.argv[1]).resolve()
    listed = subprocess.check_output(["git", "ls-files", "*.cpp"], cwd=ROOT, text=True).split()
    unchecked = {ROOT / name for name in listed if BARE_METAL.search(name)}
    tidy = ["clang-tidy-22", "--quiet", f"--config-file={ROOT / '.clang-tidy'}", "--extra-arg=-w"]
    status = 0
    for board in TOOLCHAINS:
        for folder in configure_projects(build, board):
            for entry in json.loads((folder / "compile_commands.json").read_text()):
                source = Path(entry["file"])
                members = included_names(source) if source.parent.name == "Unity" else [str(source)]
                if covered := unchecked & {Path(member).resolve() for member in members}:
                    unchecked -= covered
                    status |= subprocess.call([*tidy, "-p", str(folder), str(source)])
    for source in sorted(unchecked):
        print(f"{source} is in no firmware build, so clang-tidy did not check it")
    return 1 if status or unchecked else 0


if __name__ == "__main__":
    sys.exit(main())
