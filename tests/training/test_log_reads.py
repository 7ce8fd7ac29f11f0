"""Logs are large, so they are unpickled as seldom as the work allows."""

from collections import Counter

import pytest
from openscene_roots import log_frames, token_of, write_log

from drivemosaic.drives.clips import clips as list_clips
from drivemosaic.drives.dataset import open_dataset
from drivemosaic.drives.openscene import logs
from drivemosaic.training.data.clips import ClipFinder
from drivemosaic.training.evaluate import score_planner


@pytest.fixture
def reads(monkeypatch):
    counts, read_records = Counter(), logs.read_records

    def counting(path):
        counts[path.stem] += 1
        return read_records(path)

    monkeypatch.setattr(logs, "read_records", counting)
    return counts


def test_a_fine_tuning_reads_a_new_log_once_and_a_prepared_one_never(quick, clips, reads):
    base = quick("base", clips[clips["log_name"] != "c"]).folder
    reads.clear()
    quick("tuned", base=base)
    assert reads == {"c": 1}


def test_a_log_is_listed_from_memory_until_it_changes(root, reads):
    def found():
        return ClipFinder(open_dataset(root)).find(list_clips(root), None, ["image"], for_training=True)

    before = found()
    assert found() == before and reads == {"a": 1, "b": 1, "c": 1}
    write_log(root, log_frames(25, log_name="a"), "trainval")
    after = found()
    assert reads == {"a": 2, "b": 1, "c": 1} and after[1:] == before[1:]
    assert after[0].tokens == [*before[0].tokens, token_of(16, "a")]


def test_a_change_that_keeps_the_tokens_changes_the_digest(root, clips):
    before = ClipFinder(open_dataset(root)).find(clips, None, [], for_training=True)
    write_log(root, log_frames(24, log_name="a", speed=7.0), "trainval")
    after = ClipFinder(open_dataset(root)).find(clips, None, [], for_training=True)
    assert after[0].tokens == before[0].tokens and after[0].digest != before[0].digest


def test_scoring_a_planner_reads_each_log_once(quick, root, reads, tmp_path):
    planner = quick("planner").folder
    reads.clear()
    score_planner(root, planner, cache=tmp_path / "empty")
    assert reads == {"a": 1, "b": 1, "c": 1}
