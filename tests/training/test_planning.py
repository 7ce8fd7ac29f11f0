"""Scoring a planner, the two commands, and that training learns to drive."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from openscene_roots import Thing, log_frames, straight_plan, straight_road, token_of, write_log

from drivemosaic.common.errors import InputError
from drivemosaic.drives.clips import clips as list_clips
from drivemosaic.drives.openscene.dataset import OpenScene
from drivemosaic.scoring.score_table import score
from drivemosaic.tables.epdms import SUB_SCORES
from drivemosaic.tables.io import read_table
from drivemosaic.training.evaluate import explain, score_planner
from drivemosaic.training.train import train


def test_a_planner_scores_as_its_plans_do(quick, root, tmp_path):
    plan = straight_plan(9, poses=40).astype(np.float32)
    np.save(tmp_path / "one.npy", plan[None])
    scores = score_planner(root, quick("planner", vocabulary=tmp_path / "one.npy").folder)
    assert list(scores) == [
        "token",
        "clip_id",
        "valid",
        *SUB_SCORES,
        "score",
        "reason",
        "entropy",
        "features",
    ]
    assert scores["token"].tolist() == [token_of(frame, log) for log in "abc" for frame in range(3, 16)]
    direct = score(root, scores[["token"]].assign(poses=[plan] * len(scores)))
    pd.testing.assert_frame_equal(scores[list(direct)], direct)
    assert scores["score"].nunique() > 1 and scores["two_frame_extended_comfort"].count() == 36


def test_tokens_name_single_scenes(quick, root):
    planner, drives = quick("planner").folder, OpenScene(root)
    tokens = pd.Series([token_of(4, "a"), token_of(5, "a"), token_of(9, "c")], name="token")
    scores = score_planner(drives, planner, tokens[::-1])
    assert scores["token"].tolist() == tokens.tolist()
    assert scores["clip_id"].tolist() == ["a-0000", "a-0000", "c-0000"]
    whole = score_planner(root, planner).set_index("token")
    assert scores["ego_progress"].tolist() == whole["ego_progress"][tokens].tolist()
    with pytest.raises(InputError, match=r"lack 1 token .* 'absent'"):
        score_planner(drives, planner, pd.Series(["absent"], name="token"))


def test_what_is_not_a_planner_is_refused(root, clips):
    with pytest.raises(InputError, match=r"DataFrame names no planner\. Give a folder that `train` wrote"):
        score_planner(root, clips)


def test_scenes_that_cannot_be_planned_for_say_why(quick, root):
    planner = quick("planner", inputs="image,lanes").folder
    frames = log_frames(24, log_name="a")
    frames[4]["roadblock_ids"] = []
    frames[5]["cams"] = {}
    write_log(root, frames, "trainval")
    next(root.rglob(f"{token_of(6, 'a')}.jpg")).write_text("not a picture")
    scores = score_planner(root, planner)
    failed = scores[~scores["valid"]]
    assert failed["token"].tolist() == [token_of(frame, "a") for frame in (4, 5, 6)]
    for reason, cause in zip(
        failed["reason"], ("route is empty", "CAM_F0", "Cannot read the image"), strict=True
    ):
        assert cause in reason
    assert (scores["score"].notna() == scores["valid"]).all()


def test_the_commands_train_and_score(run, root, clips, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    splits = clips.assign(split=clips["drive_id"].map({"a": "base", "b": "pool", "c": "test"}))
    splits[["clip_id", "split"]].to_csv("splits.csv")
    splits[splits["split"] == "pool"].to_parquet("selection.parquet")
    clips[["clip_id"]][:0].to_csv("nothing.csv", index=False)
    tables = ["--clips", "splits.csv", "--clips", "selection.parquet", "--clips", "nothing.csv"]
    printed = run("train", root, *tables, "-o", "planner", "--steps", 2, "--vocabulary", 8)
    assert printed.stdout == "planner: 2 steps on 26 scenes of 2 clips\n"
    call = ["--planner", "planner", "--clips", "splits.csv", "--split", "test", "-o", "scores.csv", "--json"]
    assert run("score", root, *call).json["valid"] == 13
    scores = read_table("scores.csv", "scores")
    assert set(scores["clip_id"]) == {"c-0000"} and np.stack(scores["features"]).shape == (13, 48)


@pytest.mark.parametrize(
    ("call", "cause", "fix"),
    [
        ("train --preset huge", "no preset 'huge'", "small, paper"),
        ("train --inputs lidar", "no input 'lidar'", "boxes, lanes"),
        ("train --preset paper --recipe small", "is for --preset small", "navtrain"),
        ("train --preset paper", "no image from CAM_L0 or CAM_R0.", "--inputs boxes,lanes"),
        ("train --steps 0", "--steps is 0", "above 0"),
        ("train --steps 1 --epochs 1", "Both", "Give one"),
        ("train --vocabulary flat.npy", "shape (4, 120)", "(K, 40, 3)"),
        ("train --vocabulary clips.csv", "Cannot read the vocabulary", ".npy"),
        ("train --backbone-weights flat.npy", "has a backbone", "--preset paper"),
        ("train --base drives", "no finished planner", "Run `train`"),
        ("train --base planner", "would replace its base", "another output"),
        ("train --base planner --inputs image", "Fine-tuning keeps", "without --base"),
        ("train --split training", "no split 'training'", "base, pool"),
        ("train --clips unknown.csv", "'elsewhere'", "made from these drives"),
        ("score", "what to score", "--planner"),
        ("score --plans clips.csv --clips clips.csv", "--clips needs --planner", "Leave it out"),
        ("score --planner human --split test", "rows of --clips", "--data-split"),
        ("score --planner .", "no finished planner", "inside it: 'planner'"),
        ("train --scene-filter navtest", "no scene filter navtest", "NAVSIM_DEVKIT_ROOT"),
        ("score --planner planner --clips ends.csv", "No frame of the clips is a scene", "more clips"),
    ],
)
def test_a_mistake_is_named_and_the_planner_kept(run, quick, clips, tmp_path, monkeypatch, call, cause, fix):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("NAVSIM_DEVKIT_ROOT", raising=False)
    clips[["clip_id"]][:1].to_csv("clips.csv")
    clips[["clip_id"]][1:2].to_csv("ends.csv")
    pd.DataFrame({"clip_id": ["elsewhere"]}).to_csv("unknown.csv")
    np.save("flat.npy", np.zeros((4, 120)))
    planner = quick("planner", clips[:1], steps=1, imitation_only=True)
    command, *options = call.split()
    rest = ["--clips", "clips.csv", "-o", "planner"] if command == "train" else ["-o", "scores.csv"]
    message = run(command, "drives", *options, *rest, code=2).stderr.splitlines()[-1]
    assert cause in message and fix in message and planner.weights.exists()


def test_a_trained_planner_is_explained_as_it_is_scored(quick, root, run):
    planner = quick("planner").folder
    scores = score_planner(root, planner)
    assert scores["score"].nunique() > 1
    for _, row in scores[::6].iterrows():
        expected = row[[*SUB_SCORES, "score"]].to_dict()
        assert explain(root, row, planner=planner).scores == pytest.approx(expected, nan_ok=True)
    printed = run("explain", root, "--token", row["token"], "--planner", planner).stdout
    assert f"scores {row['score']:.4f}" in printed


def test_a_function_is_explained_as_a_planner(root):
    token = score_planner(root, "human")["token"][3]
    own = explain(root, token, planner=lambda scene: scene.human_plan.tolist())
    assert own.scores == explain(root, token, planner="human").scores


def test_training_on_held_out_clips_is_warned_of_then_and_when_they_are_scored(quick, root, clips, caplog):
    splits = clips.assign(split=clips["log_name"].map({"a": "base", "b": "pool", "c": "test"}))
    base = quick("base", splits).folder
    score_planner(root, base, splits, split="test")
    score_planner(root, base, splits, split="all")
    assert not [record for record in caplog.records if record.levelname == "WARNING"]
    leaky = quick("leaky", splits, split="all").folder
    assert "trains on the test clips" in caplog.text
    score_planner(root, leaky, splits, split="test")
    assert "was trained on 1 clip of the test set" in caplog.text


def test_a_fine_tuning_says_when_it_lacks_the_base_set(quick, clips, caplog):
    caplog.set_level("INFO", "drivemosaic")
    base = quick("base", clips[:2]).folder
    quick("both", clips, base=base)
    assert "sees none" not in caplog.text
    quick("added", clips[2:], base=base)
    assert "sees none" in caplog.text


def write_approaches(root, gaps):
    """For each gap, a scene that brakes for a car parked in the lane, and one that passes it in the next."""
    straight_road().write(root)
    for gap, side in product(gaps, (0, -4)):
        future = straight_plan(10, acceleration=0 if side else -50 / (gap - 9))[:, 0]
        log = {"log_name": f"{gap}{side}", "speed": 0, "things": [Thing(gap, side)]}
        frames = [log_frames(12, x=x, **log)[index] for index, x in enumerate([-15, -10, -5, 0, *future])]
        write_log(root, [frame | {"ego_dynamic_state": [10, 0, 0, 0]} for frame in frames], "trainval")
    return root


@pytest.mark.parametrize("imitation_only", [False, True])
def test_only_a_planner_that_sees_learns_when_to_brake(tmp_path, imitation_only):
    seen = write_approaches(tmp_path / "seen", range(26, 42, 2))
    new = write_approaches(tmp_path / "new", (29, 33, 37))

    def scores(inputs):
        options = {"steps": 120, "batch_size": 16, "vocabulary": 64, "imitation_only": imitation_only}
        return score_planner(new, train(seen, list_clips(seen), tmp_path / inputs, inputs=inputs, **options))

    seeing, blind = scores("boxes,lanes"), scores("none")
    passing = seeing[seeing["clip_id"].str.contains("-4-")]
    assert seeing["no_at_fault_collisions"].min() == 1 and passing["ego_progress"].min() > 0.9
    assert seeing["score"].mean() > blind["score"].mean() + 0.03
