"""Which clips are chosen, what a planner sees of them, and the cache."""

import numpy as np
import pandas as pd
import pytest
import torch
from openscene_roots import Thing, log_frames, straight_plan, straight_road, token_of, write_log, write_root
from PIL import Image
from shapely import box

from drivemosaic.common.errors import InputError
from drivemosaic.drives.dataset import open_dataset
from drivemosaic.drives.openscene.dataset import OpenScene
from drivemosaic.scoring.scorer import SceneScorer
from drivemosaic.training.config import TrainingConfig
from drivemosaic.training.data import inputs, samples
from drivemosaic.training.data.cache import Cache
from drivemosaic.training.data.clips import ClipFinder
from drivemosaic.training.data.inputs import stitch_cameras
from drivemosaic.training.data.records import pack_labels
from drivemosaic.training.data.samples import RULES, unpack_labels

PLANS = np.array([straight_plan(10, poses=40), straight_plan(10, shift=9, poses=40)], np.float32)


def chosen(root, tables, split=None, for_training=True, scene_filter=None):
    found = ClipFinder(open_dataset(root, None, scene_filter)).find(
        tables, split, (), for_training=for_training
    )
    return "".join(clip.log_name for clip in found)


def prepared(root, cache, vocabulary=PLANS):
    shape = TrainingConfig(inputs="image,boxes,lanes").architecture
    finder = ClipFinder(open_dataset(root))
    found = finder.find(None, None, shape.inputs, for_training=True)
    return samples.read_batch(
        samples.SampleBuilder(finder.dataset, Cache(cache), shape).samples(found, vocabulary), shape
    )


@pytest.fixture
def splits():
    return pd.DataFrame({"clip_id": ["a-0000", "b-0000", "c-0000"], "split": ["base", "Pool", "val"]})


def test_splits_keep_held_out_clips_from_training(root, splits):
    assert chosen(root, splits) == "a"
    assert chosen(root, [splits, splits[1:2]]) == chosen(root, splits, "base,pool") == "ab"
    assert chosen(root, splits, "all") == "abc"
    assert chosen(root, splits.assign(drive_id=list("cba")).drop(columns="clip_id")) == "c"
    with pytest.raises(InputError, match="only 'validation'"):
        chosen(root, splits[2:])
    with pytest.raises(InputError, match=r"in validation or test: 'c-0000'"):
        chosen(root, [splits, splits[["clip_id"]]])


def test_scoring_takes_the_pool_unless_told(root, splits):
    assert chosen(root, splits, for_training=False) == "b"
    assert chosen(root, splits, "validation", False) == chosen(root, splits[2:], for_training=False) == "c"


def test_a_scene_filter_narrows_the_scenes(root, clips, tmp_path):
    path = tmp_path / "filter.yaml"
    path.write_text(f"frame_interval: 1\nlog_names: [b]\ntokens: ['{token_of(5, 'b')}']\n")
    (clip,) = ClipFinder(open_dataset(root, None, path)).find(clips, None, (), for_training=True)
    assert clip.tokens == [token_of(5, "b")]


def test_inputs_hold_nothing_from_the_future(tmp_path):
    present = log_frames(12, things=[Thing(30)])
    other_future = present[:4] + log_frames(12, speed=2, y=1, things=[Thing(9)], red=[2000], route=[100])[4:]
    batches = []
    for name, frames in (("one", present), ("other", other_future)):
        straight_road().write(tmp_path / name)
        write_log(tmp_path / name, frames, "trainval", images=[3] if name == "one" else range(12))
        batches.append(prepared(tmp_path / name, tmp_path / "cache"))
    assert {name for name in batches[0] if not torch.equal(*(each[name] for each in batches))} == {
        "human",
        "labels",
    }


def test_boxes_and_lanes_are_in_the_ego_frame(tmp_path):
    things = [Thing(-60 - 5 * number) for number in range(20)] + [Thing(25, y=-4, vx=3)]
    scene = OpenScene(write_root(tmp_path, x=4.0, y=1.0, things=things, red=[2000])).scene(token_of(3))
    np.testing.assert_allclose(inputs.encode_boxes(scene.current)[0, :5], [1, 21, -5, 3, 0])
    present, x, y, *_, in_junction, near_red, _ = inputs.encode_lanes(scene.current, scene.road_map).T
    assert present.all() and abs(x[0]) < 0.01 and x[-1] > 100
    np.testing.assert_allclose(y, -1, atol=0.01)
    assert (in_junction == ((x % 80 > 26) & (x % 80 < 46))).all()
    assert ((near_red > 1) == (x > 26)).all()


def test_labels_say_which_rule_each_entry_breaks(tmp_path):
    scene = OpenScene(write_root(tmp_path, things=[Thing(25, y=-4)])).scene(token_of(3))
    swerve, brake = straight_plan(10, shift=-3, poses=40), straight_plan(10, acceleration=-2.5, poses=40)
    scorer = SceneScorer(scene)
    stored = pack_labels(scorer, scorer.score(np.array([*PLANS, swerve, brake], np.float32)))
    labels = dict(zip(RULES, unpack_labels(torch.from_numpy(stored)[None])[0].tolist(), strict=True))
    assert stored.nbytes == 2 * 4
    assert labels["no_at_fault_collisions"] == [1, 1, 0, 1]
    assert labels["drivable_area_compliance"] == [1, 0, 1, 1]
    assert labels["ego_progress"] == pytest.approx([1, 0, 0, 0.5], abs=0.1)


def test_cameras_are_cropped_and_joined_left_to_right(tmp_path):
    for channel in range(3):
        pixels, side = np.full((1080, 1920, 3), 255, np.uint8), (416, 0, 416)[channel]
        pixels[28:-28, side : 1920 - side] = 255 * np.eye(3)[channel]
        Image.fromarray(pixels).save(tmp_path / f"{channel}.png")
    image = stitch_cameras(sorted(tmp_path.iterdir()), (2048, 512))
    assert image.shape == (512, 2048, 3)
    for colour, columns in zip(np.eye(3), (image[:, :543], image[:, 545:1503], image[:, 1505:]), strict=True):
        assert (columns == 255 * colour).all()


def test_the_cache_is_used_but_never_stale(tmp_path, monkeypatch):
    root, cache = write_root(tmp_path / "drives", 12, [3], "trainval"), tmp_path / "cache"
    first = prepared(root, cache)
    with monkeypatch.context() as patch:
        patch.setattr(OpenScene, "scene", None)
        assert all(torch.equal(values, first[name]) for name, values in prepared(root, cache).items())

    assert torch.equal(prepared(root, cache, PLANS[::-1].copy())["labels"], first["labels"].flip(-1))
    Image.new("RGB", (64, 64), "white").save(next(root.rglob("*.jpg")))
    assert prepared(root, cache)["image"].min() == 255
    wider = straight_road()
    wider.add("carpark_areas", 900, box(-30, 0, 100, 30))
    next(root.rglob("map.gpkg")).unlink()
    wider.write(root)
    drivable = RULES.index("drivable_area_compliance"), 1
    assert [unpack_labels(each["labels"])[0][drivable] for each in (first, prepared(root, cache))] == [0, 1]
    write_log(root, log_frames(12, speed=4.0), "trainval")
    assert prepared(root, cache)["status"][0, 4] == 4


def test_the_cache_keeps_nothing_half_made_and_refuses_other_formats(tmp_path):
    with pytest.raises(ValueError, match="pickle"):
        Cache(tmp_path).get("kind", 1, lambda: np.array([{}]))
    stored = Cache(tmp_path).get("kind", 1, lambda: np.arange(6).reshape(3, 2))
    assert stored.read(1, 1).tolist() == [[2, 3]]
    stored.path.write_bytes(stored.path.read_bytes()[:-4])
    with pytest.raises(InputError, match="Delete it"):
        Cache(tmp_path).get("kind", 1, lambda: np.zeros(1))
    (tmp_path / "cache.json").write_text('{"format_version": 99}')
    with pytest.raises(InputError, match="format version 99"):
        Cache(tmp_path)
