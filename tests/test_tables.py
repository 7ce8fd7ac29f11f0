import gzip

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from drivemosaic import InputError, read_table, write_table
from drivemosaic.drives.rows import numbers, one_row_each

FORMATS = ["csv", "tsv", "jsonl", "parquet", "csv.gz", "jsonl.gz", "parquet.gz"]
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


@given(st.lists(st.text("'=+-@\t\n\",;|( )a1é", min_size=1), min_size=1, max_size=5))
def test_free_text_cannot_run_in_a_spreadsheet_and_reads_back(tmp_path_factory, texts):
    path = tmp_path_factory.mktemp("text") / "c.csv"
    write_table(pd.DataFrame({"clip_id": "a", "caption": texts}), path)
    assert read_table(path, "captions", ["caption"])["caption"].tolist() == texts
    for cell in pd.read_csv(path, dtype=str, na_filter=False)["caption"]:
        assert cell[0] not in "=\t" and not (cell[0] in "+-@" and set(cell) & set("(|"))


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("c.csv", b"", "is empty"),
        ("c.csv", b"id,text\n1,a\n", "No column 'clip_id'.*'id', 'text'.*--id-column"),
        ("c.csv", "clip_id,caption\n1,café\n".encode("cp1252"), "not UTF-8"),
        ("c.csv", "clip_id,caption\n1,a\n".encode("utf-16"), "not UTF-8"),
        ("c.csv", b'clip_id,caption\n1,"open\n2,b\n3,c\n', "never closed"),
        ("c.csv", b"clip_id,caption\n1,a,b\n", "Expected 2 columns, got 3: 1,a,b"),
        ("c.csv", b"clip_id,caption,caption\n1,a,b\n", "more than one column"),
        ("c.csv.gz", gzip.compress(b"clip_id,caption\n" + b"1,a\n" * 99)[:-12], "Cannot read"),
        ("c.jsonl", b'{"clip_id": "1", "caption": "a"}\n{"clip_id": "2", "cap', "Line 2"),
        ("c.parquet", b"not parquet", "Cannot read"),
        ("c.xlsx", b"PK", r"not a table.*\.csv"),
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
    assert one_row_each(table, "clip_id", ["domain"], "t")["clip_id"].tolist() == ["a", "b"]
    assert "1 duplicate row" in caplog.text
    with pytest.raises(InputError, match="different domain: 'a'"):
        one_row_each(table.assign(domain=["x", "z", "y"]), "clip_id", ["domain"], "t")


def test_a_failed_write_leaves_the_earlier_file(tmp_path):
    write_table(pd.DataFrame({"clip_id": ["a"]}), tmp_path / "c.csv")
    with pytest.raises(ValueError, match="UTF8"):
        write_table(pd.DataFrame({"clip_id": [b"\xff"]}), tmp_path / "c.csv")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["clip_id\na\n"]
