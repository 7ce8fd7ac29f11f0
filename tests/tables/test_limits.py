import gzip
import json
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from drivemosaic import InputError, read_table, write_table
from drivemosaic.scoring.plans.table import PlanTable
from drivemosaic.tables import limits
from drivemosaic.tables.formats import json_files, parquet


@pytest.mark.parametrize("extension", ["csv", "jsonl", "parquet"])
def test_a_gzip_bomb_is_refused_before_its_end(tmp_path, extension):
    path = tmp_path / f"c.{extension}.gz"
    path.write_bytes(gzip.compress(b"1,a\n" * (1 << 20)) * 50 + b"damage that is never reached")
    with pytest.raises(InputError, match="200 times its size"):
        read_table(path, "captions")


def test_a_small_file_may_expand_any_amount(tmp_path):
    (tmp_path / "c.csv.gz").write_bytes(gzip.compress(b"clip_id\n" + b"a\n" * 100_000))
    assert len(read_table(tmp_path / "c.csv.gz", "clips")) == 100_000


@pytest.mark.parametrize("extension", ["csv", "jsonl", "parquet"])
@pytest.mark.parametrize("rows_before", [0, 200])
def test_a_long_cell_is_read_and_a_giant_one_refused(tmp_path, extension, rows_before):
    def saved(length):
        captions = [*["a"] * rows_before, "b" * length]
        write_table(pd.DataFrame({"clip_id": "c", "caption": captions}), tmp_path / f"c.{extension}")
        return tmp_path / f"c.{extension}"

    assert len(read_table(saved(3 << 20), "captions")["caption"].iloc[-1]) == 3 << 20
    for length in (5 << 20, 17 << 20):
        with pytest.raises(InputError, match="limit of 4 MiB"):
            read_table(saved(length), "captions")


@pytest.mark.parametrize("extension", ["csv", "csv.gz", "jsonl", "parquet"])
@pytest.mark.parametrize(
    ("limit", "cause"),
    [("MAX_BYTES", "when unpacked"), ("MAX_ROWS", "3 rows"), ("MAX_COLUMNS", "3 columns")],
)
def test_each_limit_holds_in_each_format(tmp_path, monkeypatch, extension, limit, cause):
    write_table(pd.DataFrame(np.ones((4, 4))), tmp_path / f"t.{extension}")
    monkeypatch.setattr(limits, limit, 3)
    with pytest.raises(InputError, match=cause):
        read_table(tmp_path / f"t.{extension}", "clips")


def test_repeated_text_in_parquet_counts_each_time(tmp_path, monkeypatch):
    write_table(pd.DataFrame({"caption": ["a" * 1000] * 1000}), tmp_path / "c.parquet")
    monkeypatch.setattr(limits, "MAX_BYTES", 100_000)
    with pytest.raises(InputError, match="when unpacked"):
        read_table(tmp_path / "c.parquet", "captions")


def test_streamed_poses_do_not_count(tmp_path, monkeypatch):
    plans = pa.table({"token": ["a"] * 1024, "plan": range(1024), "poses": [[[0.0] * 3] * 8] * 1024})
    write_table(plans, tmp_path / "plans.parquet")
    monkeypatch.setattr(limits, "MAX_BYTES", 100_000)
    assert len(PlanTable(tmp_path / "plans.parquet")) == 1024
    with pytest.raises(InputError, match="when unpacked"):
        read_table(tmp_path / "plans.parquet", "plans")


@pytest.fixture
def nothing_is_unpacked(monkeypatch):
    def fail(*_):
        pytest.fail("The table was read before its limit was checked.")

    def only_with_known_keys(path, kinds, other_keys="infer"):
        return read(path, kinds, other_keys) if other_keys == "error" else fail()

    read = json_files._read_with_arrow
    monkeypatch.setattr(parquet, "_read_file", fail)
    monkeypatch.setattr(json_files, "_read_with_arrow", only_with_known_keys)


def repeated(value, times, nulls=0):
    return pa.DictionaryArray.from_arrays(pa.array([None] * nulls + [0] * times, pa.int32()), [value])


@pytest.mark.parametrize("name", ["t.parquet", "t.parquet.gz", "shards"])
@pytest.mark.parametrize(
    "column",
    [
        lambda: repeated("a" * (1 << 20), 20_000),
        lambda: repeated("a" * (1 << 20), 2000, nulls=1),
        lambda: pa.ListArray.from_arrays([0, 0, 20_000], repeated("a" * (1 << 20), 20_000)),
        lambda: pa.StructArray.from_arrays([repeated("", 20_000), repeated("a" * (1 << 20), 20_000)], "ab"),
        lambda: pa.MapArray.from_arrays([0, 9000], pa.array(range(9000)), repeated("a" * (1 << 20), 9000)),
        lambda: repeated(b"a" * (1 << 20), 20_000),
    ],
    ids=["text", "null first", "list", "struct", "map", "bytes"],
)
def test_repeats_in_parquet_are_refused_unread(tmp_path, nothing_is_unpacked, name, column):
    table, path = pa.table({"caption": column()}), tmp_path / name
    if name == "shards":
        path.mkdir()
        for start in range(0, len(table), 500):
            pq.write_table(table.slice(start, 500), path / f"{start}.parquet", compression="zstd")
    else:
        with pa.output_stream(str(path)) as stream:
            pq.write_table(table, stream, store_schema=False, compression="zstd")
    with pytest.raises(InputError, match="when unpacked"):
        read_table(path, "captions")


def test_shared_prefixes_in_parquet_count_each_time(tmp_path, monkeypatch, nothing_is_unpacked):
    table = pa.table({"caption": ["a" * 1000] * 1000})
    pq.write_table(table, tmp_path / "c.parquet", use_dictionary=False, column_encoding="DELTA_BYTE_ARRAY")
    monkeypatch.setattr(limits, "MAX_BYTES", 100_000)
    with pytest.raises(InputError, match="when unpacked"):
        read_table(tmp_path / "c.parquet", "captions")


def test_one_long_caption_among_many_is_not_taken_for_a_bomb(tmp_path):
    write_table({"caption": ["a" * (1 << 20), *["b"] * 50_000]}, tmp_path / "c.parquet")
    assert len(read_table(tmp_path / "c.parquet", "captions")) == 50_001


@pytest.mark.parametrize("extension", ["jsonl", "json"])
@pytest.mark.parametrize("rows_before", [0, 1500])
@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        (lambda: [json.dumps(dict.fromkeys(range(30_000), 1))] * 2, "20,000 columns"),
        (lambda: [json.dumps({key: 1}) for key in range(30_000)], "20,000 columns"),
        (lambda: [json.dumps({"tags": [{"a": {key: 1}}]}) for key in range(30_000)], "20,000 columns"),
        (lambda: [json.dumps({key: 1}) for key in range(19_000)], "empty cells"),
        (lambda: ['{"a": ' + "[" * 200 + "]" * 200 + "}"], "levels of nesting"),
        (lambda: ['{"a": ' * 100_000 + "1" + "}" * 100_000], "levels of nesting"),
    ],
    ids=["wide", "spread", "nested", "sparse", "deep", "too deep to parse"],
)
def test_json_is_refused_before_it_becomes_columns(
    tmp_path, nothing_is_unpacked, extension, rows_before, rows, cause
):
    lines = ['{"clip_id": "a"}'] * (1 + rows_before) + rows()
    (tmp_path / f"c.{extension}").write_text("\n".join(lines))
    with pytest.raises(InputError, match=cause):
        read_table(tmp_path / f"c.{extension}", "clips")


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        (lambda: "<row><c><v>1</v></c></row>" * 1_000_000, "200 times its size"),
        (lambda: '<row r="2000000000"><c><v>1</v></c></row>', "rows a sheet"),
        (lambda: "".join(f'<row><c r="XFD{n}"><v>1</v></c></row>' for n in range(1, 9999)), "empty cells"),
    ],
    ids=["bomb", "tall", "sparse"],
)
def test_a_huge_sheet_in_a_small_workbook_is_refused(tmp_path, rows, cause):
    openpyxl.Workbook().save(tmp_path / "empty.xlsx")
    with (
        zipfile.ZipFile(tmp_path / "empty.xlsx") as empty,
        zipfile.ZipFile(tmp_path / "c.xlsx", "w", zipfile.ZIP_DEFLATED) as full,
    ):
        for name in empty.namelist():
            text = empty.read(name).decode().replace("<sheetData />", "<sheetData></sheetData>")
            full.writestr(name, text.replace("<sheetData>", f"<sheetData>{rows()}"))
    with pytest.raises(InputError, match=cause):
        read_table(tmp_path / "c.xlsx", "clips")
