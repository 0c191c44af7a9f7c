import pytest

from support.onnx_builder import Net
from support.peer_check import assert_agrees


@pytest.mark.parametrize("seed", range(16))
def test_agrees_with_onnxruntime(tmp_path, seed):
    net = Net(seed)
    rank = seed % 3 + 1
    group, inputs, outputs = [(1, 19, 21), (2, 3, 5), (6, 1, 1), (3, 2, 1)][seed % 4]

    def pick(low, high, count=rank):
        return net.rng.integers(low, high + 1, count).tolist()

    shape = [2, group * inputs, *pick(4, 6)]
    strides = pick(1, 3)
    y = net.add(
        "ConvTranspose",
        net.input("x", shape),
        net.random(group * inputs, outputs, *pick(2, 4)),
        net.random(group * outputs),
        group=group,
        strides=strides,
        dilations=pick(1, 2),
        pads=pick(0, 2, 2 * rank),
        output_padding=[pick(0, stride - 1)[0] for stride in strides],
    )
    assert_agrees(
        net.save(tmp_path / "net.onnx", y), {"x": net.random(*shape)}, "f32", "int8", "int16"
    )
