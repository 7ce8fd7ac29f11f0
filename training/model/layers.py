"""The network's layers: an encoder for each input, and the transformer layer.

B is the batch, K the candidate trajectories, and T the tokens that an encoder makes of its input.
"""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from ..data.inputs import BOXES_SHAPE, LANES_SHAPE
from ..presets import Architecture
from .vovnet import CHANNELS, VoVNet

ROW_SIZES = {"boxes": BOXES_SHAPE[1], "lanes": LANES_SHAPE[1]}
_MOTION_SCALES = (1.0, 30.0, 10.0, 10.0, 5.0)


class MLP(nn.Sequential):
    """Linear layers of these widths with ReLU between them, on the last dimension."""

    def __init__(self, *widths: int) -> None:
        layers = [part for pair in pairwise(widths) for part in (nn.Linear(*pair), nn.ReLU(inplace=True))]
        super().__init__(*layers[:-1])

    def forward(self, input: Tensor) -> Tensor:
        # On a matrix, a linear layer has no views for autograd to track.
        return super().forward(input.flatten(0, -2)).unflatten(0, input.shape[:-1])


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
        self.embed = MLP(columns, width, width)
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
        self.feed_forward = MLP(width, architecture.hidden_width, width)
        self.norm = nn.LayerNorm(width)

    def forward(self, candidates: Tensor, tokens: Tensor | None = None) -> Tensor:
        if self.self_attention:
            candidates = self.self_attention(candidates, candidates)
        if self.cross_attention:
            candidates = self.cross_attention(candidates, tokens)
        return self.norm(candidates + self.feed_forward(candidates))
