"""Plugins' graph passes, and the flags that list, disable and dump passes."""

import json
import subprocess
from pathlib import Path

import numpy as np
import pytest

from support import package
from support.command import BUILD, SOURCE, compile_model, lamina, lamina_json, run_model, snr
from support.onnx_builder import Net, run_onnxruntime

LIBRARY = BUILD / "test-plugins" / "passes" / "libpasses_plugin.so"
PATH = ["--plugin-path", LIBRARY]
OWN = ["import", "resolve", "fold-into-weights", "quantize", "fuse"]


@pytest.fixture
def activate(monkeypatch):
    return lambda name: monkeypatch.setenv("ACTIVE", name)


@pytest.fixture
def model(tmp_path, monkeypatch):
    """Conv, Tanh and Reshape, with samples in x.npy. Its folder is the working directory."""
    monkeypatch.chdir(tmp_path)
    net = Net()
    y = net.add("Tanh", net.conv(net.input("x", [1, 4, 6, 6]), 4, 4, kernel=1, name="conv"))
    np.save("x.npy", net.random(4, 4, 6, 6))
    return net.save(Path("net.onnx"), net.add("Reshape", y, np.array([2, 72]), name="flat"))


def layers(artifact):
    return {layer["name"]: layer for layer in lamina_json("inspect", artifact)["layers"]}


INVALID = {
    "cycle": "it made a cycle: node ",
    "wrong-shape": 'it replaced "conv_out", float32 [1, 4, 6, 6], by float32 [4, 4, 1, 1]',
    "unknown-operator": "(nowhere::Nothing, opset 1): no plugin provides it",
    "foreign-tensor": "a tensor that the editor did not hand out",
    "throws": "no licence",
    "reshapes-reader": 'output 0 of node "flat" (Reshape, opset 17) from [2, 72] to [72, 2]',
    "wrong-scale": "give the new node's output the old one's scale",
    "float-weights": "(Conv, opset 17)",
}


@pytest.mark.parametrize("name", INVALID)
def test_an_invalid_graph_is_an_error_that_names_the_pass(model, activate, name):
    activate(name)
    line = ["compile", model, "--calib", "x.npy", "--precision", "int8", "-o", "n.lam", *PATH]
    message = lamina(*line, status=1).stderr
    assert f'plugin "test", pass "{name}": ' in message and INVALID[name] in message
    assert f"--disable-pass {name} compiles without it" in message
    assert not Path("n.lam").exists()
    lamina(*line, "--disable-pass", name)


FINDINGS = {
    **{name: ("pass", "") for name in INVALID},
    "doubles": ("pass", "it changes the result"),
    "too-coarse": ("pass", "dB, not 40"),
    "coarsens-secretly": ("pass", "it changes the result"),
    "idle": ("pass", "it changes no example"),
    "no-examples": ("examples", "has no examples"),
    "drops-any-abs": ("rewrite", "it changes the result"),
}


@pytest.mark.parametrize("name", FINDINGS)
def test_plugin_check_finds_the_broken_pass(activate, name):
    activate(name)
    done = lamina("plugin", "check", LIBRARY, "--layer", name, "--json", status=1)
    [finding] = json.loads(done.stdout)["findings"]
    hook, problem = FINDINGS[name]
    assert (finding["layer"], finding["hook"]) == (name, hook) and problem in finding["problem"]
    assert name == "idle" or "changes no example" not in finding["problem"]


@pytest.mark.parametrize("name", ["coarsens", "churns", "drops-probes"])
def test_plugin_check_passes_a_sound_one(activate, name):
    activate(name)
    lamina("plugin", "check", LIBRARY, "--layer", name)


def test_plugin_check_tries_passes_on_a_model(model, activate):
    activate("coarsens")
    lamina("plugin", "check", LIBRARY, "--model", model)
    activate("doubles")
    done = lamina("plugin", "check", LIBRARY, "--model", model, status=1)
    assert "doubles, pass hook: it changes the result" in done.stdout


def test_a_node_is_inserted_after_a_tensor_and_the_change_is_reported(model, activate):
    activate("doubles")
    x = np.load("x.npy")[:1]
    [plain] = run_onnxruntime(model, x)
    [y] = run_model(compile_model(model, Path("n.lam"), *PATH), x)
    assert snr(2 * plain / (1 + plain**2), y) > 100  # The tanh of twice the argument.
    said = lamina("compile", model, "--calib", "x.npy", "-o", "n.lam", *PATH).stderr
    assert 'pass "doubles" changes output "flat_out"' in said and "more than it says" in said


def test_a_change_after_quantization_withdraws_the_verdict(model, activate):
    line = ["compile", model, "--calib", "x.npy", "--precision", "int8", "-o", "n.lam", *PATH]
    assert lamina_json(*line)["accuracy"] is not None
    activate("coarsens")
    done = lamina(*line, "--json")
    assert json.loads(done.stdout)["accuracy"] is None
    assert "there is no verdict" in done.stderr and "more than it says" not in done.stderr


@pytest.mark.parametrize("seed", range(12))
def test_random_edits_keep_results_and_names(tmp_path, activate, seed):
    net = Net(seed)
    tensors = [net.input("x", [3, 4])]
    for _ in range(5 + 3 * seed):
        op, count = [("Tanh", 1), ("Abs", 1), ("Sub", 2), ("Max", 2)][net.rng.integers(4)]
        tensors.append(net.add(op, *map(str, net.rng.choice(tensors[-4:], count))))
    model = net.save(tmp_path / "net.onnx", tensors[-1], tensors[-3])
    x = net.random(3, 4)
    activate("churns")
    artifact = compile_model(model, tmp_path / "n.lam", *PATH, "--disable-pass", "fuse")
    for ours, theirs in zip(run_model(artifact, x), run_onnxruntime(model, x), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-5)
    rows = lamina_json("inspect", artifact)["layers"]
    names = [name for row in rows for name in [row["name"], *row["fused"]]]
    assert len(set(names)) == len(names) and any(row["op"] == "Mul" for row in rows)
    assert {row["name"] for row in lamina_json("inspect", model)["layers"]} <= set(names)


def test_a_wildcard_anchor_matches_and_a_rewrite_can_be_disabled(tmp_path, activate):
    net = Net()
    y = net.add("debug::Print", net.add("Neg", net.add("debug::Dump", net.input("x", [3]))))
    model, x = net.save(tmp_path / "net.onnx", y), net.random(3)
    activate("drops-probes")
    assert np.array_equal(run_model(compile_model(model, tmp_path / "n.lam", *PATH), x)[0], -x)
    flags = [*PATH, "--disable-pass", "test/drops-probes", "-o", tmp_path / "n.lam"]
    assert "no plugin provides it" in lamina("compile", model, *flags, status=1).stderr


@pytest.mark.parametrize("defines, relus", [([], 1), (["-DDECLINE"], 3)])
def test_a_pass_in_plain_c(tmp_path, defines, relus):
    library, source = tmp_path / "plain.so", Path(__file__).with_name("plain_c_pass.c")
    gcc = ["gcc", "-std=c11", "-Wall", "-Werror", "-shared", "-fPIC", f"-I{SOURCE}/sdk/include"]
    subprocess.check_call([*gcc, *defines, source, "-o", library])
    lamina("plugin", "check", library, status=len(defines))
    net = Net()
    y = net.add("Relu", net.add("Relu", net.add("Relu", net.input("x", [3]))))
    model = net.save(tmp_path / "net.onnx", y)
    flags = ["--plugin-path", library, "--disable-pass", "fuse"]
    found = layers(compile_model(model, tmp_path / "n.lam", *flags)).values()
    assert [layer["op"] for layer in found].count("Relu") == relus


def test_passes_are_listed_in_running_order():
    assert [row["name"] for row in lamina_json("compile", "--list-passes")] == OWN
    rows = lamina_json("compile", "--list-passes", *PATH)
    order = ["fold-into-weights", "cycle", "churns", "quantize", "coarsens", "fuse"]
    assert [row["name"] for row in rows if row["name"] in order] == order
    assert [row["name"] for row in rows if row["plugin"] is None] == OWN
    assert "built-in, required" in lamina("compile", "--list-passes").stdout


def test_builtin_passes_can_be_disabled_from_a_config(tmp_path):
    net = Net()
    y = net.conv(net.input("x", [1, 4, 6, 6]), 4, 4, kernel=1, name="conv")
    y = net.add("Relu", net.add("Mul", y, net.random(4, 1, 1), name="gain"), name="relu")
    model, x = net.save(tmp_path / "net.onnx", y), net.random(1, 4, 6, 6)
    config = tmp_path / "net.yaml"
    for disabled, fused in [
        ("[]", ["gain", "relu"]),
        ("fuse", ["gain"]),
        ("[fold-into-weights, fuse]", []),
    ]:
        config.write_text(f"disable-pass: {disabled}\ndump-graphs: graphs\n")
        artifact = compile_model(model, tmp_path / "n.lam", "--config", config)
        assert layers(artifact)["conv"]["fused"] == fused
        assert snr(run_onnxruntime(model, x)[0], run_model(artifact, x)[0]) > 100
    assert sorted(path.name for path in (tmp_path / "graphs").iterdir()) == [
        "00-import.txt",
        "01-resolve.txt",
        "02-quantize.txt",
    ]


@pytest.mark.parametrize(
    "name, says", [("fuze", 'did you mean "fuse"'), ("quantize", "--precision f32")]
)
def test_a_pass_that_cannot_be_disabled_is_refused(model, name, says):
    assert says in lamina("compile", model, "--disable-pass", name, "-o", "n.lam", status=1).stderr


def test_dumps_show_what_each_pass_did_and_spare_other_files(model, activate):
    activate("coarsens")
    Path("graphs").mkdir()
    Path("graphs/01-notes.txt").write_text("mine")
    flags = ["--calib", "x.npy", "--precision", "int8", "--effort", "fast", *PATH]
    plain = compile_model(model, Path("a.lam"), *flags).read_bytes()
    assert (
        compile_model(model, Path("b.lam"), *flags, "--dump-graphs", "graphs").read_bytes() == plain
    )
    dumps = {path.stem[3:]: path.read_text() for path in sorted(Path("graphs").iterdir())}
    assert dumps.pop("notes") == "mine"
    assert list(dumps) == [row["name"] for row in lamina_json("compile", "--list-passes", *PATH)]
    assert 'writes   "conv_out" of unknown shape' in dumps["import"]
    assert 'writes   "conv_out" float32 [1, 4, 6, 6]\n' in dumps["resolve"]
    assert 'writes   "conv_out" uint8 [1, 4, 6, 6] scale ' in dumps["quantize"]
    assert (
        dumps["coarsens"].count("lamina::Convert") == dumps["quantize"].count("lamina::Convert") + 1
    )


@package.needs_package
def test_python_lists_disables_and_dumps(model, activate):
    activate("throws")
    assert package.lamina.list_passes(plugin_path=LIBRARY) == lamina_json(
        "compile", "--list-passes", *PATH
    )
    with pytest.raises(package.lamina.Error, match='pass "throws": no licence'):
        package.lamina.compile(model, plugin_path=LIBRARY)
    package.lamina.compile(
        model, plugin_path=LIBRARY, disable_pass=["throws", "fuse"], dump_graphs=Path("g")
    )
    dumped = {path.stem[3:] for path in Path("g").iterdir()}
    assert "cycle" in dumped and not dumped & {"throws", "fuse"}
