"""The scene from above, with the ego's start facing up."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

from ...common.errors import InputError
from ...common.files import atomic_write
from ...drives.scene import Floats, into_frame
from ...drives.vehicle import STEP_SECONDS, STEPS_PER_FRAME
from ..geometry.boxes import Box, corner, ego_box, slide
from ..rules.comfort import Rollout
from ..scorer import SceneScorer
from .findings import Finding

_PIXELS = 1800  # Drawn at twice the saved size, for smooth edges.
_MARGIN_METRES = 14.0
_GROUND = "#f4f2ec"
COLOURS = {
    "drivable": "#d5d5d5",
    "route": "#bcd6ee",
    "red light": "#f0a5a0",
    "others": "#7d8590",
    "at issue": "#d62718",
    "human": "#2b9348",
    "reference": "#9a5fc7",
    "plan": "#e8910c",
    "ego, as simulated": "#1257b0",
}


class _Canvas:
    """Draws in metres in the ego frame, on a square that holds `points`."""

    def __init__(self, points: Floats) -> None:
        self.image = Image.new("RGB", (_PIXELS, _PIXELS), _GROUND)
        self.pen = ImageDraw.Draw(self.image)
        self._middle = (points.min(axis=0) + points.max(axis=0)) / 2
        self.scale = _PIXELS / (np.ptp(points, axis=0).max() + 2 * _MARGIN_METRES)

    def _pixels(self, points: Floats) -> list[float]:
        return (_PIXELS / 2 - (points[:, :2] - self._middle)[:, ::-1] * self.scale).ravel().tolist()

    def line(self, points: Floats, colour: str, width: int) -> None:
        self.pen.line(self._pixels(points), colour, width, joint="curve")

    def areas(
        self, polygons: Iterable[Any], origin: Floats, fill: str | None, outline: str | None = None
    ) -> None:
        for part in shapely.get_parts(np.array(list(polygons), object)):
            for number, ring in enumerate(shapely.get_rings(part)):
                points = self._pixels(into_frame(origin, shapely.get_coordinates(ring)))
                self.pen.polygon(points, _GROUND if number and fill else fill, outline)

    def box(self, box: Box, fill: str | None, outline: str) -> None:
        corners = np.array([corner(box, index) for index in range(5)])
        corners[4] = corners[0]
        self.pen.polygon(self._pixels(corners), fill)
        self.line(corners, outline, 4)
        self.line(np.array([box[:2], slide(box, box.half_length, 0.0)[:2]]), outline, 4)

    def annotate(self, title: str) -> None:
        font = ImageFont.load_default(30)
        self.pen.rectangle((0, 0, _PIXELS, 112), "white")
        self.pen.text((24, 14), title, "black", font)
        left = 24.0
        for name, colour in COLOURS.items():
            self.pen.rectangle((left, 68, left + 26, 94), colour)
            self.pen.text((left + 34, 62), name, "black", font)
            left += 64 + self.pen.textlength(name, font)
        self.pen.line((24, _PIXELS - 30, 24 + 10 * self.scale, _PIXELS - 30), "black", 5)
        self.pen.text((24, _PIXELS - 74), "10 m", "black", font)


def draw_scene(
    path: Path, scorer: SceneScorer, plan: NDArray[Any], rollout: Rollout, finding: Finding | None, title: str
) -> None:
    """Objects, lights and the filled ego are shown at the time of `finding`, or else at the start."""
    if path.suffix.lower() not in (".png", ".jpg", ".jpeg", ".pdf"):
        raise InputError(f"Cannot draw to {path}. Name a file ending in .png, .jpg or .pdf.")
    step = max(round((finding.seconds or 0) / STEP_SECONDS), 0) if finding else 0
    local_map, world, polygons = scorer.local_map, scorer.world, scorer.scene.road_map.polygons
    lines = {
        "reference": scorer.proposals.best,
        "human": np.vstack([np.zeros(3), scorer.scene.human_plan]),
        "plan": np.vstack([np.zeros(3), plan]),
        "ego, as simulated": rollout.poses,
    }
    canvas = _Canvas(np.vstack(list(lines.values()))[:, :2])
    is_red = world.red_shapes.flags >> step // STEPS_PER_FRAME & 1
    red_lanes = [lane.polygon for lane, red in zip(scorer.red_lanes, is_red, strict=True) if red]
    canvas.areas(
        polygons[local_map.drivable + local_map.intersections], local_map.origin, COLOURS["drivable"]
    )
    canvas.areas(polygons[local_map.route_lanes], local_map.origin, COLOURS["route"])
    canvas.areas(red_lanes, local_map.origin, COLOURS["red light"])
    canvas.areas(polygons[local_map.lanes], local_map.origin, None, "#9a9a9a")
    canvas.line(world.road.centreline.line.points, "white", 4)

    for track, boxes in zip(scorer.objects.tracks, world.traffic.boxes, strict=True):
        if not np.isnan(boxes[step, 0]):
            colour = COLOURS["at issue" if finding and finding.against == track else "others"]
            canvas.line(boxes[~np.isnan(boxes[:, 0])], colour, 2)
            canvas.box(Box(*boxes[step]), colour, "#30343a")
    for at, fill in ((0, None), (step, "#8fb8ee")):
        x, y, heading = rollout.poses[at]
        canvas.box(ego_box(x, y, np.cos(heading), np.sin(heading)), fill, COLOURS["ego, as simulated"])
    for (name, points), width in zip(lines.items(), (5, 5, 9, 5), strict=True):
        canvas.line(points, COLOURS[name], width)
    canvas.annotate(f"{title} Shown at {step * STEP_SECONDS:.1f} s{f': {finding.rule}' if finding else ''}.")
    with atomic_write(path) as draft:
        canvas.image.reduce(2).save(draft)
