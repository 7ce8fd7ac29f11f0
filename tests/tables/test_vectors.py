import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from drivemosaic import InputError, read_table, write_table
from drivemosaic.tables import rows
from drivemosaic.tables.rows import vectors

EXPECTED = np.array([[np.nan] * 3, [0.5, -2e-7, 3], [np.nan] * 3, [4, 5, np.nan]], np.float32)
CELLS = [None, EXPECTED[1], None, EXPECTED[3]]


@pytest.fixture(autouse=True, params=[1, 100])
def _batch_size(request, monkeypatch):
    monkeypatch.setattr(rows, "_VECTORS_PER_BATCH", request.param)


def check(source):
    found = vectors(read_table(source, "scores"), "features", "scores")
    assert found.dtype == np.float32
    np.testing.assert_array_equal(found, EXPECTED)


@pytest.mark.parametrize("extension", ["csv", "jsonl", "parquet"])
@pytest.mark.parametrize("kind", [pa.list_(pa.float32()), pa.large_list(pa.float64())])
def test_vectors_come_back_from_each_format(tmp_path, extension, kind):
    table = pa.table({"clip_id": list("abcd"), "features": pa.array(CELLS).cast(kind)})
    write_table(table, tmp_path / f"s.{extension}")
    check(tmp_path / f"s.{extension}")


def test_fixed_size_lists_are_vectors(tmp_path):
    lists = pa.FixedSizeListArray.from_arrays(pa.array(EXPECTED.ravel()), 3)
    write_table(pa.table({"features": lists}), tmp_path / "s.parquet")
    check(tmp_path / "s.parquet")


@pytest.mark.parametrize("form", [np.array, list, tuple, np.ndarray.tolist, lambda cell: cell.astype(float)])
def test_vectors_are_read_from_a_frame_and_as_pandas_prints_them(tmp_path, form):
    frame = pd.DataFrame({"clip_id": list("abcd"), "features": [np.nan, form(CELLS[1]), [], CELLS[3]]})
    np.testing.assert_array_equal(vectors(frame, "features", "scores"), EXPECTED)
    frame.to_csv(tmp_path / "s.csv")
    check(tmp_path / "s.csv")


@pytest.mark.parametrize(
    ("cell", "cause"),
    [
        ("[1, 2, 3]", r"of 2 and of 3 numbers \(clip_id 'b'\)"),
        (str(np.arange(2000.0)), "shortened"),
        ("[1, 2", "is not one"),
        ("[1, two]", "is not one"),
        ("[[1, 2]]", "is not one"),
    ],
)
def test_bad_vectors_are_refused_only_by_what_needs_them(cell, cause):
    table = read_table(pd.DataFrame({"clip_id": ["a", "b"], "features": ["[1, 2]", cell]}), "scores")
    with pytest.raises(InputError, match=cause):
        vectors(table, "features", "scores")
