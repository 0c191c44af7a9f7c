"""Finds the package's own files, loads plugins, and chooses the number of threads."""

import operator
import os
import sys
from collections.abc import Iterable
from pathlib import Path

from lamina._data import PathLike, is_path, path_text
from lamina._errors import Error, warn
from lamina.lib import _native

MOST_THREADS = 1024

prefix = Path(_native.__file__).resolve().parents[1]
"""The folder with bin/, lib/, include/ and share/: what CMAKE_PREFIX_PATH takes."""

PluginPath = PathLike | Iterable[PathLike]


def plugin_paths(plugin_path: PluginPath | None) -> list[str]:
    if plugin_path is None:
        return []
    paths = [plugin_path] if is_path(plugin_path) else plugin_path
    return [os.path.abspath(path_text(path)) for path in paths]  # type: ignore[union-attr]


def run_layers_with_this_python() -> None:
    """Layers in Python files then find the packages of the caller's environment."""
    os.environ.setdefault("LAMINA_PYTHON", sys.executable)


def load_plugins(paths: list[str], no_builtin_plugins: bool) -> _native.Registry:
    if any(
        path.endswith(".py") for path in [*paths, *os.getenv("LAMINA_PLUGIN_PATH", "").split(":")]
    ):
        run_layers_with_this_python()
    registry = _native.Registry(paths, not no_builtin_plugins)
    for message in registry.warnings:
        warn(message)
    return registry


def thread_count(threads: int | None) -> int:
    count = 0 if threads is None else operator.index(threads)
    if not 0 <= count <= MOST_THREADS:
        raise Error(f"threads takes a whole number from 0 to {MOST_THREADS}, not {count}")
    return count or _native.available_cores()
