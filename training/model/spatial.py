"""Attention from a candidate's poses to boxes or lane points, weighted by a Gaussian of the distance.

B is the batch, K the candidates and T the rows. The loops over all three are compiled: as tensor operations
they took a third of the small planner's time. They run on the CPU, in single precision.
"""

from functools import partial
from typing import Any

import numpy as np
import torch
from numba import njit
from numpy import float32
from numpy.typing import NDArray
from torch import Tensor, nn

from ...common.compiling import entry_point

QUERY_POSES = slice(9, None, 10)
"""Those at 1, 2, 3 and 4 s. Each has a head."""
_HEADS, _VALUES = 4, 4
_OUTPUTS = 3 + _VALUES
"""Of a head: the weighted means of 1, of the offsets ahead and to the left, and of the values."""
_AHEAD_SCALE = float32(0.2)
# Added to the attention weights' sum, so that a head far from every object returns about zero.
_NULL_WEIGHT = float32(0.02)

Array = NDArray[float32]
# `fastmath` lets sums be reordered, and so vectorised.
_vectorised = njit(fastmath=True, error_model="numpy")
_inlined = njit(inline="always")


class SpatialAttention(nn.Module):
    """A head takes one pose, and moves the rows at constant velocity to that time.

    It returns the mean of their values and of their offsets in the pose's frame. The bandwidths along and
    across it are learned. Dot-product attention can learn the same, but not from a few hundred scenes.
    """

    def __init__(self, width: int) -> None:
        super().__init__()
        self.log_bandwidth = nn.Parameter(torch.tensor([6.0, 1.5]).log().repeat(_HEADS, 1))
        self.value = nn.Linear(width, _HEADS * _VALUES)
        self.out = nn.Linear(_HEADS * _OUTPUTS, width)

    def forward(self, poses: Array, rows: Tensor, tokens: Tensor) -> Tensor:
        """(B, K, width), from what `arrange_poses` gives, (B, T, columns) rows and their tokens.

        A row starts with 1 (0 for padding), x and y in metres, and v_x and v_y in m/s.
        """
        return self.out(_Attend.apply(poses, rows, self.log_bandwidth, self.value(tokens)))


def arrange_poses(vocabulary: Tensor, candidates: Tensor | None) -> Array:
    """(B or 1, heads, 4, K): x, y, and the heading's cosine and sine, of (B, K) candidates or of all."""
    poses = _to_array(vocabulary[:, QUERY_POSES])
    poses = poses[None] if candidates is None else poses.take(candidates.cpu().numpy(), axis=0)
    x, y, heading = np.ascontiguousarray(poses.transpose(3, 0, 2, 1))
    return np.stack([x, y, np.cos(heading), np.sin(heading)], axis=2)


class _Attend(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, poses: Array, rows: Tensor, log_bandwidth: Tensor, values: Tensor) -> Tensor:
        scales: Array = _to_array((-2 * log_bandwidth).exp() * -0.5)
        inputs = poses, _to_array(rows), scales, _to_array(values)
        means, totals = _forward(*inputs)
        ctx.differentiate = partial(_backward, *inputs, means, totals)
        return torch.tensor(means, device=values.device)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        (gradient,) = gradients
        arrays = ctx.differentiate(_to_array(gradient))
        return None, None, *(torch.from_numpy(each).to(gradient.device) for each in arrays)


def _to_array(tensor: Tensor) -> Array:
    return np.ascontiguousarray(tensor.float().numpy(force=True))


@entry_point
def _forward(poses: Array, rows: Array, scales: Array, values: Array) -> tuple[Array, Array]:
    """The (B, K, heads × outputs) means, and the (B, heads, K) total weights that they were divided by."""
    count = poses.shape[3]
    means = np.empty((len(rows), count, _HEADS * _OUTPUTS), float32)
    totals, sums = np.empty((len(rows), _HEADS, count), float32), np.empty((_OUTPUTS, count), float32)
    for scene in range(len(rows)):
        for head in range(_HEADS):
            _sum_rows(head, poses[scene % len(poses), head], rows[scene], scales[head], values[scene], sums)
            for k in range(count):
                totals[scene, head, k] = total = sums[0, k] + _NULL_WEIGHT
                inverse = float32(1) / total
                for output in range(_OUTPUTS):
                    means[scene, k, head * _OUTPUTS + output] = sums[output, k] * inverse
    return means, totals


@entry_point
def _backward(
    poses: Array, rows: Array, scales: Array, values: Array, means: Array, totals: Array, d_means: Array
) -> tuple[Array, Array]:
    """The gradients of the log bandwidths and of the values. `d_x` is the gradient of `x`."""
    d_log_bandwidth, d_values = np.zeros(scales.shape, float32), np.zeros(values.shape, float32)
    d_sums = np.empty((_OUTPUTS, poses.shape[3]), float32)
    for scene in range(len(rows)):
        for head in range(_HEADS):
            for k in range(poses.shape[3]):
                inverse, d_total = float32(1) / totals[scene, head, k], float32(0)
                for output in range(_OUTPUTS):
                    d_sums[output, k] = d_means[scene, k, head * _OUTPUTS + output] * inverse
                    d_total -= d_sums[output, k] * means[scene, k, head * _OUTPUTS + output]
                d_sums[0, k] += d_total
            own = poses[scene % len(poses), head]
            d_along, d_across = _differentiate_sums(
                head, own, rows[scene], scales[head], values[scene], d_sums, d_values[scene]
            )
            d_log_bandwidth[head, 0] -= 2 * scales[head, 0] * d_along
            d_log_bandwidth[head, 1] -= 2 * scales[head, 1] * d_across
    return d_log_bandwidth, d_values


@_vectorised
def _sum_rows(head: int, poses: Array, rows: Array, scales: Array, values: Array, sums: Array) -> None:
    """Fill in the (outputs, K) weighted sums of one head in one scene."""
    sums[:] = 0
    along, across = scales[0], scales[1]
    for row in range(len(rows)):
        if rows[row, 0]:
            x, y, (v0, v1, v2, v3) = _read_row(head, rows, values, row)
            for k in range(poses.shape[1]):
                weight, ahead, left = _weigh(x, y, poses, k, along, across)
                sums[0, k] += weight
                sums[1, k] += weight * ahead * _AHEAD_SCALE
                sums[2, k] += weight * left
                sums[3, k] += weight * v0
                sums[4, k] += weight * v1
                sums[5, k] += weight * v2
                sums[6, k] += weight * v3


@_vectorised
def _differentiate_sums(
    head: int, poses: Array, rows: Array, scales: Array, values: Array, d_sums: Array, d_values: Array
) -> tuple[float32, float32]:
    """The gradients of `_sum_rows`: fills in that of the values, and returns those of the two scales."""
    along, across, d_along, d_across = scales[0], scales[1], float32(0), float32(0)
    for row in range(len(rows)):
        if rows[row, 0]:
            x, y, (v0, v1, v2, v3) = _read_row(head, rows, values, row)
            d0 = d1 = d2 = d3 = float32(0)
            for k in range(poses.shape[1]):
                weight, ahead, left = _weigh(x, y, poses, k, along, across)
                d_weight = d_sums[0, k] + d_sums[1, k] * ahead * _AHEAD_SCALE + d_sums[2, k] * left
                d_weight += d_sums[3, k] * v0 + d_sums[4, k] * v1 + d_sums[5, k] * v2 + d_sums[6, k] * v3
                d_along += d_weight * weight * ahead * ahead
                d_across += d_weight * weight * left * left
                d0 += weight * d_sums[3, k]
                d1 += weight * d_sums[4, k]
                d2 += weight * d_sums[5, k]
                d3 += weight * d_sums[6, k]
            for channel, d_value in enumerate((d0, d1, d2, d3)):
                d_values[row, head * _VALUES + channel] = d_value
    return d_along, d_across


@_inlined
def _read_row(
    head: int, rows: Array, values: Array, row: int
) -> tuple[float32, float32, tuple[float32, ...]]:
    """Where the row is at the head's time, and its values for that head."""
    seconds, at = float32(head + 1), head * _VALUES
    x, y = rows[row, 1] + seconds * rows[row, 3], rows[row, 2] + seconds * rows[row, 4]
    return x, y, (values[row, at], values[row, at + 1], values[row, at + 2], values[row, at + 3])


@_inlined
def _weigh(x: float32, y: float32, poses: Array, k: int, along: float32, across: float32) -> tuple[Any, ...]:
    """A point's weight, and the metres that it lies ahead of pose `k` and to its left."""
    dx, dy, cos, sin = x - poses[0, k], y - poses[1, k], poses[2, k], poses[3, k]
    ahead, left = dx * cos + dy * sin, dy * cos - dx * sin
    return _exp(max(along * ahead * ahead + across * left * left, float32(-30))), ahead, left


@_inlined
def _exp(x: Any) -> Any:
    """For x from -30 to 0, to within 3e-6: a Taylor series of x / 32, to the 32nd power. It vectorises."""
    x *= float32(1 / 32)
    y = float32(1 / 6) + x * (float32(1 / 24) + x * (float32(1 / 120) + x * float32(1 / 720)))
    y = float32(1) + x * (float32(1) + x * (float32(1 / 2) + x * y))
    y *= y
    y *= y
    y *= y
    y *= y
    return y * y
