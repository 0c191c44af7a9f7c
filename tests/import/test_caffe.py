"""Caffe's layers against OpenCV or arithmetic, its dialects, and its bad files."""

import numpy as np
import pytest

from support.caffe_builder import caffemodel, run_opencv
from support.command import compile_model, lamina_json, refusal, run_model, snr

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


def ssd(detection):
    def head(name, channels):
        return (
            conv(f"num_output: {channels} kernel_size: 1 bias_term: false", tops=name)
            + layer("Permute", "permute_param { order: [0, 2, 3, 1] }", name, f"{name}_last")
            + layer("Flatten", "", f"{name}_last", f"{name}_flat")
        )

    boxes = """prior_box_param { min_size: 2 max_size: 4 aspect_ratio: 2 flip: true clip: true
                                 variance: [0.1, 0.1, 0.2, 0.2] }"""
    return (
        INPUT
        + head("offsets", 16)
        + head("scores", 12)
        + layer("PriorBox", boxes, "offsets x", "priors")
        + layer(
            "DetectionOutput",
            f"detection_output_param {{ num_classes: 3 share_location: true {detection} }}",
            "offsets_flat scores_flat priors",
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
