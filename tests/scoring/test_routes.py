from collections import deque

import numpy as np
import pytest
import shapely
from openscene_roots import ROUTE, straight_road

from drivemosaic.drives.road_map import Block, RoadMap
from drivemosaic.scoring.pdm.route import LocalMap, _search


def ids(items, indices):
    return [items[index].id for index in indices]


@pytest.mark.parametrize(
    "logged",
    [
        pytest.param(ROUTE, id="whole"),
        pytest.param((100, 103), id="with a gap"),
        pytest.param((100, 200, 200, 101, 100, 201, 102, 202, 103), id="with repeats"),
        pytest.param((102, 202, 103), id="starting ahead"),
    ],
)
def test_repair_restores_the_route(scene, logged):
    around = LocalMap(scene(route=logged))
    assert tuple(ids(around.road_map.blocks, around.route)) == ROUTE
    assert not around.route_has_gap


def test_a_route_is_cut_where_it_crosses_itself(root, scene):
    layers = straight_road()
    connectors = layers.rows["lane_group_connectors"]
    connectors[2] = (202, connectors[0][1], 102, 103)
    layers.write(root)
    around = LocalMap(scene())
    assert ids(around.road_map.blocks, around.route) == [100, 200, 101, 201, 102]


@pytest.mark.parametrize(("y", "first"), [(0, 1000), (-4, 1001), (-9, 1001), (4, 1000)])
def test_the_centreline_follows_the_nearest_route_lane(scene, y, first):
    around = LocalMap(scene(y=y, route=ROUTE[:3]))
    assert ids(around.road_map.lanes, around.centreline_lanes) == [first, first + 1000, first + 10]


def graph(links):
    blocks = [Block(index, False, shapely.box(0, 0, 1, 1), successors=out) for index, out in enumerate(links)]
    return RoadMap(blocks, [], np.empty(0, object), np.empty(0, object))


def search_without_visited_set(links, start, goals, most):
    queue, parents = deque([(start, 1)]), {}
    while queue and queue[0][1] <= most:
        block, depth = queue.popleft()
        if block in goals:
            chain = [block]
            for level in range(depth, 1, -1):
                chain.append(parents[chain[-1], level])
            return chain[::-1]
        for following in links[block]:
            parents[following, depth + 1] = block
            queue.append((following, depth + 1))
    return []


def test_search_breaks_ties_as_one_without_a_visited_set_does():
    random = np.random.default_rng(0)
    for _ in range(500):
        links = [sorted(random.choice(25, random.integers(1, 4), replace=False).tolist()) for _ in range(25)]
        goals = set(random.integers(25, size=2).tolist())
        assert _search(graph(links), 0, goals, 6, "successors") == search_without_visited_set(
            links, 0, goals, 6
        )


def test_a_hopeless_search_in_a_dense_graph_ends():
    assert _search(graph([list(range(20))] * 21), 0, {20}, 30, "successors") == []
