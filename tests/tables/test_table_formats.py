"""JSON, workbooks and folders as tables."""

import datetime
import json

import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import drivemosaic as dm
from drivemosaic import InputError, read_table, write_table

NEEDS = ["clip_id", "caption"]
OWN_NAMES = {"clip_id": "video", "caption": "text"}
FRAME = pd.DataFrame({"clip_id": ["007", "2024-05-01"], "caption": ["Wet road.", "Dry road, 20 °C."]})


def save(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, str):
            (folder / name).write_text(content, encoding="utf-8")
        else:
            pq.write_table(pa.table(content), folder / name)
    return folder


def by_clip(table, column):
    return {id: None if pd.isna(x) else x for id, x in zip(table["clip_id"], table[column], strict=True)}


@pytest.mark.parametrize("aliases", [{}, OWN_NAMES])
@pytest.mark.parametrize(
    "dump",
    [
        *(lambda f, o=o: f.to_json(orient=o) for o in ("columns", "records", "index", "split", "table")),
        lambda f: f.to_json(orient="records", lines=True),
        lambda f: f.set_index(f.columns[0]).to_json(),
        lambda f: f.set_index(f.columns[0]).to_json(orient="index"),
        lambda f: f.set_index(f.columns[0]).iloc[:, 0].to_json(),
        lambda f: json.dumps(f.to_dict("list")),
        lambda f: "\ufeff" + json.dumps({"info": {"v": 1}, "clips": f.to_dict("records")}, indent=2),
        lambda f: json.dumps({"version": 2, "captions": dict(f.to_numpy())}),
        lambda f: json.dumps({"info": {"v": 1}, "captions": f.set_index(f.columns[0]).to_dict("index")}),
        lambda f: json.dumps({clip: [caption] for clip, caption in f.to_numpy()}),
    ],
)
def test_json_reads_the_same_in_any_shape(tmp_path, dump, aliases):
    save(tmp_path, {"c.json": dump(FRAME.rename(columns=aliases))})
    table = read_table(tmp_path / "c.json", "captions", NEEDS, aliases)
    assert table[NEEDS].to_dict("list") == FRAME.to_dict("list")


@pytest.mark.parametrize(
    ("value", "splits"),
    [
        ({"clip_id": "a", "caption": "x", "objects": [{"kind": "car"}], "split": "test"}, {"a": "test"}),
        ({"split": "test", "data": [{"clip_id": "a", "caption": "x"}]}, {"a": "test"}),
        ({"test": [{"clip_id": "a", "caption": "x"}]}, {"a": "test"}),
        ({"train": {"a": "x"}, "val": {"b": "y"}}, {"a": "train", "b": "validation"}),
        ({"1": {"caption": "x", "split": "test"}}, {"1": "test"}),
    ],
)
def test_json_keeps_the_split_that_it_states(tmp_path, value, splits):
    save(tmp_path, {"c.json": json.dumps(value)})
    assert by_clip(read_table(tmp_path / "c.json", "captions", NEEDS), "split") == splits


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        ({"a": ["x"], "b": ["y", "z"]}, "several values under 'b'. Give each clip one caption"),
        ({"version": 1, "texts": {"a": "x"}}, "both records and plain values"),
        ({"video": {"0": "a"}, "captions": {"0": "x"}}, "No column 'caption'"),
    ],
)
def test_json_that_could_mean_two_things_is_refused(tmp_path, value, cause):
    save(tmp_path, {"c.json": json.dumps(value)})
    with pytest.raises(InputError, match=cause):
        read_table(tmp_path / "c.json", "captions", NEEDS)


def workbook(path, sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return book


def test_a_workbook_is_read_as_it_is_shown(tmp_path):
    rows = [
        ["Captions of week 1"],
        [],
        [None, "Video", "Text", "day", "start_s"],
        [None, "007", "Wet road.", datetime.date(2024, 5, 1), 1.5],
        [],
        [None, 8, "NA", datetime.datetime(2024, 5, 1, 12, 30), 2],
        [None, 1e10, "Dry road.", None, "2,5"],
        [None, "Total", None, None, 6],
    ]
    book = workbook(tmp_path / "c.xlsx", {"notes": [["Read me"]], "data": rows})
    book["data"]["B6"].number_format = "000"
    book["data"]["XFD1048576"].number_format = "0"
    book.save(tmp_path / "c.xlsx")
    assert read_table(tmp_path / "c.xlsx", "captions", NEEDS, OWN_NAMES).fillna("").to_dict("list") == {
        "clip_id": ["007", "008", "10000000000"],
        "caption": ["Wet road.", "NA", "Dry road."],
        "day": ["2024-05-01", "2024-05-01 12:30:00", ""],
        "start_s": [1.5, 2, 2.5],
    }


def test_sheets_named_after_splits_are_joined_and_others_named(tmp_path, caplog):
    sheets = {"Train": [NEEDS, ["a", "x"]], "Test": [NEEDS, ["b", "y"]], "old": [NEEDS, ["c", "z"]]}
    workbook(tmp_path / "c.xlsx", sheets)
    assert by_clip(read_table(tmp_path / "c.xlsx", "captions", NEEDS), "split") == {"a": "train", "b": "test"}
    assert "left out 'old'" in caplog.text


@pytest.mark.parametrize("aliases", [{}, OWN_NAMES])
def test_a_folder_has_a_file_for_each_clip(tmp_path, aliases):
    files = {
        "README.txt": "About these captions",
        ".ipynb_checkpoints/a.txt": "old",
        "train/test_drive.mp4.txt": "\ufeffWet.\r\n",
        "test/_x3.json": json.dumps({aliases.get("caption", "caption"): "Dry."}),
        "val/week1/007.json": '"Snow."',
        "b.txt": "Fog.",
        **{f"frames/{number}.jpg": "" for number in range(9)},
        "b.json": '{"city": "Oslo"}',
    }
    table = read_table(save(tmp_path, files), "captions", NEEDS, aliases).fillna("")
    assert table[[*NEEDS, "split", "city"]].to_numpy().tolist() == [
        ["b", "Fog.", "", "Oslo"],
        ["test/_x3", "Dry.", "test", ""],
        ["train/test_drive.mp4", "Wet.", "train", ""],
        ["val/week1/007", "Snow.", "validation", ""],
    ]


@pytest.mark.parametrize("name", ["shards", "shards.parquet"])
def test_shards_give_the_union_of_their_columns(tmp_path, name):
    files = {
        "0.parquet": {"clip_id": [1], "speed": pa.array([1], pa.int8()), "tags": [[]], "city": [None]},
        "1.parquet": {"clip_id": ["2b"], "speed": [2.5], "tags": [["x"]], "split": ["test"]},
        "2.parquet": {"Clip ID": ["3"], "city": pa.array(["Oslo"]).dictionary_encode(), "Split": ["val"]},
        "_SUCCESS": "",
        "_temporary/3.parquet": "half written",
    }
    table = read_table(save(tmp_path / name, files), "clips")
    assert by_clip(table, "split") == {"1": None, "2b": "test", "3": "val"}
    assert by_clip(table, "speed") == {"1": 1, "2b": 2.5, "3": None}
    assert by_clip(table, "city") == {"1": None, "2b": None, "3": "Oslo"}
    assert list(table["tags"][1]) == ["x"]


@pytest.mark.parametrize(
    ("name", "split"),
    [
        ("data/test-00000-of-00002.parquet", "test"),
        ("data/train-00000-of-00002-ab12.parquet", "train"),
        ("default/validation/0000.parquet", "validation"),
        ("default/partial-test/0000.parquet", "test"),
        ("split=test/part-0.parquet", "test"),
        ("train_test_split/train/0.parquet", "train"),
        ("test/train_station.parquet", "test"),
        ("site=test%20track/latest.parquet", None),
    ],
)
def test_a_shards_name_gives_the_split_that_its_rows_lack(tmp_path, name, split):
    files = {
        name: {"clip_id": ["a", "b"], "split": [None, "pool"]},
        "README.md": "#",
        "dataset_infos.json": "{}",
    }
    assert by_clip(read_table(save(tmp_path, files), "clips"), "split") == {"a": split, "b": "pool"}


def test_a_split_given_alone_is_still_that_split(tmp_path):
    save(tmp_path, {"test/0.parquet": {"clip_id": ["a"]}, "test-00000-of-00001.parquet": {"clip_id": ["a"]}})
    for name in ("test", "test-00000-of-00001.parquet"):
        assert by_clip(read_table(tmp_path / name, "clips"), "split") == {"a": "test"}


def test_partitions_are_columns(tmp_path):
    files = {
        "drive_id=007/year=2024/0.parquet": {"clip_id": ["a"]},
        "drive_id=x%2Fy/year=__HIVE_DEFAULT_PARTITION__/0.parquet": {"clip_id": ["b"]},
    }
    table = read_table(save(tmp_path, files), "clips")
    assert by_clip(table, "drive_id") == {"a": "007", "b": "x/y"}
    assert by_clip(table, "year") == {"a": 2024, "b": None}


def test_a_data_set_with_images_is_selected_from_without_its_test_clips(tmp_path):
    def shard(ids):
        images = [{"bytes": id.encode() + b"\xff" * (5 << 20), "path": id} for id in ids]
        return {"clip_id": ids, "domain": ["d"] * 2, "image": images, "hash": [b"\xff\x01"] * 2}

    save(
        tmp_path / "set",
        {"data/train-0.parquet": shard(["a", "b"]), "data/test-0.parquet": shard(["c", "d"])},
    )
    write_table(dm.select(tmp_path / "set", budget=2, method="random"), tmp_path / "picked.csv")
    picked = read_table(tmp_path / "picked.csv", "selection")
    assert by_clip(picked, "hash") == {"a": "ff01", "b": "ff01"}
    assert "image" not in picked


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"a.mp4": "", "notes.txt": "Week 1"}, "not a table"),
        ({"0.parquet": {"a": [1]}, "1.parquet": "cut short"}, r"Cannot read .*1\.parquet"),
        ({"0.parquet": {"a": [1]}, "1.parquet": {"a": [[1]]}}, "'a' .* different types"),
        ({"all.json": '[{"a": 1}, {"a": 2}]'}, "name that file"),
        ({"pilots.json": '{\n  "format_version": 1}', "made_for.parquet": {"a": [1]}}, "not one table"),
    ],
)
def test_a_folder_that_is_no_table_is_refused(tmp_path, files, cause):
    with pytest.raises(InputError, match=cause):
        read_table(save(tmp_path, files), "clips")
