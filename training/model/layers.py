"""The network's layers: an encoder for each input, the transformer layer, and spatial attention.

B is the batch, K the candidate trajectories, and T the tokens that an encoder makes of its input.
"""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from ..data.inputs import BOXES_SHAPE, LANES_SHAPE
from ..presets import Architecture
from ..vocabulary import POSES
from .vovnet import CHANNELS, VoVNet

ROW_SIZES = {"boxes": BOXES_SHAPE[1], "lanes": LANES_SHAPE[1]}
_MOTION_SCALES = (1.0, 30.0, 10.0, 10.0, 5.0)

QUERY_POSES = slice(9, None, 10)
"""Those at 1, 2, 3 and 4 s."""
_CHANNELS_PER_HEAD = 4
# Added to the attention weights' sum, so that a head far from every object returns about zero.
_NULL_WEIGHT = 0.02


def mlp(*widths: int) -> nn.Sequential:
    layers = [part for pair in pairwise(widths) for part in (nn.Linear(*pair), nn.ReLU())]
    return nn.Sequential(*layers[:-1])


class ImageEncoder(nn.Module):
    """From (B, H, W, 3) RGB bytes to (B, T, width). Tokens are the cells of a grid, row by row."""

    def __init__(self, backbone: nn.Module, channels: int, grid: tuple[int, int], width: int) -> None:
        super().__init__()
        self.backbone = backbone
        self.project = nn.Sequential(nn.AdaptiveAvgPool2d(grid), nn.Conv2d(channels, width, 1), nn.Flatten(2))
        self.positions = nn.Parameter(torch.randn(grid[0] * grid[1], width))

    def forward(self, images: Tensor) -> Tensor:
        bgr = images.flip(-1).permute(0, 3, 1, 2) / 255
        return self.project(self.backbone(bgr)).mT + self.positions


class RowEncoder(nn.Module):
    """From (B, T, columns) boxes or lane points to (B, T, width)."""

    def __init__(self, columns: int, width: int) -> None:
        super().__init__()
        self.embed = mlp(columns, width, width)
        self.scales = nn.Buffer(torch.ones(columns), persistent=False)
        self.scales[: len(_MOTION_SCALES)] = torch.tensor(_MOTION_SCALES)

    def forward(self, rows: Tensor) -> Tensor:
        return self.embed(rows / self.scales)


def make_encoder(name: str, width: int) -> nn.Module:
    if name == "cameras":
        return ImageEncoder(VoVNet(), CHANNELS, (16, 64), width)
    if name == "image":
        # The first norm evens out day and night.
        layers = nn.Sequential(nn.GroupNorm(1, 3), nn.Conv2d(3, 16, 4, 4), nn.ReLU())
        layers.extend([nn.Conv2d(16, 32, 3, 2, 1), nn.ReLU()])
        layers.extend([nn.Conv2d(32, 64, 4, 4), nn.GroupNorm(1, 64), nn.ReLU()])
        return ImageEncoder(layers, 64, (1, 2), width)
    return RowEncoder(ROW_SIZES[name], width)


class _Attention(nn.Module):
    """`nn.MultiheadAttention` would hold all 16,384² weights of each head at inference."""

    def __init__(self, width: int, heads: int, bias: bool) -> None:
        super().__init__()
        self.heads = heads
        self.query, self.key, self.value, self.out = (nn.Linear(width, width, bias) for _ in range(4))
        self.norm = nn.LayerNorm(width)

    def forward(self, candidates: Tensor, tokens: Tensor) -> Tensor:
        query, key, value = (
            part.unflatten(-1, (self.heads, -1)).transpose(1, 2)
            for part in (self.query(candidates), self.key(tokens), self.value(tokens))
        )
        attended = functional.scaled_dot_product_attention(query, key, value)
        return self.norm(candidates + self.out(attended.transpose(1, 2).flatten(2)))


class TransformerLayer(nn.Module):
    """Self-attention among (B, K, width) candidates, cross-attention to the scene, and feed-forward."""

    def __init__(self, architecture: Architecture, *, to_scene: bool, bias: bool = True) -> None:
        super().__init__()
        width, heads = architecture.width, architecture.attention_heads
        self.self_attention = None if architecture.compact else _Attention(width, heads, bias)
        self.cross_attention = _Attention(width, heads, bias) if to_scene else None
        self.feed_forward = mlp(width, architecture.hidden_width, width)
        self.norm = nn.LayerNorm(width)

    def forward(self, candidates: Tensor, tokens: Tensor | None = None) -> Tensor:
        if self.self_attention:
            candidates = self.self_attention(candidates, candidates)
        if self.cross_attention:
            candidates = self.cross_attention(candidates, tokens)
        return self.norm(candidates + self.feed_forward(candidates))


class SpatialAttention(nn.Module):
    """Attention from a candidate's poses to boxes or lane points, weighted by a Gaussian of the distance.

    A head takes one pose, moves the rows at constant velocity to that time, and returns the mean of their
    values and of their offsets in the pose's frame. The bandwidths along and across it are learned.
    Dot-product attention can learn the same, but not from a few hundred scenes.
    """

    def __init__(self, width: int) -> None:
        super().__init__()
        self.seconds = nn.Buffer(torch.linspace(0.1, 4.0, POSES)[QUERY_POSES], persistent=False)
        heads = len(self.seconds)
        self.log_bandwidth = nn.Parameter(torch.tensor([6.0, 1.5]).log().repeat(heads, 1))
        self.value = nn.Linear(width, heads * _CHANNELS_PER_HEAD)
        self.out = nn.Linear(heads * (_CHANNELS_PER_HEAD + 3), width)

    def forward(self, poses: Tensor, rows: Tensor, tokens: Tensor) -> Tensor:
        """(B, K, width), from (B or 1, K, heads, 3) ego-frame poses, (B, T, columns) rows and their tokens.

        A row starts with 1 (0 for padding), x and y in metres, and v_x and v_y in m/s.
        """
        values = self.value(tokens).unflatten(-1, (len(self.seconds), -1)).permute(0, 2, 3, 1)
        # Half precision is off by half a metre at 100 m.
        with torch.autocast(rows.device.type, enabled=False):
            attended = self._attend(poses, rows, values.float())
        return self.out(attended.flatten(1, 2).mT)

    def _attend(self, poses: Tensor, rows: Tensor, values: Tensor) -> Tensor:
        x, y, heading = poses.permute(3, 0, 2, 1)
        cos, sin = heading.cos(), heading.sin()
        positions = rows[:, None, :, 1:3] + self.seconds[:, None, None] * rows[:, None, :, 3:5]
        positions = functional.pad(positions, (0, 1), value=1.0)
        # (B, heads, T, K): how far ahead of each pose, and to its left, each row is.
        ahead = positions @ torch.stack([cos, sin, -x * cos - y * sin], dim=2)
        left = positions @ torch.stack([-sin, cos, x * sin - y * cos], dim=2)
        along, across = (-0.5 / self.log_bandwidth.exp().square()).T[..., None, None]
        kernel = (along * ahead.square() + across * left.square()).clamp(min=-30.0).exp()
        weights = kernel * rows[:, None, :, :1]
        mass = weights.sum(dim=2, keepdim=True)
        offsets = [(weights * each).sum(dim=2, keepdim=True) for each in (ahead / 5, left)]
        return torch.cat([mass, *offsets, values @ weights], dim=2) / (mass + _NULL_WEIGHT)
