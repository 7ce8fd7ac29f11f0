"""Camera images as a planner takes them: (height, width, 3) RGB bytes."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from ..drives.errors import InputError
from ..drives.log_outlines import FRONT_CAMERAS

_CAMERAS = {"cameras": FRONT_CAMERAS, "image": ("CAM_F0",)}
# Shares of OpenScene's 1920 × 1080 images, so that smaller copies are cut alike.
_TOP_AND_BOTTOM = 28 / 1080
_SIDES = (416 / 1920, 0.0, 416 / 1920)


def cameras_of(inputs: Sequence[str]) -> Sequence[str]:
    """The cameras that these inputs need. The front camera is always the middle one."""
    return max((_CAMERAS.get(name, ()) for name in inputs), key=len, default=())


def front_image(path: Path, size: tuple[int, int]) -> NDArray[np.uint8]:
    return np.asarray(_read(path, at_least=size).resize(size, Image.Resampling.BOX))


def stitched_image(paths: Sequence[Path], size: tuple[int, int]) -> NDArray[np.uint8]:
    """The left, front and right images, cropped and joined as in GTRS."""
    images, strips = [_read(path) for path in paths], []
    width, height = images[1].size
    top = round(_TOP_AND_BOTTOM * height)
    for image, share in zip(images, _SIDES, strict=True):
        side = round(share * width)
        strips.append(np.asarray(image.resize((width, height)))[top : height - top, side : width - side])
    return np.asarray(Image.fromarray(np.hstack(strips)).resize(size, Image.Resampling.BILINEAR))


def _read(path: Path, at_least: tuple[int, int] | None = None) -> Image.Image:
    try:
        with Image.open(path) as image:
            image.draft("RGB", at_least)
            return image.convert("RGB")
    except OSError as error:
        if error.errno:  # A failing disk is no damaged image, and must not be stored as one.
            raise OSError(error.errno, f"Cannot read {path}: {error.strerror}. Try again") from error
        raise InputError(
            f"Cannot read the image {path}: {error}. Download it again, or remove it."
        ) from error
