#!/usr/bin/env python3
"""Measures DTLN and Silero VAD with --state, beside ONNX Runtime's f32, on one thread.

    LAMINA_TEST_DATA=DIR tests/bench/streaming.py

Each model is calibrated on the first half of its audio, and judged in a closed loop on the second.
Both runtimes are timed from Python, a frame at a time, and the best of several rounds counts.
"""

import argparse
import os
import sys
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from support.command import Array, snr
from support.package import lamina
from support.streams import STREAMS, Stream, closed_loop, open_session


def microseconds(step: Callable[[Array], object], frames: Array) -> float:
    began = time.thread_time()
    for frame in frames:
        step(frame)
    return (time.thread_time() - began) / len(frames) * 1e6


def measure(root: Path, stream: Stream, rounds: int) -> str:
    assert lamina is not None, "needs a build with -DLAMINA_PYTHON=ON"
    seen, unseen = np.array_split(stream.read(root / stream.audio), 2)
    path, (carried, carrier) = root / stream.model, stream.state.split("=")
    model = lamina.compile(path, state={carried: carrier}, calib=seen, threads=1)
    frames = unseen[:, None]
    actual = np.concatenate([model.run(frame)[0] for frame in frames])

    session = open_session(path)
    feeds = {carried: np.zeros(model.states[0].shape, np.float32)}

    def peer(frame: Array) -> None:
        feeds[model.inputs[0].name] = frame
        feeds[carried] = session.run(None, feeds)[1]

    times = [[microseconds(step, frames) for step in (model.run, peer)] for _ in range(rounds)]
    ours, theirs = np.min(times, 0)
    layers = lamina.inspect(model)["layers"]
    precisions = ", ".join(layer["precision"] for layer in layers if layer["op"] == "LSTM")
    decibels = snr(closed_loop(path, unseen), actual)
    return f"{precisions} | {decibels:.1f} | {ours:.1f} | {theirs:.1f} | {theirs / ours:.2f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=15)
    rounds = parser.parse_args().rounds
    root = os.environ.get("LAMINA_TEST_DATA")
    if not root:
        parser.error("LAMINA_TEST_DATA must name the folder of public models and data")
    print("| Model | LSTM | SNR, dB | Lamina, µs | ONNX Runtime, µs | Ratio |\n" + "|---" * 6 + "|")
    for name, stream in STREAMS.items():
        print(f"| {name} | {measure(Path(root), stream, rounds)} |")


if __name__ == "__main__":
    main()
