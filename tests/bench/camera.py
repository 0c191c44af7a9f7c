"""From a 1280x720 NV12 frame to boxes, against YOLOX-nano alone and against OpenCV with ONNX
Runtime: python -m bench.camera [--threads N] [--int8]

Run it in tests/, with LAMINA_TEST_DATA set and a build that has the Python package. The contestants
take turns in one process, and each goes through the same eight frames. ONNX Runtime's time ends at
the raw tensor, so decoding its boxes is free.
"""

import argparse
import shutil
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import onnxruntime
from PIL import Image

from support.command import Array, shared
from support.frames import frame_of
from support.package import lamina
from support.peer_quantizer import quantize_with_onnxruntime

WIDTH, HEIGHT, SIDE, PAD = 1280, 720, 416, 114
ROUNDS = 15
Contestant = Callable[[int], object]  # Handles the frame with that number.


def with_opencv(frame: Array) -> Array:
    bgr = cv2.cvtColor(frame, cv2.COLOR_YUV2BGR_NV12)
    small = cv2.resize(bgr, (SIDE, HEIGHT * SIDE // WIDTH))
    padding = (0, SIDE - len(small), 0, 0)
    return cv2.dnn.blobFromImage(
        cv2.copyMakeBorder(small, *padding, cv2.BORDER_CONSTANT, value=[PAD] * 3)
    )


def peer(model: Path, frames: list[Array], threads: int) -> Contestant:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(str(model), options)
    return lambda i: session.run(None, {"images": with_opencv(frames[i])})


def contestants(frames: list[Array], folder: Path, threads: int, int8: bool) -> dict[str, Any]:
    assert lamina is not None, "needs a build with -DLAMINA_PYTHON=ON"
    source = Path(shutil.copy(shared("models/onnx/yolox-nano/yolox_nano.onnx"), folder))
    tensors = [with_opencv(frame) for frame in frames]
    common: dict[str, Any] = {"precision": "int8", "effort": "fast"} if int8 else {}
    common["progress"] = False
    alone = lamina.compile(source, calib=tensors, **common)
    camera = lamina.compile(
        source,
        calib=frames,
        input_format="nv12",
        frame_size=(WIDTH, HEIGHT),
        channels="bgr",
        resize="letterbox",
        letterbox_anchor="top-left",
        pad_value=PAD,
        detector="yolox",
        **common,
    )
    alone, camera = (lamina.load(bytes(model), threads=threads) for model in (alone, camera))
    quantized = quantize_with_onnxruntime(
        source,
        {"images": np.concatenate(tensors[:2])},
        activation_type=onnxruntime.quantization.QuantType.QUInt8,
    )
    return {
        "Lamina, the network alone": lambda i: alone.run(tensors[i]),
        "Lamina, frame to boxes": lambda i: camera.map_boxes(camera.run(frames[i])[0]),
        "OpenCV and ONNX Runtime, f32": peer(source, frames, threads),
        "OpenCV and ONNX Runtime, int8": peer(quantized, frames, threads),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--int8", action="store_true", help="plain int8: quick, but inaccurate")
    parser.add_argument("--cpu-time", action="store_true", help="for one thread of a busy machine")
    arguments = parser.parse_args()
    clock = time.thread_time if arguments.cpu_time else time.perf_counter
    cv2.setNumThreads(arguments.threads)
    paths = sorted(shared("data/coco/images/calibration").iterdir())[:8]
    photos = [Image.open(path).convert("RGB").resize((WIDTH, HEIGHT)) for path in paths]
    frames = [frame_of(np.asarray(photo), "nv12") for photo in photos]
    with tempfile.TemporaryDirectory() as folder:
        runs = contestants(frames, Path(folder), arguments.threads, arguments.int8)

    seconds: dict[str, list[float]] = {name: [] for name in runs}
    for _ in range(ROUNDS):
        for name, run in runs.items():
            time.sleep(0.05 if arguments.threads > 1 else 0)  # The others' threads stop spinning.
            run(len(frames) - 1)
            for index in range(len(frames)):
                began = clock()
                run(index)
                seconds[name].append(clock() - began)
    medians = {name: statistics.median(times) for name, times in seconds.items()}
    print("| | ms | Relative |\n|---|--:|--:|")
    for name, median in medians.items():
        print(f"| {name} | {median * 1000:.2f} | {median / next(iter(medians.values())):.2f} |")


if __name__ == "__main__":
    main()
