from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import drivemosaic as dm
from drivemosaic import InputError, read_table, write_table
from drivemosaic.tables.io import table_list

COLUMNS = {"clip_id": ["007", "b"], "caption": ["Wet road.", "Dry road."]}
FRAME = pd.DataFrame(COLUMNS)
BY_ID = FRAME.set_index("clip_id")
CAPTIONS = ["Heavy rain on a wet road at night."] * 6 + ["Bright sun over a dry highway."] * 6
ANY_ID = [("clip_id", "token", "drive_id")]


@pytest.mark.parametrize(
    "source",
    [
        SimpleNamespace(table=FRAME),
        pa.table(COLUMNS),
        COLUMNS,
        {name: np.array(cells) for name, cells in COLUMNS.items()},
        FRAME.to_dict("records"),
        FRAME.to_dict(),
        BY_ID.to_dict(),
        BY_ID.to_dict("index"),
        BY_ID["caption"].to_dict(),
        BY_ID["caption"],
        BY_ID["caption"].rename("text").rename_axis("video"),
    ],
)
def test_captions_are_the_same_in_any_form(source):
    assert read_table(source, "captions", ["clip_id", "caption"]).to_dict("list") == COLUMNS


@pytest.mark.parametrize("form", [list, tuple, np.array, pd.Index, pd.Series])
def test_a_list_holds_captions_or_ids_as_the_caller_needs(form):
    captions = read_table(form(["x", "y"]), "captions", ["clip_id", "caption"])
    assert captions.to_dict("list") == {"clip_id": ["0", "1"], "caption": ["x", "y"]}
    assert read_table(form(["x", "y"]), "excluded", ANY_ID).to_dict("list") == {"clip_id": ["x", "y"]}


@pytest.mark.parametrize("name", ["drive_id", "token"])
def test_drives_and_tokens_do_not_pass_for_clips(name):
    ids = pd.Series(["x"], pd.Index(["c"], name="clip_id"), name=name)
    assert read_table(ids, "excluded", ANY_ID).to_dict("list") == {name: ["x"]}
    scores = pd.Series([0.5], pd.Index(["x"], name=name))
    assert read_table(scores, "scores", ANY_ID).to_dict("list") == {name: ["x"], "score": [0.5]}


@pytest.mark.parametrize(
    ("source", "what"),
    [
        (None, "captions"),
        (3, "clips"),
        (b"a.csv", "clips"),
        (object(), "scores"),
        ([0.1, 0.2], "scores"),
        (["pool", "test"], "splits"),
        ([1, 2], "captions"),
        ([["a", "b"]], "captions"),
        (np.ones((2, 2)), "clips"),
        (np.array(1), "clips"),
        (["a.csv", "b.csv"], "clips"),
        (pd.Series([True, False]), "excluded"),
        ({"a": True, "b": False}, "excluded"),
        ({"clip_id": ["a"], "caption": ["x", "y"]}, "captions"),
        ({"a": {"caption": "x"}, "b": "y"}, "captions"),
    ],
)
def test_anything_else_is_refused_with_what_to_give(source, what):
    with pytest.raises(InputError, match=f"Cannot read the {what} table from .* Give "):
        read_table(source, what, ["clip_id"])


def test_the_functions_take_lists_series_and_each_others_results(tmp_path):
    domains = dm.cluster(CAPTIONS, k=2)
    ids = [str(number) for number in range(12)]
    assert domains.table["clip_id"].tolist() == ids
    domains.save(tmp_path / "domains")
    for source in (domains, tmp_path / "domains", ids):
        assert dm.split(source, base=0.2, id_column="video")["clip_id"].tolist() == ids
    picked = dm.select(
        pd.Series("one", ids),
        budget=2,
        scores={id: int(id) / 20 for id in ids},
        splits=pd.Series(["test"] * 10 + ["pool"] * 2, ids),
    )
    write_table(picked, tmp_path / "picked.csv")
    assert sorted(read_table(tmp_path / "picked.csv", "clips")["clip_id"]) == ["10", "11"]


def test_embeddings_may_be_a_mapping():
    vectors = {str(number): np.eye(2)[number % 2] + number / 100 for number in range(12)}
    domains = dm.cluster(CAPTIONS, k=2, embeddings=vectors).table["domain"]
    assert domains[::2].nunique() == domains[1::2].nunique() == 1 < domains.nunique()


def test_one_table_is_told_from_several(tmp_path):
    write_table(FRAME, tmp_path / "shards" / "0.parquet")
    (tmp_path / "frames").mkdir()
    result, ids = SimpleNamespace(table=FRAME), ["week1/front.mp4@0010s", str(tmp_path / "frames"), "x" * 999]
    for nothing in (None, [], (), set(), FRAME[:0], pd.Series([]), [FRAME[:0]]):
        assert table_list(nothing) == []
    for one in ("a.csv", Path("a"), FRAME, result, FRAME["clip_id"], COLUMNS):
        assert [table is one for table in table_list(one)] == [True]
    for one in (ids, FRAME.to_dict("records")):
        assert table_list(one) == [one]
    several = ["exlude.csv", "b.XLSX", str(tmp_path / "shards"), Path("a"), result, ids]
    assert table_list(several) == table_list(iter(several)) == several
    with pytest.raises(InputError, match="'shrads' is listed among tables"):
        table_list(["a.csv", "shrads"])
