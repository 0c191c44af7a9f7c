"""Stores and lists of fetches, with the layers of transfers_plugin.cpp."""

import numpy as np
import pytest

from support.command import (
    BUILD,
    compile_model,
    lamina,
    lamina_json,
    refusal,
    run_model,
    tensor_flags,
)
from support.onnx_builder import Net

PLUGIN = BUILD / "test-plugins" / "libtransfers_plugin.so"
PATH = ["--plugin-path", PLUGIN]

DEVICES = {
    "plain": "dma: {dimensions: 3}",
    "one-channel": "dma: {channels: 1, dimensions: 1}",
    "aligned": "dma: {alignment: 16}",
    "three-units": "units: 3\nsync_cycles: 0",
    "application-core": "runs: {plugins: [lamina.convert]}",
}


def device(folder, keys):
    path = folder / "device.yaml"
    path.write_text(
        "name: device\nclock_mhz: 500\nmacs_per_cycle: {int8: 256}\nmemories:\n"
        "  - {name: l2, size: 2KiB, bytes_per_cycle: 32}\n"
        f"  - {{name: ddr, size: 64MiB, bytes_per_cycle: 4}}\n{keys}\n"
    )
    return path


def scatter(net, layer="Stores", add=False, width=150):
    x, index = net.random(200, width), net.rng.integers(0, 10, 200).astype(np.int32)
    expected = np.zeros((12, width), np.float32)
    for row, place in zip(x, index, strict=True):
        expected[place] = expected[place] + row if add else row
    operands = net.input("x", x.shape), net.input("index", index.shape, np.int32)
    return net.add(f"test::{layer}", *operands, add=int(add), name="layer"), [x, index], expected


def gather(net, layer="FetchesList", width=12):
    x, index = net.random(9, 7, width), net.rng.integers(0, 7, (640, 2)).astype(np.int32)
    operands = net.input("x", x.shape), net.input("index", index.shape, np.int32)
    return net.add(f"test::{layer}", *operands, name="layer"), [x, index], x[tuple(index.T)]


def compiled(folder, keys, add_layer, **options):
    net = Net()
    y, feeds, expected = add_layer(net, **options)
    model = net.save(folder / "net.onnx", y)
    artifact = compile_model(model, folder / "net.lam", "--target", device(folder, keys), *PATH)
    return artifact, feeds, expected


@pytest.mark.parametrize("keys", DEVICES.values(), ids=DEVICES)
@pytest.mark.parametrize(
    "add_layer, options",
    [(scatter, {}), (scatter, {"add": True}), (gather, {}), (gather, {"width": 7})],
    ids=["store", "add", "gather", "gather-odd"],
)
def test_every_executor_gives_numpys_bits(tmp_path, keys, add_layer, options):
    artifact, feeds, expected = compiled(tmp_path, keys, add_layer, **options)
    for flags in [["--executor", "reference"], ["--executor", "sim"], ["--threads", 3]]:
        np.testing.assert_array_equal(run_model(artifact, feeds, *PATH, *flags)[0], expected)


def test_a_trace_holds_what_was_stored(tmp_path):
    artifact, feeds, expected = compiled(tmp_path, "", scatter)
    inputs = tensor_flags("-i", feeds, tmp_path)
    lamina("run", artifact, *inputs, *PATH, "--executor", "sim", "--trace", tmp_path / "trace")
    traced = [np.load(file) for file in (tmp_path / "trace").glob("*.npy")]
    assert any(np.array_equal(array, expected) for array in traced)


def test_a_list_costs_one_set_up_and_a_time_for_each_entry(tmp_path):
    def row_of(entry_cycles):
        keys = f"dma: {{setup_cycles: 0, list_entry_cycles: {entry_cycles}}}"
        artifact, feeds, _ = compiled(tmp_path, keys, gather, width=4 * 4)
        result = lamina_json("simulate", artifact, *PATH, *tensor_flags("-i", feeds, tmp_path))
        return next(row for row in result["layers"] if row["name"] == "layer")

    # 640 rows of 64 bytes take 16 cycles each on the bus, and an entry overlaps that.
    quick, slow = row_of(16), row_of(116)
    assert slow["transfer_cycles"] - quick["transfer_cycles"] == pytest.approx(640 * 100, rel=0.05)


def test_simulate_counts_the_slowest_sample(tmp_path):
    net = Net()
    image = net.random(1, 8, 40, 40)
    y = net.add("GridSample", image, net.input("grid", [1, 10, 10, 2]), name="layer")
    model = net.save(tmp_path / "net.onnx", y)
    artifact = compile_model(model, tmp_path / "net.lam", "--target", device(tmp_path, ""))

    def traffic(grids):
        return lamina_json("simulate", artifact, *tensor_flags("-i", grids, tmp_path))

    inside, outside = np.full((2, 1, 10, 10, 2), [[[[[0.3]]]], [[[[5]]]]], np.float32)
    none, both = traffic(outside), traffic(np.concatenate([outside, inside, outside]))
    # Each of the 100 points blends 4 pixels of 8 floats.
    assert both["ddr_bytes"] - none["ddr_bytes"] == 100 * 4 * 8 * 4
    assert both["sample"].endswith("[1]")
    assert lamina_json("simulate", artifact)["sample"] == "zeros"
    assert "give real input with -i" in lamina("simulate", artifact).stdout


@pytest.mark.parametrize("layer", ["Stores", "FetchesList"])
def test_plugin_check_passes_the_sound_layers(layer):
    lamina("plugin", "check", PLUGIN, "--layer", layer)


@pytest.mark.parametrize(
    "layer, hook, problem",
    [
        ("StoresInParallel", "dataflow", "tiles would overwrite each other"),
        ("StoresOutsideRegion", "kernel", "from index 0 leaves axis 1 of output 0"),
        ("StoresUndeclared", "kernel", "which the dataflow hook does not declare"),
        ("StoresBeforeWriting", "dataflow", "written after another pass"),
        ("NeverClears", "kernel", "leaves part of an output unwritten"),
        ("ReusesSource", "kernel", "changes the source of a store"),
        ("NeverWaitsForStore", "kernel", "without having waited for all of its stores"),
        ("ListOutside", "kernel", "from index 6 leaves axis 1 of input 0"),
        ("ListPastScratch", "kernel", "not inside one scratch buffer"),
        ("ListUsedEarly", "kernel", "uses fetched data before waiting"),
        ("NegativeBoxes", "cost", "negative count"),
    ],
)
def test_plugin_check_catches(layer, hook, problem):
    for seed in range(1, 4):
        found = lamina("plugin", "check", PLUGIN, "--layer", layer, "--seed", seed, status=1).stdout
        assert f"{hook} hook" in found and problem in found


@pytest.mark.parametrize(
    "layer, problem",
    [("NeverWaitsForStore", "without waiting for its store"), ("NeverClears", "holds nothing yet")],
)
def test_the_simulator_catches(tmp_path, layer, problem):
    artifact, feeds, _ = compiled(tmp_path, "", scatter, layer=layer)
    inputs = tensor_flags("-i", feeds, tmp_path)
    assert problem in refusal("run", artifact, *inputs, *PATH, "--executor", "sim")
