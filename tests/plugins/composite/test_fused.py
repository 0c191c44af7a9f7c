"""The operators that ONNX Runtime's optimisers write, against ONNX Runtime."""

import numpy as np
import onnx
import onnxruntime
import pytest
from onnxruntime.quantization import quantize_dynamic

from support.command import compile_model, lamina_json, refusal, run_model, shared, snr
from support.onnx_builder import Net, run_onnxruntime
from support.peer import assert_like_onnxruntime


def fused(net, op, *inputs, **attributes):
    return net.add(f"com.microsoft::{op}", *inputs, **attributes)


def more_outputs(net, *names):
    net.nodes[-1].output.extend(names)
    return [name for name in names if name]


def declared(net, feeds):
    for name, values in feeds.items():
        net.input(name, values.shape, values.dtype)
    return feeds


def test_products_and_their_activations(tmp_path):
    net = Net()
    shapes = {"image": (1, 4, 6, 6), "a": (5, 4), "b": (4, 2, 3, 4)}
    feeds = declared(net, {name: net.random(*shape) for name, shape in shapes.items()})
    conv = ["image", net.random(4, 2, 3, 3), net.random(4)]
    outputs = [
        fused(net, "FusedConv", *conv, *z, group=2, pads=[1] * 4, activation=kind, **more)
        for z, kind, more in [
            ([], "Relu", {}),
            (["image"], "Tanh", {}),
            ([], "LeakyRelu", {"activation_params": [0.3]}),
            ([], "HardSigmoid", {"activation_params": [0.3, 0.4]}),
            (["image"], "Clip", {"activation_params": [-0.5, 2.0]}),
        ]
    ]
    gemm = ["a", net.random(3, 4), net.random(3)]
    for kind, more in [
        ("Sigmoid", {}),
        ("Selu", {"activation_alpha": 1.5, "activation_gamma": 0.7}),
        ("ScaledTanh", {"activation_alpha": 1.5, "activation_beta": 0.7}),
    ]:
        outputs.append(fused(net, "FusedGemm", *gemm, transB=1, alpha=0.5, activation=kind, **more))
    outputs += [
        fused(net, "FusedMatMul", "a", "a", transA=1, alpha=0.25),
        fused(net, "FusedMatMul", "b", "b", transB=1),
        fused(net, "FusedMatMul", "b", "b", transBatchA=1, transBatchB=1, transA=1),
        fused(net, "Gelu", "a"),
        fused(net, "BiasGelu", "a", net.random(4)),
        fused(net, "FastGelu", "a", net.random(4)),
        fused(net, "QuickGelu", "a"),
    ]
    assert_like_onnxruntime(net, outputs, feeds, tmp_path)


def test_normalizations_and_embeddings(tmp_path):
    net = Net()
    tokens = net.rng.integers(0, 9, (2, 5)).astype(np.int32)
    mask = np.int32([[1, 1, 1, 0, 0], [1] * 5])
    feeds = {"x": net.random(2, 5, 8), "skip": net.random(2, 5, 8)}
    feeds = declared(net, {**feeds, "tokens": tokens, "segments": tokens % 2, "mask": mask})
    gain, offset, bias = (net.random(8) for _ in range(3))
    outputs = [fused(net, "SkipLayerNormalization", "x", "skip", gain, offset, bias, epsilon=0.1)]
    outputs += more_outputs(net, "", "", "sum")
    outputs.append(fused(net, "SkipSimplifiedLayerNormalization", "x", "skip", gain, bias))
    outputs.append(net.add("SimplifiedLayerNormalization", "x", gain, axis=-1, epsilon=0.1))
    tables = [net.random(rows, 8) for rows in (9, 7, 2)]
    embed = ["tokens", "segments", *tables, gain, offset, "mask"]
    outputs.append(fused(net, "EmbedLayerNormalization", *embed))
    outputs += more_outputs(net, "lengths", "embedded")
    assert_like_onnxruntime(net, outputs, feeds, tmp_path)


def test_attention(tmp_path):
    net = Net()
    feeds = {
        "x": net.random(2, 5, 8),
        "memory": net.random(2, 3, 8),
        "past": net.random(2, 2, 2, 3, 4),
        "ends": np.int32([3, 5]),
        "ends_and_starts": np.int32([4, 5, 1, 0]),
        "kept": np.int32([[1, 0, 1, 1, 0], [1] * 5]),
        "first": np.int64([2]),
    }
    declared(net, feeds)
    weights = [net.random(8, 24, deviation=0.4), net.random(24)]
    outputs = [
        fused(net, "Attention", "x", *weights, mask, num_heads=2)
        for mask in ["", "ends", "ends_and_starts", "kept"]
    ]
    outputs.append(fused(net, "Attention", "x", *weights, num_heads=2, qkv_hidden_sizes=[6, 6, 12]))
    biased = ["", "", net.random(1, 2, 5, 5)]
    outputs.append(fused(net, "Attention", "x", *weights, *biased, num_heads=2, scale=0.3))
    outputs.append(
        fused(net, "Attention", "x", *weights, "", "past", num_heads=2, unidirectional=1)
    )
    outputs += more_outputs(net, "present")
    outputs += [
        fused(net, "MultiHeadAttention", "x", "memory", "memory", net.random(24), num_heads=2),
        fused(net, "MultiHeadAttention", "x", "x", "x", "", "kept", num_heads=4),
        fused(net, "RotaryEmbedding", "x", "first", net.random(9, 2), net.random(9, 2)),
    ]
    assert_like_onnxruntime(net, outputs, feeds, tmp_path)


def test_causal_attention_to_other_positions_is_refused(tmp_path):
    """ONNX Runtime lets the last query see every key there, and ONNX's Attention does not."""
    net = Net()
    x, memory = net.input("x", [1, 1, 8]), net.input("memory", [1, 7, 8])
    y = fused(net, "MultiHeadAttention", x, memory, memory, num_heads=2, unidirectional=1)
    said = refusal("compile", net.save(tmp_path / "net.onnx", y), "-o", tmp_path / "net.lam")
    assert "a new key for each query" in said


@pytest.mark.parametrize("has_zero_points", [False, True])
def test_weights_of_four_bits_in_blocks(tmp_path, has_zero_points):
    net = Net()
    feeds = declared(net, {"x": net.random(3, 40)})
    packed, zeros = (net.rng.integers(0, 256, shape, np.uint8) for shape in [(5, 3, 8), (10,)])
    operands = [packed, net.random(15), *([zeros] if has_zero_points else [])]
    y = fused(net, "MatMulNBits", "x", *operands, K=40, N=5, bits=4, block_size=16)
    assert_like_onnxruntime(net, [y], feeds, tmp_path)


def optimised(model, level):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = level
    options.optimized_model_filepath = str(model.with_name("saved.onnx"))
    onnxruntime.InferenceSession(str(model), options)
    return model.with_name("saved.onnx")


def test_a_dynamically_quantized_model_that_was_optimised_afterwards(tmp_path):
    net = Net()
    x = net.input("x", [4, 32])
    left, right = (net.add("MatMul", x, net.random(32, 16)) for _ in range(2))
    y = net.add("MatMul", net.add("Mul", left, right), net.random(16, 8))
    y = net.add("Add", y, net.random(8))
    model = net.save(tmp_path / "net.onnx", y)
    onnx.save(onnx.shape_inference.infer_shapes(onnx.load(model)), model)
    quantize_dynamic(model, tmp_path / "dynamic.onnx")
    level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    saved = optimised(tmp_path / "dynamic.onnx", level)
    kinds = {node.op_type for node in onnx.load(saved).graph.node}
    assert {"DynamicQuantizeMatMul", "MatMulIntegerToFloat"} <= kinds
    values = net.random(4, 32)
    [result] = run_model(compile_model(saved, tmp_path / "net.lam"), values)
    assert snr(run_onnxruntime(model, values)[0], result) > 35


@pytest.mark.parametrize(
    "op, words",
    [
        ("com.microsoft.nchwc::Conv", "ORT_ENABLE_EXTENDED"),
        ("com.microsoft::EPContext", "another accelerator"),
    ],
)
def test_a_model_that_was_built_for_other_hardware_is_called_that(tmp_path, op, words):
    net = Net()
    model = net.save(tmp_path / "net.onnx", net.add(op, net.input("x", [1, 8, 4, 4])))
    assert words in refusal("compile", model, "-o", tmp_path / "net.lam")


def test_openseeface(tmp_path):
    model = shared("models/more/openseeface-detector/mnv3_detection_opt.onnx")
    x = Net().random(1, 3, 224, 224)
    artifact = compile_model(model, tmp_path / "net.lam")
    assert "Relu" not in {layer["op"] for layer in lamina_json("inspect", artifact)["layers"]}
    for wanted, got in zip(run_onnxruntime(model, x), run_model(artifact, x), strict=True):
        assert snr(wanted, got) > 80
