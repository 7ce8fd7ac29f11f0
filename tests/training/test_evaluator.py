"""Stored sub-scores, and scenes that are shared out between processes."""

import numpy as np
import pandas as pd
from openscene_roots import Thing, log_frames, straight_plan, write_log

from drivemosaic.drives.dataset import open_dataset
from drivemosaic.training import evaluator as evaluator_module
from drivemosaic.training.data import sub_scores
from drivemosaic.training.data.cache import Cache
from drivemosaic.training.data.clips import ClipFinder
from drivemosaic.training.evaluate import score_planner
from drivemosaic.training.evaluator import Evaluator, PlanningConfig


def evaluator_and_clips(root, planner, cache):
    dataset = open_dataset(root)
    clips = ClipFinder(dataset).find(None, None, (), for_training=False)
    return Evaluator(dataset, planner, Cache(cache), PlanningConfig()), clips


def test_a_look_up_equals_scoring_afresh_whatever_is_chosen(quick, root, tmp_path, monkeypatch):
    plans = [straight_plan(speed, shift=shift, poses=40) for speed in (0, 6, 6.2, 14) for shift in (0, -3, 9)]
    np.save(tmp_path / "plans.npy", plans)
    planner = quick("planner", vocabulary=tmp_path / "plans.npy", steps=1)
    # Uneven times, around the gaps at which frames stop adjoining or overlap by a step more.
    frames = log_frames(40, log_name="d", speed=6, things=[Thing(20, y=-4), Thing(70)], red=[2000])
    gaps = np.resize([500_000, 499_871, 550_000, 550_001, 450_000, 449_999, 500_200], len(frames))
    for frame, time in zip(frames, frames[0]["timestamp"] + gaps.cumsum(), strict=True):
        frame["timestamp"] = int(time)
        frame["ego_dynamic_state"] = [6.0, 0.1, 0.7 * np.sin(time), 0.7 * np.cos(time)]
    frames[9]["roadblock_ids"] = []
    write_log(root, frames, "trainval")

    def plan(self, samples):
        chosen = np.array([sample.row * 5 % 12 if sample.row % 8 < 4 else 3 for sample in samples])
        yield chosen, np.zeros(len(chosen)), np.zeros((len(chosen), 1))

    monkeypatch.setattr(Evaluator, "_plan", plan)
    evaluator, clips = evaluator_and_clips(root, planner, tmp_path / "scores")
    stored = evaluator.score(clips)
    pd.testing.assert_frame_equal(stored, evaluator.score_afresh(clips), check_exact=True)
    comfort = stored["two_frame_extended_comfort"]
    assert set(comfort.dropna()) == {0, 1} and comfort.isna().sum() > 5 and not stored["valid"].all()
    assert stored["no_at_fault_collisions"].nunique() > 1 and stored["drivable_area_compliance"].nunique() > 1


def test_planners_with_one_vocabulary_share_sub_scores_and_labels(quick, root, tmp_path, monkeypatch):
    first, second = quick("first"), quick("second", seed=1)
    evaluator, clips = evaluator_and_clips(root, first, tmp_path / "shared")
    evaluator.score(clips)
    expected = score_planner(root, second.folder)
    monkeypatch.setattr(type(open_dataset(root)), "read_log", None)
    scores = evaluator_and_clips(root, second, tmp_path / "shared")[0].score(clips)
    pd.testing.assert_frame_equal(scores.drop(columns="features"), expected.drop(columns="features"))
    assert quick("tuned", base=second.folder, cache=tmp_path / "shared").steps == 4


def test_a_very_large_vocabulary_is_not_stored(quick, root, tmp_path, monkeypatch):
    evaluator, clips = evaluator_and_clips(root, quick("planner"), tmp_path / "scores")
    monkeypatch.setattr(sub_scores, "MAX_VOCABULARY", 10)
    scores = evaluator.score_samples(evaluator.prepare(clips, lambda: None))
    assert scores["score"].tolist() == evaluator.score_afresh(clips)["score"].tolist()
    assert not (tmp_path / "scores/sub-scores").exists()


def test_scenes_are_shared_out_between_gpus(quick, root, monkeypatch):
    """PyTorch finds no such devices here, so each process plans on the CPU."""
    planner = quick("planner").folder
    alone, environments = score_planner(root, planner), []

    def record(function, calls, others, real=evaluator_module.map_in_processes, **options):
        environments.extend(each["CUDA_VISIBLE_DEVICES"] for each in others)
        return real(function, calls, others, **options)

    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "5,7")
    monkeypatch.setattr(evaluator_module, "uses_gpu", lambda architecture: True)
    monkeypatch.setattr(evaluator_module, "map_in_processes", record)
    pd.testing.assert_frame_equal(score_planner(root, planner), alone)
    assert environments == ["5", "7"]


def test_planning_inherits_its_precision_and_micro_batch(quick, root, monkeypatch):
    planner, sizes = quick("planner", mixed_precision="bf16", scenes_at_once=4).folder, set()

    def read_batch(samples, architecture, real=evaluator_module.read_batch):
        sizes.add(len(samples))
        return real(samples, architecture)

    monkeypatch.setattr(evaluator_module, "read_batch", read_batch)

    def features(**options):
        return np.stack(score_planner(root, planner, **options)["features"])

    inherited = features()
    assert max(sizes) == 4 and np.array_equal(inherited, features(mixed_precision="bf16"))
    assert 1e-4 < abs(features(mixed_precision="no", scenes_at_once=9) - inherited).max() < 0.1
    assert max(sizes) == 9
