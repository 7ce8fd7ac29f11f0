"""Put new clips into existing domains, and sum up what is new about them."""

from __future__ import annotations

import logging
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ..common import display
from ..common.errors import InputError, pluralise, some_of
from ..common.files import StrPath
from ..drives.footage.trips import join_known_trips
from ..drives.grouping import find_changed, refuse_reused_ids
from ..drives.held_out import HELD_OUT, split_of_drives, stated_splits
from ..tables.formats.python_values import LISTS
from ..tables.io import TableSource
from ..tables.rows import is_in, look_up
from .captions import label_clips, read_captions
from .columns import ColumnModel
from .domains import ADDED, Domains, as_domains
from .geography import LocationModel
from .keywords.describe import profile_groups
from .keywords.profile import HasDomains
from .model.caption_model import CaptionModel
from .text.embeddings import EmbeddingSource, load_embeddings

logger = logging.getLogger(__name__)

_MODELS = {model.__name__: model for model in (CaptionModel, ColumnModel, LocationModel)}
_TYPICAL, _NOVEL = 0.5, 1.0
"""A clip is typical below the first `novelty`, and fits no domain from the second on."""
_MAX_NOVEL_SHARE = 0.15
_STANDARD_ERRORS, _MIN_RELATIVE_EXCESS = 2.0, 0.25


@dataclass(frozen=True, repr=False)
class Assignment:
    """Clips placed in existing domains, and what is new about those that the pool lacks. Made by `assign`.

    Attributes:
        table: A row a clip: `clip_id`, `domain`, `novelty`, and the clip's own columns.
        summary: A row a domain, over the new clips: `clips`, `share`, `pool_share`, `novel`.
        more_of: The domains that the new clips clearly hold more of than the pool.
        novel_keywords: What sets the novel clips, which fit no domain, apart from the pool.
        novel_examples: Typical captions of the novel clips.
        domains: The domains that the clips were assigned to, without those clips. `updated` adds them.
    """

    table: pd.DataFrame
    summary: pd.DataFrame
    more_of: list[str]
    novel_keywords: list[str]
    novel_examples: list[str]
    domains: Domains

    def updated(self) -> Domains:
        """The domains with the unseen clips added to the pool. Nothing is refitted or renamed."""
        pool, edits = self.domains.table, self.domains.edits
        refuse_reused_ids(self.table, pool, "The pool has")
        _warn_of_changed_clips(self.table, pool)
        stated, now = stated_splits(pool), split_of_drives(pool, [self.table])
        if (is_withdrawn := now.isin(HELD_OUT) & ~stated.isin(HELD_OUT)).any():
            pool = pool.assign(split=pool.get("split", stated).mask(is_withdrawn, now))
            edits += (f"held out {pluralise(int(is_withdrawn.sum()), 'clip')}",)
        unseen = self.table[_is_unseen(self.table, pool)]
        if unseen.empty:
            return replace(self.domains, table=pool, edits=edits)
        table = pd.concat([pool[~is_in(pool["clip_id"], unseen["clip_id"])], unseen], ignore_index=True)
        edits += (f"{ADDED} {pluralise(len(unseen), 'clip')} from {unseen['clip_id'].min()!r}",)
        return replace(self.domains.with_table(table), edits=edits)

    def as_pool(self) -> Domains:
        """The same domains, holding exactly the assigned clips."""
        return self.domains.with_table(self.table)

    def to_dict(self) -> dict[str, Any]:
        """What `assign --json` prints."""
        return {
            "clips": len(self.table),
            "unseen": int(self.summary["clips"].sum()),
            "novel": int(self.summary["novel"].sum()),
            "domains": self.summary.to_dict("records"),
            "more_of": self.more_of,
            "novel_keywords": self.novel_keywords,
            "novel_examples": self.novel_examples,
        }

    def findings(self) -> list[str]:
        """The summary in sentences."""
        unseen, novel = int(self.summary["clips"].sum()), int(self.summary["novel"].sum())
        lines = [f"Assigned {pluralise(len(self.table), 'clip')}, {unseen:,} of them new to the pool."]
        if self.more_of:
            lines.append(f"The new clips hold more of: {', '.join(self.more_of)}.")
        elif unseen:
            lines.append("The new clips hold no domain in a clearly larger share than the pool.")
        if novel:
            about = f": {', '.join(self.novel_keywords)}" if self.novel_keywords else ""
            clips = pluralise(novel, "clip")
            lines.append(f"Novel, fitting no domain: {clips} ({novel / unseen:.0%}){about}.")
        return lines

    def __repr__(self) -> str:
        return "\n".join([*self.findings(), self.summary.round(3).to_string(index=False)])

    def _repr_html_(self) -> str:
        title, *findings = self.findings()
        rows = (
            {
                "Domain": row["domain"],
                "New clips": row["clips"],
                "Share of new": display.share(row["share"]),
                "Share of pool": display.share(row["pool_share"]),
                "Novel": row["novel"],
            }
            for row in self.summary.to_dict("records")
        )
        examples = display.table({"Typical novel captions": caption} for caption in self.novel_examples)
        return display.card(title, self.summary["clips"].any() and display.table(rows), *findings, examples)


def assign(
    domains: Domains | HasDomains | StrPath,
    captions: TableSource,
    *,
    metadata: TableSource | None = None,
    embeddings: EmbeddingSource | None = None,
    id_column: str = "clip_id",
    caption_column: str = "caption",
    on_progress: Callable[[int, int], None] | None = None,
) -> Assignment:
    """Give each clip the nearest domain, with no refit. `novelty` is 0 if typical, 1 or more if it fits none.

    `domains` is `cluster`'s result or folder, a run, or an earlier assignment. A plain list of captions is
    numbered on from the pool's highest number. The other options are those of `cluster`.
    """
    domains = as_domains(domains)
    fields = dict(domains.model)
    model = _MODELS[fields.pop("kind")](**fields)
    is_embedded = isinstance(model, CaptionModel) and model.features == "embeddings"
    if embeddings is not None and not is_embedded:
        raise InputError("These domains were not found from embeddings. Leave out `embeddings=`.")
    aliases = {"clip_id": id_column, "caption": caption_column}
    clips, rows = read_captions(captions, aliases, metadata, needs_text=isinstance(model, CaptionModel))

    if isinstance(model, CaptionModel):
        _warn_of_other_captioner(clips, domains.table)
        vectors = load_embeddings(clips, rows, embeddings, model.embedding_model, on_progress)
        width = model.directions.shape[1]
        if is_embedded and (vectors is None or vectors.shape[1] != width):
            raise InputError(
                f"These domains were found from embeddings of {width} numbers. "
                "Give `embeddings=` from the same model for the new clips."
            )
        predicted = model.predict(clips, vectors)
    elif isinstance(model, ColumnModel):
        known, model = len(model.values), model.extend(clips)
        fields = {"kind": domains.model["kind"], **asdict(model)}
        domains = replace(domains, model=fields, names=[*domains.names, *model.values[known:]])
        predicted = model.predict(clips)
        predicted["novelty"] = (predicted["cluster"] >= known).astype(float)
    else:
        predicted = model.predict(clips)

    if isinstance(captions, LISTS) and not isinstance(captions[0], Mapping):
        ids = domains.table["clip_id"]
        first = max(map(int, ids[ids.str.fullmatch("[0-9]+")]), default=-1) + 1
        clips = clips.assign(clip_id=[str(first + number) for number in range(len(clips))])
    table = join_known_trips(label_clips(clips, predicted, domains.names), domains.table)
    return _summarise(_inherit_splits(table, domains.table), domains)


def _inherit_splits(table: pd.DataFrame, pool: pd.DataFrame) -> pd.DataFrame:
    """Clips that state no split follow their drive in the pool."""
    if "split" not in pool:
        return table
    inherited = split_of_drives(table, [pool])
    own = table["split"] if "split" in table else pd.Series(None, table.index, "str")
    known = look_up(table, pool, "split")
    return table.assign(split=own.fillna(known).fillna(inherited))


def _is_unseen(table: pd.DataFrame, pool: pd.DataFrame) -> NDArray[np.bool_]:
    """A clip that had no usable caption is new once it has one, and so is other footage under a known id."""
    is_known = is_in(table["clip_id"], pool["clip_id"][pool["domain"].notna()])
    return (~is_known | find_changed(table, pool, "fingerprint")).to_numpy()


def _warn_of_changed_clips(table: pd.DataFrame, pool: pd.DataFrame) -> None:
    ids = table["clip_id"]
    if len(replaced := ids[find_changed(table, pool, "fingerprint")]):
        logger.warning(f"The footage of {some_of(replaced)} was replaced, so the pool's captions are too.")
    elif "fingerprint" not in table and len(changed := ids[find_changed(table, pool, "caption")]):
        logger.warning(
            f"The pool has other captions for {some_of(changed)}, and keeps those. "
            "If these are new clips, give them ids of their own."
        )


def _summarise(table: pd.DataFrame, domains: Domains) -> Assignment:
    unseen = table[_is_unseen(table, domains.table)].dropna(subset="domain")
    novel, total = unseen[unseen["novelty"] >= _NOVEL], max(len(unseen), 1)
    counts = {
        "pool": pd.Series({profile.domain: profile.size for profile in domains.profiles}),
        "clips": unseen["domain"].value_counts(),
        "novel": novel["domain"].value_counts(),
        "typical": unseen["domain"][unseen["novelty"] < _TYPICAL].value_counts(),
    }
    counts = pd.concat(counts, axis=1).fillna(0).astype(int).rename_axis("domain").reset_index()
    share, pool_share = counts["clips"] / total, counts["pool"] / counts["pool"].sum()
    summary = counts[["domain", "clips"]].assign(share=share, pool_share=pool_share, novel=counts["novel"])

    # Clips of a new kind must land in some domain, so where they do, only the typical ones count.
    has_new_kind = (counts["novel"] > _MAX_NOVEL_SHARE * counts["clips"]) & (pool_share > 0)
    excess = share.mask(has_new_kind, counts["typical"] / total) - pool_share
    standard_error = np.sqrt(pool_share * (1 - pool_share) / total)
    is_more = (excess > _STANDARD_ERRORS * standard_error) & (excess > _MIN_RELATIVE_EXCESS * pool_share)
    more_of = counts["domain"][excess[is_more].sort_values(ascending=False).index].tolist()

    keywords, examples = [], []
    if len(novel) and "caption" in novel and "caption" in domains.table:
        both = pd.concat([novel, domains.table], ignore_index=True)
        groups = (np.arange(len(both)) >= len(novel)).astype(np.intp)
        profile, _ = profile_groups(both, groups, ["novel", "pool"], domains.settings.get("stop_words", ()))
        keywords, examples = profile.keywords, profile.examples
    return Assignment(table, summary, more_of, keywords, examples, domains)


def _warn_of_other_captioner(clips: pd.DataFrame, pool: pd.DataFrame) -> None:
    for column in ("model", "prompt"):
        if column not in clips or column not in pool:
            continue
        if others := set(clips[column].dropna().unique()) - set(pool[column].unique()):
            logger.warning(
                f"These captions come from another {column} than the pool's ({some_of(others)}). "
                "Their wording alone may make them novel, or move them to another domain."
            )
