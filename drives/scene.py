"""Frames and scenes as plain data, and the planar poses that place them.

Units are metres, seconds and radians. A frame's ego frame has its origin at the rear axle, x ahead and y to
the left. In the transforms, `origin` is a coordinate frame's (x, y, heading) in its parent, and arrays are
(..., 2) points or (..., 3) poses.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import accumulate
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from .road_map import RoadMap

Floats = NDArray[np.float64]

FRAME_SECONDS = 0.5
PAST_FRAMES = 3
FUTURE_FRAMES = 8
FRONT_CAMERAS = ("CAM_L0", "CAM_F0", "CAM_R0")
AGENTS = ("vehicle", "pedestrian", "bicycle")
CATEGORIES = (*AGENTS, "traffic_cone", "barrier", "czone_sign", "generic_object")
NO_SCENE_MESSAGE = (
    f"No frame of the clips is a scene, which needs {PAST_FRAMES} frames before it and "
    f"{FUTURE_FRAMES} after. Give more clips, and check `data_split=` and `scene_filter=`."
)


def rotated(vectors: Floats, angle: float) -> Floats:
    """A copy turned counter-clockwise about (0, 0). Headings turn too, and are not wrapped."""
    cos, sin, x, y = math.cos(angle), math.sin(angle), vectors[..., 0], vectors[..., 1]
    turned = np.empty(vectors.shape)
    turned[..., 0], turned[..., 1] = cos * x - sin * y, sin * x + cos * y
    if vectors.shape[-1] > 2:
        turned[..., 2] = vectors[..., 2] + angle
    return turned


def into_frame(origin: Floats, poses: Floats) -> Floats:
    return rotated(poses - _shift(origin, poses), -origin[2])


def out_of_frame(origin: Floats, poses: Floats) -> Floats:
    return rotated(poses, origin[2]) + _shift(origin, poses)


def _shift(origin: Floats, poses: Floats) -> Floats:
    return np.array([origin[0], origin[1], 0.0])[: poses.shape[-1]]


def unwrap_headings(frames: "Sequence[Frame]") -> list[float]:
    """The frames' headings without jumps of a whole turn. For a few, this is 10× as fast as `np.unwrap`."""
    headings = (float(frame.pose[2]) for frame in frames)
    return list(accumulate(headings, lambda last, new: new - math.tau * round((new - last) / math.tau)))


@dataclass(frozen=True, eq=False)
class Objects:
    """The M annotated boxes of a frame, in that frame's ego frame."""

    tracks: list[str]
    categories: NDArray[np.int64]
    """(M,) indices into `CATEGORIES`."""
    poses: Floats
    """(M, 3) centre and heading."""
    sizes: Floats
    """(M, 2) length and width."""
    velocities: Floats
    """(M, 2) over the ground, in m/s; zero for what is not an agent."""


@dataclass(eq=False, repr=False)
class Frame:
    """One moment of a drive. Frames are `FRAME_SECONDS` apart.

    A format may subclass it to parse each field on first use. A damaged field then raises `InputError`
    when it is read, and so spoils only the scenes that need it.
    """

    token: str
    """Names the frame, and the scene at it, within its dataset."""
    timestamp_us: int
    pose: Floats
    """(3,) x, y and heading of the rear axle in the map's frame."""
    dynamics: Floats
    """(4,) v_x, v_y, a_x, a_y in the ego frame."""
    driving_command: Floats
    """(4,) one-hot: left, straight, right, unknown."""
    route: list[int]
    """Ids of the route's blocks in the map, in driving order."""
    red_connectors: list[int]
    """Ids of the lane connectors whose light is red."""
    objects: Objects
    image_paths: Mapping[str, Path] = field(default_factory=dict)
    """By camera, named as in `FRONT_CAMERAS`. The files need not exist."""

    @property
    def has_route(self) -> bool:
        return len(self.route) > 0

    def image(self, camera: str = "CAM_F0") -> Path | None:
        """The camera's image, if it is on disk: navtrain ships only some."""
        path = self.image_paths.get(camera)
        return path if path and path.is_file() else None

    def __repr__(self) -> str:
        return f"Frame({self.token!r})"


@dataclass(frozen=True, eq=False)
class Scene:
    """A frame with the history, future and map that planning and scoring need."""

    log_name: str
    past: Sequence[Frame]
    """The `PAST_FRAMES` frames before the current one, oldest first."""
    current: Frame
    future: Sequence[Frame]
    """The `FUTURE_FRAMES` frames after it, which cover the 4 s that are scored."""
    road_map: RoadMap

    @property
    def token(self) -> str:
        return self.current.token

    @property
    def human_plan(self) -> Floats:
        """(8, 3) logged poses at 0.5, 1.0, ..., 4.0 s in the current ego frame, with unwrapped headings."""
        logged = np.array([frame.pose for frame in self.future])
        logged[:, 2] = unwrap_headings([self.current, *self.future])[1:]
        return into_frame(self.current.pose, logged)
