"""Simulates one drive: the ego, the vehicles around it, the lights, pedestrians and roadside objects."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator
from scipy.ndimage import gaussian_filter1d

from ..drives.scene import Floats
from ..drives.vehicle import AXLE_TO_CENTRE, HALF_LENGTH
from .driver import TIMES, DrivingPath, DrivingStyle, Stop
from .fleet import Drive
from .roads import Link, Road, poses_at, reverse, shift_left

SIZES = {
    "car": (4.6, 1.9, 1.5),
    "truck": (7.5, 2.3, 3.0),
    "pedestrian": (0.5, 0.6, 1.75),
    "bicycle": (1.8, 0.6, 1.75),
    "traffic_cone": (0.45, 0.45, 0.8),
}
"""Length, width and height in metres."""

_FULL_SPEED = np.ones(len(TIMES))
_CYCLING_SPEED = 5.5
_TRUCK_SHARES = {"highway": 0.25, "crossings": 0.1}


@dataclass(frozen=True, eq=False)
class Actor:
    kind: str
    poses: Floats
    """(len(TIMES), 3) of its centre; NaN while it is absent."""


def cross_traffic(random: Generator, road: Road, link: Link, red: Stop) -> Iterator[Actor]:
    """None where the road turns, since these cars would run into the queue on its far side."""
    street = road.cross_street(link)
    for ref_line in () if link.turn else (street, reverse(street)):
        lane = road.lane_centre(ref_line, 0)
        for passing in np.arange(red.start + random.uniform(5, 7), red.end - 1.5, 2.6):
            yield Actor("car", poses_at(lane, len(lane) / 2 + (TIMES - passing) * 0.75 * road.speed_limit))


def crossing_people(
    random: Generator, road: Road, link: Link, start: float, hurry: bool
) -> tuple[list[Actor], Stop]:
    """People who walk up to the kerb at `start`, and the stop that lasts until they have left the lanes."""
    people, end, waiting = [], start, road.kerb + 1.5
    for _ in range(random.integers(1, 3 + round(2 * road.city.activity))):
        way, speed = random.choice([-1, 1]), random.uniform(1.2, 1.6) * (1.2 if hurry else 1.0)
        sets_off = start + random.uniform(0, 1.5)
        across = np.clip(speed * (TIMES - sets_off) - waiting, -waiting, waiting)
        place = poses_at(road.ref_line, np.full(len(TIMES), link.first + random.uniform(1, 3)))
        people.append(Actor("pedestrian", _rotate(shift_left(place, way * across), way * np.pi / 2)))
        end = max(end, sets_off + (waiting + road.edge(road.lanes)) / speed)
    return people, Stop(link.first, start, end)


def roadside(random: Generator, road: Road, span: range, density: float) -> Iterator[Actor]:
    """Parked cars, and people on the pavement, along the stations in `span`."""
    activity = road.city.activity

    def some(step: int, share: float) -> Floats:
        stations = _free_stations(road, span[::step])
        return stations[random.random(len(stations)) < share]

    for way in (-1, 1):
        beyond_kerb = way * (road.kerb + 2.6)
        if road.kind == "car_park":
            yield from _place_static("car", road, some(3, 0.3 + 0.6 * density), beyond_kerb, np.pi / 2)
        elif road.kind in ("junctions", "crossings"):
            facing = 0 if way == road.city.side else np.pi
            yield from _place_static("car", road, some(7, 0.3 * activity**2), way * (road.kerb + 0.7), facing)
            corners = [end for link in road.junctions for end in (link.first, link.last)]
            for station in some(10, 0.6 * activity * density):
                speed = random.choice([-1.3, 1.3])
                first = max((corner for corner in corners if corner < station), default=0)
                last = min((corner for corner in corners if corner > station), default=np.inf)
                walk = poses_at(road.ref_line, np.clip(station + speed * TIMES, first, last))
                yield Actor("pedestrian", _rotate(shift_left(walk, beyond_kerb), np.pi * (speed < 0)))


def roadworks(road: Road, span: range, open_lane: int) -> Iterator[Actor]:
    """Cones that close the lanes beside the open one."""
    for edge in (open_lane - 0.3, open_lane + 1.3):
        if 0 < edge < road.lanes:
            offset = road.city.side * road.edge(edge)
            yield from _place_static("traffic_cone", road, _free_stations(road, span[::8]), offset, 0)


def _free_stations(road: Road, stations: range) -> Floats:
    """Those that are neither in a corner nor where roads or people cross."""
    free = abs(np.gradient(road.ref_line[:, 2])) < 0.02
    if road.kind != "highway":
        for link in road.links:
            free[link.first - (3 if road.kind == "car_park" else 12) : link.last + 6] = False
    return np.array([station for station in stations if free[station]], float)


def _place_static(kind: str, road: Road, stations: Floats, offset: float, turn: float) -> Iterator[Actor]:
    for pose in _rotate(shift_left(poses_at(road.ref_line, stations), offset), turn):
        yield Actor(kind, np.broadcast_to(pose, (len(TIMES), 3)))


def _rotate(poses: Floats, angle: float) -> Floats:
    return poses + np.array([0, 0, angle])


class Traffic:
    """`ego` is (len(TIMES), 3) rear-axle poses from the city's origin, and `stations` are their stations.

    Each part draws from a generator of its own, so that what sets near-duplicates apart shifts no other draw.
    """

    def __init__(self, drive: Drive, road: Road) -> None:
        self.drive, self.road = drive, road
        self.actors: list[Actor] = []
        self.stops: dict[Link, Stop] = {}

        city, trip, own = road.city, drive.trip_random(), drive.own_random()
        caution = (0.93 if drive.night else 1.0) * (0.87 if drive.rain else 1.0)
        cruise = road.speed_limit * caution * trip.uniform(0.97, 1.03) * own.uniform(0.99, 1.01)
        headway, acceleration = city.headway / caution**2, city.acceleration * caution
        self._style = DrivingStyle(cruise, 2.5 * caution, headway, acceleration)
        self._density = trip.uniform(0.3, 1.0) * (0.5 if drive.night else 1.0)
        reach = int((TIMES[-1] - TIMES[0]) * 1.05 * road.speed_limit) + 130
        self._start = int(trip.integers(40, len(road.ref_line) - reach))
        self._span = range(self._start - 20, self._start + reach)
        ego_lane = road.lanes - 1 if drive.event == "cyclist" else int(trip.integers(road.lanes))

        self.lane_centre = DrivingPath(road.lane_centre(road.ref_line, ego_lane), self._style)
        self.path = self._ego_path(own)
        self._schedule_stops(trip.spawn(len(road.links)), own.uniform(-0.4, 0.4))
        ahead = self._spawn_leader(trip.spawn(1)[0])
        start, nose = self._start - own.uniform(0, 3), AXLE_TO_CENTRE + HALF_LENGTH
        metres = self.path.drive(start, nose, ahead, list(self.stops.values()), _FULL_SPEED)
        self.stations = self.path.stations_at(metres)
        self.ego = poses_at(self.path.poses, self.stations)

        for lane in range(road.lanes):
            self._fill_lane(trip.spawn(1)[0], lane, oncoming=True)
            if lane != ego_lane and drive.event != "roadworks":
                self._fill_lane(trip.spawn(1)[0], lane, oncoming=False)
        self.actors += roadside(trip, road, self._span, self._density)
        if drive.event == "roadworks":
            self.actors += roadworks(road, self._span, ego_lane)

    def _ego_path(self, own: Generator) -> DrivingPath:
        """The lane's centre with a slight weave, and with corners eased as a steering wheel eases them."""
        centre = self.lane_centre
        weave = own.uniform(0.03, 0.15) * np.sin(centre.metres / own.uniform(20, 40) + own.uniform(0, 7))
        points = gaussian_filter1d(shift_left(centre.poses, weave)[:, :2], 2.0, axis=0, mode="nearest")
        dx, dy = np.gradient(points, axis=0).T
        return DrivingPath(np.column_stack([points, np.unwrap(np.arctan2(dy, dx))]), self._style)

    def _schedule_stops(self, randoms: list[Generator], shift: float) -> None:
        """Times lights and pedestrians by the ego's earliest arrival, so that it always has room to stop."""
        road = self.road
        arrivals = self.path.free_seconds - self.path.free_seconds[self._start] + TIMES[0]
        chances = {"junctions": 0.6, "crossings": 0.45 + 0.3 * road.city.activity, "car_park": 0.5}
        for link, random in zip(road.links, randoms, strict=True):
            arrival = float(arrivals[link.first])
            if random.random() >= chances.get(road.kind, 0) or not TIMES[0] + 6 < arrival < TIMES[-1] + 10:
                continue
            if link.kind == "junction":
                red, green = arrival - random.uniform(5.5, 12), arrival + random.uniform(0, 9) + shift
                stop = Stop(link.first, red, green)
                self.actors += cross_traffic(random, road, link, stop)
            else:
                start = arrival - random.uniform(4.5, 6) + shift
                people, stop = crossing_people(random, road, link, start, hurry=self.drive.rain)
                self.actors += people
            self.stops[link] = stop
            arrivals += max(0.0, stop.end - arrival)

    def _spawn_leader(self, random: Generator) -> Floats | None:
        event, cruise = self.drive.event, self._style.cruise
        if event not in ("braking", "cyclist") and random.random() > 0.6 * self._density:
            return None
        kind, speed_share = self._vehicle_kind(random), _FULL_SPEED * random.uniform(0.8, 1)
        if event == "cyclist":
            kind, speed_share = "bicycle", speed_share * _CYCLING_SPEED / cruise
        elif event == "braking":
            phase = (TIMES - random.uniform(0, 12)) % random.uniform(17, 25)
            speed_share[(phase < random.uniform(5, 9)) & (TIMES > 0)] = max(0, random.uniform(-0.3, 0.5))
        station = self._start + 14 + cruise * random.uniform(1.3, 2.5)
        return self._spawn_vehicle(self.path, kind, station, None, list(self.stops.values()), speed_share)

    def _fill_lane(self, random: Generator, lane: int, oncoming: bool) -> None:
        """Cars one behind another, the foremost first."""
        road, last = self.road, len(self.road.ref_line) - 1
        style = replace(self._style, cruise=self._style.cruise * random.uniform(0.85, 1.1))
        ref_line = reverse(road.ref_line) if oncoming else road.ref_line
        path = DrivingPath(road.lane_centre(ref_line, lane), style)
        if oncoming:
            stops = [replace(stop, station=last - link.last - 3) for link, stop in self.stops.items()]
            station, end = last - self._start, last - self._start - 2 * len(self._span)
        else:
            stops, station, end = list(self.stops.values()), self._start + 200, self._start - 100
        ahead, spacing = None, (20 if oncoming else 8) * road.speed_limit**0.5 / self._density
        while (station := station - 12 - 1.5 * road.speed_limit - random.exponential(spacing)) > max(end, 0):
            ahead = self._spawn_vehicle(path, self._vehicle_kind(random), station, ahead, stops, _FULL_SPEED)

    def _vehicle_kind(self, random: Generator) -> str:
        return "truck" if random.random() < _TRUCK_SHARES.get(self.road.kind, 0) else "car"

    def _spawn_vehicle(
        self, path: DrivingPath, kind: str, at: float, ahead: Floats | None, stops: list[Stop], share: Floats
    ) -> Floats:
        """Add a vehicle that `path.drive` moves. Returns its tail's metres along the path at `TIMES`."""
        half = SIZES[kind][0] / 2
        metres = path.drive(at, half, ahead, stops, share)
        self.actors.append(Actor(kind, poses_at(path.poses, path.stations_at(metres))))
        return metres - half
