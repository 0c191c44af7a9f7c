import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from lamina._data import Array, PathLike, is_path, path_text
from lamina._errors import Error, warn
from lamina._frames import Crops, Frame, FramePlanes, GivenCrop, whole_numbers
from lamina._installation import PluginPath, load_plugins, plugin_paths, thread_count
from lamina.lib import _native

Executor = Literal["host", "reference", "sim"]
Feed = ArrayLike | FramePlanes
Feeds = Mapping[str, Feed] | Sequence[Feed] | Feed
"""Arrays by input name, a list or tuple of them in order, or one array for a single input."""
Artifact = PathLike | bytes | bytearray | memoryview


@dataclass(frozen=True, slots=True)
class Tensor:
    """An input or an output of a model."""

    name: str
    shape: tuple[int, ...]
    """For an output whose size depends on the data, this is an upper bound."""
    dtype: np.dtype[Any]
    raw_dtype: np.dtype[Any]
    """What `run(raw=True)` gives: real = scale * (raw - zero_point)."""
    scale: float | None
    zero_point: int | None
    frame: Frame | None = None
    """Set for an input that takes a camera's frames."""


def _tensor(row: Mapping[str, Any], frame: tuple[Any, ...] | None = None) -> Tensor:
    dtype, raw_dtype = np.dtype(row["dtype"]), np.dtype(row.get("raw_dtype", row["dtype"]))
    name, shape, camera = row["name"], tuple(row["shape"]), Frame(*frame) if frame else None
    return Tensor(name, shape, dtype, raw_dtype, row.get("scale"), row.get("zero_point"), camera)


class Model:
    """What `compile()` and `load()` return. Any number of threads may run it at once.

    A model with state is one stream, whose runs take turns. `new_context()` gives another.
    """

    __module__ = "lamina"

    def __init__(self, native: _native.Model, loaded_with: Mapping[str, Any]) -> None:
        self._native = native
        self._loaded_with = loaded_with
        facts = native.inspect()
        self.inputs = tuple(_tensor(row, native.frame(i)) for i, row in enumerate(facts["inputs"]))
        self.outputs = tuple(map(_tensor, facts["outputs"]))
        self.states = tuple(map(_tensor, facts["states"]))
        """What each run leaves for the next."""
        self.accuracy: Mapping[str, Any] | None = facts["accuracy"]
        """The verdict of `compile()`, as `lamina inspect --json` has it. None without samples."""
        self._names = dict.fromkeys(tensor.name for tensor in self.inputs).keys()
        self._state = np.frombuffer(native.initial_state(), np.uint8).copy()
        self._turn = threading.Lock()

    def run(
        self,
        inputs: Feeds,
        *,
        raw: bool = False,
        executor: Executor = "host",
        crop: GivenCrop | None = None,
    ) -> list[Array]:
        """Returns the outputs in order. With `raw`, quantized outputs stay integers.

        `crop` is the left, top, width and height of the part of a camera's frame to take.
        """
        crops = {} if crop is None else self._crops(crop)
        if not self.states:
            return self._run(inputs, bool(raw), executor, crops, None)
        with self._turn:
            return self._run(inputs, bool(raw), executor, crops, self._state)

    def _run(
        self,
        inputs: Feeds,
        raw: bool,
        executor: Executor,
        crops: dict[int, Any],
        state: Array | None,
    ) -> list[Array]:
        if executor != "host":
            results = self._native.run_on(executor, _dense(self._arrays(inputs)), raw, crops, state)
            return [result.copy() for result in results]
        planes: dict[int, list[Array]] = {}
        arrays = self._arrays(inputs, planes)
        outputs = [np.empty(t.shape, t.raw_dtype if raw else t.dtype) for t in self.outputs]
        for index, shape in enumerate(self._native.run(arrays, outputs, raw, planes, crops, state)):
            if tuple(shape) != outputs[index].shape:
                outputs[index] = outputs[index][tuple(map(slice, shape))].copy()
        return outputs

    def trace(
        self,
        inputs: Feeds,
        *,
        raw: bool = False,
        executor: Executor = "host",
        crop: GivenCrop | None = None,
    ) -> dict[str, Array]:
        """Every layer's outputs, under the source model's names and in the order of computing.

        It begins with the model's state, and leaves that as it is.
        """
        crops = {} if crop is None else self._crops(crop)
        state = np.frombuffer(self.save_state(), np.uint8).copy() if self.states else None
        return self._native.trace(executor, _dense(self._arrays(inputs)), bool(raw), crops, state)

    def reset(self) -> None:
        """Puts the state back to the beginning."""
        self.restore_state(self._native.initial_state())

    def save_state(self) -> bytes:
        """The state, in the form that `lamina_save_state()` gives it in C."""
        with self._turn:
            return self._state.tobytes()

    def restore_state(self, saved: bytes | bytearray | memoryview) -> None:
        """Goes on from a state that a model of the same artifact saved."""
        values = np.frombuffer(saved, np.uint8)
        if values.size != self._state.size:
            raise Error(f"the model's state has {self._state.size} bytes, not {values.size}")
        with self._turn:
            self._state[:] = values

    def new_context(self) -> "Model":
        """A model with the same weights in memory, and a state of its own that begins anew."""
        return Model(self._native, self._loaded_with)

    def map_boxes(
        self,
        rows: ArrayLike,
        *,
        crop: Sequence[int] | None = None,
        image_size: Sequence[int] | None = None,
        input: str | None = None,
    ) -> Array:
        """Returns a copy whose boxes are in the frame's pixels rather than the network's.

        Each row begins with left, top, right and bottom. `crop` is that of the run. With
        `image_size`, a width and a height, the boxes go on to an image of that size which was
        prepared as the commands prepare a file. `input` is by default the first.
        """
        mapped = np.array(rows, np.float32, order="C")
        if mapped.ndim == 0 or mapped.shape[-1] < 4:
            raise Error(f"a box has at least 4 numbers, but the rows are {list(mapped.shape)}")
        if crop is not None and image_size is not None:
            raise Error("give either a crop or an image_size")
        width, height = 0, 0
        if image_size is not None:
            width, height = whole_numbers(image_size, "image_size", ("width", "height"))
            if not 0 < min(width, height) <= max(width, height) <= 65536:
                raise Error(f"an image has 1 to 65536 pixels a side, not {width}x{height}")
        name = self.inputs[0].name if input is None else input
        crops = {} if crop is None else self._crops({name: crop})
        table = mapped.reshape(-1, mapped.shape[-1])
        self._native.map_boxes(self._index(name), table, crops, width, height)
        return mapped

    def save(self, path: PathLike) -> None:
        """Writes a .lam file. It replaces only another artifact, which a failure leaves whole."""
        self._native.save(path_text(path))

    def __bytes__(self) -> bytes:
        """The content of a .lam file."""
        return self._native.to_bytes()

    def __reduce__(self) -> tuple[Any, ...]:
        return partial(load, **self._loaded_with), (bytes(self),), self.save_state() or None

    def __setstate__(self, saved: bytes) -> None:
        self.restore_state(saved)

    def __repr__(self) -> str:
        def listed(tensors: Sequence[Tensor]) -> str:
            return ", ".join(f"{t.name}: {t.dtype} {list(t.shape)}" for t in tensors)

        return f"<lamina.Model {listed(self.inputs)} -> {listed(self.outputs)}>"

    def _index(self, name: str) -> int:
        if name not in self._names:
            raise Error(f'there is no input "{name}"\n{self._listed_inputs()}')
        return list(self._names).index(name)

    def _crops(self, crop: GivenCrop) -> Crops:
        if not isinstance(crop, Mapping):
            # Where no input takes crops, the core says so of the first.
            takers = [t for t in self.inputs if t.frame and t.frame.takes_crops] or self.inputs[:1]
            crop = dict.fromkeys((tensor.name for tensor in takers), crop)
        sides = "left", "top", "width", "height"
        return {
            self._index(name): whole_numbers(part, "crop", sides) for name, part in crop.items()
        }

    def _arrays(self, inputs: Feeds, planes: dict[int, list[Array]] | None = None) -> list[Array]:
        """If there is a dict for them, planes go into it and stay apart. Else they are joined."""
        values: Sequence[Any]
        if isinstance(inputs, np.ndarray):
            values = (inputs,)
        elif isinstance(inputs, Mapping):
            if inputs.keys() != self._names:
                raise self._wrong_names(list(inputs))
            values = [inputs[name] for name in self._names]
        else:
            values = inputs if isinstance(inputs, list | tuple) else (inputs,)
        if len(values) != len(self.inputs):
            wanted = f"{len(self.inputs)} input{'' if len(self.inputs) == 1 else 's'}"
            raise Error(f"the model takes {wanted}, but got {len(values)}\n{self._listed_inputs()}")

        arrays: list[Array] = []
        for tensor, value in zip(self.inputs, values, strict=True):
            if isinstance(value, FramePlanes):
                rows = value.rows_for(tensor.name, tensor.frame, tensor.dtype, tensor.shape)
                if planes is not None:
                    planes[len(arrays)] = rows
                    arrays.append(rows[0])
                    continue
                value = np.concatenate([plane.ravel() for plane in rows]).reshape(tensor.shape)
            array = np.asarray(value)
            if tensor.frame is not None:
                array = tensor.frame.as_batch(array, tensor.shape)
            if array.dtype != tensor.dtype or array.shape != tensor.shape:
                raise Error(
                    f'input "{tensor.name}" must be {tensor.dtype} {list(tensor.shape)}, '
                    f"but is {array.dtype} {list(array.shape)}"
                    f"{_layout_hint(array.shape, tensor.shape)}"
                )
            arrays.append(array if array.flags.aligned else array.copy())
        return arrays

    def _wrong_names(self, given: list[str]) -> Error:
        faults = [f'there is no input "{name}"' for name in given if name not in self._names]
        faults += [f'input "{name}" has no data' for name in self._names if name not in given]
        return Error(f"{', and '.join(faults)}\n{self._listed_inputs()}", faults)

    def _listed_inputs(self) -> str:
        listed = ", ".join(f'"{t.name}" ({t.dtype} {list(t.shape)})' for t in self.inputs)
        return f"the model's inputs: {listed}"


def _layout_hint(given: tuple[int, ...], wanted: tuple[int, ...]) -> str:
    if len(given) < 3 or len(wanted) < 3 or given[-3:] == wanted[-3:]:
        return ""
    last, first = "last (NHWC)", "first (NCHW)"
    for ours, theirs, source, destination in [(last, first, -1, -3), (first, last, -3, -1)]:
        axes = list(given[-3:])
        axes.insert(destination % 3, axes.pop(source))
        if tuple(axes) == wanted[-3:]:
            return (
                f"\nit has its channels {ours}, and the input has them {theirs}: "
                f"give numpy.moveaxis(array, {source}, {destination})"
            )
    return ""


def _dense(arrays: list[Array]) -> list[Array]:
    return [np.asarray(array, order="C") for array in arrays]


def load(
    artifact: Artifact,
    *,
    plugin_path: PluginPath | None = None,
    no_builtin_plugins: bool = False,
    threads: int | None = None,
) -> Model:
    """Loads a .lam file, or its content. `threads` is for each run; by default, one per core."""
    paths, count = plugin_paths(plugin_path), thread_count(threads)
    registry = load_plugins(paths, no_builtin_plugins)
    if is_path(artifact):
        native = _native.load_file(path_text(artifact), registry, count)
    elif isinstance(artifact, bytes | bytearray | memoryview):
        native = _native.load_bytes(bytes(artifact), registry, count)
    else:
        raise TypeError(f"an artifact is a path or bytes, not {type(artifact).__name__}")
    for message in native.warnings:
        warn(f"{path_text(artifact) if is_path(artifact) else 'the artifact'}: {message}")
    return Model(
        native, dict(plugin_path=paths, no_builtin_plugins=no_builtin_plugins, threads=threads)
    )
