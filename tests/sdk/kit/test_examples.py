"""The examples, built with an installation and no checkout."""

import json
import runpy
import shutil
import subprocess
import sys

import numpy as np
import pytest

from support.command import (
    SOURCE,
    compile_model,
    lamina,
    lamina_json,
    run_model,
    snr,
)
from support.frames import frame_of, planes_of
from support.installation import layers_of, on_application_core, run, run_everywhere
from support.onnx_builder import Net, run_onnxruntime

EXAMPLES = sorted(path.parent.name for path in SOURCE.glob("examples/*/CMakeLists.txt"))
EXAMPLES.remove("firmware")  # It needs a cross compiler: see tests/firmware.


@pytest.fixture(scope="module")
def example(installed, folder):
    def build(name):
        project = folder / name
        if not project.exists():
            shutil.copytree(installed.root / "share/lamina/examples" / name, project)
            installed.build(project, f"-DCMAKE_PREFIX_PATH={installed.root}")
        return project / "build-gcc"

    return build


@pytest.mark.parametrize("name", EXAMPLES)
def test_example_builds_and_its_plugins_pass(installed, example, name):
    build = example(name)
    libraries = list(build.glob("*.so"))
    assert libraries or any(
        path.is_file() and path.stat().st_mode & 0o100 for path in build.iterdir()
    )
    for library in libraries:
        installed.lamina("plugin", "check", library)


def test_each_step_of_the_tutorial_gains_what_it_says(example, tiny, tmp_path):
    build = example("tutorial")
    run(sys.executable, build.parent / "make_model.py", cwd=tmp_path)
    model, x, y = tmp_path / "net.onnx", np.load(tmp_path / "x.npy"), np.load(tmp_path / "y.npy")
    seen = []
    for step in range(1, 5):
        library = build / f"libstep{step}.so"
        files = ["-i", tmp_path / "x.npy", "--expect", tmp_path / "y.npy"]
        lamina("plugin", "check", library, "--model", model, *files, "--trials", 1)
        flags = ["--plugin-path", library, "--calib", tmp_path / "samples.npy"]
        large = compile_model(model, tmp_path / "large.lam", *flags, "--target", "am62a")
        small = compile_model(model, tmp_path / "small.lam", *flags, "--target", tiny)
        [frn] = [layer for layer in layers_of(small, library) if layer["name"] == "frn"]
        fits = ["frn" not in on_application_core(artifact, library) for artifact in (large, small)]
        seen.append((frn["precision"], *fits))
    assert seen == [
        ("f32", False, False),
        ("int8", False, False),
        ("int8", True, False),
        ("int8", True, True),
    ]
    assert frn["fused"] == ["relu"]
    assert snr(y, run_everywhere(small, x, library)) > 30

    np.save(tmp_path / "y.npy", y * 1.01)
    failed = lamina("plugin", "check", library, "--model", model, *files, "--trials", 1, status=1)
    assert "not the expected one" in failed.stdout


@pytest.mark.parametrize("precision", ["f32", "int8"])
def test_the_users_conv_takes_some_nodes_and_absorbs_builtin_layers(example, tmp_path, precision):
    net = Net()
    x = net.conv(net.input("x", [1, 3, 10, 10]), 3, 8, kernel=3, name="wide")
    x = net.add("Conv", x, net.random(6, 8, 1, 1), name="point")
    statistics = [net.random(6), net.random(6), net.random(6), net.random(6) ** 2 + 0.5]
    y = net.add("Relu", net.add("BatchNormalization", x, *statistics, name="norm"), name="relu")
    model, feed = net.save(tmp_path / "net.onnx", y), net.random(1, 3, 10, 10)
    plugins = example("custom-conv")
    flags = ["--plugin-path", plugins, "--precision", precision]
    artifact = compile_model(
        model, tmp_path / "n.lam", *flags, calib=feed if precision == "int8" else ()
    )

    assert [(x["plugin"], x["precision"], x["fused"]) for x in layers_of(artifact, plugins)] == [
        ("lamina.conv", precision, []),
        ("custom_conv", precision, ["norm", "relu"]),
    ]
    [actual] = run_model(artifact, feed, "--plugin-path", plugins)
    assert snr(run_onnxruntime(model, feed)[0], actual) > (100 if precision == "f32" else 28)
    convs = [
        x for x in lamina_json("plugin", "list", "--plugin-path", plugins) if x["op"] == "Conv"
    ]
    assert convs[0]["shadows"] == ["lamina.conv"] and convs[1]["shadowed_by"] == ["custom_conv"]


@pytest.mark.parametrize("precision, least_snr", [("f32", 120), ("int8", 25), ("int16", 65)])
def test_the_loop_that_is_written_once_serves_every_precision(
    example, tmp_path, precision, least_snr
):
    net = Net()
    shape = [2, 7, 150]
    y = net.add("com.example::SwiGLU", net.input("a", shape), net.input("b", shape))
    model = net.save(tmp_path / "net.onnx", y)
    a, b = 2 * net.random(*shape), net.random(*shape)
    feeds, plugins = {"a": a, "b": b}, example("swiglu")
    flags = ["--plugin-path", plugins, "--precision", precision, "--effort", "fast"]
    artifact = compile_model(
        model, tmp_path / "n.lam", *flags, calib=() if precision == "f32" else feeds
    )
    assert [layer["precision"] for layer in layers_of(artifact, plugins)] == [precision]
    expected = a / (1 + np.exp(-a.astype(np.float64))) * b
    assert snr(expected, run_everywhere(artifact, feeds, plugins)) > least_snr


def check_in_32_kib(build, tiny, folder, names, layer):
    """Returns the layer's row of `simulate` on its real input, and its precision."""
    run(sys.executable, *build.parent.glob("make_*_model.py"), cwd=folder)
    files = [f"{name}={folder / name}.npy" for name in names]
    feeds = {name: np.load(folder / f"{name}.npy") for name in names}
    model, artifact, target = folder / "net.onnx", folder / "net.lam", folder / "small.yaml"
    target.write_text(tiny.read_text().replace("16KiB", "32KiB") + "application_core: none\n")
    path = ["--plugin-path", build]

    compile_model(model, artifact, *path, "--target", target)
    assert snr(np.load(folder / "y.npy"), run_everywhere(artifact, feeds, build)) > 110

    compile_model(model, artifact, *path, "--target", target, calib=feeds)
    [described] = layers_of(artifact, build)
    y = run_everywhere(artifact, feeds, build)
    np.testing.assert_array_equal(run_model(artifact, feeds, *path, "--threads", 5)[0], y)
    quality = snr(np.load(folder / "y.npy"), y)
    rows = lamina_json("simulate", artifact, *path, "-i", *files)["layers"]
    [row] = [row for row in rows if row["name"] == layer]
    print(f"{described['precision']}, {quality:.1f} dB: {row}")
    assert described["precision"] != "f32" and quality > 30
    return row, described["precision"]


def test_bev_pooling_moves_its_operands_about_once(example, tiny, tmp_path):
    build = example("bev-pooling")
    row, precision = check_in_32_kib(build, tiny, tmp_path, ["features", "cells"], "pool")
    operand_bytes = (5632 + 4096) * 64 * {"int8": 1, "int16": 2}[precision] + 5632 * 4
    assert row["ddr_bytes"] < 1.5 * operand_bytes


def test_deformable_attention_hides_its_transfers(example, tiny, tmp_path):
    names = ["values", "locations", "weights"]
    row, _ = check_in_32_kib(example("deformable-attention"), tiny, tmp_path, names, "attention")
    assert row["compute_cycles"] > 0.6 * row["cycles"]


def partial_conv(x, weights, bias, mask, stride):
    """The definition, in float64, with half a window of padding."""

    def windows(image):
        size = weights.shape[2:]
        padded = np.pad(image.astype(np.float64), [(0, 0), (0, 0), *[(n // 2,) * 2 for n in size]])
        views = np.lib.stride_tricks.sliding_window_view(padded, size, (2, 3))
        return views[:, :, ::stride, ::stride]

    sums = np.einsum("nchwij,mcij->nmhw", windows(x * mask), weights, optimize=True)
    counts = windows(mask).sum((4, 5))
    assert counts.min() == 0
    y = sums * weights[0, 0].size / np.maximum(counts, 1) + bias[:, None, None]
    return np.where(counts > 0, y, 0)


# The last case has one filter and one window of more than 32 KiB together, so it must be sliced.
@pytest.mark.parametrize(
    "shape, filters, kernel, stride, after",
    [
        ((2, 3, 70, 57), 60, 5, 2, "Relu"),
        ((1, 24, 30, 33), 70, 3, 1, "LeakyRelu"),
        ((1, 24, 50, 61), 24, 3, 1, "Add"),
        ((1, 2048, 7, 6), 5, 3, 1, "Relu"),
    ],
)
@pytest.mark.parametrize("precision, least_snr", [("f32", 100), ("int8", 24), ("int16", 55)])
def test_the_partial_convolution_is_right_and_exact_in_32_kib(
    example, tiny, tmp_path, shape, filters, kernel, stride, after, precision, least_snr
):
    net = Net()
    x, mask = net.random(*shape), (net.random(shape[0], 1, *shape[2:]) > -0.5).astype(np.float32)
    mask[:, :, :4, :4] = 0
    weights = net.random(filters, shape[1], kernel, kernel) / (kernel * shape[1] ** 0.5)
    bias = net.random(filters)
    operands = [net.input("x", shape), weights, bias, net.input("mask", mask.shape)]
    window = {"strides": [stride] * 2, "pads": [kernel // 2] * 4}
    y = net.add("com.example::PartialConv", *operands, **window)
    y = net.add(after, y, *(["x"] if after == "Add" else []), name="after")
    # A last layer keeps the result inside the network, where everything can be fused.
    last = np.eye(filters, dtype=np.float32)[:, :, None, None]
    model = net.save(tmp_path / "net.onnx", net.add("Conv", y, last))
    real = partial_conv(x, weights, bias, mask, stride)
    slope = 0.01 if after == "LeakyRelu" else 0
    expected = real + x if after == "Add" else np.maximum(real, slope * real)

    target = tmp_path / "small.yaml"
    target.write_text(tiny.read_text().replace("16KiB", "32KiB"))
    feeds, plugins = {"x": x, "mask": mask}, example("partial-conv")
    flags = ["--plugin-path", plugins, "--precision", precision, "--target", target]
    artifact = compile_model(
        model, tmp_path / "n.lam", *flags, calib=() if precision == "f32" else feeds
    )
    [layer] = [x for x in layers_of(artifact, plugins) if x["plugin"] == "partial_conv"]
    assert layer["precision"] == precision
    assert layer["fused"] == ["after"] or (after == "LeakyRelu" and precision != "int8")
    assert on_application_core(artifact, plugins) == []
    if precision != "f32":
        assert snr(expected, run_everywhere(artifact, feeds, plugins)) > least_snr
        return
    for executor in ["reference", "host", "sim"]:
        [actual] = run_model(artifact, feeds, "--plugin-path", plugins, "--executor", executor)
        assert snr(expected, actual) > least_snr


@pytest.mark.parametrize(
    "flags, width, least_snr", [([], 1, 30), (["--precision", "int16"], 2, 60)]
)
def test_the_conv_gru_has_integer_weights_and_is_exact_in_32_kib(
    example, tiny, tmp_path, flags, width, least_snr
):
    plugins = example("conv-gru")
    run(sys.executable, plugins.parent / "reference.py", cwd=tmp_path)
    xs, hs, x, h, y = (np.load(tmp_path / f"{name}.npy") for name in ["xs", "hs", "x", "h", "y"])
    target = tmp_path / "small.yaml"
    target.write_text(tiny.read_text().replace("16KiB", "32KiB"))
    flags = [*flags, "--plugin-path", plugins, "--target", target]
    artifact = compile_model(tmp_path / "net.onnx", tmp_path / "n.lam", *flags, calib=[xs, hs])
    [layer] = layers_of(artifact, plugins)
    weights, biases = 3 * 32 * (16 + 32) * 9, 6 * 32
    assert layer["exact"] and layer["weight_bytes"] == width * (weights + 4 * biases)
    assert on_application_core(artifact, plugins) == []
    assert snr(y, run_everywhere(artifact, [x, h], plugins)) > least_snr


def test_the_conv_gru_keeps_its_own_state_where_the_model_leaves_it_out(example, tmp_path):
    plugins = example("conv-gru")
    conv_gru = runpy.run_path(plugins.parent / "reference.py")["conv_gru"]
    net = Net()
    shapes = [shape for depth in [3, 8] * 3 for shape in [(8, depth, 3, 3), (8,)]]
    parameters = [net.random(*shape, deviation=0.15) for shape in shapes]
    y = net.add("com.example::ConvGRU", net.input("x", [1, 3, 9, 7]), "", *parameters)
    model, frames = net.save(tmp_path / "net.onnx", y), net.random(48, 3, 9, 7)
    states = [np.zeros((1, 8, 9, 7), np.float32)]
    for frame in frames[32:]:
        states.append(conv_gru(frame[None], states[-1], parameters))
    flags = ["--plugin-path", plugins]
    artifact = compile_model(model, tmp_path / "n.lam", *flags, calib=frames[:32])
    assert [layer["precision"] for layer in layers_of(artifact, plugins)] == ["int8"]
    assert snr(np.concatenate(states[1:]), run_everywhere(artifact, frames[32:], plugins)) > 30
    np.save(tmp_path / "x.npy", frames[32:33])
    np.save(tmp_path / "y.npy", states[1])
    files = ["--model", model, "-i", "x.npy", "--expect", "y.npy", "--trials", 1]
    lamina("plugin", "check", plugins / "libconv_gru.so", *files, cwd=tmp_path)


# A detector's rows in its own 32x32 pixels. A frame of 150x90 becomes 32x19, below 6 of padding.
BOXES = [[0, 2, 16, 15.5, 0.9, 3], [16, 15.5, 32, 25, 0.75, 1], [4, 27, 9, 31, 0.5, 0]]
BOXES_IN_FRAME = [[0, 0, 75, 45], [75, 45, 150, 90], [18.75, 90, 42.19, 90]]


def camera_models(folder, kind):
    """A detector that always finds BOXES, and a classifier that names the strongest colour."""
    flags = ["--input-format", kind, "--frame-size", "150x90"]
    net = Net()
    mean = net.add("ReduceMean", net.input("x", [1, 3, 32, 32]), keepdims=0)
    model = net.save(folder / "a.onnx", net.add("Min", np.float32(BOXES), net.add("Exp", mean)))
    detector = compile_model(model, folder / "detector.lam", *flags, "--resize", "letterbox")
    net = Net()
    model = net.save(folder / "b.onnx", net.add("GlobalAveragePool", net.input("x", [1, 3, 8, 8])))
    if kind == "i420":  # As a model that came quantized has it.
        flags += ["--output-type", "int8", "--output-scale", "1", "--output-zero-point=-128"]
    return detector, compile_model(model, folder / "classifier.lam", *flags)


@pytest.mark.parametrize(("kind", "alignment"), [("nv12", 1), ("i420", 4), ("bgr", 64)])
def test_the_c_application_detects_and_classifies(example, tmp_path, kind, alignment):
    stream, colours = b"", [(0, 2), (1, 0), (2, 1)]
    for first, second in colours:
        rgb = np.full((90, 150, 3), 30, np.uint8)
        rgb[:45, :75, first] = rgb[45:, 75:, second] = 220
        for plane in planes_of(frame_of(rgb, kind), kind):
            rows = plane.reshape(len(plane), -1)
            stream += np.pad(rows, [(0, 0), (0, -rows.shape[1] % alignment)]).tobytes()
    (tmp_path / "frames").write_bytes(stream)
    program = [example("camera") / "camera", "--align", str(alignment)]
    models = camera_models(tmp_path, kind)

    printed = run(*program, tmp_path / "frames", *models)
    found = [json.loads(line) for line in printed.splitlines()]
    assert [row["frame"] for row in found] == [0, 0, 0, 1, 1, 1, 2, 2, 2]
    np.testing.assert_allclose([row["box"] for row in found], BOXES_IN_FRAME * 3, atol=0.06)
    assert [[row["score"], row["class"]] for row in found] == [box[4:] for box in BOXES] * 3
    assert [row.get("label") for row in found] == [c for pair in colours for c in (*pair, None)]

    piped = subprocess.run([*program, "-", *models], input=stream + b"1234", capture_output=True)
    assert (piped.returncode, piped.stdout.decode()) == (1, printed)
    assert b"frame 3 ends after 4 of" in piped.stderr


def test_the_example_passes_save_work_and_keep_the_result(example, tmp_path):
    net = Net()
    x = net.input("x", [1, 8, 6, 6])
    left, right, mix = (net.random(n, c, 1, 1, deviation=0.3) for n, c in [(4, 8), (6, 8), (5, 6)])
    a = net.add("Relu", net.add("Conv", x, left, name="left"), name="left relu")
    b = net.add("Relu", net.add("Conv", x, right, name="right"), name="right relu")
    large = net.add("Resize", b, "", np.float32([1, 1, 2, 2]), name="up")
    model = net.save(tmp_path / "net.onnx", a, net.add("Conv", large, mix, name="mix"))

    def conv(weights, values):
        return np.einsum("oi,nihw->nohw", weights[:, :, 0, 0], values)

    samples = net.random(8, 8, 6, 6)
    first = samples[:1]
    enlarged = np.maximum(conv(right, first), 0).repeat(2, axis=2).repeat(2, axis=3)
    expected = [np.maximum(conv(left, first), 0), conv(mix, enlarged)]
    flags = ["--plugin-path", example("graph-passes"), "--precision"]
    for precision, least_db in [("f32", 100), ("int8", 30)]:
        both = compile_model(model, tmp_path / "both.lam", *flags, precision, calib=samples)
        outputs = run_model(both, first)  # The artifact needs no plugin.
        assert min(map(snr, expected, outputs)) > least_db
        convs = {c["name"]: c for c in lamina_json("inspect", both)["layers"] if c["op"] == "Conv"}
        assert sorted(conv["macs"] for conv in convs.values()) == [36 * 6 * 5, 36 * 8 * 10]

    without = [*flags, "int8", "--disable-pass", "upsample-last"]
    merged = compile_model(model, tmp_path / "merged.lam", *without, calib=samples)
    assert max(c["macs"] for c in lamina_json("inspect", merged)["layers"]) == 144 * 6 * 5
    assert all(map(np.array_equal, outputs, run_model(merged, first)))
