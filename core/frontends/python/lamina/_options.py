"""Keywords become the settings that flags become. The core gives them their meaning."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol, TypeAlias, TypedDict, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from lamina._data import Data, PathLike, Source, is_path, path_text, sources
from lamina._errors import Error

T = TypeVar("T")
PerInput: TypeAlias = Mapping[str, T] | T
Numbers = float | Sequence[float] | str
Precision = Literal["f32", "int8", "int16"]


class Serializable(Protocol):
    def SerializeToString(self) -> bytes: ...


ModelSource = PathLike | bytes | bytearray | memoryview | Serializable
"""A file, its content, or an onnx.ModelProto."""


class LayerOptions(TypedDict, total=False):
    precision: Precision
    range: Sequence[float]


class Options(TypedDict, total=False):
    """The flags of `lamina compile`. None stands for a flag that is not given."""

    weights: PathLike | None
    random_weights: bool
    precision: Precision | Literal["auto", "mixed"] | None
    max_slowdown: float
    calib: Data | None
    calib_count: int | None
    calib_format: str
    effort: Literal["fast", "best"]
    weight_bundles: Literal["auto", "always", "never"]
    layers: Mapping[str, LayerOptions]
    require_exact: bool
    shape: PerInput[Sequence[int] | str]
    bind: Mapping[str, PathLike | ArrayLike]
    state: Mapping[str, str]
    input: str | Sequence[str]
    output: str | Sequence[str]
    mean: PerInput[Numbers]
    scale: PerInput[Numbers]
    channels: PerInput[Literal["rgb", "bgr", "gray"]]
    layout: PerInput[Literal["nchw", "nhwc"]]
    resize: PerInput[str]
    resize_filter: PerInput[str]
    pad_value: PerInput[float]
    letterbox_anchor: PerInput[Literal["center", "top-left"]]
    input_format: PerInput[
        Literal["nv12", "nv21", "i420", "yuyv", "uyvy", "rgb", "bgr", "rgba", "bgra", "planar"]
    ]
    frame_size: PerInput[Sequence[int] | str]
    color_matrix: PerInput[Literal["bt601", "bt709"]]
    color_range: PerInput[Literal["limited", "full"]]
    input_type: PerInput[str]
    frame_mean: PerInput[Numbers]
    frame_scale: PerInput[Numbers]
    output_type: PerInput[str]
    output_scale: PerInput[float | str]
    output_zero_point: PerInput[int]
    output_channels: PerInput[Literal["first", "last"]]
    disable_pass: str | Sequence[str]
    dump_graphs: PathLike | None
    detector: PathLike | None
    score_threshold: float | None
    iou_threshold: float | None
    max_detections: int | None
    argmax: bool
    target: PathLike
    config: PathLike | None


@dataclass
class Request:
    settings: list[tuple[str, str, str]] = field(default_factory=list)  # Key, name and value.
    sources: list[Source] = field(default_factory=list)  # The arrays that settings name.
    config: str | None = None
    content: bytes | None = None  # The model's bytes, if it is not a file.


def make_request(model: ModelSource | None, options: Mapping[str, Any]) -> Request:
    request = Request()
    if is_path(model):
        request.settings.append(("model", "", path_text(model)))
    elif model is not None:
        request.settings.append(("model", "", "the model"))
        request.content = _content_of(model)

    for keyword, value in options.items():
        if value is None:
            continue
        if keyword == "config":
            request.config = path_text(value)
        elif keyword == "layers":
            request.settings += _layer_settings(value)
        elif keyword in ("calib", "bind"):
            count = options.get("calib_count") if keyword == "calib" else None
            found = sources(value, keyword, _items_needed(count, value))
            request.sources += found
            request.settings += [(keyword, source.input, source.path) for source in found]
        else:
            named = value if isinstance(value, Mapping) else {"": value}
            for name, each in named.items():
                request.settings += [(keyword, str(name), words) for words in _words(each)]
    return request


def _items_needed(count: object, data: object) -> int | None:
    """How many items to take from the data, or None for all.

    An iterator may have no end, so it is cut at `count`. A list is taken whole, since its items may
    be one array for each input rather than samples.
    """
    return (
        count if isinstance(count, int) and count > 0 and not isinstance(data, Sequence) else None
    )


def _content_of(model: object) -> bytes:
    if isinstance(model, bytes | bytearray | memoryview):
        return bytes(model)
    if hasattr(model, "SerializeToString"):
        return bytes(model.SerializeToString())
    raise TypeError(f"a model is a path, bytes or an onnx.ModelProto, not {type(model).__name__}")


def _words(value: object) -> list[str]:
    """The text that would follow the flag, once for each time that the flag would be given."""
    if is_path(value):
        return [path_text(value)]
    if hasattr(value, "__array__"):
        value = np.asarray(value).ravel().tolist()
    if isinstance(value, Iterable):
        items = list(value)
        return items if items and all(isinstance(item, str) for item in items) else [_joined(items)]
    return [str(value)]


def _joined(numbers: Iterable[object]) -> str:
    return ",".join(map(str, numbers))


def _layer_settings(layers: object) -> list[tuple[str, str, str]]:
    if not isinstance(layers, Mapping) or not all(isinstance(x, Mapping) for x in layers.values()):
        raise Error('layers must be like {"stem": {"precision": "int16", "range": [-8, 8]}}')
    settings = []
    for pattern, overrides in layers.items():
        for key, value in overrides.items():
            if key not in ("precision", "range"):
                raise Error(f'a layer has a precision or a range, not "{key}"')
            settings += [(f"layer-{key}", str(pattern), words) for words in _words(value)]
    return settings
