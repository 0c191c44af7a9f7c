"""FramePlanes, crops and boxes from Python, which reaches them as the C API does."""

import cv2
import numpy as np
import pytest

from support.frames import FORMATS, frame_of, letterboxed, levels_apart, planes_of, rgb_of
from support.package import lamina, needs_package
from support.small_models import passthrough
from support.targets import target

pytestmark = needs_package
WIDTH, HEIGHT = 150, 86
NOISE = np.random.default_rng(0).integers(0, 256, (HEIGHT, WIDTH, 3), np.uint8)


def front_end(folder, kind, **options):
    """Its output is the 32x40 image that a network would get."""
    options = {"frame_size": (WIDTH, HEIGHT), **options}
    return lamina.compile(passthrough(folder, [1, 32, 40, 3]), input_format=kind, **options)


def pitched(plane, gap):
    """The same values with other bytes behind each row. A negative gap stores them bottom up."""
    room = np.full((len(plane), plane.shape[1] + abs(gap), *plane.shape[2:]), 77, np.uint8)
    view = room[:: np.sign(gap), : plane.shape[1]]
    view[:] = plane
    return view


@pytest.mark.parametrize("kind", FORMATS)
def test_planes_and_strides_give_the_bits_of_a_dense_frame(tmp_path, kind):
    model, frame = front_end(tmp_path, kind), frame_of(NOISE, kind)
    [expected] = model.run(frame)
    assert levels_apart(expected[0], cv2.resize(rgb_of(frame, kind), (40, 32))) <= 1
    planes = planes_of(frame, kind)
    assert model.inputs[0].frame == lamina.Frame(
        kind, WIDTH, HEIGHT, True, tuple((len(plane), plane[0].size) for plane in planes)
    )
    apart = lamina.FramePlanes(*map(pitched, planes, [10, -3, 21]))
    for feed in [apart, pitched(frame, 6), np.asfortranarray(frame), apart, frame[None]]:
        np.testing.assert_array_equal(model.run(feed)[0], expected)
    np.testing.assert_array_equal(model.run(apart, executor="reference")[0], expected)


@pytest.mark.parametrize("resize", ["stretch", "letterbox"])
@pytest.mark.parametrize("kind", ["nv12", "i420", "uyvy", "bgr"])
def test_random_crops(tmp_path, kind, resize):
    model = front_end(tmp_path, kind, resize=resize, target=target(tmp_path, "8KiB"), threads=2)
    frame = frame_of(NOISE, kind)
    rgb, [whole] = rgb_of(frame, kind), model.run(frame)
    rng = np.random.default_rng(1)
    crops = [(0, 0, 1, 1), (WIDTH - 1, HEIGHT - 1, 1, 1), (0, 7, WIDTH, 5), (3, 0, 4, HEIGHT)]
    for _ in range(20):
        left, top = rng.integers([WIDTH, HEIGHT])
        crops.append((left, top, *rng.integers(1, [WIDTH - left + 1, HEIGHT - top + 1])))
    for index, (left, top, width, height) in enumerate(crops):
        part = np.ascontiguousarray(rgb[top : top + height, left : left + width])
        expected = cv2.resize(part, (40, 32)) if resize == "stretch" else letterboxed(part, 32, 40)
        [actual] = model.run(frame, crop=crops[index])
        assert levels_apart(actual[0], expected) <= 1, crops[index]
        executor = "sim" if index % 2 else "reference"
        np.testing.assert_array_equal(
            model.run(frame, crop={"x": crops[index]}, executor=executor)[0], actual
        )
    np.testing.assert_array_equal(model.run(frame)[0], whole)


@pytest.mark.parametrize(
    ("crop", "cause"),
    [
        ((0, 0, 0, 5), "takes nothing of the 150x86 frame"),
        ((4, 4, 5, -1), "takes nothing"),
        ((-1, 0, 5, 5), "at left -1, top 0 reaches outside"),
        ((100, 0, 51, 5), "51x5 pixels at left 100, top 0 reaches outside"),
        ((0, 2**31 - 1, 5, 2**31 - 1), "reaches outside"),
        ((0.5, 0, 5, 5), "whole numbers (left, top, width, height)"),
        ((0, 0, 5), "whole numbers"),
        ({"y": (0, 0, 5, 5)}, 'no input "y"'),
    ],
)
def test_bad_crops(tmp_path, crop, cause):
    model = front_end(tmp_path, "nv12")
    for executor in ["host", "reference"]:
        with pytest.raises(lamina.Error) as error:
            model.run(frame_of(NOISE, "nv12"), crop=crop, executor=executor)
        assert cause in str(error.value)


def test_what_an_input_does_not_take(tmp_path):
    y, uv = np.zeros((32, 40), np.uint8), np.zeros((16, 20, 2), np.uint8)
    model = front_end(tmp_path, "nv12", frame_size=None)
    assert model.run(lamina.FramePlanes(y + 235, uv + 128))[0].min() == 255
    with pytest.raises(lamina.Error, match="takes no crops: compile the model with --frame-size"):
        model.run(lamina.FramePlanes(y, uv), crop=(0, 0, 4, 4))
    for planes in [(y,), (y, uv[1:]), (y, np.int8(uv)), (y, uv, uv), ()]:
        with pytest.raises(lamina.Error, match=r"planes uint8 \[32, 40\], uint8 \[16, 40\], but"):
            model.run(lamina.FramePlanes(*planes))
    plain = lamina.compile(passthrough(tmp_path, [1, 32, 40, 3]))
    with pytest.raises(lamina.Error, match="takes no planes"):
        plain.run(lamina.FramePlanes(y))
    with pytest.raises(lamina.Error, match="takes no frames"):
        plain.run(np.zeros((1, 32, 40, 3), np.float32), crop=(0, 0, 4, 4))


@pytest.mark.parametrize("crop", [None, (30, 10, 64, 70)])
@pytest.mark.parametrize("resize", ["stretch", "letterbox", "crop:44"])
def test_a_box_maps_back_to_where_it_is_in_the_frame(tmp_path, resize, crop):
    model = front_end(tmp_path, "rgb", resize=resize, resize_filter="area")
    frame = np.zeros((HEIGHT, WIDTH, 3), np.uint8)
    frame[30:61, 52:83] = 255
    share = model.run(frame, crop=crop)[0][0, :, :, 0] / 255
    # The centre and the size of the white area, to a fraction of a pixel.
    spans = [share.max(axis) for axis in (0, 1)]
    centre = np.array([np.average(np.arange(len(s)) + 0.5, weights=s) for s in spans])
    half = np.array([s.sum() / 2 for s in spans])
    rows = [[*(centre - half), *(centre + half), 0.9, 7]]
    np.testing.assert_allclose(
        model.map_boxes(rows, crop=crop), [[52, 30, 83, 61, 0.9, 7]], atol=0.2
    )


def test_boxes_are_clipped_and_go_on_to_an_image(tmp_path):
    model = front_end(tmp_path, "nv12", resize="letterbox", frame_size=(160, 80))
    # The frame becomes 40x20 pixels, below 6 rows of padding.
    assert model.map_boxes([-3, 2, 10, 16]).tolist() == [0, 0, 40, 40]
    # A square image has the middle 80 columns of the frame.
    assert model.map_boxes([[15, 11, 39, 26]], image_size=(400, 400)).tolist() == [
        [100, 100, 400, 400]
    ]
    assert model.map_boxes(np.zeros((0, 6))).shape == (0, 6)
    with pytest.raises(lamina.Error, match="at least 4"):
        model.map_boxes([1, 2, 3])
