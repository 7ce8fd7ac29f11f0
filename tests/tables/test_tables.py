import gzip
import json

import numpy as np
import pandas as pd
import pytest

from drivemosaic import InputError, read_table, write_table
from drivemosaic.tables.rows import deduplicate, numbers

FORMATS = ["csv", "tsv", "jsonl", "parquet", "csv.gz", "jsonl.gz", "parquet.gz", "CSV.GZ"]
AWKWARD_IDS = ["007", "1e5", "NA", "null", "2024-05-01", "12345678901234567890", "-x3Fq", "1,5", "True"]


@pytest.mark.parametrize("extension", FORMATS)
def test_ids_and_lists_come_back_as_written(tmp_path, extension):
    path = tmp_path / f"clips.{extension}"
    write_table(pd.DataFrame({"clip_id": AWKWARD_IDS, "tokens": [["01", "2e3"]] * 9, "start_s": 2.5}), path)
    table = read_table(path, "clips", ["clip_id"])
    assert table["clip_id"].tolist() == AWKWARD_IDS
    assert list(table["tokens"][0]) == ["01", "2e3"]
    assert table["start_s"].tolist() == [2.5] * 9
    assert [file.name for file in tmp_path.iterdir()] == [path.name]


@pytest.mark.parametrize(
    "text",
    [
        "clip_id,score\n007,0.5\nNA,1.25\n",
        "\ufeffclip_id,score\r\n007,0.5\r\nNA,1.25",
        "clip_id,score\r007,0.5\rNA,1.25\r",
        "sep=;\nclip_id;score\n007;0,5\nNA;1,25\n",
        "Scores of May, by clip\n\n Clip ID , SCORE \n 007 , 0.5\n,\n\n  \nNA,1.25\n,\n",
        ",clip_id,score,,\n0,007,5e-1,,\n1,NA,+1.25,,\n",
        'clip_id\tscore\n"007"\t"0.5"\nNA\t1.25\n',
        "# exported today\n# clip_id,score\n007,0.5\n# checked\nNA,1.25\n",
        "```csv\nclip_id,score\n007,0.5\nNA,1.25\n```\n",
        'clip_id, score\n"007", "0.5"\nNA, 1.25\n',
        "clip_id,score\n007,0.5,\nNA,1.25,,\n",
        "clip_id,score,,\n007,0.5\nNA,1.25",
        '"Clip\nID",score\n="007",0.5\nNA\u200b,1.25\n',
        "\ufeffclip_id,score\n007,0.5\n\ufeffclip_id,score\nNA,1.25\n",
        "clip_id;score\n007;50%\n ; \nNA;125,0 %\n",
        "clip_id;score\n007;0,5\nNA;1,25\nTotal;1,75\n",
        "clip_id,score\n007,0.5\nNA,1.25\nAverage,0.88\n",
    ],
)
def test_a_csv_reads_the_same_however_it_was_saved(tmp_path, text):
    (tmp_path / "scores.csv").write_bytes(text.encode())
    table = read_table(tmp_path / "scores.csv", "scores", ["clip_id", "score"])
    assert list(table) == ["clip_id", "score"]
    assert table["clip_id"].tolist() == ["007", "NA"]
    assert numbers(table, "score", "scores").tolist() == [0.5, 1.25]


def test_lists_that_pandas_printed_into_a_csv_are_read(tmp_path):
    poses = [[1.0, -2.5e-7, float("nan")], [4.0, 5.0, 6.0]]
    table = pd.DataFrame(
        {"tokens": [["01", "2e3"], np.array(["01", "2e3"])], "poses": [poses, np.array(poses)]}
    )
    table.to_csv(tmp_path / "t.csv")
    for row in read_table(tmp_path / "t.csv", "plans").itertuples():
        assert list(row.tokens) == ["01", "2e3"]
        np.testing.assert_array_equal(np.stack(row.poses), poses)


def test_json_ids_of_mixed_types_are_text(tmp_path):
    (tmp_path / "c.jsonl").write_text(
        '{"clip_id": 17}\n\n{"clip_id": "17b"}\n{"clip_id": 12345678901234567890}\n'
    )
    assert read_table(tmp_path / "c.jsonl", "clips")["clip_id"].tolist() == [
        "17",
        "17b",
        "12345678901234567890",
    ]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1,234.5", "2,000", "7"], [1234.5, 2000, 7]),
        (["1.234,5", "2.000", "0,5"], [1234.5, 2000, 0.5]),
        (["1\u00a0234,5", "1'000", "−2"], [1234.5, 1000, -2]),
        (["1,000,000", "1,500"], [1e6, 1500]),
        (["80,125", "82", "0"], [80.125, 82, 0]),
        (["0.5", "0,75", "#N/A", "<NA>"], [0.5, 0.75, np.nan, np.nan]),
        (["TRUE", "false", None], [1, 0, np.nan]),
        (["750", "1,250"], "either thousands or decimals"),
        (["0.5", "1,250"], "either thousands or decimals"),
        (["1,234.5", "0,5"], "has '0,5'"),
        (["85%", "0.85"], "has '85%'"),
        (["0.5", "#DIV/0!"], "has '#DIV/0!'"),
    ],
)
def test_numbers_are_read_as_typed_or_refused_if_in_doubt(cells, expected):
    table = pd.DataFrame({"score": cells})
    if isinstance(expected, str):
        with pytest.raises(InputError, match=expected):
            numbers(table, "score", "t")
    else:
        np.testing.assert_array_equal(numbers(table, "score", "t"), expected)


def test_a_clip_may_be_called_total(tmp_path):
    (tmp_path / "s.csv").write_text("clip_id,score\na,0.5\nb,0.25\ntotal,0.9\n")
    assert read_table(tmp_path / "s.csv", "scores")["clip_id"].tolist() == ["a", "b", "total"]


def test_short_rows_end_in_empty_cells_and_no_column_is_lost(tmp_path, caplog):
    (tmp_path / "p.csv").write_text("domain,clips,notes,notes,\n#1,5,a,b,c\n#2,6\n#3,7")
    table = read_table(tmp_path / "p.csv", "pilots", ["domain"]).fillna("")
    assert list(table) == ["domain", "clips", "notes", "notes_4", "column_5"]
    assert table.sum(axis=1).tolist() == ["#15abc", "#26", "#37"]
    assert "in 2 rows, first in line 3" in caplog.text


def test_names_that_look_the_same_are_the_same_but_ids_stay():
    written = ["São Paulo", "Sa\u0303o\u00a0Paulo"]
    table = read_table(pd.DataFrame({"clip_id": written, "city": written}), "clips")
    assert (table["clip_id"].tolist(), table["city"].tolist()) == (written, ["São Paulo"] * 2)


@pytest.mark.parametrize("name", ["c.parquet", "c.parquet.gz"])
def test_parquet_is_read_as_pandas_saves_it(tmp_path, name):
    frame = pd.DataFrame({"drive_id": [12345678901, None]}, pd.RangeIndex(7, 9, name="clip_id"))
    frame.to_parquet(tmp_path / name, compression="gzip")
    table = read_table(tmp_path / name, "clips").fillna("")
    assert table.to_dict("list") == {"clip_id": ["7", "8"], "drive_id": ["12345678901", ""]}


def test_a_folder_of_parquet_files_is_one_table(tmp_path):
    for part in "ab":
        write_table(pd.DataFrame({"clip_id": [part]}), tmp_path / f"c.parquet/{part}.parquet")
    (tmp_path / "c.parquet/_SUCCESS").touch()
    assert read_table(tmp_path / "c.parquet", "clips")["clip_id"].tolist() == ["a", "b"]


@pytest.mark.parametrize("late", ['"2024-05-01"', "12345678901234567890"])
def test_a_json_id_that_first_appears_late_stays_as_written(tmp_path, late):
    (tmp_path / "c.jsonl").write_text('{"clip_id": "a"}\n' * 200 + f'{{"clip_id": "b", "drive_id": {late}}}')
    assert read_table(tmp_path / "c.jsonl", "clips")["drive_id"][200] == late.strip('"')


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("c.csv", b"", "is empty"),
        ("c.csv", b"id,text\n1,a\n", "No column 'clip_id'.*'id', 'text'.*`id_column=`"),
        ("c.csv", "clip_id,caption\n1,café\n".encode("cp1252"), "not UTF-8"),
        ("c.csv", "clip_id,caption\n1,a\n".encode("utf-16"), "not UTF-8"),
        ("c.csv", b'clip_id,caption\n1,"open\n2,b\n3,c\n', "never closed"),
        ("c.csv", b"clip_id,caption\n1,a,b\n", "Line 2 .* 3 cells.*'1,a,b'.*quotation marks"),
        ("c.csv", b'clip_id,caption\n1,"open\n2,b\n3,"c"\n4,d\n', "Line 2 .*never closed"),
        ("c.csv", b'clip_id,caption\n1,"open\n2,a 5" nail\n', "Line 2 .*never closed"),
        ("c.csv", b"clip_id,caption\n1,first line\nsecond line\n", "Line 3 .* 1 cell,"),
        ("c.csv", b"clip_id,caption,city\n1,a,b\n2,cu", "cut short"),
        ("c.csv", b'clip_id,caption\n1,"a, b"\n2,"c, ""d"" an', "cut short"),
        ("c.csv", b"Clip ID,CLIP_ID,caption\n1,2,a\n", "more than one column named 'clip_id'"),
        ("c.jsonl", b'[{"clip_id": "1", "caption": "a"}]', "lines=True"),
        ("c.csv", b"clip_id,caption,caption\n1,a,b\n", "more than one column"),
        ("c.csv.gz", gzip.compress(b"clip_id,caption\n" + b"1,a\n" * 99, mtime=0)[:-12], "Cannot read"),
        ("c.jsonl", b'{"clip_id": "1", "caption": "a"}\n{"clip_id": "2", "cap', "Line 2"),
        ("c.parquet", b"not parquet", "Cannot read"),
        ("c.xls", b"PK", r"not a table.*\.csv"),
        ("c.xlsx", b"PK", "Save it as .xlsx again"),
        ("c.json", b'[{"clip_id": "a"}, {"cl', "not whole JSON"),
        ("c.json", b'{"a": "x", "a": "y"}', "repeats the key 'a'"),
        ("c.json", b'{"videos": [{"a": 1}], "sentences": [{"b": 2}]}', "several lists of records"),
        ("c.json", b"null", "Give a"),
        ("c.json", b" ", "is empty"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=cause):
        read_table(tmp_path / name, "captions", ["clip_id", "caption"])


def test_an_alias_takes_the_standard_name_and_loses_no_column():
    frame = pd.DataFrame({"drive_id": [1], "clip_id": ["old"], "Text": ["a"]})
    table = read_table(frame, "captions", ["clip_id", "caption"], {"clip_id": "drive_id", "caption": "text"})
    assert table.iloc[0].to_dict() == {
        "drive_id": "1",
        "clip_id": "1",
        "original_clip_id": "old",
        "caption": "a",
    }


def test_repeats_are_counted_and_conflicts_refused(caplog):
    table = pd.DataFrame({"clip_id": ["a", "a", "b"], "domain": ["x", "x", "y"]})
    assert deduplicate(table, "clip_id", ["domain"], "t")["clip_id"].tolist() == ["a", "b"]
    assert "1 duplicate row" in caplog.text
    with pytest.raises(InputError, match="different domain: 'a'"):
        deduplicate(table.assign(domain=["x", "z", "y"]), "clip_id", ["domain"], "t")


def test_an_empty_json_object_can_travel_into_parquet(tmp_path):
    (tmp_path / "c.jsonl").write_text('{"clip_id": "a", "extras": {}}')
    write_table(read_table(tmp_path / "c.jsonl", "clips"), tmp_path / "c.parquet")
    assert read_table(tmp_path / "c.parquet", "clips")["extras"].tolist() == ["{}"]


@pytest.mark.parametrize("late", ['{"n": 1.5}', '{"n": 1}{"new": "x"}', '{"none": [1]}', '{"n": "a"}'])
def test_json_lines_may_change_after_their_first_rows(tmp_path, late):
    (tmp_path / "c.jsonl").write_text('{"n": 1, "none": null}\n' * 2000 + late)
    last = read_table(tmp_path / "c.jsonl", "clips").iloc[-1].dropna()
    expected = json.loads(late[late.rindex("{") :])
    assert {name: np.asarray(cell).tolist() for name, cell in last.items()} == expected


def test_read_table_needs_only_the_path(tmp_path):
    (tmp_path / "a.csv").write_text("Clip ID\n007\n")
    assert read_table(tmp_path / "a.csv")["clip_id"].tolist() == ["007"]
    with pytest.raises(InputError, match=r"The input table .*b\.csv does not exist"):
        read_table(tmp_path / "b.csv")
