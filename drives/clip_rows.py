"""Match the rows of a table about scenes or clips to clips, and average them for each."""

from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from scipy.sparse import csr_array

from .cells import column_of
from .rows import require_filled


class ClipRows:
    """A row names its clip by `clip_id`, or else by a token that is a clip's id or one of its `tokens`."""

    def __init__(self, clips: pd.DataFrame, rows: pd.DataFrame, where: str) -> None:
        has_clip_ids = "clip_id" in rows and rows["clip_id"].notna().any()
        self.key = key = "token" if "token" in rows and not has_clip_ids else "clip_id"
        if key == "clip_id" and "token" in rows:
            rows = rows.assign(clip_id=rows["clip_id"].fillna(rows["token"]))
        require_filled(rows, key, where)
        id_numbers, ids = pd.factorize(rows[key])
        self.has_repeats = len(ids) < len(rows)
        matches, owners = _positions(pa.array(clips["clip_id"]), ids), np.arange(len(clips))
        if "token" in rows and "tokens" in clips and (matches < 0).any():
            tokens, holders = _tokens_of(clips["tokens"][matches < 0])
            owners = np.concatenate([owners, owners[matches < 0][holders]])
            matches = np.concatenate([matches, _positions(tokens, ids)])
        owners, matches = owners[matches >= 0], matches[matches >= 0]
        self.unused = ids.delete(matches)
        """The ids of no clip."""
        of_ids = _averaging(id_numbers, np.arange(len(rows)), (len(ids), len(rows)))
        self._shares = csr_array(_averaging(owners, matches, (len(clips), len(ids))) @ of_ids)

    def mean(
        self, values: NDArray[np.floating], weights: NDArray[np.floating] | None = None
    ) -> NDArray[np.floating]:
        """From a number or a vector for each row, to one for each clip: NaN where it has no row."""
        shares, rows = self._shares, np.diff(self._shares.indptr)
        if weights is not None:
            weighted = shares.data * weights[shares.indices] / np.repeat(shares @ weights, rows)
            shares = csr_array((weighted, shares.indices, shares.indptr), shares.shape)
        means = shares.astype(values.dtype) @ values
        means[rows == 0] = np.nan
        return means


def _averaging(groups: NDArray[np.intp], members: NDArray[np.intp], shape: tuple[int, int]) -> csr_array:
    return csr_array((1 / np.bincount(groups)[groups], (groups, members)), shape)


def _positions(wanted: Any, ids: pd.Index) -> NDArray[np.intp]:
    """Where each is in `ids`, or -1."""
    found = pc.index_in(wanted.cast(pa.large_string()), pa.array(ids.astype("str"), pa.large_string()))
    return np.asarray(found.fill_null(-1), np.intp)


def _tokens_of(cells: pd.Series) -> tuple[Any, NDArray[np.intp]]:
    """Every token, and the position of the cell that holds it."""
    lists = column_of(cells)
    if not pa.types.is_nested(lists.type):
        return lists, np.arange(len(lists))
    return pc.list_flatten(lists), np.asarray(pc.list_parent_indices(lists), np.intp)
