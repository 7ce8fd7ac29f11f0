"""The transformer's layers: attention by content, and attention by place for boxes and lanes."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from ..presets import Architecture
from ..vocabulary import POSES
from .encoders import mlp

GLANCED_POSES = slice(9, None, 10)
"""Those at 1, 2, 3 and 4 s."""
_GLANCE_CHANNELS = 4
# The weight of an empty spot, so that a head far from everything reports nothing.
_NOTHING_THERE = 0.02


class _Attention(nn.Module):
    """`nn.MultiheadAttention` would hold all 16,384² weights of each head at inference."""

    def __init__(self, width: int, heads: int, bias: bool) -> None:
        super().__init__()
        self.heads = heads
        self.query, self.key, self.value, self.out = (nn.Linear(width, width, bias) for _ in range(4))
        self.norm = nn.LayerNorm(width)

    def forward(self, entries: Tensor, tokens: Tensor) -> Tensor:
        query, key, value = (
            part.unflatten(-1, (self.heads, -1)).transpose(1, 2)
            for part in (self.query(entries), self.key(tokens), self.value(tokens))
        )
        attended = functional.scaled_dot_product_attention(query, key, value)
        return self.norm(entries + self.out(attended.transpose(1, 2).flatten(2)))


class Layer(nn.Module):
    """Attention among (B, K, width) entries, attention to the scene's tokens, and a feed-forward step."""

    def __init__(self, shape: Architecture, *, to_scene: bool, bias: bool = True) -> None:
        super().__init__()
        sizes = shape.width, shape.attention_heads, bias
        self.among_entries = None if shape.compact else _Attention(*sizes)
        self.to_scene = _Attention(*sizes) if to_scene else None
        self.feed_forward = mlp(shape.width, shape.hidden_width, shape.width)
        self.norm = nn.LayerNorm(shape.width)

    def forward(self, entries: Tensor, tokens: Tensor | None = None) -> Tensor:
        if self.among_entries:
            entries = self.among_entries(entries, entries)
        if self.to_scene:
            entries = self.to_scene(entries, tokens)
        return self.norm(entries + self.feed_forward(entries))


class Glances(nn.Module):
    """Each head looks around one pose of an entry, at where the boxes or lane points will be by then.

    It reports what is there, and where in that pose's own frame. Attention by content can learn the same,
    but not from a few hundred scenes.
    """

    def __init__(self, width: int) -> None:
        super().__init__()
        self.seconds = nn.Buffer(torch.linspace(0.1, 4.0, POSES)[GLANCED_POSES], persistent=False)
        heads = len(self.seconds)
        self.log_reach = nn.Parameter(torch.tensor([6.0, 1.5]).log().repeat(heads, 1))
        self.value = nn.Linear(width, heads * _GLANCE_CHANNELS)
        self.out = nn.Linear(heads * (_GLANCE_CHANNELS + 3), width)

    def forward(self, poses: Tensor, rows: Tensor, tokens: Tensor) -> Tensor:
        """(B, K, width), from (B or 1, K, heads, 3) poses, (B, T, columns) rows and their tokens."""
        values = self.value(tokens).unflatten(-1, (len(self.seconds), -1)).permute(0, 2, 3, 1)
        # Half precision is off by half a metre at 100 m.
        with torch.autocast(rows.device.type, enabled=False):
            seen = self._look(poses, rows, values.float())
        return self.out(seen.flatten(1, 2).mT)

    def _look(self, poses: Tensor, rows: Tensor, values: Tensor) -> Tensor:
        x, y, heading = poses.permute(3, 0, 2, 1)
        cos, sin = heading.cos(), heading.sin()
        places = rows[:, None, :, 1:3] + self.seconds[:, None, None] * rows[:, None, :, 3:5]
        places = functional.pad(places, (0, 1), value=1.0)
        # (B, heads, T, K): how far ahead of each pose, and to its left, each row is.
        ahead = places @ torch.stack([cos, sin, -x * cos - y * sin], dim=2)
        left = places @ torch.stack([-sin, cos, x * sin - y * cos], dim=2)
        along, across = (-0.5 / self.log_reach.exp().square()).T[..., None, None]
        nearness = (along * ahead.square() + across * left.square()).clamp(min=-30.0).exp()
        weights = nearness * rows[:, None, :, :1]
        mass = weights.sum(dim=2, keepdim=True)
        offsets = [(weights * each).sum(dim=2, keepdim=True) for each in (ahead / 5, left)]
        return torch.cat([mass, *offsets, values @ weights], dim=2) / (mass + _NOTHING_THERE)
