"""Log replay of other road users, with a bitmask index as the broad phase of collision checks."""

import math
from collections import defaultdict
from itertools import chain, count
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...common.compiling import compiled, entry_point, inlined
from ...drives.scene import AGENTS, Floats, Objects, Scene, into_frame
from ...drives.vehicle import STEPS, STEPS_PER_FRAME
from ..geometry.boxes import Box, bounds, boxes_touch, clamp_to_index, cos_sin, ego_box, wrap

LOOKAHEAD_STEPS = 9
# Merging each step with these later ones, in turn, covers all steps up to `LOOKAHEAD_STEPS`.
_LOOKAHEAD_SHIFTS = (1, 2, 4, LOOKAHEAD_STEPS - 7)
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
    boxes = np.empty((len(poses), STEPS, len(Box._fields)))
    masks = np.zeros((math.ceil(len(boxes) / 64), STEPS, 4, _BINS), np.int64)
    _index_boxes(poses, np.ascontiguousarray(objects.sizes, float), boxes, masks)
    is_stopped = np.hypot(*objects.velocities.T) <= _STOPPED_SPEED
    return Traffic(boxes, objects.categories < len(AGENTS), is_stopped, masks)


@inlined
def box_of(boxes: Floats, index: int, step: int) -> Box:
    row = boxes[index, step]
    return Box(row[0], row[1], row[2], row[3], row[4], row[5])


@inlined
def bins_of(box: Box) -> int:
    """The bins of a box's bounds, a byte each. One is 1 m in x and 0.5 m in y; the outermost have no end."""
    left, bottom, right, top = bounds(box)
    margin = 1e-6
    return (
        clamp_to_index(left + 24 - margin, _BINS)
        | clamp_to_index(2 * bottom + 64 - margin, _BINS) << 8
        | clamp_to_index(right + 24 + margin, _BINS) << 16
        | clamp_to_index(2 * top + 64 + margin, _BINS) << 24
    )


@inlined
def _bin(bins: int, bound: int) -> np.int64:
    return np.int64(bins) >> 8 * bound & 255


@inlined
def nearby(traffic: Traffic, word: int, step: int, bins: int) -> int:
    """Bits of the objects 64 × word and up that may reach into `bins` from `step` to 0.9 s later."""
    masks = traffic.masks[word, step]
    return (
        masks[0, _bin(bins, 2)] & masks[1, _bin(bins, 3)] & masks[2, _bin(bins, 0)] & masks[3, _bin(bins, 1)]
    )


@entry_point
def _index_boxes(poses: Floats, sizes: Floats, boxes: Floats, masks: NDArray[np.int64]) -> None:
    ego, cos, sin = ego_box(0.0, 0.0, 1.0, 0.0), 1.0, 0.0
    for index in range(len(boxes)):
        for step in range(STEPS):
            boxes[index, step, 0], boxes[index, step, 1] = poses[index, step, 0], poses[index, step, 1]
            if step == 0 or poses[index, step, 2] != poses[index, step - 1, 2]:
                cos, sin = cos_sin(poses[index, step, 2])
            boxes[index, step, 2], boxes[index, step, 3] = cos, sin
            boxes[index, step, 4], boxes[index, step, 5] = sizes[index, 0] / 2, sizes[index, 1] / 2
        ignored = boxes_touch(ego, box_of(boxes, index, 0))
        word, bit = index >> 6, 1 << (index & 63)
        for step in range(STEPS):
            if ignored:
                boxes[index, step, 0] = math.nan
            if not math.isnan(boxes[index, step, 0]):
                bins = bins_of(box_of(boxes, index, step))
                for bound in range(4):
                    masks[word, step, bound, _bin(bins, bound)] |= bit
    for word in range(len(masks)):
        _spread_bits(masks[word])


@compiled
def _spread_bits(masks: NDArray[np.int64]) -> None:
    """From one bit in each bound's own step and bin, to the masks that `Traffic` describes."""
    for shift in _LOOKAHEAD_SHIFTS:
        for step in range(STEPS - shift):
            for bound in range(4):
                now, later = masks[step, bound], masks[step + shift, bound]
                for position in range(len(now)):
                    now[position] |= later[position]
    for step in range(STEPS):
        for axis in range(2):
            started = ending = 0
            for position in range(_BINS):
                started |= masks[step, axis, position]
                ending |= masks[step, 2 + axis, _BINS - 1 - position]
                masks[step, axis, position], masks[step, 2 + axis, _BINS - 1 - position] = started, ending


def replay(scene: Scene) -> tuple[Objects, Floats]:
    """Each track as it is first seen, and its (M, 41, 3) poses in the ego frame, NaN where it is absent.

    Frames are taken to be exactly 0.5 s apart, whatever their timestamps say.
    """
    frames = [scene.current, *scene.future]
    seen = [frame.objects for frame in frames]
    rows: dict[str, int] = defaultdict(count().__next__)
    track_rows = np.fromiter(map(rows.__getitem__, chain.from_iterable(each.tracks for each in seen)), int)
    origins = into_frame(scene.current.pose, np.array([frame.pose for frame in frames]))
    counts = np.array([len(each.tracks) for each in seen])
    observed = np.ascontiguousarray(np.concatenate([each.poses for each in seen]), float)
    poses, first = np.full((len(rows), STEPS, 3), np.nan), np.empty(len(rows), int)
    _place_observations(observed, counts, origins, track_rows, poses, first)
    _interpolate_tracks(poses, scene.road_map.follows_nuplan)

    categories = np.concatenate([each.categories for each in seen])[first]
    sizes = np.concatenate([each.sizes for each in seen]).take(first, axis=0)
    velocities = np.concatenate([each.velocities for each in seen]).take(first, axis=0)
    return Objects(list(rows), categories, observed.take(first, axis=0), sizes, velocities), poses


@entry_point
def _place_observations(
    observed: Floats,
    counts: NDArray[np.int64],
    origins: Floats,
    track_rows: NDArray[np.int64],
    poses: Floats,
    first: NDArray[np.int64],
) -> None:
    """Move each frame's observations out of that frame and into `poses`, and note each track's `first`."""
    at = tracks = 0
    for frame in range(len(counts)):
        heading = origins[frame, 2]
        cos, sin = math.cos(heading), math.sin(heading)
        for _ in range(counts[frame]):
            row, x, y = track_rows[at], observed[at, 0], observed[at, 1]
            observed[at, 0] = cos * x - sin * y + origins[frame, 0]
            observed[at, 1] = sin * x + cos * y + origins[frame, 1]
            observed[at, 2] += heading
            for axis in range(3):
                poses[row, frame * STEPS_PER_FRAME, axis] = observed[at, axis]
            if row == tracks:
                first[row], tracks = at, tracks + 1
            at += 1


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
