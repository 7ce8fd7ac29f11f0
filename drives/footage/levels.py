"""Images of more than 8 bits a sample, and which of their values to show as black and as white."""

from contextlib import suppress
from pathlib import Path

import av
import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

_WHITES = (1, 2**8 - 1, 2**10 - 1, 2**12 - 1, 2**14 - 1, 2**16 - 1)
# Dead and hot pixels must not set the levels.
_PERCENTILES = (0.5, 99.5)
_LEAST_CONTRAST = 0.25


def read_deep_image(path: Path) -> NDArray[np.float32] | None:
    """(height, width) or (height, width, 3) samples as they are stored. None for an image of 8 bits."""
    with Image.open(path) as image:
        if image.mode[0] in "IF":
            return np.nan_to_num(np.asarray(ImageOps.exif_transpose(image), np.float32))
        if image.format not in ("PNG", "TIFF") or ";16" not in str(image.tile[0].args):
            return None
    # Of 16-bit colour, Pillow keeps only the high byte.
    with av.open(str(path), format=f"{image.format.lower()}_pipe") as container:
        return next(container.decode(video=0)).to_ndarray(format="rgb48le").astype(np.float32)


def choose_levels(samples: NDArray[np.float32]) -> tuple[float, float]:
    """0 and the top of the sensor's bit depth. A narrow band, as of a thermal camera, is stretched."""
    low, high = np.percentile(samples, _PERCENTILES).tolist()
    white = next((white for white in _WHITES if white >= high), high)
    return (low, high) if 0 < high - low < _LEAST_CONTRAST * white or low < min(high, 0) else (0, white)


def needs_levels(path: Path) -> bool:
    """Whether the image is anything but 8 bits, or little-endian 16 bits that use their range."""
    # A damaged frame is named when its clip is read.
    with suppress(Exception), Image.open(path) as image:
        if (samples := read_deep_image(path)) is not None:
            return image.mode in ("I", "F", "I;16B") or choose_levels(samples) != (0, _WHITES[-1])
    return False
