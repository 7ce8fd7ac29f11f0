"""Log replay of other road users, with a bitmask index as the broad phase of collision checks."""

import math
from itertools import chain, count
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...common.compiling import entry_point, inlined
from ...drives.scene import AGENTS, Floats, Objects, Scene, into_frame, out_of_frame
from ...drives.vehicle import STEPS, STEPS_PER_FRAME
from ..geometry.boxes import Box, bounds, boxes_touch, ego_box, wrap

LOOKAHEAD_STEPS = 9
_STOPPED_SPEED = 0.05
_BINS = 128


class Traffic(NamedTuple):
    boxes: Floats
    """(M, 41, 6) fields of `Box` in the ego frame; NaN where the object is absent or ignored."""
    is_agent: NDArray[np.bool_]
    is_stopped: NDArray[np.bool_]
    masks: NDArray[np.int64]
    """(words, 41, 4, bins) with a bit an object, for the space it covers from a step to 0.9 s later: the
    objects that start at or before an x bin, the same for y, then those that end at or after each."""


def make_traffic(objects: Objects, poses: Floats) -> Traffic:
    """`poses` is (M, 41, 3). Objects that touch the ego at the start are ignored throughout."""
    boxes = np.empty((*poses.shape[:2], len(Box._fields)))
    boxes[..., :2], boxes[..., 4:] = poses[..., :2], objects.sizes[:, None] / 2
    boxes[..., 2], boxes[..., 3] = np.cos(poses[..., 2]), np.sin(poses[..., 2])
    masks = np.zeros((math.ceil(len(boxes) / 64), STEPS, 4, _BINS), np.int64)
    _index_boxes(boxes, masks)
    is_stopped = np.hypot(*objects.velocities.T) <= _STOPPED_SPEED
    return Traffic(boxes, objects.categories < len(AGENTS), is_stopped, masks)


@inlined
def box_of(boxes: Floats, index: int, step: int) -> Box:
    row = boxes[index, step]
    return Box(row[0], row[1], row[2], row[3], row[4], row[5])


@inlined
def _bin(position: float) -> int:
    position = position if position > 0 else 0.0  # Unlike max, this also keeps NaN inside the table.
    return int(position if position < _BINS - 1 else _BINS - 1.0)


@inlined
def bins_of(box: Box) -> tuple[int, int, int, int]:
    """The bins of a box's bounds: a metre each in x, half that in y. The outermost reach to infinity."""
    left, bottom, right, top = bounds(box)
    margin = 1e-6
    return (
        _bin(left + 24 - margin),
        _bin(2 * bottom + 64 - margin),
        _bin(right + 24 + margin),
        _bin(2 * top + 64 + margin),
    )


@inlined
def nearby(traffic: Traffic, word: int, step: int, bins: tuple[int, int, int, int]) -> int:
    """Bits of the objects 64 × word and up that may reach into `bins` from `step` to 0.9 s later."""
    masks, (left, bottom, right, top) = traffic.masks[word, step], bins
    return masks[0, right] & masks[1, top] & masks[2, left] & masks[3, bottom]


@entry_point
def _index_boxes(boxes: Floats, masks: NDArray[np.int64]) -> None:
    ego = ego_box(0.0, 0.0, 1.0, 0.0)
    for index in range(len(boxes)):
        ignored = boxes_touch(ego, box_of(boxes, index, 0))
        word, bit = index >> 6, 1 << (index & 63)
        for step in range(STEPS):
            if ignored:
                boxes[index, step, 0] = math.nan
            if not math.isnan(boxes[index, step, 0]):
                bins = bins_of(box_of(boxes, index, step))
                for bound in range(4):
                    masks[word, step, bound, bins[bound]] |= bit
    for word in range(len(masks)):
        for step in range(STEPS):
            now = masks[word, step]
            for later in range(step + 1, min(step + LOOKAHEAD_STEPS + 1, STEPS)):
                for bound in range(4):
                    for position in range(_BINS):
                        now[bound, position] |= masks[word, later, bound, position]
            for position in range(1, _BINS):
                for axis in range(2):
                    now[axis, position] |= now[axis, position - 1]
                    now[2 + axis, _BINS - 1 - position] |= now[2 + axis, _BINS - position]


def replay(scene: Scene) -> tuple[Objects, Floats]:
    """Each track as it is first seen, and its (M, 41, 3) poses in the ego frame, NaN where it is absent.

    Frames are taken to be exactly 0.5 s apart, whatever their timestamps say.
    """
    frames = [scene.current, *scene.future]
    seen = [frame.objects for frame in frames]
    tracks = list(chain.from_iterable(each.tracks for each in seen))
    rows = dict(zip(dict.fromkeys(tracks), count()))
    track_rows = np.fromiter(map(rows.get, tracks), int, len(tracks))
    frame_numbers = np.repeat(np.arange(len(frames)), [len(each.tracks) for each in seen])
    origins = into_frame(scene.current.pose, np.array([frame.pose for frame in frames]))
    observed = np.concatenate(
        [out_of_frame(origin, each.poses) for origin, each in zip(origins, seen, strict=True)]
    )

    poses = np.full((len(rows), STEPS, 3), np.nan)
    poses[track_rows, frame_numbers * STEPS_PER_FRAME] = observed
    _interpolate_tracks(poses, scene.road_map.follows_nuplan)

    first = np.unique(track_rows, return_index=True)[1]
    categories = np.concatenate([each.categories for each in seen])[first]
    sizes = np.concatenate([each.sizes for each in seen])[first]
    velocities = np.concatenate([each.velocities for each in seen])[first]
    return Objects(list(rows), categories, observed[first], sizes, velocities), poses


@entry_point
def _interpolate_tracks(poses: Floats, park: bool) -> None:
    """Interpolate each track between its observations. With `park`, one seen only once stands throughout."""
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
                        change = track[after, axis] - track[before, axis]
                        track[step, axis] = track[before, axis] + share * change
            before = after
        if park and first == before:
            for step in range(STEPS):
                for axis in range(3):
                    track[step, axis] = track[first, axis]
