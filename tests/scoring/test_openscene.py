"""Logs, maps, scene filters and clips."""

import os
import pickle
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
import shapely
from openscene_roots import CITY, LOG_NAME, ORIGIN, log_frames, straight_road, token_of, write_log

import drivemosaic as dm
from drivemosaic.common.errors import InputError
from drivemosaic.drives.dataset import front_images, open_dataset
from drivemosaic.drives.openscene.logs import read_records
from drivemosaic.drives.openscene.maps import read_map
from drivemosaic.drives.openscene.root import find_map
from drivemosaic.drives.scene_filter import SceneFilter, read_scene_filter


@pytest.fixture
def yaml_file(tmp_path):
    def write(text, name="filter.yaml"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
        return tmp_path / name

    return write


@pytest.mark.parametrize("protocol", [2, 3, 4, 5])
def test_logs_of_every_pickle_protocol_are_read(tmp_path, protocol):
    frames = log_frames(2)
    frames[1]["timestamp"] = np.int64(frames[1]["timestamp"])
    (tmp_path / "log.pkl").write_bytes(pickle.dumps(frames, protocol))
    np.testing.assert_equal(read_records(tmp_path / "log.pkl"), frames)


def test_a_log_cannot_run_code(tmp_path):
    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    (tmp_path / "log.pkl").write_bytes(pickle.dumps([MakesFolder()]))
    with pytest.raises(InputError, match="mkdir, and only plain data"):
        read_records(tmp_path / "log.pkl")
    assert not (tmp_path / "made").exists()


@pytest.mark.parametrize("content", [[], {"frames": []}, [{"token": "a"}]])
def test_another_kind_of_pickle_is_refused(tmp_path, content):
    (tmp_path / "log.pkl").write_bytes(pickle.dumps(content))
    with pytest.raises(InputError, match="not an OpenScene log"):
        read_records(tmp_path / "log.pkl")


def test_a_damaged_field_raises_only_where_it_is_read(root):
    frames = log_frames()
    del frames[2]["anns"]
    write_log(root, frames)
    before = open_dataset(root).scene(token_of(3)).past[-1]
    np.testing.assert_allclose(before.pose[:2] - ORIGIN, [-5, 0])
    with pytest.raises(InputError, match="object annotations"):
        _ = before.objects


def test_a_map_is_reprojected_and_linked(root):
    road_map = read_map(find_map(root, CITY))
    connector = road_map.lanes[road_map.connector_index[2001]]
    np.testing.assert_allclose(connector.baseline[[0, -1]] - ORIGIN, [(30, -4), (50, -4)], atol=1e-6)
    assert [road_map.lanes[lane].id for lane in connector.successors] == [1011]
    assert [road_map.blocks[block].id for block in road_map.blocks[connector.block].predecessors] == [100]
    assert connector.speed_limit == 10


def test_references_may_be_text_and_speed_limits_null(root):
    with sqlite3.connect(find_map(root, CITY)) as database:
        for (name,) in database.execute("SELECT name FROM sqlite_master WHERE type = 'trigger'").fetchall():
            database.execute(f'DROP TRIGGER "{name}"')
        database.executescript("""
            ALTER TABLE lanes_polygons RENAME lane_group_fid TO old;
            ALTER TABLE lanes_polygons ADD lane_group_fid TEXT;
            UPDATE lanes_polygons SET lane_group_fid = CAST(old AS INTEGER), speed_limit_mps = NULL;
        """)
    database.close()
    road_map = read_map(find_map(root, CITY))
    assert (road_map.blocks[road_map.lanes[0].block].id, road_map.lanes[0].speed_limit) == (100, None)


def test_a_multipolygon_of_one_part_is_read_as_that_polygon(tmp_path):
    layers = straight_road()
    holed = shapely.box(-30, -6, 30, 2).difference(shapely.box(10, -1, 20, 1))
    layers.rows["lane_groups_polygons"][0] = (100, shapely.MultiPolygon([holed]))
    polygon = read_map(layers.write(tmp_path)).blocks[0].polygon
    assert (polygon.geom_type, polygon.area) == ("Polygon", pytest.approx(460))


def test_a_lane_without_a_baseline_is_left_out_with_a_warning(tmp_path, caplog):
    layers = straight_road()
    del layers.rows["baseline_paths"][0]
    assert 3000 not in [lane.id for lane in read_map(layers.write(tmp_path)).lanes]
    assert "1 lane ('3000')" in caplog.text


def test_the_maps_variable_yields_only_to_another_datasets_own_maps(root, tmp_path, monkeypatch):
    named = shutil.copytree(root / "maps", tmp_path / "named")
    monkeypatch.setenv("NUPLAN_MAPS_ROOT", str(named))
    assert find_map(root, CITY).is_relative_to(named)
    monkeypatch.setenv("OPENSCENE_DATA_ROOT", str(tmp_path / "another"))
    assert find_map(root, CITY).is_relative_to(root)


def test_a_city_that_the_maps_variable_lacks_comes_from_the_roots_own_maps(root, tmp_path, monkeypatch):
    (named := tmp_path / "nuplan").mkdir()
    (named / "nuplan-maps-v1.0.json").write_text('{"elsewhere": {"version": "1"}}')
    monkeypatch.setenv("NUPLAN_MAPS_ROOT", str(named))
    assert find_map(root, CITY).is_relative_to(root)
    with pytest.raises(InputError, match=r"nuplan/elsewhere/1/map\.gpkg"):
        find_map(root, "elsewhere")


def test_clips_are_ten_seconds_and_never_cross_a_gap(root):
    frames = log_frames(50, city="las_vegas")
    write_log(root, frames[:25] + frames[26:46])
    clips = open_dataset(root).clips()
    assert clips[["start_s", "end_s"]].to_numpy().tolist() == [[0, 10], [10, 12.5], [13, 23]]
    assert clips["tokens"].tolist()[1] == [token_of(frame) for frame in range(20, 25)]
    assert clips["clip_id"].tolist() == [f"{LOG_NAME}-{first:04d}" for first in (0, 20, 25)]
    assert set(clips["city"]) == {"us-nv-las-vegas-strip"}


def test_logs_of_one_recording_are_one_drive_and_a_log_in_two_splits_counts_once(root):
    write_log(root, log_frames(), "trainval")
    write_log(root, log_frames(), "mini", images=[0])
    write_log(root, log_frames(log_name="2021.10.05.07.49.39_veh-52_01500_01600"), "trainval")
    clips = open_dataset(root).clips()
    assert clips["data_split"].tolist() == ["mini", "trainval"]
    assert set(clips["drive_id"]) == {"2021.10.05.07.49.39_veh-52"}


def test_only_images_on_disk_are_listed(root):
    images = front_images(write_log(root, log_frames(), images=[2, 7]))
    assert [(time, path.stem) for time, path in images] == [(1.0, token_of(2)), (3.5, token_of(7))]


def test_a_filter_narrows_tokens_and_keeps_clip_ids(root, yaml_file, caplog):
    write_log(root, log_frames(45))
    path = yaml_file(f"frame_interval: 1\ntokens: [{token_of(22)}, {token_of(44)}]")
    clips = open_dataset(root, None, path).clips()
    assert clips[["clip_id", "tokens"]].to_numpy().tolist() == [[f"{LOG_NAME}-0020", [token_of(22)]]]
    assert token_of(44) in caplog.text


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("frame_interval: null", [3, 31]),
        ("has_route: false", [3, 17, 31]),
        ("frame_interval: 1\nmax_scenes: 2", [3, 4]),
        ("num_history_frames: 1\nnum_future_frames: 0\nframe_interval: 22", [0, 22, 44]),
    ],
)
def test_a_filters_windows(root, yaml_file, text, expected):
    frames = log_frames(45)
    frames[17]["roadblock_ids"] = []
    write_log(root, frames)
    tokens = open_dataset(root, None, yaml_file(text)).clips()["tokens"].explode().tolist()
    assert tokens == [token_of(frame) for frame in expected]


def test_tokens_that_look_like_numbers_stay_text(yaml_file):
    assert read_scene_filter(yaml_file("tokens: [0012, 12e45, '7']")).tokens == {"0012", "12e45", "7"}


def test_a_devkit_split_is_found_by_name(yaml_file, tmp_path, monkeypatch):
    folder = "navsim/planning/script/config/common/train_test_split"
    yaml_file("defaults:\n  - scene_filter: few\ndata_split: test", f"{folder}/navtest.yaml")
    yaml_file(
        "_target_: a.B\n_convert_: 'all'\nlog_names: [a]\ntokens: null", f"{folder}/scene_filter/few.yaml"
    )
    monkeypatch.setenv("NAVSIM_DEVKIT_ROOT", str(tmp_path))
    found = read_scene_filter(Path("navtest"))
    assert found == SceneFilter(log_names=frozenset("a"), data_split="test")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("token: [a]", "Unknown key 'token'"),
        ("tokens: a", "Make it a list"),
        ("frame_interval: 0", "whole number from 1"),
        ("has_route: perhaps", "true or false"),
        ("include_synthetic_scenes: true", "Two-stage"),
        ("tokens: [a", "Cannot read"),
        ("- a", "not a scene filter"),
        ("log_names: [other]", "none of the scene filter's logs"),
        ("tokens: []", "matches no frame"),
    ],
)
def test_a_wrong_filter_is_refused(root, yaml_file, text, message):
    write_log(root, log_frames())
    with pytest.raises(InputError, match=message):
        open_dataset(root, None, yaml_file(text)).clips()


def test_a_folder_inside_the_root_points_to_the_root(root):
    with pytest.raises(InputError, match=f"Give {root}"):
        open_dataset(write_log(root, log_frames()).parent).clips()


def test_a_map_in_wal_mode_loads_quietly_where_nothing_can_be_written(root, recwarn):
    path = find_map(root, CITY)
    lanes = len(read_map(path).lanes)
    with closing(sqlite3.connect(path)) as database:
        assert database.execute("PRAGMA journal_mode=WAL").fetchone() == ("wal",)
    # A read-only folder would not stop root, but a folder in the journal's place does.
    path.with_name("map.gpkg-wal").mkdir()
    assert len(read_map(path).lanes) == lanes
    assert not recwarn.list


def test_a_damaged_log_is_named_and_left_out_of_the_clips(root, caplog):
    damaged = write_log(root, log_frames()).with_name("cut.pkl")
    damaged.write_bytes(pickle.dumps(log_frames())[:500])
    drives = open_dataset(root)
    clips = dm.clips(drives)
    assert clips["log_name"].tolist() == [LOG_NAME]
    assert list(clips.attrs["failed"]) == [str(damaged)]
    assert "1 damaged log" in caplog.text and "Download it again" in caplog.text
    assert dm.score_planner(drives, "human")["reason"].str.contains("cut.pkl").sum() == 1
    damaged.with_stem(LOG_NAME).unlink()
    with pytest.raises(InputError, match=r"Cannot read the log .*cut\.pkl"):
        dm.clips(root)
