"""The four invented cities: their roads, their weather and how people drive there."""

from dataclasses import dataclass

ROAD_KINDS = ("highway", "junctions", "bends", "crossings", "car_park")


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
    bustle: float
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
        headway=1.1, acceleration=1.7, bustle=0.3,
    ),
    City(
        "sim-harbour", "epsg:32619", (400_000, 4_800_000), share=0.26,
        road_shares=(0.20, 0.38, 0.08, 0.27, 0.07), rain_share=0.22, landscape="brick",
        side=-1, street_lanes=1, lane_width=3.6, speed_limits=(21, 10, 12, 9, 4), tightest_bend=55,
        headway=1.0, acceleration=1.6, bustle=1.0,
    ),
    City(
        "sim-hills", "epsg:32617", (520_000, 4_300_000), share=0.17,
        road_shares=(0.22, 0.14, 0.50, 0.08, 0.06), rain_share=0.2, landscape="forest",
        side=-1, street_lanes=1, lane_width=3.9, speed_limits=(22, 11, 12, 10, 4.5), tightest_bend=48,
        headway=1.5, acceleration=1.3, bustle=0.4,
    ),
    City(
        "sim-tropics", "epsg:32648", (330_000, 230_000), share=0.11,
        road_shares=(0.22, 0.34, 0.18, 0.18, 0.08), rain_share=0.4, landscape="towers",
        side=1, street_lanes=2, lane_width=3.6, speed_limits=(19, 11, 13, 9, 4), tightest_bend=60,
        headway=1.3, acceleration=1.4, bustle=0.7,
    ),
)
# fmt: on
