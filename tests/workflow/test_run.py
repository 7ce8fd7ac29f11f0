"""The whole loop on a small sandbox, with a real planner that trains for a few steps."""

import json
import math
import pickle
import shutil
from dataclasses import replace
from pathlib import Path
from zlib import crc32

import numpy as np
import pandas as pd
import pytest
import yaml
from made_up import clock_video, contents

import drivemosaic as dm
from drivemosaic.captioning.backends.registry import BACKENDS
from drivemosaic.common import keys
from drivemosaic.selection.methods.method import METHODS
from drivemosaic.selection.pilots import folder as pilot_folder
from drivemosaic.training import evaluator, loop
from drivemosaic.training.data import records
from drivemosaic.training.planner import Planner
from drivemosaic.training.presets import RECIPES
from drivemosaic.workflow.run import stages, steps
from drivemosaic.workflow.run.config import RunConfig, read_config
from drivemosaic.workflow.run.data import DataSteps
from drivemosaic.workflow.run.steps import compare_on_test
from drivemosaic.workflow.trainers import base, hydra

CONFIG = {
    "cluster": {"k": 2},
    "train": {"steps": 8, "vocabulary": 16},
    "finetune": {"steps": 2},
    "pilot": {"sizes": [1, 2]},
}


class ByChecksum(dm.Captioner):
    """Captions at once, so that these tests spend their time on the loop."""

    def caption(self, frames, prompt):
        return "An odd street." if crc32(frames.pixels.tobytes()) % 2 else "An even highway."


@pytest.fixture(scope="module", autouse=True)
def quick_captions():
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(BACKENDS, "transformers", ByChecksum)
        yield


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = tmp_path_factory.mktemp("loop")
    dm.write_sandbox(folder / "drives", 30)
    return folder, dm.run(folder / "drives", 5, folder / "run", config=CONFIG)


@pytest.fixture
def again(finished, tmp_path, monkeypatch):
    """Work in a copy of the finished run, and list the trainings that follow."""
    monkeypatch.chdir(shutil.copytree(finished[0], tmp_path / "copy"))
    trained = []

    # Every training ends by writing its planner, whichever way the workflow reached it.
    def write(planner, *arguments, real=Planner.write):
        trained.append("trial" if planner.folder.name.startswith("trial-") else planner.folder.name)
        return real(planner, *arguments)

    monkeypatch.setattr(Planner, "write", write)
    return trained


def test_a_run_fills_its_folder_and_keeps_the_splits_apart(finished):
    folder, result = finished[0] / "run", finished[1]
    for name in ("captions.parquet", "domains/domains.parquet", "planner/planner.json", "report.html"):
        assert (folder / name).is_file()
    splits = dm.read_table(folder / "splits.csv", "splits")
    assert len(splits) == 30 and splits.groupby("drive_id")["split"].nunique().max() == 1

    def splits_in(path):
        return set(dm.read_table(path, "clips")["clip_id"].map(splits.set_index("clip_id")["split"]))

    assert splits_in(folder / "scores.parquet") == {"base", "pool"}
    assert splits_in(folder / "selection.csv") == {"pool"}
    assert [splits_in(path) for path in folder.glob("pilots/*/result.csv")] == [{"validation"}] * 8
    assert [splits_in(path) for path in folder.glob("test/*.parquet")] == [{"test"}] * 3
    assert result.outcome.after == pytest.approx(
        pd.read_parquet(folder / "test/after.parquet")["score"].mean()
    )
    page = (folder / "report.html").read_text()
    assert str(result.outcome) in page and "simulated" in page


def test_the_control_trains_as_long_as_the_planner_on_the_base_set_alone(finished):
    folder = finished[0] / "run"
    control, planner = (
        yaml.safe_load((folder / name / "planner.json").read_text())
        for name in ("control-planner", "planner")
    )
    assert control["steps"] == planner["steps"] == 2
    assert planner["details"]["clips"] == control["details"]["clips"] + 5


def test_a_rerun_trains_nothing_and_a_new_budget_only_the_planner_and_random(finished, again, run):
    Path("config.yaml").write_text(yaml.safe_dump(CONFIG))
    printed = run("run", "drives", "--budget", 5, "-o", "run", "--config", "config.yaml")
    assert again == [] and str(finished[1].outcome) in printed.stdout and "report.html" in printed.stdout
    assert len(dm.run("drives", 7, "run", config=CONFIG).selection.table) == 7
    assert again == ["planner", "random-planner"]


def test_new_drives_join_the_pool_and_its_domains_without_new_pilots(finished, again):
    known = set(finished[1].domains.table["drive_id"])
    conditions = dm.write_sandbox("more", 40)
    for log in Path("more/navsim_logs/trainval").iterdir():
        if not any(log.name.startswith(drive) for drive in known):
            shutil.copy(log, "drives/navsim_logs/trainval")
    shutil.copytree("more/sensor_blobs", "drives/sensor_blobs", dirs_exist_ok=True)
    new = conditions["clip_id"][~conditions["clip_id"].str.startswith(tuple(known))]
    result = dm.run("drives", 5, "run", config=CONFIG)
    assert set(again) <= {"planner", "random-planner"} and result.domains.names == finished[1].domains.names
    assert sum(result.selection.available.values()) == sum(finished[1].selection.available.values()) + len(
        new
    )
    assert len(new) and new.isin(pd.read_parquet("run/scores.parquet")["clip_id"]).all()


def test_other_domains_get_new_pilots_and_the_earlier_ones_are_kept(again):
    before = Path("run/pilots/pilots.csv").read_text()
    result = dm.run("drives", 5, "run", config=CONFIG | {"cluster": {"by": "city"}})
    assert set(result.selection.allocation) <= set(dm.clips("drives")["city"]) and len(again) > 1
    planned = pd.read_csv("run/pilots/pilots.csv")["run"].nunique()
    assert again.count("trial") < planned, "the control does not depend on the domains"
    assert Path("run/earlier/pilot-outdated/pilots/pilots.csv").read_text() == before


def test_a_typo_in_the_config_costs_no_work(finished, again, monkeypatch):
    for typo in ({"finetune": {"recipe": "smal"}}, {"caption": {"backend": "vlm"}}):
        with pytest.raises(dm.InputError, match="There is no"):
            dm.run("drives", 5, "run", config=CONFIG | typo)
    monkeypatch.delattr(ByChecksum, "caption")
    shutil.rmtree("run/cache/trials")
    assert dm.run("drives", 5, "run", config=CONFIG).outcome == finished[1].outcome
    assert again == []


def test_defaults_that_are_written_out_redo_nothing(finished, again, monkeypatch):
    monkeypatch.delattr(ByChecksum, "caption")
    spelled = {
        "caption": {"backend": "transformers", "max_tokens": 256, "frames": 4, "all_frames": False},
        "cluster": {"k": 2, "recipe": "stable", "seed": 0},
        "split": {"base": 0.2, "test": 0.1},
        "train": CONFIG["train"] | {"preset": "small", "batch_size": 32, "seed": 0},
        "finetune": {"steps": 2, "recipe": "small", "learning_rate": 0.004, "mixed_precision": "no"},
        "pilot": {"sizes": [1, 2], "seeds": [0]},
    }
    assert dm.run("drives", 5, "run", config=spelled).outcome == finished[1].outcome
    assert again == [] and not Path("run/earlier").exists()


def test_renamed_domains_and_their_pilots_come_back_with_their_settings(finished, again):
    dm.Domains.load("run/domains").rename(finished[1].domains.names[0], "mine").save("run/domains")
    assert "mine" not in dm.run("drives", 5, "run", config=CONFIG | {"cluster": {"by": "city"}}).domains.names
    shutil.rmtree("run/cache/trials")
    again.clear()
    assert "mine" in dm.run("drives", 5, "run", config=CONFIG).selection.allocation
    assert "trial" not in again


def test_captions_come_back_with_their_settings(tmp_path, monkeypatch):
    for seconds in range(1, 5):
        clock_video(tmp_path / f"videos/{seconds}.mp4", seconds, size=(62, 46), tint=seconds * 30)

    def prompts(**caption):
        config = {"caption": caption, "cluster": {"k": 1}}
        return set(dm.run(tmp_path / "videos", 2, tmp_path / "run", config=config).domains.table["prompt"])

    assert (prompts(prompt="First?"), prompts(prompt="Second?")) == ({"First?"}, {"Second?"})
    monkeypatch.delattr(ByChecksum, "caption")
    assert prompts(prompt="First?", frames=4) == {"First?"}


def test_new_code_redoes_labels_planners_and_scores_but_not_captions_or_pilots(again, tmp_path, monkeypatch):
    code = shutil.copytree(keys._PACKAGE, tmp_path / "code", ignore=shutil.ignore_patterns(".*", "tests"))
    monkeypatch.setattr(keys, "_PACKAGE", code)
    with (code / "training/data/samples.py").open("a") as source:
        source.write("\nRULES = RULES[:]\n")
    monkeypatch.setattr(
        records, "pack_labels", lambda _, scores: np.zeros((2, len(scores["score"])), np.uint8)
    )
    monkeypatch.delattr(ByChecksum, "caption")
    pilots, scores = contents(Path("run/pilots")), pd.read_parquet("run/scores.parquet")["score"]
    keys.code_digest.cache_clear()
    try:
        dm.run("drives", 5, "run", config=CONFIG)
    finally:
        keys.code_digest.cache_clear()
    assert again == ["base-planner", "control-planner", "planner", "random-planner"]
    assert not pd.read_parquet("run/scores.parquet")["score"].equals(scores)
    assert contents(Path("run/pilots")) == pilots


def test_a_released_run_keeps_its_pilots_until_the_base_is_trained_otherwise(again):
    trainer, record = (
        json.loads(Path(name).read_text()) for name in ("run/pilots/trainer.json", "run/run.json")
    )
    del trainer["code"], trainer["base weights"]
    trainer["base planner"] = record["stages"]["train the base"]["planner"] = "as version 0.1.0 named it"
    Path("run/pilots/trainer.json").write_text(json.dumps(trainer))
    Path("run/run.json").write_text(json.dumps(record))
    pilots = contents(Path("run/pilots"))
    for _ in range(2):
        dm.run("drives", 5, "run", config=CONFIG)
        assert contents(Path("run/pilots")) == pilots
    dm.run("drives", 5, "run", config=CONFIG | {"train": {"steps": 4, "vocabulary": 16}})
    assert Path("run/earlier/pilot-outdated/pilots").exists()


def test_other_weights_under_one_name_are_another_base(again):
    options = {"scores": "run/scores.parquet", "splits": "run/splits.csv", "drives": "drives"}
    options |= {"planner": "run/base-planner", "training": {"steps": 2, "cache": "run/cache"}}
    shutil.copy(*Path("run/planner").glob("weights-*"), *Path("run/base-planner").glob("weights-*"))
    with pytest.raises(dm.InputError, match="base weights changed"):
        dm.pilot("run/domains", "run/pilots", **options)
    dm.pilot("run/domains", "pilots", sizes=[1, 2], **options)
    assert again == ["trial"] * 8


def test_a_pilot_whose_loss_is_not_a_number_fails_alone(again, monkeypatch):
    def loss(output, batch):
        return real(output, batch) * (np.nan if len(again) == 2 and next(first, False) else 1)

    real, first = loop.training_loss, iter([True])
    monkeypatch.setattr(loop, "training_loss", loss)
    options = {"splits": "run/splits.csv", "drives": "drives", "planner": "run/base-planner"}
    pilots = dm.pilot("run/domains", "pilots", sizes=[1, 2], training={"steps": 3}, **options)
    (reason,) = pilots.failed.values()
    assert "diverged" in reason and "--" not in reason and pilots.summary()["score"].isna().sum() == 1


def test_a_forgotten_or_mistyped_option_leaves_the_splits_as_they_are(again):
    drives = dm.clips("drives")["drive_id"].unique()
    names = ["test", "validation", "base", *["pool"] * (len(drives) - 4)]
    first = dm.run(
        "drives", 5, "run", config=CONFIG, splits=pd.Series(names, drives[:-1]).rename_axis("drive_id")
    )
    assert Path("run/earlier/split/splits.csv").exists()
    stored = Path("run/splits.csv").read_text()
    again.clear()
    with pytest.raises(dm.InputError, match="does not exist"):
        dm.run("drives", 5, "run", config=CONFIG, splits="splts.csv")
    assert dm.run("drives", 5, "run", config=CONFIG).outcome == first.outcome
    assert Path("run/splits.csv").read_text() == stored and again == []


def test_splits_outlast_a_forgotten_config_and_a_narrower_listing(tmp_path):
    clips = pd.DataFrame({"clip_id": [f"c{n}" for n in range(60)], "drive_id": [f"d{n}" for n in range(60)]})

    def splits(table, settings, data_split=None):
        sections = read_config({"split": settings, "drives": {"data_split": data_split}})
        config = RunConfig(budget=1, method=METHODS["default"], splits=None, **sections)
        found = DataSteps(config, stages.Stages(tmp_path), table, {}, base.Trainer(), None).split(table)
        return found.set_index("clip_id")["split"]

    first = splits(clips, {"test": 0.4, "seed": 5})
    assert splits(clips, {}).equals(first)
    assert splits(clips[:30], {}, "mini").equals(first[:30]) and splits(clips, {}).equals(first)
    assert not splits(clips, {"seed": 6}).equals(first)


def logs_of(split):
    names = dm.read_table("run/splits.csv", "splits").query("split == @split")["log_name"].unique()
    return [Path(f"drives/navsim_logs/trainval/{name}.pkl") for name in names]


def test_changed_logs_are_scored_again(finished, again):
    for path in (logs_of("pool")[0], logs_of("test")[0]):
        frames = pickle.loads(path.read_bytes())
        path.write_bytes(
            pickle.dumps([frame | {"ego_dynamic_state": [30.0, 0.0, 9.0, 0.0]} for frame in frames])
        )
    result = dm.run("drives", 5, "run", config=CONFIG)
    fresh = dm.score_planner("drives", "run/planner", "run/splits.csv", split="test")
    assert result.outcome.after == pytest.approx(fresh["score"].mean())
    assert result.outcome.before != finished[1].outcome.before
    stored = pd.read_parquet("run/scores.parquet").set_index("token")["score"]
    fresh = dm.score_planner("drives", "run/base-planner", "run/splits.csv", split="base,pool")
    fresh = fresh.set_index("token")["score"]
    pd.testing.assert_series_equal(stored.sort_index(), fresh.sort_index())


def test_a_missing_test_drive_is_refused_and_a_lost_output_is_made_again(finished, again):
    log = logs_of("test")[0]
    log.rename("away.pkl")
    with pytest.raises(dm.InputError, match="of the test set"):
        dm.run("drives", 5, "run", config=CONFIG)
    Path("away.pkl").rename(log)
    for lost in ("planner/planner.json", "pilots/pilots.csv", "domains/domains.parquet"):
        Path("run", lost).unlink()
    assert dm.run("drives", 5, "run", config=CONFIG).outcome == finished[1].outcome
    assert Path("run/planner/planner.json").exists() and set(again) <= {"planner"}


def test_the_runs_domains_keep_held_out_clips_out_by_themselves(finished):
    assert dm.select(finished[0] / "run/domains", 1).available == finished[1].selection.available


def test_logs_without_images_are_captioned_from_their_maps(finished, tmp_path):
    shutil.copytree(
        finished[0] / "drives", tmp_path / "drives", ignore=shutil.ignore_patterns("sensor_blobs")
    )
    result = dm.run(tmp_path / "drives", 5, tmp_path / "run", config=CONFIG)
    assert set(result.domains.table["model"]) == {"logs"} and len(result.domains.names) == 2


def test_a_planner_that_has_seen_the_validation_set_is_refused(again):
    dm.train("drives", "run/splits.csv", "leaky", split="all", steps=1, vocabulary=16, imitation_only=True)
    with pytest.raises(dm.InputError, match="trained on the validation clips"):
        dm.pilot("run/domains", "pilots", drives="drives", planner="leaky")


def test_a_run_stopped_at_every_stage_ends_with_the_same_selection(finished, tmp_path, monkeypatch):
    """Each attempt dies just before one more stage or pilot would be marked as done."""
    stopped = set()

    def dying(real, name_of):
        def call(*arguments, **options):
            if (name := name_of(*arguments)) not in stopped:
                stopped.add(name)
                raise KeyboardInterrupt
            return real(*arguments, **options)

        return call

    monkeypatch.setattr(stages.Stages, "finish", dying(stages.Stages.finish, lambda _, stage: stage))
    monkeypatch.setattr(evaluator, "_to_table", dying(evaluator._to_table, lambda rows: rows[0].token))
    monkeypatch.setattr(hydra, "write_table", dying(dm.write_table, lambda _, path: path.suffixes[0]))
    for module in (base, steps, pilot_folder):
        monkeypatch.setattr(module, "write_table", dying(dm.write_table, lambda _, path: path))
    shutil.copytree(finished[0] / "run/cache", tmp_path / "cache", ignore=shutil.ignore_patterns("trials"))
    stages.Stages(tmp_path).begin("select", {})
    result = None
    while result is None:
        try:
            result = dm.run(finished[0] / "drives", 5, tmp_path, config=CONFIG)
        except KeyboardInterrupt:
            continue
    assert len(stopped) > 15
    assert result.selection.table["clip_id"].equals(finished[1].selection.table["clip_id"])
    assert result.outcome == finished[1].outcome


def test_pilot_with_drives_matches_the_run_and_refuses_another_trainer(again, run):
    call = [
        "pilot",
        "run/domains",
        "--scores",
        "run/scores.parquet",
        "--splits",
        "run/splits.csv",
        "-o",
        "pilots",
    ]
    call += ["--drives", "drives", "--planner", "run/base-planner", "--sizes", 1, 2, "--budget", 5]
    run(*call, "--steps", 2)
    assert Path("pilots/pilots.csv").read_text() == Path("run/pilots/pilots.csv").read_text()
    assert "training options changed" in run(*call, "--steps", 3, code=2).stderr
    assert len(again) == 8


def test_compare_trains_every_method_once_and_a_rerun_only_what_is_new(again, run):
    call = ["compare", "drives", "-o", "run", "--planner", "run/base-planner", "--steps", 2, "--seeds", 0]
    call += ["--sizes", 1, 2, "--json"]
    printed = run(*call, "--budgets", 2, 5, "--domains", "run/domains").json
    cells = pd.DataFrame(printed["table"]).set_index(["method", "budget"])
    assert cells.groupby("method").size().to_dict() == dict.fromkeys(METHODS, 2) | {
        "no-domains": 1,
        "no-pilots": 1,
        "no-ranking": 1,
    }
    outcome = json.loads(Path("run/run.json").read_text())["result"]["outcome"]
    assert (printed["base"], cells["score"]["default", 5]) == pytest.approx(
        (outcome["before"], outcome["after"])
    )
    assert printed["whole_pool"] is not None and "Methods compared" in Path("run/report.html").read_text()
    costs = pd.read_csv("run/results.csv").groupby("method")["pilot_steps"].max()
    assert costs[costs > 0].to_dict() == {"default": 16, "no-ranking": 16, "paper": 10}

    again.clear()
    assert run(*call, "--budgets", 2, 5, "--domains", "run/domains").json == printed and again == []
    run(*call, "--budgets", 2, 5, 6, "--methods", "random", "coreset")
    assert len(again) == 2
    stored = run("compare", "--results", "run/results.csv", "-o", "elsewhere", "--json").json
    assert stored == json.loads(Path("run/comparison.json").read_text())["comparison"]


def test_planners_trained_in_processes_score_as_they_do_here(finished, tmp_path):
    folder, options = finished[0] / "run", {"drives": finished[0] / "drives", "training": {"steps": 2}}
    options |= {"scores": folder / "scores.parquet", "splits": folder / "splits.csv", "sizes": [1, 2]}
    options["budget"] = 5
    options["training"]["cache"] = tmp_path / "cache"
    pilots = dm.pilot(folder / "domains", tmp_path, planner=folder / "base-planner", jobs=2, **options)
    assert pilots.table["score"].tolist() == pytest.approx(
        pd.read_csv(folder / "pilots/pilots.csv")["score"].tolist()
    )


def test_users_splits_are_followed_and_exported(again, run):
    drives = dm.clips("drives")["drive_id"].unique()
    own = pd.DataFrame(
        {"drive_id": drives, "split": ["base", "validation", "test", *["pool"] * (len(drives) - 3)]}
    )
    selection = dm.run("drives", 5, "run", config=CONFIG, splits=own).selection.table
    assert not selection["drive_id"].isin(drives[:3]).any()
    run("export", "run/selection.csv", "--format", "navsim", "-o", "navsim")
    base_set = dm.clips("drives").query("drive_id == @drives[0]")
    exported = yaml.safe_load(Path("navsim/train_test_split/scene_filter/selection.yaml").read_text())
    assert set(exported["tokens"]) == set(pd.concat([base_set, selection])["tokens"].explode())


def test_plain_videos_get_domains_and_an_even_selection(tmp_path, caplog):
    for seconds in range(1, 9):
        clock_video(tmp_path / f"videos/{seconds}.mp4", seconds, size=(62, 46), tint=seconds * 30)
    result = dm.run(tmp_path / "videos", 2, tmp_path / "run", config={"cluster": {"k": 2}})
    assert list(result.selection.allocation.values()) == [1, 1] and result.outcome is None
    assert "no planner is trained" in caplog.text
    own = pd.DataFrame({"drive_id": [f"{n}.mp4" for n in range(1, 9)], "split": ["pool"] * 3 + ["test"] * 5})
    for splits in (own, None):
        result = dm.run(tmp_path / "videos", 2, tmp_path / "run", config={"cluster": {"k": 2}}, splits=splits)
        assert sum(result.selection.available.values()) == 3
    for move in (("videos/1.mp4", "1.mp4"), ("1.mp4", "videos/1.mp4")):
        (tmp_path / move[0]).rename(tmp_path / move[1])
        result = dm.run(tmp_path / "videos", 2, tmp_path / "run", config={"cluster": {"k": 2}})
    assert sum(result.selection.available.values()) == 3, "a drive that was away is back in the pool"


def test_plain_videos_get_the_whole_loop_with_a_trainer_of_their_own(tmp_path):
    for seconds in range(1, 10):
        clock_video(tmp_path / f"videos/{seconds}.mp4", seconds, size=(62, 46), tint=seconds * 25)

    def trainer(clips, eval_clips):
        assert all(Path(source).is_file() for source in [*clips["source"], *eval_clips["source"]])
        return (eval_clips["end_s"] + len(clips)) / 100

    config = {"cluster": {"k": 1}, "pilot": {"sizes": [1, 2]}}
    outcome = dm.run(tmp_path / "videos", 2, tmp_path / "run", config=config, trainer=trainer).outcome
    assert outcome.after - outcome.before == pytest.approx(0.02)
    compared = dm.compare(tmp_path / "videos", tmp_path / "run", trainer=trainer, budgets=2, seeds=0)
    assert compared.table["score"].tolist() == pytest.approx([outcome.after] * len(compared.table))


def test_a_dataset_object_is_the_same_drives_as_its_folder(finished, again):
    drives = dm.OpenScene("drives")
    result = dm.run(drives, np.int64(5), "run", config=CONFIG)
    assert (result.outcome, result.simulated, again) == (finished[1].outcome, True, [])
    options = {"planner": "run/base-planner", "training": {"steps": 2}, "methods": "random", "jobs": 2}
    assert dm.compare(drives, "run", budgets=2, seeds=0, **options).base == pytest.approx(
        result.outcome.before
    )


@pytest.mark.parametrize(
    ("config", "budget", "cause"),
    [
        ("[clustering]\nk = 2", 5, "'clustering'.*Use the sections"),
        ("[finetune]\nepochs = 2", 5, "no setting 'epochs'"),
        ("[pilot]\nsizes = 'many'", 5, "wrong type"),
        ("[pilot]\nsizes = 100", 5, "one size"),
        ("[train]\nsteps = 'many'", 5, "wrong type"),
        ("[train", 5, "Cannot read"),
        ("", 31, "above the pool"),
    ],
)
def test_mistakes_are_refused_before_any_captioning(finished, tmp_path, config, budget, cause):
    (tmp_path / "config.toml").write_text(config)
    with pytest.raises(dm.InputError, match=cause):
        dm.run(finished[0] / "drives", budget, tmp_path / "run", config=tmp_path / "config.toml")
    assert not (tmp_path / "run/captions.parquet").exists()


def test_a_folder_of_other_work_is_not_overwritten(tmp_path):
    (tmp_path / "selection.csv").write_text("mine")
    with pytest.raises(dm.InputError, match=r"already holds selection\.csv"):
        dm.demo(tmp_path)


def test_the_interval_is_a_paired_t_interval_over_drives():
    splits = pd.DataFrame({"clip_id": list("abc"), "drive_id": list("xyz")})
    before = pd.DataFrame({"token": range(7), "clip_id": list("aabbccc"), "score": 0.5})
    after = before.assign(score=[0.6, 0.6, 0.7, 0.7, 0.8, 0.8, None])
    results = {"before": before, "after": after, "random": before.assign(score=0.6)}
    outcome = compare_on_test(results, splits, noise=0)
    assert (outcome.before, outcome.after, outcome.scenes) == pytest.approx((0.5, 0.7, 6))
    margin = 2.920 * 0.1 / 3**0.5
    assert (outcome.high - 0.2, outcome.random_high - 0.1) == pytest.approx((margin, margin), rel=1e-3)
    assert compare_on_test(results, splits, noise=0.3).high - 0.2 > 1.645 * 0.3 * 2**0.5


def test_a_run_takes_a_captioner_of_your_own_and_captions_once(tmp_path, monkeypatch, caplog):
    for seconds in range(1, 5):
        clock_video(tmp_path / f"videos/{seconds}.mp4", seconds, tint=seconds * 30)

    def models():
        config = {"caption": {"backend": ByChecksum()}, "cluster": {"k": 1}}
        return set(dm.run(tmp_path / "videos", 2, tmp_path / "run", config=config).domains.table["model"])

    assert models() == {"ByChecksum"}
    monkeypatch.delattr(ByChecksum, "caption")
    with caplog.at_level("INFO", "drivemosaic"):
        assert models() == {"ByChecksum"}
    assert "Changed for" not in caplog.text


def test_a_run_serves_as_its_domains_and_its_planner(finished):
    folder, result = finished
    assert dm.keywords(result).equals(dm.keywords(result.domains))
    scores = dm.score_planner(folder / "drives", result, result.selection)
    assert set(scores["clip_id"]) == set(result.selection.table["clip_id"])


def test_fine_tunings_share_a_length_that_follows_the_data_and_pilots_keep_theirs(again, monkeypatch):
    monkeypatch.setitem(
        RECIPES, "small", replace(RECIPES["small"], epochs=((math.inf, 1),), min_steps=(1, 1))
    )
    lengths, config = [], {name: section for name, section in CONFIG.items() if name != "finetune"}

    def write(planner, *arguments, real=Planner.write):
        lengths.extend([planner.steps] if planner.details["base"] else [])
        return real(planner, *arguments)

    monkeypatch.setattr(Planner, "write", write)
    dm.run("drives", 5, "run", config=config)
    assert len(lengths) >= 11 and set(lengths) == {
        math.ceil(Planner.read("run/planner").details["scenes"] / 32)
    }
    first = lengths[0]
    lengths.clear()
    dm.run("drives", 10, "run", config=config)
    assert len(lengths) == 3 and len(set(lengths)) == 1 and lengths[0] > first, "the pilots are kept"
    lengths.clear()
    options = {"scores": "run/scores.parquet", "splits": "run/splits.csv", "drives": "drives"}
    options |= {"planner": "run/base-planner", "training": {"cache": "run/cache"}}
    dm.pilot("run/domains", "run/pilots", sizes=[1, 2, 4], **options)
    assert set(lengths) == {first}


def test_pilots_of_a_folder_that_records_no_length_go_on_with_300_steps(again, monkeypatch):
    def stop(*arguments, steps, **options):
        raise RuntimeError(f"{steps} steps")

    record = json.loads(Path("run/pilots/trainer.json").read_text())
    del record["default steps"], record["training options"]["steps"]
    Path("run/pilots/trainer.json").write_text(json.dumps(record))
    monkeypatch.setitem(RECIPES, "small", replace(RECIPES["small"], min_steps=(1, 5000)))
    monkeypatch.setattr(hydra, "train", stop)
    options = {"scores": "run/scores.parquet", "splits": "run/splits.csv", "drives": "drives"}
    options |= {"planner": "run/base-planner", "training": {"cache": "run/cache"}}
    assert set(dm.pilot("run/domains", "run/pilots", seeds=[0, 1], **options).failed.values()) == {
        "300 steps"
    }


def test_a_training_is_spread_over_the_gpus_that_its_process_sees(again, monkeypatch):
    """PyTorch finds no such devices here, so the two processes meet on the CPU."""
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0,1")
    monkeypatch.setenv("ACCELERATE_USE_CPU", "1")
    monkeypatch.setattr(hydra, "uses_gpu", lambda architecture: True)
    trainer, reports = hydra.HydraTrainer(dm.OpenScene("drives"), {"cache": "run/cache"}, CONFIG["train"]), []
    trainer.train(
        dm.read_table("run/splits.csv", "splits"), 0, Path("spread"), lambda *counts: reports.append(counts)
    )
    losses = [Planner.read(folder).details["last_loss"] for folder in ("spread", "run/base-planner")]
    assert (
        again == [] and losses[0] == pytest.approx(losses[1], rel=1e-3) and reports[-1][0] == reports[-1][1]
    )
