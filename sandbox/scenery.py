"""What stands still along a road: its surface, its markings and the landscape around it."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import shapely

from ..drives.scene import Floats
from .models import Colour, Shapes, building, combine, instance, plant, street_lamp, strip
from .roads import SIDE_STREET, Road, shift_left

_WHITE, _YELLOW, _PAVEMENT = (240, 240, 235), (240, 200, 50), (175, 172, 165)


@dataclass(frozen=True)
class Landscape:
    ground: Colour
    hills: Colour
    plants: tuple[str, ...]
    plant_spacing: int
    walls: tuple[Colour, ...]
    floors: tuple[int, ...]


# fmt: off
LANDSCAPES = {
    "desert": Landscape(
        (215, 185, 130), (175, 125, 95), ("cactus",), 30, ((228, 205, 170), (215, 170, 135)), (2, 3, 5)
    ),
    "brick": Landscape(
        (100, 145, 75), (110, 135, 130), ("oak",), 14, ((165, 75, 55), (185, 165, 140)), (3, 4, 5)
    ),
    "forest": Landscape(
        (70, 120, 55), (60, 100, 85), ("pine", "oak"), 8, ((225, 220, 205), (150, 120, 95)), (2, 3)
    ),
    "towers": Landscape(
        (85, 155, 70), (80, 135, 110), ("palm",), 12, ((215, 222, 228), (130, 155, 180)), (6, 9, 12)
    ),
}
# fmt: on


def scenery(road: Road, night: bool, rain: bool) -> Shapes:
    return combine([*_surface(road, rain), *_markings(road), *_roadside(road, night)])


def _thin_out(ref_line: Floats) -> Floats:
    """Every twelfth pose on a straight, and more in bends."""
    effort = np.arange(len(ref_line)) / 12 + np.cumsum(abs(np.gradient(ref_line[:, 2]))) / 0.12
    keep = np.diff(np.floor(effort), prepend=-1) > 0
    keep[-1] = True
    return ref_line[keep]


def _streets(road: Road) -> list[Floats]:
    """The thinned reference lines of the road and its side streets."""
    branches = [
        road.branch(link, turn) for link in road.junctions for turn in (-1, 0, 1) if turn != link.turn
    ]
    across = [road.cross_street(link)[SIDE_STREET:-SIDE_STREET] for link in road.junctions]
    return [_thin_out(line) for line in (road.ref_line, *branches, *across)]


def _surface(road: Road, rain: bool) -> Iterator[Shapes]:
    ref_lines = _streets(road)
    if road.kind in ("junctions", "crossings"):
        yield from (strip(ref_line, (-road.kerb - 4, road.kerb + 4), _PAVEMENT) for ref_line in ref_lines)
    asphalt = (62, 68, 78) if rain else (88, 88, 92)
    yield from (strip(ref_line, (-road.verge, road.verge), asphalt) for ref_line in ref_lines)
    if road.kind == "highway":
        for way in (-1, 1):
            yield strip(ref_lines[0], (way * 0.1, way * 0.5), _PAVEMENT, z=(0.7, 0))


def _markings(road: Road) -> Iterator[Shapes]:
    ref_line, outer = road.ref_line, road.edge(road.lanes)
    if road.kind == "car_park":
        for way in (-1, 1):
            yield _bars(ref_line[::3], way * (road.kerb + 2.5), 0.15, 5)
            yield strip(_thin_out(ref_line), (way * road.kerb - 0.1, way * road.kerb + 0.1), _WHITE)
        return
    breaks = [link for link in road.links if link.kind != "joint"]
    starts, ends = [0, *(link.last for link in breaks)], [*(link.first for link in breaks), len(ref_line)]
    centre = _YELLOW if road.city.side < 0 else _WHITE
    for stretch in (ref_line[start : end + 1] for start, end in zip(starts, ends, strict=True)):
        for offset in {-outer, outer, -road.edge(0), road.edge(0)}:
            colour = _WHITE if abs(offset) == outer else centre
            yield strip(_thin_out(stretch), (offset - 0.1, offset + 0.1), colour)
        for lane in range(1, road.lanes):
            yield from (_bars(stretch[2:-2:9], way * road.edge(lane), 3, 0.18) for way in (-1, 1))
    for link in breaks:
        if link.kind == "junction":
            yield _bars(ref_line[[link.first]], road.city.side * outer / 2, 0.6, outer)
        else:
            for offset in np.arange(0.4 - outer, outer, 1.1):
                yield _bars(ref_line[[link.first + 2]], float(offset), 4, 0.55)


def _bars(poses: Floats, offset: float, length: float, width: float) -> Shapes:
    bar = strip(np.array([[-length / 2, 0, 0], [length / 2, 0, 0]]), (-width / 2, width / 2), _WHITE)
    return instance(bar, shift_left(poses, offset))


def _roadside(road: Road, night: bool) -> Iterator[Shapes]:
    landscape = LANDSCAPES[road.city.landscape]
    random = np.random.default_rng(road.number)
    streets, verge = shapely.MultiLineString([line[:, :2] for line in _streets(road)]), road.verge

    def row(models: list[Shapes], spacing: int, setback: float, scatter: float = 0.0) -> Iterator[Shapes]:
        """Models on both sides, each with the road on its left, except where they would stand in a street."""
        for way in (-1, 1):
            poses = road.ref_line[random.integers(spacing) :: spacing]
            poses = shift_left(poses, way * (verge + setback + scatter * random.random(len(poses))))
            poses = poses[shapely.distance(streets, shapely.points(poses[:, :2])) > verge + 0.9 * setback]
            poses[:, 2] += np.pi * (way > 0)
            picks = random.integers(len(models), size=len(poses))
            yield from (instance(model, poses[picks == index]) for index, model in enumerate(models))

    plants = [plant(species, variant) for species in landscape.plants for variant in range(3)]
    yield from row([street_lamp(night)], 32, 0.6)
    if road.kind in ("highway", "bends"):
        yield from row(plants, landscape.plant_spacing, 4, scatter=12)
    else:
        buildings = [building(wall, floors, night) for wall in landscape.walls for floors in landscape.floors]
        yield from row(buildings, *((60, 24) if road.kind == "car_park" else (19, 13)))
        yield from row(plants, 45, 3.5)
