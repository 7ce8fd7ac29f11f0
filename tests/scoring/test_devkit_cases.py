"""Every stage against the values that the NAVSIM v2.2 devkit recorded."""

import numpy as np
import pytest
from devkit_cases import write_cases

from drivemosaic.drives.openscene.dataset import OpenScene
from drivemosaic.drives.scene import rotated
from drivemosaic.scoring.rules.comfort import extended_comfort, rms_differences
from drivemosaic.scoring.scorer import SceneScorer
from drivemosaic.tables.epdms import FRAME_SUB_SCORES

PROGRESS = FRAME_SUB_SCORES.index("ego_progress")


@pytest.fixture(scope="module")
def cases(shared_data, tmp_path_factory):
    root = tmp_path_factory.mktemp("cases")
    cases = write_cases(shared_data / "epdms_cases", root)
    drives = OpenScene(root)
    assert len(cases) >= 48
    for name, case in cases.items():
        case["scorer"] = SceneScorer(drives.scene(name, name))
        case["previous"] = SceneScorer(drives.scene(f"{name}/3", name))
        case["plans"] = [*case["arrays"]["plans_8"], *case["arrays"]["plans_40"]]
    return [(name, case["scorer"], case["arrays"], case) for name, case in cases.items()]


def assert_poses(scorer, ours, recorded, tolerance, name):
    """Recorded poses have the map's axes."""
    error = rotated(ours, scorer.scene.current.pose[2]) - recorded[..., :3]
    error[..., 2] = np.sin(error[..., 2] / 2)
    assert np.abs(error).max() < tolerance, name


@pytest.mark.parametrize(("human_filter", "key"), [(False, "scores_raw"), (True, "scores_filtered")])
def test_sub_scores(cases, human_filter, key):
    for name, scorer, arrays, _ in cases:
        parts = [scorer.score(arrays[plans], human_filter=human_filter) for plans in ("plans_8", "plans_40")]
        ours = np.column_stack(
            [np.concatenate([part[each] for part in parts]) for each in (*FRAME_SUB_SCORES, "score")]
        )
        np.testing.assert_array_equal(
            np.delete(ours[:, :8], PROGRESS, 1), np.delete(arrays[key], PROGRESS, 1), name
        )
        np.testing.assert_allclose(ours[:, PROGRESS], arrays[key][:, PROGRESS], 0, 1e-5, err_msg=name)
        if human_filter:
            np.testing.assert_allclose(ours[:, 8], arrays["epdms_no_ec"], 0, 1e-5, err_msg=name)


def test_route_and_centreline(cases):
    for name, scorer, _, case in cases:
        around, road_map, expected = scorer.local_map, scorer.scene.road_map, case["expected"]
        assert [str(road_map.blocks[block].id) for block in around.route] == expected["route_blocks"], name
        assert [str(road_map.lanes[lane].id) for lane in around.centreline_lanes] == expected[
            "centerline_lanes"
        ], name
        assert around.road.centreline.arc[-1] == pytest.approx(expected["centerline_length"]), name
        assert len(scorer.world.past) - 1 == expected["history_samples"], name


def test_objects(cases):
    for name, scorer, arrays, case in cases:
        boxes, tracks = scorer.world.traffic.boxes, scorer.objects.tracks
        rows = sorted(np.flatnonzero(~np.isnan(boxes[..., 0]).all(axis=1)), key=tracks.__getitem__)
        assert [tracks[row] for row in rows] == case["expected"]["object_ids"], name
        centres = rotated(boxes[rows, :, :2], scorer.scene.current.pose[2])
        np.testing.assert_allclose(centres, arrays["object_poses"][..., :2], 0, 1e-3, err_msg=name)
        np.testing.assert_array_equal(scorer.world.traffic.is_stopped[rows], arrays["object_stopped"], name)


def test_reference_planner(cases):
    for name, scorer, arrays, case in cases:
        assert_poses(scorer, scorer.proposals.poses[:, -1], arrays["proposal_end_poses"], 1e-4, name)
        np.testing.assert_allclose(scorer.proposals.scores, arrays["proposal_scores"], 0, 1e-5, err_msg=name)
        assert scorer.proposals.scores.argmax() == case["expected"]["chosen_proposal"], name
        assert scorer.reference_scores["ego_progress"][0] == pytest.approx(
            arrays["reference_progress_m"], abs=1e-3
        ), name


def test_simulation_and_first_faults(cases):
    for name, scorer, arrays, case in cases:
        for number, plan in enumerate(case["plans"]):
            rollout, (result,), _ = scorer.simulate(plan)
            where = f"{name}, plan {number}"
            assert_poses(scorer, rollout.poses, arrays["states"][number], 1e-3, where)
            assert result["progress_metres"] == pytest.approx(arrays["progress_m"][number], abs=1e-3), where
            assert result["ttc_step"] == arrays["first_ttc_step"][number], where
            off_road = arrays["area_flags"][number, :, 1]
            assert result["off_road_step"] == (off_road.argmax() if off_road.any() else -1), where
            kept = [not result["broken_limits"] >> limit & 1 for limit in range(6)]
            assert kept == arrays["comfort_flags"][number].tolist(), where
            if result["collision_score"] > 0:  # A zero is dated by the agent, which may follow a cone.
                assert result["collision_step"] == arrays["first_fault_step"][number], where


def test_extended_comfort(cases):
    for name, scorer, arrays, case in cases:
        for pair, candidate in enumerate(arrays["ec_candidate"]):
            previous = case["previous"].simulate(arrays["ec_previous_plans"][pair])[0]
            current = scorer.simulate(case["plans"][candidate])[0]
            found = list(rms_differences(previous, current).values())
            np.testing.assert_allclose(found, arrays["ec_rms"][pair], 0, 1e-3, err_msg=name)
            assert extended_comfort(previous, current) == arrays["ec"][pair], name
