"""TFLite's resource variables become state. LiteRT gives the expected values, run after run."""

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema

from support.command import compile_model, lamina_json, refusal, run_model, shared
from support.tflite_builder import Lite, stream_litert


def handle(net, name):
    tensor = net.add("VAR_HANDLE", options=("VarHandle", {"container": "", "sharedName": name}))
    net.graph.tensors[tensor].type = schema.TensorType.RESOURCE
    return tensor


def without_result(net, op, *inputs, **how):
    net.add(op, *inputs, **how)
    net.graph.tensors.pop()
    net.graph.operators[-1].outputs = []


def accumulator(path, first):
    """y = (the sum of all inputs so far) * gain, a variable that stays as it is."""
    net = Lite()
    main, net.graph = net.graph, schema.SubGraphT(tensors=[], inputs=[], outputs=[], operators=[])
    net.model.subgraphs.append(net.graph)
    for name, values in ("sum", first), ("gain", [1, 2, 3]):
        without_result(net, "ASSIGN_VARIABLE", handle(net, name), np.float32([values]))
    net.graph = main
    x = net.input(np.zeros((1, 3), np.float32))
    without_result(net, "CALL_ONCE", options=("CallOnce", {"initSubgraphIndex": 1}))
    total, gain = handle(net, "sum"), handle(net, "gain")
    without_result(
        net, "ASSIGN_VARIABLE", total, net.add("ADD", net.add("READ_VARIABLE", total), x)
    )
    y = net.add("MUL", net.add("READ_VARIABLE", total), net.add("READ_VARIABLE", gain))
    for tensor in main.tensors:
        tensor.shape = [] if tensor.type == schema.TensorType.RESOURCE else [1, 3]
    return net.write(path, y)


def test_a_read_gives_what_was_assigned_last_in_this_run_or_the_one_before(tmp_path):
    model = accumulator(tmp_path / "net.tflite", [0, 0, 0])
    artifact = compile_model(model, tmp_path / "net.lam")
    assert [state["name"] for state in lamina_json("inspect", artifact)["states"]] == ["sum"]
    sequence = np.arange(15, dtype=np.float32).reshape(5, 3)
    np.testing.assert_equal(run_model(artifact, sequence), [stream_litert(model, sequence)])


def test_a_state_that_does_not_begin_as_zeros_is_refused(tmp_path):
    model = accumulator(tmp_path / "net.tflite", [0, 1, 0])
    message = refusal("compile", model, "-o", tmp_path / "net.lam")
    assert 'variable "sum": it begins with other values than zero' in message


@pytest.mark.parametrize("executor", ["host", "sim"])
def test_the_wake_word_model_agrees_over_200_frames(tmp_path, executor):
    [model] = shared("models/more/micro-wake-word").glob("*.tflite")
    rng = np.random.default_rng(0)
    # Bursts in a few bands move the score more than white noise does.
    bursts = rng.integers(-128, 128, (40, 1, 8)).repeat(5, 0).repeat(5, 2)
    sequence = np.clip(bursts + rng.integers(-20, 20, (200, 3, 40)), -128, 127).astype(np.int8)
    artifact = compile_model(model, tmp_path / "net.lam")
    assert {state["dtype"] for state in lamina_json("inspect", artifact)["states"]} == {"int8"}
    [actual] = run_model(artifact, sequence, "--executor", executor)
    expected = stream_litert(model, sequence, plain=False)
    assert len(np.unique(expected)) > 3
    np.testing.assert_allclose(actual.astype(int), expected, atol=1)
