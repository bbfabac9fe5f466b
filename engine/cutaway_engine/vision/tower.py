"""A vision tower's weights, and the layers that all towers are made of."""

from functools import partial
from pathlib import Path
from typing import Any

import mlx.core as mx

from .. import device

_FUSED_WIDTHS = (64, 80, 128)  # for heads of any other width, Metal would hold every score in memory


def read_weights(files: list[Path], prefixes: tuple[str, ...]) -> dict[str, mx.array]:
    """Lazily, under one set of names whether the publisher or mlx-vlm wrote them."""
    weights: dict[str, mx.array] = {}
    for file in files:
        weights |= mx.load(str(file))  # type: ignore[arg-type]
    named = {
        name.removeprefix("model.").replace("visual.", "vision_tower."): array for name, array in weights.items()
    }
    return {name: array for name, array in named.items() if name.startswith(prefixes)}


class Tower:
    """Owns the weights, unpacked and in the precision that this device computes in. They are read on first use."""

    def __init__(self, stored: dict[str, mx.array], quantization: dict[str, Any]) -> None:
        weights = dict(stored)
        for name in [name.removesuffix(".scales") for name in stored if name.endswith(".scales")]:
            own = quantization.get(name)
            settings = own if isinstance(own, dict) else quantization
            weights[f"{name}.weight"] = mx.dequantize(
                weights[f"{name}.weight"],
                weights.pop(f"{name}.scales"),
                weights.pop(f"{name}.biases", None),
                settings["group_size"],
                settings["bits"],
                settings.get("mode", "affine"),
            )
        self.dtype = (
            mx.float32 if device.prefers_f32() else max(weights.values(), key=lambda array: array.size).dtype
        )
        self.weights = {name: array.astype(self.dtype) for name, array in weights.items()}
        self.nbytes = sum(array.nbytes for array in self.weights.values())

    def layers(self, stack: str) -> list[str]:
        """The names of a stack's layers, in order."""
        numbers = {name.removeprefix(stack).split(".")[1] for name in self.weights if name.startswith(f"{stack}.")}
        return [f"{stack}.{number}" for number in range(len(numbers))]

    def dense(self, name: str, values: mx.array) -> mx.array:
        weight = self.weights[f"{name}.weight"].T
        bias = self.weights.get(f"{name}.bias")
        return values @ weight if bias is None else mx.addmm(bias, values, weight)

    def layer_norm(self, name: str, values: mx.array, eps: float = 1e-6) -> mx.array:
        return mx.fast.layer_norm(values, self.weights[f"{name}.weight"], self.weights[f"{name}.bias"], eps)

    def convolve(self, name: str, patches: mx.array) -> mx.array:
        """A convolution whose stride is its size. One over frames sees a still picture in each of them."""
        weight = self.weights[f"{name}.weight"]
        if weight.shape[-1] != 3:  # PyTorch has the colours first, and MLX last
            weight = mx.moveaxis(weight, 1, -1)
        weight = weight.reshape(len(weight), -1, patches.shape[-1]).sum(axis=1)
        return mx.addmm(self.weights[f"{name}.bias"], patches.astype(self.dtype), weight.T)


def blocks_of(grid: mx.array, size: int) -> mx.array:
    """Squares of a grid, row by row: [rows, columns, width] to [squares, size * size, width]."""
    rows, columns, width = grid.shape
    return (
        grid.reshape(rows // size, size, columns // size, size, width)
        .swapaxes(1, 2)
        .reshape(-1, size * size, width)
    )


def coordinates(rows: int, columns: int) -> mx.array:
    """Each cell's row and column: [rows, columns, 2]."""
    return mx.stack(list(mx.meshgrid(mx.arange(rows), mx.arange(columns), indexing="ij")), axis=-1)


def angles_at(places: mx.array, base: float, count: int) -> mx.array:
    # places: [tokens, 2]; the result: [tokens, 2, count]
    return places[..., None] * base ** (-mx.arange(count) / count)


def rotate(values: mx.array, angles: mx.array) -> mx.array:
    """Rotary embedding, which pairs the last axis's first half with its second."""
    first, second = mx.split(values.astype(mx.float32), 2, axis=-1)
    cos = mx.cos(angles)
    sin = mx.sin(angles)
    return mx.concatenate([first * cos - second * sin, second * cos + first * sin], axis=-1).astype(values.dtype)


def attend(queries: mx.array, keys: mx.array, values: mx.array, scale: float) -> mx.array:
    """Every patch sees every other: [tokens, heads, width] each, to [tokens, heads * width]."""
    width = queries.shape[-1]
    spare = (
        0 if device.prefers_f32() else min((fused - width for fused in _FUSED_WIDTHS if fused >= width), default=0)
    )
    parts = [part.swapaxes(0, 1)[None] for part in (queries, keys, values)]
    parts = [mx.pad(part, [(0, 0), (0, 0), (0, 0), (0, spare)]) for part in parts] if spare else parts
    mixed = mx.fast.scaled_dot_product_attention(parts[0], parts[1], parts[2], scale=scale)
    return mixed[0, ..., :width].swapaxes(0, 1).flatten(1)


@partial(mx.compile, shapeless=True)
def gelu_tanh(values: mx.array) -> mx.array:
    """MLX's own raises to a power, which takes a CPU four times as long."""
    return values * mx.sigmoid(values * (1.5957691216 + 0.0713548163 * values * values))
