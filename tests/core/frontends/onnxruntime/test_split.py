"""Models that run partly on Lamina and partly on ONNX Runtime."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper
from onnxruntime.quantization import QuantFormat, QuantType

from support.command import compile_model, run_model, snr
from support.onnx_builder import Net, run_onnxruntime
from support.package import PLUGINS, needs_provider
from support.peer_quantizer import quantize_with_onnxruntime
from support.provider import Session

pytestmark = needs_provider
FOREIGN = "com.microsoft::Trilu"  # Only ONNX Runtime has it.
FRAMES = np.random.default_rng(1).normal(size=(12, 3, 12, 12)).astype(np.float32)
X = FRAMES[:1]


def sandwich(folder, shape=X.shape):
    """The sum needs a tensor from before the foreign node, which no subgraph may swallow."""
    net = Net()
    first = net.conv(net.input("x", shape), 3, 8, kernel=3, pads=[1] * 4, name="first")
    y = net.conv(net.add(FOREIGN, first, name="foreign"), 8, 8, kernel=1, name="second")
    return net.save(folder / "net.onnx", net.add("Add", y, first, name="sum"))


def assert_like_peer(session, model, x=X, least_db=80):
    for ours, theirs in zip(session.run(None, {"x": x}), run_onnxruntime(model, x), strict=True):
        assert ours.dtype == theirs.dtype and snr(theirs, ours) >= least_db


def precisions(session):
    return {x["name"]: x["precision"] for part in session.subgraphs for x in part["layers"]}


def test_a_model_runs_split_and_says_why(tmp_path):
    model = sandwich(tmp_path)
    session = Session(model)
    assert session.placed == {"first": 0, "foreign": None, "second": 1, "sum": 1}
    assert_like_peer(session, model)
    assert session.provider.explain().splitlines()[:5] == [
        "Lamina runs 3 of 4 nodes",
        '  subgraph 0: "first", f32, compiled',
        '  subgraph 1: "second" to "sum", f32, compiled',
        "Left to ONNX Runtime",
        f'  "foreign" ({FOREIGN}): no plugin provides it',
    ]
    with pytest.raises(Exception, match="fallback to CPU EP has been explicitly disabled"):
        Session(model, alone=True)


def test_samples_are_followed_through_onnxruntimes_nodes(tmp_path):
    model = sandwich(tmp_path)
    session = Session(model.read_bytes(), calib=FRAMES)
    assert precisions(session)["first"] == precisions(session)["second"] == "int8"
    assert_like_peer(session, model, least_db=28)

    wider = Session(model, calib=FRAMES, layers={"first": {"precision": "int16"}})
    assert (precisions(wider)["first"], precisions(wider)["second"]) == ("int16", "int8")
    with pytest.raises(Exception, match='"frist" matches no layer'):
        Session(model, calib=FRAMES, layers={"frist": {"precision": "int16"}})


@pytest.mark.parametrize("form", [QuantFormat.QDQ, QuantFormat.QOperator])
@pytest.mark.parametrize("foreign", [False, True])
def test_a_quantized_model_runs_in_int8(tmp_path, form, foreign):
    model = sandwich(tmp_path)
    proto = onnx.load(model)
    # The quantizer skips a tensor whose type it does not know.
    declared = helper.make_tensor_value_info("foreign_out", TensorProto.FLOAT, [1, 8, 12, 12])
    proto.graph.value_info.append(declared)
    if not foreign:
        proto.graph.node[1].op_type, proto.graph.node[1].domain = "Sigmoid", ""
    onnx.save(proto, model)
    quantized = quantize_with_onnxruntime(
        model, {"x": FRAMES}, quant_format=form, per_channel=True, activation_type=QuantType.QUInt8
    )
    session = Session(quantized, alone=not foreign)
    assert list(session.reasons) == ["foreign"] * foreign
    layers = [layer for subgraph in session.subgraphs for layer in subgraph["layers"]]
    assert {x["precision"] for x in layers if x["op"] in ("Conv", "Add")} == {"int8"}
    assert_like_peer(session, quantized, least_db=35)
    if not foreign:
        [expected] = run_model(compile_model(quantized, tmp_path / "net.lam"), X)
        assert session.on(X).tobytes() == expected.tobytes()


@pytest.mark.parametrize("calib, least_db", [(None, 80), (FRAMES, 26)])
def test_each_batch_size_is_compiled_when_it_comes(tmp_path, calib, least_db):
    model = sandwich(tmp_path, ["N", 3, 12, 12])
    session = Session(model, calib=calib)
    assert list(session.reasons) == ["foreign"]
    for batch in [1, 5, 1, *(range(2, 12) if calib is None else []), 5]:
        assert_like_peer(session, model, FRAMES[:batch], least_db)


def test_other_open_dimensions_need_a_shape_or_samples(tmp_path):
    model = sandwich(tmp_path, ["N", 3, "H", "W"])
    session = Session(model)
    assert session.subgraphs == [] and 'the option "shape"' in session.reasons["first"]
    assert_like_peer(session, model)
    for keywords, least_db in [(dict(shape=[1, 3, 9, 9]), 80), (dict(calib=FRAMES), 26)]:
        session = Session(model, **keywords)
        assert list(session.reasons) == ["foreign"]
        for x in [X, FRAMES[:2, :, :7].copy(), np.tile(X, 2)]:
            assert_like_peer(session, model, x, least_db)
    with pytest.raises(Exception, match=r"\[1, 4, 9, 9\] does not fit input"):
        Session(model, shape=[1, 4, 9, 9])


def test_a_shape_is_carried_past_a_foreign_node(tmp_path):
    net = Net()
    x = net.input("x", ["N", 3, 12, 12])
    batch = net.add("Shape", x, end=1)
    flat = net.add("Reshape", x, net.add("Concat", batch, np.int64([-1]), axis=0))
    y = net.add("Reshape", net.add(FOREIGN, flat, name="foreign"), net.add("Shape", x))
    model = net.save(tmp_path / "net.onnx", net.conv(y, 3, 4, kernel=3), batch)
    session = Session(model)
    assert list(session.reasons) == ["foreign"]
    for count in [1, 3, 1]:
        assert_like_peer(session, model, FRAMES[:count])


def test_what_follows_a_size_that_the_data_decide_is_left(tmp_path):
    net = Net()
    values = net.add("Unique", net.add("Round", net.input("x", X.shape), name="round"))
    y = net.add("com.acme::Gate", net.add("Neg", values, name="negate"), name="gate", threshold=0.5)
    session = Session(net.save(tmp_path / "net.onnx", y), plugin_path=PLUGINS)
    assert (session.placed["round"], session.placed["gate"]) == (0, 1)
    assert "not known before the run" in session.reasons["negate"]
    for x in [X, X * 3]:
        negated = -np.unique(np.round(x))
        assert session.on(x).tolist() == np.where(negated > 0.5, negated, 0).tolist()


def test_an_output_is_cut_to_its_real_size(tmp_path):
    net = Net()
    scores = np.float32([[[0.9, 0.8, 0.7]]])
    kept = net.add(
        "NonMaxSuppression", net.input("x", [1, 3, 4]), scores, np.int64([3]), np.float32([0.5])
    )
    session = Session(net.save(tmp_path / "net.onnx", kept), alone=True)
    boxes = np.float32([[[0, 0, 1, 1], [0, 0, 1, 1.1], [5, 5, 6, 6]]])
    assert session.on(boxes).tolist() == [[0, 0, 0], [0, 0, 2]]


def test_control_flow_stays_with_onnxruntime(tmp_path):
    def branch(op):
        node = helper.make_node(op, ["first_out"], [f"{op}_out"], op)
        result = helper.make_tensor_value_info(f"{op}_out", TensorProto.FLOAT, None)
        return helper.make_graph([node], op, [], [result])

    net = Net()
    x = net.input("x", X.shape)
    net.conv(x, 3, 8, kernel=3, name="first")
    is_positive = net.add("Greater", net.add("ReduceMean", x, keepdims=0), np.float32(0))
    y = net.add("If", is_positive, name="if", then_branch=branch("Abs"), else_branch=branch("Neg"))
    model = net.save(tmp_path / "net.onnx", net.conv(y, 8, 4, kernel=3, name="last"))
    plain = Session(model)
    assert list(plain.reasons) == ["if"] and "control flow" in plain.reasons["if"]
    assert {"Abs", "Neg", "last"} <= plain.placed.keys()
    calibrated = Session(model, calib=np.concatenate([FRAMES + 0.5, FRAMES - 0.5]))
    assert sorted(calibrated.reasons) == ["Abs", "Neg", "if"]
    assert precisions(calibrated)["last"] == "int8"
    for shift in [-0.5, 0.5]:
        assert_like_peer(plain, model, X + shift)
        assert_like_peer(calibrated, model, X + shift, 26)


def test_strings_are_left(tmp_path):
    net = Net()
    words = net.add("Cast", net.input("x", X.shape), to=TensorProto.STRING)
    y = net.add("Neg", net.add("Cast", words, to=TensorProto.FLOAT), name="last")
    model = net.save(tmp_path / "net.onnx", y)
    session = Session(model, calib=FRAMES)
    assert session.placed["last"] == 0
    assert ["string" in reason for reason in session.reasons.values()] == [True, True]
    assert_like_peer(session, model, least_db=30)


@pytest.mark.parametrize("calib, least_db", [(None, 55), (FRAMES.astype(np.float16), 28)])
def test_float16_is_converted_at_the_edges(tmp_path, calib, least_db):
    net = Net()
    x, weights = net.input("x", X.shape, np.float16), net.random(3, 3, 1, 1).astype(np.float16)
    y = net.add(FOREIGN, net.add("Conv", x, weights), name="foreign")
    model = net.save(tmp_path / "net.onnx", net.add("Conv", y, weights))
    session = Session(model, calib=calib)
    assert list(session.reasons) == ["foreign"]
    assert_like_peer(session, model, X.astype(np.float16), least_db)


def test_an_initializer_that_is_an_input_may_be_replaced(tmp_path):
    net = Net()
    y = net.add("Mul", net.input("x", [2]), gain := net.constant(np.float32([2, 3])))
    net.input(gain, [2])
    session = Session(net.save(tmp_path / "net.onnx", y), alone=True)
    x = np.float32([1, 10])
    assert session.on(x).tolist() == [2, 30]
    assert session.run(None, {"x": x, gain: np.float32([5, 7])})[0].tolist() == [5, 70]


def test_threads_share_a_session(tmp_path):
    session = Session(sandwich(tmp_path, ["N", 3, 12, 12]))
    frames = [FRAMES[i : i + 1 + i % 3] for i in range(9)] * 5
    with ThreadPoolExecutor(4) as pool:
        together = [y.tobytes() for y in pool.map(session.on, frames)]
    assert together == [session.on(x).tobytes() for x in frames]
