"""What a planner sees. All of it comes from the current frame and the map, and is in the ego frame.

A row of boxes or lanes starts with `present, x, y, v_x, v_y` in metres and seconds. Its other columns are
scaled to about 1.
"""

import numpy as np
import shapely

from ..drives.frames import AGENTS, Frame
from ..drives.maps import RoadMap
from ..drives.poses import Floats
from ..scoring.centreline import centreline_lanes, join_baselines
from ..scoring.route import logged_route, repair

STATUS_SIZE = 8
BOXES_SHAPE = (12, 12)
LANES_SHAPE = (20, 11)
# Close together near the ego, where turns are tight, and reaching as far as 4 s on a highway.
_LANE_METRES = 2.5 * np.arange(LANES_SHAPE[0]) + 0.2 * np.arange(LANES_SHAPE[0]) ** 2


def status(frame: Frame) -> Floats:
    """The one-hot driving command, then v_x, v_y, a_x, a_y."""
    return np.concatenate([frame.driving_command, frame.dynamics])


def boxes(frame: Frame) -> Floats:
    """The objects nearest to the stretch ahead, with direction, size and kind. Spare rows are zero."""
    objects = frame.objects
    now, soon = objects.poses[:, :2], objects.poses[:, :2] + 2.0 * objects.velocities
    reach = 10.0 + 4.0 * abs(frame.dynamics[0])
    x, y = np.stack([now, soon]).transpose(2, 0, 1)
    remoteness = np.hypot(x - x.clip(0, reach), y).min(axis=0) + 0.1 * np.hypot(*now.T)
    heading, kind = objects.poses[:, 2], objects.categories[:, None] == np.arange(len(AGENTS))
    rows = np.column_stack(
        [
            np.ones(len(now)),
            now,
            objects.velocities,
            np.cos(heading),
            np.sin(heading),
            objects.sizes / 4,
            kind,
        ]
    )
    nearest = rows[np.argsort(remoteness, kind="stable")[: BOXES_SHAPE[0]]]
    return np.pad(nearest, ((0, BOXES_SHAPE[0] - len(nearest)), (0, 0)))


def lanes(frame: Frame, road_map: RoadMap) -> Floats:
    """Points on the centre of the route's lanes ahead. Rows beyond the route's end are zero.

    Each has its direction, the speed limit, whether it is in a junction, and two measures of how near the
    next red light is.
    """
    route = repair(road_map, logged_route(road_map, frame), frame.pose)
    indices = centreline_lanes(road_map, route, frame.pose)
    chain, path = [road_map.lanes[index] for index in indices], join_baselines(road_map, indices, frame.pose)
    arcs = shapely.LineString(path.line.points).project(shapely.Point(0, 0)) + _LANE_METRES
    x, y, heading = (np.interp(arcs, path.arc, values) for values in (*path.line.points.T, path.headings))

    starts = path.arc[np.cumsum([0, *(len(lane.baseline) for lane in chain[:-1])])]
    facts = np.array([((lane.speed_limit or 0.0) / 15, lane.is_connector) for lane in chain])
    red = set(frame.red_connectors)
    red_starts = starts[[lane.is_connector and lane.id in red for lane in chain] & (starts > arcs[0])]
    to_red = red_starts.min(initial=np.inf) - arcs
    rows = np.column_stack(
        [
            np.ones_like(x),
            x,
            y,
            np.zeros((len(x), 2)),
            np.cos(heading),
            np.sin(heading),
            facts[np.searchsorted(starts, arcs, side="right") - 1],
            *(1 - np.tanh(to_red / metres) for metres in (8.0, 30.0)),
        ]
    )
    return rows * (arcs <= path.arc[-1])[:, None]
