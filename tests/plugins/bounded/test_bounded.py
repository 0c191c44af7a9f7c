"""Tails of detectors, whose sizes the data decide, against ONNX Runtime."""

import numpy as np
import onnx
import onnx.parser
import pytest

from support.command import compile_model, lamina, refusal, run_model, tensor_flags
from support.onnx_builder import run_onnxruntime

CONSTANTS = """<int64 zero = {0}, int64 one = {1}, int64[1] at0 = {0}, int64[1] at1 = {1},
    int64[1] at2 = {2}, int64[1] last = {-1}, int64[1] five = {5}, int64[1] four = {4},
    int64[2] both = {0, 1}, int64[1] all = {9223372036854775807}, float half = {0.5},
    float high = {0.8}, float[1] overlap = {0.4}>"""
# Two selections of different sizes, and the first once more from a NonZero of its own.
PICKS = """good = Greater(s, half)
    where = NonZero(good)
    rows = Transpose(where)
    scores = GatherND(s, rows)
    boxes = Compress<axis = 0>(b, good)
    sure = Greater(s, high)
    best = Compress(s, sure)
    shape = Shape(boxes)
    n = Gather(shape, zero)
    count = Unsqueeze(n, at0)"""
TAILS = {
    "picks": "p = Identity(where) q = Identity(boxes) r = Size(boxes)",
    "top k of what there is": """limits = Concat<axis = 0>(five, count)
        k = ReduceMin(limits)
        p, q = TopK(scores, k)
        r = Gather(boxes, q)""",
    "joins": """p = Concat<axis = 0>(scores, s, best)
        column = Unsqueeze(scores, at1)
        q = Concat<axis = 1>(boxes, column)
        r = Mul(boxes, column)""",
    "new shapes": """width = Slice(shape, at1, at2)
        halves = Div(width, at2)
        wanted = Concat<axis = 0>(count, halves, halves)
        p = Reshape(boxes, wanted)
        q = Reshape(boxes, last)
        r = Flatten<axis = 0>(boxes)""",
    "fills": """p = ConstantOfShape<value = int64[1] {7}>(shape)
        q = Range(one, n, one)
        r = Expand(half, count)""",
    "slices": """p = Slice(boxes, at1, last)
        q = Slice(s, at0, count)
        ends = Concat<axis = 0>(count, at2)
        r = Slice(b, both, ends)""",
    "reductions": """p = ReduceSum(boxes, at0)
        q = ReduceProd<keepdims = 0>(scores)
        matrix = Slice(b, at0, four)
        r = MatMul(boxes, matrix)""",
    "a second selection": """narrow = Less(scores, high)
        p = NonZero(narrow)
        q = Compress<axis = 0>(boxes, narrow)
        r = Shape<end = 1>(q)""",
    "the difference of two counts": """others = Shape(best)
        difference = Sub(count, others)
        pair = Concat<axis = 0>(difference, five)
        p = Gather(pair, zero)
        q = ConstantOfShape(difference)
        r, places = TopK(s, difference)""",
    "indices that are valid only where selected": """inverse = Reciprocal(scores)
        places = Cast<to = 7>(inverse)
        column = Unsqueeze(places, at1)
        p = Gather(b, places)
        q = GatherElements(s, places)
        r = GatherND(b, column)""",
    "guarded suppression, as in torchvision": """size = Size(boxes)
        is_empty = Equal(size, zero)
        p = If(is_empty) <
            then_branch = t () => (int64[] none) { none = Constant<value = int64[0] {}>() },
            else_branch = e () => (int64[] kept) {
                top = ReduceMax<keepdims = 0>(boxes)
                scaled = Div(boxes, top)
                batch = Unsqueeze(scaled, at0)
                classes = Unsqueeze(scores, both)
                found = NonMaxSuppression(batch, classes, all, overlap)
                third = Gather<axis = 1>(found, at2)
                kept = Squeeze(third, at1)
            }>
        first = Slice(p, at0, four)
        q = Gather(boxes, first)
        r = Shape(first)""",
}


def save(folder, tail):
    header = '<ir_version: 9, opset_import: ["": 17]> g (float[20,4] b, float[20] s)'
    text = f"{header} => (float[] p, float[] q, float[] r) {CONSTANTS} {{ {PICKS} {tail} }}"
    model = onnx.parser.parse_model(text)
    for output in model.graph.output:
        output.ClearField("type")
    onnx.save(model, folder / "net.onnx")
    return folder / "net.onnx"


def frames():
    """With some boxes, none, one and all."""
    rng = np.random.default_rng(0)
    corners, scores = rng.random((20, 2), np.float32), rng.random(20, np.float32)
    for s in [scores, scores / 2, np.float32(np.arange(20) == 7), scores / 2 + 0.501]:
        yield {"b": np.hstack([corners, corners + 0.5]), "s": s}


@pytest.mark.parametrize("case", TAILS)
def test_like_onnxruntime(tmp_path, case):
    model = save(tmp_path, TAILS[case])
    artifact = compile_model(model, tmp_path / "net.lam", "--target", "tda4vm")
    for feeds, executor in zip(frames(), ["host", "host", "sim", "reference"], strict=True):
        actual = run_model(artifact, feeds, "--executor", executor)
        for wanted, got in zip(run_onnxruntime(model, feeds), actual, strict=True):
            np.testing.assert_allclose(got, wanted, rtol=1e-5, strict=True)


def test_the_end_and_the_mean_are_those_of_the_real_entries(tmp_path):
    tail = "p = Gather(boxes, last) q = ReduceMean<axes = [0]>(boxes) r = ArgMin(scores)"
    model, feeds = save(tmp_path, tail), next(frames())
    actual = run_model(compile_model(model, tmp_path / "net.lam"), feeds)
    for wanted, got in zip(run_onnxruntime(model, feeds), actual, strict=True):
        np.testing.assert_allclose(got, wanted, rtol=1e-5, strict=True)


@pytest.mark.parametrize("curve, is_warned", [("Neg", False), ("Log", True)])
def test_calibration_warns_only_of_the_model_s_own_infinities(tmp_path, curve, is_warned):
    tail = f"k = Min(count, five) p, q = TopK(scores, k) r = {curve}(s)"
    feeds = list(frames())  # One has scores of zero.
    joined = {name: np.stack([each[name] for each in feeds]) for name in "bs"}
    calib = tensor_flags("--calib", joined, tmp_path)
    said = lamina("compile", save(tmp_path, tail), *calib, "-o", tmp_path / "net.lam").stderr
    assert ("infinity" in said, 'tensor "r" holds' in said) == (is_warned, is_warned)


def test_operands_of_different_sizes_fail_the_run(tmp_path):
    model = save(tmp_path, "p = Add(scores, best) q = Neg(s) r = Neg(b)")
    artifact = compile_model(model, tmp_path / "net.lam")
    inputs = tensor_flags("-i", next(frames()), tmp_path)
    assert "must be of one size" in lamina("run", artifact, *inputs, status=1).stderr


@pytest.mark.parametrize(
    "nodes",
    [
        "p = Softmax(scores)",
        "p = Hardmax(scores)",
        "p = EyeLike(boxes)",
        "parts = SplitToSequence(boxes) p = SequenceLength(parts)",
        "column = Unsqueeze(scores, at1) p = Add(column, best)",
        "across = Transpose(boxes) p = Reshape(across, last)",
    ],
)
def test_what_would_see_the_padding_is_refused(tmp_path, nodes):
    model = save(tmp_path, nodes + " q = Neg(s) r = Neg(b)")
    said = refusal("compile", model, "-o", tmp_path / "net.lam")
    assert "the data decide the size" in said and "--output" in said
