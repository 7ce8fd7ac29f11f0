"""Options and tables as a notebook has them: Series, NumPy values, dicts and other results."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from made_up import domains, exact_pilots

import drivemosaic as dm

CLIPS, SCORES = domains(a=40, b=40)
PILOTS = exact_pilots({"a": (3, 8), "b": (6, 120)})


def test_row_numbers_do_not_pass_for_clip_ids():
    clips = CLIPS.assign(clip_id=np.arange(80)[::-1])
    column = SCORES["score"]
    for series in (column, column.sort_values(), column[column > 0.01]):
        for call in (lambda own: dm.select(clips, 5, scores=own), lambda own: dm.pilot(clips, scores=own)):
            with pytest.raises(dm.InputError, match="row numbers"):
                call(series)
    picked = dm.select(clips, 2, scores=column.set_axis(clips["clip_id"]), ranking="hardest").table
    assert picked["score"].tolist() == [0, 0]
    assert len(dm.select(clips, 2, scores=column.rename_axis("clip_id")).table) == 2


def test_a_dict_of_tables_excludes_them_all(tmp_path):
    lists = dm.pilot(CLIPS, tmp_path, scores=SCORES, sizes=[4, 10]).clip_lists
    ids = {run: clips["clip_id"].tolist() for run, clips in lists.items()}
    paths = {run: str(tmp_path / run / "clips.csv") for run in lists}
    listed = pd.concat(lists.values())["clip_id"].unique().tolist()
    left = CLIPS["domain"][~CLIPS["clip_id"].isin(listed)].value_counts().to_dict()
    for exclude in (lists, lists.values(), ids, paths, {"clip_id": listed}):
        assert dm.select(CLIPS, 1, exclude=exclude).available == left


def test_a_forecast_takes_a_selection_its_table_or_a_series():
    selection = dm.select(CLIPS, 30, pilots=PILOTS)
    for clips in (selection, selection.table, pd.Series(selection.allocation)):
        assert dm.forecast(PILOTS, clips)["score"] == selection.gain == selection.forecast(clips)
    for clips in (
        ["a", "b"],
        [10, 20],
        30,
        None,
        {"a": "ten"},
        {"a": None},
        selection.table["domain"],
        PILOTS,
    ):
        with pytest.raises(dm.InputError, match=r"clips by domain|Cannot forecast"):
            dm.forecast(PILOTS, clips)


def test_a_run_is_not_taken_for_a_table():
    run = dm.Run(CLIPS, dm.select(CLIPS, 5), None, False, Path("report.html"), {})
    for call in (
        lambda: dm.select(run, 5),
        lambda: dm.select(CLIPS, 5, exclude=run),
        lambda: dm.select(CLIPS, 5, exclude=[CLIPS[:1], run]),
        lambda: dm.select(CLIPS, 5, pilots=run),
        lambda: dm.pilot(run),
        lambda: dm.forecast(run, {"a": 5}),
        lambda: dm.forecast(PILOTS, run),
    ):
        with pytest.raises(dm.InputError, match=r"`\.selection` or `\.domains`"):
            call()


def test_bounds_and_weights_may_be_series_and_numpy_numbers():
    plain = {"floors": {"b": 20}, "caps": {"a": 5}, "weights": {"score": 2}}
    series = {name: pd.Series(value) for name, value in plain.items()}
    expected = dm.select(CLIPS, 30, pilots=PILOTS, **plain).table
    assert dm.select(CLIPS, np.int64(30), pilots=PILOTS, **series).table.equals(expected)
    assert dm.select(CLIPS, 30, pilots=PILOTS, caps=np.int64(15)).allocation == {"a": 15, "b": 15}
    for wrong in ({"floors": [1, 2]}, {"caps": {"a": "many"}}, {"weights": 2}, {"seed": -1}):
        with pytest.raises(dm.InputError, match=f"`{next(iter(wrong))}=`"):
            dm.select(CLIPS, 30, pilots=PILOTS, **wrong)


@pytest.mark.parametrize(
    ("sizes", "seeds", "expected"),
    [
        (np.array([4, 10]), np.arange(2), ([4, 10], [0, 1])),
        (pd.Series([4, 10]), range(2), ([4, 10], [0, 1])),
        ([np.int64(4)], np.int64(3), ([4], [3])),
        (4, 0, ([4], [0])),
    ],
)
def test_sizes_and_seeds_may_be_arrays_or_scalars_and_are_saved(sizes, seeds, expected, tmp_path):
    dm.pilot(CLIPS, sizes=sizes, seeds=seeds, lower_is_better=np.True_).save(tmp_path)
    stored = dm.Pilots.load(tmp_path)
    assert (stored.sizes, stored.seeds) == expected
