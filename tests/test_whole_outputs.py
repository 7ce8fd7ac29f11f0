import errno
import os

import pandas as pd
import pytest
from made_up import contents

from drivemosaic import write_table


def test_a_failed_write_leaves_the_earlier_file(tmp_path):
    write_table(pd.DataFrame({"clip_id": ["a"]}), tmp_path / "c.parquet")
    before = contents(tmp_path)
    with pytest.raises(NotImplementedError, match="struct"):
        write_table(pd.DataFrame({"clip_id": ["b"], "nothing": [{}]}), tmp_path / "c.parquet")
    assert contents(tmp_path) == before


@pytest.mark.parametrize(
    ("call", "files_that_fit"),
    [
        ("split clips.csv --base 0.2 -o splits.parquet", 0),
        ("select clips.csv --budget 5 -o selection.csv", 0),
        ("cluster clips.csv --by city -o domains", 2),
        ("export clips.csv --format navsim -o navsim", 2),
    ],
)
def test_a_full_disk_leaves_the_earlier_output(run, tmp_path, monkeypatch, call, files_that_fit):
    def write_clips(prefix):
        ids = [f"{prefix}{number}" for number in range(40)]
        clips = pd.DataFrame({"clip_id": ids, "drive_id": ids, "log_name": ids, "tokens": ids})
        write_table(clips.assign(domain="x", city=["a", prefix] * 20, data_split="trainval"), "clips.csv")

    def fsync(_):
        if next(room, None) is None:
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.chdir(tmp_path)
    write_clips("old")
    run(*call.split())
    write_clips("new")
    before, room = contents(tmp_path), iter(range(files_that_fit))
    monkeypatch.setattr(os, "fsync", fsync)
    assert "No space left" in run(*call.split(), code=1).stderr
    assert contents(tmp_path) == before
