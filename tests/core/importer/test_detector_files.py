"""Descriptions of detectors in YAML."""

import pytest

from support import detectors as d
from support.command import compile_model, lamina, refusal, run_model
from support.detectors import Detector, assert_same_detections, sigmoid, suppress


def test_a_description_names_the_heads_and_their_anchors(tmp_path):
    net = Detector()
    anchors = [[(9, 20), (25, 12)], [(40, 44), (70, 30)]]
    heads = [net.head(stride, [0, 0, 0, 0, 0, -1, -1] * 2) for stride in (8, 32)]
    raws = net.raw(tmp_path, heads, 7)
    boxes = list(map(d.yolov5_boxes, raws, (8, 32), anchors))
    scores = [sigmoid(raw[..., 4:5]) * sigmoid(raw[..., 5:]) for raw in raws]
    model = net.save(tmp_path / "net.onnx", net.add("ReduceSum", net.table(heads, 7)))
    lines = [
        "# Saved on Windows",
        f"Heads: [{heads[1]}, {heads[0]}]",
        "anchors:",
        "  - [9,20, 25,12]",
        "  - [[40, 44], [70, 30]]",
        "family: YOLOv5",
        "multi_label: yes",
        "score-threshold: 0.9",
        "max-detections: 30",
    ]
    (tmp_path / "heads.yaml").write_bytes("\r\n".join(lines).encode("utf-8-sig"))
    (tmp_path / "net.yaml").write_text("detector: heads.yaml\nscore_threshold: 0.2\n")
    done = lamina("compile", model, "-o", tmp_path / "net.lam", "--config", tmp_path / "net.yaml")
    assert done.stderr == ""
    expected = suppress(boxes, scores, each_class=True, threshold=0.2, most=30)
    assert_same_detections(run_model(tmp_path / "net.lam", net.image)[0], expected)


def test_a_description_of_an_ssd_of_ones_own(tmp_path):
    net = Detector()
    sizes = [[(20, 20), (30, 15)], [(60, 60)]]
    boxes = [net.head(12, [0] * 8), net.head(48, [0] * 4)]
    scores = [net.head(12, [-1, -1, -1, 1] * 2), net.head(48, [-1, -1, -1, 1])]
    found = [
        d.delta_boxes(raw[..., [1, 0, 3, 2]], (d.cells(raw) + 0.25) * stride, own, [8, 9, 4, 5])
        for raw, stride, own in zip(net.raw(tmp_path, boxes, 4), (12, 48), sizes, strict=True)
    ]
    probabilities = [d.softmax(raw)[..., :3] for raw in net.raw(tmp_path, scores, 4)]
    tables = net.table(scores, 4), net.table(boxes, 4)
    (tmp_path / "heads.yaml").write_text(
        f"family: ssd\nbox-heads: {tables[1]}\nscore-heads: {tables[0]}\nstrides: [12, 48]\n"
        "anchors: [[20, 20, 30, 15], [60, 60]]\ncell-offset: 0.25\nbox-order: yx\n"
        "box-divisors: [8, 9, 4, 5]\nbackground: last\nactivation: softmax\nboxes: raw\n"
    )
    model = net.save(tmp_path / "net.onnx", *tables)
    artifact = compile_model(model, tmp_path / "net.lam", "--detector", tmp_path / "heads.yaml")
    expected = suppress(found, probabilities, each_class=True)
    assert_same_detections(run_model(artifact, net.image)[0], expected)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("classes: 3", 'needs a line such as "family: yolov5"'),
        ("family: yolox\nstride: [8]", 'line 2: "stride" is no key of a description: did you mean'),
        ("family: yolox\n\nanchors: [[1, 2, 3]]", 'line 3: "anchors" takes a width and a height'),
        ("family: yolox\nheads: [conv0_out, conv9]", 'no tensor or layer "conv9"'),
        ("family: yolox\nstrides: [8, 16, 32]", "with the anchors or strides that were given"),
        ("family: yolox\nclasses: 4", "cannot hold 4 classes"),
        ("family: [yolox", "this is not YAML"),
    ],
)
def test_a_faulty_description(tmp_path, text, words):
    d.yolox(tmp_path / "net.onnx")
    (tmp_path / "heads.yaml").write_text(text)
    line = ["compile", "net.onnx", "-o", "net.lam", "--detector", "heads.yaml"]
    message = refusal(*line, cwd=tmp_path)
    assert "heads.yaml" in message and words in message
