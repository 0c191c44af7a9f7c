"""A camera's frames in each format, and what OpenCV makes of them."""

import cv2
import numpy as np

from support.command import Array

YUV_FORMATS = ["nv12", "nv21", "i420", "yuyv", "uyvy"]
FORMATS = [*YUV_FORMATS, "rgb", "bgr", "rgba", "bgra", "planar"]
_TO_RGB = {
    "nv12": cv2.COLOR_YUV2RGB_NV12,
    "nv21": cv2.COLOR_YUV2RGB_NV21,
    "i420": cv2.COLOR_YUV2RGB_I420,
    "yuyv": cv2.COLOR_YUV2RGB_YUY2,
    "uyvy": cv2.COLOR_YUV2RGB_UYVY,
    "bgr": cv2.COLOR_BGR2RGB,
    "rgba": cv2.COLOR_RGBA2RGB,
    "bgra": cv2.COLOR_BGRA2RGB,
}


def frame_of(rgb: Array, kind: str) -> Array:
    """The frame that a camera would give of the image, without the axis of the batch."""
    height, width = rgb.shape[:2]
    if kind not in YUV_FORMATS:
        ordered = rgb[..., ::-1] if kind.startswith("bgr") else rgb
        if kind.endswith("a"):
            return np.dstack([ordered, rgb[..., 0] ^ 0x5A])
        return np.ascontiguousarray(ordered.transpose(2, 0, 1) if kind == "planar" else ordered)
    if kind in ("yuyv", "uyvy"):
        # Each row is doubled, so that OpenCV's 4:2:0 has chroma for every one.
        doubled = frame_of(rgb.repeat(2, 0), "nv12")
        parts = [doubled[: 2 * height : 2], doubled[2 * height :]]
        return np.dstack(parts if kind == "yuyv" else parts[::-1])
    i420 = cv2.cvtColor(rgb, cv2.COLOR_RGB2YUV_I420)
    if kind == "i420":
        return i420
    chroma = i420[height:].reshape(2, -1)[:: 1 if kind == "nv12" else -1]
    return np.vstack([i420[:height], chroma.T.reshape(-1, width)])


def rgb_of(frame: Array, kind: str) -> Array:
    if kind in _TO_RGB:
        return cv2.cvtColor(frame, _TO_RGB[kind])
    return np.ascontiguousarray(frame.transpose(1, 2, 0) if kind == "planar" else frame)


def planes_of(frame: Array, kind: str) -> list[Array]:
    if kind == "planar":
        return list(frame)
    if kind not in ("nv12", "nv21", "i420"):
        return [frame]
    luma, chroma = np.split(frame, [len(frame) // 3 * 2])
    return [luma, *chroma.reshape(2, len(chroma), -1)] if kind == "i420" else [luma, chroma]


def letterboxed(rgb: Array, height: int, width: int, pad: int = 0, centred: bool = True) -> Array:
    """As YOLO's pipelines do it."""
    ratio = min(height / rgb.shape[0], width / rgb.shape[1])
    rows, columns = (max(int(side * ratio + 0.5), 1) for side in rgb.shape[:2])
    top, left = ((height - rows) // 2, (width - columns) // 2) if centred else (0, 0)
    result = np.full((height, width, 3), pad, np.uint8)
    result[top : top + rows, left : left + columns] = cv2.resize(rgb, (columns, rows))
    return result


def levels_apart(a: Array, b: Array) -> float:
    assert a.shape == b.shape, f"{a.shape} is not {b.shape}"
    return float(np.abs(a.astype(np.float64) - b).max())
