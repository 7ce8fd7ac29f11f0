"""What must not change a score, on seeded random scenes."""

import numpy as np
import pandas as pd
import pytest
from openscene_roots import LOG_NAME, Thing, log_frames, straight_plan, token_of, write_log

from drivemosaic.drives.openscene.dataset import OpenScene
from drivemosaic.scoring.jobs import LogJob, run_jobs
from drivemosaic.scoring.score_table import score
from drivemosaic.scoring.scorer import score_scene
from drivemosaic.tables.epdms import FRAME_SUB_SCORES, epdms


@pytest.fixture(params=range(3))
def random(request):
    return np.random.default_rng(request.param)


@pytest.fixture
def plans(random):
    draws = random.uniform((2, -3, -7), (14, 2, 7), (200, 3))
    return np.array(
        [straight_plan(speed, acceleration=change, shift=shift) for speed, change, shift in draws]
    )


@pytest.fixture
def things(random):
    draws = random.uniform((15, -5, -4, -1), (55, 5, 6, 1), (5, 4))
    return [Thing(*draw, category=random.choice(["vehicle", "pedestrian", "barrier"])) for draw in draws]


@pytest.fixture
def check_same(scene, plans, things):
    expected = score_scene(scene(things=things), plans, human_filter=False)
    assert len(set(expected["no_at_fault_collisions"])) > 1

    def check(frames, but=()):
        for name, values in score_scene(scene(frames), plans, human_filter=False).items():
            if name not in but:
                np.testing.assert_allclose(values, expected[name], atol=1e-6, err_msg=name)

    return check


def test_the_order_and_names_of_objects(check_same, things):
    check_same(log_frames(things=things[::-1]))


def test_objects_out_of_reach(check_same, things, random):
    far = [Thing(x, y) for x, y in random.uniform((-30, 25), (60, 45), (130, 2))]
    check_same(log_frames(things=[*far[:62], *things, *far[62:]]))


def test_the_clock_and_frames_beyond_the_scene(check_same, things, random):
    frames, shift = log_frames(20, things=things), int(random.integers(10**12))
    check_same([frame | {"timestamp": frame["timestamp"] + shift} for frame in frames])


def test_the_same_place_one_stretch_further_along_the_road(check_same, things):
    for thing in things:
        thing.x += 80
    # The reference slows for the route's end, which is now nearer.
    check_same(log_frames(x=80, things=things), but=("ego_progress", "score"))


def test_the_human_filter_only_forgives_and_the_score_follows_its_parts(scene, plans, things):
    made = scene(things=things)
    filtered, raw = score_scene(made, plans), score_scene(made, plans, human_filter=False)
    assert all((filtered[name] >= raw[name]).all() for name in (*FRAME_SUB_SCORES, "score"))
    np.testing.assert_allclose(filtered["score"], epdms(filtered))


def test_the_order_of_a_tables_rows(root, plans, things, random):
    write_log(root, log_frames(17, things=things))
    table = pd.DataFrame({"token": [token_of(frame) for frame in range(3, 9)], "poses": list(plans[:6])})
    order = random.permutation(6)
    expected = score(root, table).take(order).reset_index(drop=True)
    pd.testing.assert_frame_equal(score(root, table.take(order)), expected)


def test_scoring_planners_together_or_apart(root, plans, things):
    write_log(root, log_frames(things=things))
    tokens = [token_of(3), token_of(4)]
    by_scene = np.array([[straight_plan(), plans[0], plans[1]], [straight_plan(), plans[2], plans[1]]])
    scenes = [(token, [(np.arange(3), poses)]) for token, poses in zip(tokens, by_scene, strict=True)]
    outcomes = run_jobs(OpenScene(root), [LogJob(LOG_NAME, scenes, with_extended_comfort=True)], threads=1)
    together = [outcome.scores[0][1] for outcome in outcomes]
    for planner in range(3):
        apart = score(root, pd.DataFrame({"token": tokens, "poses": list(by_scene[:, planner])}))
        for name in ("two_frame_extended_comfort", "score"):
            np.testing.assert_allclose([scores[name][planner] for scores in together], apart[name])
