"""Write a clip as a folder of images."""

import math
import shutil
from collections.abc import Iterator
from pathlib import Path

from PIL import Image

from ...captioning.video.frames import is_from_video, list_clip_images, read_every_frame
from ...captioning.video.sampling import Clip, Pixels
from ...drives.footage.levels import read_deep_image

_JPEG_QUALITY = 95
_EXTENSIONS = {"JPEG": ".jpg", "PNG": ".png"}
# A camera's clock jitters, and a frame that comes this much of a period early still counts as on time.
_JITTER = 0.05


def write_images(clip: Clip, folder: Path, frame_rate: float | None) -> dict[str, float]:
    """Returns each image's name and its seconds into the source."""
    start_s, times = clip["start_s"], dict[str, float]()
    stored = {} if is_from_video(clip) else {time - start_s: path for time, path in list_clip_images(clip)}
    frames = _thin_frames(clip, frame_rate) if frame_rate else read_every_frame(clip)
    for number, (seconds, pixels) in enumerate(frames):
        extension = _find_copy_extension(stored[seconds]) if seconds in stored else None
        path = folder / f"{number:06d}{extension or '.jpg'}"
        if extension:
            shutil.copyfile(stored[seconds], path)
        else:
            Image.fromarray(pixels).save(path, quality=_JPEG_QUALITY)
        times[path.name] = round(start_s + seconds, 6)
    return times


def _thin_frames(clip: Clip, rate: float) -> Iterator[tuple[float, Pixels]]:
    """The first frame in each period of 1 / `rate` seconds."""
    due, last = 0, math.ceil((clip["end_s"] - clip["start_s"]) * rate - _JITTER) - 1
    for seconds, pixels in read_every_frame(clip):
        if (period := min(math.floor(seconds * rate + _JITTER), max(last, 0))) >= due:
            due = period + 1
            yield seconds, pixels


def _find_copy_extension(path: Path) -> str | None:
    """None unless every viewer shows the file as it is, and it cannot tell where it was taken."""
    with Image.open(path) as image:
        has_metadata = image.getexif() or "xmp" in image.info
        is_plain = image.mode in ("RGB", "L") and not has_metadata and read_deep_image(path) is None
        return _EXTENSIONS.get(image.format or "") if is_plain else None
