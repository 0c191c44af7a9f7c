"""Random graphs, cut at random places. LAMINA_TEST_SEEDS=500, or 100:200, tries more of them."""

import os

import onnx
import pytest
from onnx import helper

from support.command import snr
from support.onnx_builder import run_onnxruntime
from support.package import needs_provider
from support.provider import Session
from support.random_graphs import RandomNet

pytestmark = needs_provider
SEEDS = range(*map(int, os.environ.get("LAMINA_TEST_SEEDS", "12").split(":")))


def with_foreign_nodes(net, path):
    """Each zeroes a triangle of a tensor, for some of its readers."""
    model = onnx.load(net.write(path))
    nodes = []
    for node in model.graph.node:
        if node.input[0] in net.shapes and (net.chance(0.3) or not nodes):
            name = f"foreign{len(nodes)}"
            foreign = {"domain": "com.microsoft", "upper": 1}
            nodes.append(helper.make_node("Trilu", node.input[:1], [name], name, **foreign))
            node.input[0] = name
        nodes.append(node)
    graph = model.graph
    graph.CopyFrom(helper.make_graph(nodes, "cut", graph.input, graph.output, graph.initializer))
    model.opset_import.append(helper.make_opsetid("com.microsoft", 1))
    onnx.save(model, path)
    return path


@pytest.mark.parametrize("seed", SEEDS)
def test_only_the_foreign_nodes_are_left(seed, tmp_path):
    net = RandomNet(seed)
    model, samples = with_foreign_nodes(net, tmp_path / "net.onnx"), net.samples(16)
    x = samples[: net.shape[0]]
    expected = run_onnxruntime(model, x)
    for keywords, least_db in [({}, 80), (dict(calib=samples, precision="int16"), 35)]:
        session = Session(model, effort="fast", **keywords)
        assert {name[:7] for name in session.reasons} == {"foreign"}, session.provider.explain()
        for ours, theirs in zip(session.run(None, {"x": x}), expected, strict=True):
            assert snr(theirs, ours) >= least_db
