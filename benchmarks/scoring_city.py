"""Generated inputs for the scoring benchmark: a city-sized map, busy logs and a vocabulary of plans."""

import sys
from itertools import product
from pathlib import Path

import numpy as np
import shapely

sys.path.insert(0, str(Path(__file__).parents[1] / "tests/helpers"))
from openscene_roots import MapLayers, Thing, log_frames, token_of, write_log

JUNCTIONS = 12
SPACING, SETBACK, LANE_WIDTH, POINT_METRES = 90.0, 12.0, 3.6, 0.25
DIRECTIONS = (1, 1j, -1, -1j)


def _line(points: np.ndarray) -> shapely.LineString:
    line = shapely.linestrings(points.real, points.imag)
    places = np.linspace(0, 1, round(line.length / POINT_METRES) + 1)
    return shapely.LineString(shapely.line_interpolate_point(line, places, normalized=True))


def _strip(line: shapely.LineString) -> shapely.Polygon:
    """A lane's polygon, with as many vertices on each side as its baseline."""
    points = shapely.get_coordinates(line) @ [1, 1j]
    left = 1j * np.exp(1j * np.angle(np.gradient(points))) * LANE_WIDTH / 2
    ring = np.concatenate([points + left, (points - left)[::-1]])
    return shapely.Polygon(np.column_stack([ring.real, ring.imag]))


def _block_id(junction: complex, direction: complex) -> int:
    return 100_000 + 40 * int(junction.real * JUNCTIONS + junction.imag) + 10 * DIRECTIONS.index(direction)


def _lane_point(junction: complex, direction: complex, lane: int, along: float) -> complex:
    return junction * SPACING + direction * (along - 1j * LANE_WIDTH * (lane + 0.5))


def grid_city() -> MapLayers:
    """Two lanes each way. A roadblock's id plus 1 to 3 is a turn out of it, and ids times 10 are lanes."""
    layers = MapLayers()
    junctions = {complex(*place) for place in product(range(JUNCTIONS), repeat=2)}
    for number, here in enumerate(sorted(junctions, key=lambda place: (place.real, place.imag))):
        centre = shapely.Point(here.real * SPACING, here.imag * SPACING)
        layers.add("intersections", 1 + number, centre.buffer(SETBACK + 0.01, cap_style="square"))
        for direction in (each for each in DIRECTIONS if here + each in junctions):
            block, there = _block_id(here, direction), here + direction
            ends = [
                [_lane_point(here, direction, lane, at) for at in (SETBACK, SPACING - SETBACK)]
                for lane in (0, 1)
            ]
            lines = [_line(np.array(each)) for each in ends]
            for lane, line in enumerate(lines):
                layers.add_lane(10 * block + lane, block, line, _strip(line), 13.4)
            layers.add("lane_groups_polygons", block, _outline(lines))
            for turn, (onward, lanes) in enumerate(
                [(direction, (0, 1)), (direction * 1j, (0,)), (direction * -1j, (1,))], 1
            ):
                if there + onward not in junctions:
                    continue
                target, lines = _block_id(there, onward), []
                for lane in lanes:
                    start, end, t = (
                        ends[lane][1],
                        _lane_point(there, onward, lane, SETBACK),
                        np.linspace(0, 1, 200),
                    )
                    reach = 0.38 * abs(end - start)
                    curve = (1 - t) ** 2 * ((1 + 2 * t) * start + 3 * t * reach * direction)
                    lines.append(_line(curve + t**2 * ((3 - 2 * t) * end - 3 * (1 - t) * reach * onward)))
                    joins = (10 * block + lane, 10 * target + lane)
                    layers.add_lane(
                        10 * (block + turn) + lane, block + turn, lines[-1], _strip(lines[-1]), None, joins
                    )
                layers.add("lane_group_connectors", block + turn, _outline(lines), block, target)
    return layers


def _outline(lines: list[shapely.LineString]) -> shapely.Polygon:
    return shapely.union_all([_strip(line) for line in lines], grid_size=1e-4)


def write_city(root: Path, scenes: int, objects: int, seed: int = 0) -> list[str]:
    """A log for each scene, heading east among `objects` road users. Returns the scenes' tokens."""
    grid_city().write(root)
    random, tokens = np.random.default_rng(seed), []
    for number in range(scenes):
        here = complex(random.integers(1, 4), random.integers(1, JUNCTIONS - 1))
        blocks = [_block_id(here + ahead, 1) for ahead in range(JUNCTIONS - 1 - int(here.real))]
        route = [block + turn for block in blocks for turn in (0, 1)][:-1]
        ego = _lane_point(here, 1, random.integers(2), random.uniform(20, 75))
        speed = random.uniform(0, 12)
        things = [_road_user(random, ego.real, here.imag * SPACING, speed) for _ in range(objects)]
        red = [10 * route[1] + lane for lane in (0, 1) if number % 3 == 0]
        name = f"2021.06.01.00.00.00_veh-01_{number:05d}_{number + 1:05d}"
        log = log_frames(
            14, log_name=name, speed=speed, x=ego.real, y=ego.imag, things=things, red=red, route=route
        )
        write_log(root, log)
        tokens.append(token_of(3, name))
    return tokens


def _road_user(random: np.random.Generator, ego_x: float, road_y: float, speed: float) -> Thing:
    x, kind = ego_x + random.uniform(-60, 90), random.random()
    if kind < 0.12:
        lane = random.choice([-1.5, -0.5, 0.5, 1.5])
        velocity = -np.sign(lane) * speed * random.uniform(0.9, 1.1)
        return Thing(x, road_y + lane * LANE_WIDTH, velocity, heading=np.pi * (lane > 0), length=4.6)
    y = road_y + random.choice([-1, 1]) * random.uniform(8, 30)
    if kind < 0.45:
        return Thing(x, y, heading=random.uniform(-3, 3), length=4.6)
    if kind < 0.75:
        return Thing(x, y, *random.normal(0, 0.8, 2), category="pedestrian", length=0.7, width=0.7)
    return Thing(x, y, category="traffic_cone", length=0.4, width=0.4)


def vocabulary(size: int, seed: int = 0) -> np.ndarray:
    """(size, 40, 3) float32 plans, spread like a planner's vocabulary: up to 60 m long, a ninth turning."""
    random, time = np.random.default_rng(seed), np.arange(1, 41) * 0.1
    speed = 14.5 * random.beta(1.3, 2.2, (size, 1)) + random.normal(0, 0.7, (size, 1)) * (time - 2)
    speed = speed.clip(0)
    turning = np.where(random.random((size, 1)) < 0.2, 0.05, 0.004)
    curvature = turning * (random.normal(size=(size, 1)) + random.normal(0, 0.3, (size, 1)) * (time - 2))
    heading = np.cumsum((speed * curvature).clip(-0.6, 0.6) * 0.1, axis=1)
    position = np.cumsum(speed * np.exp(1j * heading) * 0.1, axis=1)
    return np.stack([position.real, position.imag, heading], axis=-1).astype(np.float32)
