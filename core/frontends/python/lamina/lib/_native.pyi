from collections.abc import Sequence
from typing import Any

from lamina._data import Array, Source
from lamina._frames import Crops
from lamina._options import Request
from lamina._work import Listener

version: str

class Registry:
    def __init__(self, paths: Sequence[str], builtin: bool, /) -> None: ...
    @property
    def warnings(self) -> list[str]: ...

class Model:
    @property
    def warnings(self) -> list[str]: ...
    def run(
        self,
        inputs: list[Array],
        outputs: list[Array],
        raw: bool,
        planes: dict[int, list[Array]],
        crops: Crops,
        state: Array | None,
        /,
    ) -> list[list[int]]: ...
    def run_on(
        self, executor: str, inputs: list[Array], raw: bool, crops: Crops, state: Array | None, /
    ) -> list[Array]: ...
    def trace(
        self, executor: str, inputs: list[Array], raw: bool, crops: Crops, state: Array | None, /
    ) -> dict[str, Array]: ...
    def frame(
        self, input: int, /
    ) -> tuple[str, int, int, bool, tuple[tuple[int, int], ...]] | None: ...
    def map_boxes(
        self, input: int, rows: Array, crops: Crops, image_width: int, image_height: int, /
    ) -> None: ...
    def initial_state(self) -> bytes: ...
    def inspect(self) -> dict[str, Any]: ...
    def save(self, path: str, /) -> None: ...
    def to_bytes(self) -> bytes: ...

def available_cores() -> int: ...
def load_file(path: str, registry: Registry, threads: int, /) -> Model: ...
def load_bytes(content: bytes, registry: Registry, threads: int, /) -> Model: ...
def compile(request: Request, registry: Registry, threads: int, listener: Listener, /) -> Model: ...
def check_options(request: Request, /) -> None: ...
def list_passes(registry: Registry, /) -> list[dict[str, Any]]: ...
def inspect(request: Request, registry: Registry, /) -> dict[str, Any]: ...
def simulate(
    model: Model, target: str | None, inputs: list[Source], listener: Listener, /
) -> dict[str, Any]: ...
def evaluate(
    model: Model,
    data: list[Source],
    labels: list[int],
    labels_path: str,
    class_names: str,
    label_offset: int | None,
    against: Model | None,
    executor: str,
    listener: Listener,
    /,
) -> dict[str, Any]: ...
def view(
    model: Model, images: list[Source], folder: str, class_names: str, listener: Listener, /
) -> tuple[list[Array], list[str]]: ...
def diff(
    a: Model,
    executor_a: str,
    b: Model,
    executor_b: str,
    inputs: list[Source],
    isolate: bool,
    listener: Listener,
    /,
) -> dict[str, Any]: ...
def diff_traces(a: str, b: str, /) -> dict[str, Any]: ...
def report(
    model: Model,
    path: str,
    title: str,
    against: Model | None,
    inputs: list[Source],
    class_names: str,
    listener: Listener,
    /,
) -> list[dict[str, Any]]: ...
