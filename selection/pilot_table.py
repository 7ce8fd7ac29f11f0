"""The pilots table: one row for each domain of each pilot training, with its validation score."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ..drives.errors import InputError, some_of
from ..drives.rows import labels, numbers
from ..drives.tables import TableSource, describe, read_table

_THOUSANDS_MARK = "[, '\u00a0\u202f](?=[0-9]{3}(?![0-9]))"


def read_pilot_table(source: TableSource, score_column: str = "score") -> pd.DataFrame:
    """`clips` as whole numbers, and `score` as floats with NaN for a pilot that has not finished."""
    where = describe(source, "pilots")
    table = read_table(
        source, "pilots", ["domain", "clips", ("score", score_column)], {"score": score_column}
    )
    table["score"] = numbers(table, "score", where)
    clips = table["clips"] = clip_counts(table, "clips", where)
    if (table["domain"].isna() & (clips > 0)).any():
        raise InputError(f"{where} has a pilot that adds clips but names no domain. Fill it in.")
    if np.isinf(table["score"]).any():
        raise InputError(f"{where} has an infinite score. Leave the score of a failed pilot empty.")
    return _with_shared_scores(table) if "run" in table else table


def clip_counts(table: pd.DataFrame, column: str, where: str) -> NDArray[np.int64]:
    written = labels(table, column, where)
    clips = numbers(written.str.replace(_THOUSANDS_MARK, "", regex=True).to_frame(column), column, where)
    # 1.000 is a thousand in much of Europe, and one elsewhere.
    wrong = (
        ~(clips >= 0)
        | (clips != np.round(clips))
        | np.isinf(clips)
        | written.str.fullmatch(r"[1-9]\d{0,2}\.\d{3}")
    )
    if wrong.any():
        raise InputError(
            f"Column {column!r} of {where} has {some_of(written[wrong].fillna(''))}. "
            "Write the number of clips added in plain digits, and 0 for the base model."
        )
    return clips.astype(np.int64)


def _with_shared_scores(table: pd.DataFrame) -> pd.DataFrame:
    """A mixed pilot has a row for each domain. A score in one of them is the score of all."""
    scores = (
        table["score"]
        .where(table["clips"] > 0)
        .groupby([table[name] for name in table.filter(["run", "seed"])], dropna=False)
    )
    is_shared = (scores.transform("nunique") == 1) & (table["clips"] > 0) & table["run"].notna()
    return table.assign(score=table["score"].fillna(scores.transform("first").where(is_shared)))
