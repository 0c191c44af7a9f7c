"""Caffe's layers against OpenCV or arithmetic, its dialects, and its bad files."""

import cv2
import numpy as np
import pytest

from support.caffe_builder import caffemodel, run_opencv
from support.command import compile_model, lamina, lamina_json, refusal, run_model, snr

RNG = np.random.default_rng(0)


def random(*shape):
    return RNG.normal(0, 1, shape).astype(np.float32)


X = random(2, 4, 7, 10)
INPUT = 'input: "x" input_shape { dim: 2 dim: 4 dim: 7 dim: 10 }\n'
BATCH = ["--shape", "x=2x4x7x10"]


def layer(kind, parameters="", bottoms="x", tops="y", name=None):
    links = [f'bottom: "{b}"' for b in bottoms.split()] + [f'top: "{t}"' for t in tops.split()]
    name = name or tops.split()[0]
    return f'layer {{ name: "{name}" type: "{kind}" {" ".join(links)} {parameters} }}\n'


def write(folder, prototxt, weights=None, form="current"):
    (folder / "net.prototxt").write_bytes(prototxt.encode())
    (folder / "net.caffemodel").write_bytes(caffemodel(weights or {"none": []}, form))
    return folder / "net.prototxt", folder / "net.caffemodel"


def build(files, *flags):
    return compile_model(files[0], files[0].with_suffix(".lam"), "--weights", files[1], *flags)


def conv(parameters, kind="Convolution", **links):
    return layer(kind, f"convolution_param {{ {parameters} }}", **links)


def pooling(parameters, **links):
    return layer("Pooling", f"pooling_param {{ {parameters} }}", **links)


TANH = layer("TanH", tops="t")

# The layers, and the blobs of "y".
LIKE_OPENCV = {
    "convolution": (
        conv(
            "num_output: 6 kernel_h: 3 kernel_w: 2 pad_h: 2 pad_w: 0 stride: 2 group: 2 dilation: 2"
        ),
        [random(6, 2, 3, 2), random(6)],
    ),
    "deconvolution": (
        conv("num_output: 6 kernel_size: 4 stride: 2 pad: 1 group: 2", "Deconvolution"),
        [random(4, 3, 4, 4), random(6)],
    ),
    "inner product": (
        layer("InnerProduct", "inner_product_param { num_output: 5 axis: 2 bias_term: false }"),
        [random(5, 70)],
    ),
    "batch norm": (
        layer("BatchNorm", "batch_norm_param { eps: 1e-3 }"),
        [random(4), random(4) ** 2, np.float32([7])],
    ),
    "scale": (layer("Scale", "scale_param { bias_term: true }"), [random(4), random(4)]),
    "prelu": (layer("PReLU"), [random(4)]),
    "normalize": (
        layer("Normalize", "norm_param { across_spatial: false channel_shared: false }"),
        [random(4)],
    ),
    "max pool rounds up": (pooling("pool: MAX kernel_size: 3 stride: 2"), []),
    "average counts padding": (pooling("pool: AVE kernel_size: 3 stride: 2 pad: 1"), []),
    "no window in padding": (pooling("pool: AVE kernel_size: 2 stride: 2 pad: 1"), []),
    "pool rounds down": (pooling("kernel_size: 3 stride: 2 ceil_mode: false"), []),
    "a last window beyond the input": (
        pooling("kernel_size: 1 stride_h: 2 stride_w: 2", tops="p") + layer("ReLU", "", "p"),
        [],
    ),
    "global pool": (pooling("pool: 1 global_pooling: true"), []),
    "lrn": (layer("LRN", "lrn_param { local_size: 3 alpha: .5 beta: 0.6f }"), []),
    "lrn within": (
        layer("LRN", "lrn_param { local_size: 3 alpha: 2 norm_region: WITHIN_CHANNEL }"),
        [],
    ),
    "mvn": (layer("MVN", "mvn_param { across_channels: true }"), []),
    "leaky": (layer("ReLU", "relu_param { negative_slope: 0.1 }"), []),
    "power": (layer("Power", "power_param { power: 2 scale: 3 shift: -1 }"), []),
    "exp": (layer("Exp", "exp_param { base: 2 scale: 0.5 shift: 1 }"), []),
    "unary": (layer("BNLL", tops="a") + layer("ELU", "", "a", "b") + layer("AbsVal", "", "b"), []),
    "softmax": (layer("Softmax"), []),
    "sum": (TANH + layer("Eltwise", "eltwise_param { coeff: [2, -1, 0.5] }", "x t x"), []),
    "product": (TANH + layer("Eltwise", "eltwise_param { operation: PROD }", "x t"), []),
    "maximum": (TANH + layer("Eltwise", "eltwise_param { operation: MAX }", "x t"), []),
    "slice and concat": (
        layer("Slice", "slice_param { axis: 3 slice_point: 3 slice_point: 4 }", tops="a b c")
        + layer("Concat", "concat_param { axis: -1 }", "c a b"),
        [],
    ),
    "crop": (
        pooling("kernel_size: 4", tops="p")
        + layer("Crop", "crop_param { axis: 2 offset: 1 offset: 3 }", "x p"),
        [],
    ),
    "flatten": (layer("Flatten", "flatten_param { axis: 1 end_axis: -2 }"), []),
    "reshape": (layer("Reshape", "reshape_param { shape { dim: 0 dim: -1 dim: 5 } }"), []),
    "shuffle": (layer("ShuffleChannel", "shuffle_channel_param { group: 2 }"), []),
    "interp": (layer("Interp", "interp_param { height: 9 width: 23 }"), []),
}


@pytest.mark.parametrize("case", LIKE_OPENCV)
def test_like_opencv(tmp_path, case):
    layers, blobs = LIKE_OPENCV[case]
    files = write(tmp_path, INPUT + layers, {"y": blobs})
    (y,) = run_model(build(files, *BATCH), X)
    assert snr(run_opencv(*files, X, ["y"])[0], y) > 90


MEAN, VARIANCE, GAIN, OFFSET = (
    random(4, 1, 1),
    random(4, 1, 1) ** 2,
    random(4, 1, 1),
    random(4, 1, 1),
)
NORMALIZED = (X - MEAN) / np.sqrt(VARIANCE + 1e-4) * GAIN + OFFSET
JACINTO = layer("BatchNorm", "batch_norm_param { eps: 0.0001 scale_bias: true }")
FLAT = X.reshape(2, 1, -1, 1)

# The layers, the blobs of "y", and its values.
BY_ARITHMETIC = {
    "jacinto": (JACINTO, [MEAN, VARIANCE, np.float32([5]), GAIN, OFFSET], NORMALIZED),
    "jacinto 0.15": (JACINTO, [GAIN, OFFSET, MEAN, VARIANCE, np.float32([5])], NORMALIZED),
    "jacinto without scale and bias": (
        layer("BatchNorm", "batch_norm_param { eps: 0.0001 use_global_stats: false }"),
        [MEAN, VARIANCE, np.float32([0])],
        (NORMALIZED - OFFSET) / GAIN,
    ),
    "jacinto never divides": (
        layer("BatchNorm", "batch_norm_param { eps: 0.0001 scale_bias: false }"),
        [MEAN, VARIANCE, np.float32([999])],
        (NORMALIZED - OFFSET) / GAIN,
    ),
    "jacinto never reads torch_pooling": (
        pooling("kernel_h: 1 kernel_w: 9 stride_w: 9 stride_h: 1 torch_pooling: true"),
        [],
        np.stack([X[..., :9].max(3), X[..., 9]], 3),
    ),
    "normalize small values": (
        layer("Power", "power_param { scale: 1e-6 }", tops="small")
        + layer("Normalize", "norm_param { across_spatial: false }", "small"),
        [np.float32([1])],
        1e-6 * X / np.sqrt(1e-12 * (X**2).sum(1, keepdims=True) + 1e-10),
    ),
    "stages": (
        'state { stage: "deploy" }'
        + layer("AbsVal", 'include { stage: "deploy" }')
        + layer("TanH", 'include { not_stage: "deploy" }', "y", "y", "tanh"),
        [],
        np.abs(X),
    ),
    "bias": (layer("Bias", "bias_param { axis: 2 num_axes: -1 }"), [X[0, 0]], X + X[0, 0]),
    "scale by a bottom": (
        layer("Reduction", "reduction_param { operation: MEAN axis: 2 coeff: 2 }", tops="m")
        + layer("Scale", "scale_param { axis: 0 }", "x m"),
        [],
        2 * X * X.mean((2, 3), keepdims=True),
    ),
    "transposed weights": (
        layer(
            "InnerProduct",
            "inner_product_param { num_output: 3 axis: -1 transpose: true bias_term: false }",
        ),
        [X[0, 0, :3].T],
        X @ X[0, 0, :3].T,
    ),
    "normalize whole": (
        layer("Normalize", "norm_param { eps: 50 }"),
        [np.float32([3])],
        3 * X / np.sqrt((X**2).sum((1, 2, 3), keepdims=True) + 50),
    ),
    "argmax": (layer("ArgMax", "argmax_param { axis: 1 }"), [], X.argmax(1, keepdims=True)),
    "top two": (
        layer("ArgMax", "argmax_param { top_k: 2 out_max_val: true }"),
        [],
        np.concatenate([np.argsort(-FLAT, 2), -np.sort(-FLAT, 2)], 1)[:, :, :2],
    ),
    "upsample": (layer("Upsample", "upsample_param { scale: 3 }"), [], X.repeat(3, 2).repeat(3, 3)),
    "tile": (layer("Tile", "tile_param { axis: 2 tiles: 2 }"), [], np.tile(X, (2, 1))),
    "permute": (layer("Permute", "permute_param { order: [0, 3] }"), [], X.transpose(0, 3, 1, 2)),
    "threshold": (layer("Threshold", "threshold_param { threshold: 0.5 }"), [], X > 0.5),
    "log": (layer("Log", "log_param { base: 10 shift: 9 }"), [], np.log10(X + 9)),
    "swish": (layer("Swish", "swish_param { beta: 2 }"), [], X / (1 + np.exp(-2 * X))),
    "split and dropout": (
        layer("Split", tops="a b") + layer("Dropout", "", "a", "d") + layer("Eltwise", "", "d b"),
        [],
        2 * X,
    ),
}


@pytest.mark.parametrize("case", BY_ARITHMETIC)
def test_by_arithmetic(tmp_path, case):
    layers, blobs, expected = BY_ARITHMETIC[case]
    (y,) = run_model(build(write(tmp_path, INPUT + layers, {"y": blobs}), *BATCH), X)
    assert y.dtype == np.float32
    assert snr(expected, y) > 90


def test_both_orders_of_a_batch_norm_of_one_channel(tmp_path):
    mean, variance, gain, offset, unused = np.float32([[1], [4], [3], [5], [0]])
    for field, blobs in [
        ("scale_bias: true", [mean, variance, unused, gain, offset]),
        ("", [gain, offset, mean, variance, unused]),
    ]:
        norm = layer("BatchNorm", f"batch_norm_param {{ {field} }}")
        files = write(tmp_path, 'input: "x" input_shape { dim: [1, 1, 1, 1] }' + norm, {"y": blobs})
        (y,) = run_model(build(files), np.float32([[[[9]]]]))
        assert y.item() == pytest.approx((9 - 1) / 2 * 3 + 5, rel=1e-5)


def priors_of(folder, fields):
    priors = layer("PriorBox", f"prior_box_param {{ {fields} variance: 0.1 clip: false }}", "x x")
    files = write(folder, INPUT + priors + layer("ReLU", tops="z"))
    return files, run_model(build(files, *BATCH), X)[0]


@pytest.mark.parametrize(
    "fields",
    [
        "min_size: 2.5 aspect_ratio: 2 offset_h: 0.2 offset_w: 0.9",
        "width: [2, 3.5] height: [4, 1] offset_h: [0, 0.5] offset_w: [0.25, 1] step_h: 2 step_w: 3",
    ],
)
def test_opencvs_fields_of_prior_boxes(tmp_path, fields):
    files, y = priors_of(tmp_path, fields)
    np.testing.assert_allclose(y, run_opencv(*files, X, ["y"])[0], atol=1e-5, strict=True)


def test_caffe_cuts_the_fractions_off_a_priors_sizes(tmp_path):
    _, y = priors_of(tmp_path, "min_size: 2.9 max_size: 8.9")
    pixels = y[0, 0, :8].reshape(2, 4) * [10, 7, 10, 7]
    np.testing.assert_allclose(pixels, [[-0.5, -0.5, 1.5, 1.5], [-1.5, -1.5, 2.5, 2.5]], atol=1e-5)


def test_priors_in_pixels_end_on_their_last_pixel(tmp_path):
    _, y = priors_of(tmp_path, "min_size: 3 step: 4 normalized_bbox: false")
    assert y[0, 0, :8].tolist() == [0.5, 0.5, 2.5, 2.5, 4.5, 0.5, 6.5, 2.5]


def ssd(detection, bottoms=""):
    def head(name, channels):
        return (
            conv(f"num_output: {channels} kernel_size: 1 bias_term: false", tops=name)
            + layer("Permute", "permute_param { order: [0, 2, 3, 1] }", name, f"{name}_last")
            + layer("Flatten", "", f"{name}_last", f"{name}_flat")
        )

    boxes = """prior_box_param { min_size: 2 max_size: 4 aspect_ratio: 2 flip: true clip: true
                                 variance: [0.1, 0.1, 0.2, 0.2] }"""
    pixels = 9 if "normalized_bbox" in detection else 1
    return (
        INPUT
        + head("offsets", 16)
        + head("scores", 12)
        + layer("PriorBox", boxes, "offsets x", "fractions")
        + layer("Power", f"power_param {{ scale: {pixels} }}", "fractions", "priors")
        + layer(
            "DetectionOutput",
            f"detection_output_param {{ num_classes: 3 share_location: true {detection} }}",
            f"offsets_flat scores_flat priors {bottoms}",
        )
    )


@pytest.mark.parametrize("code", ["CENTER_SIZE", "CORNER"])
@pytest.mark.parametrize("least_score", [0.1, 4, 100])
def test_detections(tmp_path, code, least_score):
    rng = np.random.default_rng(1)
    weights = {
        "offsets": [rng.normal(0, 0.2, (16, 4, 1, 1))],
        "scores": [rng.normal(0, 1, (12, 4, 1, 1))],
    }
    detection = f"""code_type: {code} confidence_threshold: {least_score} keep_top_k: 30
                    background_label_id: 0 nms_param {{ nms_threshold: 0.3 top_k: 60 }}"""
    files = write(tmp_path, ssd(detection), weights)
    (y,) = run_model(build(files, *BATCH), X)
    rows = run_opencv(*files, X, ["y"])[0][0, 0]
    rows = rows[rows[:, 2] > 0]
    assert (len(rows) > 0) == (least_score < 100)
    order = np.lexsort((-rows[:, 2], rows[:, 1], rows[:, 0]))
    np.testing.assert_allclose(y[0, 0], rows[order], atol=1e-5)


@pytest.mark.parametrize(
    ("fields", "bottoms"),
    [
        ("code_type: CENTER_SIZE clip: true", ""),
        ("code_type: CORNER clip: true", ""),
        ("code_type: CENTER_SIZE normalized_bbox: false", ""),
        ("code_type: CORNER normalized_bbox: false", ""),
        ("code_type: CENTER_SIZE normalized_bbox: false clip: true", "x"),
    ],
)
def test_opencvs_fields_of_detections(tmp_path, fields, bottoms):
    rng = np.random.default_rng(2)
    weights = {
        "offsets": [rng.normal(0, 0.5, (16, 4, 1, 1))],
        "scores": [rng.normal(0, 1, (12, 4, 1, 1))],
    }
    detection = f"""{fields} confidence_threshold: 0.1 keep_top_k: 90 background_label_id: 0
                    nms_param {{ nms_threshold: 0.3 }}"""
    files = write(tmp_path, ssd(detection, bottoms), weights)
    (y,) = run_model(build(files), X[:1])
    rows = run_opencv(*files, X[:1], ["y"])[0][0, 0]
    rows = rows[rows[:, 2] > 0]
    rows = rows[np.lexsort((-rows[:, 2], rows[:, 1]))]
    np.testing.assert_allclose(y[0, 0], rows, rtol=1e-4, atol=1e-4)


def seen_by_net(folder, source, *flags):
    """The 8 x 8 pixels of a picture, as OpenCV reads them, and what a net gets of it."""
    pixels = np.random.default_rng(3).integers(0, 256, (8, 8, 3), np.uint8)
    cv2.imwrite(str(folder / "a.png"), pixels)
    artifact = build(write(folder, source + layer("Dropout")), *flags)
    lamina("run", artifact, "-i", folder / "a.png", "-o", folder / "out")
    return np.float32(pixels).transpose(2, 0, 1), np.load(folder / "out" / "output_0.npy")[0]


def data_layer(blocks):
    return layer("ImageData", blocks, "", "x label")


MEANS = np.float32([104, 117, 123]).reshape(3, 1, 1)
TRANSFORMING = data_layer("transform_param { crop_size: 8 mean_value: [104, 117, 123] scale: 0.5 }")
MEAN_FILE = data_layer('transform_param { crop_size: 8 force_color: true mean_file: "a.bin" }')
DEPLOYED = 'input: "x" input_shape { dim: [1, 3, 8, 8] }'

# What feeds the net, the flags, and what becomes of blue, green and red.
IMAGES = {
    "bgr": (DEPLOYED, [], lambda bgr: bgr),
    "rgb if asked for": (DEPLOYED, ["--channels", "rgb"], lambda bgr: bgr[::-1]),
    "transform_param": (TRANSFORMING, [], lambda bgr: (bgr - MEANS) / 2),
    "a flag comes first": (TRANSFORMING, ["--mean", "1"], lambda bgr: (bgr - 1) / 2),
    "a camera": (TRANSFORMING, ["--input-format", "rgb"], lambda bgr: (bgr - MEANS) / 2),
    "a mean for a mean_file": (MEAN_FILE, ["--mean", "9"], lambda bgr: bgr - 9),
    "old fields": (
        data_layer(
            "image_data_param { new_height: 8 new_width: 8 crop_size: 4 scale: 2 is_color: true }"
        ),
        [],
        lambda bgr: bgr[:, 2:6, 2:6] * 2,
    ),
}


@pytest.mark.parametrize("case", IMAGES)
def test_images_are_prepared_as_caffe_does(tmp_path, case):
    source, flags, prepare = IMAGES[case]
    pixels, seen = seen_by_net(tmp_path, source, *flags)
    np.testing.assert_allclose(seen, prepare(pixels), atol=1e-3)


def test_a_tidl_config_alone_says_how_frames_are_prepared(tmp_path):
    write(tmp_path, TRANSFORMING + layer("ReLU"))
    keys = "modelType=0 inputNetFile=net.prototxt inputParamsFile=net.caffemodel numParamBits=32"
    frame = np.random.default_rng(4).integers(0, 256, (1, 3, 8, 8), np.uint8)
    frame.tofile(tmp_path / "a.bin")
    lines = [*keys.split(), "outputNetFile=net.bin", "inData=a.bin", "inFileFormat=1"]
    (tmp_path / "import.txt").write_text("\n".join(lines))
    lamina("tidl", "import", "import.txt", cwd=tmp_path)
    np.testing.assert_array_equal(run_model(tmp_path / "net.bin", frame)[0], frame)


def test_a_mean_file_bars_images_but_not_tensors(tmp_path):
    files, x = write(tmp_path, MEAN_FILE + layer("ReLU")), 50 * random(1, 3, 8, 8)
    np.testing.assert_array_equal(run_model(build(files), x)[0], np.maximum(x, 0))
    artifact = compile_model(files[0], tmp_path / "int8.lam", calib=x)
    cv2.imwrite(str(tmp_path / "a.png"), np.zeros((8, 8, 3), np.uint8))
    assert "mean_file" in refusal("run", artifact, "-i", tmp_path / "a.png")


WEIGHTS = {"fc": [np.float32(np.float16(random(3, 280))), np.float32([1, 2, 3])]}
LOGITS = X.reshape(2, -1) @ WEIGHTS["fc"][0].T + WEIGHTS["fc"][1]
FC = layer("InnerProduct", "inner_product_param { num_output: 3 }", tops="fc")


@pytest.mark.parametrize("form", ["v1", "double", "raw16"])
def test_version_1_as_saved_on_windows(tmp_path, form):
    prototxt = """\ufeff# A comment { with "braces"
        name: 'old' input: "x" input_dim: 2 input_dim: 4 input_dim: 7 input_dim: 10

        layers: { name: "f" "\\143"; type: INNER_PRODUCT, bottom: "x" top: "fc" blobs_lr: 1
                  inner_product_param < num_output: 0x3 > }  # In octal, 143 is c.
        layers { name: "relu" type: RELU bottom: "fc" top: "fc" }""".replace("\n", "\r\n")
    (y,) = run_model(build(write(tmp_path, prototxt, WEIGHTS, form)), X)
    assert snr(np.maximum(LOGITS, 0), y) > 90


def test_training_file(tmp_path):
    def data(phase):
        shape = "memory_data_param { batch_size: 64 channels: 4 height: 7 width: 10 }"
        return layer("MemoryData", f"include {{ phase: {phase} }} {shape}", "", "x label")

    prototxt = (
        data("TRAIN")
        + data("TEST")
        + FC
        + layer("TanH", "exclude { phase: TEST }", "fc", "fc", "only training")
        + layer("TanH", 'include { stage: "other" }', "fc", "fc", "other stage")
        + layer("ReLU", "", "fc", "fc", "relu")
        + layer("Flatten", "", "label", "flat")
        + layer("Accuracy", "include { phase: TEST }", "fc label", "accuracy")
        + layer("SoftmaxWithLoss", "", "fc label", "loss")
    )
    artifact = build(write(tmp_path, prototxt, WEIGHTS))
    report = lamina_json("inspect", artifact)
    assert [(x["name"], x["shape"]) for x in report["inputs"]] == [("x", [1, 4, 7, 10])]
    assert [y["name"] for y in report["outputs"]] == ["fc"]
    assert snr(np.maximum(LOGITS, 0), run_model(artifact, X)[0]) > 90


def test_dummy_data_and_deeplabs_word_for_dilation(tmp_path):
    data = layer("DummyData", "dummy_data_param { shape { dim: [1, 1, 3, 3] } }", "", "x")
    corners = conv("num_output: 1 kernel_size: 2 hole: 2 bias_term: false")
    files = write(tmp_path, data + corners, {"y": [np.ones((1, 1, 2, 2))]})
    (y,) = run_model(build(files), np.arange(9, dtype=np.float32).reshape(1, 1, 3, 3))
    assert y.tolist() == [[[[0 + 2 + 6 + 8]]]]


def test_in_place_layers_keep_their_values_apart(tmp_path):
    files = write(tmp_path, INPUT + FC + layer("ReLU", "", "fc", "fc", "relu"), WEIGHTS)
    before, after = run_model(build(files, "--output", "fc:fc", "--output", "fc"), X)
    assert snr(LOGITS, before) > 90
    np.testing.assert_array_equal(after, np.maximum(before, 0))


def test_random_weights_are_seeded_and_keep_the_signal(tmp_path):
    block = conv("num_output: 4 kernel_size: 3 pad: 1", tops="x") + layer("ReLU", tops="x")
    prototxt, _ = write(tmp_path, INPUT + 4 * block + FC)
    assert "--random-weights" in refusal("compile", prototxt, "-o", tmp_path / "net.lam")
    a, b = (compile_model(prototxt, tmp_path / name, "--random-weights") for name in "ab")
    assert a.read_bytes() == b.read_bytes()
    assert 0.1 < run_model(a, X)[0].std() < 10


BAD_NETS = {
    "net.prototxt:2:28: expected the value of": INPUT + 'layer { name: "a" bottom:  }',
    'truncated: "layer" of line 2 is never closed': INPUT + FC[:-3],
    "expected the closing quote": INPUT + 'layer { name: "a\n" }',
    "nested deeper than": "a {" * 100_000,
    "describes a solver": 'net: "train.prototxt" base_lr: 0.1',
    'line 2: layer "y": its bottom "ghost" is dangling': INPUT + layer("ReLU", "", "ghost"),
    "negative dimension": INPUT.replace("dim: 4", "dim: -4") + FC,
    "larger than the limit": INPUT.replace("dim: 4", "dim: 4000000000000") + FC,
    "stride is 0": INPUT + pooling("kernel_size: 2 stride: 0"),
    'line 2: layer "y": pooling_param has no field "stide": did you mean "stride"?': (
        INPUT + pooling("kernel_size: 2 stide: 2 engine: CAFFE")
    ),
    'it has the field "count_padding", which may change its result': (
        INPUT + pooling("pool: AVE kernel_size: 2 count_padding: false engine: CAFFE")
    ),
    "where Caffe's average is 0 / 0": INPUT + pooling("pool: AVE kernel_size: 1 stride: 2"),
    "its phase is TRAIN": INPUT + layer("Dropout", "phase: TRAIN"),
    'pool is "STOCHASTIC"': INPUT + pooling("pool: STOCHASTIC kernel_size: 2"),
    "(caffe::Warp, opset 1): no plugin provides it": INPUT + layer("Warp"),
    '"fc/blob0" is [3, 280], but a bottom of [1, 5, 7, 10] calls for [3, 350]': (
        INPUT.replace("dim: 4", "dim: 5") + FC
    ),
    "has no weights for a layer of that name": INPUT + conv("num_output: 1 kernel_size: 1"),
}


@pytest.mark.parametrize("cause", BAD_NETS)
def test_bad_net(tmp_path, cause):
    prototxt, weights = write(tmp_path, BAD_NETS[cause], WEIGHTS)
    assert cause in refusal("compile", prototxt, "--weights", weights, "-o", tmp_path / "net.lam")


BAD_WEIGHTS = {
    "net.caffemodel is empty": b"",
    "net.caffemodel is truncated": caffemodel(WEIGHTS)[:-5],
    "net.caffemodel is a Git LFS pointer": b"version https://git-lfs.github.com/spec/v1\n",
    "net.caffemodel is text": FC.encode(),
    'layer "fc": blob 0 has too few values': caffemodel(WEIGHTS).replace(
        b"\x03\x98\x02", b"\x04\x98\x02", 1
    ),
    "2 blob(s) of weights": caffemodel({"fc": WEIGHTS["fc"][:1]}),
}


@pytest.mark.parametrize("cause", BAD_WEIGHTS)
def test_bad_weights(tmp_path, cause):
    prototxt, weights = write(tmp_path, INPUT + FC)
    weights.write_bytes(BAD_WEIGHTS[cause])
    assert cause in refusal("compile", prototxt, "--weights", weights, "-o", tmp_path / "net.lam")


def test_axpy_scales_each_channel_and_adds(tmp_path):
    means = pooling("pool: AVE global_pooling: true", tops="a")
    files = write(tmp_path, INPUT + means + TANH + layer("Axpy", bottoms="a x t"))
    [y] = run_model(build(files, *BATCH), X)
    np.testing.assert_allclose(y, X.mean((2, 3), keepdims=True) * X + np.tanh(X), atol=1e-5)
