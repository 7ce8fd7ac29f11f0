"""The frames of a clip that is stored as images."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps, UnidentifiedImageError

from ...common.errors import pluralise, some_of
from ...drives.footage.errors import FootageError
from ...drives.footage.levels import choose_levels, read_deep_image
from .decoder import Span
from .display import ScaledSize
from .sampling import Frames, Pixels, Sampling

logger = logging.getLogger(__name__)

TimedImages = Sequence[tuple[float, Path]]
"""(seconds, image) in time order."""

_LEAST_COVERAGE = 0.99
_MOST_SPARSE_FPS = 2


class _ImageLoader:
    """Loads one clip's images as upright RGB, all of the size of the first, and with the same levels."""

    def __init__(self, images: TimedImages, scaled_size: ScaledSize) -> None:
        self._images, self._scaled_size = images, scaled_size
        self._size: tuple[int, int] | None = None
        self._levels: tuple[float, float] | None = None
        self._damage: dict[Path, str] = {}

    def load(self, path: Path) -> Pixels | None:
        """None for a damaged file."""
        try:
            image = self._open(path)
        except Exception as error:  # A damaged file can make a decoder raise nearly anything.
            self._damage[path] = "not an image" if isinstance(error, UnidentifiedImageError) else str(error)
            return None
        self._size = self._size or self._scaled_size(*image.size)
        return np.asarray(image.resize(self._size, Image.Resampling.BICUBIC))

    def _open(self, path: Path) -> Image.Image:
        if (samples := read_deep_image(path)) is not None:
            black, white = self._levels = self._levels or self._choose_levels(samples)
            levelled = ((samples - black) * (255 / (white - black))).round().clip(0, 255)
            return Image.fromarray(levelled.astype(np.uint8)).convert("RGB")
        with Image.open(path) as stored:
            stored.draft("RGB", self._scaled_size(*stored.size))
            return ImageOps.exif_transpose(stored).convert("RGB")

    def _choose_levels(self, first: NDArray[np.float32]) -> tuple[float, float]:
        """From three frames, as a clip may begin in a tunnel."""
        samples = [first.ravel()]
        for _, path in (self._images[len(self._images) // 2], self._images[-1]):
            with suppress(Exception):  # It is reported if it is to be shown.
                if (other := read_deep_image(path)) is not None:
                    samples.append(other.ravel())
        return choose_levels(np.concatenate(samples))

    def report_damage(self, loaded: int, wanted: int) -> None:
        """Raises if under half of the frames were loaded."""
        if not self._damage:
            return
        (first, cause), *others = self._damage.items()
        files = f"{first} ({cause})" + (f" and {some_of(path.name for path, _ in others)}" if others else "")
        if 2 * loaded < wanted:
            raise FootageError(f"it is damaged: cannot read {files}")
        logger.warning(f"Left out {pluralise(len(self._damage), 'damaged frame')}: {files}.")


def covered_seconds(images: TimedImages, span: Span) -> float:
    """How long a clip's images last at their own rate. Less than the clip where some are missing."""
    seconds, steps = span[1] - span[0], np.diff([time for time, _ in images])
    if not len(steps):
        return seconds
    step = float(np.quantile(steps, 0.5, method="lower"))
    # One step is allowed for the clip's ends, and a dropped frame is no gap.
    gaps = np.r_[steps, seconds - steps.sum()]
    lost = (gaps - step)[gaps > max(1.75 * step, 1 / _MOST_SPARSE_FPS)].sum()
    return seconds if lost <= (1 - _LEAST_COVERAGE) * seconds else round(seconds - float(lost), 3)


def sample_images(images: TimedImages, span: Span, sampling: Sampling) -> Frames:
    """The images nearest to the sample times. A damaged one gives way to a neighbour that is not shown."""
    if not images:
        raise FootageError("it has no front-camera image on disk")
    seconds, times = covered_seconds(images, span), np.array(sampling.times(*span))
    if seconds < span[1] - span[0]:
        count = min(len(times), len(images), max(sampling.count(seconds), round(_MOST_SPARSE_FPS * seconds)))
        chosen = ((np.arange(count) + 0.5) * len(images) / count).astype(int).tolist()
    elif len(images) > len(times):
        shown = np.array([time for time, _ in images])
        chosen = np.unique(np.abs(shown - times[:, None]).argmin(axis=1)).tolist()
    else:
        # At equal rates every sample time lies midway between two frames, and jitter would pick some twice.
        chosen = list(range(len(images)))

    loader, loaded, untried = (
        _ImageLoader(images, sampling.scaled_size),
        {},
        set(range(len(images))) - set(chosen),
    )
    for position in chosen:
        for at in [position, *sorted(untried & {position - 1, position + 1})]:
            untried.discard(at)
            if (pixels := loader.load(images[at][1])) is not None:
                loaded[at] = pixels
                break
    loader.report_damage(len(loaded), len(chosen))
    return Frames(np.stack([loaded[at] for at in sorted(loaded)]), seconds * (len(loaded) / len(chosen)))


def load_every_image(images: TimedImages, scaled_size: ScaledSize) -> Iterator[tuple[float, Pixels]]:
    if not images:
        raise FootageError("it has no front-camera image on disk")
    loader, loaded = _ImageLoader(images, scaled_size), 0
    for time, path in images:
        if (pixels := loader.load(path)) is not None:
            loaded += 1
            yield time, pixels
    loader.report_damage(loaded, len(images))
