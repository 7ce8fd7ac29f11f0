"""Held out stays held out: a drive that any table calls test or validation is never trained on."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from ..common.errors import InputError, pluralise, some_of
from ..tables.schema import find_column
from .grouping import DRIVE_COLUMNS, group_by_drive

SPLITS = ("base", "pool", "validation", "test")
HELD_OUT = ("validation", "test")

_STRICTEST_LAST = ["pool", "base", "validation", "test"]
_SPELLINGS = [
    ("base", r"base"),
    ("pool", r"pool|train[_-]?val"),
    ("test", r"(nav|.*[_-])?test(ing|set|[ab])?([_-].*|\d+)?|navhard.*|(hold|held)[_ -]?out"),
    ("validation", r"(nav|.*[_-])?(val(id|idation|set)?|eval(uation)?|dev)([_-].*|\d+)?"),
    ("pool", r"(nav|.*[_-])?train(ing|set)?([_-].*|\d+)?"),
]
_DATA_SPLIT_COLUMNS = ("data_split", "dataset_split", "split_name", "subset", "set", "partition", "fold")


def standard_splits(names: pd.Series) -> pd.Series:
    """`train`, `Val` or `navtest` as one of `SPLITS`. Missing for any other name."""
    codes, spellings = pd.factorize(names)
    written = pd.Series(spellings.astype("str")).str.lower()
    meant = pd.Series(None, written.index, "str")
    for split, pattern in _SPELLINGS:
        meant = meant.mask(meant.isna() & written.str.fullmatch(pattern), split)
    return pd.Series(meant.array.take(codes, allow_fill=True), names.index)


def stated_splits(table: pd.DataFrame) -> pd.Series:
    """What each row says of itself: its `split`, unless its data set holds it out in another column."""
    stated = standard_splits(table["split"]) if "split" in table else pd.Series(None, table.index, "str")
    for column in filter(None, (find_column(table.columns, name) for name in _DATA_SPLIT_COLUMNS)):
        official = standard_splits(table[column]) if table[column].dtype in ("str", "category") else stated
        stated = stated.mask(official.isin(HELD_OUT) & ~stated.isin(HELD_OUT), official)
    return stated


def usable_held_out_sets(clips: pd.DataFrame, splits: pd.Series) -> set[str]:
    """Which of `HELD_OUT` can judge a planner. A benchmark's test set withholds the future: no scenes."""
    tokens = clips.get("tokens", splits)
    return {name for name in HELD_OUT if any(map(np.size, tokens[splits == name]))}


def refuse_unknown_splits(clips: pd.DataFrame) -> None:
    if "split" in clips and len(unknown := clips["split"][standard_splits(clips["split"]).isna()].dropna()):
        raise InputError(
            f"The clips' split column has {some_of(unknown.unique())}, which may be held out. "
            f"Use {', '.join(SPLITS)}, or rename the column."
        )


def split_of_drives(clips: pd.DataFrame, others: Sequence[pd.DataFrame] = ()) -> pd.Series:
    """For each clip, the strictest split that it or the other tables state for any clip of its drive."""
    tables = [clips, *others]
    stated = pd.concat([stated_splits(table) for table in tables])
    strictness = np.select([stated == split for split in _STRICTEST_LAST], range(len(_STRICTEST_LAST)), -1)
    if (strictness >= 0).any():
        listed = pd.concat([table.filter(DRIVE_COLUMNS) for table in tables], ignore_index=True)
        drives = group_by_drive(listed)
        strictest = np.full(len(drives), -1)
        np.maximum.at(strictest, drives, strictness)
        strictness = strictest[drives]
    names = pd.array(_STRICTEST_LAST, "str").take(strictness[: len(clips)], allow_fill=True)
    return pd.Series(names, clips.index)


def refuse_held_out(clips: pd.DataFrame, others: Sequence[pd.DataFrame], what: str) -> None:
    """The check that every list of clips passes before it is trained on, or handed to a trainer."""
    if len(leaked := clips["clip_id"][split_of_drives(clips, others).isin(HELD_OUT)].unique()):
        raise InputError(
            f"{what} would train on {pluralise(len(leaked), 'clip')} of drives that are in validation or "
            f"test: {some_of(leaked)}. Leave them out, as `select` does when given `splits=`."
        )
