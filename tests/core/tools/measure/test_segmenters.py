"""--argmax, and run and eval on a segmenter. The model's class is a pixel's brightest channel."""

import cv2
import numpy as np
import pytest
from PIL import Image

from support.command import compile_model, lamina, lamina_json, refusal, run_model
from support.onnx_builder import Net
from support.pictures import picture
from support.small_models import classifier


def segmenter(folder, *flags, last=False, batch=1, name="net.lam"):
    net = Net()
    weights = np.eye(4, 3, dtype="f4").reshape(4, 3, 1, 1)
    y = net.add("Conv", net.input("x", [batch, 3, 24, 32]), weights)
    y = net.add("Transpose", y, perm=[0, 2, 3, 1]) if last else y
    return compile_model(
        net.save(folder / "net.onnx", y), folder / name, "--resize-filter", "nearest", *flags
    )


@pytest.mark.parametrize("last", [False, True])
def test_argmax_gives_a_byte_for_each_pixel(tmp_path, last):
    x = np.random.default_rng(0).uniform(-1, 1, (1, 3, 24, 32)).astype("f4")
    [classes] = run_model(segmenter(tmp_path, "--argmax", last=last), x)
    assert classes.dtype == np.uint8
    np.testing.assert_array_equal(classes, np.where(x.max(1) > 0, x.argmax(1), 3))


def test_argmax_of_a_classifier_and_of_no_scores(tmp_path):
    x = np.random.default_rng(0).normal(0, 1, (5, 3, 16, 16)).astype("f4")
    [scores] = run_model(compile_model(classifier(tmp_path), tmp_path / "a.lam"), x)
    [best] = run_model(compile_model(classifier(tmp_path), tmp_path / "a.lam", "--argmax"), x)
    np.testing.assert_array_equal(best, scores.argmax(1))
    net = Net()
    model = net.save(tmp_path / "a.onnx", net.add("Relu", net.input("x", [1, 1, 8, 8])))
    assert "has only one class" in refusal("compile", model, "-o", tmp_path / "a.lam", "--argmax")


@pytest.fixture
def data(tmp_path):
    """Three images of twice the model's size, with palette masks. Returns the answers and masks."""
    rng, answers, masks = np.random.default_rng(0), [], []
    for name in ("images", "masks"):
        (tmp_path / name).mkdir()
    for index in range(3):
        rgb = np.roll(picture(24, 32), index, 2).repeat(2, 0).repeat(2, 1)
        Image.fromarray(rgb).save(tmp_path / "images" / f"{index}.png")
        answers.append(rgb.argmax(2))
        masks.append(
            np.where(rng.random((48, 64)) < 0.3, rng.choice([0, 1, 255], (48, 64)), answers[-1])
        )
        mask = Image.fromarray(masks[-1].astype("u1"))
        mask.putpalette(rng.integers(0, 256, 768).tolist())
        mask.save(tmp_path / "masks" / f"{index}.png")
    return np.array(answers), np.array(masks)


@pytest.mark.parametrize(
    ("flags", "form"), [([], {}), (["--argmax"], {}), ([], {"last": True, "batch": 2})]
)
def test_miou(tmp_path, data, flags, form):
    answers, masks = (each[data[1] != 255] for each in data)
    ious = [
        ((answers == c) & (masks == c)).sum() / ((answers == c) | (masks == c)).sum()
        for c in range(3)
    ]
    result = lamina_json("eval", segmenter(tmp_path, *flags, **form), "--data", tmp_path / "images")
    assert [each["iou"] for each in result["by_class"]] == pytest.approx(ious)
    assert result["miou"] == pytest.approx(np.mean(ious))
    assert result["pixel_accuracy"] == pytest.approx((answers == masks).mean())


def test_a_letterbox_is_undone(tmp_path):
    rgb = picture(12, 32).repeat(3, 0).repeat(3, 1)
    for name, values in [("images", rgb), ("truth", rgb.argmax(2).astype("u1"))]:
        (tmp_path / name).mkdir()
        Image.fromarray(values).save(tmp_path / name / "a.png")
    line = [segmenter(tmp_path, "--resize", "letterbox"), "--data", tmp_path / "images"]
    assert lamina_json("eval", *line, "--labels", tmp_path / "truth")["miou"] == 1


def test_without_masks_the_pixels_of_two_artifacts_are_compared(tmp_path, data):
    (tmp_path / "images").rename(tmp_path / "photos")
    other = segmenter(tmp_path, "--channels", "bgr", "--argmax", name="other.lam")
    result = lamina_json(
        "eval", segmenter(tmp_path), "--data", tmp_path / "photos", "--against", other
    )
    pixels = np.array([cv2.imread(path) for path in (tmp_path / "photos").iterdir()])
    assert result["agreement"] == pytest.approx(
        (pixels.argmax(3) == pixels[..., ::-1].argmax(3)).mean()
    )


@pytest.mark.parametrize(
    ("mask", "words"),
    [
        (None, "there is no 1.png for"),
        (np.zeros((24, 32), "u1"), "1.png is 32x24, but"),
        (
            np.eye(48, 64, 2, "u1") * 9,
            "1.png has the class 9 in row 0, column 2, but the model's classes are 0 to 3",
        ),
        (picture(48, 64), "1.png has colours"),
    ],
)
def test_masks_that_do_not_fit(tmp_path, data, mask, words):
    (tmp_path / "masks" / "1.png").unlink()
    if mask is not None:
        cv2.imwrite(tmp_path / "masks" / "1.png", mask)
    assert words in refusal("eval", segmenter(tmp_path, "--argmax"), "--data", tmp_path / "images")


def test_each_class_but_0_is_tinted(tmp_path, data):
    lamina(
        "run",
        segmenter(tmp_path, "--argmax"),
        "-i",
        tmp_path / "images",
        "--draw",
        tmp_path / "out",
    )
    before, after = (
        cv2.imread(tmp_path / name / "2.png").astype(int) for name in ("images", "out")
    )
    below_the_list = np.s_[24:]
    for label in range(3):
        chosen = data[0][2][below_the_list] == label
        tint = (2 * after - before)[below_the_list][chosen]
        assert (
            np.ptp(tint, axis=0).max() <= 1
            if label
            else (after == before)[below_the_list][chosen].all()
        )
