"""Runs a user's file of NumPy layers for the bridge (bridge.cpp), which starts this script.

The first request holds the file's path and text. Each later one holds a node, and asks either for
the shapes of its outputs or for their values. An answer begins with a status of the layer ABI.
"""

from __future__ import annotations

import inspect
import linecache
import os
import select
import signal
import struct
import sys
import threading
import time
import traceback
import types
import warnings
import zlib
from collections.abc import Callable, Iterable, Mapping
from importlib.util import decode_source
from typing import Any

import numpy as np

Layer = Callable[..., Any]

DESCRIPTOR = 3
OK, DECLINED, FAILED = range(3)
INTS, FLOATS, STRINGS, TENSOR = range(4)
DTYPES = {
    number: np.dtype(code)
    for number, code in zip([1, 2, 3, 4, 5, 6, 7, 9, 11, 12, 13], "fBbHhiq?dIQ", strict=True)
}
MAX_RANK = 8
NUMBER = struct.Struct("q")
SECONDS_TO_FINISH = 2
MOST_FRAMES_SHOWN = 3


class Mistake(Exception):
    """The file does not fit what Lamina expects of it. The text is complete."""


class MessageReader:
    def __init__(self, content: bytes) -> None:
        self.rest = memoryview(content)

    def take(self, count: int) -> memoryview:
        taken, self.rest = self.rest[:count], self.rest[count:]
        return taken

    def number(self) -> int:
        return int(NUMBER.unpack(self.take(NUMBER.size))[0])

    def values(self, dtype: Any) -> Any:
        return np.frombuffer(self.take(self.number()), dtype).copy()

    def text(self) -> str:
        return os.fsdecode(bytes(self.take(self.number())))

    def tensor(self) -> Any:
        """An input whose values are not known yet gets made-up ones, which are safe as indices."""
        dtype = DTYPES.get(self.number())
        if dtype is None:
            return None
        shape = self.values(np.int64).tolist()
        if self.number():
            return self.values(dtype).reshape(shape)
        if dtype.kind == "f":
            return np.random.default_rng(0).uniform(0.25, 0.75, shape).astype(dtype)
        return np.zeros(shape, dtype)

    def attribute(self) -> Any:
        kind = self.number()
        if kind == STRINGS:
            return [self.text() for _ in range(self.number())]
        if kind == TENSOR:
            return self.tensor()
        return self.values(np.int64 if kind == INTS else np.float32).tolist()


def message(parts: Iterable[int | str | bytes]) -> bytes:
    pieces = []
    for part in parts:
        if isinstance(part, int):
            pieces.append(NUMBER.pack(part))
        else:
            content = part.encode(errors="backslashreplace") if isinstance(part, str) else part
            pieces += [NUMBER.pack(len(content)), content]
    return b"".join(pieces)


def load(path: str, source: bytes) -> dict[tuple[str, str], Layer]:
    """Runs the file as a module, and returns its layers by their domains and types."""
    # The file may import what lies beside it, as a script may.
    sys.path.insert(0, os.path.dirname(path))
    module = types.ModuleType("lamina_layers")
    module.__file__ = path
    sys.modules[module.__name__] = module
    code = compile(source, path, "exec", dont_inherit=True)
    # Errors quote the text that runs, even if the file has been edited since.
    linecache.cache[path] = (len(source), None, decode_source(source).splitlines(True), path)
    exec(code, vars(module))

    table = getattr(module, "LAYERS", None)
    if not isinstance(table, Mapping) or not table:
        raise Mistake('it names no layers: end it with a line like LAYERS = {"com.acme::Frn": frn}')
    layers = {}
    for operator, function in table.items():
        if not isinstance(operator, str) or not callable(function):
            raise Mistake(f"LAYERS must map an operator's name to a function, unlike {operator!r}")
        domain, _, kind = operator.rpartition("::")
        layers[domain, kind] = function
    return layers


def title(function: Layer) -> str:
    code = getattr(function, "__code__", None)
    if code is None:
        return repr(function)
    return f"{code.co_name}() at {code.co_filename}:{code.co_firstlineno}"


def wants_list(parameter: inspect.Parameter | None) -> bool:
    """A node does not tell a list of one value from a single value, so the function has to."""
    if parameter is None:
        return False
    annotation = str(parameter.annotation).lower()
    return isinstance(parameter.default, list | tuple) or any(
        word in annotation for word in ("list", "tuple", "sequence")
    )


def call(function: Layer, inputs: list[Any], attributes: dict[str, Any]) -> Any:
    while inputs and inputs[-1] is None:
        inputs.pop()
    try:
        signature = inspect.signature(function)
    except ValueError:  # Functions that are written in C, such as NumPy's own, have none.
        signature = inspect.signature(lambda *inputs, **attributes: None)
    for name, value in attributes.items():
        is_single = isinstance(value, list) and len(value) == 1
        if is_single and not wants_list(signature.parameters.get(name)):
            attributes[name] = value[0]
    try:
        signature.bind(*inputs, **attributes)
    except TypeError as error:
        names = ", ".join(attributes) or "none"
        raise Mistake(
            f"{title(function)} does not fit the node: {error}\n"
            f"it must take the node's inputs in order ({len(inputs)}), "
            f"and its attributes by name ({names})"
        ) from None
    return function(*inputs, **attributes)


def output_of(result: Any, index: int, count: int, function: Layer, keeps_f64: bool) -> Any:
    is_several = isinstance(result, tuple) or (isinstance(result, list) and count > 1)
    results = result if is_several else [result]
    if index >= len(results) or results[index] is None:
        raise Mistake(f"{title(function)} returns nothing for output {index}")
    array = np.asarray(results[index])
    # NumPy widens to float64 at the slightest cause, and a reference may well compute in it.
    if array.dtype.kind == "f" and not (keeps_f64 and array.dtype == np.float64):
        array = array.astype(np.float32)
    if array.dtype not in DTYPES.values() or array.ndim > MAX_RANK:
        raise Mistake(
            f"{title(function)} returns {array.dtype} {list(array.shape)} for output {index}, "
            f"but a tensor holds floats, integers or bool, on at most {MAX_RANK} axes"
        )
    return array


def serve_node(
    request: MessageReader, layers: Mapping[tuple[str, str], Layer]
) -> list[int | bytes]:
    wants_values = request.number()
    function = layers[request.text(), request.text()]
    attributes = {request.text(): request.attribute() for _ in range(request.number())}
    inputs = [request.tensor() for _ in range(request.number())]
    outputs = [
        (request.number(), DTYPES.get(request.number()), request.values(np.int64).tolist())
        for _ in range(request.number())
    ]
    keeps_f64 = any(x is not None and x.dtype == np.float64 for x in inputs)
    with warnings.catch_warnings():
        if not wants_values:
            warnings.simplefilter("ignore", RuntimeWarning)  # They would be about made-up values.
        result = call(function, inputs, attributes)

    answer: list[int | bytes] = []
    for index, dtype, shape in outputs:
        array = output_of(result, index, outputs[-1][0] + 1, function, keeps_f64)
        if not wants_values:
            number = next(number for number, known in DTYPES.items() if known == array.dtype)
            answer += [number, array.ndim, *array.shape]
        elif (array.dtype, list(array.shape)) == (dtype, shape):
            answer.append(array.tobytes())
        else:
            raise Mistake(
                f"{title(function)} returns {array.dtype} {list(array.shape)} for output {index}, "
                f"but the model was compiled for {dtype} {shape}\n"
                "an output's type and shape may not depend on the values of an input"
            )
    return answer


def explain(error: BaseException, path: str) -> str:
    """The exception, and the last places in the user's own files that it passed through."""
    if isinstance(error, Mistake):
        return str(error)
    if isinstance(error, SyntaxError) and error.filename:
        return f"{type(error).__name__} at {error.filename}:{error.lineno}: {error.msg}"
    frames = [
        frame
        for frame in traceback.extract_tb(error.__traceback__)
        if frame.filename == path
        or frame.filename != __file__
        and frame.filename.startswith(os.path.dirname(path) + os.sep)
        and "site-packages" not in frame.filename
    ]
    # The bridge has room for 1 KiB, and the places must fit too.
    what = str(error).strip()[:400]
    lines = [f"{type(error).__name__}: {what}" if what else type(error).__name__]
    for frame in reversed(frames[-MOST_FRAMES_SHOWN:]):
        lines.append(f"at {frame.filename}:{frame.lineno}, in {frame.name}: {frame.line}")
    if isinstance(error, ModuleNotFoundError):
        lines.append(f"the interpreter is {sys.executable}; LAMINA_PYTHON names another")
    return "\n".join(lines)


def end_with_lamina() -> None:
    """Ends this process once Lamina has gone, even if a layer is caught in a loop."""
    poll = select.poll()
    poll.register(DESCRIPTOR, select.POLLRDHUP)
    poll.poll()
    time.sleep(SECONDS_TO_FINISH)
    os._exit(1)


def main() -> None:
    # Ctrl-C reaches this process too, but is for Lamina's caller to act on.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    os.set_inheritable(DESCRIPTOR, False)
    threading.Thread(target=end_with_lamina, daemon=True).start()
    requests, answers = (open(DESCRIPTOR, mode, closefd=False) for mode in ("rb", "wb"))
    path = ""
    layers: dict[tuple[str, str], Layer] = {}
    while size := requests.read(NUMBER.size):
        content = requests.read(NUMBER.unpack(size)[0])
        request = MessageReader(content)
        answer: list[int | str | bytes] = [OK]
        is_trial = bool(path) and not NUMBER.unpack_from(content)[0]
        try:
            if path:
                answer += serve_node(request, layers)
            else:
                path, source = os.path.abspath(request.text()), request.values(np.uint8).tobytes()
                layers = load(path, source)
                # The checksum is the plugin's version, so Lamina notices an edit of the file.
                answer += [f"{zlib.crc32(source):08x}", len(layers)]
                answer += [name for operator in layers for name in operator]
        except BaseException as error:  # A layer may call sys.exit() too.
            reason = explain(error, path)
            declines = is_trial and isinstance(error, NotImplementedError)
            if is_trial and not declines and not isinstance(error, Mistake):
                reason += "\nthis was a trial for the outputs' shapes, on made-up inputs"
            answer = [DECLINED if declines else FAILED, reason]
        sys.stdout.flush()
        try:
            answers.write(message([message(answer)]))
            answers.flush()
        except ConnectionError:
            os._exit(1)


if __name__ == "__main__":
    main()
