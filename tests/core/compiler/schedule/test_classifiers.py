"""Whole networks through the scheduler and the simulator."""

import json

import numpy as np
import pytest

from support.classifiers import CLASSIFIERS
from support.command import compile_model, lamina, lamina_json, run_model
from support.onnx_builder import Net
from support.targets import target

FRAME = np.random.default_rng(0).standard_normal((1, 3, 224, 224), np.float32)

# TI's figures for 8 bits at 224 x 224, in ms.
PUBLISHED = {
    "mobilenet_v1": {"tda4vm": 1.80, "am68a": 1.72, "am62a": 3.9, "am57x-eve": 155},
    "mobilenet_v2": {"tda4vm": 3.35, "am68a": 3.2, "am62a": 5.55, "am57x-eve": 146},
    "resnet18": {"tda4vm": 2.65, "am68a": 2.58, "am62a": 9.6},
}


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    return {name: build(folder / f"{name}.onnx") for name, build in CLASSIFIERS.items()}


def compile_for(model, where, folder, frame=FRAME):
    flags = ["--effort", "fast", "--target", where]
    return compile_model(model, folder / "net.lam", *flags, calib=frame)


def expect_reference_bits(model, frame, folder):
    expected = None
    for kib in (64, 448):
        artifact = compile_for(model, target(folder, f"{kib}KiB"), folder, frame)
        assert lamina_json("inspect", artifact)["memory"][0]["used_bytes"] <= kib * 1024
        if expected is None:
            (expected,) = run_model(artifact, frame, "--executor", "reference")
            assert len(np.unique(expected)) > 50
        for executor in ("sim", "host"):
            assert np.array_equal(run_model(artifact, frame, "--executor", executor)[0], expected)


@pytest.mark.parametrize("name", ["resnet18", "mobilenet_v2", "googlenet"])
def test_the_simulator_gives_the_reference_bits(name, models, tmp_path):
    expect_reference_bits(models[name], FRAME, tmp_path)


def test_a_gemm_of_100_megabytes_runs_in_a_scratchpad(tmp_path):
    net = Net()
    weights = net.rng.random((4096, 25088), np.float32) - np.float32(0.5)
    y = net.add("Gemm", net.input("x", [1, 25088]), weights, net.random(4096), transB=1)
    model = net.save(tmp_path / "gemm.onnx", y)
    expect_reference_bits(model, net.random(1, 25088), tmp_path)
    model.unlink()


@pytest.mark.parametrize("name", ["resnet18", "mobilenet_v2"])
def test_little_besides_the_weights_is_external_traffic(name, models, tmp_path):
    artifact = compile_for(models[name], target(tmp_path, "448KiB"), tmp_path)
    prediction = lamina_json("simulate", artifact)
    # The weights take a quarter of the f32 file; biases and scales add a few percent.
    least = models[name].stat().st_size / 4 + FRAME.nbytes
    assert least < prediction["ddr_bytes_min"] < 1.05 * least
    ratio = prediction["ddr_bytes"] / prediction["ddr_bytes_min"]
    print(f"{name}: {ratio:.3f} times the least traffic")
    assert 1 <= ratio <= 1.25


# Layer by layer, most is live while the first pool, or second depthwise layer, halves its input.
@pytest.mark.parametrize(
    ("name", "channels"), [("resnet18", 64), ("googlenet", 64), ("mobilenet_v2", 96)]
)
def test_the_arena_hardly_exceeds_the_peak_of_live_bytes(name, channels, models, tmp_path):
    artifact = compile_for(models[name], target(tmp_path), tmp_path)
    (memory,) = lamina_json("inspect", artifact)["memory"]
    peak = channels * (112 * 112 + 56 * 56)
    print(f"{name}: the arena is {memory['arena_bytes'] / peak:.3f} times the peak")
    assert memory["arena_bytes"] <= 1.05 * peak
    for size in ("64KiB", "448KiB"):
        external = lamina_json("simulate", artifact, "--target", target(tmp_path, size))["memory"][
            1
        ]
        assert external["arena_bytes"] <= 1.05 * external["peak_live_bytes"]


def test_predicted_latency_is_near_the_published(models, tmp_path):
    factors = []
    for name, figures in PUBLISHED.items():
        artifact = compile_for(models[name], "tda4vm", tmp_path)
        for board, published in figures.items():
            predicted = lamina_json("simulate", artifact, "--target", board)["latency_ms"]
            print(f"{name} on {board}: {predicted:.2f} ms, published {published}")
            factors.append(max(predicted / published, published / predicted))
    mean = np.exp(np.mean(np.log(factors)))
    print(f"off by {mean:.2f} times in the geometric mean, and {max(factors):.2f} at worst")
    assert mean <= 1.5 and max(factors) <= 2


@pytest.mark.parametrize("name", ["resnet18", "mobilenet_v2"])
def test_units_and_alignment_on_a_whole_network(name, models, tmp_path):
    artifact = compile_for(models[name], "am69a", tmp_path)
    expected = run_model(artifact, FRAME)[0]
    assert np.array_equal(run_model(artifact, FRAME, "--executor", "sim")[0], expected)
    boards = ["am57x-eve", "am5749", "am5729", "am62a", "am67a", "am68a", "am69a"]
    ms = {
        each["target"]: each["latency_ms"]
        for each in lamina_json("simulate", artifact, "--target", *boards)
    }
    print(f"{name}: {ms}")
    assert ms["am57x-eve"] / 4 < ms["am5729"] < ms["am57x-eve"] / 3.3
    assert ms["am67a"] < ms["am62a"] and ms["am69a"] < ms["am68a"]

    for alignment in (1, 16, 64):
        path = target(tmp_path, "64KiB")
        path.write_text(path.read_text().replace("dma: {", f"dma: {{alignment: {alignment}, "))
        found = lamina_json("simulate", artifact, "--target", path)
        share = found["unaligned_bytes"] / found["moved_bytes"]
        print(f"{name}, aligned to {alignment}: {share:.2%}, {found['latency_ms']:.1f} ms")
        assert share < 0.05


def test_the_timeline_has_lanes_for_each_unit(models, tmp_path):
    artifact = compile_for(models["resnet18"], "am67a", tmp_path)
    lamina("simulate", artifact, "--timeline", tmp_path / "trace.json")
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    lanes = {e["args"]["name"]: e["tid"] for e in events if e["name"] == "thread_name"}
    first, second = (
        [e for e in events if e["ph"] == "X" and e["tid"] == lanes[f"compute {unit}"]]
        for unit in (0, 1)
    )
    assert any(a["ts"] < b["ts"] < a["ts"] + a["dur"] for a in first for b in second)
    result = lamina_json("simulate", artifact)
    assert sum(row["cycles"] for row in result["layers"]) == pytest.approx(result["cycles"])


def test_the_timeline_overlaps_transfers_with_kernels(models, tmp_path):
    artifact = compile_for(models["resnet18"], "am62a", tmp_path)
    lamina("simulate", artifact, "--timeline", tmp_path / "trace.json")
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    kernels = [e for e in events if e["ph"] == "X" and e["tid"] == 0]
    transfers = [e for e in events if e["ph"] == "X" and e["tid"] >= 2]
    end = max(e["ts"] + e["dur"] for e in kernels + transfers)
    assert end == pytest.approx(1000 * lamina_json("simulate", artifact)["latency_ms"])
    assert any(k["ts"] < t["ts"] < k["ts"] + k["dur"] for k in kernels for t in transfers)
