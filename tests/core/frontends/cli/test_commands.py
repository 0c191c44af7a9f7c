"""Exit statuses, help, and the fields that scripts rely on."""

import json
import re
from pathlib import Path

import numpy as np
import pytest

from support.command import SOURCE, compile_model, lamina, lamina_json, run_model, snr
from support.onnx_builder import Net, run_onnxruntime
from support.small_models import classifier

COMMANDS = ["compile", "run", "inspect", "bench", "simulate", "eval", "target list", "target show"]
COMMANDS += ["tidl import", "tidl infer"]
X = Net().random(16, 3, 16, 16)


@pytest.fixture(scope="module")
def artifact(tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    np.save(folder / "x.npy", X[:2])
    return compile_model(classifier(folder), folder / "net.lam", calib=X)


@pytest.mark.parametrize("command", COMMANDS)
def test_help_has_an_example_and_the_manual_has_each_flag(command):
    shown = lamina(*command.split(), "--help").stdout
    assert f"Example:\n  lamina {command}" in shown
    flags = set(re.findall(r"^  (?:-\w,)?(--[\w-]+)", shown, re.MULTILINE))
    assert {"--plugin-path", "--no-builtin-plugins", "--threads", "--json"} <= flags
    manual = (SOURCE / "docs" / "commands.md").read_text()
    assert flags - set(re.findall(r"--[\w-]+", manual)) == set()


@pytest.mark.parametrize(
    "line",
    [
        "",
        "compiel",
        "target",
        "compile net.onnx",
        "compile -o net.lam",
        "compile net.onnx -o net.lam --precision int7",
        "compile net.onnx -o net.lam --shape x=1x3xH",
        "compile net.onnx -o net.lam --resize crop",
        "run net.lam --executor gpu",
        "run net.lam --frobnicate",
        "bench net.lam --runs 0",
        "bench net.lam --threads many",
        "eval net.lam",
        "tidl import a.txt --inWidth",
    ],
)
def test_wrong_usage(line):
    done = lamina(*line.split(), status=2)
    assert done.stdout == "" and "error: " in done.stderr


def test_compile_shows_progress_and_inspect_a_table(artifact, tmp_path):
    folder = artifact.parent
    line = ["compile", folder / "classifier.onnx", "-o", tmp_path / "a.lam", "--calib"]
    done = lamina(*line, folder / "x.npy")
    assert re.search(r"calibrat.*2/2", done.stderr)
    table = lamina("inspect", artifact).stdout
    assert re.search(r"stem +Conv \+1 +1x8x16x16 +int8 +lamina.conv +55.3 k .* 2 KiB\n", table)


def test_same_bytes_at_any_thread_count(artifact, tmp_path):
    for threads in [1, 5]:
        model = artifact.parent / "classifier.onnx"
        again = compile_model(model, tmp_path / "a.lam", "--threads", threads, calib=X)
        assert again.read_bytes() == artifact.read_bytes()


def test_inspect(artifact):
    described = lamina_json("inspect", artifact)
    [output] = described["outputs"]
    assert [output[key] for key in ["shape", "dtype", "strides", "bytes"]] == [
        [1, 10],
        "float32",
        [40, 4],
        40,
    ]
    [stem] = [layer for layer in described["layers"] if layer["name"] == "stem"]
    assert (stem["op"], stem["fused"], stem["macs"]) == ("Conv", ["relu"], 8 * 16 * 16 * 27)
    assert all(0 <= each["used_bytes"] <= each["size_bytes"] for each in described["memory"])
    assert "lamina.conv" in lamina("inspect", artifact, "--no-builtin-plugins", status=1).stderr


def test_index_arithmetic_has_no_precision(tmp_path):
    net = Net()
    total = net.add("Add", net.input("i", [4], np.int64), np.int64([1]), name="next")
    described = lamina_json("inspect", net.save(tmp_path / "net.onnx", total))
    assert [(each["name"], each["precision"]) for each in described["layers"]] == [("next", "none")]


def test_run_prints_the_top_five(artifact):
    best = np.argsort(-run_model(artifact, X[:2])[0], kind="stable")[:, :5].tolist()
    line = ["run", artifact, "-i", artifact.parent / "x.npy"]
    rows = [row for row in lamina(*line).stdout.splitlines() if "x.npy[" in row]
    assert [[int(c) for c in re.findall(r" (\d+) \(", row)] for row in rows] == best
    top5 = lamina_json(*line)["outputs"][0]["top5"]
    assert [[each["class"] for each in row] for row in top5] == best


def test_lists_leave_the_artifact_alone(artifact):
    assert lamina_json("run", "-i", artifact.parent / "x.npy", artifact)["samples"] == 2
    assert lamina_json("simulate", "--target", "am62a", artifact)["target"] == "am62a"


def test_trace_names_stay_text_and_apart(tmp_path):
    net = Net()
    tensors = [net.conv(net.input("x", [1, 3, 16, 16]), 3, 4, kernel=3, name="../../up")]
    tensors.append(net.add("Transpose", tensors[-1], perm=[0, 1, 3, 2], name="a/b"))
    tensors.append(net.add("Concat", tensors[-1], tensors[0], axis=1, name="a_b"))
    tensors.append(net.conv(tensors[-1], 8, 4, kernel=3, name='"\n' + "é" * 300))
    model = net.save(tmp_path / "net.onnx", tensors[-1])
    expected = run_onnxruntime(net.save(tmp_path / "all.onnx", *tensors), X[:2])
    artifact = compile_model(model, tmp_path / "net.lam", "--target", "am62a", calib=X)

    contents = []
    for executor in ["host", "reference", "sim"]:
        trace = tmp_path / executor
        run_model(artifact, X[:2], "--trace", trace, "--executor", executor)
        contents.append({file.name: file.read_bytes() for file in trace.iterdir()})
        index = json.loads((trace / "index.json").read_text())["tensors"]
        assert len(contents[-1]) == len(index) + 1
        files = {entry["tensor"]: trace / entry["file"] for entry in index}
        for name, values in zip(tensors, expected, strict=True):
            assert snr(values, np.load(files[name])) > 25
    assert contents[0] == contents[1] == contents[2]


def test_bench(artifact):
    result = lamina_json("bench", artifact, "--runs", 7, "--threads", 2, "--layers")
    assert 0 < result["min_ms"] <= result["median_ms"] <= result["p99_ms"] and result["load_ms"] > 0
    assert (result["runs"], result["threads"]) == (7, 2)
    assert "stem" in [layer["name"] for layer in result["layers"]]
    capped = lamina("bench", artifact, "--runs", 1, "--json", env={"LAMINA_ISA": "scalar"})
    assert json.loads(capped.stdout)["isa"] == "scalar"


def test_isa_is_capped_to_what_the_cpu_has(artifact):
    flags = set(Path("/proc/cpuinfo").read_text().split())
    avx2 = {"avx2", "fma", "bmi2"}
    avx512 = avx2 | {"avx512f", "avx512bw", "avx512dq", "avx512vl"}
    needs = {"avx2": avx2, "avxvnni": avx2 | {"avx_vnni"}}
    needs |= {"avx512": avx512, "avx512vnni": avx512 | {"avx512_vnni"}}
    best = "scalar"
    for cap, needed in needs.items():
        best = cap if needed <= flags else best
        capped = lamina("bench", artifact, "--runs", 1, "--json", env={"LAMINA_ISA": cap})
        assert json.loads(capped.stdout)["isa"] == best


def test_simulate(artifact, tmp_path):
    one = lamina_json("simulate", artifact, "--target", "tda4vm", "--timeline", tmp_path / "t.json")
    assert one["latency_ms"] == pytest.approx(sum(layer["latency_ms"] for layer in one["layers"]))
    assert one["ddr_bytes"] >= one["ddr_bytes_min"] > X[0].nbytes
    assert json.loads((tmp_path / "t.json").read_text())["traceEvents"]
    assert lamina_json("simulate", artifact, "--target", "tda4vm", "am62a")[0] == one
    table = lamina("simulate", artifact, "--target", "tda4vm", "--target", "am62a").stdout
    assert table.split("\n")[0].split()[-2:] == ["tda4vm", "am62a"]


def test_a_shown_target_is_a_target_file(tmp_path):
    targets = {target["name"]: target for target in lamina_json("target", "list")}
    assert set(targets) == {
        "host",
        "mps3-an547",
        "versal-r5",
        "tda4vm",
        "am62a",
        "am67a",
        "am68a",
        "am69a",
        "am57x-eve",
        "am5729",
        "am5749",
    }
    (tmp_path / "mine.yaml").write_text(lamina("target", "show", "am62a").stdout)
    assert lamina_json("target", "show", tmp_path / "mine.yaml") == targets["am62a"]


def test_a_timeline_spares_the_artifact(artifact):
    assert "overwrite" in lamina("simulate", artifact, "--timeline", artifact, status=1).stderr


def test_names_forge_no_line(tmp_path):
    net = Net()
    model = net.save(tmp_path / "net.onnx", net.add("Relu", net.input("x; y\nforged", [1, 4])))
    out = compile_model(model, tmp_path / "net.lam")
    assert "give it as 'x; y?forged'=PATH" in lamina("run", out, status=1).stderr
