"""Frames of a camera's size, against OpenCV's and Pillow's conversions and resizing."""

import cv2
import numpy as np
import pytest
from PIL import Image

from support.command import compile_model, lamina, lamina_json, refusal, run_model, shared, snr
from support.frames import FORMATS, YUV_FORMATS, frame_of, letterboxed, levels_apart, rgb_of
from support.onnx_builder import Net, run_onnxruntime
from support.pictures import picture
from support.small_models import passthrough
from support.targets import target

WIDTH, HEIGHT = 202, 114
# Noise has strong colours side by side, so that many leave the range of RGB and are clamped.
NOISE = np.random.default_rng(0).integers(0, 256, (HEIGHT, WIDTH, 3), np.uint8)


def front_end(folder, kind, height, width, *flags, size=(WIDTH, HEIGHT), channels=3):
    """An artifact whose output is the image that a network would get."""
    model = passthrough(folder, [1, height, width, channels])
    frames = ["--input-format", kind, "--frame-size", "{}x{}".format(*size)]
    return compile_model(model, folder / "front.lam", *frames, *flags)


def seen(artifact, frame, *flags):
    return run_model(artifact, frame, *flags)[0][0]


@pytest.mark.parametrize("kind", FORMATS)
def test_each_format_agrees_with_opencv(tmp_path, kind):
    frame = frame_of(NOISE, kind)
    for height, width in [(41, 67), (150, 230)]:
        expected = cv2.resize(rgb_of(frame, kind), (width, height))
        assert levels_apart(seen(front_end(tmp_path, kind, height, width), frame), expected) <= 1


@pytest.mark.parametrize("kind", FORMATS)
def test_each_format_agrees_with_opencv_on_photographs(tmp_path, kind):
    photos = [cv2.imread(str(path)) for path in sorted(shared("data/photos").iterdir())[::4]]
    frames = [frame_of(cv2.resize(bgr, (1280, 720))[..., ::-1].copy(), kind) for bgr in photos]
    flags = ["--resize", "letterbox", "--pad-value", 114]
    artifact = front_end(tmp_path, kind, 416, 416, *flags, size=(1280, 720))
    expected = np.stack([letterboxed(rgb_of(frame, kind), 416, 416, 114) for frame in frames])
    assert levels_apart(run_model(artifact, np.stack(frames))[0], expected) <= 1


@pytest.mark.parametrize("name", ["antialias", "bicubic", "nearest", "area"])
def test_filters(tmp_path, name):
    rgb = picture(HEIGHT, WIDTH)
    for height, width in [(19, 45), (131, 260)]:
        if name in ("nearest", "area"):
            how = cv2.INTER_NEAREST if name == "nearest" else cv2.INTER_AREA
            expected = cv2.resize(rgb, (width, height), interpolation=how)
        else:
            how = Image.Resampling.BILINEAR if name == "antialias" else Image.Resampling.BICUBIC
            expected = np.asarray(Image.fromarray(rgb).resize((width, height), how))
        artifact = front_end(tmp_path, "rgb", height, width, "--resize-filter", name)
        assert levels_apart(seen(artifact, rgb), expected) <= (0 if name == "nearest" else 1)


def test_letterboxes_and_centre_crops(tmp_path):
    for height, width, anchor in [(64, 64, "center"), (64, 64, "top-left"), (30, 90, "center")]:
        flags = ["--resize", "letterbox", "--pad-value", 114, "--letterbox-anchor", anchor]
        actual = seen(front_end(tmp_path, "rgb", height, width, *flags), NOISE)
        expected = letterboxed(NOISE, height, width, 114, anchor == "center")
        assert levels_apart(actual, expected) <= 1
    actual = seen(front_end(tmp_path, "rgb", 48, 49, "--resize", "crop:58"), NOISE)
    assert levels_apart(actual, cv2.resize(NOISE, (102, 58))[5:53, 26:75]) <= 1


# Luma, blue chroma and red chroma of the colour bars, from the standards' equations.
BARS = [(255, 255, 255), (255, 255, 0), (0, 255, 255), (0, 255, 0), (255, 0, 255), (255, 0, 0)]
BARS += [(0, 0, 255), (0, 0, 0)]
CODED_BARS = {
    ("bt601", "limited"): "235 128 128 210 16 146 170 166 16 145 54 34 106 202 222 81 90 240 "
    "41 240 110 16 128 128",
    ("BT.709", "limited"): "235 128 128 219 16 138 188 154 16 173 42 26 78 214 230 63 102 240 "
    "32 240 118 16 128 128",
    ("bt601", "full"): "255 128 128 226 0 149 179 171 0 150 44 21 105 212 235 76 85 255 "
    "29 255 107 0 128 128",
    ("bt709", "full"): "255 128 128 237 0 140 201 157 0 182 30 12 73 226 244 54 99 255 "
    "18 255 116 0 128 128",
}


@pytest.mark.parametrize(("matrix", "span"), CODED_BARS)
def test_colour_bars(tmp_path, matrix, span):
    y, u, v = np.uint8(CODED_BARS[matrix, span].split()).reshape(8, 3).T
    frame = np.stack([y, u, y, v], -1).reshape(1, 16, 2)
    flags = ["--color-matrix", matrix, "--color-range", span, "--layout", "nhwc"]
    artifact = front_end(tmp_path, "yuyv", 1, 16, *flags, size=(16, 1))
    bars = np.uint8([BARS]).repeat(2, 1)
    assert levels_apart(seen(artifact, frame), bars) <= 1

    # An image file is coded in the same way. Unlike pure colours, these are not clamped.
    pale = bars // 2 + 60
    Image.fromarray(pale).save(tmp_path / "bars.png")
    lamina("run", artifact, "-i", tmp_path / "bars.png", "-o", tmp_path / "out")
    assert levels_apart(np.load(tmp_path / "out/output_0.npy")[0], pale) <= 2


@pytest.mark.parametrize("kind", ["nv12", "uyvy", "bgra"])
def test_grey(tmp_path, kind):
    frame = frame_of(NOISE, kind)
    if kind == "bgra":
        grey = cv2.cvtColor(frame, cv2.COLOR_BGRA2GRAY)
    else:
        grey = ((frame_of(NOISE, "nv12")[:HEIGHT] - 16.0) * 255 / 219).round().astype(np.uint8)
    expected = cv2.resize(grey, (50, 40))[..., None]
    assert levels_apart(seen(front_end(tmp_path, kind, 40, 50, channels=1), frame), expected) <= 1
    artifact = front_end(tmp_path, kind, 40, 50, "--channels", "gray")
    assert levels_apart(seen(artifact, frame), expected.repeat(3, 2)) <= 1


@pytest.mark.parametrize("precision", ["int8", "int16"])
@pytest.mark.parametrize("kind", ["nv12", "i420", "yuyv", "bgr"])
def test_quantized_and_tiled_for_a_scratchpad(tmp_path, kind, precision):
    net = Net()
    y = net.conv(net.input("x", [1, 3, 96, 96]), 3, 8, kernel=3, strides=[2, 2])
    model = net.save(tmp_path / "net.onnx", y)
    frames = np.stack([frame_of(rgb, kind) for rgb in (NOISE, picture(HEIGHT, WIDTH))])
    mean, scale = np.float32([104, 117, 123]), np.float32([0.017, 0.018, 0.02])
    flags = ["--input-format", kind, "--frame-size", f"{WIDTH}x{HEIGHT}", "--resize", "letterbox"]
    flags += ["--channels", "bgr", "--mean", "104,117,123", "--scale", "0.017,0.018,0.02"]
    flags += ["--precision", precision, "--effort", "fast", "--target", target(tmp_path, "12KiB")]
    artifact = compile_model(model, tmp_path / "net.lam", *flags, "--require-exact", calib=frames)

    images = np.stack([letterboxed(rgb_of(frame, kind), 96, 96) for frame in frames])
    [expected] = run_onnxruntime(model, ((images[..., ::-1] - mean) * scale).transpose(0, 3, 1, 2))
    [actual] = run_model(artifact, frames, "--threads", 3)
    assert snr(expected, actual) >= 30
    for executor in ["reference", "sim"]:
        np.testing.assert_array_equal(
            actual, run_model(artifact, frames, "--executor", executor)[0]
        )
    layers = lamina_json("inspect", artifact)["layers"]
    assert [row["precision"] for row in layers if "ReadFrame" in row["op"]] == [precision]


def test_rows_without_a_weight_stay_in_external_memory(tmp_path):
    flags = ["--target", target(tmp_path, "64KiB")]
    artifact = front_end(tmp_path, "rgba", 10, 64, *flags, size=(640, 480))
    # Each of the 10 rows blends two of the frame's 480.
    assert lamina_json("simulate", artifact)["ddr_bytes"] < 640 * 480 * 4 / 10


@pytest.mark.parametrize("kind", ["nv12", "bgra"])
def test_a_model_that_came_quantized_gets_its_own_integers(tmp_path, kind):
    model = shared("models/tflite/resnet8-cifar10-int8/pretrainedResnet_quant.tflite")
    frame = frame_of(picture(HEIGHT, WIDTH), kind)
    pixels = seen(front_end(tmp_path, kind, 32, 32), frame)
    plain = compile_model(model, tmp_path / "plain.lam")
    flags = ["--input-format", kind, "--frame-size", f"{WIDTH}x{HEIGHT}", "--require-exact"]
    artifact = compile_model(model, tmp_path / "camera.lam", *flags)
    np.testing.assert_array_equal(seen(artifact, frame), seen(plain, np.int8(pixels - 128)))


@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
def test_a_qdq_model_gets_the_integers_that_an_image_file_gives(tmp_path, dtype):
    net = Net()
    grid = np.float32(0.0187), dtype(114 if dtype == np.uint8 else -14)
    y = net.add("QuantizeLinear", net.input("x", [1, 3, HEIGHT, WIDTH]), *grid)
    model = net.save(tmp_path / "net.onnx", net.add("DequantizeLinear", y, *grid))
    mean, scale = np.float32([124, 116, 104]), np.float32([0.0171, 0.0175, 0.0174])
    flags = ["--input-format", "bgr", "--mean", "124,116,104", "--scale", "0.0171,0.0175,0.0174"]
    artifact = compile_model(model, tmp_path / "net.lam", *flags, "--require-exact")
    [expected] = run_onnxruntime(model, ((NOISE[None] - mean) * scale).transpose(0, 3, 1, 2))
    np.testing.assert_array_equal(run_model(artifact, frame_of(NOISE, "bgr"))[0], expected)


@pytest.mark.parametrize("resize", ["stretch", "letterbox", "crop:40"])
@pytest.mark.parametrize("kind", ["nv21", "i420", "uyvy", "bgra", "planar"])
def test_a_photograph_gives_about_what_it_gives_without_a_camera(tmp_path, kind, resize):
    smooth = cv2.resize(picture(16, 24), (300, 200), interpolation=cv2.INTER_CUBIC)
    Image.fromarray(smooth).save(tmp_path / "photo.png")
    # With a letterbox, the frame's own borders would shrink the picture unless they are as wide.
    size = (240, 160) if resize == "letterbox" else (WIDTH, HEIGHT)
    flags = ["--resize", resize, "--resize-filter", "bilinear"]
    camera = front_end(tmp_path, kind, 36, 36, *flags, size=size)
    plain = compile_model(tmp_path / "passthrough.onnx", tmp_path / "plain.lam", *flags)
    images = []
    for artifact in (camera, plain):
        lamina("run", artifact, "-i", tmp_path / "photo.png", "-o", tmp_path / "out")
        images.append(np.load(tmp_path / "out/output_0.npy"))
    assert np.abs(images[0] - images[1]).mean() < 1.5


@pytest.mark.parametrize("kind", [*YUV_FORMATS, "rgba", "bgra"])
def test_raw_files_are_named_by_their_format(tmp_path, kind):
    frames = np.stack([frame_of(NOISE, kind), frame_of(255 - NOISE, kind)])
    artifact = front_end(tmp_path, kind, 8, 8)
    frames.tofile(tmp_path / f"two.{kind.upper()}")
    lamina("run", artifact, "-i", tmp_path / f"two.{kind.upper()}", "-o", tmp_path / "out")
    [expected] = run_model(artifact, frames)
    np.testing.assert_array_equal(np.load(tmp_path / "out/output_0.npy"), expected)
    other = tmp_path / ("two.nv21" if kind == "nv12" else "two.nv12")
    frames.tofile(other)
    assert "by its name" in refusal("run", artifact, "-i", other)


def test_a_batch_of_frames(tmp_path):
    model = passthrough(tmp_path, [2, 20, 30, 3], np.uint8)
    flags = ["--input-format", "i420", "--frame-size", f"{WIDTH}x{HEIGHT}"]
    frames = np.stack([frame_of(NOISE, "i420"), frame_of(255 - NOISE, "i420")])
    expected = np.stack([cv2.resize(rgb_of(frame, "i420"), (30, 20)) for frame in frames])
    [actual] = run_model(compile_model(model, tmp_path / "net.lam", *flags), frames)
    assert actual.dtype == np.uint8 and levels_apart(actual, expected) <= 1


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--frame-size 640x480", "--frame-size needs an --input-format"),
        ("--color-range full", "--color-range needs an --input-format"),
        ("--input-format nv12 --frame-size 640", "takes a width and a height"),
        ("--input-format nv12 --frame-size 640x0", "takes a width and a height"),
        ("--input-format nv12 --frame-size 70000x480", "takes at most 65536"),
        ("--input-format i420 --frame-size 640x481", "even height and width"),
        ("--input-format yuyv --frame-size 641x481", "yuyv needs an even width"),
        ("--input-format rgba --input-type uint16", "rgba is uint8"),
        ("--input-format rgb --input-type int16 --frame-size 64x48", "frames of uint8"),
        ("--input-format rgb --color-matrix bt709", "for YUV frames"),
        ("--input-format nv12 --color-matrix bt2020", "takes bt601|bt709"),
        ("--input-format nv12 --frame-scale 2", "camera's own values"),
        ("--input-format rgb --frame-size 640x480 --resize-filter area", "more than 64"),
    ],
)
def test_refusals(tmp_path, flags, cause):
    model = passthrough(tmp_path, [1, 3, 8, 8])
    status = 2 if cause.startswith("takes") else 1  # A flag's own value is wrong.
    line = ["compile", model, "-o", tmp_path / "net.lam", *flags.split()]
    assert cause in lamina(*line, status=status).stderr


def test_a_detector_finds_the_boxes_of_opencvs_picture_in_the_frame(tmp_path):
    model = shared("models/onnx/yolox-nano/yolox_nano.onnx")
    bgr = cv2.resize(cv2.imread(str(shared("data/photos/pets.jpg"))), (1280, 720))
    frame = frame_of(bgr[..., ::-1].copy(), "nv12")
    frame.tofile(tmp_path / "pets.nv12")
    Image.fromarray(rgb_of(frame, "nv12")).save(tmp_path / "pets.png")
    flags = ["--detector", "yolox", "--score-threshold", 0.5, "--channels", "bgr"]
    flags += ["--resize", "letterbox", "--pad-value", 114, "--resize-filter", "bilinear"]
    found = []
    for name, more in [
        ("png", []),
        ("nv12", ["--input-format", "nv12", "--frame-size", "1280x720"]),
    ]:
        artifact = compile_model(model, tmp_path / "net.lam", *flags, *more)
        lamina("run", artifact, "-i", tmp_path / f"pets.{name}", "-o", tmp_path / "out")
        found.append(np.load(tmp_path / "out/output_0.npy"))
    assert len(found[0]) >= 2 and found[0][:, 2].max() > 416
    np.testing.assert_array_equal(found[1][:, 5], found[0][:, 5])
    assert levels_apart(found[1][:, :4], found[0][:, :4]) < 3
