"""The transformer's layers: attention by content, and attention by place for boxes and lanes."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from .encoders import mlp
from .presets import Architecture
from .vocabulary import POSES

_GLANCE_SECONDS = (1.0, 2.0, 3.0, 4.0)
_GLANCE_CHANNELS = 4
_NOTHING_THERE = -4.0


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
        heads = len(_GLANCE_SECONDS)
        self.seconds = nn.Buffer(torch.tensor(_GLANCE_SECONDS), persistent=False)
        self.log_reach = nn.Parameter(torch.tensor([6.0, 1.5]).log().repeat(heads, 1))
        self.value = nn.Linear(width, heads * _GLANCE_CHANNELS)
        self.out = nn.Linear(heads * (_GLANCE_CHANNELS + 3), width)

    def forward(self, vocabulary: Tensor, rows: Tensor, tokens: Tensor) -> Tensor:
        """From (K, 40, 3) entries, (B, T, columns) rows and their (B, T, width) tokens to (B, K, width)."""
        values = self.value(tokens).unflatten(-1, (len(self.seconds), -1)).permute(0, 2, 3, 1)
        # Squares of 100 m cancel down to centimetres here, which half precision cannot do.
        with torch.autocast(rows.device.type, enabled=False):
            seen = self._look(vocabulary, rows, values.float())
        return self.out(seen.flatten(1, 2).mT)

    def _look(self, vocabulary: Tensor, rows: Tensor, values: Tensor) -> Tensor:
        x, y, heading = vocabulary[:, (self.seconds * POSES / 4).long() - 1].permute(2, 1, 0)
        cos, sin = heading.cos(), heading.sin()
        # (heads, K, 2, 3): from a point's (x, y, 1) to how far ahead and to the left of a pose it is.
        into_pose = torch.stack([cos, sin, -x * cos - y * sin, -sin, cos, x * sin - y * cos], -1)
        into_pose = into_pose.unflatten(-1, (2, 3))
        scaled = into_pose / self.log_reach.exp()[:, None, :, None]

        present = rows[:, None, :, :1]
        places = rows[:, None, :, 1:3] + self.seconds[:, None, None] * rows[:, None, :, 3:5]
        places = functional.pad(places, (0, 1), value=1.0)
        # A squared distance is linear in these products, so one matrix product gives every pair's.
        products = (places[..., None] * places[..., None, :]).flatten(-2)
        squared = products @ (scaled.mT @ scaled).flatten(-2).mT
        weights = (-0.5 * squared).clamp(min=-30.0).exp()
        found = (torch.cat([places.mT, values], dim=2) * present.mT) @ weights
        found = found / (found[:, :, 2:3] + torch.e**_NOTHING_THERE)
        offsets = (into_pose.permute(0, 2, 3, 1) * found[:, :, None, :3]).sum(dim=3)
        return torch.cat([offsets * offsets.new_tensor([[0.2], [1.0]]), found[:, :, 2:]], dim=2)
