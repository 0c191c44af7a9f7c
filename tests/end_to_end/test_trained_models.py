import gzip
from pathlib import Path

import numpy as np
import pytest

from support.command import SOURCE, compile_model, lamina_json, shared
from support.mnist import digits


def wrong_answers(model, images, labels, calib, folder):
    """In f32 and in int8."""
    np.save(folder / "images.npy", images)
    np.save(folder / "labels.npy", labels)
    f32 = compile_model(model, folder / "f32.lam")
    int8 = compile_model(model, folder / "int8.lam", calib=calib)
    data = ["--data", folder / "images.npy", "--labels", folder / "labels.npy"]
    result = lamina_json("eval", int8, *data, "--against", f32, "--threads", 1)
    assert result["samples"] == 10_000
    return [round(10_000 * (1 - result[key])) for key in ["other_top1", "top1"]]


def test_mnist_loses_at_most_a_fifth_of_a_point(tmp_path):
    images, labels = digits()
    images = images / np.float32(255)
    # Only the test set is at hand. Shifted, a few of its digits are at least not the same inputs.
    calib = np.roll(images[:128], 1, axis=3)
    model = shared("models/onnx/mnist-cntk/mnist.onnx")
    f32, int8 = wrong_answers(model, images, labels, calib, tmp_path)
    assert f32 <= 200 and int8 - f32 <= 20


def test_the_example_keeps_its_accuracy(tmp_path):
    data = Path("/usr/share/datasets/fashion-mnist")
    if not data.exists():
        pytest.skip("needs Debian's dataset-fashion-mnist")

    def read(name, header, count):
        with gzip.open(data / f"{name}-ubyte.gz") as file:
            return np.frombuffer(file.read(header + count), np.uint8, offset=header)

    def pictures(split, count):
        pixels = read(f"{split}-images-idx3", 16, count * 784)
        return pixels.reshape(-1, 1, 28, 28) / np.float32(255)

    model = SOURCE / "examples" / "fashion-mnist" / "model.onnx"
    labels = read("t10k-labels-idx1", 8, 10_000)
    images, calib = pictures("t10k", 10_000), pictures("train", 128)
    f32, int8 = wrong_answers(model, images, labels, calib, tmp_path)
    assert f32 <= 1000 and int8 - f32 <= 50
