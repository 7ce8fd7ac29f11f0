"""The Python call, as a training loop uses it."""

import multiprocessing
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from openscene_roots import Thing, log_frames, straight_plan, token_of, write_log

from drivemosaic.common.errors import InputError
from drivemosaic.drives.openscene.dataset import OpenScene
from drivemosaic.scoring.scorer import SceneScorer, score_scene

RANDOM = np.random.default_rng(0)
PLANS = np.array(
    [
        straight_plan(speed, acceleration=change, shift=shift)
        for speed, change, shift in RANDOM.uniform((2, -3, -7), (14, 2, 7), (2500, 3))
    ],
    np.float32,
)


@pytest.fixture
def scorer(scene):
    return SceneScorer(scene(things=[Thing(20, -4), Thing(25, vx=6), Thing(60, 4, vx=-8)], red=[2001]))


def test_a_plans_scores_do_not_depend_on_its_batch_or_the_threads(scorer):
    together = scorer.score(PLANS, threads=3)
    assert len(np.unique(together["score"])) > 50
    np.testing.assert_equal(scorer.score(PLANS[::-1], threads=1)["score"][::-1], together["score"])
    for index in range(0, len(PLANS), 97):
        np.testing.assert_equal(
            scorer.score(PLANS[index, None]), {k: v[index, None] for k, v in together.items()}
        )


def test_threads_may_share_a_scorer(scorer):
    with ThreadPoolExecutor(4) as pool:
        for scores in pool.map(scorer.score, [PLANS] * 4):
            np.testing.assert_equal(scores, scorer.score(PLANS))


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_worker_scores_a_pickled_scene_after_its_parent_has_used_threads(scorer):
    expected = scorer.score(PLANS, threads=2)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        found = pool.apply_async(score_scene, (scorer.scene, PLANS), {"threads": 2}).get(60)
    np.testing.assert_equal(found, expected)


@pytest.mark.parametrize("value", [np.nan, np.inf, 331_000.0])
def test_a_bad_plan_is_invalid_and_spoils_no_other(scorer, value):
    plans = PLANS[:3].copy()
    plans[1, 4, 0] = value
    scores = scorer.score(plans)
    assert scores.pop("valid").tolist() == [True, False, True]
    assert all(np.isnan(values[1]) for values in scores.values())
    np.testing.assert_equal(scores["score"][[0, 2]], scorer.score(PLANS[[0, 2]])["score"])


def test_wild_plans_get_scores_in_range(scorer):
    scores = scorer.score(np.random.default_rng(1).uniform(-1000, 1000, (200, 40, 3)))
    assert all(((values >= 0) & (values <= 1)).all() for values in scores.values())


def test_whole_turns_in_headings_change_nothing(scorer):
    turned = PLANS[:50].astype(float)
    turned[:, ::2, 2] += 2 * np.pi
    np.testing.assert_allclose(scorer.score(turned)["score"], scorer.score(PLANS[:50])["score"], atol=1e-9)


@pytest.mark.parametrize(
    "plans", [PLANS[0], PLANS[..., :2], PLANS[:, :0], [PLANS[0], PLANS[1, :4]], [[["a"] * 3]]]
)
def test_a_wrong_shape_is_refused(scorer, plans):
    with pytest.raises(InputError, match=r"shape \(plans, poses, 3\)"):
        scorer.score(plans)


def test_a_token_in_place_of_a_scene_is_refused():
    with pytest.raises(InputError, match="The scene is a str"):
        score_scene(token_of(3), PLANS)


def test_no_plans_give_no_scores(scorer):
    assert scorer.score(PLANS[:0])["score"].shape == (0,)


def test_iterating_drives_gives_every_frame_with_enough_around_it(root):
    write_log(root, log_frames(14))
    scenes = list(pickle.loads(pickle.dumps(OpenScene(root))))
    assert [scene.token for scene in scenes] == [token_of(3), token_of(4), token_of(5)]
    np.testing.assert_allclose(scenes[0].human_plan, straight_plan())
