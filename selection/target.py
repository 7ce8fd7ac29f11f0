"""Selection for a target that is given as example clips: which pool clips are like it, and their order."""

import logging
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import betainc

from ..common.errors import InputError, pluralise, some_of
from ..drives.domain_table import NEAR_DUPLICATE_GROUP
from ..drives.footage.ids import adopt_ids
from ..drives.grouping import Rows, count_within_groups
from ..tables.io import TableSource, describe, read_table
from ..tables.rows import is_in, look_up
from ..tables.schema import ID_COLUMNS, find_column
from .pool import Pool, find_listed
from .ranking.features import FEATURE_COLUMNS, Floats, in_batches
from .ranking.rank import Ranking
from .ranking.scores import RankingInputs
from .ranking.similarity import AGREEMENT, ALIKE, MISMATCH, compare_captions, compare_domains, compare_vectors

logger = logging.getLogger(__name__)

_FULLY_ALIKE = 0.75  # From this similarity on, only difficulty and redundancy rank a clip.
_FEATURES_SHOWN, _BY_CHANCE, _MOST_VALUES = 6, 0.1, 200
# These say where a clip is filed or how it was captioned, and not what is in it.
_BOOKKEEPING = {"clip_id", "drive_id", "token", "source", "log_name", "duplicate_of", "fingerprint", "domain"}
_BOOKKEEPING |= {"split", "data_split", "model", "prompt", NEAR_DUPLICATE_GROUP, *FEATURE_COLUMNS}


@dataclass(frozen=True)
class Resemblance:
    """How the pool resembles a target.

    Attributes:
        examples: How many examples the target has.
        features: What sets them apart from the pool, strongest first.
        similarity: Each pool clip's, to the nearest example, from 0 to 1.
        shares: The target's share in each domain: each example is divided among the clips that are like it.
    """

    examples: int
    features: list[str]
    similarity: Floats
    shares: Floats

    @property
    def is_alike(self) -> NDArray[np.bool_]:
        return self.similarity >= ALIKE

    @property
    def weights(self) -> Floats:
        return (self.similarity / _FULLY_ALIKE).clip(0.1, 1) ** 2

    def arrange(self, pool: Pool, ranked: Ranking) -> tuple[Rows, Rows]:
        """An order of the pool, and each clip's tier in it.

        Tier 0 is like the target, 1 is too but repeats a better or an owned clip, and 2 is the rest. Domains
        take turns by their shares in the first two. The last goes by similarity alone.
        """
        order = ranked.order[np.argsort(~self.is_alike[ranked.order], stable=True)]
        is_repeat = pool.covered[order]
        if ranked.gains:
            is_repeat = is_repeat | (count_within_groups(ranked.gains.original[order]) > 0)
        tier, domain = np.where(self.is_alike[order], is_repeat, 2), pool.domain[order]
        turn = count_within_groups(tier * len(self.shares) + domain)
        due = (turn + 0.5) / np.maximum(self.shares[domain], 1e-9)
        due = np.where(tier < 2, due, is_repeat - self.similarity[order])
        return order[np.lexsort((due, tier))], tier[np.argsort(order)]


def match_target(source: TableSource, pool: Pool, inputs: RankingInputs, id_column: str) -> Resemblance:
    """Compare by captions, else by vectors, else by domain, and by the columns that the examples agree on."""
    where = describe(source, "target")
    examples, own_ids = _read_examples(source, inputs, id_column)
    agreed, matches = _match_columns(examples, pool.clips)
    some = (
        examples.astype({"caption": "str"}).sort_values(["clip_id", "caption"]).sample(frac=1, random_state=0)
    )
    found = compare_captions(some, pool.clips, pool.shuffle) or compare_vectors(
        some, pool.clips, pool.shuffle
    )
    found = found or (None if agreed else compare_domains(some, pool.clips))
    if not (found or agreed):
        raise InputError(
            f"Nothing sets {where} apart from the pool, or its clips are unknown here. "
            "Check their ids, or give their captions in a caption column."
        )
    features, compare = found or ([], lambda rows: np.ones((len(rows), 1)))

    similarity, mass = np.zeros(len(pool.clips)), 0
    for rows in in_batches(np.arange(len(pool.clips))):
        each = (compare(rows) * np.where(matches[rows], 1, MISMATCH)[:, None]).round(4)
        similarity[rows] = each.max(axis=1)
        in_domain = pool.domain[rows] == np.arange(len(pool.available))[:, None]
        mass = mass + in_domain.astype(np.float32) @ np.where(each >= ALIKE, each, 0)
    similarity[is_in(pool.clips["clip_id"], own_ids)] = 1
    shares = np.sum(mass / np.maximum(np.sum(mass, axis=0), 1e-9), axis=1)
    return Resemblance(len(examples), [*agreed, *features[:_FEATURES_SHOWN]], similarity, shares.round(6))


def _read_examples(
    source: TableSource, inputs: RankingInputs, id_column: str
) -> tuple[pd.DataFrame, pd.Series]:
    """The examples, with what the clips and scores add to their columns, and the ids of the known ones."""
    needs = tuple(dict.fromkeys([*ID_COLUMNS, id_column, "caption", "features", "embedding"]))
    clips, table = inputs.clips, read_table(source, "examples", [needs])
    if "clip_id" not in table and (column := find_column(map(str, table), id_column)):
        table = table.rename(columns={column: "clip_id"})
    if not {"clip_id", *FEATURE_COLUMNS} & set(table) and {"token", "drive_id"} & set(table):
        table = clips[find_listed(clips, source, id_column, "target").any(axis=1)]
    if table.empty:
        raise InputError(f"There are no clips in {describe(source, 'target')}. Give a row for each example.")
    table = adopt_ids(clips, table) if "clip_id" in table else table
    table = table.reset_index(drop=True)
    table[["clip_id", "caption"]] = table.reindex(columns=["clip_id", "caption"]).astype("str")
    is_known = is_in(table["clip_id"], clips["clip_id"])
    if "caption" in clips:
        # A table from elsewhere may number its clips as the pool does.
        is_known &= table["caption"].isna() | (table["caption"] == look_up(table, clips, "caption"))
    ids = table["clip_id"].where(is_known)
    known = (
        clips[is_in(clips["clip_id"], ids.dropna())].set_index("clip_id").reindex(ids).set_axis(table.index)
    )
    table = table.drop(columns="domain", errors="ignore")  # Another pool's domains say nothing of these.
    for name in known.columns.intersection(table.columns[table.isna().any()]):
        table[name] = table[name].astype(object).fillna(known[name].astype(object))
    table = table.join(known.drop(columns=table.columns, errors="ignore"))
    if inputs.output and not is_known.all() and table["clip_id"].notna().all():
        with suppress(InputError):  # The scores need not list any of them.
            table = inputs.output.with_features(table)
    is_blank = ~is_known & table.filter(FEATURE_COLUMNS).isna().all(axis=1)
    if is_blank.any() and not is_blank.all():
        logger.warning(
            f"Left out {pluralise(int(is_blank.sum()), 'example')} that the domains lack, and that have no "
            f"caption or features: {some_of(table['clip_id'][is_blank])}."
        )
        table = table[~is_blank]
    return table, ids.dropna()


def _match_columns(examples: pd.DataFrame, clips: pd.DataFrame) -> tuple[list[str], NDArray[np.bool_]]:
    """The values that nearly all examples share, and not by chance, and which clips have them all."""
    from ..clustering.tags.taxonomy import load_taxonomy

    agreed, matches = [], np.ones(len(clips), bool)
    skipped = _BOOKKEEPING | set(load_taxonomy().tags if "caption" in clips else ())
    # Clips of one drive agree on everything.
    drives = examples["drive_id"].nunique() if "drive_id" in examples else 0
    for name in (name for name in clips if name in examples and name not in skipped):
        if pd.api.types.infer_dtype(clips[name]) not in ("string", "boolean", "categorical", "integer"):
            continue
        values = examples[name].dropna().astype("str").str.lower().value_counts()
        if values.empty or values.iloc[0] < AGREEMENT * max(values.sum(), len(examples) / 2):
            continue
        cells = clips[name].astype("str").str.lower()
        has = (cells == values.index[0]).to_numpy()
        # A binomial test: the chance that as many drives drawn from the pool would agree.
        trials = drives or values.sum()
        agreeing = trials * values.iloc[0] / values.sum()
        chance = betainc(agreeing, trials - agreeing + 1, has.mean())
        is_telling = has.mean() < AGREEMENT and chance < _BY_CHANCE
        if is_telling and (matches & has).any() and cells.nunique() <= _MOST_VALUES:
            agreed.append(f"{name}={values.index[0]}")
            matches &= has
    return agreed, matches
