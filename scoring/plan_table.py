"""A table of plans, handed out scene by scene as arrays."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from ..drives.errors import InputError, some_of
from ..drives.tables import TableSource, describe, read_arrow

Rows = NDArray[np.int64]


class PlanTable:
    def __init__(self, source: TableSource) -> None:
        self.where = describe(source, "plans")
        table = read_arrow(source, "plans", ["token", "poses"])
        if not len(table):
            raise InputError(f"{self.where} has no rows. Give a row for each plan, with token and poses.")
        self.labels = table.drop_columns("poses")
        """Every column but the poses."""
        self.one_per_scene = "plan" not in table.column_names

        tokens = table["token"].fill_null("").combine_chunks().dictionary_encode()
        numbers = tokens.indices.to_numpy()
        self._order = np.argsort(numbers, kind="stable")
        self._poses = _checked(table["poses"], self.where)
        if (np.diff(numbers) < 0).any():
            self._poses = self._poses.take(self._order)
        stops = np.cumsum(np.bincount(numbers)).tolist()
        self.spans = dict(zip(tokens.dictionary.to_pylist(), map(slice, [0, *stops], stops), strict=False))
        """By token, where its rows lie once rows are grouped by token."""
        repeated = [token for token, span in self.spans.items() if token and span.stop - span.start > 1]
        if repeated and self.one_per_scene:
            raise InputError(
                f"{self.where} has several rows for token {some_of(repeated)}. "
                "Add a column 'plan' that tells a scene's plans apart, or keep one row a token."
            )

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def log_names(self) -> set[str] | None:
        """The logs that hold the tokens, if every row says."""
        if "log_name" in self.labels.column_names and not self.labels["log_name"].null_count:
            return {name.removesuffix(".pkl") for name in self.labels["log_name"].unique().to_pylist()}
        return None

    def rows(self, token: str) -> Rows:
        return self._order[self.spans[token]]

    def arrays(self, token: str) -> Iterator[tuple[Rows, NDArray[Any]]]:
        """Row numbers with their (P, n, 3) plans, for each n. Rows of any other shape are left out."""
        rows, start = self.rows(token), 0
        for plans in self._poses[self.spans[token]].chunks:
            lengths = _lengths(plans)
            misshapen = _lengths(plans.flatten()) != 3
            if misshapen.any():
                lengths[np.repeat(np.arange(len(plans)), lengths)[misshapen]] = 0
            for length in np.unique(lengths[lengths > 0]):
                chosen = np.flatnonzero(lengths == length)
                numbers = (plans if len(chosen) == len(plans) else plans.take(chosen)).flatten().flatten()
                yield rows[start + chosen], numbers.to_numpy(zero_copy_only=False).reshape(-1, length, 3)
            start += len(plans)


def _lengths(lists: pa.Array) -> NDArray[np.int32]:
    return pc.list_value_length(lists).fill_null(0).to_numpy(zero_copy_only=False, writable=True)


def _checked(poses: pa.ChunkedArray, where: str) -> pa.ChunkedArray:
    kind, depth = poses.type, 0
    while hasattr(kind, "value_field"):
        kind, depth = kind.value_type, depth + 1
    if pa.types.is_null(kind) and depth <= 2:
        return poses.cast(pa.list_(pa.list_(pa.float64())))
    if depth != 2 or not (pa.types.is_floating(kind) or pa.types.is_integer(kind)):
        raise InputError(
            f"Column 'poses' of {where} holds {poses.type}. "
            "Give each plan as a list of [x, y, heading] lists, as array.reshape(-1, 3).tolist() makes."
        )
    return poses
