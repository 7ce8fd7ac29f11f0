"""The scenes and plans whose scores, as the NAVSIM devkit gives them, are in tests/fixtures/epdms.

They are laid out on the straight road of `openscene_roots`, which is then bent into a left-hand curve.
Nothing is random. After any change here, the devkit has to score them again.
"""

import numpy as np
import pandas as pd
import shapely
from openscene_roots import ORIGIN, Thing, log_frames, straight_plan, straight_road, token_of, write_log

from drivemosaic.drives.scene import into_frame, rotated

RADIUS = 150.0
SCORED_FRAMES = (3, 4)

LOGS = {
    "empty": {"speed": 8.0, "x": -12.0},
    "fast": {"speed": 17.0, "x": -3.0, "y": -4.0},
    "too-fast": {"speed": 28.0, "x": 21.0},
    "following": {"speed": 9.0, "x": -17.0, "things": [Thing(0, vx=7.5), Thing(-24, -4, vx=11)]},
    "red-light": {"speed": 4.0, "x": 4.0, "red": [2000], "things": [Thing(40, -24, vy=6, heading=1.57)]},
    "cones": {
        "speed": 7.0,
        "x": -21.0,
        "things": [
            *(Thing(x, -3.7, category="traffic_cone", length=0.4, width=0.4) for x in (-3, 2, 7)),
            Thing(21, category="barrier", length=0.5, frames=range(4, 5)),
            Thing(35, 4, vx=-8, heading=3.14),
        ],
    },
    "crowded": {
        "speed": 3.0,
        "x": 57.0,
        "things": [
            Thing(44, vx=4.7),
            Thing(55, -3.6, vx=3.2),
            Thing(79, 5, vy=-1.3, heading=-1.57, category="pedestrian", length=0.6, width=0.6),
            Thing(63, 3.1, vx=2.5, category="bicycle", length=1.8, width=0.6),
        ],
    },
    "standing": {"speed": 0.0, "x": 70.0, "things": [Thing(80), Thing(64.5), Thing(71, -1.9, vx=0.5)]},
    "gap-in-route": {"speed": 9.0, "x": 11.0, "route": (100, 101, 201, 102), "red": [2000]},
    # In these the human driver breaks rules, so the human filter applies.
    "human-crashes": {"speed": 8.0, "x": 5.0, "red": [2000], "things": [Thing(27)]},
    "human-on-kerb": {"speed": 6.0, "x": 61.0, "y": -5.3},
    "human-wrong-way": {"speed": 7.0, "x": 59.0, "y": 3.6},
    "human-hits-cone": {
        "speed": 4.0,
        "x": 63.0,
        "y": 3.7,
        "things": [Thing(77, 3.7, category="traffic_cone", length=0.4, width=0.4)],
    },
}

# Acceleration in m/s², metres moved to the left, and the number of poses.
PLANNERS = {
    "steady": (0.0, 0.0, 8),
    "eases-off": (-0.6, 0.0, 40),
    "brakes": (-1.7, 0.0, 8),
    "brakes-hard": (-3.4, 0.0, 8),
    "stops-dead": (-7.0, 0.0, 40),
    "speeds-up": (0.7, 0.0, 8),
    "hurries": (1.6, 0.0, 40),
    "races": (3.1, 0.0, 8),
    "drifts-left": (0.0, 0.4, 8),
    "drifts-right": (0.2, -0.9, 40),
    "straddles": (0.0, -2.1, 8),
    "changes-right": (0.4, -3.9, 8),
    "changes-left": (0.0, 3.8, 40),
    "creeps-left": (-1.1, 2.9, 8),
    "leaves-road": (1.0, -6.7, 8),
    # In some log, each of these breaks one comfort limit alone: deceleration, longitudinal jerk, yaw rate.
    "brakes-too-hard": (-4.4, 0.0, 8),
    "swerves-left": (-2.6, 8.0, 8),
    "swerves-right": (0.0, -11.0, 8),
}


def bend(poses):
    """(..., 2) points or (..., 3) poses, from the straight road to the curved one."""
    angle, radius = poses[..., 0] / RADIUS, RADIUS - poses[..., 1]
    bent = np.array(poses, float)
    bent[..., 0], bent[..., 1] = radius * np.sin(angle), RADIUS - radius * np.cos(angle)
    bent[..., 2:] += angle[..., None]
    return bent


def ego_on_straight_road(frame):
    return np.array([*frame["ego2global_translation"][:2] - ORIGIN, 0.0])


def bend_frame(frame):
    straight, boxes = ego_on_straight_road(frame), frame["anns"]["gt_boxes"]
    ego, speed = bend(straight), frame["ego_dynamic_state"][0]
    frame["ego2global_translation"] = np.array([*ego[:2] + ORIGIN, 0.0])
    frame["ego2global_rotation"] = np.array([np.cos(ego[2] / 2), 0.0, 0.0, np.sin(ego[2] / 2)])
    frame["ego_dynamic_state"] = [speed, 0.0, 0.0, speed**2 / RADIUS]
    for box, velocity in zip(boxes, frame["anns"]["gt_velocity_3d"], strict=True):
        velocity[:2] = rotated(velocity[:2], box[0] / RADIUS)
        box[[0, 1, 6]] = into_frame(ego, bend(box[[0, 1, 6]] + straight))


def write_scenes(root):
    """Write the map and logs. Returns a table of `log`, `frame`, `planner`, `token` and `poses`."""
    layers = straight_road()
    for rows in layers.rows.values():
        rows[:] = [(fid, shapely.transform(shape.segmentize(1.7), bend), *rest) for fid, shape, *rest in rows]
    layers.write(root)
    plans = []
    for name, log in LOGS.items():
        frames = log_frames(15, log_name=name, **log)
        for index in SCORED_FRAMES:
            ego = ego_on_straight_road(frames[index])
            for planner, (acceleration, shift, count) in PLANNERS.items():
                plan = straight_plan(log["speed"], acceleration=acceleration, shift=shift, poses=count)
                poses = into_frame(bend(ego), bend(plan + ego)).astype(np.float32)
                plans.append((name, index, planner, token_of(index, name), poses))
        for frame in frames:
            bend_frame(frame)
        write_log(root, frames)
    return pd.DataFrame(plans, columns=["log", "frame", "planner", "token", "poses"])
