import gzip

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from drivemosaic import InputError, read_table, write_table
from drivemosaic.drives import limits
from drivemosaic.scoring.plan_table import PlanTable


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
    [("MOST_BYTES", "when unpacked"), ("MOST_ROWS", "3 rows"), ("MOST_COLUMNS", "3 columns")],
)
def test_each_limit_holds_in_each_format(tmp_path, monkeypatch, extension, limit, cause):
    write_table(pd.DataFrame(np.ones((4, 4))), tmp_path / f"t.{extension}")
    monkeypatch.setattr(limits, limit, 3)
    with pytest.raises(InputError, match=cause):
        read_table(tmp_path / f"t.{extension}", "clips")


def test_repeated_text_in_parquet_counts_each_time(tmp_path, monkeypatch):
    write_table(pd.DataFrame({"caption": ["a" * 1000] * 1000}), tmp_path / "c.parquet")
    monkeypatch.setattr(limits, "MOST_BYTES", 100_000)
    with pytest.raises(InputError, match="when unpacked"):
        read_table(tmp_path / "c.parquet", "captions")


def test_streamed_poses_do_not_count(tmp_path, monkeypatch):
    plans = pa.table({"token": ["a"] * 1024, "plan": range(1024), "poses": [[[0.0] * 3] * 8] * 1024})
    write_table(plans, tmp_path / "plans.parquet")
    monkeypatch.setattr(limits, "MOST_BYTES", 100_000)
    assert len(PlanTable(tmp_path / "plans.parquet")) == 1024
    with pytest.raises(InputError, match="when unpacked"):
        read_table(tmp_path / "plans.parquet", "plans")
