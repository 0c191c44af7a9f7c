"""Users' operators, which ONNX Runtime has never heard of."""

import numpy as np
import pytest
from onnx import helper

from support.command import snr
from support.onnx_builder import Net
from support.package import PLUGINS, lamina, needs_provider, python
from support.provider import Session

pytestmark = needs_provider
X = np.random.default_rng(0).normal(size=(2, 12)).astype(np.float32)


@pytest.mark.parametrize("calib, least_db", [(None, 80), (X, 25)])
def test_shapes_are_known_behind_an_operator_and_a_foreign_node(tmp_path, calib, least_db):
    net = Net()
    y = net.add("com.acme::Thin", net.input("x", ["N", 12]), step=4)
    weights = net.random(3, 5)
    y = net.add("MatMul", net.add("com.microsoft::Trilu", y, name="foreign"), weights)
    session = Session(net.save(tmp_path / "net.onnx", y), plugin_path=PLUGINS, calib=calib)
    assert list(session.reasons) == ["foreign"]
    assert snr(np.triu(X[:, ::4]) @ weights, session.on(X)) >= least_db


def test_onnxruntime_is_told_a_pointwise_operators_shape(tmp_path):
    net = Net()
    y = net.add("Cube", net.add("com.acme::Gate", net.input("x", ["N", 12]), threshold=0.5))
    session = Session(net.save(tmp_path / "net.onnx", y), alone=True, plugin_path=PLUGINS)
    assert session.get_outputs()[0].shape == ["N", 12]
    np.testing.assert_allclose(session.on(X), np.where(X > 0.5, X, 0) ** 3, 1e-6)


def test_outputs_of_two_types(tmp_path):
    net = Net()
    net.opsets["com.acme"] = 1
    x = net.input("x", X.shape)
    net.nodes.append(helper.make_node("Peak", [x], ["value", "place"], domain="com.acme"))
    session = Session(net.save(tmp_path / "net.onnx", "value", "place"), plugin_path=PLUGINS)
    value, place = session.run(None, {"x": X})
    assert (value.tolist(), place.tolist(), place.dtype) == ([X.max()], [X.argmax()], np.int64)


def test_an_absent_input_between_others(tmp_path):
    net = Net()
    y = net.add("com.acme::Thin", net.input("x", X.shape), "", np.float32([100]))
    session = Session(net.save(tmp_path / "net.onnx", y), plugin_path=PLUGINS)
    assert session.on(X).tolist() == (X[:, ::2] + 100).tolist()


def test_a_node_that_its_plugin_declines_stops_the_session_with_the_reason(tmp_path):
    net = Net()
    model = net.save(tmp_path / "net.onnx", net.add("com.acme::Thin", net.input("x", [4]), step=0))
    with pytest.raises(Exception, match="the step must be above 0, not 0"):
        Session(model, plugin_path=PLUGINS)
    with pytest.raises(Exception, match="Thin.* is not a registered function/op"):
        Session(model)


def test_without_the_python_package(tmp_path):
    """What an application in any language does: the environment, and options as text."""
    net = Net()
    y = net.conv(net.add("com.acme::Gate", net.input("x", [1, 2, 4, 4])), 2, 3, kernel=1)
    model, x = net.save(tmp_path / "net.onnx", y), net.random(1, 2, 4, 4)
    np.save(tmp_path / "x.npy", x)
    code = """
        import sys, numpy, onnxruntime
        library, model, sample = sys.argv[1:]
        onnxruntime.register_execution_provider_library("any name", library)
        [device] = [d for d in onnxruntime.get_ep_devices() if d.ep_vendor == "Lamina"]
        options = onnxruntime.SessionOptions()
        options.add_provider_for_devices([device], {"calib": sample, "cache": "off"})
        session = onnxruntime.InferenceSession(model, options)
        print(session.run(None, {"x": numpy.load(sample)})[0].tobytes().hex())
        del session, options, device
        onnxruntime.unregister_execution_provider_library("any name")
    """
    arguments = lamina.ort.library_path(), model, tmp_path / "x.npy"
    done = python(code, *arguments, LAMINA_PLUGIN_PATH=str(PLUGINS))
    [expected] = lamina.compile(model, calib=x, plugin_path=PLUGINS).run(x)
    assert done.stdout.strip() == expected.tobytes().hex()
