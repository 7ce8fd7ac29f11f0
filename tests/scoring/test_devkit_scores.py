"""EPDMS against what the NAVSIM v2.2 devkit gave for generated scenes. No outside data is needed."""

from pathlib import Path

import pandas as pd
import pytest
from epdms_scenes import write_scenes

from drivemosaic import OpenScene, score, score_scene
from drivemosaic.tables.epdms import FRAME_SUB_SCORES, SUB_SCORES

FIXTURES = Path(__file__).parents[1] / "fixtures" / "epdms"
KEYS = ["log", "frame", "planner"]
EXPECTED = pd.read_csv(FIXTURES / "scores.csv", index_col=KEYS).astype(float)
CHANGED_BY_FILTER = pd.read_csv(FIXTURES / "without_human_filter.csv", index_col=KEYS).astype(float)


@pytest.fixture(scope="module")
def drives_and_plans(tmp_path_factory):
    root = tmp_path_factory.mktemp("epdms")
    plans = write_scenes(root)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("NUPLAN_MAPS_ROOT", str(root / "maps"))
        patch.delenv("NUPLAN_MAP_VERSION", raising=False)
        yield OpenScene(root), plans


def assert_agrees(ours, expected):
    pd.testing.assert_frame_equal(ours.sort_index(), expected.sort_index(), rtol=0, atol=1e-5)


def test_every_rule_is_both_kept_and_broken_and_every_pardon_occurs():
    for name in SUB_SCORES:
        assert (EXPECTED[name] == 1).any() and (EXPECTED[name] < 1).any(), name
    pardoned = (EXPECTED.loc[CHANGED_BY_FILTER.index] > CHANGED_BY_FILTER)[list(FRAME_SUB_SCORES)].any()
    assert list(pardoned.index[~pardoned]) == ["ego_progress", "history_comfort"]


def test_scores_with_the_human_filter_and_extended_comfort(drives_and_plans):
    drives, plans = drives_and_plans
    ours = pd.concat(score(drives, own) for _, own in plans.groupby("planner"))
    assert_agrees(ours.set_index(KEYS)[EXPECTED.columns], EXPECTED)


def test_sub_scores_without_the_human_filter(drives_and_plans):
    drives, plans = drives_and_plans
    ours = pd.concat(
        pd.DataFrame(score_scene(drives.scene(token), [poses], human_filter=False))
        for token, poses in zip(plans["token"], plans["poses"], strict=True)
    ).set_axis(pd.MultiIndex.from_frame(plans[KEYS]))
    expected = CHANGED_BY_FILTER.combine_first(EXPECTED)
    assert_agrees(ours[list(FRAME_SUB_SCORES)], expected[list(FRAME_SUB_SCORES)])
