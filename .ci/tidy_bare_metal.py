"""Runs clang-tidy on the sources that compile only for a bare core. It is a part of .ci/firmware.

They need a toolchain file's flags and generated headers, so the example's project is configured for
each board, though not built.
"""

import json
import subprocess
import sys
from pathlib import Path

from tidy import BARE_METAL, ROOT, included_names

BOARDS = {"mps3-an547": "cortex-m55", "versal-r5": "cortex-r5f"}


def configure_example(build: Path, board: str) -> Path:
    folder, artifact = build / f"{board}-example", build / f"{board}.lam"
    model = ROOT / "examples/fashion-mnist/model.onnx"
    line = [build / "bin/lamina", "compile", model, "--target", board, "-o", artifact]
    subprocess.run([str(word) for word in line], check=True, stdout=subprocess.DEVNULL)
    toolchain = ROOT / f"sdk/cmake/{BOARDS[board]}.cmake"
    line = ["cmake", "-S", ROOT / "examples/firmware", "-B", folder, "--toolchain", toolchain]
    line += [f"-DCMAKE_PREFIX_PATH={build}", f"-DBOARD={board}", f"-DARTIFACT={artifact}"]
    line += ["-DCMAKE_EXPORT_COMPILE_COMMANDS=ON"]
    subprocess.run([str(word) for word in line], check=True, stdout=subprocess.DEVNULL)
    return folder


def main() -> int:
    build = Path(sys.argv[1]).resolve()
    listed = subprocess.check_output(["git", "ls-files", "*.cpp"], cwd=ROOT, text=True).split()
    unchecked = {ROOT / name for name in listed if BARE_METAL.search(name)}
    tidy = ["clang-tidy-22", "--quiet", f"--config-file={ROOT / '.clang-tidy'}", "--extra-arg=-w"]
    status = 0
    for board in BOARDS:
        for folder in (build / board, configure_example(build, board)):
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
