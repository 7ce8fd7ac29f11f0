"""Obstacles placed by their distance from the path, against the polygon that NAVSIM builds."""

import numpy as np
import pytest
import shapely

from drivemosaic.drives.vehicle import HALF_WIDTH, STEPS
from drivemosaic.scoring.geometry.boxes import Box, corner
from drivemosaic.scoring.geometry.paths import make_path
from drivemosaic.scoring.geometry.polygons import flatten, pack_polygons
from drivemosaic.scoring.pdm.corridor import BORDER, INSIDE, Obstacles, place_obstacles, settle_border


def winding_path(random, spacing):
    """With repeated joints, which an offset turns into tiny edges in any direction."""
    count = round(30 / spacing) + 2
    headings = np.cumsum(spacing * random.normal(0, 0.06) + random.normal(0, 0.02, count))
    points = np.cumsum(spacing * np.column_stack([np.cos(headings), np.sin(headings)]), axis=0)
    points = points.repeat(random.choice([1, 2], count, p=[0.9, 0.1]), axis=0)
    headings = np.interp(np.linspace(0, 1, len(points)), np.linspace(0, 1, count), headings)
    return make_path(points, headings, offset=random.choice([-1.0, 0.0, 1.0]))


@pytest.mark.parametrize("spacing", [0.05, 0.25, 2.0, 40.0])
def test_places_agree_with_shapelys_buffer(spacing):
    random, count, unsure = np.random.default_rng(0), 400, []
    for _ in range(25):
        path = winding_path(random, spacing)
        start, end = random.uniform(0, 10), random.uniform(15, 40)
        line = shapely.LineString(path.line.points)
        centres = shapely.get_coordinates(shapely.line_interpolate_point(line, random.uniform(0, 40, count)))
        angles = random.uniform(-4, 4, count)
        moved, halves = centres + random.uniform(-2.5, 2.5, (count, 2)), random.uniform(0.05, 1, (count, 2))
        boxes = np.column_stack([moved, np.cos(angles), np.sin(angles), halves])
        shapes = shapely.polygons(np.transpose([corner(Box(*boxes.T), at) for at in range(4)], (2, 0, 1)))
        # Each is there twice: as a standing object, and as a red shape.
        red_shapes = pack_polygons(flatten(shapes), range(count), np.zeros(3))
        ranks = np.zeros((STEPS, 2 * count), np.int64)
        obstacles = Obstacles(boxes[:, None].repeat(STEPS, axis=1), np.zeros(count), red_shapes, moved, ranks)

        middle, places = place_obstacles(path, start, end, obstacles)

        corridor = shapely.LineString(middle).buffer(HALF_WIDTH, cap_style="square")
        expected, is_sure = INSIDE * np.tile(shapely.intersects(corridor, shapes), 2), places[2] != BORDER
        np.testing.assert_array_equal(places[2, is_sure], expected[is_sure])
        settle_border(places, middle, obstacles, shapes)
        assert (places[2::2] == expected).all()
        unsure.append(1 - is_sure.mean())
    assert 0 < np.mean(unsure) < 0.1
