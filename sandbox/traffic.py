"""Plays out one drive: the logged car, the traffic around it, the lights and the people."""

from dataclasses import replace

import numpy as np
from numpy.random import Generator
from scipy.ndimage import gaussian_filter1d

from ..drives.scene import Floats
from ..scoring.vehicle import AXLE_TO_CENTRE, HALF_LENGTH
from .actors import SIZES, Actor, cross_traffic, crossing_people, roadside, roadworks
from .driver import TIMES, Course, Habits, Halt
from .fleet import Drive
from .roads import Link, Road, backwards, beside, poses_at

_STEADY = np.ones(len(TIMES))
_CYCLING_SPEED = 5.5
_TRUCK_SHARES = {"highway": 0.25, "crossings": 0.1}


class Traffic:
    """`ego` holds rear-axle poses at `TIMES`, and `stations` their places on the road.

    Each part draws from a generator of its own, so that what sets near-duplicates apart shifts no other draw.
    """

    def __init__(self, drive: Drive, road: Road) -> None:
        self.drive, self.road = drive, road
        self.actors: list[Actor] = []
        self.halts: dict[Link, Halt] = {}

        city, trip, own = road.city, drive.trip_random(), drive.own_random()
        caution = (0.93 if drive.night else 1.0) * (0.87 if drive.rain else 1.0)
        cruise = road.speed_limit * caution * trip.uniform(0.97, 1.03) * own.uniform(0.99, 1.01)
        self._habits = Habits(cruise, 2.5 * caution, city.headway / caution**2, city.acceleration * caution)
        self._density = trip.uniform(0.3, 1.0) * (0.5 if drive.night else 1.0)
        reach = int((TIMES[-1] - TIMES[0]) * 1.05 * road.speed_limit) + 130
        self._start = int(trip.integers(40, len(road.spine) - reach))
        self._span = range(self._start - 20, self._start + reach)
        ego_lane = road.lanes - 1 if drive.event == "cyclist" else int(trip.integers(road.lanes))

        self.lane_centre = Course(road.lane_centre(road.spine, ego_lane), self._habits)
        self.course = self._ego_course(own)
        self._time_halts(trip.spawn(len(road.links)), own.uniform(-0.4, 0.4))
        ahead = self._send_leader(trip.spawn(1)[0])
        start, nose = self._start - own.uniform(0, 3), AXLE_TO_CENTRE + HALF_LENGTH
        metres = self.course.drive(start, nose, ahead, list(self.halts.values()), _STEADY)
        self.stations = self.course.stations_at(metres)
        self.ego = poses_at(self.course.poses, self.stations)

        for lane in range(road.lanes):
            self._fill_lane(trip.spawn(1)[0], lane, oncoming=True)
            if lane != ego_lane and drive.event != "roadworks":
                self._fill_lane(trip.spawn(1)[0], lane, oncoming=False)
        self.actors += roadside(trip, road, self._span, self._density)
        if drive.event == "roadworks":
            self.actors += roadworks(road, self._span, ego_lane)

    def _ego_course(self, own: Generator) -> Course:
        """The lane's centre with a slight weave, and with corners eased as a steering wheel eases them."""
        centre = self.lane_centre
        weave = own.uniform(0.03, 0.15) * np.sin(centre.metres / own.uniform(20, 40) + own.uniform(0, 7))
        points = gaussian_filter1d(beside(centre.poses, weave)[:, :2], 2.0, axis=0, mode="nearest")
        dx, dy = np.gradient(points, axis=0).T
        return Course(np.column_stack([points, np.unwrap(np.arctan2(dy, dx))]), self._habits)

    def _time_halts(self, randoms: list[Generator], shift: float) -> None:
        """Times lights and pedestrians by the ego's earliest arrival, so that it always has room to stop."""
        road = self.road
        arrivals = self.course.free_seconds - self.course.free_seconds[self._start] + TIMES[0]
        chances = {"junctions": 0.6, "crossings": 0.45 + 0.3 * road.city.bustle, "car_park": 0.5}
        for link, random in zip(road.links, randoms, strict=True):
            arrival = float(arrivals[link.first])
            if random.random() >= chances.get(road.kind, 0) or not TIMES[0] + 6 < arrival < TIMES[-1] + 10:
                continue
            if link.kind == "junction":
                halt = Halt(
                    link.first, arrival - random.uniform(5.5, 12), arrival + random.uniform(0, 9) + shift
                )
                self.actors += cross_traffic(random, road, link, halt)
            else:
                start = arrival - random.uniform(4.5, 6) + shift
                people, halt = crossing_people(random, road, link, start, hurry=self.drive.rain)
                self.actors += people
            self.halts[link] = halt
            arrivals += max(0.0, halt.end - arrival)

    def _send_leader(self, random: Generator) -> Floats | None:
        event, cruise = self.drive.event, self._habits.cruise
        if event not in ("braking", "cyclist") and random.random() > 0.6 * self._density:
            return None
        kind, pace = self._vehicle_kind(random), _STEADY * random.uniform(0.8, 1)
        if event == "cyclist":
            kind, pace = "bicycle", pace * _CYCLING_SPEED / cruise
        elif event == "braking":
            phase = (TIMES - random.uniform(0, 12)) % random.uniform(17, 25)
            pace[(phase < random.uniform(5, 9)) & (TIMES > 0)] = max(0, random.uniform(-0.3, 0.5))
        station = self._start + 14 + cruise * random.uniform(1.3, 2.5)
        return self._send_vehicle(self.course, kind, station, None, list(self.halts.values()), pace)

    def _fill_lane(self, random: Generator, lane: int, oncoming: bool) -> None:
        """Cars one behind another, the foremost first."""
        road, last = self.road, len(self.road.spine) - 1
        habits = replace(self._habits, cruise=self._habits.cruise * random.uniform(0.85, 1.1))
        course = Course(road.lane_centre(backwards(road.spine) if oncoming else road.spine, lane), habits)
        if oncoming:
            halts = [replace(halt, station=last - link.last - 3) for link, halt in self.halts.items()]
            station, end = last - self._start, last - self._start - 2 * len(self._span)
        else:
            halts, station, end = list(self.halts.values()), self._start + 200, self._start - 100
        ahead, spacing = None, (20 if oncoming else 8) * road.speed_limit**0.5 / self._density
        while (station := station - 12 - 1.5 * road.speed_limit - random.exponential(spacing)) > max(end, 0):
            ahead = self._send_vehicle(course, self._vehicle_kind(random), station, ahead, halts, _STEADY)

    def _vehicle_kind(self, random: Generator) -> str:
        return "truck" if random.random() < _TRUCK_SHARES.get(self.road.kind, 0) else "car"

    def _send_vehicle(
        self, course: Course, kind: str, station: float, ahead: Floats | None, halts: list[Halt], pace: Floats
    ) -> Floats:
        """Adds the vehicle, and returns where its tail is along the course."""
        half = SIZES[kind][0] / 2
        metres = course.drive(station, half, ahead, halts, pace)
        self.actors.append(Actor(kind, poses_at(course.poses, course.stations_at(metres))))
        return metres - half
