"""run, eval and report on a detector."""

import base64
import json
import re

import cv2
import numpy as np
import pytest

from support import detectors as d
from support.command import compile_model, lamina, lamina_json, refusal
from support.small_models import classifier

ROWS = [[8, 20, 40, 44, 0.9, 0], [44, 10, 70, 30, 0.8, 2]]
PIXELS = ["--detector", "yolox", "--mean", 127.5, "--scale", "1/64", "--score-threshold", 0.1]


def planted(folder, *flags, rows=ROWS, name="net.lam"):
    return compile_model(
        d.planted(folder / "net.onnx", rows), folder / name, "--detector", "yolov8", *flags
    )


def grey(path, height=64, width=64):
    path.parent.mkdir(parents=True, exist_ok=True)
    cv2.imwrite(path, np.full((height, width, 3), 90, "u1"))
    return path


@pytest.mark.parametrize(
    ("flags", "boxes"),
    [
        ([], [[32, 40, 160, 88], [176, 20, 256, 60]]),
        (["--resize", "letterbox"], [[32, 16, 160, 112], [176, 0, 256, 56]]),
        (
            ["--resize", "letterbox", "--letterbox-anchor", "top-left"],
            [[32, 80, 160, 128], [176, 40, 256, 120]],
        ),
        (["--resize", "crop:64"], [[80, 40, 144, 88], [152, 20, 204, 60]]),
    ],
)
def test_boxes_are_in_the_pixels_of_the_image(tmp_path, flags, boxes):
    line = ["run", planted(tmp_path, *flags), "-i", grey(tmp_path / "a.png", 128, 256)]
    [image] = lamina_json(*line, "-o", tmp_path)["images"]
    np.testing.assert_allclose(
        np.load(tmp_path / "output_0.npy"), np.c_[boxes, np.array(ROWS)[:, 4:]], 1e-6
    )
    np.testing.assert_allclose([each["box"] for each in image["detections"]], boxes, 1e-6)


def test_boxes_are_drawn_where_they_are(tmp_path):
    images = [grey(tmp_path / folder / "a.jpg", 256, 256) for folder in "xy"]
    line = ["run", planted(tmp_path, rows=ROWS[:1]), "-i", *images, "--draw", tmp_path / "out"]
    for _ in range(2):
        lamina(*line)
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == ["a-2.png", "a.png"]
    changed = (cv2.imread(tmp_path / "out" / "a.png") != cv2.imread(images[0])).any(2)
    frame = np.zeros_like(changed)
    frame[80:176, 32:160] = True
    frame[82:174, 34:158] = False
    np.testing.assert_array_equal(changed[80:], frame[80:])
    assert changed[68:80, 32:60].all() and not changed[:68].any()


def test_a_tensor_is_drawn_as_the_picture_that_it_holds(tmp_path):
    np.save(tmp_path / "x.npy", np.full((2, 3, 64, 64), 0.25, "f4"))
    line = [
        "run",
        planted(tmp_path, "--scale", "1/200"),
        "-i",
        tmp_path / "x.npy",
        "--draw",
        tmp_path,
    ]
    assert lamina_json(*line)["pictures"] == [str(tmp_path / f"x_{i}.png") for i in range(2)]
    assert (cv2.imread(tmp_path / "x_1.png")[60] == 50).all()


def test_drawing_replaces_no_photograph_and_needs_findings(tmp_path):
    photo, before = grey(tmp_path / "out" / "a.png"), (tmp_path / "out" / "a.png").read_bytes()
    line = ["-i", grey(tmp_path / "a.jpg"), "--draw", tmp_path / "out"]
    assert "a picture that Lamina drew" in refusal("run", planted(tmp_path), *line)
    assert photo.read_bytes() == before
    assert "--detector" in refusal(
        "run", compile_model(classifier(tmp_path), tmp_path / "c.lam"), *line
    )


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("names.txt", "\ufeffspeed 30\r\nbus\r\n\r\nspeed 50\r\n"),
        ("names.txt", "name\nspeed 30\nbus\nspeed 50"),
        ("labelmap.txt", "???\nspeed 30\nbus\nspeed 50\n"),
        ("names.txt", "2  speed 50\n0  speed 30\n"),
        ("names.csv", 'id;name\n0;"speed 30"\n1;bus\n2;speed 50\n'),
        ("names.csv", "speed 30,0\nbus,1\nspeed 50,2\n"),
        (
            "names.yaml",
            "nc: 3\nnames:\n  0: speed 30\n  1: bus # red\n  2: speed 50\ndownload: x\n",
        ),
        ("names.yaml", "names: ['speed 30', 'bus',\n  'speed 50']\n"),
        ("names.yaml", "names:\n- speed 30\n- bus\n- speed 50\n"),
    ],
)
def test_class_names(tmp_path, name, text):
    (tmp_path / name).write_bytes(text.encode())
    line = [
        "run",
        planted(tmp_path),
        "-i",
        grey(tmp_path / "a.png"),
        "--class-names",
        tmp_path / name,
    ]
    assert [each["name"] for each in lamina_json(*line)["images"][0]["detections"]] == [
        "speed 30",
        "speed 50",
    ]


def test_class_names_that_do_not_fit(tmp_path):
    line = [
        "run",
        planted(tmp_path),
        "-i",
        grey(tmp_path / "a.png"),
        "--class-names",
        tmp_path / "n",
    ]
    for text, words in [
        ("a\nb\n", "has 2 names, but the model has 3"),
        ("1 a\n2 b\n3 c", "from 1 to 3"),
        ("0 a\n2 b\n5 c", "from 0 to 5, but the model's classes are 0 to 2"),
    ]:
        (tmp_path / "n").write_text(text)
        assert words in refusal(*line)


@pytest.fixture
def data(tmp_path):
    """Noisy images, whose labels are near to some of the model's own boxes, and those boxes."""
    rng, folder = np.random.default_rng(1), tmp_path / "images" / "val"
    folder.mkdir(parents=True)
    for index in range(12):
        cv2.imwrite(folder / f"{index}.png", rng.integers(0, 256, (96 + index, 128, 3), "u1"))
    d.yolox(tmp_path / "net.onnx")
    compile_model(
        tmp_path / "net.onnx", tmp_path / "net.lam", *PIXELS, "--resize-filter", "nearest"
    )
    coco = {
        "images": [],
        "annotations": [],
        "categories": [{"id": i, "name": f"c{i}"} for i in (3, 5, 9)],
    }
    results = []
    for image in lamina_json("run", tmp_path / "net.lam", "-i", folder)["images"]:
        name = image["image"].split("/")[-1]
        number = int(name[:-4])
        coco["images"].append(
            {"id": number, "file_name": name, "width": 128, "height": 96 + number}
        )
        for each in image["detections"]:
            left, top, right, bottom = each["box"]
            box, category = (
                np.array([left, top, right - left, bottom - top]),
                (3, 5, 9)[each["class"]],
            )
            entry = {
                "image_id": number,
                "category_id": category,
                "bbox": list(box),
                "score": each["score"],
            }
            results.append(entry)
            if rng.random() < each["score"] + 0.2:
                box = np.r_[box[:2], box[2:] * rng.uniform(0.65, 1, 2)]
                more = {"id": len(coco["annotations"]) + 1, "area": box[2] * box[3], "iscrowd": 0}
                coco["annotations"].append({**entry, "bbox": list(box), **more})
    return coco, results


def by_pycocotools(coco, results):
    truth = pytest.importorskip("pycocotools.coco").COCO()
    truth.dataset = json.loads(json.dumps(coco)) | {"info": {}}
    truth.createIndex()
    judge = pytest.importorskip("pycocotools.cocoeval").COCOeval(
        truth, truth.loadRes(results), "bbox"
    )
    judge.evaluate()
    judge.accumulate()
    judge.summarize()
    return [*judge.stats[:3], *judge.eval["precision"][..., 0, -1].mean((0, 1))]


def figures(*line):
    result = lamina_json("eval", *line)
    return [
        result["map"],
        result["map50"],
        result["map75"],
        *(each["ap"] for each in result["by_class"]),
    ]


def write_yolo_labels(folder, coco, shift=0):
    (folder / "labels" / "val").mkdir(parents=True, exist_ok=True)
    for image in coco["images"]:
        lines = []
        for each in coco["annotations"]:
            box = np.array(each["bbox"]) / ([image["width"], image["height"]] * 2)
            numbers = (3, 5, 9).index(each["category_id"]) + shift, *box[:2] + box[2:] / 2, *box[2:]
            lines += [" ".join(map(str, numbers))] if each["image_id"] == image["id"] else []
        (folder / "labels" / "val" / f"{image['id']}.txt").write_text("\n".join(lines))


def test_map_from_yolo_labels_is_that_of_pycocotools(tmp_path, data):
    write_yolo_labels(tmp_path, data[0])
    line = [tmp_path / "net.lam", "--data", tmp_path / "images" / "val"]
    expected = by_pycocotools(*data)
    assert 0.1 < expected[0] < expected[1] < 0.9
    assert figures(*line) == pytest.approx(expected, abs=1e-9)
    assert f"mAP {100 * expected[0]:.2f}%" in lamina("eval", *line).stdout

    write_yolo_labels(tmp_path, data[0], shift=1)
    assert re.search(r"\.txt:\d+: the class 3 is none of the model's", refusal("eval", *line))
    assert figures(*line, "--label-offset", -1) == pytest.approx(expected, abs=1e-9)


def test_map_from_a_coco_file_with_crowds_is_that_of_pycocotools(tmp_path, data):
    coco, results = data
    for each in coco["annotations"][::9]:
        each |= {"iscrowd": 1, "bbox": [*each["bbox"][:2], 50, 40]}
    file, images = tmp_path / "annotations" / "instances_val.json", tmp_path / "images" / "val"
    file.parent.mkdir()
    file.write_text(json.dumps(coco))
    expected = by_pycocotools(coco, results)
    for line in [[images], [file], [images, "--labels", file], [images, "--data", file]]:
        assert figures(tmp_path / "net.lam", "--data", *line) == pytest.approx(expected, abs=1e-9)
    result = lamina_json("eval", tmp_path / "net.lam", "--data", file)
    assert [each["name"] for each in result["by_class"]] == ["c3", "c5", "c9"]


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda coco: coco["images"].pop(0), "does not list"),
        (lambda coco: coco["images"][0].update(width=640), "is 128x96, but"),
        (
            lambda coco: coco["annotations"][2].update(category_id=4),
            "annotations[2]: no category has the id 4",
        ),
        (lambda coco: coco["annotations"][1].update(bbox=[1, 2]), 'annotations[1]: its "bbox"'),
        (lambda coco: coco["categories"].append({"id": 11}), "4 categories, with ids from 3 to 11"),
        (lambda coco: coco.pop("categories"), 'no list of "categories"'),
    ],
)
def test_a_coco_file_that_does_not_fit(tmp_path, data, change, words):
    change(data[0])
    (tmp_path / "a.json").write_text(json.dumps(data[0]))
    line = [
        "eval",
        tmp_path / "net.lam",
        "--data",
        tmp_path / "images" / "val",
        "--labels",
        tmp_path / "a.json",
    ]
    message = refusal(*line)
    assert words in message and "a.json" in message


def labelled(folder, **texts):
    (folder / "labels" / "val").mkdir(parents=True)
    for name, text in texts.items():
        (folder / "labels" / "val" / f"{name}.txt").write_bytes(text.encode())
    return ["eval", planted(folder), "--data", grey(folder / "images" / "val" / "a.png").parent]


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff0 0.375 0.5 0.5 0.375\r\n\r\n",
        "class,x,y,w,h\n0,0.375,0.5,0.5,0.375\n",
        "0, 0.375, 0.5, 0.5, 0.375",
        "0;0,375;0,5;0,5;0,375",
        "0.0\t0.375\t0.5\t0.5\t3.75e-1  # a note",
        "0 0.125 0.3125 0.625 0.4 0.3 0.6875",
    ],
)
def test_yolo_labels_as_people_save_them(tmp_path, text):
    assert lamina_json(*labelled(tmp_path, a=text, classes="cat"))["map"] == 1


@pytest.mark.parametrize(
    ("texts", "words"),
    [
        (
            {"a": "0 .5 .5 .1 .1\n7 .5 .5 .1 .1"},
            "a.txt:2: the class 7 is none of the model's, which are 0 to 2",
        ),
        ({"a": "\n0 24 32 32 24"}, 'a.txt:2: "24" is no number from 0 to 1'),
        ({"a": "0 .5 .5 .1"}, "a.txt:1: it has 4 values"),
        ({"a": "cat .5 .5 .1 .1"}, 'a.txt:1: the class "cat" is no whole number'),
        ({"a": ""}, "has no box for any of the images"),
        ({"b": "0 .5 .5 .1 .1"}, "has no a.txt for"),
        ({}, "a.png has no labels"),
    ],
)
def test_yolo_labels_that_do_not_fit(tmp_path, texts, words):
    assert words in refusal(*labelled(tmp_path, **texts))


def test_an_image_without_a_label_file_shows_nothing(tmp_path):
    line = labelled(tmp_path, a="0 0.375 0.5 0.5 0.375")
    grey(tmp_path / "images" / "val" / "0.png")
    done = lamina(*line, "--json")
    assert json.loads(done.stdout)["map"] == 0.5 and "0.png" in done.stderr
    (tmp_path / "labels" / "val" / "1.txt").write_text("")
    assert re.search(r"no label file for \S*0.png, and no image for \S*1.txt", refusal(*line))


def test_labels_that_are_off_by_one(tmp_path):
    line = labelled(tmp_path, **dict.fromkeys("abcdefghij", "1 0.375 0.5 0.5 0.375"))
    for name in "bcdefghij":
        grey(tmp_path / "images" / "val" / f"{name}.png")
    assert "seem to be off by one" in refusal(*line)
    assert lamina_json(*line, "--label-offset", 0)["map"] == 0


def test_without_labels_the_boxes_of_two_artifacts_are_compared(tmp_path):
    other = planted(
        tmp_path, rows=[[9, 20, 40, 44, 0.7, 0], [44, 10, 70, 30, 0.6, 1]], name="other.lam"
    )
    line = ["eval", planted(tmp_path), "--data", grey(tmp_path / "a.png"), "--against"]
    assert lamina_json(*line, other)["agreement"] == pytest.approx((0.9 + 0.7) / 3)
    assert "100.00% of the boxes agree" in lamina(*line, tmp_path / "net.lam").stdout
    raw = compile_model(tmp_path / "net.onnx", tmp_path / "raw.lam")
    assert "compile it with --detector too" in refusal(*line, raw)


def test_the_report_shows_the_pictures_that_differ_most(tmp_path, data):
    images = tmp_path / "images" / "val"
    other = compile_model(
        tmp_path / "net.onnx", tmp_path / "other.lam", *PIXELS, "--resize-filter", "bilinear"
    )
    cv2.imwrite(images / "same.png", cv2.imread(images / "0.png"))
    lamina(
        "report", tmp_path / "net.lam", "--against", other, "-i", images, "-o", tmp_path / "a.html"
    )
    page = (tmp_path / "a.html").read_text()
    pictures = json.loads(re.search(r'application/json">(.*?)</script>', page, re.S)[1])["pictures"]
    # An image of the model's own size is not resized, so both filters give the same boxes.
    assert len(pictures) == 6 and not any(
        re.search(r"/(0|same).png", each["image"]) for each in pictures
    )
    jpeg = np.frombuffer(base64.b64decode(pictures[0]["ours"]["jpeg"]), "u1")
    assert cv2.imdecode(jpeg, cv2.IMREAD_COLOR).shape == cv2.imread(pictures[0]["image"]).shape
