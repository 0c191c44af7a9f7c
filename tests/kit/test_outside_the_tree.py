"""What a plugin's author does with an installation and no checkout."""

import json
import re
import shlex
import shutil
import sys

import numpy as np
import pytest

from support.command import (
    SOURCE,
    compile_model,
    lamina,
    lamina_json,
    refusal,
    run_model,
    snr,
)
from support.installation import Installation, run
from support.onnx_builder import Net, run_onnxruntime

TEMPLATES = ["pointwise", "window", "weights-bias-scratch", "gather-dma", "rewrite", "plain-c"]
EXAMPLES = sorted(path.parent.name for path in SOURCE.glob("examples/*/CMakeLists.txt"))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("kit")


@pytest.fixture(scope="module")
def installed(folder):
    return Installation.make(folder)


@pytest.fixture(scope="module")
def template(installed, folder):
    """Builds a template once, as com.acme::Mine, and returns its build folder."""

    def build(name, compiler="gcc"):
        project = folder / f"my {name}"
        if not project.exists():
            installed.lamina("plugin", "new", "com.acme::Mine", "--template", name, "-o", project)
        if not (project / f"build-{compiler}").exists():
            # GoogleTest is slow to compile, and once is enough.
            installed.build(
                project, compiler=compiler, target="all" if compiler == "gcc" else "mine"
            )
        return project / f"build-{compiler}"

    return build


@pytest.fixture(scope="module")
def example(installed, folder):
    def build(name):
        project = folder / name
        if not project.exists():
            shutil.copytree(installed.root / "share/lamina/examples" / name, project)
            installed.build(project, f"-DCMAKE_PREFIX_PATH={installed.root}")
        return project / "build-gcc"

    return build


@pytest.fixture(scope="module")
def tiny(installed):
    """A target with a scratchpad of 16 KiB."""
    return installed.root / "share/lamina/examples/tutorial/tiny.yaml"


def layers_of(artifact, plugins):
    layers = lamina_json("inspect", artifact, "--plugin-path", plugins)["layers"]
    return [layer for layer in layers if layer["op"] != "lamina::Convert"]


def on_application_core(artifact, plugins):
    rows = lamina_json("simulate", artifact, "--plugin-path", plugins)["layers"]
    return [row["name"] for row in rows if row["on_application_core"]]


def run_everywhere(artifact, feeds, plugins):
    """The output, which must have the same bits on every executor."""
    reference, *others = (
        run_model(artifact, feeds, "--plugin-path", plugins, "--executor", executor)[0]
        for executor in ["reference", "host", "sim"]
    )
    for other in others:
        np.testing.assert_array_equal(other, reference)
    return reference


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
@pytest.mark.parametrize("name", TEMPLATES)
def test_template_builds_passes_and_is_found(installed, template, name, compiler):
    build = template(name, compiler)
    assert " passed " in installed.lamina("plugin", "check", build / "libmine.so")
    listed = json.loads(installed.lamina("plugin", "list", "--json", LAMINA_PLUGIN_PATH=str(build)))
    assert [listed[0][key] for key in ["domain", "op", "plugin"]] == ["com.acme", "Mine", "mine"]
    if compiler == "gcc":
        assert f"0 tests failed out of {1 if name == 'plain-c' else 2}" in run("ctest", cwd=build)


def test_the_googletest_helper_fails_with_the_finding(template):
    build = template("window")
    library = build / "libmine.so"
    sound = library.read_bytes()
    shutil.copy(template("pointwise") / "libmine.so", library)
    try:
        assert "the result is not the expected one" in run(build / "mine_test", status=1)
    finally:
        library.write_bytes(sound)


@pytest.mark.parametrize("name", ["pointwise", "plain-c"])
def test_a_pointwise_layer_is_quantized_and_fused_into_the_conv(template, tmp_path, name):
    net = Net()
    convolved = net.conv(net.input("x", [1, 4, 12, 12]), 4, 8, kernel=3, name="conv")
    y = net.add("com.acme::Mine", convolved, name="mine", threshold=0.0, amount=0.25)
    model = net.save(tmp_path / "net.onnx", y)
    x = net.random(1, 4, 12, 12)
    artifact = compile_model(model, tmp_path / "net.lam", "--plugin-path", template(name), calib=x)

    [conv] = layers_of(artifact, template(name))
    assert (conv["op"], conv["precision"], conv["fused"]) == ("Conv", "int8", ["mine"])
    net.nodes.pop()
    [real] = run_onnxruntime(net.save(tmp_path / "conv.onnx", convolved), x)
    expected = np.maximum(real, 0) if name == "pointwise" else real - np.clip(real, -0.25, 0.25)
    assert snr(expected, run_everywhere(artifact, x, template(name))) > 28


@pytest.mark.parametrize("name", ["window", "weights-bias-scratch", "gather-dma"])
def test_template_is_tiled_into_16_kib(template, tiny, tmp_path, name):
    net = Net()
    if name == "gather-dma":
        x, table = net.rng.integers(0, 500, (90, 3)), net.random(500, 70)
        y = net.add("com.acme::Mine", table, net.input("x", x.shape, np.int64))
        expected = table[x].sum(axis=1)
    elif name == "window":
        x = net.random(1, 2, 90, 70)
        y = net.add("com.acme::Mine", net.input("x", x.shape))
        padded = np.pad(x, [(0, 0), (0, 0), (1, 1), (1, 1)])
        expected = np.lib.stride_tricks.sliding_window_view(padded, (3, 3), (2, 3)).mean((4, 5))
    else:
        x, weight, bias = net.random(1, 4, 150, 150) + 1, net.random(4, 4), net.random(4)
        y = net.add("com.acme::Mine", net.input("x", x.shape), weight, bias)
        expected = x + (weight @ x.mean(axis=(0, 2, 3)) + bias)[:, None, None]
    plugins = template(name)
    flags = ["--plugin-path", plugins, "--target", tiny]
    calib = x if name == "weights-bias-scratch" else ()
    artifact = compile_model(
        net.save(tmp_path / "n.onnx", y), tmp_path / "n.lam", *flags, calib=calib
    )
    assert on_application_core(artifact, plugins) == []
    assert snr(expected, run_everywhere(artifact, x, plugins)) > (30 if len(calib) else 100)


def test_the_refusals_command_starts_a_layer_that_takes_the_nodes(installed, tmp_path):
    net = Net()
    x = net.conv(net.input("x", ["N", 3, 8, 8]), 3, 4, kernel=1)
    awkward = {"class": 2, "a-b": [0.5, 1.0], "A_B": 'q"\\\n*/??/é', "modes": ["a", "b"]}
    weights = [net.random(4, 4), net.random(4), np.array([3, -1])]
    x = net.add("org.x::Warp3D", x, *weights, "", **awkward)
    y = net.add("org.x::Warp3D", x, *weights, **awkward, gain=2.0)
    net.save(tmp_path / "my net.onnx", y)

    message = refusal("compile", "my net.onnx", "-o", "net.lam", cwd=tmp_path)
    command = shlex.split(re.search("start one with: (.*)", message)[1])
    installed.lamina(*command[1:], cwd=tmp_path)
    build = installed.build(tmp_path / command[-1], target="warp3_d")
    source = (tmp_path / command[-1] / "warp3_d.cpp").read_text()
    assert "f32[1,4,8,8], const f32[4,4] in " in source and "i64[2] = {3,-1}" in source
    assert "roles.activation(0).weight(1).bias(2)" in source

    lamina("plugin", "check", build / "libwarp3_d.so")
    checked = lamina_json(
        "plugin", "check", build / "libwarp3_d.so", "--model", tmp_path / "my net.onnx"
    )
    assert checked["nodes"] == 2
    compile_model(tmp_path / "my net.onnx", tmp_path / "net.lam", "--plugin-path", build)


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


def test_the_c_application_reads_pitched_frames_and_integers(example, tmp_path):
    net = Net()
    y = net.add("GlobalMaxPool", net.conv(net.input("x", [1, 3, 6, 5]), 3, 7, kernel=3))
    model = net.save(tmp_path / "net.onnx", y)
    rows = net.rng.integers(0, 256, (3, 6, 24), np.uint8)
    frames = rows[:, :, :15].reshape(3, 6, 5, 3)
    rows.tofile(tmp_path / "frames.rgb")
    artifact = compile_model(model, tmp_path / "net.lam", "--input-format", "rgb", calib=frames)

    printed = run(example("camera") / "camera", artifact, tmp_path / "frames.rgb", 24)
    found = np.array(re.findall(r"index (\d+), integer (\S+), value (\S+)", printed), float)
    integers = run_model(artifact, frames, "--raw")[0].reshape(3, 7)
    values = run_model(artifact, frames)[0].reshape(3, 7)
    np.testing.assert_allclose(found.T, [integers.argmax(1), integers.max(1), values.max(1)], 1e-6)
