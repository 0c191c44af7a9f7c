"""What `plugin new` writes, built with an installation and no checkout."""

import json
import re
import shlex
import shutil

import numpy as np
import onnx
import pytest

from support.command import (
    compile_model,
    lamina,
    lamina_json,
    refusal,
    snr,
)
from support.installation import layers_of, on_application_core, run, run_everywhere
from support.onnx_builder import Net, run_onnxruntime

TEMPLATES = [
    "pointwise",
    "window",
    "two-activations",
    "sequential",
    "convolution",
    "weights-bias-scratch",
    "gather-dma",
    "rewrite",
    "plain-c",
]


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


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
@pytest.mark.parametrize("name", TEMPLATES)
def test_template_builds_passes_and_is_found(installed, template, name, compiler):
    build = template(name, compiler)
    assert " passed " in installed.lamina("plugin", "check", build / "libmine.so")
    listed = json.loads(installed.lamina("plugin", "list", "--json", LAMINA_PLUGIN_PATH=str(build)))
    assert [listed[0][key] for key in ["domain", "op", "plugin"]] == ["com.acme", "Mine", "mine"]
    if compiler == "gcc":
        assert f"0 tests failed out of {1 if name == 'plain-c' else 2}" in run("ctest", cwd=build)


def test_the_template_of_a_pass_builds_passes_and_is_listed(template):
    build = template("pass")
    assert "0 tests failed out of 2" in run("ctest", cwd=build)
    listed = lamina_json("compile", "--list-passes", "--plugin-path", build)
    assert [row["name"] for row in listed if row["plugin"]] == ["mine"]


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


@pytest.mark.parametrize("name", ["two-activations", "sequential"])
def test_a_template_of_two_inputs_is_exact_and_sliced_into_16_kib(template, tiny, tmp_path, name):
    net = Net()
    shape = [1, 9000, 2, 3] if name == "two-activations" else [1, 2, 9000]
    a, b = net.random(*shape), 3 * net.random(*shape) + 1
    if name == "two-activations":
        expected = (a * b).mean(axis=1, keepdims=True)
    else:
        expected, keep = np.zeros(shape), 1 / (1 + np.exp(-b))
        for t in range(shape[2]):
            expected[..., t] = keep[..., t] * expected[..., t - 1] + (1 - keep[..., t]) * a[..., t]
    y = net.add("com.acme::Mine", net.input("a", shape), net.input("b", shape))
    plugins, feeds = template(name), {"a": a, "b": b}
    flags = ["--plugin-path", plugins, "--target", tiny, "--precision", "int8", "--require-exact"]
    artifact = compile_model(
        net.save(tmp_path / "n.onnx", y), tmp_path / "n.lam", *flags, calib=feeds
    )
    assert on_application_core(artifact, plugins) == []
    assert snr(expected, run_everywhere(artifact, feeds, plugins)) > 25


@pytest.mark.parametrize("precision, least_snr", [("int8", 25), ("int16", 55)])
def test_the_convolution_absorbs_a_relu_and_is_sliced_into_16_kib(
    template, tiny, tmp_path, precision, least_snr
):
    net = Net()
    feeds = {"x": net.random(1, 1024, 5, 6), "gate": net.random(1, 1, 5, 6)}
    weights = net.random(9, 1024, 3, 3, deviation=0.01)
    operands = [net.input("x", [1, 1024, 5, 6]), weights, net.random(9)]
    convolved = net.add("Conv", *operands, pads=[1] * 4)
    [sums] = run_onnxruntime(net.save(tmp_path / "conv.onnx", convolved), feeds["x"])
    net.nodes.pop()
    y = net.add("com.acme::Mine", *operands, net.input("gate", [1, 1, 5, 6]), pads=[1] * 4)
    model = net.save(tmp_path / "n.onnx", net.add("Relu", y, name="relu"))
    plugins = template("convolution")
    flags = ["--plugin-path", plugins, "--target", tiny, "--precision", precision]
    artifact = compile_model(model, tmp_path / "n.lam", *flags, calib=feeds)

    [layer] = layers_of(artifact, plugins)
    assert (layer["precision"], layer["fused"]) == (precision, ["relu"])
    assert on_application_core(artifact, plugins) == []
    expected = np.maximum(sums * feeds["gate"], 0)
    assert snr(expected, run_everywhere(artifact, feeds, plugins)) > least_snr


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
    build = installed.build(tmp_path / command[-1], target="warp3d")
    source = (tmp_path / command[-1] / "warp3d.cpp").read_text()
    assert "f32[1,4,8,8], const f32[4,4] in " in source and "i64[2] = {3,-1}" in source
    assert "roles.activation(0).weight(1).bias(2)" in source

    lamina("plugin", "check", build / "libwarp3d.so")
    checked = lamina_json(
        "plugin", "check", build / "libwarp3d.so", "--model", tmp_path / "my net.onnx"
    )
    assert checked["nodes"] == 2
    compile_model(tmp_path / "my net.onnx", tmp_path / "net.lam", "--plugin-path", build)


def test_a_new_layer_gives_the_shapes_that_the_model_declares(installed, tmp_path):
    def tensor(name, shape, dtype=onnx.TensorProto.FLOAT):
        return onnx.helper.make_tensor_value_info(name, dtype, shape)

    nodes = [
        onnx.helper.make_node("Volume", ["a", "b"], ["fine"], domain="org.x", shifts=9),
        onnx.helper.make_node(
            "Volume", ["fine", "fine"], ["coarse", "n"], domain="org.x", shifts=5
        ),
    ]
    graph = onnx.helper.make_graph(
        nodes,
        "net",
        [tensor("a", ["N", 3, 16, 24]), tensor("b", ["N", 3, 16, 24])],
        [tensor("coarse", ["N", 5, 4, 6]), tensor("n", [7], onnx.TensorProto.INT64)],
        value_info=[tensor("fine", ["N", 9, 8, 12])],
    )
    opsets = [onnx.helper.make_opsetid("", 17), onnx.helper.make_opsetid("org.x", 1)]
    model = tmp_path / "net.onnx"
    onnx.save(onnx.helper.make_model(graph, opset_imports=opsets), model)

    installed.lamina("plugin", "new", "Volume", "--from", model, "-o", tmp_path / "volume")
    source = (tmp_path / "volume" / "volume.cpp").read_text()
    assert '"f32[1,3,16,24], f32[1,3,16,24] in -0.5..3; shifts=9"' in source
    assert "guessed" not in source
    build = installed.build(tmp_path / "volume", target="volume")
    lamina("plugin", "check", build / "libvolume.so")
    artifact = compile_model(model, tmp_path / "net.lam", "--plugin-path", build)
    outputs = lamina_json("inspect", artifact, "--plugin-path", build)["outputs"]
    assert [output["shape"] for output in outputs] == [[1, 5, 4, 6], [7]]
