"""Seeded networks of awkward sizes: 1 to 3 spatial axes, batches, branches and odd weights."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from onnx import helper, shape_inference

from support.command import Array
from support.onnx_builder import Net

T = TypeVar("T")
MOST_VALUES = 20_000


class RandomNet(Net):
    def __init__(self, seed: int) -> None:
        super().__init__(seed, opset=22)
        self.rank = self.pick([1, 2, 2, 2, 3])
        sizes = self.integers(3, [70, 26, 9][self.rank - 1])
        self.shape = [self.pick([1, 1, 2, 3]), self.pick([1, 3, 4, 8, 17]), *sizes]
        self.shapes = {self.input("x", self.shape): self.shape}
        self.filters: list[tuple[str, list[int]]] = []  # For later layers to share.
        steps: list[Callable[[str], str]] = [
            *[self.convolution] * 4,
            *[self.activation] * 3,
            *[self.join] * 2,
            *[self.pool, self.resize, self.normalization, self.rearrangement],
            *[self.transposed_convolution, self.gate, self.product, self.attention, self.statistic],
        ]
        x = "x"
        for _ in range(self.pick(range(3, 11))):
            x = self.attempt(self.pick(steps), x)
        last = self.head(x)
        # An output that other layers read as well.
        self.outputs = (
            [last, self.pick(list(self.shapes)[1:])] if x != "x" and self.chance(0.4) else [last]
        )
        self.outputs = list(dict.fromkeys(self.outputs))

    def write(self, path: Path) -> Path:
        return self.save(path, *self.outputs)

    def samples(self, count: int) -> Array:
        return self.random(count * self.shape[0], *self.shape[1:])

    def pick(self, options: Sequence[T]) -> T:
        return options[int(self.rng.integers(len(options)))]

    def chance(self, probability: float) -> bool:
        return bool(self.rng.random() < probability)

    def integers(self, least: int, most: int) -> list[int]:
        """One for each spatial axis."""
        return [self.pick(range(least, most + 1)) for _ in range(self.rank)]

    def attempt(self, step: Callable[[str], str], x: str) -> str:
        """Takes the step back if its result is empty or large."""
        count = len(self.nodes)
        y = step(x)
        graph = helper.make_graph(self.nodes, "net", self.inputs, [], self.constants)
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", self.opsets[""])])
        types = {v.name: v.type for v in shape_inference.infer_shapes(model).graph.value_info}
        shape = [dim.dim_value for dim in types[y].tensor_type.shape.dim] if y in types else []
        if shape and min(shape) > 0 and np.prod(shape) <= MOST_VALUES:
            self.shapes[y] = shape
            return y
        del self.nodes[count:]
        return x

    def window(self, x: str, kernel: list[int], dilates: bool) -> dict[str, Any]:
        """Uneven pads, each less than the kernel."""
        dilations = [
            self.pick([1, 1, 2]) if dilates and 2 * k - 1 <= size else 1
            for k, size in zip(kernel, self.shapes[x][2:], strict=True)
        ]
        options: dict[str, Any] = {"kernel_shape": kernel, "dilations": dilations}
        options["strides"] = [self.pick([1, 1, 2, 3]) for _ in kernel]
        options["pads"] = [self.pick(range(k)) for k in kernel * 2]
        return options

    def kernel(self, x: str) -> list[int]:
        return [min(self.pick([1, 2, 3, 3, 5]), size) for size in self.shapes[x][2:]]

    def convolution(self, x: str) -> str:
        channels, *sizes = self.shapes[x][1:]
        group = self.pick([g for g in [1, 1, 2, channels] if channels % g == 0])
        count = group * self.pick([1, 2] if group == channels > 1 else [1, 3, 8, 19])
        shape = [count, channels // group, *self.kernel(x)]
        fitting = [
            (name, s)
            for name, s in self.filters
            if s[1] == channels and all(k <= size for k, size in zip(s[2:], sizes, strict=True))
        ]
        if fitting and self.chance(0.6):
            (weights, shape), group = self.pick(fitting), 1
        else:
            values = self.random(*shape, deviation=float(np.prod(shape[1:])) ** -0.5)
            if count > 1:
                values[self.pick(range(count))] *= self.pick([0, 1e-9, 1, 1])
            weights = self.constant(values)
            self.filters.append((weights, shape))
        bias = [self.random(shape[0], deviation=self.pick([0.1, 1]))] if self.chance(0.8) else []
        options = self.window(x, shape[2:], dilates=True)
        if self.chance(0.4):
            options = {"auto_pad": self.pick(["SAME_UPPER", "SAME_LOWER"])}
        return self.add("Conv", x, weights, *bias, group=group, **options)

    def transposed_convolution(self, x: str) -> str:
        channels, kernel, strides = self.shapes[x][1], self.integers(1, 4), self.integers(1, 2)
        group = self.pick([1, channels])
        count = self.pick([1, 5]) if group == 1 else 1
        weights = self.random(channels, count, *kernel, deviation=(channels / group) ** -0.5)
        return self.add(
            "ConvTranspose",
            x,
            weights,
            self.random(count * group, deviation=0.1),
            group=group,
            strides=strides,
            pads=[self.pick(range((k + 1) // 2)) for k in kernel * 2],
            output_padding=[self.pick(range(stride)) for stride in strides],
        )

    def pool(self, x: str) -> str:
        options = self.window(x, self.kernel(x), dilates=self.chance(0.3))
        options["ceil_mode"] = self.pick([0, 1])
        if max(options["dilations"]) > 1:  # Else a window might hold only padding.
            del options["pads"]
        if self.chance(0.5):
            return self.add("MaxPool", x, **options)
        return self.add("AveragePool", x, count_include_pad=self.pick([0, 1]), **options)

    def activation(self, x: str) -> str:
        kinds = "Relu Relu Clip PRelu LeakyRelu Sigmoid Tanh HardSwish HardSigmoid Gelu Elu Abs Mul"
        kind = self.pick(kinds.split())
        if kind == "Clip":
            return self.add(kind, x, np.array(-0.5, np.float32), np.array(1.5, np.float32))
        if kind == "PRelu":
            return self.add(kind, x, self.random(self.shapes[x][1], *[1] * self.rank) / 4)
        return self.add(kind, x, self.add("Sigmoid", x)) if kind == "Mul" else self.add(kind, x)

    def join(self, x: str) -> str:
        shape = self.shapes[x]
        if self.chance(0.5):
            other = self.pick([name for name, s in self.shapes.items() if s == shape])
            kind = self.pick(["Add", "Add", "Mul", "Max"] + ["Sub"] * (other != x))
            return self.add(kind, x, other)
        axis = self.pick([1, 1, len(shape) - 1])
        fitting = [
            name
            for name, s in self.shapes.items()
            if np.array_equal(np.delete(s, axis), np.delete(shape, axis))
        ]
        return self.add("Concat", self.pick(fitting), x, axis=axis)

    def gate(self, x: str) -> str:
        pooled = self.add(self.pick(["GlobalAveragePool", "GlobalMaxPool"]), x)
        return self.add("Mul", x, self.add("Sigmoid", pooled))

    def product(self, x: str) -> str:
        depth = self.shapes[x][-1]
        return self.add("MatMul", x, self.random(depth, self.pick([3, 16]), deviation=depth**-0.5))

    def attention(self, x: str) -> str:
        length, depth = self.shapes[x][-2:]
        order = [*range(self.rank), self.rank + 1, self.rank]
        scores = self.add("MatMul", x, self.add("Transpose", x, perm=order))
        scores = self.add("Div", scores, np.array(depth, np.float32))
        if self.chance(0.5):
            future = np.triu(np.full((length, length), self.pick([-100, -np.inf]), np.float32), 1)
            scores = self.add("Add", scores, future)
        return self.add("MatMul", self.add("Softmax", scores), x)

    def statistic(self, x: str) -> str:
        axes = np.array(self.pick([[1], [-1], range(2, self.rank + 2)]))
        kind = self.pick(["Mean", "Max", "Min", "L1", "L2"])
        found = self.add(f"Reduce{kind}", x, axes)
        if kind.startswith("L"):
            return self.add("Div", x, self.add("Add", found, np.array(1, np.float32)))
        return self.add("Add", x, found)

    def normalization(self, x: str) -> str:
        channels, *sizes = self.shapes[x][1:]
        gain, offset = 1 + self.random(channels, deviation=0.2), self.random(channels) / 4
        if self.chance(0.3) and np.prod(sizes) > 8 and x == "x":
            return self.add("InstanceNormalization", x, gain, offset)
        if self.chance(0.3):
            return self.add("LayerNormalization", x, 1 + self.random(sizes[-1]) / 4, epsilon=0.01)
        return self.add("BatchNormalization", x, gain, offset, -offset, gain**2)

    def resize(self, x: str) -> str:
        mode = self.pick(["nearest", "linear"] + ["cubic"] * (self.rank == 2))
        places = ["half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric"]
        place = self.pick([*places, "half_pixel_symmetric", "tf_crop_and_resize"])
        options: dict[str, Any] = {"coordinate_transformation_mode": place}
        roi: str | Array = ""
        if place == "tf_crop_and_resize":
            ends = self.rng.uniform([[-0.1], [0.6]], [[0.4], [1.1]], (2, self.rank))
            roi = np.hstack([[[0, 0], [1, 1]], ends]).astype(np.float32).ravel()
        elif mode != "nearest" and self.rank == 2:
            options["antialias"] = self.pick([0, 0, 1])
        if mode == "nearest":
            rounding = ["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]
            options["nearest_mode"] = self.pick(rounding)
        if mode == "cubic":
            options["exclude_outside"] = self.pick([0, 1])
        if place == "tf_crop_and_resize":  # Peers differ on its scales, and on sizes that stay.
            sizes = [n + self.pick([-1, 1, 4]) for n in self.shapes[x][2:]]
            target: list[str | Array] = ["", np.array([*self.shapes[x][:2], *sizes])]
        elif mode == "nearest" or self.chance(0.5):
            # Powers of two, so that no pixel lies on a tie by rounding alone.
            factors = [self.pick([1, 2, 2, 4] + [0.5] * (n % 2 == 0)) for n in self.shapes[x][2:]]
            target = [np.array([1, 1, *factors], np.float32)]
        else:
            sizes = [self.pick(range(2, 2 * n + 2)) for n in self.shapes[x][2:]]
            target = ["", np.array([*self.shapes[x][:2], *sizes])]
        return self.add("Resize", x, roi, *target, mode=mode, **options)

    def rearrangement(self, x: str) -> str:
        shape = self.shapes[x]
        kind = self.pick(["Transpose", "Slice", "Pad", "shuffle"])
        if kind == "Transpose":
            return self.add(kind, x, perm=[0, *map(int, 1 + self.rng.permutation(self.rank + 1))])
        if kind == "Slice":
            axis, step = self.pick(range(1, len(shape))), self.pick([1, 2, -1])
            bounds = [-1, -1000] if step < 0 else [self.pick([0, 1]), self.pick([-1, 1000])]
            return self.add(kind, x, *(np.array([n]) for n in [*bounds, axis, step]))
        if kind == "Pad":
            pads = [[0, 0, *(self.pick(range(min(n, 3))) for n in shape[2:])] for _ in range(2)]
            return self.add(
                kind, x, np.ravel(pads), mode=self.pick(["constant", "reflect", "edge"])
            )
        groups = next(g for g in [2, 3, 1] if shape[1] % g == 0)
        split = self.add("Reshape", x, np.array([shape[0], groups, -1, *shape[2:]]))
        swapped = self.add("Transpose", split, perm=[0, 2, 1, *range(3, self.rank + 3)])
        return self.add("Reshape", swapped, np.array(shape))

    def head(self, x: str) -> str:
        if self.chance(0.6) and x != "x":
            return x
        depth = int(np.prod(self.shapes[x][1:]))
        weights = self.random(10, depth, deviation=depth**-0.5)
        y = self.add("Gemm", self.add("Flatten", x), weights, self.random(10), transB=1)
        return self.add("Softmax", y) if self.chance(0.5) else y
