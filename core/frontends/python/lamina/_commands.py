"""The commands of `lamina` as functions. Results are what they print with --json."""

from __future__ import annotations

import os
from collections.abc import Iterable
from functools import partial
from typing import TYPE_CHECKING, Any, overload

import numpy as np
from numpy.typing import ArrayLike

from lamina._data import Array, Data, PathLike, is_path, path_text, sources
from lamina._errors import Error
from lamina._installation import PluginPath, load_plugins, plugin_paths, thread_count
from lamina._model import Artifact, Executor, Model, load
from lamina._options import ModelSource, Options, make_request
from lamina._work import Progress, perform
from lamina.lib import _native

if TYPE_CHECKING:
    from typing_extensions import Unpack


def compile(
    model: ModelSource | None = None,
    *,
    plugin_path: PluginPath | None = None,
    no_builtin_plugins: bool = False,
    threads: int | None = None,
    progress: Progress = True,
    **options: Unpack[Options],
) -> Model:
    """Compiles an ONNX, TFLite or Caffe model. The keywords are the flags of `lamina compile`.

    `threads` is for compiling and for each run; by default, one per core.
    """
    request = make_request(model, options)
    paths, count = plugin_paths(plugin_path), thread_count(threads)
    registry = load_plugins(paths, no_builtin_plugins)
    native = perform(partial(_native.compile, request, registry, count), progress)
    return Model(
        native, dict(plugin_path=paths, no_builtin_plugins=no_builtin_plugins, threads=threads)
    )


def list_passes(
    *, plugin_path: PluginPath | None = None, no_builtin_plugins: bool = False
) -> list[dict[str, Any]]:
    """The graph passes that `compile` runs with these plugins, in order."""
    return _native.list_passes(load_plugins(plugin_paths(plugin_path), no_builtin_plugins))


def inspect(
    model: Model | ModelSource,
    *,
    plugin_path: PluginPath | None = None,
    no_builtin_plugins: bool = False,
    **options: Unpack[Options],
) -> dict[str, Any]:
    """Tensors, layers and memory. What would stop a compilation is listed under "problems"."""
    if isinstance(model, Model):
        return model._native.inspect()
    request = make_request(model, options)
    registry = load_plugins(plugin_paths(plugin_path), no_builtin_plugins)
    return perform(lambda _: _native.inspect(request, registry), progress=False)


@overload
def simulate(
    model: Model | Artifact,
    target: PathLike | None = None,
    *,
    inputs: Data | None = None,
    plugin_path: PluginPath | None = None,
) -> dict[str, Any]: ...
@overload
def simulate(
    model: Model | Artifact,
    target: list[Any] | tuple[PathLike, ...],
    *,
    inputs: Data | None = None,
    plugin_path: PluginPath | None = None,
) -> list[dict[str, Any]]: ...
def simulate(
    model: Model | Artifact,
    target: PathLike | Iterable[PathLike] | None = None,
    *,
    inputs: Data | None = None,
    plugin_path: PluginPath | None = None,
) -> dict[str, Any] | list[dict[str, Any]]:
    """Estimates latency and traffic on the model's own target, on another, or on a list of them.

    Transfers that depend on data are counted on the slowest sample of `inputs`, or else on zeros.
    """
    native = _opened(model, plugin_path)
    samples = sources(inputs, "inputs")

    def on(name: PathLike | None) -> dict[str, Any]:
        words = None if name is None else path_text(name)
        return perform(partial(_native.simulate, native, words, samples), progress=False)

    if target is None or isinstance(target, str | os.PathLike):
        return on(target)
    return [on(name) for name in target]


def eval(
    model: Model | Artifact,
    data: Data,
    labels: PathLike | ArrayLike | None = None,
    *,
    label_offset: int | None = None,
    class_names: PathLike | None = None,
    against: Model | Artifact | None = None,
    executor: Executor = "host",
    plugin_path: PluginPath | None = None,
    progress: Progress = True,
) -> dict[str, Any]:
    """Top-1, mAP or mIoU as fractions by labels, and the agreement with another model."""
    native = _opened(model, plugin_path)
    other = None if against is None else _opened(against, plugin_path)
    given = ([], path_text(labels)) if is_path(labels) else (_labels(labels), "")
    arguments = (native, sources(data, "data"), *given, _path(class_names), label_offset, other)
    return perform(partial(_native.evaluate, *arguments, executor), progress)


def detect(
    model: Model | Artifact,
    images: Data,
    *,
    plugin_path: PluginPath | None = None,
    progress: Progress = True,
) -> list[Array]:
    """For each image, rows of left, top, right and bottom in its own pixels, score and class."""
    arguments = (_opened(model, plugin_path), sources(images, "images"), "", "")
    return [rows.copy() for rows in perform(partial(_native.view, *arguments), progress)[0]]


def draw(
    model: Model | Artifact,
    images: Data,
    folder: PathLike,
    *,
    class_names: PathLike | None = None,
    plugin_path: PluginPath | None = None,
    progress: Progress = True,
) -> list[str]:
    """Writes each image with a detector's boxes or a segmenter's classes. Returns the files."""
    arguments = (sources(images, "images"), path_text(folder) or ".", _path(class_names))
    return perform(partial(_native.view, _opened(model, plugin_path), *arguments), progress)[1]


def diff(
    a: Model | Artifact,
    b: Model | Artifact,
    inputs: Data | None = None,
    *,
    isolate: bool = False,
    executor_a: Executor = "host",
    executor_b: Executor = "host",
    plugin_path: PluginPath | None = None,
    progress: Progress = True,
) -> dict[str, Any]:
    """Compares two models, or two folders of `lamina run --trace`, layer by layer.

    With `isolate`, each layer gets the inputs that it has in `a`, and the worst one comes first.
    """
    if is_path(a) and is_path(b) and os.path.isdir(a) and os.path.isdir(b):
        if inputs is not None or isolate:
            raise Error("inputs and isolate need models, not traces")
        folders = path_text(a), path_text(b)
        return perform(lambda _: _native.diff_traces(*folders), progress)
    sides = (_opened(a, plugin_path), executor_a, _opened(b, plugin_path), executor_b)
    return perform(
        partial(_native.diff, *sides, sources(inputs, "inputs"), bool(isolate)), progress
    )


def report(
    model: Model | Artifact,
    page: PathLike,
    inputs: Data | None = None,
    *,
    against: Model | Artifact | None = None,
    class_names: PathLike | None = None,
    plugin_path: PluginPath | None = None,
    progress: Progress = True,
) -> list[dict[str, Any]]:
    """Writes an HTML page on accuracy, time and memory, and returns its advice."""
    path = path_text(page)
    native = _opened(model, plugin_path)
    other = None if against is None else _opened(against, plugin_path)
    title = os.path.basename(path_text(model) if is_path(model) else os.path.splitext(path)[0])
    arguments = (native, path, title, other, sources(inputs, "inputs"), _path(class_names))
    return perform(partial(_native.report, *arguments), progress)


def _opened(model: Model | Artifact, plugin_path: PluginPath | None) -> _native.Model:
    return (model if isinstance(model, Model) else load(model, plugin_path=plugin_path))._native


def _path(path: PathLike | None) -> str:
    return "" if path is None else path_text(path)


def _labels(labels: object) -> list[int]:
    if labels is None:
        return []
    values = np.asarray(labels).ravel()
    if values.size == 0 or values.dtype.kind not in "biuf" or np.any(values % 1 != 0):
        raise Error("labels must be whole numbers, one for each sample")
    return [int(value) for value in values]
