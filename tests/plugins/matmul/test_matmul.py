import numpy as np
import pytest

from support.command import compile_model, lamina_json, run_model
from support.onnx_builder import Net
from support.peer_check import assert_agrees

FOUR = np.array(4, np.float32)


@pytest.mark.parametrize("c", [(), (6,), (1, 6), (5, 1), (5, 6)])
@pytest.mark.parametrize("alpha, beta", [(1.0, 1.0), (0.5, -2.0)])
def test_gemm_takes_every_form_of_c(tmp_path, c, alpha, beta):
    net = Net()
    y = net.add(
        "Gemm",
        net.input("x", [9, 5]),
        net.random(6, 9),
        net.random(*c),
        transA=1,
        transB=1,
        alpha=alpha,
        beta=beta,
    )
    assert_agrees(
        net.save(tmp_path / "net.onnx", y), {"x": net.random(9, 5)}, "f32", "int8", "int16"
    )


def test_attention_and_weights_on_the_left(tmp_path):
    net = Net()
    x = net.input("x", [2, 3, 17, 24])
    keys = net.add("Transpose", net.add("MatMul", x, net.random(24, 24)), perm=[0, 1, 3, 2])
    y = net.add("MatMul", net.random(5, 17), net.add("MatMul", x, keys))
    assert_agrees(
        net.save(tmp_path / "net.onnx", y), {"x": net.random(2, 3, 17, 24)}, "f32", "int8", "int16"
    )


def scaled_operands(net, queries, keys):
    return net.add("MatMul", net.add("Mul", np.float32(0.3), queries), net.add("Div", keys, FOUR))


def scaled_everywhere(net, queries, keys):
    return net.add("Mul", net.add("Div", scaled_operands(net, queries, keys), FOUR), -FOUR / 3)


def reciprocal(net, queries, keys):
    return net.add("Div", FOUR, net.add("MatMul", queries, keys))


def shared_product(net, queries, keys):
    product = net.add("MatMul", queries, keys)
    return net.add("Add", net.add("Mul", product, FOUR), product)


def more_axes(net, queries, keys):
    return net.add("Mul", net.add("MatMul", queries, keys), FOUR.reshape(1, 1, 1, 1))


@pytest.mark.parametrize(
    "build, layers",
    [
        (scaled_operands, ["lamina::ScaledMatMul"]),
        (scaled_everywhere, ["lamina::ScaledMatMul"]),
        (reciprocal, ["MatMul", "Div"]),
        (shared_product, ["MatMul", "Mul", "Add"]),
        (more_axes, ["MatMul", "Mul"]),
    ],
)
def test_a_constant_factor_moves_into_a_product_of_activations(tmp_path, build, layers):
    net = Net()
    y = build(net, net.input("q", [2, 7, 9]), net.input("k", [2, 9, 5]))
    model = net.save(tmp_path / "net.onnx", y)
    feeds = {"q": 3 + net.random(2, 7, 9), "k": 3 + net.random(2, 9, 5)}
    assert_agrees(model, feeds, "int8", "int16", "f32")
    found = lamina_json("inspect", model.with_suffix(".lam"))["layers"]
    assert [layer["op"] for layer in found] == layers


def test_bias_and_relu_fold_into_matmul(tmp_path):
    net = Net()
    y = net.add("MatMul", net.input("x", [2, 7, 9]), net.random(9, 20))
    model = net.save(tmp_path / "net.onnx", net.add("Relu", net.add("Add", y, net.random(20))))
    assert_agrees(model, {"x": net.random(2, 7, 9)}, "int8", "f32")
    ops = {layer["op"] for layer in lamina_json("inspect", model.with_suffix(".lam"))["layers"]}
    assert "MatMul" in ops and not ops & {"Add", "Relu"}


def test_a_row_longer_than_the_scratchpad_is_split(tmp_path):
    target = tmp_path / "small.yaml"
    target.write_text(
        "name: small\nclock_mhz: 500\nmacs_per_cycle: {int8: 256, int16: 64, f32: 4}\n"
        "memories:\n  - {name: l2, size: 16KiB, bytes_per_cycle: 32}\n"
        "  - {name: ddr, size: 512MiB, bytes_per_cycle: 4}\n"
        "dma: {channels: 4, dimensions: 3, setup_cycles: 100}\n"
    )
    net = Net()
    y = net.add("Gemm", net.input("x", [1, 25088]), net.random(40, 25088), net.random(40), transB=1)
    x = net.random(1, 25088)
    artifact = compile_model(
        net.save(tmp_path / "net.onnx", y), tmp_path / "net.lam", "--target", target, calib=x
    )
    np.testing.assert_equal(
        run_model(artifact, x, "--executor", "sim"),
        run_model(artifact, x, "--executor", "reference"),
    )
