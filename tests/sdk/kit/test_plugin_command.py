"""`lamina plugin`, where nothing needs to be built."""

import json
import shlex

import numpy as np
import pytest

from support.caffe_builder import caffemodel
from support.command import BUILD, lamina, lamina_json, refusal, shared
from support.onnx_builder import Net

BROKEN = BUILD / "test-plugins" / "libbroken_plugin.so"
SOUND = BUILD / "test-plugins" / "libsound_plugin.so"


def new(folder, *arguments):
    """The text of the layer that `plugin new` writes."""
    made = lamina_json("plugin", "new", *arguments, "-o", folder / "made")
    return (folder / "made" / f"{made['library'][3:-3]}.cpp").read_text()


def test_a_finding_is_replayed_by_its_own_command():
    arguments = ["plugin", "check", BROKEN, "--layer", "NarrowWindow", "--seed", 41, "--json"]
    [finding] = json.loads(lamina(*arguments, "--node", "f32[33] in 0..1", status=1).stdout)[
        "findings"
    ]
    assert (finding["layer"], finding["hook"]) == ("test::NarrowWindow", "dataflow")
    shown = lamina(*shlex.split(finding["replay"])[1:], status=1).stdout
    assert all(finding[key] in shown for key in ["problem", "fix", "circumstances", "replay"])


def test_a_models_nodes_are_checked_where_they_stand(tmp_path):
    net = Net()
    y = net.add("test::FalseInPlace", net.add("Relu", net.input("x", ["n"])), name="third")
    model = net.save(tmp_path / "net.onnx", y)
    shown = lamina(
        "plugin", "check", BROKEN, "--model", model, "--shape", "x=50", "--trials", 12, status=1
    ).stdout
    assert "traits hook: the layer is not in-place" in shown and 'node "third"' in shown
    assert (
        "no plugin provides it"
        in lamina("plugin", "check", SOUND, "--model", model, status=1).stdout
    )


def test_a_model_without_the_layer_does_not_pass(tmp_path):
    net = Net()
    model = net.save(tmp_path / "net.onnx", net.add("Relu", net.input("x", [3])))
    assert (
        "nothing was checked" in lamina("plugin", "check", SOUND, "--model", model, status=1).stdout
    )


def test_compile_does_not_call_a_kernel_exact_that_calls_libm(tmp_path):
    def arguments(op):
        net = Net()
        model = net.save(tmp_path / "net.onnx", net.add(op, net.input("x", [4, 5]), name="layer"))
        plugins = ["--plugin-path", BROKEN, "--plugin-path", SOUND]
        return ["compile", model, "-o", tmp_path / "net.lam", *plugins]

    assert "calls cbrt()" in lamina(*arguments("test::CallsLibmByPointer")).stderr
    layers = lamina_json("inspect", tmp_path / "net.lam", "--plugin-path", BROKEN)["layers"]
    assert [layer["exact"] for layer in layers if layer["name"] == "layer"] == [False]
    for op in ["test::CallsLibmByPointer", "test::PreparesWithLibm", "test::Revised"]:
        assert "is not bit-exact" in lamina(*arguments(op), "--require-exact", status=1).stderr


def test_a_file_that_is_no_plugin_fails(tmp_path):
    (tmp_path / "notes.so").write_text("text")
    assert (
        "not a shared library" in lamina("plugin", "check", tmp_path / "notes.so", status=1).stdout
    )
    assert "No such file" in lamina("plugin", "check", tmp_path / "absent.so", status=1).stdout


@pytest.mark.parametrize(
    "arguments, words",
    [
        (["check", SOUND, "-i", "x.npy"], "needs --model"),
        (["check", SOUND, "--trials", "0"], "--trials"),
        (["new", "Warp"], "--from MODEL or --template T"),
        (["new", "Warp", "--template", "windows"], 'did you mean "window"'),
        (["new", "com.acme::", "--template", "window"], "NAME must be an operator"),
    ],
)
def test_wrong_usage(tmp_path, arguments, words):
    assert words in lamina("plugin", *arguments, status=2, cwd=tmp_path).stderr
    assert list(tmp_path.iterdir()) == []


def test_new_overwrites_nothing(tmp_path):
    (tmp_path / "warp.cpp").write_text("a day's work")
    assert "already has warp.cpp" in refusal(
        "plugin", "new", "Warp", "--template", "window", "-o", tmp_path
    )
    assert [path.read_text() for path in tmp_path.iterdir()] == ["a day's work"]


def test_a_name_stays_text(tmp_path):
    made = lamina_json(
        "plugin", "new", '../3 "my_layer"\n', "--template", "pointwise", cwd=tmp_path
    )
    assert made["folder"] == "op_3_my_layer"
    source = (tmp_path / "op_3_my_layer" / "op_3_my_layer.cpp").read_text()
    assert r'"../3 \"my_layer\"\012"' in source and "struct Op3MyLayer " in source


def test_new_names_the_operators_that_a_model_lacks(tmp_path):
    net = Net()
    y = net.add("a::Warp", net.add("b::Warp", net.input("x", [2, 3]), k=1), alpha=0.5)
    model = net.save(tmp_path / "net.onnx", y)
    assert '"a::Warp", "b::Warp"' in refusal("plugin", "new", "Wrap", "--from", model, cwd=tmp_path)
    assert "several" in refusal("plugin", "new", "Warp", "--from", model, cwd=tmp_path)
    source = new(tmp_path, "a::Warp", "--from", model, "--template", "pointwise")
    assert "lamina::Pointwise" in source and 'node.attribute<float>("alpha")' in source
    assert '"f32[2,3]; alpha=0.5"' in source and "guessed" in source


def test_new_from_caffe_finds_the_weights_beside_the_net(tmp_path):
    (tmp_path / "net.prototxt").write_text("""
        input: "x" input_shape { dim: 1 dim: 6 dim: 4 dim: 4 }
        layer { name: "m" type: "Mix" bottom: "x" top: "y" mix_param { gain: 0.5 mode: FAST } }""")
    blobs = [np.full((6, 6), 2.0), np.zeros(6)]
    (tmp_path / "net.caffemodel").write_bytes(caffemodel({"m": blobs}))
    source = new(tmp_path, "Mix", "--from", tmp_path / "net.prototxt")
    assert 'id{"caffe", "Mix"}' in source
    assert "f32[1,6,4,4], const f32[6,6] in 2..2, const f32[6] in 0..0; " in source
    assert "gain=0.5" in source and "std::string" in source


def test_new_from_tflite(tmp_path):
    model = next(shared("models/tflite/selfie-segmentation").glob("*.tflite"))
    source = new(tmp_path, "Convolution2DTransposeBias", "--from", model)
    assert 'id{"tflite", "Convolution2DTransposeBias"}' in source
    assert "roles.activation(0).weight(1).bias(2)" in source


def test_a_folder_is_not_taken_for_a_library(tmp_path):
    assert "name the library in it" in lamina("plugin", "check", tmp_path, status=2).stderr


def test_an_integer_kernel_that_the_quantizer_avoids_is_named(tmp_path):
    net = Net()
    x = net.input("x", [1, 64])
    large = net.add("Mul", net.add("Sin", x), np.float32(20))
    model = net.save(tmp_path / "net.onnx", net.add("test::OthersScale", x, large, name="mixed"))
    np.save(tmp_path / "x.npy", net.random(16, 64))
    line = ["compile", model, "--plugin-path", BROKEN, "--calib", tmp_path / "x.npy"]
    line += ["-o", tmp_path / "net.lam"]
    for flags in [], ["--layer-precision", "sin*=f32"]:
        assert '"mixed" (test::OthersScale, opset 1) is left in f32' in lamina(*line, *flags).stderr
    for flags in ["mixed=f32"], ["sin*=int8", "--precision", "f32"]:
        assert "left in f32" not in lamina(*line, "--layer-precision", *flags).stderr
