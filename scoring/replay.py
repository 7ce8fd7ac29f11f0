"""Log replay: each logged track's pose at the 41 steps."""

import math

import numpy as np

from ..drives.frames import Objects
from ..drives.poses import Floats, into_frame, out_of_frame
from ..drives.scenes import Scene
from .compiling import entry_point
from .geometry import wrap
from .vehicle import STEPS, STEPS_PER_FRAME


def replay(scene: Scene) -> tuple[Objects, Floats]:
    """Each track as it is first seen, and its (M, 41, 3) poses in the ego frame, NaN where it is absent.

    Frames are taken to be exactly 0.5 s apart, whatever their timestamps say.
    """
    frames = [scene.current, *scene.future]
    seen = [frame.objects for frame in frames]
    rows: dict[str, int] = {}
    track_rows = np.array([rows.setdefault(track, len(rows)) for each in seen for track in each.tracks], int)
    frame_numbers = np.repeat(np.arange(len(frames)), [len(each.tracks) for each in seen])
    origins = into_frame(scene.current.pose, np.array([frame.pose for frame in frames]))
    observed = np.concatenate(
        [out_of_frame(origin, each.poses) for origin, each in zip(origins, seen, strict=True)]
    )

    poses = np.full((len(rows), STEPS, 3), np.nan)
    poses[track_rows, frame_numbers * STEPS_PER_FRAME] = observed
    _fill_in(poses)

    first = np.unique(track_rows, return_index=True)[1]
    categories = np.concatenate([each.categories for each in seen])[first]
    sizes = np.concatenate([each.sizes for each in seen])[first]
    velocities = np.concatenate([each.velocities for each in seen])[first]
    return Objects(list(rows), categories, observed[first], sizes, velocities), poses


@entry_point
def _fill_in(poses: Floats) -> None:
    """Interpolate each track between its observations. A track seen only once stands there throughout."""
    for track in poses:
        first = before = -1
        for after in range(0, STEPS, STEPS_PER_FRAME):
            if math.isnan(track[after, 0]):
                continue
            if before < 0:
                first = after
            else:
                track[after, 2] = track[before, 2] + wrap(track[after, 2] - track[before, 2])
                for step in range(before + 1, after):
                    share = (step - before) / (after - before)
                    for axis in range(3):
                        track[step, axis] = track[before, axis] + share * (
                            track[after, axis] - track[before, axis]
                        )
            before = after
        if first == before:
            for step in range(STEPS):
                for axis in range(3):
                    track[step, axis] = track[first, axis]
