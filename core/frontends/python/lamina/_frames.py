"""A camera's frames: their description, planes that lie apart, and crops."""

import operator
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from lamina._data import Array
from lamina._errors import Error

GivenCrop = Sequence[int] | Mapping[str, Sequence[int]]
"""Left, top, width and height in the frame's pixels, or those by input name."""
Crops = dict[int, tuple[int, ...]]


@dataclass(frozen=True, slots=True)
class Frame:
    """The frames that an input takes."""

    format: str
    width: int
    height: int
    takes_crops: bool
    planes: tuple[tuple[int, int], ...]
    """The rows of each plane, and the bytes of a row."""

    def as_batch(self, array: Array, shape: tuple[int, ...]) -> Array:
        """Adds the axis of the batch, which OpenCV's frames lack."""
        if (1, *array.shape) == shape:
            array = array[np.newaxis]
        # Two rows of chroma share one row of the array, so no stride leads from one to the next.
        return np.asarray(array, order="C") if self.format == "i420" else array


class FramePlanes:
    """One frame whose planes are arrays of their own, such as FramePlanes(y, uv) for NV12.

    The first axis of a plane has its rows, which may have any pitch. They are read where they lie.
    """

    __module__ = "lamina"

    def __init__(self, *planes: ArrayLike) -> None:
        self.planes = tuple(np.asarray(plane) for plane in planes)

    def rows_for(
        self, name: str, frame: Frame | None, dtype: np.dtype[Any], shape: tuple[int, ...]
    ) -> list[Array]:
        """Checks the planes against an input, and returns each as a matrix of whole rows."""
        if frame is None or shape[0] != 1:
            raise Error(
                f'input "{name}" takes no planes, which need an input_format and a batch of 1'
            )
        wanted = [(rows, row_bytes // dtype.itemsize) for rows, row_bytes in frame.planes]
        given = [(len(p), p[0].size) if p.ndim > 1 and p.size else p.shape for p in self.planes]
        if given != wanted or any(plane.dtype != dtype for plane in self.planes):
            raise Error(
                f'the {frame.format} frames of input "{name}" have the planes '
                f"{', '.join(f'{dtype} {list(plane)}' for plane in wanted)}, but got "
                f"{', '.join(f'{p.dtype} {list(p.shape)}' for p in self.planes) or 'none'}"
            )
        matrices = [plane.reshape(len(plane), -1) for plane in self.planes]
        return [m if _has_whole_rows(m) else np.array(m, order="C") for m in matrices]


def _has_whole_rows(matrix: Array) -> bool:
    row = matrix[0]
    return row.flags.c_contiguous and matrix.flags.aligned and abs(matrix.strides[0]) >= row.nbytes


def whole_numbers(value: Any, name: str, parts: Sequence[str]) -> tuple[int, ...]:
    """Returns one integer for each of the parts."""
    try:
        numbers = tuple(map(operator.index, value))
    except TypeError:
        numbers = ()
    if len(numbers) != len(parts) or any(abs(number) >= 2**31 for number in numbers):
        raise Error(f"{name} must be the whole numbers ({', '.join(parts)}), but is {value!r}")
    return numbers
