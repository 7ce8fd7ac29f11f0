"""The compiled shortcuts against Shapely, SciPy and the C library."""

import numba
import numpy as np
import pytest
import shapely
from scipy.signal import savgol_filter

from drivemosaic.scoring.geometry import paths, polygons
from drivemosaic.scoring.geometry.boxes import Box, boxes_touch, corner, cos_sin, distance_between
from drivemosaic.scoring.geometry.grid import empty_cells, flags_at, near_centreline
from drivemosaic.scoring.geometry.paths import make_path
from drivemosaic.scoring.rules.comfort import filter_series, savitzky_golay

contains, distance_to_box, project = (
    numba.njit(each) for each in (polygons.contains, polygons.distance_to_box, paths.project)
)


def pack(shapes, flags=0):
    outlines = polygons.flatten(np.array(shapes, object))
    return polygons.pack_polygons(outlines, range(len(shapes)), np.zeros(3), flags)


def random_box(random):
    heading = random.uniform(-4, 4)
    return Box(*random.uniform(-6, 6, 2), np.cos(heading), np.sin(heading), *random.uniform(0.1, 3, 2))


def polygon_of(box):
    return shapely.Polygon([corner(box, index) for index in range(4)])


def star(random, radius, vertices):
    angles = np.linspace(0, 2 * np.pi, vertices, endpoint=False)
    points = radius * random.uniform(0.5, 1, vertices) * np.exp(1j * angles)
    return shapely.Polygon(np.column_stack([points.real, points.imag]))


@numba.njit
def look_up(cells, areas, line, points):
    found = np.zeros((len(points), 2), np.int64)
    for index, (x, y) in enumerate(points):
        found[index, 0] = flags_at(cells, areas, line, x, y, 7)
        found[index, 1] = near_centreline(cells, areas, line, x, y)
    return found


def test_the_grid_agrees_with_shapely_on_edges_in_holes_and_after_wrapping_around():
    random = np.random.default_rng(0)
    shapes = [
        star(random, 200, 900).difference(star(random, 20, 50)),
        shapely.box(-8, -8, 0, 8),
        shapely.box(0, -8, 8, 8),
        shapely.MultiPolygon([shapely.Polygon([(0, 0), (6, 6), (0, 6)]), shapely.box(-30, -30, -20, -20)]),
    ]
    flags = [1, 2, 2, 4]
    line = np.cumsum(random.normal(0, 2, (200, 2)), axis=0)
    far, in_shared_pixels = random.uniform(-220, 220, (200_000, 2)), random.uniform(-12, 12, (40_000, 2))
    points = np.vstack([far, in_shared_pixels, random.integers(-70, 70, (40_000, 2)) / 2])
    areas, centreline = pack(shapes, flags), make_path(line, np.zeros(len(line))).line

    found = look_up(empty_cells(areas, centreline), areas, centreline, points)

    inside = [flag * shapely.contains_xy(each, *points.T) for each, flag in zip(shapes, flags, strict=True)]
    np.testing.assert_array_equal(found[:, 0], np.bitwise_or.reduce(inside))
    near = shapely.distance(shapely.LineString(line), shapely.points(points[-80_000:])) <= 0.5
    np.testing.assert_array_equal(found[-80_000:, 1], near)
    for x, y in points[-500:]:
        assert contains(areas, 3, x, y) == shapely.contains_xy(shapes[3], x, y)


def test_distances_agree_with_shapely():
    random = np.random.default_rng(1)
    ring = star(random, 9, 40).difference(star(random, 4, 9))
    packed = pack([ring])
    for _ in range(300):
        one, other = random_box(random), random_box(random)
        assert boxes_touch(one, other) == polygon_of(one).intersects(polygon_of(other))
        assert distance_between(one, other) == pytest.approx(polygon_of(one).distance(polygon_of(other)))
        for limit in (np.inf, 0.5):
            expected = min(ring.distance(polygon_of(one)), limit)
            assert distance_to_box(packed, 0, one, limit) == pytest.approx(expected)


def test_boxes_that_share_only_an_edge_touch():
    assert boxes_touch(Box(0, 0, 1, 0, 2, 1), Box(4, 0, 1, 0, 2, 1))
    assert not boxes_touch(Box(0, 0, 1, 0, 2, 1), Box(4.000001, 0, 1, 0, 2, 1))


def test_projection_agrees_with_shapely_on_a_line_that_winds_and_repeats_points():
    random = np.random.default_rng(2)
    points = np.repeat(np.cumsum(random.normal(0.3, 1, (150, 2)), axis=0), random.integers(1, 3, 150), axis=0)
    path, line = make_path(points, np.zeros(len(points))), shapely.LineString(points)
    for x, y in random.uniform(-10, 60, (100, 2)):
        assert project(path, x, y) == pytest.approx(line.project(shapely.Point(x, y)))


def test_cos_sin_is_accurate():
    angles = np.linspace(-10, 10, 20_001)
    np.testing.assert_allclose(cos_sin(angles), (np.cos(angles), np.sin(angles)), rtol=0, atol=1e-14)


@pytest.mark.parametrize("shape", [(8, 2, 0), (15, 2, 1), (5, 2, 1), (5, 3, 2), (5, 2, 2)])
def test_filters_agree_with_scipy(shape):
    series = np.random.default_rng(3).normal(size=55)
    expected = savgol_filter(series, *shape, delta=0.1)
    np.testing.assert_allclose(filter_series(savitzky_golay(*shape), series), expected, rtol=0, atol=1e-7)


def test_a_multipolygon_of_one_part_keeps_its_hole():
    island = shapely.MultiPolygon([shapely.box(0, 0, 10, 10).difference(shapely.box(4, 3, 6, 7))])
    packed = pack([island])
    points = np.random.default_rng(4).uniform(-1, 11, (500, 2))
    assert [contains(packed, 0, x, y) for x, y in points] == shapely.contains_xy(island, *points.T).tolist()
