"""Convolutions, dense layers and embeddings."""

from dataclasses import replace

import torch

from ...kernels.activations import RELU
from ...kernels.convolution.geometry import Axis, Geometry
from ...kernels.convolution.sparse import sparse_gradients
from ...kernels.embedding import Lookup
from ...kernels.layout import Input, Padded
from ...kernels.node import Derived, Gradients, Node
from ...kernels.pooling import Pool, Window, Winner
from ...kernels.segments import Segments, Spaced, Spacing
from ...kernels.view import C, H, N, Shape, W
from ..lanes import convolve
from ..operand import Operand, completed, require, standard
from .registry import Size, pair, rule
from .shapes import subsample

MOST_MERGED = 16  # groups computed as one, with zeros between them


def _convolve(x: Operand, source: Node, weights: Node, geometry: Geometry, shape: Shape) -> Node:
    require(min(shape) > 0, "a kernel larger than its input")
    if geometry.groups > 1 and not geometry.groups == source.shape.channels == shape.channels:
        weights, geometry = _merge_groups(x.like(weights, (N, H, W, C)), geometry)
    return convolve(x.builder, source, weights, geometry, shape)


def _merge_groups(weights: Operand, geometry: Geometry) -> tuple[Node, Geometry]:
    """Joins groups into ones of whole vectors, whose weights are block-diagonal."""
    first, height, width, last = weights.shape
    groups, lanes = geometry.groups, weights.builder.target.lanes
    fitting = (
        m for m in range(1, groups) if groups % m == (first // groups * m) % lanes == (last * m) % lanes == 0
    )
    if (merged := next(fitting, groups)) == 1:
        return weights.node, geometry
    require(merged <= MOST_MERGED, "many narrow groups")
    place = torch.arange(first, device="cpu") // (first // groups) % merged
    diagonal = weights.builder.table(
        (place.view(-1, 1, 1, 1) == torch.arange(merged, device="cpu").view(-1, 1)).float()
    )
    axes = weights.axes
    blocks = weights.like(weights.reshaped((first, height * width, 1, last), axes).on(axes) * diagonal)
    return blocks.reshaped((first, height, width, merged * last), axes).on(axes), replace(
        geometry, groups=groups // merged
    )


def _biased(x: Operand, node: Node, bias: Operand | None, axes: tuple[int, ...]) -> Operand:
    require(bias is None or bias.rank == 1, "a bias that is not a vector")
    return x.like(node if bias is None else node + bias.on((C,)), axes)


@rule("linear", "heavy")
def linear(input: Operand, weight: Operand, bias: Operand | None = None) -> Operand:
    require(weight.rank == 2, "a weight that is not a matrix")
    leading = (
        axis if axis != C and length > 1 else None
        for axis, length in zip(input.axes[:-1], input.shape, strict=False)
    )
    axes = (*(N, H, W)[: input.rank - 1], C) if isinstance(input.node, Input) else completed([*leading, C])
    source = input.on(axes)
    shape = source.shape._replace(channels=weight.shape[0])
    return _biased(input, _convolve(input, source, weight.on((N, C)), Geometry(), shape), bias, axes)


def _whole_width(
    input: Operand, weight: Operand, bias: Operand | None, stride: int, padding: int, dilation: int
) -> Operand | None:
    """A kernel as large as its image is a dense layer; one as wide as its one map is a 1-D convolution."""
    if input.shape[2:] == weight.shape[2:] and not padding:
        stored_last = isinstance(weight.node, Input) and weight.node.view.strides[weight.axes[1]] == 1
        flat = (it.permuted((0, 2, 3, 1) if stored_last else range(4)) for it in (input, weight))
        rows, kernels = (it.reshaped((it.shape[0], it.node.shape.size // it.shape[0])) for it in flat)
        result = linear(rows, kernels, bias)
    elif input.shape[1] == 1:
        rows, kernels = (
            it.reshaped((it.shape[0], *it.shape[2:])).permuted((0, 2, 1)) for it in (input, weight)
        )
        result = convolution(rows, kernels, bias, stride, padding, dilation)
    else:
        return None
    return result.reshaped((*result.shape, 1, 1)[:4])


@rule("conv1d conv2d", "heavy")
def convolution(
    input: Operand,
    weight: Operand,
    bias: Operand | None = None,
    stride: Size = 1,
    padding: Size | str = 0,
    dilation: Size = 1,
    groups: int = 1,
) -> Operand:
    rank, axes = weight.rank, standard(weight.rank)
    require(input.rank == rank, "an input without a batch dimension")
    taps, strides, dilations = (pair(it, rank, 1) for it in (weight.shape[2:], stride, dilation))
    plain = [
        Axis(count, step, gap if count > 1 else 1)
        for count, step, gap in zip(taps, strides, dilations, strict=True)
    ]
    if isinstance(padding, str):
        pads = [
            [axis.reach // 2, axis.reach - axis.reach // 2] if padding == "same" else [0, 0] for axis in plain
        ]
    else:
        pads = [[pad, pad] for pad in pair(padding, rank, 0)]
    as_wide = (
        rank == 4 and input.shape[3] == taps[1] > 1 and pads == [[pads[0][0]] * 2, [0, 0]] and groups == 1
    )
    if as_wide and (result := _whole_width(input, weight, bias, strides[0], pads[0][0], plain[0].dilation)):
        return result
    source = input.on(axes)
    while isinstance(source, Padded) and source.fill == 0 and source.axis in (H, W):
        before, after = pads[source.axis - H]
        pads[source.axis - H], source = [before + source.before, after + source.after], source.source
    lengths = []
    for i, (axis, (before, after)) in enumerate(zip(plain, pads, strict=True)):
        lengths.append((source.shape[H + i] + before + after - axis.reach - 1) // axis.stride + 1)
        if axis.taps == 1 and before == after == 0:  # a stride then only picks pixels
            source, axis = subsample(input.like(source), H + i, axis.stride).node, Axis()
        plain[i] = replace(axis, padding=before)
    shape = Shape(input.shape[0], lengths[0], lengths[1], weight.shape[0])
    return _biased(
        input,
        _convolve(input, source, weight.on(axes), Geometry(plain[0], plain[1], groups), shape),
        bias,
        axes,
    )


@rule("packed_maxima", "heavy")
def packed_maxima(input: Operand, weight: Operand, bounds: Operand) -> Operand:
    """The zeros between the texts exist only on the convolution's way in."""
    source, weights = input.on(standard(3)), weight.on(standard(3))
    rows, axis = source.shape.height, Axis(weights.shape.height)
    segments = Segments(bounds.indices((H,), rows + 1), rows, axis.reach)
    spacing, shape = Spacing(segments), Shape(1, int(segments.length), 1, weights.shape.images)
    responses = _convolve(input, Spaced(source, spacing), weights, Geometry(axis), shape)
    maxima = Pool(responses, segments, Window.whole(1), maximum=True)

    def gradients(delta: Node) -> Gradients:
        return sparse_gradients(source, weights, axis, delta, Winner(maxima), spacing)

    return input.like(RELU(Derived(maxima, [source, weights], gradients)), (H, C))


@rule("conv_transpose1d conv_transpose2d", "heavy")
def transposed_convolution(
    input: Operand,
    weight: Operand,
    bias: Operand | None = None,
    stride: Size = 1,
    padding: Size = 0,
    output_padding: Size = 0,
    groups: int = 1,
    dilation: Size = 1,
) -> Operand:
    rank, axes = weight.rank, standard(weight.rank)
    source = input.on(axes)
    settings = zip(
        *(pair(it, rank, 1) for it in (weight.shape[2:], stride, dilation)),
        pair(padding, rank, 0),
        strict=True,
    )
    rows, columns = (Axis(*setting) for setting in settings)
    height, width = (
        (length - 1) * axis.stride - 2 * axis.padding + axis.reach + extra + 1
        for length, axis, extra in zip(
            source.shape[H:C], (rows, columns), pair(output_padding, rank, 0), strict=True
        )
    )
    shape = Shape(input.shape[0], height, width, weight.shape[1] * groups)
    return _biased(
        input,
        _convolve(input, source, weight.on(axes), Geometry(rows, columns, groups).transposed(), shape),
        bias,
        axes,
    )


@rule("embedding", "heavy", functional_only=True)
def embedding(
    input: Operand,
    weight: Operand,
    padding_idx: int | None = None,
    max_norm: float | None = None,
    norm_type: float = 2.0,
    scale_grad_by_freq: bool = False,
    sparse: bool = False,
) -> Operand:
    require(
        max_norm is None and not scale_grad_by_freq and not sparse, "max_norm, scale_grad_by_freq or sparse"
    )
    axes, rows = (N, H, W)[: input.rank], weight.shape[0]
    frozen = -1 if padding_idx is None else padding_idx % rows
    return input.like(Lookup(weight.on((N, C)), input.indices(axes, rows), frozen), (*axes, C))
