import pandas as pd
import pytest

import drivemosaic as dm


def fleet(drives):
    return pd.DataFrame(
        [{"clip_id": f"d{d}-{c}", "drive_id": f"d{d}"} for d in range(drives) for c in range(4)]
    )


def test_drives_stay_whole_and_the_shares_hold():
    splits = dm.split(fleet(1000), base=100)
    assert splits.groupby("drive_id")["split"].nunique().max() == 1
    counts = splits["split"].value_counts()
    assert counts["base"] == 100
    assert counts[["validation", "test"]].tolist() == pytest.approx([400, 400], rel=0.25)


def test_the_hash_never_changes():
    splits = dm.split(fleet(12), base=8).drop_duplicates("drive_id")
    assert "".join(splits["split"].str[0]) == "ppppbppvpppb"


def test_new_drives_and_row_order_leave_the_splits_unchanged(run, tmp_path):
    def split(clips):
        clips.to_csv(tmp_path / "clips.csv")
        run("split", tmp_path / "clips.csv", "--base", 40, "-o", tmp_path / "splits.csv")
        return pd.read_csv(tmp_path / "splits.csv").set_index("clip_id")["split"]

    before, after = split(fleet(50)), split(fleet(300).iloc[::-1])
    assert after[before.index].equals(before)
    assert (after == "base").sum() == 40


def test_a_base_share_needs_no_earlier_file():
    assert dm.split(fleet(300), base=0.2).head(200).equals(dm.split(fleet(50), base=0.2))


@pytest.mark.parametrize("settings", [{"base": 500}, {"base": 1, "test": 0.9}, {"base": -1}])
def test_a_split_without_a_pool_is_refused(settings):
    with pytest.raises(dm.InputError, match="no pool"):
        dm.split(fleet(20), **settings)
