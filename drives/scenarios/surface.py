"""The areas of a scenario's map: lane polygons, the drivable area and junctions."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy
import shapely
from numpy.typing import NDArray

from ..scene import Floats
from .scenario import MapFeatures

Shapes = NDArray[Any]

_LANE_HALF_WIDTHS = (1.8, 2.2, 2.6, 3.0, 3.4)
_JUNCTION_HALF_WIDTH = 4.0
_TOLERANCE = 0.03
_POINT_SPACING = 2
_LONGEST_SIDE = 25.0


def to_lines(lines: Sequence[Floats]) -> Shapes:
    owners = np.repeat(np.arange(len(lines)), [len(line) for line in lines])
    return np.asarray(shapely.linestrings(np.concatenate(lines), indices=owners))


def _simplify(shapes: Any, tolerance: float = _TOLERANCE) -> Any:
    """Buffering and overlaying take time for each point."""
    return shapely.simplify(shapes, tolerance, preserve_topology=False)


def make_lane_polygons(
    features: MapFeatures, baselines: Sequence[Floats], is_connector: NDArray[np.bool_], drivable_area: Any
) -> Shapes:
    """A lane's own outline. Without one, a connector is a strip, and a lane is its share of the road."""
    polygons = _outlines(features)
    lanes = np.flatnonzero(shapely.is_missing(polygons) & ~is_connector)
    if len(lanes):
        polygons[lanes] = _share_road([baselines[lane] for lane in lanes.tolist()], drivable_area)
    # The scored car is longer than most, and overhangs where they stop. So a light's lane starts 1 m late.
    lines = [
        line[1:] if lane.id in features.lights and len(line) > 2 else line
        for lane, line in zip(features.usable_lanes, baselines, strict=True)
    ]
    connectors = shapely.is_missing(polygons)
    polygons[connectors] = _strips(to_lines(lines)[connectors], _LANE_HALF_WIDTHS[0])
    return polygons


def make_drivable_area(features: MapFeatures, baselines: Sequence[Floats]) -> Any:
    """The format's own area, or else the surface between its road edges, or else its lanes."""
    if features.drivable_areas:
        return shapely.union_all(_repair(features.drivable_areas))
    edges = [edge for edge in features.road_edges if len(edge) > 1]
    if not edges:
        return shapely.union_all([*_outlines(features), *_strips(to_lines(baselines), _LANE_HALF_WIDTHS[1])])
    surface = _fill_between_edges(edges, np.concatenate([line[::_POINT_SPACING] for line in baselines]))
    # Where a map is cut off, a lane may have an edge on one side only.
    centrelines = to_lines(baselines)
    shapely.prepare(surface)
    unbounded = centrelines[~shapely.contains_properly(surface, centrelines)]
    return shapely.union(surface, shapely.union_all(_strips(unbounded, _LANE_HALF_WIDTHS[0])))


def make_junctions(connectors: Shapes, drivable_area: Any) -> Shapes:
    """The drivable area around the connectors' centrelines, which drivers leave to cut corners."""
    around = shapely.union_all(_strips(connectors, _JUNCTION_HALF_WIDTH))
    return polygons_of(shapely.intersection(around, drivable_area))


def polygons_of(area: Any) -> Shapes:
    parts = shapely.get_parts(shapely.get_parts(area))
    return parts[shapely.area(parts) > 0]


def _outlines(features: MapFeatures) -> Shapes:
    """None for a lane that has no valid one."""
    rings = [lane.outline for lane in features.usable_lanes]
    polygons = np.array([None if ring is None or len(ring) < 4 else shapely.Polygon(ring) for ring in rings])
    return np.where(shapely.is_valid(polygons), polygons, np.array(None))


def _share_road(baselines: Sequence[Floats], drivable_area: Any) -> Shapes:
    """Polygons that reach the kerb, or just past halfway to the next lane.

    Strips of one width would leave gaps, in which a car that changes lanes is off its route.
    """
    points = np.concatenate(baselines)
    owners = np.repeat(np.arange(len(baselines)), [len(line) for line in baselines])
    directions = np.concatenate([np.gradient(line, axis=0) for line in baselines])
    normals = directions[:, ::-1] * [-1, 1] / np.hypot(*directions.T).clip(1e-9)[:, None]
    tree, sides = scipy.spatial.KDTree(points), []
    shapely.prepare(drivable_area)
    for outwards in (normals, -normals):
        side, growing = points + _LANE_HALF_WIDTHS[0] * outwards, np.arange(len(points))
        for wider in _LANE_HALF_WIDTHS[1:]:
            growing = growing[shapely.contains_xy(drivable_area, side[growing])]
            growing = growing[owners[tree.query(side[growing])[1]] == owners[growing]]
            side[growing] = points[growing] + wider * outwards[growing]
        sides.append(np.split(side, np.flatnonzero(np.diff(owners)) + 1))
    rings = [shapely.Polygon(np.concatenate([left, right[::-1]])) for left, right in zip(*sides, strict=True)]
    return _repair(_simplify(_repair(rings)))


def _strips(lines: Any, half_width: float) -> Any:
    return shapely.buffer(_simplify(lines), half_width, quad_segs=2, cap_style="flat")


def _repair(areas: Any) -> Any:
    return shapely.make_valid(areas, method="structure", keep_collapsed=False)


def _fill_between_edges(edges: Sequence[Floats], lane_points: Floats) -> Any:
    """Triangulate the edges' and lanes' points, and keep the triangles that lie on the edges' left."""
    points, owners = shapely.get_coordinates(
        shapely.segmentize(_simplify(to_lines(edges)), _POINT_SPACING), return_index=True
    )
    steps = np.diff(points, axis=0) * (owners[1:] == owners[:-1])[:, None]
    directions = steps / np.hypot(*steps.T).clip(1e-9)[:, None]
    # The direction in which an edge passes each point: zero for lane points, which lie on the road.
    tangents = np.zeros((len(points) + len(lane_points), 2))
    tangents[: len(directions)] += directions
    tangents[1 : len(points)] += directions
    points = np.concatenate([points, lane_points])
    # Collinear points would make flat triangles, whose sides overlap.
    points += np.random.default_rng(0).uniform(-1e-3, 1e-3, points.shape)

    mesh = scipy.spatial.Delaunay(points - points[0])
    triangles = mesh.simplices
    corners, along = points[triangles], tangents[triangles]
    inwards = corners.mean(axis=1, keepdims=True) - corners
    sides = np.sign(along[..., 0] * inwards[..., 1] - along[..., 1] * inwards[..., 0])
    votes = np.where(along.any(axis=2), sides, 1).sum(axis=1)
    longest = np.linalg.norm(corners - np.roll(corners, 1, axis=1), axis=2).max(axis=1)
    return _merge_triangles(corners, mesh.neighbors, (votes > 0) & (longest < _LONGEST_SIDE))


def _merge_triangles(corners: Floats, neighbours: NDArray[Any], is_kept: NDArray[np.bool_]) -> Any:
    """The union of the kept (n, 3, 2) triangles, from its outline: many times faster than an overlay."""
    has_kept_neighbour = np.append(is_kept, False)[neighbours]  # -1 is the outside.
    triangles, opposite = np.nonzero(is_kept[:, None] & ~has_kept_neighbour)
    sides = corners[triangles[:, None], (opposite[:, None] + [1, 2]) % 3]
    faces = shapely.get_parts(shapely.polygonize(np.asarray(shapely.linestrings(sides))))
    centroids = shapely.points(corners[triangles].mean(axis=1))  # They tell roads from islands.
    roads = faces[np.unique(shapely.STRtree(centroids).query(faces, "contains")[0])]
    return shapely.union_all(_repair(_simplify(roads, 0.01)))
