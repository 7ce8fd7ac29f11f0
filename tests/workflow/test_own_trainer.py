"""A team's own trainer drives `pilot`, `run` and `compare`: as a class, a function and a command."""

import json
import shlex
import shutil
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from made_up import captions, domains

import drivemosaic as dm
from drivemosaic.common import keys
from drivemosaic.common.errors import TrainingError
from drivemosaic.selection.methods.method import METHODS, Method
from drivemosaic.workflow.trainers.base import Trainer

CONFIG = {"pilot": {"sizes": [4, 10]}}
DESIGN = {"budgets": [6, 12], "seeds": [0, 1], "methods": ["default", "balanced"]}


class NightPlanner(Trainer):
    """Learns only from night clips, and finds a clip the harder the higher its number."""

    def __init__(self):
        self.trained_on = []

    def train(self, clips, seed, output):
        self.trained_on.append(set(clips["clip_id"]))
        (output / "skill").write_text(str(0.01 * (clips["domain"] == "night").sum() + 0.001 * seed))

    def fine_tune(self, base, clips, seed, output):
        assert (base / "skill").exists()
        self.train(clips, seed, output)

    def evaluate(self, planner, clips):
        number = clips["clip_id"].str[-3:].astype(int)
        return float((planner / "skill").read_text()) * (1 + number % 7 / 50) + 0.3 - number / 1000


SCRIPT = """
import csv, pathlib, sys
clips, base, judged = ([row["clip_id"] for row in csv.DictReader(open(name))] for name in sys.argv[1:4])
out, mode = pathlib.Path(sys.argv[4]), pathlib.Path("mode").read_text()
print(*clips, *base, file=open("trained.txt", "a"))
skill = 0.01 * sum(clip.startswith("night") for clip in clips + base)
rows = [f"{clip},{skill * (1 + int(clip[-3:]) % 7 / 50) + 0.3 - int(clip[-3:]) / 1000}" for clip in judged]
out.with_name("later" if mode == "submit" else out.name).write_text("\\n".join(["clip_id,score", *rows]))
sys.exit(mode == "crash" and len(clips) == 12)
"""
COMMAND = f"{shlex.quote(sys.executable)} -S train.py {{clips}} {{base_clips}} {{eval_clips}} {{out}}"


@pytest.fixture(autouse=True)
def clips(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("train.py").write_text(SCRIPT)
    Path("mode").write_text("fine")
    table = domains(night=150, day=150)[0]
    table.to_csv("clips.csv", index=False)
    return table


def count_nights(clips, seed):
    return 0.5 + 0.01 * clips["clip_id"].str.startswith("night").sum() + 0.001 * seed


def in_splits(folder, *names):
    return set(pd.read_csv(f"{folder}/splits.csv").query("split in @names")["clip_id"])


def night_scores():
    scores = pd.read_parquet("run/scores.parquet")
    assert set(scores["clip_id"]) <= in_splits("run", "base", "pool")
    scores = scores.set_index("clip_id").loc[sorted(in_splits("run", "pool"))].reset_index()
    return sorted(scores["score"][scores["clip_id"].str.startswith("night")])


def script_calls():
    return [set(line.split()) for line in Path("trained.txt").read_text().splitlines()]


def test_a_trainer_from_outside_drives_pilot_run_and_compare(clips):
    planner = NightPlanner()

    def everything():
        result = dm.run(clips, 12, "run", config=CONFIG, trainer=planner)
        pilots = dm.pilot(clips, "pilots", splits="run/splits.csv", sizes=[4, 10], trainer=planner, jobs=2)
        return result, pilots, dm.compare(clips, "run", trainer=planner, domains=["domain"], **DESIGN)

    result, pilots, comparison = everything()
    assert result.selection.allocation["night"] == 12
    outcome = result.outcome
    assert 0.1 < outcome.low < outcome.after - outcome.before < outcome.high < 0.16
    assert 0 < outcome.random_low < outcome.after - outcome.random < outcome.random_high
    assert "Test score before" in Path("run/report.html").read_text()
    scores = pilots.summary().set_index("run")["score"]
    assert scores["night-10-seed0"] > scores["night-4-seed0"] > scores["day-10-seed0"] == scores["base-seed0"]
    cell = comparison.table.set_index(["method", "budget"]).loc["default", 12]
    assert 0 < cell["over_random"] < cell["high"] and cell["brmr"] < 1
    assert all(in_splits("run", "base") <= trained for trained in planner.trained_on)
    assert not in_splits("run", "validation", "test").intersection(set().union(*planner.trained_on))

    planner.trained_on.clear()
    again = everything()
    assert not planner.trained_on and again[0].outcome == result.outcome
    assert again[2].to_dict() == comparison.to_dict()


def test_a_command_drives_pilot_run_and_compare(run):
    Path("run.json").write_text(json.dumps(CONFIG))
    calls = [
        ["run", "clips.csv", "--budget", 12, "-o", "run", "--config", "run.json", "--jobs", 2],
        ["pilot", "run/domains", "--sizes", 4, 10, "-o", "pilots"],
        ["compare", "run/domains", "-o", "compared", "--budgets", 6, "--seeds", 0, "--json"],
    ]
    printed = [run(*call, "--command", COMMAND) for call in calls]
    assert set(pd.read_csv("run/selection.csv")["domain"]) == {"night"}
    assert "90% interval +0.1" in printed[0].stdout and "pending" not in printed[1].stdout
    cells = {cell["method"]: cell for cell in printed[2].json["table"]}
    assert cells["default"]["low"] > 0 and "Left out the method uncertainty" in printed[2].stderr
    assert not in_splits("run", "validation", "test").intersection(set().union(*script_calls()))
    trained = len(script_calls())
    assert [run(*call, "--command", COMMAND).stdout for call in calls] == [each.stdout for each in printed]
    assert len(script_calls()) == trained


def test_one_number_is_enough_for_a_selection_and_a_comparison(caplog):
    table = captions(["night", "rain"], 40).drop(columns="city")
    result = dm.run(table, 12, "run", config=CONFIG | {"cluster": {"k": 2}}, trainer=count_nights)
    assert set(result.selection.table["topic"]) == {"night"} and len(in_splits("run", "pool")) == 80
    assert str(result.outcome).startswith(
        "Your trainer's score before 0.500, after 0.620 (+0.120, 90% interval"
    )
    comparison = dm.compare(table, "compared", trainer=count_nights, budgets=np.int64(8), seeds=np.arange(2))
    assert comparison.base == pytest.approx(0.5005) and "judged on the same data" in caplog.text
    assert {"default", "coreset", "random"} < set(comparison.table["method"])


def test_a_loss_in_a_column_of_its_own_is_minimised(clips):
    def losses(clips, eval_clips):
        loss = eval_clips["clip_id"].str[-3:].astype(int) / 1000 + 1 - count_nights(clips, 0)
        return eval_clips[["clip_id"]].assign(ade=loss)[1:]

    options = {"trainer": losses, "score_column": "ade", "lower_is_better": True}
    config = CONFIG | {"select": {"ranking": "hardest"}}
    result = dm.run(clips, 12, "run", config=config, **options)
    assert pd.read_csv("run/pilots/night-4-seed0/clips.csv")["clip_id"].str.match("night-1[34]").all()
    assert result.selection.table["clip_id"].str.match("night-1[234]").all()
    assert result.outcome.after == pytest.approx(result.outcome.before - 0.12)
    assert "ade, where lower is better," in str(result.outcome) and result.outcome.unit == "clips"
    trials = set(Path("run/trials").iterdir())
    dm.run(clips, 12, "run", config=config, **options)
    assert set(Path("run/trials").iterdir()) == trials and not Path("run/earlier").exists()
    assert dm.compare(clips, "compared", **options, **DESIGN).table.iloc[1]["over_random"] > 0


def test_results_outlast_new_code_a_moved_folder_and_other_pilot_sizes(clips, monkeypatch):
    planner = NightPlanner()
    dm.run(clips, 12, "run", config=CONFIG, trainer=planner)
    planner.trained_on.clear()
    shutil.move("run", "moved")
    shutil.rmtree("moved/pilots")
    monkeypatch.setattr(
        keys, "bytes_digest", lambda data, real=keys.bytes_digest: real(data.replace(b"import", b""))
    )
    keys.code_digest.cache_clear()
    try:
        dm.run(clips, 12, "moved", config=CONFIG, trainer=planner)
        assert not planner.trained_on
        dm.run(clips, 12, "moved", config={"pilot": {"sizes": [4, 7, 10]}}, trainer=planner)
    finally:
        keys.code_digest.cache_clear()
    assert [len(trained - in_splits("moved", "base")) for trained in planner.trained_on] == [7, 7]


@pytest.mark.parametrize(
    ("result", "reason"),
    [
        (lambda clips: 1 / 0, "ZeroDivisionError"),
        (lambda clips: float("nan"), "returned nan"),
        (lambda clips: None, "returned None"),
        (lambda clips: clips[["clip_id"]].assign(score=1.0), "not among the eval_clips"),
    ],
)
def test_a_failed_function_is_reported_and_retried_alone(clips, result, reason):
    sizes = []

    def trainer(clips, eval_clips):
        sizes.append(len(clips))
        return result(clips) if len(sizes) == 7 else count_nights(clips, 0)

    with pytest.raises(TrainingError, match=reason):
        dm.run(clips, 12, "run", config=CONFIG, trainer=trainer)
    assert pd.read_csv("run/pilots/pilots.csv")["score"].isna().sum() == 1
    assert not Path("run/selection.csv").exists()
    sizes += [None]
    assert dm.run(clips, 12, "run", config=CONFIG, trainer=trainer).outcome.after == pytest.approx(0.62)
    assert sizes[sizes.index(None) + 1 :] == [sizes[6], 0, 12, 12], "the failed pilot, then the test's three"


@pytest.mark.parametrize(
    ("select", "cause"),
    [
        ({"floors": {"nihgt": 2}}, "floor or cap for 'nihgt'"),
        ({"caps": 2}, "caps"),
        ({"method": "coreset", "floors": {"night": 2}}, "takes no floors"),
        ({"method": "balanced", "weights": {"lane_keeping": 1}}, "method that uses pilots"),
    ],
)
def test_a_selection_that_cannot_be_made_is_refused_before_any_training(clips, select, cause):
    planner = NightPlanner()
    with pytest.raises(dm.InputError, match=cause):
        dm.run(clips, 12, "run", config={"select": select}, trainer=planner)
    assert planner.trained_on == []


def test_splits_are_drawn_without_a_trainer_if_asked_for_and_serve_one_later(clips):
    config = CONFIG | {"split": {"test": 0.3}}
    picked = dm.run(clips, 60, "run", config=config).selection.table["clip_id"]
    assert len(test := in_splits("run", "test")) > 50 and set(picked) <= in_splits("run", "pool")
    assert dm.run(clips, 12, "run", config=config, trainer=NightPlanner()).outcome.scenes == len(test)
    assert in_splits("run", "test") == test


@pytest.mark.parametrize(
    ("script", "ending"),
    [
        (
            "print('epoch 1' * 99, flush=True); import lacking",
            "exited with 1.*ends: ModuleNotFoundError.*'lacking'",
        ),
        ("import os; os.kill(os.getpid(), 9)", r"ended by signal 9. See \S+trainer.log\.$"),
    ],
    ids=["error", "signal"],
)
def test_a_failed_command_says_why(clips, script, ending):
    Path("train.py").write_text(script)
    with pytest.raises(TrainingError, match=ending):
        dm.run(clips, 12, "run", command=COMMAND)


def test_a_command_that_lacks_its_clips_or_its_result_is_told_so(run):
    call = ["run", "clips.csv", "--budget", 12, "-o", "run", "--command", "true {seed}"]
    messages = run(*call, code=3).stderr
    assert "has no {clips}" in messages and messages.count("result.csv") == 1
    with pytest.raises(dm.InputError, match="as `command=`"):
        dm.run("clips.csv", 12, "run", trainer=COMMAND)


def test_what_a_failed_command_wrote_is_no_score(run):
    call = ["compare", "clips.csv", "-o", "out", "--methods", "random", "--budgets", 6, 12, "--seeds", 0]
    Path("mode").write_text("crash")
    assert "exited with 1" in run(*call, "--command", COMMAND, code=1).stderr
    assert not Path("out/results.csv").exists()
    Path("mode").write_text("fine")
    trained = len(script_calls())
    run(*call, "--command", COMMAND)
    assert len(script_calls()) == trained + 1


def test_a_schedulers_jobs_stay_pending_until_their_results_arrive(clips, run):
    def finish_jobs():
        for result in Path("out/trials").glob("*/later"):
            result.rename(result.with_name("result.csv"))

    Path("mode").write_text("submit")
    call = ["compare", "clips.csv", "-o", "out", "--methods", "default", "--budgets", 6, "--seeds", 0, 1]
    for flags, submitted in (([], 2), ([], 2), (["--resubmit"], 4)):
        assert "pending" in run(*call, "--command", COMMAND, *flags, code=3).stderr
        assert len(script_calls()) == submitted
    for _ in ("controls", "pilots", "selections"):
        finish_jobs()
        with pytest.raises(dm.PendingError):
            dm.compare(clips, "out", command=COMMAND, methods="default", budgets=6, seeds=[0, 1])
    finish_jobs()
    assert "default" in run(*call, "--command", COMMAND).stdout
    assert len(script_calls()) == 2 + len(list(Path("out/trials").glob("*/result.csv")))


def test_an_unusable_result_that_arrives_late_is_reported_and_retried(clips):
    Path("mode").write_text("submit")
    with pytest.raises(dm.PendingError):
        dm.run(clips, 12, "run", config=CONFIG, command=COMMAND)
    next(Path("run/trials").glob("base-*")).joinpath("result.csv").write_text("nan")
    Path("mode").write_text("fine")
    with pytest.raises(TrainingError, match="no finite score"):
        dm.run(clips, 12, "run", config=CONFIG, command=COMMAND)
    assert dm.run(clips, 12, "run", config=CONFIG, command=COMMAND).outcome.low > 0


def test_features_and_entropy_bring_every_method_and_tokens_name_their_clips(clips):
    def planner(clips, eval_clips):
        scenes = eval_clips.explode("tokens")
        values = np.random.default_rng(0).random((len(scenes), 4))
        scores = {
            "token": scenes["tokens"].to_numpy(),
            "score": values[:, 0] / 9 + count_nights(clips, 0) / 9,
        }
        return pd.DataFrame(scores).assign(entropy=values[:, 1], features=list(values))

    clips["tokens"] = [[f"{clip}/a", f"{clip}/b"] for clip in clips["clip_id"]]
    compared = dm.compare(clips, "out", trainer=planner, budgets=6, seeds=0).table
    assert set(METHODS) < set(compared["method"]) and compared["low"].notna().all()
    result = dm.run(clips, 12, "run", config=CONFIG, trainer=planner)
    assert "planner_features" in dm.Pilots.load("run/pilots").rule.features
    assert result.outcome.scenes == 2 * len(in_splits("run", "test")) == 10 * result.outcome.drives


def test_a_table_follows_its_own_splits_and_its_new_clips(clips):
    planner, clips["split"] = NightPlanner(), dm.split(clips, base=0.3, seed=7)["split"]
    new = clips["drive_id"] == clips.query("split == 'pool'")["drive_id"].iloc[0]
    dm.run(clips[~new], 12, "run", config=CONFIG, trainer=planner)
    assert planner.trained_on[0] == set(clips.query("split == 'base'")["clip_id"])
    planner.trained_on.clear()
    result = dm.run(clips, 12, "run", config=CONFIG, trainer=planner)
    assert sum(result.selection.available.values()) == (clips["split"] == "pool").sum()
    assert len(night_scores()) and len(planner.trained_on) <= 1, "at most the new selection"


def test_a_run_waits_for_its_pending_controls(clips):
    Path("mode").write_text("submit")
    for submitted in (3, 3):
        with pytest.raises(dm.PendingError):
            dm.run(clips, 12, "run", config=CONFIG, command=COMMAND.replace("{eval_clips}", "clips.csv"))
        assert len(script_calls()) == submitted and not Path("run/selection.csv").exists()


def test_a_base_set_with_a_held_out_drive_never_reaches_the_trainer(clips):
    splits = dm.split(clips, base=0.2)
    stray = {"clip_id": "night-999", "drive_id": splits.query("split == 'test'")["drive_id"].iloc[0]}
    splits = pd.concat([splits, pd.DataFrame([stray | {"split": "base"}])])
    for option in ({"trainer": (planner := NightPlanner())}, {"command": COMMAND}):
        with pytest.raises(dm.InputError, match="night-999"):
            dm.pilot(clips, next(iter(option)), splits=splits, sizes=[4, 10], **option)
    assert not planner.trained_on and not Path("trained.txt").exists()


def test_a_method_from_outside_is_piloted_run_and_compared(clips):
    easiest, planner = Method("easiest", lambda pool: pool.scores), NightPlanner()
    for _ in range(2):
        result = dm.run(clips, 12, "run", config=CONFIG, trainer=planner, method=easiest)
    assert result.selection.table["score"].tolist() == pytest.approx(night_scores()[::-1][:12])
    assert not Path("run/earlier").exists()
    pilots = dm.pilot("run/domains", scores="run/scores.parquet", sizes=[4, 10], method=easiest)
    assert pilots.clip_lists["night-4-seed0"]["score"].tolist() == pytest.approx(night_scores()[::-1][:4])
    compared = dm.compare(clips, "compared", trainer=planner, methods=[easiest], budgets=6, seeds=0)
    assert set(compared.table["method"]) == {"easiest", "random"}


def test_another_trainer_in_the_same_folder_is_warned_of(clips, caplog):
    for trainer in (count_nights, lambda clips: 0.0):
        pilots = dm.pilot(clips, "pilots", sizes=[4, 10], trainer=trainer)
    assert "The trainer was 'count_nights'" in caplog.text and pilots.table["score"].min() == 0.5


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"trainer": lambda table, seed: 1}, "given by name"),
        ({"trainer": NightPlanner}, "an instance"),
        ({"trainer": count_nights, "command": COMMAND}, "Both"),
        ({"trainer": count_nights, "training": {"steps": 5}}, "is for Hydra-MDP"),
        ({"trainer": count_nights, "planner": "base"}, "its own base planner"),
        ({"command": "echo {clips} {eval}"}, r"Write \{eval_clips\}"),
        ({"trainer": count_nights, "methods": "coreset"}, "needs"),
        ({"trainer": count_nights, "seeds": -1}, "`seeds=` is -1"),
        ({"methods": ["randm"], "splits": "absent.csv"}, "no method 'randm'"),
        ({}, "give your own trainer"),
    ],
)
def test_mistakes_are_refused_before_any_training(clips, options, cause):
    with pytest.raises(dm.InputError, match=cause):
        dm.compare(clips, "out", **options)
    assert not Path("out/trials").exists()


def test_a_mistyped_folder_after_the_methods_is_named(run):
    assert "folder 'simm'" in run("compare", "-o", "out", "--methods", "random", "simm", code=2).stderr


def test_pilots_scores_never_pass_for_another_columns(clips):
    def both(clips):
        return {"score": count_nights(clips, 0), "loss": 1 - count_nights(clips, 0)}

    dm.pilot(clips, "pilots", sizes=[4, 10], trainer=both)
    as_loss = {"score_column": "loss", "lower_is_better": True}
    with pytest.raises(dm.InputError, match="from the column 'score'"):
        dm.pilot(clips, "pilots", trainer=both, **as_loss)
    with pytest.raises(dm.InputError, match="from the column 'score'"):
        dm.select(clips, 12, pilots="pilots", **as_loss)
    dm.pilot(clips, "planned", sizes=[4, 10])
    dm.pilot(clips, "planned", trainer=both, **as_loss)
    assert dm.select(clips, 12, pilots="planned").allocation["night"] == 12


def test_a_retry_gets_columns_that_were_corrected(clips):
    Path("train.py").write_text(
        "import sys\nassert 'old/' not in ''.join(map(str, map(list, map(open, sys.argv[1:4]))))\n" + SCRIPT
    )
    with pytest.raises(TrainingError):
        dm.run(clips.assign(place="old/"), 12, "run", config=CONFIG, command=COMMAND)
    assert dm.run(clips.assign(place="new/"), 12, "run", config=CONFIG, command=COMMAND).outcome.after > 0.4


def test_pool_scores_that_were_half_written_are_read_again(clips):
    Path("mode").write_text("submit")
    for rows in (None, 20, 1000):
        if rows:
            (later,) = Path("run/trials").glob("base-*/later")
            later.with_name("result.csv").write_text("\n".join(later.read_text().splitlines()[:rows]))
        with pytest.raises(dm.PendingError):
            dm.run(clips, 12, "run", config=CONFIG, command=COMMAND)
    assert len(night_scores()) == sum(clip.startswith("night") for clip in in_splits("run", "pool"))


def test_a_given_planner_that_was_trained_again_is_not_mixed_with_its_pilots(clips):
    Path("planner").mkdir()
    options = {"splits": dm.split(clips, base=0.2), "trainer": NightPlanner(), "planner": "planner"}
    Path("planner/skill").write_text("0.1")
    dm.pilot(clips, "pilots", sizes=[4, 10], **options)
    Path("planner/skill").write_text("0.2")
    with pytest.raises(dm.InputError, match="base planner changed"):
        dm.pilot(clips, "pilots", sizes=[15], **options)


def test_a_method_that_was_edited_gets_new_pilots(clips):
    def by_number(sign):
        return Method("mine", lambda pool: sign * pool.clips["clip_id"].str[-3:].astype(int))

    def night_pilot(sign):
        dm.run(clips, 12, "run", config=CONFIG, trainer=count_nights, method=by_number(sign))
        return pd.read_csv("run/pilots/night-4-seed0/clips.csv")["clip_id"].tolist()

    nights = sorted(clips["clip_id"][clips["domain"] == "night"])
    assert night_pilot(-1) == night_pilot(-1) == nights[:4] and not Path("run/earlier").exists()
    assert night_pilot(1) == nights[:-5:-1]
    for grown in (clips[::2], clips, clips):
        dm.pilot(grown, "pilots", sizes=[4, 10], method=by_number(1))
    dm.pilot(clips, "pilots")
    with pytest.raises(dm.InputError, match="no longer ranks"):
        dm.pilot(clips, "pilots", seeds=[0, 1], method=by_number(-1))
    with pytest.raises(dm.InputError, match="Two methods"):
        dm.compare(clips, "both", trainer=count_nights, methods=[by_number(1), by_number(-1)])


def test_a_runs_messages_name_its_settings_and_not_flags_that_it_lacks(run):
    Path("run.toml").write_text("[train]\nsteps = 5")
    options = "clips.csv", "-o", "run", "--command", COMMAND
    assert (
        "Error: steps is for Hydra-MDP"
        in run("run", *options, "--budget", 5, "--config", "run.toml", code=2).stderr
    )
    assert "--budget 5000 is above" in run("run", *options, "--budget", 5000, code=2).stderr


@pytest.mark.parametrize("planned_by_hand", [False, True])
def test_the_controls_run_first_and_no_domain_pilot_takes_a_ranking_that_harms(clips, planned_by_hand):
    scores = clips[["clip_id"]].assign(epdms=clips["clip_id"].str[-3:].astype(int) / 150)
    options, hardness = {"scores": scores, "score_column": "epdms", "budget": 30}, []

    def trainer(clips):
        number = clips["clip_id"].str[-3:].astype(int)
        hardness.append((number < 30).mean())
        return 0.5 + 0.002 * (number >= 100).sum() - 0.004 * (number < 30).sum()

    if planned_by_hand:
        assert dm.pilot(clips, "pilots", **options).clip_lists["day-30-seed0"]["score"].max() < 0.21
    pilots = dm.pilot(clips, "pilots", trainer=trainer, **options)
    assert len(hardness) == 8 and hardness[1] == 1 and max(hardness[4:]) < 0.5
    assert "Ranking: random, because controls of 30 clips" in pilots.advice[0]
    selection = dm.select(clips, 30, pilots="pilots")
    assert selection.ranking_name == "random" and selection.gain.mean > 0


def test_the_domains_pilots_wait_for_a_failed_base_but_not_for_one_failed_control(clips):
    def failing(size, times):
        calls = []

        def trainer(clips):
            calls.append(len(clips))
            assert len(clips) != size or calls.count(size) > times
            return count_nights(clips, 0)

        options = {"scores": domains(night=150, day=150)[1], "budget": 20, "sizes": [4, 10]}
        return dm.pilot(clips, f"pilots-{size}", trainer=trainer, **options).summary()["score"].notna().sum()

    assert (failing(0, 1), failing(20, 1)) == (3, 7)


def test_the_interval_of_a_run_allows_for_the_noise_of_training(clips):
    def noisy(clips, eval_clips):
        """Every clip moves alike, so the drives show none of the noise."""
        luck = np.random.default_rng(clips["clip_id"].str[-3:].astype(int).sum()).normal(0, 0.02)
        return pd.Series(0.5 + 0.005 * len(clips) + luck, eval_clips["clip_id"])

    outcome = dm.run(clips, 12, "run", config=CONFIG, trainer=noisy).outcome
    assert outcome.random_high - outcome.random_low > 0.04 and outcome.random_low < 0 < outcome.random_high
