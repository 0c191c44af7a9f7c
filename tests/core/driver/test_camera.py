"""--input-format, against OpenCV's colour conversions and ONNX Runtime."""

import cv2
import numpy as np
import pytest

from support.command import compile_model, lamina, lamina_json, refusal, run_model, shared, snr
from support.onnx_builder import Net, run_onnxruntime
from support.small_models import passthrough

HEIGHT, WIDTH = 12, 20
LEVELS = {
    "per_channel": ("104,117,123", "0.017,0.018,0.02"),
    "half": ("127.5", "0.0078"),
    "whole": ("128", "0.0078125"),
}


def frames_and_rgb(kind, count, seed):
    rng = np.random.default_rng(seed)
    if kind == "nv12":
        frames = rng.integers(16, 236, (count, HEIGHT * 3 // 2, WIDTH), np.uint8)
        return frames, np.stack([cv2.cvtColor(f, cv2.COLOR_YUV2RGB_NV12) for f in frames])
    rgb = rng.integers(0, 256, (count, HEIGHT, WIDTH, 3), np.uint8)
    bgr = rgb[..., ::-1]
    return {"rgb": rgb, "bgr": bgr, "planar": bgr.transpose(0, 3, 1, 2)}[kind], rgb


def normalised(pixels, levels):
    mean, scale = (np.float32(words.split(",")) for words in levels)
    return (pixels - mean) * scale


@pytest.mark.parametrize("levels", LEVELS.values(), ids=LEVELS)
@pytest.mark.parametrize("kind", ["rgb", "bgr", "planar", "nv12"])
def test_formats(tmp_path, kind, levels):
    net = Net()
    y = net.conv(net.input("x", [1, 3, HEIGHT, WIDTH]), 3, 8, kernel=3, pads=[1] * 4)
    model = net.save(tmp_path / "net.onnx", y)
    flags = ["--input-format", kind, "--channels", "bgr", "--mean", levels[0], "--scale", levels[1]]
    frames, rgb = frames_and_rgb(kind, 2, seed=0)
    [expected] = run_onnxruntime(model, normalised(rgb[..., ::-1], levels).transpose(0, 3, 1, 2))

    # A colour that lies close to the middle between two levels may be rounded the other way.
    f32 = compile_model(model, tmp_path / "f32.lam", *flags)
    assert snr(expected, run_model(f32, frames)[0]) >= (45 if kind == "nv12" else 100)

    int8 = compile_model(model, tmp_path / "q.lam", *flags, calib=frames_and_rgb(kind, 16, 1)[0])
    [actual] = run_model(int8, frames)
    assert snr(expected, actual) >= 30
    np.testing.assert_array_equal(actual, run_model(int8, frames, "--executor", "reference")[0])
    described = lamina_json("inspect", int8)
    [frame] = described["inputs"]
    assert (frame["name"], frame["dtype"], frame["bytes"]) == ("x", "uint8", frames[0].size)
    assert described["bit_exact"]
    assert "f32" not in [layer["precision"] for layer in described["layers"]]


@pytest.mark.parametrize("kind", ["bgr", "nv12"])
def test_grey_model_with_channels_last(tmp_path, kind):
    model = passthrough(tmp_path, [1, HEIGHT, WIDTH, 1])
    frames, rgb = frames_and_rgb(kind, 1, seed=0)
    [actual] = run_model(compile_model(model, tmp_path / "net.lam", "--input-format", kind), frames)
    luma = (
        (frames[0, :HEIGHT] - 16.0) * 255 / 219
        if kind == "nv12"
        else rgb[0] @ [0.299, 0.587, 0.114]
    )
    np.testing.assert_allclose(actual[0, :, :, 0], luma, atol=0.53)


@pytest.mark.parametrize("dtype", [np.float32, np.uint8])
@pytest.mark.parametrize("kind", ["rgb", "bgr", "planar", "nv12"])
def test_image_files_become_frames(tmp_path, kind, dtype):
    blocks = np.random.default_rng(0).integers(20, 236, (HEIGHT // 2, WIDTH // 2, 3), np.uint8)
    bgr = blocks.repeat(2, 0).repeat(2, 1)
    cv2.imwrite(str(tmp_path / "a.png"), bgr)
    model = passthrough(tmp_path, [1, HEIGHT, WIDTH, 3], dtype)
    artifact = compile_model(model, tmp_path / "net.lam", "--input-format", kind, "--mean", 10)
    lamina("run", artifact, "-i", tmp_path / "a.png", "-o", tmp_path)
    actual = np.load(tmp_path / "output_0.npy")
    np.testing.assert_allclose(actual[0], bgr[..., ::-1] - 10.0, atol=2 if kind == "nv12" else 0)


@pytest.mark.parametrize("dtype", ["int8", "uint16", "int16", "float32"])
def test_frame_types(tmp_path, dtype):
    net = Net()
    model = net.save(tmp_path / "net.onnx", net.conv(net.input("x", [1, 2, 6, 6]), 2, 4, kernel=3))
    low, high = {"int8": (-128, 128), "uint16": (0, 60000)}.get(dtype, (-30000, 30000))
    frames = net.rng.integers(low, high, (16, 2, 6, 6)).astype(dtype)
    flags = ["--input-format", "planar", "--input-type", dtype, "--scale", 1 / high]
    [expected] = run_onnxruntime(model, np.float32(frames / high))
    for calib, least in [((), 100), (frames, 30)]:
        artifact = compile_model(model, tmp_path / "net.lam", *flags, calib=calib)
        assert lamina_json("inspect", artifact)["inputs"][0]["dtype"] == dtype
        assert snr(expected, run_model(artifact, frames)[0]) >= least


def test_quantized_model_keeps_its_bits(tmp_path):
    model = shared("models/tflite/resnet8-cifar10-int8/pretrainedResnet_quant.tflite")
    rgb = np.random.default_rng(0).integers(0, 256, (4, 32, 32, 3), np.uint8)
    [expected] = run_model(compile_model(model, tmp_path / "a.lam"), np.int8(rgb - 128.0))
    for kind, frames in [("rgb", rgb), ("bgr", rgb[..., ::-1])]:
        artifact = compile_model(model, tmp_path / "b.lam", "--input-format", kind, "--mean", 128)
        np.testing.assert_array_equal(run_model(artifact, frames)[0], expected)


def test_refusals(tmp_path):
    for shape, cause in [
        ([1, 3, 5, 8], "even height and width"),
        ([1, 4, 8, 8], "1 or 3 channels"),
    ]:
        line = ["compile", passthrough(tmp_path, shape), "-o", tmp_path / "net.lam"]
        assert cause in refusal(*line, "--input-format", "nv12")


def test_nv12_takes_every_byte_as_opencv_does(tmp_path):
    frame = np.random.default_rng(0).integers(0, 256, (HEIGHT * 3 // 2, WIDTH), np.uint8)
    frame[:4] %= 16
    model = passthrough(tmp_path, [1, HEIGHT, WIDTH, 3])
    artifact = compile_model(model, tmp_path / "net.lam", "--input-format", "nv12")
    expected = cv2.cvtColor(frame, cv2.COLOR_YUV2RGB_NV12)
    errors = np.abs(run_model(artifact, frame)[0][0] - expected)
    assert errors.max() <= 1 and errors.mean() < 0.05
