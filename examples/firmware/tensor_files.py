"""Reads and writes .npy files with the standard library alone, so that `run` needs no packages."""

import ast
import itertools
import math
import struct
from pathlib import Path
from typing import Any

MAGIC = b"\x93NUMPY"
# For each of Lamina's types, NumPy's code and that of the module struct.
TYPES = {
    "float16": ("f2", "e"),
    "float32": ("f4", "f"),
    "float64": ("f8", "d"),
    "bool": ("b1", "?"),
    "int8": ("i1", "b"),
    "uint8": ("u1", "B"),
    "int16": ("i2", "h"),
    "uint16": ("u2", "H"),
    "int32": ("i4", "i"),
    "uint32": ("u4", "I"),
    "int64": ("i8", "q"),
    "uint64": ("u8", "Q"),
}


class Refusal(Exception):
    """A failure that the user can mend."""


def read_npy(path: Path) -> tuple[list[int], list[Any]]:
    """Returns the shape, and the values in row-major order."""
    file = path.read_bytes()
    try:
        length_bytes = 2 if file[6] == 1 else 4
        start = 8 + length_bytes + int.from_bytes(file[8 : 8 + length_bytes], "little")
        header = ast.literal_eval(file[8 + length_bytes : start].decode("latin-1"))
        shape, descr = list(header["shape"]), header["descr"]
        code = dict(TYPES.values())[descr[1:]]
        order = ">" if descr[0] == ">" else "<"
        values = list(struct.unpack(f"{order}{math.prod(shape)}{code}", file[start:]))
    except (IndexError, KeyError, SyntaxError, TypeError, ValueError, struct.error):
        raise Refusal(f"{path} is damaged, or holds no plain numbers") from None
    if header.get("fortran_order"):
        strides = [math.prod(shape[:axis]) for axis in range(len(shape))]
        indices = itertools.product(*map(range, shape))
        values = [values[sum(i * s for i, s in zip(at, strides, strict=True))] for at in indices]
    return shape, values


def read_samples(path: Path, io: dict[str, Any]) -> list[bytes]:
    """Returns the bytes of each sample that a .npy file or a raw file has for an input."""
    wanted = f'input "{io["name"]}", which is {io["dtype"]} {io["shape"]}'
    data = path.read_bytes()
    if data.startswith(MAGIC):
        shape, values = read_npy(path)
        if io["shape"] and (len(shape) != len(io["shape"]) or shape[1:] != io["shape"][1:]):
            raise Refusal(f"{path} has the shape {shape}, and does not fit {wanted}")
        try:
            if not io["dtype"].startswith("float"):
                whole = [int(value) for value in values]
                if whole != values or (io["dtype"] == "bool" and not set(whole) <= {0, 1}):
                    raise ValueError
                values = whole
            data = struct.pack(f"<{len(values)}{TYPES[io['dtype']][1]}", *values)
        except (OverflowError, ValueError, struct.error):
            raise Refusal(f"{path} has values that do not fit {wanted}") from None
    elif path.suffix.lower() not in {".bin", ".raw", ".y"}:
        raise Refusal(f"{path} is neither a .npy file nor a raw one (.bin, .raw, .y)")
    size = io["bytes"]
    if size == 0 or not data or len(data) % size != 0:
        raise Refusal(f"{path} does not hold a whole number of samples for {wanted}")
    return [data[first : first + size] for first in range(0, len(data), size)]


def corner(data: bytes, shape: list[int], real: list[int], padded: list[int]) -> bytes:
    """Cuts a tensor to its real shape, and pads that with zeros."""
    if shape == real == padded or not data:
        return data
    step = len(data) // shape[0]
    rows = [data[row * step : (row + 1) * step] for row in range(real[0])]
    element_bytes = len(data) // math.prod(shape)
    cut = b"".join(corner(row, shape[1:], real[1:], padded[1:]) for row in rows)
    return cut.ljust(math.prod(padded) * element_bytes, b"\0")


def as_npy(io: dict[str, Any], samples: list[tuple[list[int], bytes]]) -> bytes:
    """Joins an output's samples, each given with its real shape, as `lamina run` does."""
    largest = [max(extents) for extents in zip(*(real for real, _ in samples), strict=True)]
    data = b"".join(corner(values, io["shape"], real, largest) for real, values in samples)
    shape = largest
    if len(samples) > 1:
        shape = [len(samples) * math.prod(largest[:1]), *largest[1:]]
    code = TYPES[io["dtype"]][0]
    extents = "".join(f"{extent}, " for extent in shape) or " "
    descr = ("|" if code[1] == "1" else "<") + code
    header = f"{{'descr': '{descr}', 'fortran_order': False, 'shape': ({extents}), }}"
    header = header.ljust((len(header) + 11 + 63) // 64 * 64 - 11) + "\n"
    return MAGIC + struct.pack("<BBH", 1, 0, len(header)) + header.encode() + data


def write_outputs(folder: Path, files: list[bytes], inputs: list[Path]) -> list[Path]:
    """Writes output_0.npy and so on, and removes the further ones of an earlier run."""
    folder.mkdir(parents=True, exist_ok=True)
    paths = [folder / f"output_{index}.npy" for index in range(len(files))]

    def is_input(path: Path) -> bool:
        return any(path.samefile(other) for other in inputs)

    for path in paths:
        if path.exists() and (is_input(path) or not MAGIC.startswith(path.read_bytes()[:6])):
            raise Refusal(f"{path} is not replaced, since it is an input or no .npy file")
    for path, file in zip(paths, files, strict=True):
        path.write_bytes(file)
    for index in itertools.count(len(files)):
        stale = folder / f"output_{index}.npy"
        # NumPy writes no space before the bracket that closes the shape.
        if not stale.is_file() or is_input(stale) or b" ), }" not in stale.read_bytes()[:256]:
            break
        stale.unlink()
    return paths
