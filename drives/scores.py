"""Score tables, NAVSIM's result files included, and the score of a clip."""

import logging
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from scipy.sparse import csr_array

from ..common.errors import InputError, pluralise, some_of
from ..tables.cells import column_of
from ..tables.epdms import SUB_SCORES
from ..tables.io import TableSource, read_table
from ..tables.rows import flags, numbers, require_filled
from ..tables.schema import Need, fold
from .human_filter import repair_scores

logger = logging.getLogger(__name__)

_SUMMARY_ROW = r"average(_\w+)?|pseudo_closed_loop|extended_pdm_score(_\w+)?"
_TWO_STAGE_TOTALS = ("extended_pdm_score_combined", "extended_pdm_score", "pseudo_closed_loop")


class ClipRows:
    """Averages a table's rows by clip. A row names its clip by `clip_id`, or else by one of its `tokens`.

    A token may also be a clip's id.
    """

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
        of_ids = _averaging_matrix(id_numbers, np.arange(len(rows)), (len(ids), len(rows)))
        self._shares = csr_array(_averaging_matrix(owners, matches, (len(clips), len(ids))) @ of_ids)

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


def _averaging_matrix(
    groups: NDArray[np.intp], members: NDArray[np.intp], shape: tuple[int, int]
) -> csr_array:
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


def read_score_rows(
    source: TableSource, needs: Sequence[Need], score_column: str, id_column: str
) -> pd.DataFrame:
    """Every row, as a scene that cannot be scored may still have a planner's features."""
    aliases = {"score": score_column, "clip_id": id_column}
    return read_table(source, "scores", [("clip_id", "token"), *needs], aliases)


def usable_scores(table: pd.DataFrame, where: str, score_column: str) -> pd.DataFrame:
    """Rows with a usable `score`, and whichever sub-scores the table has, as floats.

    NAVSIM's summary rows and invalid rows are left out.
    """
    table = table.drop(columns="features", errors="ignore").assign(score=numbers(table, "score", where))
    for name in SUB_SCORES:
        stages = [column for column in (name, f"{name}_stage_one", f"{name}_stage_two") if column in table]
        if stages:
            table[name] = np.fmax.reduce([numbers(table, column, where) for column in stages])

    if (ids := _navsim_ids(table)) is not None:
        table = table[~ids.str.fullmatch(_SUMMARY_ROW)]
    rows = len(table)
    if "valid" in table:
        table = table[flags(table, "valid", where, if_empty=True)]
    if fold(score_column) == "score":
        table = table.assign(score=repair_scores(table, where))
    table = table[np.isfinite(table["score"])]
    if table.empty:
        raise InputError(f"{where} has no valid row with a {score_column}. Score the clips again.")
    if len(table) < rows:
        logger.warning(
            f"Left out {pluralise(rows - len(table), 'row')} of {where}: invalid, or without a score."
        )
    return table


def two_stage_total(table: pd.DataFrame, where: str) -> float | None:
    """A two-stage result file's own total, which its rows cannot give. None for any other table."""
    if (ids := _navsim_ids(table)) is None:
        return None
    totals = pd.Series(numbers(table[ids.isin(_TWO_STAGE_TOTALS)], "score", where)).dropna()
    return float(totals.iloc[-1]) if len(totals) else None


def _navsim_ids(table: pd.DataFrame) -> pd.Series | None:
    """The column that names NAVSIM's summary rows. None if the table cannot be one of its result files."""
    if "token" in table:
        return table["token"]
    return table["clip_id"] if any(name in table for name in SUB_SCORES) else None


def report_repeats(scores: pd.DataFrame, where: str) -> None:
    ids = scores[[name for name in ("clip_id", "token") if name in scores]]
    if repeats := int(ids.duplicated().sum()):
        if "plan" in scores:
            logger.warning(f"{where} scores several plans a scene. Each scene gets the mean of them all.")
        else:
            logger.warning(f"{where} repeats an id in {pluralise(repeats, 'row')}. Repeats are averaged.")


def clip_scores(clips: pd.DataFrame, scores: pd.DataFrame, where: str) -> pd.Series:
    """The mean score of each clip's rows, NaN where it has none."""
    rows = ClipRows(clips, scores, where)
    if rows.has_repeats:
        report_repeats(scores, where)
    means = pd.Series(rows.mean(scores["score"].to_numpy(float)), clips.index, name="score")
    if means.isna().all():
        raise InputError(
            f"No score in {where} matches a clip. Its {rows.key} has {some_of(rows.unused)}; the clips are "
            f"{some_of(clips['clip_id'])}. Score these clips, or name the right column with `id_column=`."
        )
    if len(unused := rows.unused):
        logger.info(
            f"{where} has {pluralise(len(unused), rows.key)} of none of these clips: {some_of(unused)}."
        )
    return means
