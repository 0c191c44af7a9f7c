"""metaArchType, metaLayersNamesList and postProcType."""

import cv2
import numpy as np
import pytest

from support import detectors as d
from support.command import compile_model, lamina, lamina_json, refusal, run_model, shared
from support.detectors import Detector, assert_same_detections, sigmoid, suppress
from support.onnx_builder import Net
from support.pictures import picture


def output_param(code, classes, background=-1, threshold=0.25):
    return f"""detection_output_param {{
    num_classes: {classes} share_location: true background_label_id: {background}
    nms_param {{ nms_threshold: 0.45 top_k: 200 }}
    code_type: {code} keep_top_k: 40 confidence_threshold: {threshold} }}"""


def yolo_block(heads, anchors, code, classes):
    levels = [
        f'yolo_param {{ input: "{head}" '
        + " ".join(f"anchor_width: {w} anchor_height: {h}" for w, h in sizes)
        + " }\n"
        for head, sizes in zip(heads, anchors, strict=True)
    ]
    return f'name: "a"\ntidl_yolo {{\n{"".join(levels)}{output_param(code, classes)} output: "b" }}'


def head_fields(boxes, scores):
    pairs = zip(boxes, scores, strict=True)
    return "\n".join(f'box_input: "{box}" class_input: "{score}"' for box, score in pairs)


def import_config(folder, kind, text, model="net.onnx", **keys):
    (folder / "meta.prototxt").write_text(text)
    keys = {"inputNetFile": model, "outputNetFile": "net.bin", "numParamBits": 32, **keys}
    keys |= {"metaArchType": kind, "metaLayersNamesList": '"meta.prototxt"'}
    (folder / "import.txt").write_text("".join(f"{k} = {v}\n" for k, v in keys.items()))
    return ["tidl", "import", "import.txt"]


def check(folder, net, kind, text, boxes, scores, each_class=False, shift=0):
    """The model's own output is of no use, so the heads can come only from the description."""
    net.save(
        folder / "net.onnx", *(net.add("ReduceSum", node.output[0]) for node in list(net.nodes))
    )
    lamina(*import_config(folder, kind, text, inElementType=6, outElementType=6), cwd=folder)
    expected = suppress(boxes, scores, each_class=each_class, threshold=0.25, overlap=0.45, most=40)
    assert_same_detections(
        run_model(folder / "net.bin", net.image)[0], expected + [0, 0, 0, 0, 0, shift]
    )


@pytest.mark.parametrize(
    ("kind", "code", "decode"),
    [
        (4, "CENTER_SIZE_EXP", d.yolov3_boxes),
        (6, "CODE_TYPE_YOLO_V5", d.yolov5_boxes),
        (6, "CODE_TYPE_YOLO_X", lambda raw, stride, _: d.yolox_boxes(raw, stride)),
    ],
)
def test_yolo(tmp_path, kind, code, decode):
    net, strides = Detector(), (32, 8)
    anchors = (
        [[(32, 32)], [(8, 8)]] if code.endswith("X") else [[(50, 70), (90, 40)], [(9, 7), (12, 20)]]
    )
    heads = [net.head(stride, [0, 0, 0, 0, 0, -1, -1] * len(anchors[0])) for stride in strides]
    raws = net.raw(tmp_path, heads, 7)
    scores = [sigmoid(raw[..., 4:5]) * sigmoid(raw[..., 5:]) for raw in raws]
    text = yolo_block(heads, anchors, code, 2)
    check(tmp_path, net, kind, text, list(map(decode, raws, strides, anchors)), scores)


def test_yolov8(tmp_path):
    net, strides = Detector(), (8, 16)
    boxes = [net.head(stride, -0.5 * np.tile(np.arange(16), 4)) for stride in strides]
    scores = [net.head(stride, [-2] * 3) for stride in strides]
    text = f"""caffe_ssd {{ in_width: 128 in_height: 96 {head_fields(boxes, scores)}
    head_param {{ input: "{boxes[0]}" }} score_converter: SIGMOID
    {output_param("CODE_TYPE_DIST2BBOX", 3)} }}"""
    found = list(map(d.distance_boxes, net.raw(tmp_path, boxes, 64), strides))
    check(tmp_path, net, 8, text, found, list(map(sigmoid, net.raw(tmp_path, scores, 3))))


def wide(side, ratio):
    return side * ratio**0.5, side / ratio**0.5


def priors(folder, levels, biases):
    """`levels` has each level's stride, the x and y of its first cell, its steps and its sizes."""
    net = Detector()
    boxes = [net.head(stride, [0] * 4 * len(sizes), 0.3) for stride, *_, sizes in levels]
    scores = [net.head(stride, biases * len(sizes)) for stride, *_, sizes in levels]

    def decode(divisors, order=(0, 1, 2, 3)):
        return [
            d.delta_boxes(raw[..., order], origin + d.cells(raw) * step, sizes, divisors)
            for raw, (_, origin, step, sizes) in zip(net.raw(folder, boxes, 4), levels, strict=True)
        ]

    return net, head_fields(boxes, scores), decode, net.raw(folder, scores, len(biases))


def test_ssd(tmp_path):
    first = [wide(20, 1), wide(30, 1), wide(20, 2), wide(20, 1 / 2)]
    levels = [
        (16, 8, 16, first),
        (128, 100, 200, [wide(60, 1), wide(60, 3)]),
        (256, (64, 48), 0, [wide(90, 1)]),
    ]
    net, fields, decode, logits = priors(tmp_path, levels, [-1, -1, 1])
    variances = "variance: 0.1 variance: 0.1 variance: 0.2 variance: 0.2"
    text = f"""caffe_ssd {{ {fields}
    prior_box_param {{ min_size: 20 max_size: 45 aspect_ratio: 2 clip: false {variances} step: 16 }}
    prior_box_param {{ min_size: 60 aspect_ratio: 3 flip: false {variances} step: 200 }}
    prior_box_param {{ min_size: 90 {variances} }}
    {output_param("CENTER_SIZE", 3, background=2)} }}"""
    scores = [d.softmax(x)[..., :2] for x in logits]
    check(tmp_path, net, 3, text, decode([10, 10, 5, 5]), scores, each_class=True)


def test_retinanet(tmp_path):
    levels = [
        (s, 0, s, [wide(3 * s * 2 ** (i / 2), r) for r in (2, 1) for i in range(2)])
        for s in (8, 16)
    ]
    net, fields, decode, logits = priors(tmp_path, levels, [-2.5, -2.5])
    text = f"""tidl_retinanet {{ {fields} x_scale: 2 y_scale: 1 width_scale: 1 height_scale: 3
    anchor_param {{ aspect_ratio: 0.5 aspect_ratio: 1 octave_base_scale: 3 scales_per_octave: 2 }}
    score_converter: SIGMOID {output_param("CENTER_SIZE", 2)} framework: "MMDetection" }}"""
    check(tmp_path, net, 5, text, decode([2, 1, 1, 3]), list(map(sigmoid, logits)), each_class=True)


def test_a_tensorflow_pipeline_config(tmp_path):
    lowest = [wide(9.6, 1), wide(0.3 * 96, 2), wide(0.3 * 96, 0.5)]
    second = [wide(0.64 * 96, 1), wide(0.64 * 96, 3), wide(0.8 * 96, 1)]
    net, fields, decode, logits = priors(
        tmp_path, [(16, 8, 16, lowest), (32, 16, 32, second)], [0, -2, -2]
    )
    text = f"""model {{ ssd {{ num_classes: 2 {fields} feature_extractor {{ type: "any" }}
    image_resizer {{ fixed_shape_resizer {{ height: 96 width: 128 }} }}
    box_coder {{ faster_rcnn_box_coder {{ y_scale: 10.0 x_scale: 10.0 }} }}
    anchor_generator {{ ssd_anchor_generator {{
      num_layers: 2 min_scale: 0.3 max_scale: 0.64 aspect_ratios: 1.0 aspect_ratios: 3.0 }} }}
    post_processing {{ score_converter: SIGMOID batch_non_max_suppression {{
      score_threshold: 0.25 iou_threshold: 0.45 max_total_detections: 40 }} }} }} }}"""
    scores = [sigmoid(x) * [0, 1, 1] for x in logits]
    check(
        tmp_path,
        net,
        1,
        text,
        decode([10, 10, 5, 5], (1, 0, 3, 2)),
        scores,
        each_class=True,
        shift=-1,
    )


YOLOX = yolo_block(["conv0_out", "conv1_out"], [[(16, 16)], [(32, 32)]], "CODE_TYPE_YOLO_X", 3)


@pytest.mark.parametrize(
    ("kind", "text", "words"),
    [
        (7, YOLOX, "PointPillars"),
        (3, YOLOX, "describes a yolox detector, whose type is 6"),
        (6, 'name: "a"\ntidl_3dod { }', "meta.prototxt:2: tidl_3dod is not supported"),
        (6, YOLOX.replace("YOLO_X", "YOLO_X_POSE"), "CODE_TYPE_YOLO_X_POSE is not supported"),
        (6, YOLOX.replace("top_k: 200", "eta: 0.9"), "meta.prototxt:7: eta is not supported"),
        (6, YOLOX.replace("conv1_out", "conv7"), 'no tensor or layer "conv7"'),
        (6, YOLOX.replace("num_classes: 3", "num_classes: 80"), "cannot hold 80 classes"),
        (6, YOLOX.replace('output: "b"', "in_width: 64 in_height: 64"), "an input of 64x64"),
    ],
)
def test_what_cannot_be_decoded_is_refused_by_name(tmp_path, kind, text, words):
    d.yolox(tmp_path / "net.onnx")
    assert words in refusal(*import_config(tmp_path, kind, text), cwd=tmp_path)


def infer(folder, kind, data):
    keys = f"netBinFile = net.bin\ninData = {data}\noutData = out.bin\npostProcType = {kind}\n"
    (folder / "infer.txt").write_text(keys + f"inFileFormat = {2 if data == 'list.txt' else 0}\n")
    return lamina_json("tidl", "infer", "infer.txt", cwd=folder)


def test_yolox_nano_finds_the_same_boxes_as_with_the_flag(tmp_path):
    model = shared("models/onnx/yolox-nano/yolox_nano.onnx")
    image = min(shared("data/coco/images/test").iterdir())
    text = yolo_block(
        ["1066", "1108", "1150"], [[(s, s)] for s in (8, 16, 32)], "CODE_TYPE_YOLO_X", 80
    )
    lamina(*import_config(tmp_path, 6, text, model, inDataFormat=0), cwd=tmp_path)
    report = infer(tmp_path, 2, image)
    flags = ["--detector", "yolox", "--channels", "bgr", "--resize-filter", "area"]
    flags += ["--score-threshold", 0.25, "--iou-threshold", 0.45]
    lamina("run", compile_model(model, tmp_path / "net.lam", *flags), "-i", image, "-o", tmp_path)
    expected = np.load(tmp_path / "output_0.npy")
    rows = np.fromfile(tmp_path / "out.bin", "f4").reshape(40, 6)
    assert len(report["images"][0]["detections"]) == len(expected)
    assert_same_detections(rows[: len(expected)], expected)


def test_detections_are_drawn(tmp_path):
    d.yolox(tmp_path / "net.onnx")
    cv2.imwrite(tmp_path / "a.png", picture(48, 64))
    levels = {"inDataNorm": 1, "inMean": "128 128 128", "inScale": "0.02 0.02 0.02"}
    lamina(*import_config(tmp_path, 6, YOLOX, **levels), cwd=tmp_path)
    report = infer(tmp_path, "detection", "a.png")
    assert report["pictures"] == ["out.bin_pictures/a.png"]
    assert (cv2.imread(tmp_path / report["pictures"][0]) != picture(48, 64)).any()
    assert max(each["box"][2] for each in report["images"][0]["detections"]) <= 64
    assert "4 is not supported" in refusal(
        "tidl", "infer", "infer.txt", "--postProcType", 4, cwd=tmp_path
    )


def test_a_segmenter_is_drawn_and_scored(tmp_path):
    net = Net()
    net.save(tmp_path / "net.onnx", net.add("ArgMax", net.input("x", [1, 3, 48, 64]), axis=1))
    (tmp_path / "import.txt").write_text(
        "inputNetFile = net.onnx\noutputNetFile = net.bin\nnumParamBits = 32"
    )
    lamina("tidl", "import", "import.txt", cwd=tmp_path)
    cv2.imwrite(tmp_path / "a.png", picture(48, 64))
    cv2.imwrite(tmp_path / "mask.png", picture(48, 64)[..., ::-1].argmax(2).astype("u1"))
    (tmp_path / "list.txt").write_text("a.png mask.png\n")
    report = infer(tmp_path, 3, "list.txt")
    assert report["accuracy"]["miou"] == 1 and (tmp_path / report["pictures"][0]).exists()
