"""The four invented cities, and the drives that the fleet makes in them: where, when, and in what weather."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from itertools import cycle

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

ROAD_KINDS = ("highway", "junctions", "bends", "crossings", "car_park")
ROADS_PER_KIND = 8
# The sums reach every multiple of ten, so a round number of clips cuts no drive short.
CLIPS_PER_DRIVE = (3, 2, 3, 2, 4, 3, 3)
_COMMUTES = 40
_COMMUTE_SHARE = 0.5
_NIGHT_SHARE = 0.25
_EVENT_SHARES = {"none": 0.52, "braking": 0.24, "cyclist": 0.12, "roadworks": 0.12}
_FIRST_DAY = datetime(2024, 1, 1, tzinfo=UTC)


@dataclass(frozen=True)
class City:
    name: str
    crs: str
    origin: tuple[float, float]
    """Where the map's (0, 0) lies in `crs`."""
    share: float
    """Of the fleet's drives."""
    road_shares: tuple[float, ...]
    """In the order of `ROAD_KINDS`."""
    rain_share: float
    landscape: str
    side: int
    """Where traffic keeps: 1 on the left, -1 on the right."""
    street_lanes: int
    """In each direction."""
    lane_width: float
    speed_limits: tuple[float, ...]
    """m/s, in the order of `ROAD_KINDS`."""
    tightest_bend: float
    """Radius in metres."""
    headway: float
    """Seconds that drivers leave to the car ahead."""
    acceleration: float
    """m/s² when pulling away."""
    activity: float
    """From 0 to 1: how common pedestrians, cyclists and parked cars are."""

    def lanes(self, road_kind: str) -> int:
        """In each direction."""
        return {"highway": self.street_lanes + 1, "junctions": self.street_lanes}.get(road_kind, 1)


# fmt: off
CITIES = (
    City(
        "sim-dunes", "epsg:32611", (560_000, 4_100_000), share=0.46,
        road_shares=(0.52, 0.28, 0.06, 0.06, 0.08), rain_share=0.05, landscape="desert",
        side=-1, street_lanes=2, lane_width=3.9, speed_limits=(24, 13, 17, 11, 5), tightest_bend=110,
        headway=1.1, acceleration=1.7, activity=0.3,
    ),
    City(
        "sim-harbour", "epsg:32619", (400_000, 4_800_000), share=0.26,
        road_shares=(0.20, 0.38, 0.08, 0.27, 0.07), rain_share=0.22, landscape="brick",
        side=-1, street_lanes=1, lane_width=3.6, speed_limits=(21, 10, 12, 9, 4), tightest_bend=55,
        headway=1.0, acceleration=1.6, activity=1.0,
    ),
    City(
        "sim-hills", "epsg:32617", (520_000, 4_300_000), share=0.17,
        road_shares=(0.22, 0.14, 0.50, 0.08, 0.06), rain_share=0.2, landscape="forest",
        side=-1, street_lanes=1, lane_width=3.9, speed_limits=(22, 11, 12, 10, 4.5), tightest_bend=48,
        headway=1.5, acceleration=1.3, activity=0.4,
    ),
    City(
        "sim-tropics", "epsg:32648", (330_000, 230_000), share=0.11,
        road_shares=(0.22, 0.34, 0.18, 0.18, 0.08), rain_share=0.4, landscape="towers",
        side=1, street_lanes=2, lane_width=3.6, speed_limits=(19, 11, 13, 9, 4), tightest_bend=60,
        headway=1.3, acceleration=1.4, activity=0.7,
    ),
)
# fmt: on


@dataclass(frozen=True)
class Drive:
    seed: int
    number: int
    clips: int
    trip: int
    """Drives of one trip are near-duplicates: the same road, conditions and events, timed a little apart."""
    city: City
    road_number: int
    night: bool
    rain: bool
    event: str

    @property
    def road_kind(self) -> str:
        return ROAD_KINDS[self.road_number // ROADS_PER_KIND]

    @property
    def start(self) -> datetime:
        day, minute = divmod(self.number, 20)
        return _FIRST_DAY + timedelta(days=day, hours=22 if self.night else 10, minutes=2 * minute)

    @property
    def vehicle(self) -> str:
        return f"veh-sim{self.seed}"

    @property
    def name(self) -> str:
        return f"{self.start:%Y.%m.%d.%H.%M.%S}_{self.vehicle}"

    def trip_random(self) -> Generator:
        """Draws that near-duplicates share."""
        return np.random.default_rng([self.seed, 3, self.trip])

    def own_random(self) -> Generator:
        """Draws that set them apart."""
        return np.random.default_rng([self.seed, 4, self.number])


def plan_drives(clips: int, seed: int) -> list[Drive]:
    """A drive depends on the seed and its number alone, except that the last may be cut short."""
    drives: list[Drive] = []
    lengths = cycle(CLIPS_PER_DRIVE)
    while clips > 0:
        drives.append(_plan_drive(seed, len(drives), min(next(lengths), clips)))
        clips -= drives[-1].clips
    return drives


def events_on(city: City, road_kind: str) -> list[str]:
    possible = {"cyclist": road_kind not in ("highway", "car_park"), "roadworks": city.lanes(road_kind) > 1}
    return [event for event in _EVENT_SHARES if possible.get(event, True)]


def _plan_drive(seed: int, number: int, clips: int) -> Drive:
    random = np.random.default_rng([seed, 1, number])
    commutes = random.random() < _COMMUTE_SHARE
    trip = _pick(random, 1 / (np.arange(_COMMUTES) + 2)) if commutes else _COMMUTES + number

    random = np.random.default_rng([seed, 2, trip])
    # Commutes favour what is common already, which gives the fleet its long tail.
    power = 1.5 if commutes else 1.0
    city = CITIES[_pick(random, [city.share for city in CITIES], power)]
    road = ROADS_PER_KIND * _pick(random, city.road_shares, power) + int(random.integers(ROADS_PER_KIND))
    night, rain = (
        bool(_pick(random, [1 - share, share], power)) for share in (_NIGHT_SHARE, city.rain_share)
    )
    event = list(_EVENT_SHARES)[_pick(random, list(_EVENT_SHARES.values()), power)]
    if event not in events_on(city, ROAD_KINDS[road // ROADS_PER_KIND]):
        event = "none"
    return Drive(seed, number, clips, trip, city, road, night, rain, event)


def _pick(random: Generator, weights: ArrayLike, power: float = 1.0) -> int:
    chances = np.asarray(weights) ** power
    return int(random.choice(len(chances), p=chances / chances.sum()))
