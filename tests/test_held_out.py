"""Held out stays held out, through every command, copy of a table and weekly update."""

import shutil
from pathlib import Path

import pandas as pd
import pytest
import yaml
from made_up import captions, domains
from openscene_roots import log_frames, straight_road, write_log

import drivemosaic as dm


@pytest.fixture(autouse=True)
def _own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def clips():
    return domains(a=100, b=100)[0]


def held_out(splits):
    return splits["clip_id"][splits["split"].isin(["validation", "test"])]


@pytest.mark.parametrize("column", ["split", "data_split", "Subset"])
@pytest.mark.parametrize(
    ("test", "validation"),
    [("test", "val"), ("Testing", "validation"), ("navtest", "mini_val"), ("holdout", "eval")],
)
def test_what_the_data_holds_out_is_never_base_pool_or_picked(clips, column, test, validation):
    own = clips["drive_id"].map({"a0": test, "a1": test, "b0": validation}).fillna("trainval")
    clips = clips.assign(**{column: own})
    splits = dm.split(clips, base=20)
    by_split = splits.groupby("split")["drive_id"].agg(set)
    assert (by_split["test"], by_split["validation"]) == ({"a0", "a1"}, {"b0"})
    assert dm.select(clips, 1).available == {"a": 90, "b": 95}
    assert dm.select(clips, 1, splits=splits.assign(split="pool")).available == {"a": 90, "b": 95}


def test_one_held_out_clip_holds_out_its_drive(clips):
    splits = clips.assign(split="pool")
    splits.loc[splits["clip_id"] == "a-003", "split"] = "test"
    assert (
        dm.select(clips, 1, splits=splits).available == dm.select(splits, 1).available == {"a": 95, "b": 100}
    )
    assert (dm.split(splits, base=0.1)["split"] == "test").sum() == 5


@pytest.fixture
def root(tmp_path):
    straight_road().write(tmp_path / "root")
    folders = {"a": "trainval", "b": "trainval", "c": "trainval", "t": "test", "both": "test"}
    for name, folder in [*folders.items(), ("both", "mini")]:
        write_log(
            tmp_path / "root", log_frames(24, log_name=name), folder, images=range(24 * (folder == "mini"))
        )
    return tmp_path / "root"


def test_an_openscene_roots_test_logs_are_never_trained_on(root):
    clips = dm.clips(root)
    assert set(clips["data_split"][clips["log_name"] == "both"]) == {"mini"}
    splits = dm.split(clips, base=1, validation=0)
    assert set(splits["log_name"][splits["split"] == "test"]) == {"t", "both"}
    assert set(dm.select(clips.assign(domain="x"), 6).table["log_name"]) == set("abc")
    for bare in (["a-0000", "t-0000"], ["both-0000"]):
        with pytest.raises(dm.InputError, match="in validation or test"):
            dm.train(root, bare, "planner", split="all", steps=1)
        with pytest.raises(dm.InputError, match="in validation or test"):
            dm.export(bare[-1:], "navsim", drives=root)


def test_train_and_export_refuse_another_clip_of_a_held_out_drive(root):
    clips = dm.clips(root, data_split="trainval")
    splits = clips[clips["clip_id"].isin(["a-0000", "b-0020"])].assign(split=["base", "test"])
    with pytest.raises(dm.InputError, match="'b-0000'"):
        dm.train(root, [splits, clips[clips["clip_id"] == "b-0000"][["clip_id"]]], "planner", steps=1)
    with pytest.raises(dm.InputError, match="'b-0000'"):
        dm.export(clips[clips["clip_id"] == "b-0000"], "navsim", splits=splits)


def made_up_scores(table):
    """The base, two pilots of each domain, and the mixed ones."""
    return [0.5, 0.52, 0.54, 0.51, 0.52, *[0.55] * (len(table) - 5)]


@pytest.fixture
def piloted(clips):
    scores, splits = domains(a=100, b=100)[1], dm.split(clips, base=20, test=0.3)
    pilots = dm.pilot(clips, "pilots", scores=scores, splits=splits, sizes=[5, 10])
    pilots.table["score"] = made_up_scores(pilots.table)
    pilots.save("pilots")
    return pilots, {"scores": scores, "splits": splits}


@pytest.mark.parametrize("copy", [lambda p: p.table, lambda p: shutil.copy("pilots/pilots.csv", "copy.csv")])
def test_a_pilots_table_out_of_its_folder_gives_the_same_selection_or_a_refusal(clips, piloted, copy):
    table, options = copy(piloted[0]), piloted[1]
    for lacking in options:
        with pytest.raises(dm.InputError, match=f"does not hold the `{lacking}=` that"):
            dm.select(clips, 30, pilots=table, **options | {lacking: None})
    with pytest.raises(dm.InputError, match="`splits=`"):
        dm.select(clips, 30, pilots=table, **options | {"splits": dm.split(clips, base=20, seed=1)})
    assert dm.select(clips, 30, pilots=table, **options).table.equals(
        dm.select(clips, 30, pilots="pilots").table
    )


def test_a_pilots_table_that_needs_nothing_else_travels(clips):
    table = dm.pilot(clips, sizes=[5, 10]).table.assign(score=made_up_scores)
    assert len(dm.select(clips, 30, pilots=table).table) == 30


def test_splits_that_contradict_the_pilots_are_refused(clips, piloted):
    splits = piloted[1]["splits"]
    for other in ({"test": "pool"}, {"base": "test"}, {"validation": "test"}):
        for call in (dm.select, dm.pilot):
            arguments = (clips, 30) if call is dm.select else (clips, "pilots")
            options = {"pilots": "pilots"} if call is dm.select else {}
            with pytest.raises(dm.InputError, match="contradict the pilots"):
                call(*arguments, **options, splits=splits.replace({"split": other}))
    grown = dm.split(clips, base=20, test=0.3, earlier=splits)
    assert len(dm.select(clips, 30, pilots="pilots", splits=grown).table) == 30


def test_splits_change_only_when_asked(clips, run):
    def split(table, *options):
        table.to_csv("clips.csv", index=False)
        printed = run("split", "clips.csv", "-o", "splits.csv", *options)
        return pd.read_csv("splits.csv").set_index("clip_id")["split"].sort_index(), printed.stderr

    first = split(clips, "--base", 20)[0]
    for options in (
        ["--base", 20, "--seed", 3],
        ["--base", 20, "--test", 0.4],
        ["--base", 5],
        ["--base", 0.3, "--seed", 1],
    ):
        again, said = split(clips, *options)
        assert again.equals(first) and "Kept the earlier split" in said
    assert split(clips.query("domain == 'a'"), "--base", 20)[0].equals(first), "absent drives keep their rows"
    grown = split(clips, "--base", 40)[0]
    assert set(zip(first[first != grown], grown[first != grown], strict=True)) == {("pool", "base")}
    assert not split(clips, "--base", 20, "--seed", 3, "--overwrite")[0].equals(first)


def test_new_clips_follow_their_drive_into_the_pool_and_its_copies(run):
    pool = captions()
    splits = dm.split(pool, base=0.2, test=0.3)
    dm.cluster(pool.merge(splits[["clip_id", "split"]]), k=4).save("domains")
    week = pd.concat([pool.assign(clip_id="more-" + pool["clip_id"]), captions(each=10, prefix="new-")])
    week.to_csv("week.csv", index=False)
    run("assign", "domains", "week.csv", "-o", "assigned.csv", "--update")
    drives = splits["drive_id"][splits["split"] == "pool"]
    for source, copies in (("domains", 2), ("assigned.csv", 1)):
        assert sum(dm.select(source, 1).available.values()) == copies * len(drives) + 40


def test_an_update_holds_out_known_clips_that_are_now_called_test():
    pool = captions()
    relabelled = pool.assign(split=(pool["topic"] == "rain").map({True: "test", False: "train"}))
    updated = dm.assign(dm.cluster(pool, by="topic"), relabelled).updated()
    assert set(dm.select(updated, 1).available) == {"night", "highway", "market"}


def test_pilots_remember_an_excluded_drive_for_its_later_clips(clips):
    pilots = dm.pilot(clips, exclude=["a0"], sizes=[5, 10])
    pilots.table["score"] = made_up_scores(pilots.table)
    later = pd.concat([clips, clips.assign(clip_id="more-" + clips["clip_id"])])
    assert dm.select(later, 1, pilots=pilots).available == {"a": 190, "b": 200}


def test_a_second_export_leaves_no_stale_file_of_ours_and_all_of_the_users(root):
    clips = dm.clips(root, data_split="trainval")
    splits = clips.assign(split=clips["log_name"].map({"a": "base", "b": "pool", "c": "test"}))
    dm.export(splits[splits["split"] == "pool"], "navsim", splits=splits)
    Path("navsim/train_test_split/mine.yaml").write_text("data_split: mini\n")
    dm.export(clips[clips["log_name"] == "c"], "navsim")
    assert sorted(path.name for path in Path("navsim").rglob("*.*")) == ["mine.yaml", *["selection.yaml"] * 3]
    assert yaml.safe_load(Path("navsim/log_split/selection.yaml").read_text())["train_logs"] == ["c"]
