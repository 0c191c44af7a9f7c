"""Loops, scans and sequences, against ONNX Runtime."""

import re
import shlex

import numpy as np
import onnx
import onnx.parser
import pytest

from support.command import compile_model, lamina, lamina_json, refusal, run_model, snr
from support.onnx_builder import run_onnxruntime

X = np.random.default_rng(0).normal(size=(4, 3)).astype(np.float32)
CONSTANTS = """<int64 zero = {0}, int64 one = {1}, int64 three = {3}, bool yes = {1},
    int64 endless = {9223372036854775807}, float[3] start = {1, 2, 3},
    float[3,3] w = {0.5, -1, 0, 0.25, 0.5, 1, -1, 0, 0.5}>"""


def save(folder, outputs, nodes):
    header = '<ir_version: 9, opset_import: ["": 17, "local": 1]>'
    text = f"{header} g (float[4,3] x) => ({outputs}) {CONSTANTS} {{ {nodes} }}"
    onnx.save(onnx.parser.parse_model(text), folder / "net.onnx")
    return folder / "net.onnx"


CELL = """row = Gather(x, i)
    mixed = MatMul(h, w)
    sum = Add(row, mixed)
    next = Tanh(sum)"""
MODELS = {
    "count from a shape": (
        "float[] last, float[] all",
        f"""shape = Shape(x)
        steps = Gather(shape, zero)
        last, all = Loop(steps, yes, start) <body = b (int64 i, bool c, float[3] h)
            => (bool more, float[3] next, float[3] out) {{
            {CELL}
            out = Neg(next)
            more = Identity(c)
        }}>""",
    ),
    "while with a counter": (
        "int64[] n, float[] last",
        f"""n, last = Loop(endless, yes, zero, start) <
            body = b (int64 k, bool c, int64 i, float[3] h)
            => (bool more, int64 j, float[3] next) {{
            {CELL}
            j = Add(i, one)
            more = Less(j, three)
        }}>""",
    ),
    "no iteration": (
        "float[] last",
        """last = Loop(zero, yes, x) <body = b (int64 i, bool c, float[4,3] h)
            => (bool more, float[4,3] next) { next = Neg(h) more = Identity(c) }>""",
    ),
    "nested, with a branch and an inner loop that starts from constants": (
        "float[] last",
        """last = Loop(three, yes, x) <body = b (int64 i, bool c, float[4,3] h)
            => (bool more, float[4,3] next) {
            inner = Loop(three, yes, start) <body = a (int64 j, bool d, float[3] s)
                => (bool again, float[3] t) {
                row = Gather(h, j)
                same = Equal(i, j)
                t = If(same) <then_branch = p () => (float[3] u) { u = Mul(s, row) },
                              else_branch = q () => (float[3] v) { v = Sub(s, row) }>
                again = Identity(d)
            }>
            next = Add(h, inner)
            more = Identity(c)
        }>""",
    ),
    "a list that a loop appends to": (
        "float[] y",
        """rows = SplitToSequence<keepdims = 0>(x)
        n = SequenceLength(rows)
        empty = SequenceEmpty()
        full = Loop(n, yes, empty) <body = b (int64 i, bool c, seq(float[3]) s)
            => (bool more, seq(float[3]) t) {
            row = SequenceAt(rows, i)
            mixed = MatMul(row, w)
            t = SequenceInsert(s, mixed)
            more = Identity(c)
        }>
        y = ConcatFromSequence<axis = 1, new_axis = 1>(full)""",
    ),
    "edits of a sequence": (
        "float[] y, float[] z, int64[] n",
        """minus = Neg(x)
        two = SequenceConstruct(x, minus)
        inserted = SequenceInsert(two, w, one)
        shorter = SequenceErase(inserted, zero)
        y = ConcatFromSequence<axis = 0>(shorter)
        z = SequenceAt(two, one)
        n = SequenceLength(inserted)""",
    ),
    "scan in both directions": (
        "float[] last, float[] a, float[] b",
        """across = Transpose(x)
        last, a, b = Scan(start, x, across) <num_scan_inputs = 2, scan_input_axes = [0, -1],
            scan_input_directions = [0, 1], scan_output_axes = [1, 0],
            scan_output_directions = [0, 1], body = s (float[3] h, float[3] p, float[3] q)
            => (float[3] next, float[3] u, float[3] v) {
            u = Mul(h, p)
            v = Sub(u, q)
            next = Tanh(v)
        }>""",
    ),
}


@pytest.mark.parametrize("case", MODELS)
def test_like_onnxruntime(tmp_path, case):
    model = save(tmp_path, *MODELS[case])
    actual = run_model(compile_model(model, tmp_path / "net.lam"), X)
    for wanted, got in zip(run_onnxruntime(model, X), actual, strict=True):
        np.testing.assert_allclose(got, wanted, rtol=1e-5, atol=1e-6, strict=True)


def test_an_unrolled_loop_is_quantized(tmp_path):
    model = save(tmp_path, *MODELS["count from a shape"])
    artifact = compile_model(model, tmp_path / "net.lam", "--precision", "int8", calib=X)
    layers = lamina_json("inspect", artifact)["layers"]
    assert [layer["precision"] for layer in layers if layer["op"] == "MatMul"] == ["int8"] * 3
    assert snr(run_onnxruntime(model, X)[1], run_model(artifact, X)[1]) > 25


def loop(body, count="three"):
    return f"""r = Relu(x)
        y = Loop({count}, yes, r) <body = b (int64 i, bool c, float[4,3] h)
            => (bool more, float[4,3] next) {{ {body} }}>"""


@pytest.mark.parametrize(
    "nodes, words",
    [
        (
            loop("next = Neg(h) top = ReduceMax<keepdims = 0>(h) more = Cast<to = 9>(top)"),
            "the data decide its condition",
        ),
        (loop("next = Neg(h) more = Identity(c)", "endless"), "limit of 50000 nodes"),
        (loop("next = local.Warp(h) more = Identity(c)"), "local::Warp"),
        ("y = SequenceConstruct(x, x)", 'output "y" is a sequence'),
        ("s = SequenceConstruct(x) y = Neg(s)", "it reads a sequence"),
        ("s = SequenceConstruct(x) y = SequenceAt(s, three)", "no member 3 among 1"),
    ],
)
def test_refusals(tmp_path, nodes, words):
    said = refusal("compile", save(tmp_path, "float[] y", nodes), "-o", tmp_path / "net.lam")
    assert words in said and "(1 problem)" in said


def test_a_refusal_says_where_to_cut(tmp_path):
    nodes = "a = Relu(x) b = Neg(a) c = local.Warp(b) y = Add(c, a) z = Abs(b)"
    line = ["compile", save(tmp_path, "float[] y, float[] z", nodes), "-o", tmp_path / "net.lam"]
    flags = shlex.split(re.search("cut the model with (.*)", refusal(*line))[1])
    assert flags == ["--output", "a", "--output", "b", "--output", "z"]
    lamina(*line, *flags)
