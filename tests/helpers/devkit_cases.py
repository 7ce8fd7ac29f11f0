"""Reads the cases recorded from the NAVSIM devkit, and writes them out as an OpenScene root."""

import gzip
import json

import numpy as np
import shapely
from openscene_roots import MapLayers, write_log


def read_json(path):
    return json.loads(gzip.decompress(path.read_bytes()))


def write_cases(cases_folder, root):
    """Returns each case by name, with its arrays under "arrays". A scene's token is its name."""
    for path in (cases_folder / "maps").glob("*.json.gz"):
        map_layers(read_json(path)).write(root, path.name.removesuffix(".json.gz"))
    cases = {}
    for path in sorted((cases_folder / "scenes").glob("*.json.gz")):
        case = read_json(path)
        case["arrays"] = dict(np.load(path.with_name(f"{case['name']}.npz")))
        write_log(root, log_of(case))
        cases[case["name"]] = case
    return cases


def map_layers(recorded):
    layers = MapLayers(origin=np.zeros(2), stored_crs="epsg:32619")
    sources = {after: lane["id"] for lane in recorded["lanes"] for after in lane["successors"]}
    for lane in recorded["lanes"]:
        ends = (sources.get(lane["id"]), next(iter(lane["successors"]), None))
        baseline, polygon = shapely.LineString(lane["baseline"]), shapely.Polygon(lane["polygon"])
        joins = ends if lane["kind"] == "connector" else None
        layers.add_lane(lane["id"], lane["block"], baseline, polygon, lane["speed_limit"], joins)
    for block in recorded["blocks"]:
        if block["kind"] == "connector":
            ends = (next(iter(block[key]), None) for key in ("predecessors", "successors"))
            layers.add("lane_group_connectors", block["id"], shapely.Polygon(block["polygon"]), *ends)
        else:
            layers.add("lane_groups_polygons", block["id"], shapely.Polygon(block["polygon"]))
    for layer, key in (("intersections", "intersections"), ("carpark_areas", "carparks")):
        for area in recorded[key]:
            layers.add(layer, area["id"], shapely.Polygon(area["polygon"], area.get("holes")))
    return layers


def log_of(case):
    frames = []
    for index, frame in enumerate(case["frames"]):
        rows = np.array(frame["boxes"], float).reshape(-1, 8)
        tracks = [case["tracks"][int(number)] for number in rows[:, 0]]
        boxes, velocities = np.zeros((len(rows), 7)), np.zeros((len(rows), 3))
        boxes[:, [0, 1, 6, 3, 4]], velocities[:, :2] = rows[:, 1:6], rows[:, 6:]
        frames.append(
            {
                "token": case["name"] if index == case["current_frame"] else f"{case['name']}/{index}",
                "timestamp": frame["timestamp_us"],
                "log_name": case["name"],
                "map_location": case["map"].removesuffix(".json.gz"),
                "roadblock_ids": case["route"],
                "ego2global_translation": np.array(frame["translation"]),
                "ego2global_rotation": np.array(frame["rotation"]),
                "ego_dynamic_state": frame["dynamics"],
                "traffic_lights": [(int(connector), is_red) for connector, is_red in frame["lights"]],
                "anns": {
                    "gt_boxes": boxes,
                    "gt_names": np.array([track["category"] for track in tracks]),
                    "gt_velocity_3d": velocities,
                    "track_tokens": [track["id"] for track in tracks],
                },
            }
        )
    return frames
