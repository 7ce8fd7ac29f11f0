"""The plain form that both formats are read into: tracks at 10 Hz, and the features of a local map.

Everything is in metres, seconds and radians, in the frame of the scenario's map. Every ego is driven
as the car that is scored, with its box centred on the ego's own.
"""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import shapely
from numpy.typing import ArrayLike, NDArray

from ..scene import FRAME_SECONDS, Floats

STEP_SECONDS = 0.1
STEPS_PER_FRAME = round(FRAME_SECONDS / STEP_SECONDS)

ARGOVERSE_MARGIN = 5
"""Steps dropped at both ends of an Argoverse 2 scenario, where its smoothing of positions halves speeds."""

_MOST_METRES_PER_STEP = 15.0
_FARTHEST = 1e8
_LONGEST_LINE = 1e5
_SHORTEST_LANE = 0.05


@dataclass(frozen=True, eq=False)
class Tracks:
    """N road users and obstacles over T steps."""

    ids: list[str]
    categories: NDArray[np.int64]
    """(N,) indices into `CATEGORIES`."""
    sizes: Floats
    """(N, 2) length and width."""
    poses: Floats
    """(N, T, 3) box centre and heading; NaN where the track is not observed."""

    @cached_property
    def observed(self) -> NDArray[np.bool_]:
        """(N, T)."""
        return ~np.isnan(self.poses.sum(axis=2))


@dataclass(frozen=True, eq=False)
class LaneFeature:
    """A lane for cars, as its format gives it."""

    id: str
    centreline: Floats
    """(n, 2) in driving direction."""
    successors: list[str]
    outline: Floats | None = None
    """(n, 2) ring, if the format has one."""
    speed_limit: float | None = None
    """In m/s."""
    is_connector: bool | None = None
    """Whether it lies in a junction. None if the format does not say."""
    is_freeway: bool = False


@dataclass(frozen=True, eq=False)
class MapFeatures:
    """Lines and rings are (n, 2). A format has either `road_edges` or `drivable_areas`."""

    lanes: list[LaneFeature]
    road_edges: list[Floats] = field(default_factory=list)
    """Open lines, with the road on their left."""
    drivable_areas: list[shapely.Geometry] = field(default_factory=list)
    crosswalks: list[Floats] = field(default_factory=list)
    stop_signs: list[tuple[Floats, list[str]]] = field(default_factory=list)
    """Each sign's position, and the ids of the lanes that it controls."""
    lights: dict[str, list[str]] = field(default_factory=dict)
    """By lane id, the state at each step: red, red_arrow, flashing_red, yellow, green or unknown."""
    has_light_states: bool = True
    """False for a dataset that never records them."""

    @cached_property
    def usable_lanes(self) -> list[LaneFeature]:
        """Those that have a direction. The `RoadMap` numbers its lanes by their place in this list."""
        return [lane for lane in self.lanes if arc_lengths(lane.centreline)[-1] > _SHORTEST_LANE]


@dataclass(frozen=True, eq=False)
class Scenario:
    id: str
    recording: str
    """Shared by scenarios that are known to be cut from one recording. Otherwise the id."""
    city: str | None
    tracks: Tracks
    recording_car: int
    """Its index in `tracks`."""
    map: MapFeatures
    fitted_steps: int = 11
    """How many steps an ego's speed and acceleration are fitted to. Noisy positions need more."""

    @property
    def frame_steps(self) -> range:
        """The steps that are frames."""
        return range(0, self.tracks.poses.shape[1], STEPS_PER_FRAME)


def trim(scenario: Scenario, margin: int = 0, stride: int = 1) -> Scenario:
    """Keep the steps in which the recording car is observed, less `margin` at both ends."""
    steps = np.flatnonzero(scenario.tracks.observed[scenario.recording_car])
    if len(steps) < (2 * margin + STEPS_PER_FRAME + 1) * stride:
        raise ValueError("the recording car is observed for too short a time")
    if (np.diff(steps) > 1).any():
        raise ValueError("the recording car's track has gaps")
    positions = scenario.tracks.poses[scenario.recording_car, steps, :2]
    if np.abs(np.diff(positions, axis=0)).max() > _MOST_METRES_PER_STEP:
        raise ValueError("the recording car's track jumps")
    kept = slice(steps[0] + margin, steps[-1] + 1 - margin, stride)
    lights = {lane: states[kept] for lane, states in scenario.map.lights.items()}
    return replace(
        scenario,
        tracks=replace(scenario.tracks, poses=scenario.tracks.poses[:, kept]),
        map=replace(scenario.map, lights=lights),
    )


def move_forward(poses: Floats, metres: float) -> Floats:
    """(..., 3) poses moved along their headings."""
    headings = poses[..., 2]
    return poses + metres * np.stack([np.cos(headings), np.sin(headings), np.zeros_like(headings)], axis=-1)


def mask_unobserved(poses: Floats, observed: ArrayLike = True) -> Floats:
    """(..., 3) poses, with NaN for those that are not observed or are no plausible numbers."""
    is_usable = np.logical_and(observed, (np.abs(poses) < _FARTHEST).all(axis=-1))
    return np.where(is_usable[..., None], poses, np.nan)


def as_points(values: ArrayLike) -> Floats:
    """(n, 2) from a map's rows of x, y and perhaps more."""
    points = np.atleast_2d(np.asarray(values, float))[:, :2].reshape(-1, 2)
    if len(points) and not np.abs(points - points[0]).max() < _LONGEST_LINE:
        raise ValueError("its map has a point that is no number, or is impossibly far away")
    return points


def arc_lengths(line: Floats) -> Floats:
    """(n,) distance along an (n, 2) line to each of its points."""
    steps = line[1:] - line[:-1]
    return np.concatenate([[0.0], np.hypot(steps[:, 0], steps[:, 1]).cumsum()])


def resample(line: Floats, count: int) -> Floats:
    """(count, 2) evenly spaced points of a line, its ends included."""
    arcs = arc_lengths(line)
    wanted = np.arange(count) * (arcs[-1] / (count - 1))
    return np.column_stack([np.interp(wanted, arcs, line[:, 0]), np.interp(wanted, arcs, line[:, 1])])


def wrap(angles: Floats) -> Floats:
    return (angles + np.pi) % (2 * np.pi) - np.pi
