"""What a planner sees. All of it comes from the current frame and the map, and none from the future.

A row of boxes or lanes starts with `present, x, y, v_x, v_y` in metres and seconds. Its other columns are
scaled to about 1.
"""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import shapely
from numpy.typing import NDArray
from PIL import Image

from ...common.errors import InputError
from ...drives.road_map import RoadMap
from ...drives.scene import AGENTS, FRONT_CAMERAS, Floats, Frame
from ...scoring.pdm.route import centreline_lanes, join_baselines, logged_route, repair

_CAMERAS = {"cameras": FRONT_CAMERAS, "image": ("CAM_F0",)}
# Shares of OpenScene's 1920 × 1080 images, so that smaller copies are cut alike.
_TOP_AND_BOTTOM = 28 / 1080
_SIDES = (416 / 1920, 0.0, 416 / 1920)

STATUS_SIZE = 8
BOXES_SHAPE = (12, 12)
LANES_SHAPE = (20, 11)
# Close together near the ego, where turns are tight, and reaching as far as 4 s on a highway.
_LANE_METRES = 2.5 * np.arange(LANES_SHAPE[0]) + 0.2 * np.arange(LANES_SHAPE[0]) ** 2


def cameras_of(inputs: Sequence[str]) -> Sequence[str]:
    """The cameras that these inputs need. The front camera is always the middle one."""
    return max((_CAMERAS.get(name, ()) for name in inputs), key=len, default=())


def read_front_image(path: Path, size: tuple[int, int]) -> NDArray[np.uint8]:
    return np.asarray(_read(path, at_least=size).resize(size, Image.Resampling.BOX))


def stitch_cameras(paths: Sequence[Path], size: tuple[int, int]) -> NDArray[np.uint8]:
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


def encode_status(frame: Frame) -> Floats:
    """The one-hot driving command, then v_x, v_y, a_x, a_y."""
    return np.concatenate([frame.driving_command, frame.dynamics])


def encode_boxes(frame: Frame) -> Floats:
    """The objects nearest to the path straight ahead, with direction, size and kind. Spare rows are zero."""
    objects = frame.objects
    now, soon = objects.poses[:, :2], objects.poses[:, :2] + 2.0 * objects.velocities
    ahead = 10.0 + 4.0 * abs(frame.dynamics[0])
    x, y = np.stack([now, soon]).transpose(2, 0, 1)
    distance = np.hypot(x - x.clip(0, ahead), y).min(axis=0) + 0.1 * np.hypot(*now.T)
    direction = np.cos(objects.poses[:, 2]), np.sin(objects.poses[:, 2])
    kind = objects.categories[:, None] == np.arange(len(AGENTS))
    rows = np.column_stack([np.ones(len(now)), now, objects.velocities, *direction, objects.sizes / 4, kind])
    nearest = rows[np.argsort(distance, kind="stable")[: BOXES_SHAPE[0]]]
    return np.pad(nearest, ((0, BOXES_SHAPE[0] - len(nearest)), (0, 0)))


def encode_lanes(frame: Frame, road_map: RoadMap) -> Floats:
    """Points on the centre of the route's lanes ahead. Rows beyond the route's end are zero.

    Each has its direction, the speed limit, whether it is in a junction, and two measures of how near the
    next red light is.
    """
    route = repair(road_map, logged_route(road_map, frame), frame.pose)
    indices = centreline_lanes(road_map, route, frame.pose)
    chain, path = [road_map.lanes[index] for index in indices], join_baselines(road_map, indices, frame.pose)
    arcs = shapely.LineString(path.line.points).project(shapely.Point(0, 0)) + _LANE_METRES
    x, y, heading = (np.interp(arcs, path.arc, values) for values in (*path.line.points.T, path.headings))

    starts = path.arc[np.cumsum([0, *(len(lane.baseline) for lane in chain[:-1])])]
    attributes = np.array([((lane.speed_limit or 0.0) / 15, lane.is_connector) for lane in chain])
    red = set(frame.red_connectors)
    red_starts = starts[[lane.is_connector and lane.id in red for lane in chain] & (starts > arcs[0])]
    to_red = red_starts.min(initial=np.inf) - arcs
    rows = np.column_stack(
        [
            np.ones_like(x),
            x,
            y,
            np.zeros((len(x), 2)),
            np.cos(heading),
            np.sin(heading),
            attributes[np.searchsorted(starts, arcs, side="right") - 1],
            *(1 - np.tanh(to_red / metres) for metres in (8.0, 30.0)),
        ]
    )
    return rows * ((arcs <= path.arc[-1]) & (road_map.horizon > _LANE_METRES))[:, None]
