"""Plays out one drive: the logged car, the traffic around it, the lights and the people."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.ndimage import gaussian_filter1d

from ..drives.poses import Floats
from ..scoring.vehicle import AXLE_TO_CENTRE, HALF_LENGTH
from .driver import TIMES, Course, Habits, Halt
from .fleet import Drive
from .roads import Link, Road, backwards, beside, poses_at

SIZES = {
    "car": (4.6, 1.9, 1.5),
    "truck": (7.5, 2.3, 3.0),
    "pedestrian": (0.5, 0.6, 1.75),
    "bicycle": (1.8, 0.6, 1.75),
    "traffic_cone": (0.45, 0.45, 0.8),
}
"""Length, width and height."""
AMBER_SECONDS = 1.0


@dataclass(frozen=True, eq=False)
class Actor:
    kind: str
    poses: Floats
    """(len(TIMES), 3) of its centre; NaN while it is absent."""
    look: int
    """Picks its colour."""


class Traffic:
    """`ego` holds rear-axle poses at `TIMES`, `stations` its place on the road, and `reds` the red lights."""

    def __init__(self, drive: Drive, road: Road) -> None:
        self.drive, self.road = drive, road
        self.actors: list[Actor] = []
        self.reds: dict[Link, Halt] = {}
        self._trip, self._own = drive.trip_random(), drive.own_random()
        self._halts: list[tuple[Halt, float]] = []

        city, trip = road.city, self._trip
        caution = (0.93 if drive.night else 1.0) * (0.87 if drive.rain else 1.0)
        cruise = road.speed_limit * caution * trip.uniform(0.97, 1.03) * self._own.uniform(0.99, 1.01)
        self._habits = Habits(cruise, 2.8 * caution, city.headway / caution**2, city.acceleration * caution)
        self._density = trip.uniform(0.2, 1.0) * (0.5 if drive.night else 1.0)
        self._start = trip.uniform(40, len(road.spine) - 50 * road.speed_limit - 150)
        self._reach = 48 * road.speed_limit + 100
        self._lane = road.lanes - 1 if drive.event == "cyclist" else int(trip.integers(road.lanes))

        self.lane_centre = Course(beside(road.spine, city.side * road.edge(self._lane + 0.5)), self._habits)
        self.course = self._ego_course()
        self._time_halts()
        self._drive_ego()
        for lane in range(road.lanes):
            if lane != self._lane and drive.event != "roadworks":
                self._fill_lane(lane, oncoming=False)
            self._fill_lane(lane, oncoming=True)
        self._line_roadside()

    def _ego_course(self) -> Course:
        """The lane's centre with a slight weave, and with corners eased as a steering wheel eases them."""
        centre, own = self.lane_centre, self._own
        weave = own.uniform(0.03, 0.15) * np.sin(centre.metres / own.uniform(20, 40) + own.uniform(0, 7))
        line = beside(centre.poses, weave)
        points = gaussian_filter1d(line[:, :2], 2.0, axis=0, mode="nearest")
        dx, dy = np.gradient(points, axis=0).T
        return Course(np.column_stack([points, np.unwrap(np.arctan2(dy, dx))]), self._habits)

    def _time_halts(self) -> None:
        """Times lights and pedestrians by the ego's earliest arrival, so that it always has room to stop."""
        road, trip = self.road, self._trip
        free = self.course.free_seconds - self.course.free_seconds[int(self._start)] + TIMES[0]
        delay = 0.0
        for link in road.links:
            station = link.first - 25 if road.kind == "car_park" else link.first
            arrival = free[station] + delay
            chance = {"junctions": 0.6, "crossings": 0.45 + 0.3 * road.city.bustle, "car_park": 0.5}
            if trip.random() >= chance.get(road.kind, 0) or not TIMES[0] + 6 < arrival < TIMES[-1] + 10:
                continue
            shift = self._own.uniform(-0.4, 0.4)
            if link.kind == "junction":
                halt = Halt(station, arrival - trip.uniform(5.5, 12), arrival + trip.uniform(0, 9) + shift)
                self.reds[link] = halt
                self._send_cross_traffic(link, halt)
            else:
                halt = self._send_pedestrians(station + 2, arrival - trip.uniform(4.5, 6) + shift)
            self._halts.append((halt, link.last - link.first))
            delay += max(0.0, halt.end - arrival)

    def _send_cross_traffic(self, link: Link, red: Halt) -> None:
        street = self.road.cross_street(link)
        for spine in () if link.turn else (street, backwards(street)):
            lane = beside(spine, self.road.city.side * self.road.edge(0.5))
            for passing in np.arange(red.start + self._trip.uniform(5, 7), red.end - 1.5, 2.6):
                self._add(
                    "car", poses_at(lane, len(lane) / 2 + (TIMES - passing) * 0.8 * self._habits.cruise)
                )

    def _send_pedestrians(self, station: int, start: float) -> Halt:
        """People who walk up to the kerb as the halt starts, and have left the lanes when it ends."""
        road, trip = self.road, self._trip
        end = start
        for _ in range(trip.integers(1, 3 + round(2 * road.city.bustle))):
            way, speed = trip.choice([-1, 1]), trip.uniform(1.2, 1.6) * (1.2 if self.drive.rain else 1.0)
            sets_off = start + trip.uniform(0, 1.5)
            across = np.clip(speed * (TIMES - sets_off) - road.kerb - 1.5, -road.kerb - 2, road.kerb + 2)
            place = poses_at(road.spine, np.full(len(TIMES), station + trip.uniform(-1, 1)))
            self._add("pedestrian", beside(place, way * across) + np.array([0, 0, way * np.pi / 2]))
            end = max(end, sets_off + (road.kerb + 1.5 + road.edge(1)) / speed)
        return Halt(station - 2, start, end)

    def _drive_ego(self) -> None:
        trip, event = self._trip, self.drive.event
        halts, steady = [halt for halt, _ in self._halts], np.ones(len(TIMES))
        ahead = None
        if event in ("braking", "cyclist") or trip.random() < 0.6 * self._density:
            kind = "bicycle" if event == "cyclist" else self._vehicle_kind()
            pace = steady * (
                min(1, 5.5 / self._habits.cruise) if event == "cyclist" else trip.uniform(0.8, 1)
            )
            if event == "braking":
                phase = (TIMES - trip.uniform(0, 12)) % trip.uniform(17, 25)
                pace[(phase < trip.uniform(5, 9)) & (TIMES > 0)] = max(0, trip.uniform(-0.3, 0.5))
            station = self._start + 14 + self._habits.cruise * trip.uniform(1.3, 2.5)
            ahead = self._drive_vehicle(self.course, kind, station, None, halts, pace)
        start = self._start - self._own.uniform(0, 3)
        metres = self.course.drive(start, AXLE_TO_CENTRE + HALF_LENGTH, ahead, halts, steady)
        self.stations = self.course.stations_at(metres)
        self.ego = poses_at(self.course.poses, self.stations)

    def _fill_lane(self, lane: int, oncoming: bool) -> None:
        road, trip, last = self.road, self._trip, len(self.road.spine) - 1
        spine = backwards(road.spine) if oncoming else road.spine
        habits = replace(self._habits, cruise=self._habits.cruise * trip.uniform(0.85, 1.1))
        course = Course(beside(spine, road.city.side * road.edge(lane + 0.5)), habits)
        halts = [
            replace(halt, station=last - halt.station - length) if oncoming else halt
            for halt, length in self._halts
        ]
        station = last - self._start if oncoming else self._start + 150
        end = station - 2 * self._reach if oncoming else self._start - 100
        ahead = None
        spacing = (25 if oncoming else 10) * road.speed_limit**0.5 / self._density
        while (station := station - 12 - 1.5 * habits.cruise - trip.exponential(spacing)) > max(end, 0):
            ahead = self._drive_vehicle(
                course, self._vehicle_kind(), station, ahead, halts, np.ones(len(TIMES))
            )

    def _vehicle_kind(self) -> str:
        trucks = {"highway": 0.25, "crossings": 0.1}.get(self.road.kind, 0)
        return "truck" if self._trip.random() < trucks else "car"

    def _drive_vehicle(
        self, course: Course, kind: str, station: float, ahead: Floats | None, halts: list[Halt], pace: Floats
    ) -> Floats:
        """Adds the vehicle, and returns where its tail is along the course."""
        half = SIZES[kind][0] / 2
        metres = course.drive(station, half, ahead, halts, pace)
        self._add(kind, poses_at(course.poses, course.stations_at(metres)))
        return metres - half

    def _line_roadside(self) -> None:
        road, trip, side = self.road, self._trip, self.road.city.side
        first, last = self._start - 20, self._start + self._reach

        def clear_stations(step: float, share: float) -> list[float]:
            stations = np.arange(first, last, step)
            stations = stations[trip.random(len(stations)) < share]
            kept_clear = [(link.first - 12, link.last + 6) for link in road.links if link.kind != "joint"]
            kept_clear += [(halt.station - 4, halt.station + 7) for halt, _ in self._halts]
            bends = abs(np.gradient(road.spine[:, 2])) > 0.02
            return [at for at in stations if not (bends[int(at)] or any(a < at < b for a, b in kept_clear))]

        def stand(kind: str, stations: list[float], offset: float, turn: float = 0.0) -> None:
            for pose in beside(poses_at(road.spine, np.array(stations)), offset) + np.array([0, 0, turn]):
                self._add(kind, np.broadcast_to(pose, (len(TIMES), 3)))

        for way in (-1, 1):
            if road.kind == "car_park":
                stand(
                    "car", clear_stations(2.8, 0.3 + 0.6 * self._density), way * (road.kerb + 2.6), np.pi / 2
                )
            elif road.kind in ("junctions", "crossings"):
                parked = clear_stations(6.5, 0.3 * road.city.bustle**2)
                stand("car", parked, way * (road.kerb + 0.7), 0 if way == side else np.pi)
                for station in clear_stations(10, road.city.bustle * self._density * 0.6):
                    speed = trip.choice([-1.3, 1.3])
                    walk = beside(poses_at(road.spine, station + speed * TIMES), way * (road.kerb + 2.6))
                    self._add("pedestrian", walk + np.array([0, 0, np.pi * (speed < 0)]))
        if self.drive.event == "roadworks":
            for edge in (self._lane - 0.1, self._lane + 1.1)[self._lane == 0 :]:
                stand("traffic_cone", clear_stations(8, 1), side * road.edge(edge))

    def _add(self, kind: str, poses: Floats) -> None:
        self.actors.append(Actor(kind, poses, int(self._own.integers(1000))))
