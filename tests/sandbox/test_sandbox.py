import hashlib
import json
import runpy
from dataclasses import replace
from itertools import pairwise, product
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import shapely
from PIL import Image

from drivemosaic import InputError, clips, read_table, split
from drivemosaic.drives.openscene.dataset import OpenScene
from drivemosaic.drives.openscene.logs import make_log, read_log
from drivemosaic.drives.scene import into_frame, out_of_frame
from drivemosaic.sandbox.camera import Camera
from drivemosaic.sandbox.fleet import CITIES, ROAD_KINDS, ROADS_PER_KIND, Drive, events_on, plan_drives
from drivemosaic.sandbox.generate import write_sandbox
from drivemosaic.sandbox.log_records import log_records, step_of
from drivemosaic.sandbox.roads import build_road
from drivemosaic.sandbox.traffic import Traffic

LOG_KEYS = """token timestamp log_name log_token vehicle_name scene_token scene_name frame_idx sample_prev
sample_next map_location roadblock_ids ego2global_translation ego2global_rotation ego2global lidar2ego
lidar2global lidar2ego_translation lidar2ego_rotation ego_dynamic_state can_bus driving_command traffic_lights
lidar_path cams anns"""


def play(drive):
    return Traffic(drive, build_road(drive.seed, drive.city, drive.road_number))


def contents(root):
    """GeoPackages are left out: they record when they were written."""
    files = (path for path in root.rglob("*") if path.is_file() and path.suffix != ".gpkg")
    return {str(path.relative_to(root)): hashlib.sha256(path.read_bytes()).digest() for path in files}


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sandbox")
    write_sandbox(folder, clips=6)
    return folder


@pytest.fixture(scope="module")
def tour(root):
    """Every road kind of every city, by day when dry, and at night or in rain: drives with their logs."""
    logs = {}
    for number, (city, kind, fine) in enumerate(product(CITIES, range(len(ROAD_KINDS)), (True, False))):
        events = events_on(city, ROAD_KINDS[kind])
        road = kind * ROADS_PER_KIND + number % ROADS_PER_KIND
        night, rain = not fine and number % 3 > 0, not fine and number % 3 < 2
        event = "none" if fine else events[number // 2 % len(events)]
        drive = Drive(0, number, 3, 1000 + number, city, road, night, rain, event)
        logs[drive] = make_log(
            root / "navsim_logs" / "trainval" / f"{drive.name}.pkl", log_records(play(drive))
        )
    return logs


def test_clips_and_conditions_agree(root):
    listed, conditions = clips(root), read_table(root / "conditions.csv", "conditions")
    columns = ["clip_id", "drive_id", "city"]
    assert len(listed) == 6
    assert sorted(listed[columns].to_numpy().tolist()) == sorted(conditions[columns].to_numpy().tolist())
    assert json.loads((root / "sandbox.json").read_text()) == {
        "format_version": 1,
        "simulated": True,
        "seed": 0,
    }


def test_logs_have_every_key_and_an_image_a_frame(root):
    log = read_log(next(root.glob("navsim_logs/*/*.pkl")))
    for frame in log.frames:
        assert set(frame.record) == set(LOG_KEYS.split())
        with Image.open(frame.image()) as image:
            assert image.size == tuple(2 * frame.record["cams"]["CAM_F0"]["cam_intrinsic"][:2, 2])
        assert (frame.record["ego2global"] @ [3, 1, 0, 1])[:2] == pytest.approx(
            out_of_frame(frame.pose, np.array([3.0, 1.0])), abs=1e-6
        )


def test_a_killed_or_grown_sandbox_equals_one_written_at_once(root, tmp_path, run, monkeypatch):
    write_sandbox(tmp_path, clips=4)
    before = {
        path: path.stat().st_mtime_ns for path in tmp_path.rglob("*") if path.suffix in (".jpg", ".gpkg")
    }
    render = Camera.render

    def dying(camera, step):
        if step == step_of(30):
            raise KeyboardInterrupt
        return render(camera, step)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Camera, "render", dying)
        write_sandbox(tmp_path, clips=6)
    assert len(clips(tmp_path)) == 4

    assert "6 simulated clips of 3 drives" in run("sandbox", "-o", tmp_path, "--clips", 6).stdout
    assert contents(tmp_path) == contents(root)
    grown, whole = (OpenScene(each).city_map("sim-hills").lanes for each in (tmp_path, root))
    assert [(lane.id, lane.polygon) for lane in grown] == [(lane.id, lane.polygon) for lane in whole]
    assert all(path.stat().st_mtime_ns == written for path, written in before.items())


def test_refusals_lose_nothing(root, tmp_path, run):
    before = contents(root)
    assert "sandbox of seed 0" in run("sandbox", "-o", root, "--seed", 1, code=2).stderr
    assert "only grows" in run("sandbox", "-o", root, "--clips", 5, code=2).stderr
    assert contents(root) == before

    (tmp_path / "mine.txt").write_text("mine")
    assert "is not a sandbox" in run("sandbox", "-o", tmp_path, code=2).stderr
    assert "is a file" in run("sandbox", "-o", tmp_path / "mine.txt", code=2).stderr
    with pytest.raises(InputError, match="1 clip or more"):
        write_sandbox(tmp_path / "new", clips=0)
    assert [path.name for path in tmp_path.iterdir()] == ["mine.txt"]


def test_the_fleet_has_a_long_tail_and_splits_well():
    drives = plan_drives(1500, seed=0)
    assert plan_drives(240, seed=0) == drives[:84]
    assert [drive.road_number for drive in plan_drives(1500, seed=1)] != [d.road_number for d in drives]
    mixes = pd.Series([(d.city.name, d.road_kind, d.night, d.rain) for d in drives]).value_counts(
        normalize=True
    )
    assert mixes.iloc[0] > 0.1 and (mixes < 0.01).sum() > 25
    assert 0.4 < pd.Series([drive.trip for drive in drives]).duplicated(keep=False).mean() < 0.6

    rows = [(f"{drive.name}-{clip}", drive.name) for drive in drives[:84] for clip in range(drive.clips)]
    sizes = split(pd.DataFrame(rows, columns=["clip_id", "drive_id"]), base=40)["split"].value_counts()
    assert len(sizes) == 4 and sizes.min() >= 10


def test_near_duplicates_are_alike_but_not_equal():
    drive = Drive(0, 0, 3, 7, CITIES[1], ROADS_PER_KIND, False, False, "none")
    first, again, other = (
        play(each).stations for each in (drive, replace(drive, number=1), replace(drive, trip=8))
    )
    assert 0.1 < abs(first - again).max() < 15 < abs(first - other).max()


def test_night_and_rain_change_the_picture_and_the_driving():
    fine = Drive(0, 0, 3, 7, CITIES[0], 0, False, False, "none")
    day, night, rain = (play(each) for each in (fine, replace(fine, night=True), replace(fine, rain=True)))
    assert np.ptp(day.stations) > np.ptp(night.stations) + 30 > np.ptp(rain.stations) + 60
    day, night, rain = (Camera(each).render(step_of(0)).convert("HSV") for each in (day, night, rain))
    assert np.mean(night.getchannel("V")) < 0.5 * np.mean(day.getchannel("V"))
    assert np.mean(rain.getchannel("S")) < 0.7 * np.mean(day.getchannel("S"))


def test_annotations_project_onto_what_is_drawn():
    traffic = play(Drive(0, 0, 2, 7, CITIES[0], 0, False, False, "roadworks"))
    camera, checked = Camera(traffic), 0
    for frame, record in enumerate(log_records(traffic)):
        lens, boxes = record["cams"]["CAM_F0"], record["anns"]["gt_boxes"]
        for x, y in boxes[record["anns"]["gt_names"] == "traffic_cone", :2]:
            if 9 < x < 15:
                seen = ([x, y, 0.15] - lens["sensor2lidar_translation"]) @ lens["sensor2lidar_rotation"]
                column, row, _ = lens["cam_intrinsic"] @ seen / seen[2]
                red, green, blue = camera.render(step_of(frame)).getpixel((column, row))
                assert red > 1.8 * green > 4 * blue
                checked += 1
    assert checked > 10


def test_the_driver_is_good_everywhere_and_blind_planners_are_not(root, tour):
    benchmark = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks/sandbox_scores.py"))
    scores = benchmark["unfiltered_scores"](OpenScene(root), tour.values(), stride=8).set_index("drive_id")
    for condition in ("city", "road_kind", "night", "rain"):
        means = scores.groupby({drive.name: str(getattr(drive, condition)) for drive in tour}).mean()
        assert means["logged"].min() > 0.9, means
    assert scores["constant_velocity"].mean() < 0.75
    assert scores["blind"].mean() < scores["logged"].mean() - 0.1


def test_routes_commands_and_the_side_of_the_road(root, tour):
    source, commands = OpenScene(root), []
    for drive, log in tour.items():
        road_map = source.road_map(log)
        route = [road_map.block_index[block] for block in log.frames[0].route]
        assert all(after in road_map.blocks[block].successors for block, after in pairwise(route))
        poses = np.array([frame.pose for frame in log.frames])
        covered = shapely.union_all([road_map.blocks[block].polygon for block in route]).buffer(0.01)
        assert shapely.contains_xy(covered, *poses[:, :2].T).all()

        oncoming = road_map.blocks[road_map.block_index[log.frames[0].route[0] + 10]].lanes[0]
        own = road_map.lanes[road_map.blocks[route[0]].lanes[0]]
        start = np.array([*own.baseline[0], own.headings[0]])
        keeps_left = into_frame(start, road_map.lanes[oncoming].baseline[-1])[1] < 0
        assert keeps_left == (drive.city.name == "sim-tropics")

        metres = np.append(0, np.cumsum(np.hypot(*np.diff(poses[:, :2], axis=0).T)))
        for frame, at in zip(log.frames, metres, strict=True):
            if at + 20 < metres[-1]:
                ahead = np.array([np.interp(at + 20, metres, axis) for axis in poses[:, :2].T])
                commands.append((frame.driving_command.argmax(), into_frame(frame.pose, ahead)[1]))
    command, aside = np.array(commands).T
    assert set(command[aside > 3]) == {0} and set(command[aside < -3]) == {2}
    assert set(command[abs(aside) < 1]) == {1}


def test_the_driver_waits_at_red_lights_and_for_people(tour):
    waits = [
        frame
        for drive, log in tour.items()
        for frame in log.frames
        if drive.event == "none" and frame.dynamics[0] < 0.3
    ]
    at_red = [frame for frame in waits if frame.red_connectors]
    for_people = [frame for frame in waits if (frame.objects.categories == 1).any() and frame not in at_red]
    assert len(at_red) > 10 and len(for_people) > 10
