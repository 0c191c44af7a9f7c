"""Runs a model with the plugin that use-command built, from Python and from ONNX Runtime."""

import sys

import numpy as np
import onnxruntime
from onnx import TensorProto, helper, numpy_helper

import lamina

assert lamina.prefix.is_relative_to(sys.prefix), lamina.prefix
rng = np.random.default_rng(0)
weights, samples = rng.normal(size=(8, 4)).astype("f"), rng.normal(size=(64, 8)).astype("f")
nodes = [
    helper.make_node("MatMul", ["x", "w"], ["product"]),
    helper.make_node("Gate", ["product"], ["y"], domain="caffe"),
]
x = helper.make_tensor_value_info("x", TensorProto.FLOAT, [1, 8])
y = helper.make_tensor_value_info("y", TensorProto.FLOAT, [1, 4])
graph = helper.make_graph(nodes, "net", [x], [y], [numpy_helper.from_array(weights, "w")])
opsets = [helper.make_opsetid("", 17), helper.make_opsetid("caffe", 1)]
model = helper.make_model(graph, opset_imports=opsets, ir_version=9).SerializeToString()

lamina.compile(model, calib=samples, plugin_path="gate/build", progress=False).save("gate.lam")
[ours] = lamina.load("gate.lam", plugin_path="gate/build").run(samples[:1])
np.testing.assert_allclose(ours, np.maximum(samples[:1] @ weights, 0), atol=0.15)
assert ours.any()

options = onnxruntime.SessionOptions()
options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
provider = lamina.ort.add_provider(options, calib=samples, plugin_path="gate/build")
[theirs] = onnxruntime.InferenceSession(model, options).run(None, {"x": samples[:1]})
assert theirs.tobytes() == ours.tobytes()
print(provider.explain())
