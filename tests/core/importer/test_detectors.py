"""Each family, in the forms that its exporters write, against NumPy."""

import numpy as np
import pytest
from flatbuffers import flexbuffers

from support import detectors as d
from support.command import compile_model, lamina, lamina_json, refusal, run_model, shared
from support.detectors import COCO_ANCHORS, Detector, assert_same_detections, sigmoid, suppress
from support.tflite_builder import Lite, run_litert

STRIDES = (8, 16, 32)


def detect(folder, net, outputs, *flags):
    """The detections, and the warnings of compiling."""
    model = net.save(folder / "net.onnx", *outputs)
    warnings = lamina("compile", model, "-o", folder / "net.lam", "--detector", *flags).stderr
    return run_model(folder / "net.lam", net.image)[0], warnings


def with_objectness(raws):
    return [sigmoid(raw[..., 4:5]) * sigmoid(raw[..., 5:]) for raw in raws]


def constant_cells(net, strides, anchors=1):
    """The x, y and stride of each row of a table."""
    grids = [(net.grid(stride), stride) for stride in strides]
    rows = [(x, y, s) for (h, w), s in grids for y in range(h) for x in range(w)]
    return np.repeat(np.float32(rows), anchors, 0)


def yolox_table(net, heads, classes, decodes=False):
    table = net.table(heads, 5 + classes)
    boxes, scores = net.part(table, 0, 4, 2), net.add("Sigmoid", net.part(table, 4, 99, 2))
    if decodes:
        grid = constant_cells(net, STRIDES)
        centres = net.add("Add", net.part(boxes, 0, 2, 2), grid[:, :2].copy())
        sizes = net.add("Exp", net.part(boxes, 2, 4, 2))
        boxes = net.add("Mul", net.add("Concat", centres, sizes, axis=2), grid[:, 2:].copy())
    if decodes == "fractions":
        boxes = net.add("Div", boxes, np.float32([net.width, net.height] * 2))
    return net.add("Concat", boxes, scores, axis=2)


def yolox(folder, classes=3):
    net = Detector()
    heads = [net.head(stride, [0.5, 0.5, 0.5, 0.5, 0] + [-1] * classes, 0.6) for stride in STRIDES]
    raws = net.raw(folder, heads, 5 + classes)
    return net, heads, list(map(d.yolox_boxes, raws, STRIDES)), with_objectness(raws)


@pytest.mark.parametrize("classes", [1, 4])
@pytest.mark.parametrize("form", ["table", "decoded", "fractions", "maps", "last", "apart"])
def test_yolox(tmp_path, form, classes):
    net, heads, boxes, scores = yolox(tmp_path, classes)
    if form == "maps":
        outputs = heads[::-1]
    elif form == "last":
        outputs = [net.last(head) for head in heads]
    elif form == "apart":
        outputs = [net.add("Sigmoid", net.part(head, 5, 99, 1)) for head in heads]
        outputs += [net.add("Sigmoid", net.part(head, 4, 5, 1)) for head in heads]
        outputs += [net.part(head, 0, 4, 1) for head in heads]
    else:
        outputs = [yolox_table(net, heads, classes, form != "table" and form)]
    found, warnings = detect(tmp_path, net, outputs, "yolox", "--score-threshold", 0.15)
    assert_same_detections(found, suppress(boxes, scores, threshold=0.15))
    assert warnings == ""


def test_the_thresholds_and_the_limit(tmp_path):
    net, heads, boxes, scores = yolox(tmp_path)
    flags = ["--score-threshold", 0, "--iou-threshold", 0.1, "--max-detections", 17]
    found, _ = detect(tmp_path, net, heads, "yolox", *flags)
    assert_same_detections(found, suppress(boxes, scores, threshold=0, overlap=0.1, most=17))
    assert detect(tmp_path, net, heads, "yolox", "--score-threshold", 1)[0].shape == (0, 6)


def anchored_yolo(folder, decode):
    net = Detector()
    heads = [net.head(stride, [0, 0, 0, 0, -0.5, -1, -1] * 3) for stride in STRIDES]
    raws = net.raw(folder, heads, 7)
    return (
        net,
        heads,
        suppress(list(map(decode, raws, STRIDES, COCO_ANCHORS)), with_objectness(raws)),
    )


def yolov5_outputs(net, heads, form):
    if form in ("maps", "squashed"):
        return [net.add("Sigmoid", head) if form == "squashed" else head for head in heads]
    split = [
        net.reshape(head, 1, 3, 7, *net.grid(s)) for head, s in zip(heads, STRIDES, strict=True)
    ]
    five_axes = [net.add("Transpose", each, perm=[0, 1, 3, 4, 2]) for each in split]
    if form == "five axes":
        return five_axes
    if form == "raw table":
        return [net.add("Concat", *(net.reshape(each, 1, -1, 7) for each in five_axes), axis=1)]
    tables = []
    for level, stride, anchors in zip(five_axes, STRIDES, COCO_ANCHORS, strict=True):
        y = net.add("Sigmoid", level)
        unit = np.float32([net.width, net.height] if form == "fractions" else [1, 1])
        grid = constant_cells(net, [stride])[:, :2].reshape(*net.grid(stride), 2) - 0.5
        doubled = net.add("Mul", net.part(y, 0, 4, 4), np.float32(2))
        centres = net.add("Mul", net.add("Add", net.part(doubled, 0, 2, 4), grid), stride / unit)
        sizes = net.add("Pow", net.part(doubled, 2, 4, 4), np.float32(2))
        sizes = net.add("Mul", sizes, np.float32(anchors).reshape(3, 1, 1, 2) / unit)
        tables.append(
            net.reshape(net.add("Concat", centres, sizes, net.part(y, 4, 7, 4), axis=4), 1, -1, 7)
        )
    return [net.add("Concat", *tables, axis=1), *(five_axes if form == "table and heads" else [])]


@pytest.mark.parametrize(
    "form", ["table", "fractions", "table and heads", "maps", "squashed", "five axes", "raw table"]
)
def test_yolov5(tmp_path, form):
    net, heads, expected = anchored_yolo(tmp_path, d.yolov5_boxes)
    family = "yolov7" if form == "maps" else "yolov5"
    found, warnings = detect(tmp_path, net, yolov5_outputs(net, heads, form), family)
    assert_same_detections(found, expected)
    is_decoded = form in ("table", "fractions", "table and heads")
    assert ('the set "yolo-coco" is assumed' in warnings) != is_decoded


@pytest.mark.parametrize("channels_last", [False, True])
def test_yolov3(tmp_path, channels_last):
    net, heads, expected = anchored_yolo(tmp_path, d.yolov3_boxes)
    outputs = [net.last(head) if channels_last else head for head in heads[::-1]]
    assert_same_detections(detect(tmp_path, net, outputs, "yolov3")[0], expected)


def distances(folder, bins, classes, strides=STRIDES, offset=0.5):
    net = Detector()
    boxes = [net.head(stride, -0.5 * np.tile(np.arange(bins), 4)) for stride in strides]
    scores = [net.head(stride, [-2.5] * classes) for stride in strides]
    raws = zip(net.raw(folder, boxes, 4 * bins), strides, strict=True)
    found = [d.distance_boxes(raw, stride, offset) for raw, stride in raws]
    return net, boxes, scores, suppress(found, list(map(sigmoid, net.raw(folder, scores, classes))))


def yolov8_table(net, boxes, scores, classes, fractions=False):
    """As Ultralytics exports it."""
    grid = constant_cells(net, STRIDES)
    bins = net.add("Softmax", net.reshape(net.table(boxes, 64), 1, -1, 4, 16), axis=3)
    sides = net.add("MatMul", bins, np.arange(16, dtype="f4"))
    before, behind = net.part(sides, 0, 2, 2), net.part(sides, 2, 4, 2)
    middle = net.add("Mul", net.add("Sub", behind, before), np.float32(0.5))
    parts = net.add("Add", middle, grid[:, :2] + 0.5), net.add("Add", before, behind)
    unit = np.float32([net.width, net.height] * 2 if fractions else 1)
    decoded = net.add("Mul", net.add("Concat", *parts, axis=2), grid[:, 2:] / unit)
    parts = decoded, net.add("Sigmoid", net.table(scores, classes))
    return net.add("Concat", *(net.add("Transpose", x, perm=[0, 2, 1]) for x in parts), axis=1)


@pytest.mark.parametrize("classes", [4, 80])
@pytest.mark.parametrize("form", ["table", "fractions", "maps", "apart", "last", "raw table"])
def test_yolov8(tmp_path, form, classes):
    net, boxes, scores, expected = distances(tmp_path, 16, classes)
    maps = [net.add("Concat", *pair, axis=1) for pair in zip(boxes, scores, strict=True)]
    outputs = {
        "table": [yolov8_table(net, boxes, scores, classes)],
        "fractions": [yolov8_table(net, boxes, scores, classes, fractions=True)],
        "maps": maps,
        "apart": scores + boxes,
        "last": [net.last(x) for x in boxes + [net.add("Sigmoid", each) for each in scores]],
        "raw table": [net.add("Transpose", net.table(maps, 64 + classes), perm=[0, 2, 1])],
    }[form]
    found, warnings = detect(tmp_path, net, outputs, "yolo11" if form == "maps" else "yolov8")
    assert_same_detections(found, expected)
    assert warnings == ""


@pytest.mark.parametrize(
    ("family", "levels", "bins", "offset", "doubt"),
    [
        ("nanodet", 4, 8, 0, "taken for NanoDet-Plus"),
        ("nanodet", 3, 11, 0.5, "taken for the first NanoDet"),
        ("nanodet-plus", 3, 8, 0, ""),
        ("picodet", 4, 5, 0.5, ""),
    ],
)
def test_nanodet_in_one_table(tmp_path, family, levels, bins, offset, doubt):
    net, boxes, scores, expected = distances(tmp_path, bins, 6, (8, 16, 32, 64)[:levels], offset)
    parts = net.add("Sigmoid", net.table(scores, 6)), net.table(boxes, 4 * bins)
    found, warnings = detect(tmp_path, net, [net.add("Concat", *parts, axis=2)], family)
    assert_same_detections(found, expected)
    assert doubt in warnings and bool(doubt) == bool(warnings)


@pytest.mark.parametrize("classes", [5, 32])
def test_picodet_with_a_pair_of_tables_for_each_level(tmp_path, classes):
    net, boxes, scores, expected = distances(tmp_path, 8, classes, (8, 16, 32, 64))
    outputs = [net.table([net.add("Sigmoid", each)], classes) for each in scores]
    outputs += [net.table([each], 32) for each in boxes]
    assert_same_detections(detect(tmp_path, net, outputs, "nanodet")[0], expected)


def wide(side, ratio):
    return side * ratio**0.5, side / ratio**0.5


def torchvision_ssdlite(level, side, grid):
    scales = [*np.linspace(0.2, 0.95, 6), 1]
    s, between = scales[level], (scales[level] * scales[level + 1]) ** 0.5
    sizes = [(s, s), (between, between), *(wide(s, r) for r in (2, 1 / 2, 3, 1 / 3))]
    return 0.5, side / grid, np.clip(sizes, 0, 1) * side


def torchvision_ssd300(level, side, _):
    s, following = [0.07, 0.15, 0.33, 0.51, 0.69, 0.87, 1.05][level : level + 2]
    ratios = (2, 1 / 2, 3, 1 / 3)[: 4 if level in (1, 2, 3) else 2]
    sizes = [(s, s), wide((s * following) ** 0.5, 1), *(wide(s, r) for r in ratios)]
    return 0.5, [8, 16, 32, 64, 100, 300][level], np.clip(sizes, 0, 1) * side


def tensorflow_ssd(level, side, grid):
    s, following = [*np.linspace(0.2, 0.95, 6), 1][level : level + 2]
    sizes = [*(wide(s, r) for r in (1, 2, 0.5, 3, 0.3333)), wide((s * following) ** 0.5, 1)]
    return 0.5, side / grid, np.array(sizes if level else [(0.1, 0.1), *sizes[1:3]]) * side


def tensorflow_fpn(level, side, _):
    stride = 8 << level
    sizes = [wide(4 * stride * 2 ** (i / 2), r) for r in (1, 2, 0.5) for i in range(2)]
    return 0.5 * (side % stride == 0), stride, sizes


def torchvision_retinanet(level, side, grid):
    sides = [int((32 << level) * 2 ** (i / 3)) for i in range(3)]
    return (
        0,
        side // grid,
        2 * np.round(np.array([wide(s, r) for r in (2, 1, 0.5) for s in sides]) / 2),
    )


def efficientdet(_, side, grid):
    sizes = [wide(4 * side / grid * 2 ** (i / 3), r) for i in range(3) for r in (1, 2, 0.5)]
    return 0.5, side / grid, sizes


HALVINGS, PYRAMID = (16, 32, 64, 128, 256, 512), (8, 16, 32, 64, 128)
PRIORS = {  # The family, the input's side and the strides.
    torchvision_ssd300: ("ssd", 300, (8, 16, 32, 64, 100, 300)),
    torchvision_ssdlite: ("ssd", 320, HALVINGS),
    tensorflow_ssd: ("ssd", 300, HALVINGS),
    tensorflow_fpn: ("ssd", 160, PYRAMID),
    torchvision_retinanet: ("retinanet", 160, PYRAMID),
    efficientdet: ("retinanet", 160, PYRAMID),
}


@pytest.mark.parametrize("form", ["tables", "maps"])
@pytest.mark.parametrize("rule", PRIORS)
def test_detectors_with_priors(tmp_path, rule, form):
    family, side, strides = PRIORS[rule]
    is_tensorflow, is_ssd = "torchvision" not in rule.__name__, family == "ssd"
    net = Detector(side, side, channels_last=is_tensorflow)
    levels = [rule(i, side, net.grid(stride)[0]) for i, stride in enumerate(strides)]
    counts = list(zip(strides, [len(sizes) for *_, sizes in levels], strict=True))
    boxes = [net.head(stride, [0] * 4 * count, 0.3) for stride, count in counts]
    scores = [net.head(stride, [2 if is_ssd else -3, -3, -3] * count) for stride, count in counts]

    found = []
    for raw, (offset, step, sizes) in zip(net.raw(tmp_path, boxes, 4), levels, strict=True):
        deltas = raw[..., [1, 0, 3, 2]] if is_tensorflow else raw
        divisors = [10, 10, 5, 5] if is_ssd else 1
        found.append(d.delta_boxes(deltas, (d.cells(raw) + offset) * step, sizes, divisors))
    activation = d.softmax if is_ssd and not is_tensorflow else sigmoid
    probabilities = [activation(x) * [not is_ssd, 1, 1] for x in net.raw(tmp_path, scores, 3)]
    outputs = [net.last(x) if is_tensorflow else x for x in scores + boxes]
    if form == "tables":
        outputs = [net.table(boxes, 4), net.table(scores, 3)]
    actual, warnings = detect(tmp_path, net, outputs, family, "--score-threshold", 0.2)
    assert_same_detections(actual, suppress(found, probabilities, each_class=True, threshold=0.2))
    assert f'the set "{rule.__name__.replace("_", "-")}" is assumed' in warnings


def test_a_quantized_tflite_ssd_keeps_its_anchors_and_its_boxes(tmp_path):
    net = Lite()
    x = net.input(net.random(1, 20, 20, 3, dtype=np.int8), (1 / 32, 0))
    rows = net.add("RESHAPE", x, [1, 300, 4], dtype=np.int8, scales=(1 / 32, 0))
    logits = net.add("REVERSE_V2", net.add("DEQUANTIZE", rows), [1])
    anchors = net.rng.uniform([0, 0, 0.2, 0.2], [1, 1, 0.6, 0.6], (300, 4)).astype(np.float32)
    options = {"max_detections": 900, "max_classes_per_detection": 1, "detections_per_class": 300}
    options |= {"num_classes": 3, "use_regular_nms": True}
    options |= {"nms_score_threshold": 0.975, "nms_iou_threshold": 1.0}
    options |= {"y_scale": 10.0, "x_scale": 8.0, "h_scale": 5.0, "w_scale": 4.0}
    inputs = net.add("DEQUANTIZE", rows), net.add("LOGISTIC", logits), anchors
    encoded, more = bytes(flexbuffers.Dumps(options)), [np.float32] * 3
    first = net.add("TFLite_Detection_PostProcess", *inputs, options=encoded, more=more)
    model = net.save(tmp_path / "ssd.tflite", *range(first, first + 4))
    boxes, classes, scores, count = run_litert(model, net.feeds)
    expected = np.c_[boxes[0][:, [1, 0, 3, 2]] * 20, scores[0], classes[0]][: int(count[0])]

    flags = ["--detector", "ssd", "--score-threshold", 0.975, "--iou-threshold", 1]
    [found] = run_model(compile_model(model, tmp_path / "ssd.lam", *flags), net.feeds)
    assert_same_detections(found, expected)
    assert "would fit --detector ssd" in refusal(
        "compile", model, "-o", tmp_path / "a", "--detector", "yolox"
    )


def test_a_caffe_ssd_finds_what_its_own_decoder_does(tmp_path):
    stem = shared("models/caffe/yufacedetectnet-v1-ssd/yufacedetectnet-open-v1")
    model = [
        stem.with_suffix(".prototxt"),
        tmp_path / "a.lam",
        "--weights",
        stem.with_suffix(".caffemodel"),
    ]
    image = (
        np.random.default_rng(0)
        .normal(0, 60, (1, 3, 30, 40))
        .repeat(8, 2)
        .repeat(8, 3)
        .astype("f4")
    )
    own = run_model(compile_model(*model), image)[0][0, 0][:5]
    flags = [
        "--detector",
        "ssd",
        "--score-threshold",
        0,
        "--iou-threshold",
        0.3,
        "--max-detections",
        5,
    ]
    [found] = run_model(compile_model(*model, *flags), image)
    assert_same_detections(found, np.c_[own[:, 3:] * [320, 240, 320, 240], own[:, 2], own[:, 1]])


@pytest.mark.parametrize("precision", ["auto", "int8", "int16"])
def test_a_quantized_detector_is_decoded_from_its_integers(tmp_path, precision):
    net, heads, _, _ = yolox(tmp_path)
    model = net.save(tmp_path / "net.onnx", yolox_table(net, heads, 3))
    samples = np.r_[net.image, net.random(7, 3, 96, 128)]
    flags = ["--precision", precision, "--target", "tda4vm"]
    [table] = run_model(
        compile_model(model, tmp_path / "plain.lam", *flags, calib=samples), net.image
    )
    levels = np.split(table[0].astype("f8"), [12 * 16, 12 * 16 + 6 * 8])
    raws = [x.reshape(*net.grid(s), 1, 8) for x, s in zip(levels, STRIDES, strict=True)]
    scores = [raw[..., 4:5] * raw[..., 5:] for raw in raws]
    expected = suppress(list(map(d.yolox_boxes, raws, STRIDES)), scores, threshold=0.15)

    flags += ["--detector", "yolox", "--score-threshold", 0.15, "--require-exact"]
    artifact = compile_model(model, tmp_path / "net.lam", *flags, calib=samples)
    [found] = run_model(artifact, net.image)
    assert_same_detections(found, expected)
    for executor in ("reference", "sim"):
        np.testing.assert_array_equal(
            run_model(artifact, net.image, "--executor", executor)[0], found
        )
    facts = lamina_json("inspect", artifact)
    assert [each["name"] for each in facts["outputs"] + facts["accuracy"]["outputs"]] == [
        "detections"
    ] * 2
    assert facts["detector"].startswith("yolox; 3 classes; strides 8, 16, 32; raw boxes")
    scans = [layer for layer in facts["layers"] if layer["op"] == "lamina::TopScores"]
    assert len(scans) == 3 and all(layer["precision"] != "f32" for layer in scans)


@pytest.mark.parametrize(
    ("family", "wrong"),
    [
        ("yolox", ["yolov5", "yolov8", "nanodet", "ssd"]),
        ("yolov5", ["yolox", "yolov8", "nanodet", "retinanet"]),
        ("yolov8", ["yolov5", "yolox", "nanodet"]),
        ("nanodet", ["yolov3", "yolox", "yolov8"]),
    ],
)
def test_the_wrong_family_is_refused_with_the_right_one(tmp_path, family, wrong):
    if family == "yolox":
        net, heads, _, _ = yolox(tmp_path, 80)
        output, shape = yolox_table(net, heads, 80), [1, 252, 85]
    elif family == "yolov5":
        net, heads, _ = anchored_yolo(tmp_path, d.yolov5_boxes)
        output, shape = yolov5_outputs(net, heads, "table")[0], [1, 756, 7]
    else:
        net, boxes, scores, _ = distances(tmp_path, 16 if family == "yolov8" else 8, 80)
        parts = net.add("Sigmoid", net.table(scores, 80)), net.table(boxes, 32)
        output, shape = net.add("Concat", *parts, axis=2), [1, 252, 112]
        if family == "yolov8":
            output, shape = yolov8_table(net, boxes, scores, 80), [1, 84, 252]
    model = net.save(tmp_path / "net.onnx", output)
    for other in wrong:
        message = refusal("compile", model, "-o", tmp_path / "a.lam", "--detector", other)
        assert (
            f'found: "{output}" {shape}' in message and "expected for an input of 128x96" in message
        )
        assert family in message.split("they would fit --detector")[1]


@pytest.mark.parametrize("classes", [1, 2])
@pytest.mark.parametrize("family", ["yolov5", "yolov8", "yolox"])
def test_a_finished_list_is_not_taken_for_heads(tmp_path, family, classes):
    """YOLOv10 and YOLO26 can end so. The 48 rows are also the cells of the stride 16."""
    net, boxes, scores, _ = distances(tmp_path, 16, classes)
    table = net.add("Transpose", yolov8_table(net, boxes, scores, classes), perm=[0, 2, 1])
    rows = net.part(table, 0, 48, 1)
    own = net.part(rows, 4, 99, 2)
    best = (
        net.add("ReduceMax", own, axes=[2]),
        net.add("Cast", net.add("ArgMax", own, axis=2), to=1),
    )
    model = net.save(
        tmp_path / "net.onnx", net.add("Concat", net.part(rows, 0, 4, 2), *best, axis=2)
    )
    line = ["compile", model, "-o", tmp_path / "net.lam", "--detector", family]
    assert "the model selects its boxes itself" in refusal(*line)


def test_masks_beside_the_scores_are_not_taken_for_classes(tmp_path):
    net, boxes, scores, expected = distances(tmp_path, 16, 3)
    masks = net.add("Transpose", net.table(boxes, 64), perm=[0, 2, 1])
    table = net.add("Concat", yolov8_table(net, boxes, scores, 3), masks, axis=1)
    line = ["compile", net.save(tmp_path / "net.onnx", table), "-o", tmp_path / "net.lam"]
    assert "give the number of classes" in refusal(*line, "--detector", "yolov8")
    (tmp_path / "heads.yaml").write_text("family: yolov8\nclasses: 3\n")
    assert_same_detections(detect(tmp_path, net, [table], tmp_path / "heads.yaml")[0], expected)


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--detector", "yolo8"], 'did you mean "yolov8"'),
        (["--detector", "missing.yaml"], "missing.yaml"),
        (["--max-detections", 5], "need --detector"),
        (["--detector", "yolox", "--score-threshold", 30], "from 0 to 1"),
        (["--detector", "yolox", "--shape", "2x3x96x128"], "one image at a time"),
        (["--detector", "yolox", "--output-type", "int16"], "always float32"),
        (["--detector", "yolox", "--argmax"], "choose one"),
    ],
)
def test_options_that_cannot_be_met(tmp_path, flags, words):
    d.yolox(tmp_path / "net.onnx")
    done = lamina(
        "compile",
        tmp_path / "net.onnx",
        "-o",
        tmp_path / "a.lam",
        *flags,
        status=2 if 30 in flags else 1,
    )
    assert words in done.stderr
