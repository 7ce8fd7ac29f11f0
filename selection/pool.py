"""The pool: which clips may be picked, and what a selection method sees of them."""

import logging
from collections.abc import Mapping, Sequence, ValuesView
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pydantic import AfterValidator

from ..common.config import Config
from ..common.errors import InputError, pluralise, some_of
from ..drives.domain_table import NEAR_DUPLICATE_GROUP
from ..drives.footage.ids import adopt_ids
from ..drives.grouping import DRIVE_COLUMNS, Rows, group_by_drive, group_duplicates, shuffle_by_id
from ..drives.held_out import HELD_OUT, refuse_held_out, refuse_unknown_splits, split_of_drives, stated_splits
from ..drives.splits import read_splits, splits_of
from ..tables.io import TableSource, describe, read_table, table_format, table_list
from ..tables.rows import is_in
from ..tables.schema import ID_COLUMNS, find_column
from .ranking.coverage import find_covered
from .ranking.features import (
    MOST_CAPTIONS_READ,
    PLANNER_FEATURES,
    Floats,
    Matrix,
    best_feature_column,
    feature_columns,
    known_points,
)
from .ranking.scores import Needs, RankingInputs, RankingRule

logger = logging.getLogger(__name__)

_KEYS = ["clip_id", "token", "drive_id"]

Exclusions = Sequence[TableSource] | TableSource


def refuse_run(source: Any) -> Any:
    """`run`'s result holds several tables. It belongs to a layer above, so it is known by its fields."""
    if not isinstance(source, pd.DataFrame | pd.Series) and hasattr(source, "selection"):
        raise InputError("A run is not one table. Give its `.selection` or `.domains`, or its pilot folder.")
    return source


Table = Annotated[Any, AfterValidator(refuse_run)]


class PoolConfig(Config):
    """The options that `select` and `pilot` share. Tables are checked when they are read."""

    domains: Table
    scores: Table
    splits: Table
    exclude: Any = ()
    have: Any = ()
    id_column: str = "clip_id"
    score_column: str
    lower_is_better: bool

    def rule(self, description: str) -> RankingRule:
        return RankingRule(self.scores is not None, self.lower_is_better, self.score_column, (), description)


@dataclass(frozen=True)
class Pool:
    """What a method's ranking and allocation are given. Every array has a row for each row of `clips`."""

    clips: pd.DataFrame
    """The clips that may be picked: `clip_id`, `domain`, their own columns, and `score` and `entropy` if
    the method needs them and `scores=` has them."""
    base: pd.DataFrame
    """The clips that the model is already trained on. Empty unless the method needs "base"."""
    rule: RankingRule
    budget: int
    """No more clips than this are picked."""
    seed: int
    have: pd.DataFrame = field(default_factory=pd.DataFrame)
    """The clips of `have=`, which are owned besides the base set."""
    relevance: Floats | None = None
    """With a target, what each clip's value is multiplied by: 1 for the clips most like it."""

    @property
    def scores(self) -> Floats:
        """Higher is better, for a loss too. NaN for an unscored clip, and all 0 without `scores=`."""
        if not self.rule.by_score:
            return np.zeros(len(self.clips))
        # Rounding keeps a mean's last bit, which depends on row order, from breaking ties.
        return self.clips["score"].to_numpy(float).round(12) * (-1 if self.rule.lower_is_better else 1)

    @cached_property
    def features(self) -> Matrix:
        """(clips, width): the planner's features, else an embedding, else TF-IDF. NaN if unknown."""
        rows, points = known_points(self.clips, best_feature_column(self.clips, "The method"), self.shuffle)
        matrix = np.full((len(self.clips), points.shape[1]), np.nan, np.float32)
        matrix[self.shuffle[rows]] = points
        return matrix

    @cached_property
    def covered(self) -> NDArray[np.bool_]:
        """Whether each clip is a near-duplicate of one in `base` or `have`."""
        if not (owned := [table for table in (self.base, self.have) if len(table)]):
            return np.zeros(len(self.clips), bool)
        # Reading a large pool's captions would take longer than all the rest, so only `have` asks for it.
        reads_captions = len(self.clips) <= MOST_CAPTIONS_READ or len(self.have) > 0
        return find_covered(self.clips, pd.concat(owned, ignore_index=True), self.shuffle, reads_captions)

    @cached_property
    def shuffle(self) -> Rows:
        """Positions in a pseudo-random order that depends only on the clips' ids."""
        return shuffle_by_id(self.clips)

    @property
    def domain(self) -> NDArray[np.intp]:
        """Each clip's domain, as a position in `available`."""
        return self._domains[0]

    @cached_property
    def available(self) -> dict[str, int]:
        """The number of clips in each domain, sorted by name."""
        return dict(zip(self._domains[1].tolist(), np.bincount(self.domain).tolist(), strict=True))

    @cached_property
    def _domains(self) -> tuple[NDArray[np.intp], pd.Index]:
        return pd.factorize(self.clips["domain"], sort=True)

    def take(self, positions: Sequence[int] | Rows) -> pd.DataFrame:
        """The clips at `positions`, in that order, with `rank` from 1 and their own columns."""
        clips = self.clips.drop(columns=[NEAR_DUPLICATE_GROUP, PLANNER_FEATURES], errors="ignore")
        clips = clips.take(np.asarray(positions, np.intp)).reset_index(drop=True)
        clips["rank"] = np.arange(1, len(clips) + 1)
        first = [name for name in ("clip_id", "domain", "rank", "score") if name in clips]
        return clips[first + [name for name in clips if name not in first]]


def mark_clips(clips: pd.DataFrame, config: PoolConfig, remembered: pd.DataFrame | None) -> pd.DataFrame:
    """For each clip, whether it is `excluded`, as part of an `excluded_drive` or not, and any `split`.

    `remembered` holds the marks that pilots were made with. Its exclusions stay, and so do its splits
    unless others are given.
    """
    marks = pd.DataFrame({"excluded": False, "excluded_drive": False}, clips.index)
    splits = config.splits
    for table in _list_tables(config.exclude, config.id_column):
        marks |= find_listed(clips, table, config.id_column)
    for table in _list_tables(config.have, config.id_column):
        marks |= find_listed(clips, table, config.id_column, "owned")
    if remembered is not None:
        marks["excluded"] |= is_in(clips["clip_id"], remembered["clip_id"][remembered["excluded"]])
        if "excluded_drive" in remembered:
            marks["excluded_drive"] |= _of_drives(clips, remembered[remembered["excluded_drive"]])
        if splits is None and "split" in remembered:
            splits = remembered.dropna(subset="split")
    if marks.any(axis=None):
        moments = group_duplicates(clips)
        marks["excluded"] = np.isin(moments, moments[marks["excluded"]]) | marks["excluded_drive"]
    if splits is not None:
        marks["split"] = splits_of(clips, splits, config.id_column)
    return marks


def filter_pool(clips: pd.DataFrame, marks: pd.DataFrame) -> pd.DataFrame:
    """The clips that have a domain, and that neither the marks nor their own splits keep out."""
    keep = ~marks["excluded"]
    if "split" in marks:
        if unlisted := int((keep & marks["split"].isna()).sum()):
            logger.warning(
                f"Left out {pluralise(unlisted, 'clip')} that the splits do not list. "
                "Run `split` again to add new drives, and give it as `splits=`."
            )
        keep &= marks["split"] == "pool"
        clips = clips.assign(split=marks["split"]) if "split" in clips else clips
    else:
        keep &= _in_own_pool(clips)
    if unplaced := int((keep & clips["domain"].isna()).sum()):
        logger.warning(f"Left out {pluralise(unplaced, 'clip')} without a domain.")
        keep &= clips["domain"].notna()
    if not keep.any():
        raise InputError(
            f"None of the {len(clips):,} clips is in the pool, which has no drive with clips in validation "
            "or test. Check `splits=`, `exclude=`, and the clips' own split and data_split."
        )
    return clips if keep.all() else clips[keep].reset_index(drop=True)


def _drop_duplicates(pool: pd.DataFrame, rule: RankingRule | None) -> pd.DataFrame:
    """One clip for each moment: its hardest view by `rule`, else the front camera's."""
    moments = group_duplicates(pool)
    repeated = np.bincount(moments)[moments] > 1
    if not repeated.any():
        return pool
    views = pool.reindex(columns=["clip_id", "duplicate_of"]).assign(moment=moments, ease=0.0)
    if rule and rule.by_score:
        views["ease"] = -pool["score"] if rule.lower_is_better else pool["score"]
    views = views.assign(is_second=views["duplicate_of"].notna())[repeated]
    views = views.sort_values(["ease", "is_second", "clip_id"])
    spare = views.index[views["moment"].duplicated()]
    logger.info(f"Left out {pluralise(len(spare), 'clip')}: copies, or other cameras of the same seconds.")
    return pool.drop(spare).reset_index(drop=True)


def check_picks(picks: pd.DataFrame, clips: pd.DataFrame, *marks: pd.DataFrame, what: str) -> None:
    """Refuse picks of any drive that the clips or their marks hold out."""
    tables = [clips, *(own if "clip_id" in own else clips.filter(DRIVE_COLUMNS).join(own) for own in marks)]
    refuse_held_out(picks, [table[stated_splits(table).isin(HELD_OUT)] for table in tables], what)


def make_pool(
    clips: pd.DataFrame, inputs: RankingInputs, marks: pd.DataFrame, config: PoolConfig, needs: Needs
) -> Pool:
    """A method's view of `clips`, which `filter_pool` gave."""
    clips = _drop_duplicates(clips, inputs.rule if "score" in needs else None)
    base = _base_set(inputs, marks, config) if "base" in needs else clips[:0]
    return Pool(clips, base, inputs.rule, budget=len(clips), seed=0, have=_owned_clips(inputs, config))


def _owned_clips(inputs: RankingInputs, config: PoolConfig) -> pd.DataFrame:
    """The clips of `have=`: as the domains have them, or else with their own captions and features."""
    clips, parts = inputs.clips, []
    for source in _list_tables(config.have, config.id_column):
        parts.append(clips[find_listed(clips, source, config.id_column, "owned").any(axis=1)])
        listed = adopt_ids(clips, _read_list(source, config.id_column, "owned"))
        others = listed[~is_in(listed["clip_id"], clips["clip_id"])] if "clip_id" in listed else listed[:0]
        if len(others) and not feature_columns(others):
            logger.warning(
                f"{describe(source, 'owned')} has {pluralise(len(others), 'clip')} that the domains lack, "
                "and no captions, so they cover nothing. Give a table that has their captions."
            )
        parts.append(others)
    return pd.concat(parts, ignore_index=True) if parts else clips[:0]


def _base_set(inputs: RankingInputs, marks: pd.DataFrame, config: PoolConfig) -> pd.DataFrame:
    """The base set, with its features. The splits may list clips of it that have no domain."""
    clips, splits = inputs.clips, config.splits
    is_base = (marks["split"] if "split" in marks else stated_splits(clips)) == "base"
    parts = [clips[is_base] if is_base.any() else clips[:0]]  # Even an empty mask copies every caption.
    listed = pd.DataFrame() if splits is None else adopt_ids(clips, read_splits(splits, config.id_column))
    if "clip_id" in listed:
        parts.append(listed[listed["split"] == "base"].filter(["clip_id", "tokens"]))
    base = pd.concat(parts, ignore_index=True).drop_duplicates("clip_id")
    return inputs.output.with_features(base) if inputs.output and len(base) else base


def _in_own_pool(clips: pd.DataFrame) -> pd.Series:
    """Splits that came with the clips hold too. A clip that states none follows its drive."""
    refuse_unknown_splits(clips)
    of_drive = split_of_drives(clips)
    inside = ~of_drive.isin(HELD_OUT) & (stated_splits(clips).fillna(of_drive) != "base")
    if outside := int((~inside).sum()):
        logger.info(f"Left out {pluralise(outside, 'clip')} that the clips' own splits hold out.")
    return inside


def _list_tables(exclude: Any, id_column: str) -> list[TableSource]:
    """A dict whose values are tables or lists of ids, such as `Pilots.clip_lists`, stands for its values."""
    if isinstance(exclude, Mapping) and all(map(_is_table, exclude.values())):
        is_columns = any(find_column([*ID_COLUMNS, id_column], str(key)) for key in exclude)
        exclude = exclude if is_columns else exclude.values()
    return list(map(refuse_run, table_list(list(exclude) if isinstance(exclude, ValuesView) else exclude)))


def _is_table(value: object) -> bool:
    if isinstance(value, str):
        return table_format(Path(value)) is not None
    return not (isinstance(value, Mapping) or pd.api.types.is_scalar(value))


def _read_list(source: TableSource, id_column: str, what: str) -> pd.DataFrame:
    return read_table(source, what, [tuple(dict.fromkeys([*_KEYS, id_column]))], {"clip_id": id_column})


def find_listed(
    clips: pd.DataFrame, source: TableSource, id_column: str, what: str = "excluded"
) -> pd.DataFrame:
    """The marks for one table. A row names a clip, else the clip that holds a token, else a whole drive."""
    where = describe(source, what)
    rows = adopt_ids(clips, _read_list(source, id_column, what)).reindex(columns=_KEYS).astype("str")
    listed = is_in(clips["clip_id"], rows["clip_id"])
    # A plain list of ids does not say what they are the ids of.
    is_plain = rows["token"].isna() & rows["drive_id"].isna() & ~is_in(rows["clip_id"], clips["clip_id"])
    unknown, rows = rows["clip_id"][is_plain], rows[rows["clip_id"].isna()]
    if len(tokens := pd.concat([rows["token"], unknown]).dropna()):
        listed |= is_in(clips["clip_id"], tokens)
        if "tokens" in clips:
            listed |= is_in(clips["tokens"].explode().astype("str"), tokens).groupby(level=0).any()
    drives = rows["drive_id"][rows["token"].isna()].dropna()
    if len(drives) and "drive_id" not in clips:
        raise InputError(f"{where} lists drives, but the clips have no drive_id. List clip_id instead.")
    in_drives = _of_drives(clips, pd.concat([drives, unknown]).to_frame("drive_id"))
    if what == "excluded" and not (listed | in_drives).any():
        logger.warning(f"{where} excludes nothing: it lists none of the clips ({some_of(clips['clip_id'])}).")
    return pd.DataFrame({"excluded": listed, "excluded_drive": in_drives})


def _of_drives(clips: pd.DataFrame, rows: pd.DataFrame) -> pd.Series:
    """Whether each clip is of a drive that `rows` names."""
    if rows.empty:
        return pd.Series(False, clips.index)
    both = pd.concat([table.filter(DRIVE_COLUMNS) for table in (clips, rows)], ignore_index=True)
    drives = group_by_drive(both)
    return pd.Series(np.isin(drives[: len(clips)], drives[len(clips) :]), clips.index)
