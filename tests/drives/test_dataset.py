"""A format that is added from outside the package."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import shapely
from openscene_roots import straight_plan, write_root

import drivemosaic as dm
from drivemosaic.drives.base import Log
from drivemosaic.drives.dataset import Dataset, is_dataset, open_dataset
from drivemosaic.drives.road_map import Block, Lane, RoadMap
from drivemosaic.drives.scene import Frame, Objects

NOBODY = Objects([], np.empty(0, int), np.empty((0, 3)), np.empty((0, 2)), np.empty((0, 2)))


class Highway(Dataset):
    """One empty lane along x. A log is named for its speed in m/s."""

    def __init__(self, *names):
        self.names = names
        surface, centre = shapely.box(-50, -2, 400, 2), np.linspace((-50, 0), (400, 0), 91)
        blocks, lanes = [Block(1, False, surface, [0])], [Lane(1, False, 0, surface, centre, 10.0)]
        self.map = RoadMap(blocks, lanes, np.empty(0, object), np.empty(0, object))

    def log_names(self):
        return self.names

    def read_log(self, name):
        if not name.isdecimal():
            raise dm.InputError(f"{name} is no speed.")
        dynamics, straight = np.array([float(name), 0, 0, 0]), np.eye(4)[1]
        poses = np.arange(14)[:, None] * [float(name) / 2, 0, 0]
        frames = [
            Frame(f"{name}/{step}", 500_000 * step, pose, dynamics, straight, [1], [], NOBODY)
            for step, pose in enumerate(poses)
        ]
        return Log(name, frames)

    def road_map(self, log):
        return self.map

    def content_key(self, log):
        return log.name


def test_its_clips_are_listed_and_a_damaged_log_stops_nothing():
    clips = dm.clips(Highway("10", "9", "bad"))
    assert clips[["clip_id", "drive_id", "end_s"]].to_numpy().tolist() == [
        ["10-0000", "10", 7],
        ["9-0000", "9", 7],
    ]
    assert clips.attrs["failed"] == {"bad": "bad is no speed."}


def test_it_is_scored_and_explained():
    plans = {"10/3": straight_plan(), "10/4": straight_plan(shift=-8), "10/99": straight_plan()}
    scores = dm.score(Highway("10"), plans)
    np.testing.assert_array_equal(scores["score"], [1, 0, np.nan])
    assert "outside the drivable area" in str(dm.explain(Highway("10"), "10/4", plans))


def test_a_log_that_is_not_listed_is_found_by_its_name_or_its_tokens():
    class AnySpeed(Highway):
        def has_log(self, name):
            return name.isdecimal()

        def logs_holding(self, tokens):
            return {token.partition("/")[0] for token in tokens}

    assert not dm.score(Highway("9"), {"10/3": straight_plan()})["valid"][0]
    assert dm.score(AnySpeed("9"), {"10/3": straight_plan()})["score"][0] == 1
    assert AnySpeed("9").scene("10/3").log_name == "10"


def test_it_is_trained_on(tmp_path):
    pytest.importorskip("torch")
    drives, cache = Highway("10", "8", "9"), tmp_path / "cache"
    clips = dm.clips(drives)
    options = {"preset": "small", "inputs": "boxes,lanes", "vocabulary": 2, "steps": 2, "cache": cache}
    planner = dm.train(drives, clips[:2], tmp_path / "planner", **options)
    scores = dm.score_planner(drives, planner, clips[2:], cache=cache)
    assert scores["token"].tolist() == ["9/3", "9/4", "9/5"]
    assert scores["valid"].all() and (scores["score"] > 0.5).all()


def test_the_whole_loop_runs_on_logs_whose_captions_differ_only_in_speed(tmp_path):
    config = {"train": {"steps": 2, "vocabulary": 2}, "finetune": {"steps": 1}}
    result = dm.run(Highway(*map(str, range(10, 22))), 2, tmp_path, config=config, method="balanced")
    assert len(result.domains.names) == 1 and len(result.selection.table) == 2


@pytest.mark.parametrize(
    ("of_block", "of_lane", "cause"),
    [
        ({}, {"baseline": np.zeros((5, 3))}, r"Lane 8 has a baseline of shape \(5, 3\)"),
        ({}, {"block": 7}, "Lane 8 has 7 in `block`"),
        ({}, {"successors": [8]}, "Lane 8 has 8 in `successors`"),
        ({"lanes": [8]}, {}, "Block 7 has 8 in `lanes`"),
        ({"predecessors": [-1]}, {}, "Block 7 has -1 in `predecessors`"),
    ],
)
def test_a_map_with_headings_or_with_ids_for_indices_is_refused(of_block, of_lane, cause):
    surface = shapely.box(0, -2, 10, 2)
    block, lane = Block(7, False, surface, [0]), Lane(8, False, 0, surface, np.eye(2), None)
    with pytest.raises(dm.InputError, match=cause):
        RoadMap([replace(block, **of_block)], [replace(lane, **of_lane)], [], [])


def test_a_path_the_variable_and_an_object_open_the_same_drives(tmp_path, monkeypatch):
    root = write_root(tmp_path / "root")
    monkeypatch.setenv("OPENSCENE_DATA_ROOT", str(root))
    opened = open_dataset(root)
    assert open_dataset(opened) is opened and is_dataset(root) and not is_dataset(tmp_path)
    pd.testing.assert_frame_equal(dm.clips(open_dataset(None)), dm.clips(root))
    with pytest.raises(dm.InputError, match="Give a dataset's folder"):
        open_dataset(pd.DataFrame())
