"""Which drives the fleet makes: where, in what conditions, and which of them repeat a commute."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from itertools import cycle

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from .cities import CITIES, ROAD_KINDS, City
from .roads import ROADS_PER_KIND

# The sums reach every multiple of ten, so a round number of clips cuts no drive short.
CLIPS_PER_DRIVE = (3, 2, 3, 2, 4, 3, 3)
_COMMUTES = 40
_COMMUTE_SHARE = 0.5
_NIGHT_SHARE = 0.25
_EVENT_SHARES = {"none": 0.52, "braking": 0.24, "cyclist": 0.12, "roadworks": 0.12}
_FIRST_DAY = datetime(2024, 1, 1, tzinfo=UTC)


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
