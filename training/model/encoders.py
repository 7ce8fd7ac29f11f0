"""Turns each kind of input into (B, tokens, width) for the transformer to attend to."""

from itertools import pairwise

import torch
from torch import Tensor, nn

from ..data.inputs import BOXES_SHAPE, LANES_SHAPE
from .vovnet import CHANNELS, VoVNet

ROW_SIZES = {"boxes": BOXES_SHAPE[1], "lanes": LANES_SHAPE[1]}
_TYPICAL_MOTION = (1.0, 30.0, 10.0, 10.0, 5.0)


def mlp(*widths: int) -> nn.Sequential:
    layers = [part for pair in pairwise(widths) for part in (nn.Linear(*pair), nn.ReLU())]
    return nn.Sequential(*layers[:-1])


class ImageEncoder(nn.Module):
    """Takes (B, H, W, 3) RGB bytes. Tokens are the cells of a grid, row by row."""

    def __init__(self, backbone: nn.Module, channels: int, grid: tuple[int, int], width: int) -> None:
        super().__init__()
        self.backbone = backbone
        self.project = nn.Sequential(nn.AdaptiveAvgPool2d(grid), nn.Conv2d(channels, width, 1), nn.Flatten(2))
        self.positions = nn.Parameter(torch.randn(grid[0] * grid[1], width))

    def forward(self, images: Tensor) -> Tensor:
        bgr = images.flip(-1).permute(0, 3, 1, 2) / 255
        return self.project(self.backbone(bgr)).mT + self.positions


class RowEncoder(nn.Module):
    """Takes (B, rows, columns) boxes or lanes."""

    def __init__(self, columns: int, width: int) -> None:
        super().__init__()
        self.embed = mlp(columns, width, width)
        self.scales = nn.Buffer(torch.ones(columns), persistent=False)
        self.scales[: len(_TYPICAL_MOTION)] = torch.tensor(_TYPICAL_MOTION)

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
