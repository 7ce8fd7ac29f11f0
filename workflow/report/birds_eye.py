"""A clip from above: the road, its lanes, the boxes, and the ego with its path."""

from collections.abc import Iterable, Sequence

import numpy as np
import shapely
from PIL import Image, ImageDraw

from ...drives.road_map import RoadMap, square_around
from ...drives.scene import CATEGORIES, Floats, Frame, into_frame, out_of_frame
from ...drives.vehicle import AXLE_TO_CENTRE, HALF_LENGTH, HALF_WIDTH

_OVERSAMPLING = 2  # For smooth edges.
_SIDE_METRES = (60.0, 140.0)
_MARGIN_METRES = 12.0
_METRES_AHEAD = 25.0
_SMALLEST_BOX_METRES = 1.4
_GROUND, _ROAD, _LANE, _RED_LIGHT, _EGO = "#f4f2ec", "#cfcfcf", "#ffffff", "#e0554b", "#1257b0"
_BOX_COLOURS = {"vehicle": "#555c66", "pedestrian": "#c2189b", "bicycle": "#2b9348"}
_OBSTACLE = "#e8910c"
_CORNERS = np.array([[1, 1], [1, -1], [-1, -1], [-1, 1]]) / 2


def draw_from_above(frames: Sequence[Frame], road_map: RoadMap, pixels: int) -> Image.Image:
    """A square picture of the middle frame, in which the ego faces up. Its path is that of all the frames."""
    frame = frames[len(frames) // 2]
    path = into_frame(frame.pose, np.array([each.pose[:2] for each in frames]))
    longest = _SIDE_METRES[1] / 2 - _MARGIN_METRES
    shown = np.vstack([path, [_METRES_AHEAD, 0]]).clip(-longest, longest)
    middle = (shown.min(axis=0) + shown.max(axis=0)) / 2
    side = max(np.ptp(shown, axis=0).max() + 2 * _MARGIN_METRES, _SIDE_METRES[0])
    size = pixels * _OVERSAMPLING
    image = Image.new("RGB", (size, size), _GROUND)
    pen = ImageDraw.Draw(image)

    def to_pixels(points: Floats) -> list[float]:
        return (size * (0.5 - (points - middle)[:, ::-1] / side)).ravel().tolist()

    def draw_areas(areas: Iterable[shapely.Geometry]) -> None:
        # An area may lie in another's hole, so the larger comes first.
        parts = shapely.get_parts(np.array(list(areas), object))
        for part in sorted(parts, key=lambda part: -part.envelope.area):
            for number, ring in enumerate(shapely.get_rings(part)):
                points = into_frame(frame.pose, shapely.get_coordinates(ring))
                pen.polygon(to_pixels(points), _GROUND if number else _ROAD)

    def draw_box(pose: Floats, length_and_width: Floats, colour: str) -> None:
        corners = _CORNERS * np.maximum(length_and_width, _SMALLEST_BOX_METRES)
        pen.polygon(to_pixels(out_of_frame(pose, corners)), colour)

    region = square_around(out_of_frame(frame.pose, middle), side / np.sqrt(2))
    blocks = road_map.blocks_touching(region)
    lanes = [road_map.lanes[lane] for lane in road_map.lanes_of(blocks)]
    draw_areas([*road_map.drivable_touching(region, blocks), *road_map.intersections_touching(region)])
    draw_areas(lane.polygon for lane in lanes)
    red = set(frame.red_connectors)
    for lane in sorted(lanes, key=lambda lane: lane.is_connector and lane.id in red):
        colour = _RED_LIGHT if lane.is_connector and lane.id in red else _LANE
        pen.line(to_pixels(into_frame(frame.pose, lane.baseline)), colour, max(size // 250, 1))
    if len(path) > 1:
        pen.line(to_pixels(path), _EGO, size // 80, joint="curve")
    objects = frame.objects
    for pose, box_size, category in zip(objects.poses, objects.sizes, objects.categories, strict=True):
        draw_box(pose, box_size, _BOX_COLOURS.get(CATEGORIES[category], _OBSTACLE))
    draw_box(np.array([AXLE_TO_CENTRE, 0, 0]), 2 * np.array([HALF_LENGTH, HALF_WIDTH]), _EGO)
    return image.reduce(_OVERSAMPLING)
