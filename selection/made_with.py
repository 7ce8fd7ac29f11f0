"""The column by which a pilots table, copied out of its folder, still says what it was made with."""

import pandas as pd

from ..drives.errors import InputError
from ..drives.held_out import stated_splits
from .ranking import RankingRule

MADE_WITH = "made_with"
_NOTHING = "defaults"


def made_with(clips: pd.DataFrame, marks: pd.DataFrame, rule: RankingRule) -> str:
    """The options that shaped the pool and its ranking, each with a checksum of what it gave."""
    ids = clips["clip_id"].to_frame()
    options = ["lower-is-better"] if rule.lower_is_better else []
    if "split" in marks:
        kept_out = marks["split"].notna() & (marks["split"] != "pool")
        options.append(f"splits:{_checksum(ids.assign(split=marks['split'])[kept_out])}")
    if marks["excluded"].any():
        options.append(f"exclude:{_checksum(ids[marks['excluded']])}")
    if rule.by_score and "score" in clips:
        options.append(f"scores:{_checksum(ids.assign(score=clips['score'].round(6)).dropna())}")
    return " ".join(options) or _NOTHING


def options_of(table: pd.DataFrame) -> set[str]:
    cells = table[MADE_WITH].dropna().astype("str").unique() if MADE_WITH in table else []
    return {option for cell in cells for option in cell.split()} - {_NOTHING}


def refuse_other_options(
    table: pd.DataFrame, where: str, clips: pd.DataFrame, marks: pd.DataFrame, rule: RankingRule
) -> None:
    """Without its folder, a table of our pilots needs the same options again."""
    lacking = options_of(table)
    if lacking:
        lacking -= set(made_with(clips, marks, rule).split())
    elif MADE_WITH not in table and _has_our_run_names(table):
        has_splits = "split" in marks or stated_splits(clips).notna().any()
        lacking = set() if has_splits else {"splits"}
    if lacking:
        flags = " and ".join(sorted({f"--{option.partition(':')[0]}" for option in lacking}))
        raise InputError(
            f"{where} is from a pilot folder, and does not hold the {flags} that its pilots were made with. "
            f"Give that folder or `pilot`'s whole result as the pilots, or give the same {flags} again."
        )


def _has_our_run_names(table: pd.DataFrame) -> bool:
    runs = table["run"].dropna() if "run" in table else pd.Series(dtype="str")
    return bool(runs.str.fullmatch(r"base-seed\d+").any() and runs.str.contains(r"-seed\d+").all())


def _checksum(rows: pd.DataFrame) -> str:
    """The same in any order of the rows."""
    return f"{int(pd.util.hash_pandas_object(rows, index=False, categorize=False).to_numpy().sum()):016x}"[:8]
