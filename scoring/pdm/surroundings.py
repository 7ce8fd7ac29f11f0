"""What a scene takes from its map: the route, the areas around the ego, and the red lights."""

from itertools import pairwise

import numpy as np

from ...common.errors import InputError
from ...drives.road_map import Lane, square_around
from ...drives.scene import Frame, Scene, out_of_frame
from ..geometry.polygons import Outlines, pack_polygons
from ..rules.road import DRIVABLE, INTERSECTION, ON_ROUTE, Road
from ..vehicle import AXLE_TO_CENTRE
from .route import centreline_lanes, join_baselines, logged_route, repair

_MAP_REACH = 100.0


class Surroundings:
    """Routes and lanes are indices into the scene's `RoadMap`; polygons are in the map's frame."""

    def __init__(self, scene: Scene) -> None:
        road_map, pose = scene.road_map, scene.current.pose
        self.road_map, self.origin = road_map, pose
        region = square_around(out_of_frame(pose, np.array([AXLE_TO_CENTRE, 0.0])), _MAP_REACH)
        blocks = road_map.blocks_touching(region)
        if not blocks:
            raise InputError(
                f"The map has no road within {_MAP_REACH:.0f} m of the ego. "
                "Check that the maps are those that the logs were made with."
            )
        self.logged_route = logged_route(road_map, scene.current)
        self.route = repair(road_map, self.logged_route, pose)
        on_route = road_map.lanes_of([block for block in blocks if block in self.route])
        if not on_route:
            raise InputError(
                f"The route is broken: it does not join the ego, and stays over {_MAP_REACH:.0f} m away. "
                "Leave this token out."
            )
        self.centreline_lanes = centreline_lanes(road_map, self.route, pose)

        # Connectors are drivable only where an intersection or another of these covers them.
        self.drivable = [
            road_map.blocks[block].polygon for block in blocks if not road_map.blocks[block].is_connector
        ]
        self.drivable += road_map.car_parks_touching(region)
        self.intersections = road_map.intersections_touching(region)
        self.route_lanes = [road_map.lanes[lane].polygon for lane in on_route]
        self.lanes = [road_map.lanes[lane].polygon for lane in road_map.lanes_of(blocks)]
        areas = [self.intersections, self.drivable, self.route_lanes]
        flags = np.repeat([DRIVABLE | INTERSECTION, DRIVABLE, ON_ROUTE], [len(each) for each in areas])
        self.road = Road(
            pack_polygons([polygon for each in areas for polygon in each], pose, flags),
            pack_polygons(self.lanes, pose),
            join_baselines(road_map, self.centreline_lanes, pose),
        )

    @property
    def route_has_gap(self) -> bool:
        """Whether repair left neighbours on the route that the map does not join."""
        return any(
            after not in self.road_map.blocks[before].successors for before, after in pairwise(self.route)
        )

    def red_lights(self, frames: list[Frame], route: list[int]) -> tuple[list[Lane], Outlines]:
        """The route's connectors that are ever red, and their shapes, with a flag bit for each frame."""
        red_in: dict[Lane, int] = {}
        for number, frame in enumerate(frames):
            for id in frame.red_connectors:
                index = self.road_map.connector_index.get(id)
                if index is not None and (lane := self.road_map.lanes[index]).block in route:
                    red_in[lane] = red_in.get(lane, 0) | 1 << number
        return list(red_in), pack_polygons(
            [lane.polygon for lane in red_in], self.origin, list(red_in.values())
        )
