"""The pilots table: one row for each domain of each pilot training, with its validation score."""

import logging

import numpy as np
import pandas as pd

from ..drives.errors import InputError, counted, some_of
from ..drives.rows import labels, numbers
from ..drives.tables import TableSource, describe, read_table

logger = logging.getLogger(__name__)

_THOUSANDS_MARK = "[, '\u00a0\u202f](?=[0-9]{3}(?![0-9]))"


def read_pilot_table(source: TableSource, score_column: str = "score") -> pd.DataFrame:
    """`clips` as whole numbers, and `score` as floats with NaN for a pilot that has not finished."""
    where = describe(source, "pilots")
    table = read_table(
        source, "pilots", ["domain", "clips", ("score", score_column)], {"score": score_column}
    )
    table["score"] = numbers(table, "score", where)
    written = labels(table, "clips", where)
    table["clips"] = written.str.replace(_THOUSANDS_MARK, "", regex=True)
    clips = numbers(table, "clips", where)
    # 1.000 is a thousand in much of Europe, and one elsewhere.
    wrong = (
        ~(clips >= 0)
        | (clips != np.round(clips))
        | np.isinf(clips)
        | written.str.fullmatch(r"[1-9]\d{0,2}\.\d{3}")
    )
    if wrong.any():
        raise InputError(
            f"Column 'clips' of {where} has {some_of(written[wrong].fillna(''))}. "
            "Write the number of clips added in plain digits, and 0 for the base model."
        )
    table["clips"] = clips.astype(int)
    if (table["domain"].isna() & (clips > 0)).any():
        raise InputError(f"{where} has a pilot that adds clips but names no domain. Fill it in.")
    if np.isinf(table["score"]).any():
        raise InputError(f"{where} has an infinite score. Leave the score of a failed pilot empty.")
    return table


def single_domain_pilots(table: pd.DataFrame, where: str) -> pd.DataFrame:
    """The finished base and single-domain pilots, which are all that the published fit can use."""
    if "run" in table:
        training = [name for name in ("run", "seed") if name in table]
        added = table[(table["clips"] > 0) & table["run"].notna()].groupby(training, dropna=False)
        if (added["score"].nunique() > 1).any():
            raise InputError(
                f"Rows of {where} share a run but not a score. Rows that share a run are one training on "
                "a mixture: give each training its own run, or drop the column."
            )
        # Such a row is a domain that a mixture leaves out, and not the base model.
        left_out = (table["clips"] == 0) & table["run"].notna()
        left_out &= table.groupby([*training, "score"], dropna=False)["clips"].transform("max") > 0
        table = table[~left_out]
        if len(mixed := added.filter(lambda rows: rows["domain"].nunique() > 1)):
            logger.info(f"The published fit does not use mixed pilots: {some_of(mixed['run'].unique())}.")
            table = table.drop(mixed.index)
    finished = table.dropna(subset="score")
    if finished.empty:
        raise InputError(
            f"No pilot in {where} has a score yet. Fill in the score column, or put each pilot's result "
            "beside its clip list. Leave out --pilots for an even split."
        )
    if not (finished["clips"] == 0).any():
        raise InputError(f"{where} has no score for the base model. Add it in a row with clips = 0.")
    if len(finished) < len(table):
        logger.warning(
            f"Went on without {counted(len(table) - len(finished), 'unfinished pilot')} of {where}."
        )
    return finished
