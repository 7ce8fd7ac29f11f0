"""Road users that keep to a script: people, parked cars, cones and the traffic across a red light."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from ..drives.scene import Floats
from .driver import TIMES, Halt
from .roads import Link, Road, backwards, beside, poses_at

SIZES = {
    "car": (4.6, 1.9, 1.5),
    "truck": (7.5, 2.3, 3.0),
    "pedestrian": (0.5, 0.6, 1.75),
    "bicycle": (1.8, 0.6, 1.75),
    "traffic_cone": (0.45, 0.45, 0.8),
}
"""Length, width and height."""


@dataclass(frozen=True, eq=False)
class Actor:
    kind: str
    poses: Floats
    """(len(TIMES), 3) of its centre; NaN while it is absent."""


def cross_traffic(random: Generator, road: Road, link: Link, red: Halt) -> Iterator[Actor]:
    """None where the road turns, since these cars would run into the queue on its far side."""
    street = road.cross_street(link)
    for spine in () if link.turn else (street, backwards(street)):
        lane = road.lane_centre(spine, 0)
        for passing in np.arange(red.start + random.uniform(5, 7), red.end - 1.5, 2.6):
            yield Actor("car", poses_at(lane, len(lane) / 2 + (TIMES - passing) * 0.75 * road.speed_limit))


def crossing_people(
    random: Generator, road: Road, link: Link, start: float, hurry: bool
) -> tuple[list[Actor], Halt]:
    """People who walk up to the kerb at `start`, and the halt that lasts until they have left the lanes."""
    people, end, waiting = [], start, road.kerb + 1.5
    for _ in range(random.integers(1, 3 + round(2 * road.city.bustle))):
        way, speed = random.choice([-1, 1]), random.uniform(1.2, 1.6) * (1.2 if hurry else 1.0)
        sets_off = start + random.uniform(0, 1.5)
        across = np.clip(speed * (TIMES - sets_off) - waiting, -waiting, waiting)
        place = poses_at(road.spine, np.full(len(TIMES), link.first + random.uniform(1, 3)))
        people.append(Actor("pedestrian", _turned(beside(place, way * across), way * np.pi / 2)))
        end = max(end, sets_off + (waiting + road.edge(road.lanes)) / speed)
    return people, Halt(link.first, start, end)


def roadside(random: Generator, road: Road, span: range, density: float) -> Iterator[Actor]:
    """Parked cars, and people on the pavement, along the stations in `span`."""
    bustle = road.city.bustle

    def some(step: int, share: float) -> Floats:
        stations = _free_stations(road, span[::step])
        return stations[random.random(len(stations)) < share]

    for way in (-1, 1):
        if road.kind == "car_park":
            yield from _standing(
                "car", road, some(3, 0.3 + 0.6 * density), way * (road.kerb + 2.6), np.pi / 2
            )
        elif road.kind in ("junctions", "crossings"):
            facing = 0 if way == road.city.side else np.pi
            yield from _standing("car", road, some(7, 0.3 * bustle**2), way * (road.kerb + 0.7), facing)
            corners = [
                end for link in road.links if link.kind == "junction" for end in (link.first, link.last)
            ]
            for station in some(10, 0.6 * bustle * density):
                speed = random.choice([-1.3, 1.3])
                first = max((corner for corner in corners if corner < station), default=0)
                last = min((corner for corner in corners if corner > station), default=np.inf)
                walk = poses_at(road.spine, np.clip(station + speed * TIMES, first, last))
                yield Actor("pedestrian", _turned(beside(walk, way * (road.kerb + 2.6)), np.pi * (speed < 0)))


def roadworks(road: Road, span: range, open_lane: int) -> Iterator[Actor]:
    """Cones that close the lanes beside the open one."""
    for edge in (open_lane - 0.3, open_lane + 1.3):
        if 0 < edge < road.lanes:
            offset = road.city.side * road.edge(edge)
            yield from _standing("traffic_cone", road, _free_stations(road, span[::8]), offset, 0)


def _free_stations(road: Road, stations: range) -> Floats:
    """Those that are neither in a corner nor where roads or people cross."""
    free = abs(np.gradient(road.spine[:, 2])) < 0.02
    if road.kind != "highway":
        for link in road.links:
            free[link.first - (3 if road.kind == "car_park" else 12) : link.last + 6] = False
    return np.array([station for station in stations if free[station]], float)


def _standing(kind: str, road: Road, stations: Floats, offset: float, turn: float) -> Iterator[Actor]:
    for pose in _turned(beside(poses_at(road.spine, stations), offset), turn):
        yield Actor(kind, np.broadcast_to(pose, (len(TIMES), 3)))


def _turned(poses: Floats, angle: float) -> Floats:
    return poses + np.array([0, 0, angle])
