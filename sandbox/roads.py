"""Lays out a city's roads. Each is a two-way road of its own, far from the others.

A reference line (`ref_line`) is (n, 3) poses, one a metre, along the middle of a road. A station is a
distance along it, and an offset a distance to its left. Positions are metres from the city's origin.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from ..drives.scene import Floats, out_of_frame
from .fleet import CITIES, ROAD_KINDS, ROADS_PER_KIND, City

SHOULDER = 1.0
SIDE_STREET = 40
_CAR_PARK_BAY = 6.0
_ROAD_SPACING = 5000
_KERB_RADIUS = 10


@dataclass(frozen=True)
class Link:
    """What joins two stretches of road: a `junction`, a pedestrian `crossing`, or a plain `joint`.

    In a car park people cross at the joints, unmarked.
    """

    kind: str
    first: int
    last: int
    turn: int = 0
    """Where the road goes at a junction: 1 left, 0 straight on, -1 right."""


@dataclass(frozen=True, eq=False)
class Road:
    city: City
    kind: str
    number: int
    ref_line: Floats
    links: list[Link]

    @property
    def speed_limit(self) -> float:
        return self.city.speed_limits[ROAD_KINDS.index(self.kind)]

    @property
    def lanes(self) -> int:
        return self.city.lanes(self.kind)

    def edge(self, lane: float) -> float:
        """Distance from the reference line to a lane's inner edge. Lane 0 is the innermost."""
        return (1.0 if self.kind == "highway" else 0.0) + lane * self.city.lane_width

    @property
    def kerb(self) -> float:
        return self.edge(self.lanes) + SHOULDER

    @property
    def verge(self) -> float:
        """Distance from the reference line to the end of the asphalt, parking bays included."""
        return self.kerb + (_CAR_PARK_BAY if self.kind == "car_park" else 0)

    @property
    def junctions(self) -> list[Link]:
        return [link for link in self.links if link.kind == "junction"]

    def lane_centre(self, ref_line: Floats, lane: int) -> Floats:
        """Of the traffic that follows `ref_line`, which may be a side street's or a reversed one."""
        return shift_left(ref_line, self.city.side * self.edge(lane + 0.5))

    def branch(self, link: Link, turn: int) -> Floats:
        """The reference line through a junction by `turn`, and on along `SIDE_STREET` metres."""
        curvature = np.append(_junction_curvature(self.city, turn), np.zeros(SIDE_STREET))
        return _integrate(self.ref_line[link.first], curvature)

    def cross_street(self, link: Link) -> Floats:
        """The reference line across a junction, from the end of its right side street to that of its left."""
        half = _junction_size(self.city) / 2
        start = out_of_frame(self.ref_line[link.first], np.array([half, -half - SIDE_STREET, np.pi / 2]))
        return _integrate(start, np.zeros(round(2 * (half + SIDE_STREET))))


def shift_left(ref_line: Floats, offset: float | Floats) -> Floats:
    """The line's poses, moved to their left."""
    shifted = ref_line.copy()
    shifted[..., 0] -= offset * np.sin(ref_line[..., 2])
    shifted[..., 1] += offset * np.cos(ref_line[..., 2])
    return shifted


def reverse(ref_line: Floats) -> Floats:
    return ref_line[::-1] + np.array([0, 0, np.pi])


def poses_at(ref_line: Floats, stations: Floats) -> Floats:
    """NaN beyond the line's ends."""
    along = np.arange(len(ref_line))
    return np.stack([np.interp(stations, along, column, np.nan, np.nan) for column in ref_line.T], axis=-1)


def build_road(seed: int, city: City, number: int) -> Road:
    """Road `number` of the city's `ROADS_PER_KIND` × 5."""
    kind_index, column = divmod(number, ROADS_PER_KIND)
    kind = ROAD_KINDS[kind_index]
    random = np.random.default_rng([seed, 0, CITIES.index(city), number])
    curvature, links = np.zeros(0), []
    while len(curvature) < 75 * city.speed_limits[kind_index] + 300:
        # Turning back towards the first heading keeps a road from meeting itself.
        turned = curvature.sum()
        way = -int(np.sign(turned)) if abs(turned) > 0.3 else int(random.choice([-1, 1]))
        curvature = np.concatenate([curvature, *_stretch_curvature(random, city, kind, way)])
        link = {"junctions": "junction", "crossings": "crossing"}.get(kind, "joint")
        turn = way if link == "junction" and random.random() < 0.4 else 0
        across = _junction_curvature(city, turn) if link == "junction" else np.zeros(4)
        links.append(Link(link, len(curvature), len(curvature) + len(across), turn))
        curvature = np.append(curvature, across)
    start = np.array([column * _ROAD_SPACING, kind_index * _ROAD_SPACING, random.uniform(-np.pi, np.pi)])
    return Road(city, kind, number, _integrate(start, np.append(curvature, np.zeros(60))), links)


def _stretch_curvature(random: Generator, city: City, kind: str, way: int) -> Iterator[Floats]:
    """The curvature of each metre between two links."""
    if kind == "highway":
        yield np.zeros(random.integers(100, 300))
        yield _bend_curvature(way * random.uniform(0.05, 0.3), random.uniform(400, 900))
    elif kind == "bends":
        yield np.zeros(random.integers(5, 40))
        yield _bend_curvature(way * random.uniform(0.5, 1.2), city.tightest_bend * random.uniform(1, 2))
    elif kind == "car_park":
        yield np.zeros(random.integers(15, 50))
        yield _bend_curvature(way * np.pi / 2, random.uniform(14, 19))
        yield np.zeros(20)
    elif kind == "crossings":
        yield np.zeros(random.integers(20, 50))
        yield _bend_curvature(way * random.uniform(0.05, 0.3), 2.5 * city.tightest_bend)
        yield np.zeros(20)
    else:
        yield np.zeros(random.integers(100, 170))


def _bend_curvature(angle: float, radius: float) -> Floats:
    """Eases in and out, and is no tighter than `radius`."""
    shape = np.sqrt(np.sin(np.linspace(0, np.pi, round(1.35 * abs(angle) * radius) + 2)[1:-1]))
    return angle * shape / shape.sum()


def _junction_size(city: City) -> int:
    return round(2 * (city.street_lanes * city.lane_width + SHOULDER + _KERB_RADIUS))


def _junction_curvature(city: City, turn: int) -> Floats:
    metres = round(_junction_size(city) * (np.pi / 4 if turn else 1))
    return np.full(metres, turn * np.pi / 2 / metres)


def _integrate(start: Floats, curvature: Floats) -> Floats:
    """(n + 1, 3) poses, from a pose and the curvature of each of n metres."""
    headings = np.append(0, np.cumsum(curvature))
    points = np.append(0, np.cumsum(np.exp(1j * (headings[:-1] + curvature / 2))))
    return out_of_frame(start, np.column_stack([np.real(points), np.imag(points), headings]))
