"""Nothing that cannot be made again is replaced unasked, and a folder changes whole or not at all."""

import os
import shutil
from contextlib import suppress
from itertools import count
from pathlib import Path

import pandas as pd
import pytest
from made_up import captions, clock_video, contents, held_by_another_job

import drivemosaic as dm
from drivemosaic.common import store


@pytest.fixture(autouse=True)
def _own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    captions().to_csv("captions.csv", index=False)
    captions(each=5, prefix="new-").to_csv("week.csv", index=False)
    dm.cluster("captions.csv", by="topic").save("domains")


@pytest.mark.parametrize(
    "call",
    [
        "assign domains week.csv -o assigned.csv --update",
        "rename domains night dark",
        "merge domains night rain",
        "cluster captions.csv --by city -o domains",
    ],
)
def test_a_second_job_on_a_folder_is_refused(run, call):
    before = contents(Path())
    with held_by_another_job(Path("domains")):
        assert "Another job" in run(*call.split(), code=2).stderr
    assert contents(Path()) == before


def test_a_change_made_since_loading_is_not_lost(run):
    assignment, loaded = dm.assign("domains", "week.csv"), dm.Domains.load("domains")
    run("rename", "domains", "night", "dark")
    for stale in (assignment.updated(), loaded.rename("rain", "wet"), loaded):
        with pytest.raises(dm.InputError, match="renamed 'night' as 'dark'"):
            stale.save("domains")
    dm.assign("domains", "week.csv").updated().rename("rain", "wet").save("domains")
    assert dm.keywords("domains").set_index("domain")["size"][["dark", "wet"]].tolist() == [65, 65]


@pytest.mark.parametrize(
    "command", ["select domains --budget 3", "assign domains week.csv", "split week.csv --base 0.2"]
)
@pytest.mark.parametrize(
    "output",
    [
        "captions.csv",
        "mine.csv",
        "own-splits.csv",
        "pilots/pilots.csv",
        "pilots/made_for.parquet",
        "pilots/new.csv",
        "pilots/base-seed0/clips.csv",
        "pilots/base-seed0/result.csv",
        "domains/domains.parquet",
    ],
)
def test_an_output_table_never_replaces_other_work(run, command, output):
    dm.pilot("domains", "pilots", sizes=[2, 4])
    Path("mine.csv").write_text("clip_id,label\na,1\n")
    Path("own-splits.csv").write_text("drive_id,split\na,test\n")
    before = contents(Path())
    run(*command.split(), "-o", output, code=2)
    assert contents(Path()) == before


def test_splits_are_replaced_only_by_split_and_a_commands_own_result_always(run):
    run("split", "captions.csv", "--base", 0.2, "-o", "splits.csv")
    for command in ("select domains --budget 3", "assign domains week.csv"):
        assert "holds splits" in run(*command.split(), "-o", "splits.csv", code=2).stderr
        for _ in range(2):
            run(*command.split(), "-o", "out.csv")


@pytest.mark.parametrize(
    ("work", "cause"),
    [
        ("rename domains night dark", "renamed"),
        ("merge domains night rain", "merged"),
        ("assign domains week.csv -o assigned.csv --update", "added 20 clips"),
        ("pilot domains -o pilots --sizes 2 4", "pilots"),
        ("pilot domains -o far/away --sizes 2 4", "away"),
    ],
)
def test_cluster_replaces_edited_or_piloted_domains_only_when_asked(run, work, cause):
    again = ["cluster", "captions.csv", "--by", "city", "-o", "domains"]
    run(*work.split())
    before = contents(Path())
    assert cause in run(*again, code=2).stderr and contents(Path()) == before
    run(*again, "--overwrite")
    assert len(dm.keywords("domains")) == 2


def test_domains_may_be_found_again_in_all_their_clips(run):
    run("assign", "domains", "week.csv", "-o", "assigned.csv", "--update")
    dm.cluster(pd.concat(map(pd.read_csv, ["captions.csv", "week.csv"])), by="city").save("domains")
    assert dm.keywords("domains")["size"].sum() == 260


@pytest.fixture
def logs():
    ids = [f"log{number}" for number in range(4)]
    table = pd.DataFrame({"clip_id": ids, "log_name": ids, "tokens": ids, "data_split": "trainval"})
    return table.assign(split=["base", "pool", "pool", "test"])


@pytest.mark.parametrize(
    "name",
    [
        "domains.json",
        "model.npz",
        "domains.parquet",
        "train_test_split/test.yaml",
        "log_split/selection.yaml",
    ],
)
def test_a_users_file_under_one_of_our_names_stays(logs, name):
    Path("mine", name).parent.mkdir(parents=True)
    Path("mine", name).write_text('{"defaults": 1}')
    before = contents(Path())
    with pytest.raises(dm.InputError):
        dm.export(logs[1:2], "mine", splits=logs) if "yaml" in name else dm.Domains.load("domains").save(
            "mine"
        )
    assert contents(Path()) == before


def test_a_report_replaces_only_a_report():
    Path("mine.html").write_text("<title>Mine</title>")
    with pytest.raises(dm.InputError, match="not a report"):
        dm.report("domains", "mine.html")
    assert dm.report("domains") == dm.report("domains")


def test_saving_pilots_never_drops_a_score():
    pilots = dm.pilot("domains", "pilots", sizes=[2, 4])
    Path("pilots/base-seed0/result.txt").write_text("0.5")
    for other in (pilots, dm.pilot("domains", sizes=[3, 5])):
        with pytest.raises(dm.InputError, match="base-seed0"):
            other.save("pilots")


def killed_at(step, change):
    """Whether a process that makes `change` was killed before its `step`th change to the disk."""
    if pid := os.fork():
        status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
        assert status in (0, 9)
        return status == 9
    steps = count()

    def dying(real):
        return lambda *given, **options: os._exit(9) if next(steps) == step else real(*given, **options)

    for name in ("rename", "replace", "unlink", "rmdir", "link"):
        setattr(os, name, dying(getattr(os, name)))
    with suppress(BaseException):
        change()
        os._exit(0)
    os._exit(1)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("has_users_file", [False, True])
@pytest.mark.parametrize("kind", ["domains", "export"])
def test_a_kill_at_any_point_leaves_the_old_folder_or_the_new(logs, kind, has_users_file):
    old = dm.Domains.load("domains")
    new = old.merge(["night", "rain"], "poor")
    changes = {
        "domains": (lambda: old.save("out"), lambda: new.save("out")),
        "export": (lambda: dm.export(logs[1:2], "out", splits=logs), lambda: dm.export(logs[2:3], "out")),
    }[kind]

    def visible():
        return {path: data for path, data in contents(Path("out")).items() if path.parts[1][0] != "."}

    Path("out").mkdir()
    if has_users_file:
        Path("out/notes.txt").write_text("mine")
    states = []
    for change in changes:
        change()
        states.append(visible())
        if len(states) == 1:
            shutil.copytree("out", "first")
    for step in count():
        shutil.rmtree("out")
        shutil.copytree("first", "out")
        was_killed = killed_at(step, changes[1])
        if kind == "export":  # which NAVSIM reads, with no command of ours in between
            assert any(visible().items() <= state.items() for state in states)
            with store.lock_folder(Path("out")):
                pass
        else:
            dm.keywords("out")
        assert visible() in states
        if not was_killed:
            break
    assert visible() == states[1] and step > 3


def test_a_reused_id_neither_hides_a_new_clip_nor_displaces_an_old_one():
    def listed(week, tint):
        clock_video(Path(week, "front.mp4"), 2, tint=tint)
        return dm.clips(week).assign(caption=f"A road of tint {tint}.", city="oslo")

    pool = dm.cluster(listed("week1", 0), by="city")
    with pytest.raises(dm.InputError, match=r"other clips under the ids 'front\.mp4@0000s'"):
        dm.assign(pool, listed("week2", 200)).updated()
    replaced = dm.assign(pool, listed("week1", 100))
    assert replaced.to_dict()["unseen"] == 1
    assert replaced.updated().table["caption"].tolist() == ["A road of tint 100."]
