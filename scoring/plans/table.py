"""A table of plans, handed out scene by scene as arrays."""

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from numpy.typing import NDArray

from ...common.errors import InputError, some_of
from ...drives.scene import Floats
from ...tables.cells import as_numbers, as_text, is_text, list_depth, number_lists
from ...tables.formats.parquet import open_parquet, read_parquet
from ...tables.formats.unpacking import reading
from ...tables.io import TableSource, describe, read_arrow
from ...tables.schema import fold, with_standard_columns
from .submission import is_submission, read_submission
from .timing import (
    QUANTITIES,
    Quantity,
    Timing,
    clip_to_scored_horizon,
    is_trajectory,
    poses_of,
    resolve_horizons,
    timings_from_options,
    timings_from_samplings,
)

SAMPLING = "trajectory_sampling"
_SPELLINGS: dict[Quantity, tuple[str, ...]] = {
    "time_horizon": ("time_horizon", "horizon"),
    "interval_length": ("interval_length", "interval", "step_time", "dt"),
    "num_poses": ("num_poses",),
}
_QUANTITY_OF: dict[str, Quantity] = {
    fold(prefix + name + unit): quantity
    for quantity, names in _SPELLINGS.items()
    for name in names
    for prefix in ("", SAMPLING, f"{SAMPLING}.")
    for unit in ("", "_s", "_sec", "_seconds")
}

Rows = NDArray[np.int64]
PlanSource: TypeAlias = TableSource | pd.Series | Mapping[str, Any]
"""A table, NAVSIM's submission file, or a plan for each token."""
BAD_SHAPE = "The plan is empty or unreadable, or one of its poses is not [x, y, heading]."
_ROWS_PER_READ = 16_384
_PLANS_WORTH_STREAMING = 1024


def timings_from_columns(labels: pa.Table, where: str) -> list[Timing]:
    columns: list[tuple[str, Any]] = []
    for name, column in zip(labels.column_names, labels.columns, strict=True):
        columns += _sampling_fields(column, where) if fold(name) == fold(SAMPLING) else [(name, column)]
    return [
        Timing(name + " {:g}", _QUANTITY_OF[fold(name)], np.asarray(as_numbers(column, name, where), float))
        for name, column in columns
        if fold(name) in _QUANTITY_OF
    ]


def _sampling_fields(sampling: Any, where: str) -> list[tuple[str, Any]]:
    """Of a struct, or of the text that a CSV holds for a dict or a `TrajectorySampling`."""
    if pa.types.is_struct(sampling.type):
        return list(zip(sampling.type.names, sampling.flatten(), strict=True))
    text = as_text(sampling, SAMPLING, where)
    pattern = r"""['"]?\s*[=:]\s*(?:np\.\w+\()?(?P<value>[^,})]*)"""
    return [(name, pc.struct_field(pc.extract_regex(text, name + pattern), "value")) for name in QUANTITIES]


class PlanTable:
    """Plans by token. A Parquet file with many plans a scene, each scene's rows together, is streamed."""

    def __init__(
        self, source: PlanSource, horizon: float | None = None, interval: float | None = None
    ) -> None:
        self._timings = timings_from_options(horizon, interval)
        self.where = describe(source, "plans")
        source = _as_table(read_submission(Path(self.where)) if is_submission(source) else source)
        self._stream = _PoseStream.open(source)
        table = self._stream.labels if self._stream else read_arrow(source, "plans", ["token", "poses"])
        if not len(table):
            raise InputError(f"{self.where} has no rows. Give a row for each plan, with token and poses.")
        self.labels = table.select([name for name in table.column_names if name != "poses"])
        """Every column but the poses."""
        self.one_per_scene = "plan" not in table.column_names
        self._timings += timings_from_columns(self.labels, self.where)

        tokens = table["token"].fill_null(pa.scalar("")).combine_chunks().dictionary_encode()
        numbers = tokens.indices.to_numpy()
        self._order = np.argsort(numbers, kind="stable")
        grouped = bool((np.diff(numbers) >= 0).all())
        if self._stream and not (grouped and len(table) >= _PLANS_WORTH_STREAMING * len(tokens.dictionary)):
            self._stream, table = None, read_arrow(source, "plans")
        if not self._stream:
            poses = _parse_poses(table["poses"], self.where)
            self._poses: Any = poses if grouped else poses.take(self._order)
        stops = np.cumsum(np.bincount(numbers)).tolist()
        self.spans = dict(
            zip(map(str, tokens.dictionary.to_pylist()), map(slice, [0, *stops], stops), strict=False)
        )
        """By token, where its rows lie once rows are grouped by token."""
        repeated = [token for token, span in self.spans.items() if token and span.stop - span.start > 1]
        if repeated and self.one_per_scene:
            raise InputError(
                f"{self.where} has several rows for token {some_of(repeated)}. "
                "Add a column 'plan' that tells a scene's plans apart, or keep one row a token."
            )
        if not self._stream:  # Refuse a wrong horizon before any work.
            self._resolve_horizons(self._order, _lengths(self._poses))

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def is_streamed(self) -> bool:
        """If so, `arrays` must be asked for tokens in the order of `spans`."""
        return self._stream is not None

    @property
    def log_names(self) -> set[str] | None:
        """The logs that hold the tokens, if every row says."""
        if "log_name" in self.labels.column_names and not self.labels["log_name"].null_count:
            return {str(name).removesuffix(".pkl") for name in self.labels["log_name"].unique().to_pylist()}
        return None

    @property
    def bytes_held(self) -> int:
        return self.labels.nbytes + (0 if self._stream else self._poses.nbytes)

    def rows(self, token: str) -> Rows:
        return self._order[self.spans[token]]

    def arrays(self, token: str) -> Iterator[tuple[Rows, NDArray[Any]]]:
        """Row numbers with their (P, n, 3) plans of 4 s, for each n. Misshapen rows are left out."""
        span = self.spans[token]
        if not self.one_per_scene:
            chunks = self._stream.read(span) if self._stream else self._poses[span].chunks
            yield from ((self._order[at], plans) for at, plans in self._convert(chunks, span.start))
            return
        for positions, plans in self._converted_whole:
            first, stop = positions.searchsorted([span.start, span.stop]).tolist()
            if first < stop:
                yield self._order[positions[first:stop]], plans[first:stop]

    @cached_property
    def _converted_whole(self) -> list[tuple[Rows, NDArray[Any]]]:
        """Converting a single plan costs a fifth as much as scoring it, so these are done together."""
        firsts = range(0, len(self), _ROWS_PER_READ)
        return list(
            self._convert((self._poses[at : at + _ROWS_PER_READ].combine_chunks() for at in firsts), 0)
        )

    def _convert(self, chunks: Iterable[Any], start: int) -> Iterator[tuple[Rows, NDArray[Any]]]:
        """Positions among the rows grouped by token, where the chunks begin at `start`, with their plans."""
        for plans in chunks:
            lengths = _lengths(plans)
            misshapen = _lengths(plans.flatten()) != 3
            if misshapen.any():
                lengths[np.repeat(np.arange(len(plans)), lengths)[misshapen]] = 0
            seconds = self._resolve_horizons(self._order[start : start + len(plans)], lengths)
            for length in np.unique(lengths[lengths > 0]):
                chosen = np.flatnonzero(lengths == length)
                numbers = (plans if len(chosen) == len(plans) else plans.take(chosen)).flatten().flatten()
                poses = numbers.to_numpy(zero_copy_only=False).reshape(-1, length, 3)
                yield start + chosen, clip_to_scored_horizon(poses, seconds[chosen])
            start += len(plans)

    def _resolve_horizons(self, rows: Rows, poses: NDArray[np.int32]) -> Floats:
        def name_of(at: int) -> str:
            return f"A plan for token {self.labels['token'][int(rows[at])]} in {self.where}"

        return resolve_horizons(poses, [timing.of(rows) for timing in self._timings], name_of)


class _PoseStream:
    def __init__(self, path: Path, file: pq.ParquetFile) -> None:
        self.labels = with_standard_columns(read_parquet(path, without="poses"), {}, str(path))
        self._path = path
        self._batches = file.iter_batches(_ROWS_PER_READ, columns=["poses"], use_threads=False)
        self._batch, self._first_row = pa.array([]), 0

    @classmethod
    def open(cls, source: TableSource) -> "_PoseStream | None":
        """None for whatever `read_arrow` should read, or refuse, instead."""
        if isinstance(source, str | os.PathLike) and Path(source).suffix == ".parquet":
            with suppress(pa.ArrowException, OSError):
                file = open_parquet(Path(source))
                kinds = {field.name: field.type for field in file.schema_arrow}
                if {"token", "plan", "poses"} <= kinds.keys() and pa.types.is_nested(kinds["poses"]):
                    stream = cls(Path(source), file)
                    # `read_arrow` drops blank rows, so its poses would not line up with these labels.
                    return None if stream.labels["token"].null_count else stream
        return None

    def read(self, span: slice) -> Iterator[Any]:
        row = span.start
        while row < span.stop:
            while row >= self._first_row + len(self._batch):
                self._first_row += len(self._batch)
                with reading(self._path):
                    self._batch = _parse_poses(next(self._batches)["poses"], str(self._path))
            part = self._batch[row - self._first_row : span.stop - self._first_row]
            row += len(part)
            yield part


def _as_table(source: PlanSource) -> TableSource:
    """Python objects in a table's cells become what a file would hold."""
    if isinstance(source, Mapping) and {"token", "poses"} <= source.keys():
        source = pd.DataFrame({name: list(values) for name, values in source.items()})
    elif isinstance(source, Mapping | pd.Series):
        source = pd.DataFrame(list(source.items()), columns=["token", "poses"])
    if not isinstance(source, pd.DataFrame):
        return source
    if "poses" not in source and "trajectory" in source:
        source = source.rename(columns={"trajectory": "poses"})
    if "poses" not in source:
        return source
    cells = source["poses"].tolist()
    if any(map(is_trajectory, cells)):
        samplings = [getattr(cell, SAMPLING, None) for cell in cells]
        source = _with_sampling(source, f"{SAMPLING}.", samplings)
    if SAMPLING in source and any(hasattr(cell, QUANTITIES[0]) for cell in source[SAMPLING]):
        source = _with_sampling(source.drop(columns=SAMPLING), f"{SAMPLING}_", source[SAMPLING].tolist())
    return source.assign(poses=_to_arrow_lists([poses_of(cell) for cell in cells]))


def _with_sampling(table: pd.DataFrame, prefix: str, samplings: list[Any]) -> pd.DataFrame:
    return table.assign(**{prefix + each.quantity: each.values for each in timings_from_samplings(samplings)})


def _to_arrow_lists(cells: list[Any]) -> Any:
    """The (n, 3) arrays that a planner gives, without the cost of making lists of them."""
    if cells and all(isinstance(cell, np.ndarray) and cell.shape[1:] == (3,) for cell in cells):
        poses = pa.FixedSizeListArray.from_arrays(pa.array(np.concatenate(cells).ravel()), 3)
        offsets = pa.array(np.cumsum([0, *map(len, cells)]), pa.int64())
        return pd.arrays.ArrowExtensionArray(pa.LargeListArray.from_arrays(offsets, poses))
    return cells


def _lengths(lists: Any) -> NDArray[np.int32]:
    return np.array(pc.list_value_length(lists).fill_null(0))


def _parse_poses(poses: Any, where: str) -> Any:
    """Lists of lists of numbers. A cell of text that is no such thing becomes null, unless all are so."""
    if is_text(poses.type):
        lists, _ = number_lists(poses, 2)
        poses = poses if lists.null_count == len(lists) else lists
    if poses.type in (pa.null(), pa.list_(pa.null()), pa.list_(pa.list_(pa.null()))):
        return poses.cast(pa.list_(pa.list_(pa.float64())))
    if list_depth(poses.type) != 2:
        raise InputError(
            f"Column 'poses' of {where} holds {poses.type}. "
            "Give each plan as a list of [x, y, heading] lists, as array.reshape(-1, 3).tolist() makes."
        )
    return poses
