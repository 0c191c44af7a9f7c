"""Builds the image of CMakeLists.txt for an artifact, measures it, and boots it in QEMU."""

import fcntl
import hashlib
import json
import os
import re
import shutil
import struct
import subprocess
from pathlib import Path
from typing import Any

from tensor_files import Refusal

HERE = Path(__file__).resolve().parent
TOOLCHAINS = {"mps3-an547": "cortex-m55.cmake", "versal-r5": "cortex-r5f.cmake"}
EMULATORS = {
    "mps3-an547": "qemu-system-arm -M mps3-an547 -icount shift=5 -kernel image.elf",
    "versal-r5": "qemu-system-aarch64 -M xlnx-versal-virt -m 512M -device loader,file=image.elf "
    "-device loader,file=wake.elf,cpu-num=0",
}


def find_lamina() -> Path:
    """The command in $LAMINA, or that of this installation or checkout, or the one on the path."""
    named = os.environ.get("LAMINA")
    places = (
        [named] if named else [HERE / "../../../../bin/lamina", HERE / "../../build/bin/lamina"]
    )
    for place in places if named else [*places, "lamina"]:
        if found := shutil.which(place):
            return Path(found).resolve()
    raise Refusal(f"{named or 'lamina'} was not found: name the command in the variable LAMINA")


def ask(lamina: Path, *arguments: str | Path) -> Any:
    """Returns a command's JSON. `inspect` gives that even if it misses a plugin, and fails."""
    result = subprocess.run([lamina, *arguments, "--json"], capture_output=True, text=True)
    if not result.stdout:
        raise Refusal(result.stderr.strip().removeprefix("error: "))
    return json.loads(result.stdout)


def find_plugin(lamina: Path, name: str, plugin_paths: list[str]) -> Path:
    """Finds a plugin's sources by its name: in the project that built its library, or in the
    examples. Returns the project's folder, or one file if several there define that plugin."""
    flags = [f"--plugin-path={path}" for path in plugin_paths]
    offers = ask(lamina, "plugin", "list", "--no-builtin-plugins", *flags)
    library = next((Path(offer["path"]) for offer in offers if offer["plugin"] == name), None)
    projects = sorted(path.parent for path in HERE.parent.glob("*/CMakeLists.txt"))
    if library and (cache := library.parent / "CMakeCache.txt").is_file():
        homes = re.findall(r"^CMAKE_HOME_DIRECTORY:\w+=(.+)", cache.read_text(), re.M)
        projects = [*map(Path, homes), *projects]
    defines = re.compile(
        rb'(LAMINA_PLUGIN\(\s*|lamina_plugin\b[^;]*)"%s"' % re.escape(name.encode())
    )
    for project in projects:
        sources = sorted(path for path in project.glob("*.c*") if path.suffix in {".c", ".cpp"})
        files = [path for path in sources if defines.search(path.read_bytes())]
        if len(files) == 1:
            return project
        if files:
            stem = library.stem.removeprefix("lib") if library else ""
            return next((file for file in files if file.stem == stem), files[-1])
    raise Refusal(
        f'the sources of the plugin "{name}" were not found: name its source file or its '
        "project's folder in --plugin"
    )


def build(
    lamina: Path, artifact: Path, board: str, max_rank: int, plugins: list[Path], into: Path
) -> None:
    """Puts the image into a folder. The build is kept, so that the next one is short."""
    prefix = lamina.parent.parent
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    origin = hashlib.sha256(f"{prefix} {HERE}".encode()).hexdigest()[:12]
    folder = cache / "lamina" / "firmware" / origin / f"{board}-{max_rank}"
    folder.mkdir(parents=True, exist_ok=True)
    if any(";" in str(path) for path in plugins):
        raise Refusal("CMake cannot take a plugin's path that has a semicolon")
    configure = ["cmake", "-S", str(HERE), "-B", str(folder), "--log-level=WARNING"]
    configure += ["-G", "Ninja"] if shutil.which("ninja") else []
    configure += [
        f"--toolchain={prefix}/lib/cmake/Lamina/{TOOLCHAINS[board]}",
        f"-DLamina_DIR={prefix}/lib/cmake/Lamina",
        f"-DBOARD={board}",
        f"-DARTIFACT={folder}/net.lam",
        f"-DMAX_RANK={max_rank}",
        f"-DPLUGINS={';'.join(str(path.resolve()) for path in plugins)}",
    ]
    jobs = os.environ.get("CMAKE_BUILD_PARALLEL_LEVEL") or str(len(os.sched_getaffinity(0)))
    with open(folder / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        shutil.copyfile(artifact, folder / "net.lam")
        for command in configure, ["cmake", "--build", str(folder), "--parallel", jobs]:
            result = subprocess.run(command, capture_output=True, text=True)
            if result.returncode != 0:
                raise Refusal(f"the image cannot be built:\n{result.stdout}{result.stderr}")
        for name in "image.elf", "image.map", "wake.elf":
            if (folder / name).exists():
                shutil.copy(folder / name, into)


def section_sizes(image: Path) -> dict[str, int]:
    """The sizes of the sections of a 32-bit ELF file that take memory."""
    file = image.read_bytes()
    table, _, _, _, _, entry_bytes, count, names = struct.unpack_from("<IIHHHHHH", file, 32)
    sections = [struct.unpack_from("<6I", file, table + i * entry_bytes) for i in range(count)]
    text = file[sections[names][4] :]
    takes_memory = 2
    return {
        text[name : text.index(0, name)].decode(): size
        for name, _, flags, _, _, size in sections
        if flags & takes_memory
    }


def boot(board: str, folder: Path, timeout: float | None = None) -> dict[str, int]:
    """Runs the image in that folder, which has its job. Returns the figures that it printed."""
    quiet = "-display none -serial none -monitor none -nic none"
    console = "-chardev file,id=console,path=console -semihosting-config enable=on,chardev=console"
    command = f"{EMULATORS[board]} {quiet} {console}".split()
    if not shutil.which(command[0]):
        raise Refusal(f"{command[0]} was not found: install qemu-system-arm")
    result = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=timeout)
    printed = (
        (folder / "console").read_text(errors="replace") if (folder / "console").exists() else ""
    )
    figures, failed, reason = ("\n" + printed).partition("\nerror ")
    if failed or result.returncode != 0:
        raise Refusal(reason.strip() or f"QEMU failed: {result.stderr.strip()}")
    return {name: int(value) for name, value in re.findall(r"^(\w+) (\d+)$", figures, re.M)}
