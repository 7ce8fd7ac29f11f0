"""Seeded properties of the readers and writers."""

import csv
import re

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from drivemosaic import write_table
from drivemosaic.tables.io import read_arrow, read_table
from drivemosaic.tables.rows import numbers

TEXTS = st.text("'=+-@\t\r\n\",;|#( )a1é夜\\", min_size=1, max_size=8)
IDS = st.one_of(
    st.sampled_from(["NA", "null", "nan", "True", "2024-05-01", "1e5", "1.10", "0x1f", "total"]),
    st.text("0123456789", min_size=1, max_size=22),
    TEXTS.map(str.strip).filter(bool),
)
FLOATS = st.floats(allow_nan=False)
SINGLES = st.floats(allow_nan=False, width=32)
ROWS = st.fixed_dictionaries(
    {
        "clip_id": IDS,
        "caption": st.none() | TEXTS,
        "start_s": st.none() | FLOATS,
        "tokens": st.none() | st.lists(st.text("0123456789e", min_size=1, max_size=16), max_size=3),
        "features": st.none() | st.lists(SINGLES, min_size=1, max_size=3),
        "poses": st.none() | st.lists(st.lists(FLOATS, min_size=3, max_size=3), min_size=1, max_size=2),
    }
)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("tables")


@pytest.mark.parametrize("extension", ["csv", "tsv.gz", "jsonl", "parquet"])
@settings(max_examples=40)
@given(st.lists(ROWS, min_size=1, max_size=5))
def test_a_table_reads_back_as_it_was_written(folder, extension, rows):
    table = pa.Table.from_pylist(rows)
    table = table.drop_columns("features").append_column(
        "features", table["features"].cast(pa.list_(pa.float32()))
    )
    write_table(table, folder / f"t.{extension}")
    assert read_arrow(folder / f"t.{extension}", "clips", ["clip_id"]).to_pylist() == rows


@settings(max_examples=60)
@given(st.lists(TEXTS, min_size=1, max_size=5), st.sampled_from(["str", "category"]))
def test_free_text_cannot_run_in_a_spreadsheet_and_reads_back(folder, texts, kind):
    write_table(pd.DataFrame({"clip_id": "a", "=note()": pd.Series(texts, dtype=kind)}), folder / "t.csv")
    assert read_table(folder / "t.csv", "captions", ["clip_id"])["=note()"].tolist() == texts
    with (folder / "t.csv").open(newline="", encoding="utf-8") as file:
        for _, cell in csv.reader(file):
            assert re.fullmatch(r"[+-][\d,]*\d", cell) or not re.match(r"\s*[=+\-@]", cell)


@settings(max_examples=80)
@given(
    rows=st.lists(st.tuples(st.integers(0, 999), TEXTS, st.floats(-1, 1)), min_size=1, max_size=4),
    delimiter=st.sampled_from(",;\t|"),
    line_end=st.sampled_from(["\n", "\r\n"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig"]),
    decimal=st.sampled_from(".,"),
    above=st.lists(st.sampled_from([[], ["Scores, by clip"], ["", "", ""], ["date", "today"]]), max_size=3),
    between=st.sampled_from([[], [[]], [["", "", ""]], [[" "]]]),
    heading=st.sampled_from([str, str.upper, " {} ".format, lambda name: name.replace("_", " ").title()]),
)
def test_how_a_csv_was_saved_changes_nothing(
    folder, rows, delimiter, line_end, encoding, decimal, above, between, heading
):
    ids, captions, scores = zip(*((f"{id:03}", f"a{text}", score) for id, text, score in rows), strict=True)
    with (folder / "t.csv").open("w", newline="", encoding=encoding) as file:
        # With "\n" as the line end, older Pythons leave a lone "\r" unquoted.
        quoting = csv.QUOTE_ALL if line_end == "\n" else csv.QUOTE_MINIMAL
        writer = csv.writer(file, delimiter=delimiter, lineterminator=line_end, quoting=quoting)
        writer.writerows([*above, map(heading, ["clip_id", "caption", "score"])])
        for id, caption, score in zip(ids, captions, scores, strict=True):
            writer.writerows([[id, caption, repr(score).replace(".", decimal)], *between])
    table = read_table(folder / "t.csv", "scores", ["clip_id", "score"])
    assert (tuple(table["clip_id"]), tuple(table["caption"])) == (ids, captions)
    np.testing.assert_array_equal(numbers(table, "score", "t"), scores)
