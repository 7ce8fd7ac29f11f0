"""The areas of a scenario's map: lane polygons, the drivable area and junctions."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import shapely
from numpy.typing import NDArray
from scipy.spatial import Delaunay

from ..scene import Floats
from .scenario import MapFeatures

Shapes = NDArray[Any]

# Wide enough that neighbouring lanes leave no gap, in which a car that changes lanes would be off its route.
_LANE_HALF_WIDTH = 1.95
_DRIVABLE_HALF_WIDTH = 1.4
_JUNCTION_HALF_WIDTH = 4.0
_TOLERANCE = 0.03
_POINT_SPACING = 2
_LONGEST_SIDE = 25.0


def to_lines(lines: Sequence[Floats]) -> Shapes:
    """Simplified, because buffering and overlaying take time for each point."""
    return shapely.simplify([shapely.LineString(line) for line in lines], _TOLERANCE, preserve_topology=False)


def make_lane_polygons(centrelines: Shapes, outlines: Sequence[Floats | None]) -> Shapes:
    """A lane's own outline, or else a strip around its centreline."""
    polygons = _strips(centrelines, _LANE_HALF_WIDTH)
    for index, outline in enumerate(outlines):
        if outline is not None and len(outline) > 3 and (polygon := shapely.Polygon(outline)).is_valid:
            polygons[index] = polygon
    return polygons


def make_drivable_area(features: MapFeatures, baselines: Sequence[Floats], lane_polygons: Shapes) -> Any:
    """The format's own area, or else the surface between its road edges, or else its lanes."""
    if features.drivable_areas:
        return shapely.union_all(_repair(features.drivable_areas))
    edges = [edge for edge in features.road_edges if len(edge) > 1]
    if not edges:
        return shapely.union_all(lane_polygons)
    surface = _fill_between_edges(edges, np.concatenate([line[::_POINT_SPACING] for line in baselines]))
    # Where a map is cut off, a lane may have an edge on one side only.
    centrelines = to_lines(baselines)
    shapely.prepare(surface)
    unbounded = centrelines[~shapely.contains_properly(surface, centrelines)]
    return shapely.union(surface, shapely.union_all(_strips(unbounded, _DRIVABLE_HALF_WIDTH)))


def make_junctions(connectors: Shapes, drivable_area: Any) -> Shapes:
    """The drivable area around the connectors' centrelines, which drivers leave to cut corners."""
    around = shapely.union_all(_strips(connectors, _JUNCTION_HALF_WIDTH))
    return polygons_of(shapely.intersection(around, drivable_area))


def polygons_of(area: Any) -> Shapes:
    parts = shapely.get_parts(shapely.get_parts(area))
    return parts[shapely.area(parts) > 0]


def _strips(lines: Shapes, half_width: float) -> Shapes:
    return shapely.buffer(lines, half_width, quad_segs=2, cap_style="flat")


def _repair(areas: Any) -> Any:
    return shapely.make_valid(areas, method="structure", keep_collapsed=False)


def _fill_between_edges(edges: Sequence[Floats], lane_points: Floats) -> Any:
    """Triangulate the edges' and lanes' points, and keep the triangles that lie on the edges' left."""
    points, owners = shapely.get_coordinates(
        shapely.segmentize(to_lines(edges), _POINT_SPACING), return_index=True
    )
    steps = np.diff(points, axis=0) * (owners[1:] == owners[:-1])[:, None]
    directions = steps / np.hypot(*steps.T).clip(1e-9)[:, None]
    # The direction in which an edge passes each point: zero for lane points, which lie on the road.
    tangents = np.zeros((len(points) + len(lane_points), 2))
    tangents[: len(directions)] += directions
    tangents[1 : len(points)] += directions
    points = np.concatenate([points, lane_points])

    mesh = Delaunay(points - points[0])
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
    faces = shapely.get_parts(shapely.polygonize(shapely.linestrings(sides)))
    # Islands are faces too. A sliver's centroid may be rounded into one.
    (ax, ay), (bx, by) = (corners[triangles, 1:] - corners[triangles, :1]).transpose(1, 2, 0)
    centroids = shapely.points(corners[triangles[np.abs(ax * by - ay * bx) > 1e-3]].mean(axis=1))
    roads = faces[np.unique(shapely.STRtree(centroids).query(faces, "contains")[0])]
    return shapely.union_all(_repair(shapely.simplify(roads, 1e-3, preserve_topology=False)))
