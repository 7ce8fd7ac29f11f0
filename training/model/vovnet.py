"""VoVNetV2-99 with a gate on every block. Weights are named as in DD3D's checkpoints."""

from collections import OrderedDict
from pathlib import Path
from typing import Any, Self, cast

import torch
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from ...common.errors import InputError, some_of

CHANNELS = 1024
# By stage: blocks, inner width, output width.
_STAGES = {2: (1, 128, 256), 3: (3, 160, 512), 4: (9, 192, 768), 5: (3, 224, CHANNELS)}
_UNITS_PER_BLOCK = 5
_DD3D_PREFIX = "img_backbone."


def _unit(
    name: str, inputs: int, outputs: int, kernel: int = 3, stride: int = 1
) -> OrderedDict[str, nn.Module]:
    return OrderedDict(
        {
            f"{name}/conv": nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False),
            f"{name}/norm": nn.BatchNorm2d(outputs),
            f"{name}/relu": nn.ReLU(inplace=True),
        }
    )


class _Block(nn.Module):
    def __init__(self, name: str, inputs: int, inner: int, outputs: int, residual: bool) -> None:
        super().__init__()
        self.residual = residual
        self.layers = nn.ModuleList(
            nn.Sequential(_unit(f"{name}_{index}", inner if index else inputs, inner))
            for index in range(_UNITS_PER_BLOCK)
        )
        self.concat = nn.Sequential(_unit(f"{name}_concat", inputs + _UNITS_PER_BLOCK * inner, outputs, 1))
        self.ese = nn.Sequential(
            OrderedDict(
                pool=nn.AdaptiveAvgPool2d(1), fc=nn.Conv2d(outputs, outputs, 1), gate=nn.Hardsigmoid()
            )
        )

    def forward(self, features: Tensor) -> Tensor:
        return cast(Tensor, checkpoint(self._aggregate, features, use_reentrant=False))

    def _aggregate(self, features: Tensor) -> Tensor:
        chain = [features]
        for layer in self.layers:
            chain.append(layer(chain[-1]))
        reduced = self.concat(torch.cat(chain, dim=1))
        gated = reduced * self.ese(reduced)
        return gated + features if self.residual else gated


class VoVNet(nn.Sequential):
    """From (B, 3, H, W) BGR images in [0, 1] to (B, 1024, H / 32, W / 32) features."""

    def __init__(self) -> None:
        super().__init__()
        stem = _unit("stem_1", 3, 64, stride=2) | _unit("stem_2", 64, 64) | _unit("stem_3", 64, 128, stride=2)
        self.add_module("stem", nn.Sequential(stem))
        inputs = 128
        for number, (blocks, inner, outputs) in _STAGES.items():
            stage = nn.Sequential()
            if number > 2:
                stage.add_module("pool", nn.MaxPool2d(3, 2, ceil_mode=True))
            for index in range(blocks):
                name = f"OSA{number}_{index + 1}"
                stage.add_module(name, _Block(name, inputs, inner, outputs, residual=index > 0))
                inputs = outputs
            self.add_module(f"stage{number}", stage)
        # With frozen statistics nothing rescales an untrained network, and PyTorch's default would fade it.
        for name, module in self.named_modules():
            if name.endswith("/conv"):
                nn.init.kaiming_normal_(cast(nn.Conv2d, module).weight, nonlinearity="relu")
        self.train()

    def train(self, mode: bool = True) -> Self:
        """Batch-norm statistics stay frozen. Their scales and shifts are trained."""
        super().train(mode)
        for module in self.modules():
            if isinstance(module, nn.BatchNorm2d):
                module.eval()
        return self

    def load_dd3d(self, path: Path) -> None:
        """Take the backbone of a DD3D checkpoint. Only tensors and plain data are loaded."""
        fix = "Give DD3D's dd3d_det_final.pth, as GTRS uses it."
        try:
            is_safetensors = path.suffix == ".safetensors"
            stored: Any = load_file(path) if is_safetensors else torch.load(path, "cpu", weights_only=True)
            tensors: dict[str, Tensor] = dict(stored.get("state_dict", stored))
        except Exception as error:  # A damaged pickle can raise nearly anything.
            raise InputError(
                f"{path} is damaged, or holds more than tensors and plain data. {fix}"
            ) from error
        found = {name.removeprefix(_DD3D_PREFIX): value for name, value in tensors.items()}
        own = {name: value for name, value in self.state_dict().items() if "num_batches_tracked" not in name}
        if unmatched := [name for name in own if getattr(found.get(name), "shape", None) != own[name].shape]:
            raise InputError(f"{path} is not a VoVNetV2-99: {some_of(unmatched)} do not match. {fix}")
        self.load_state_dict({name: found[name] for name in own}, strict=False)
