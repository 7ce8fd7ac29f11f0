"""Which clips the user's tables name, once splits and repeats are allowed for."""

import logging
from collections.abc import Callable, Sequence
from typing import NamedTuple

import pandas as pd

from ..drives.errors import InputError, counted, some_of
from ..drives.held_out import HELD_OUT, SPLITS, refuse_held_out
from ..drives.openscene_clips import recording_of
from ..drives.rows import require_filled
from ..drives.splits import split_names
from ..drives.tables import TableSource, describe, read_table, table_list

logger = logging.getLogger(__name__)

ClipTables = TableSource | Sequence[TableSource]


class NamedClip(NamedTuple):
    id: str
    log_name: str
    tokens: frozenset[str]


def choose_clips(
    tables: ClipTables, list_all: Callable[[], pd.DataFrame], split: str | None, never: pd.DataFrame | None
) -> list[NamedClip]:
    """Each clip once, in id order. `list_all` is called only if a table does not say where its clips are.

    For training, `never` has the drives that the data set itself holds out. It is None for scoring.
    """
    wanted, for_training, stated = _parse_split(split), never is not None, list[pd.DataFrame]()
    found: dict[str, NamedClip] = {}
    named: list[pd.DataFrame] = []
    for source in table_list(tables):
        if isinstance(source, pd.DataFrame) and source.empty:
            continue
        where = describe(source, "clips")
        table = read_table(source, "clips", [("clip_id", "drive_id")])
        if "clip_id" not in table:
            table = list_all()[["clip_id", "drive_id"]].merge(table, on="drive_id")
        require_filled(table, "clip_id", where)
        if "split" in table and table["split"].notna().any():
            splits = split_names(table["split"].astype("str"))
            kept = wanted or {_default_split(set(splits.dropna()), where, for_training)}
            if "all" not in kept:
                stated.append(table[~splits.isin(kept)].filter(["clip_id", "drive_id", "split"]))
            if "all" not in kept and len(chosen := table[splits.isin(kept) | splits.isna()]) < len(table):
                names = " and ".join(sorted(kept))
                logger.info(f"Using the {names} clips of {where}: {len(chosen):,} of {len(table):,}.")
                table = chosen
        named.append(table.filter(["clip_id", "drive_id"]))
        for clip in _located(table, list_all, where):
            found[clip.id] = clip._replace(tokens=clip.tokens | found.get(clip.id, clip).tokens)
    if not found:
        raise InputError("The tables name no clips. Give a table with at least one, and check --split.")
    if never is not None:
        chosen = pd.DataFrame({"clip_id": list(found)}, dtype="str")
        # A table may have drives of its own, so each clip is checked under its recording too.
        drives = [recording_of(clip.log_name) for clip in found.values()]
        refuse_held_out(chosen.assign(drive_id=drives), [never, *stated, *named], "The planner")
    return sorted(found.values())


def _parse_split(split: str | None) -> set[str]:
    names = set(split_names(pd.Series(split.replace(",", " ").split(), dtype="str"))) if split else set[str]()
    if unknown := sorted(names.difference(SPLITS, ["all"])):
        raise InputError(f"There is no split {some_of(unknown)}. Choose from {', '.join(SPLITS)} and all.")
    return names


def _default_split(present: set[str], where: str, for_training: bool) -> str:
    """A table of one split, such as a selection from the pool, is taken whole."""
    usual = "base" if for_training else "pool"
    if usual in present:
        return usual
    if len(present) == 1 and not (for_training and present.intersection(HELD_OUT)):
        return next(iter(present))
    raise InputError(
        f"{where} has no {usual} clips, only {some_of(sorted(present))}. Say which to use with --split."
    )


def _located(table: pd.DataFrame, list_all: Callable[[], pd.DataFrame], where: str) -> list[NamedClip]:
    table = table.reindex(columns=["clip_id", "log_name", "tokens"])
    is_bare = table.isna().any(axis=1)
    parts = [table[~is_bare]]
    if bare := set(table["clip_id"][is_bare]):
        listed = list_all()
        if unknown := sorted(bare.difference(listed["clip_id"])):
            raise InputError(
                f"The drives lack {counted(len(unknown), 'clip')} of {where}: {some_of(unknown)}. "
                "Check that the table was made from these drives, and check --data-split."
            )
        parts.append(listed.loc[listed["clip_id"].isin(bare), table.columns])
    return [
        NamedClip(id, log_name, frozenset(map(str, tokens)))
        for part in parts
        for id, log_name, tokens in part.itertuples(index=False)
    ]
