"""ONNX Runtime's static quantizer."""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from onnxruntime import quantization

from support.command import Array


class Samples:
    def __init__(self, feeds: Mapping[str, Array], batch: int) -> None:
        starts = range(0, len(next(iter(feeds.values()))), batch)
        self.rest = iter({name: x[i : i + batch] for name, x in feeds.items()} for i in starts)

    def get_next(self) -> dict[str, Array] | None:
        return next(self.rest, None)


def quantize_with_onnxruntime(
    model: Path, feeds: Mapping[str, Array], batch: int = 1, **options: Any
) -> Path:
    """Returns the quantized model, which it saves beside the other."""
    out = model.with_suffix(".quantized.onnx")
    logging.disable(logging.WARNING)
    quantization.quantize_static(model, out, Samples(feeds, batch), **options)
    return out
