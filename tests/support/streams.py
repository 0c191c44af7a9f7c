"""Trained models with state, their audio, and ONNX Runtime in a closed loop."""

import wave
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnxruntime

from support.command import Array


def frames(path: Path, length: int, hop: int) -> Array:
    with wave.open(str(path)) as file:
        audio = np.frombuffer(file.readframes(file.getnframes()), np.int16) / 32768
    return np.lib.stride_tricks.sliding_window_view(audio, length)[::hop].astype(np.float32)


def spectra(path: Path) -> Array:
    return np.abs(np.fft.rfft(frames(path, 512, 128)))[:, None].astype(np.float32)


@dataclass
class Stream:
    """The paths are below LAMINA_TEST_DATA."""

    model: str
    state: str  # As --state takes it.
    audio: str
    read: Callable[[Path], Array]


STREAMS = {
    "dtln": Stream(
        "models/more/dtln/model_1.onnx",
        "input_3=tf_op_layer_stack_2",
        "data/audio/noisy-speech.wav",
        spectra,
    ),
    "silero-vad": Stream(
        "models/more/silero-vad/silero_vad_openvino_16k.onnx",
        "state=stateN",
        "data/audio/speech.wav",
        lambda path: frames(path, 576, 512),
    ),
}


def open_session(model: Path) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    return onnxruntime.InferenceSession(str(model), options)


def closed_loop(model: Path, sequence: Array) -> Array:
    """The first output's values, where the second output is the second input of the next run."""
    session = open_session(model)
    x, carried = session.get_inputs()
    state, results = np.zeros(carried.shape, np.float32), []
    for sample in sequence.reshape(-1, *x.shape):
        y, state = session.run(None, {x.name: sample, carried.name: state})
        results.append(y)
    return np.concatenate(results)
