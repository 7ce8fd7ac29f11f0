"""Put new clips into existing domains, and sum up what is new about them."""

from __future__ import annotations

import logging
from collections.abc import Callable, Mapping
from dataclasses import asdict, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ..common.errors import InputError, some_of
from ..common.files import StrPath
from ..drives.footage.trips import join_known_trips
from ..drives.grouping import shuffle_by_id
from ..drives.held_out import HELD_OUT, split_of_drives, stated_splits
from ..tables.formats.python_values import LISTS
from ..tables.io import TableSource
from ..tables.rows import look_up
from .captions import blank_refusals, label_clips, mark_held_out, read_captions
from .columns import ColumnModel
from .domains import Domains, as_domains
from .geography import LocationModel
from .keywords.profile import HasDomains
from .model.caption_model import CaptionModel
from .model.conditions import restore_tags
from .novelty.assignment import Assignment, compare_domains, find_unseen
from .novelty.groups import (
    NOVEL,
    NOVEL_GROUP,
    RULES,
    BatchTagger,
    describe_groups,
    describe_novel,
    find_groups,
)
from .novelty.shift import Shift, measure_shift
from .tags.taxonomy import Taxonomy, TaxonomySource, load_taxonomy
from .text.embeddings import EmbeddingSource, load_embeddings
from .text.tfidf import Floats

logger = logging.getLogger(__name__)

_MODELS = {model.__name__: model for model in (CaptionModel, ColumnModel, LocationModel)}
_SAMPLE_SIZE, _BACKGROUND_SIZE = 4000, 500
_MIN_SAMPLED_CLIPS = 5
_BELOW_NOVEL = 0.99


def assign(
    domains: Domains | HasDomains | StrPath,
    captions: TableSource,
    *,
    metadata: TableSource | None = None,
    embeddings: EmbeddingSource | None = None,
    taxonomy: TaxonomySource = None,
    id_column: str = "clip_id",
    caption_column: str = "caption",
    on_progress: Callable[[int, int], None] | None = None,
) -> Assignment:
    """Give each clip the nearest domain, with no refit, and find what is new about those that the pool lacks.

    `novelty` is 0 for a typical clip, and 1 or more for one that fits no domain or shows something that the
    pool all but lacks. `domains` is `cluster`'s result or folder, a run, or an earlier assignment. A plain
    list of captions is numbered on from the pool's highest number. The other options are those of `cluster`.
    """
    domains = as_domains(domains)
    fields = dict(domains.model)
    rules = fields.pop(RULES, [])
    model = _MODELS[fields.pop("kind")](**fields)
    is_by_captions = isinstance(model, CaptionModel)
    if embeddings is not None and not (is_by_captions and model.features == "embeddings"):
        raise InputError("These domains were not found from embeddings. Leave out `embeddings=`.")
    pool, stop_words = domains.table, domains.settings.get("stop_words", ())
    aliases = {"clip_id": id_column, "caption": caption_column}
    given, source_rows = read_captions(captions, aliases, metadata, needs_text=is_by_captions)
    if isinstance(captions, LISTS) and not isinstance(captions[0], Mapping):
        given = _number_after(given, pool)
    clips = blank_refusals(given) if is_by_captions else given

    # Samples show which tags and words differ from the pool's. Those are then looked for in every new clip.
    is_unseen, tags = find_unseen(clips, pool), _load_tags(taxonomy, fields.get("taxonomy", {}))
    new_sample = _sample_captions(clips, is_unseen)
    pool_sample = _sample_captions(pool, pool["domain"].notna().to_numpy() & (len(new_sample) > 0))
    shift = measure_shift(new_sample, pool_sample, tags, stop_words)
    # Under `by=`, captions make no clip novel, so they need not be searched for every rare tag.
    shift = shift if is_by_captions else shift.keep_changed_tags()
    tagger = BatchTagger(shift, tags, rules, stop_words, is_unseen)

    if is_by_captions:
        if not shift.is_reworded:
            _warn_of_other_captioner(clips, pool)
        vectors = load_embeddings(clips, source_rows, embeddings, model.embedding_model, on_progress)
        _check_embeddings(vectors, model)
        predicted = model.predict(clips, vectors, on_parsed=tagger.read_parsed)
    elif isinstance(model, ColumnModel):
        domains, predicted = _assign_values(clips, model, domains)
    else:
        predicted = model.predict(clips)
    has_tag, rule_met = tagger.read(clips)
    if rules:
        predicted = _apply_rules(predicted, rule_met, look_up(clips, pool, "domain").mask(is_unseen), domains)

    # What follows describes only the new clips that got a domain.
    is_unseen = is_unseen & (predicted["cluster"].to_numpy() >= 0)
    changed = _list_tags(shift, has_tag[is_unseen], clips["clip_id"][is_unseen], len(pool) > _SAMPLE_SIZE)
    found, members = [], np.full(len(clips), -1)
    if is_by_captions:
        has_tag.loc[~is_unseen | (rule_met >= 0)] = False
        found, members = find_groups(has_tag, int(is_unseen.sum()), tagger, changed["tag"].tolist())
        novel_tags = shift.tags.index[shift.tags["is_novel"]]
        is_novel = has_tag[novel_tags].any(axis=1).to_numpy() | (members >= 0)
        predicted["novelty"] = _adjust_novelty(predicted["novelty"], is_novel, is_unseen & shift.is_reworded)

    table = label_clips(given.drop(columns=NOVEL_GROUP, errors="ignore"), predicted, domains.names)
    table = _inherit_splits(join_known_trips(table, pool), pool)
    background = pool_sample[:_BACKGROUND_SIZE]
    groups = describe_groups(table, members, found, background, domains)
    names = pd.array([group.name for group in groups], "str").take(members, allow_fill=True)
    table.insert(table.columns.tolist().index("novelty") + 1, NOVEL_GROUP, pd.Series(names, table.index))
    unseen = table.filter(["clip_id", "drive_id", "domain", "novelty"])[is_unseen]
    summary, more_of = compare_domains(unseen, domains)
    keywords, examples = describe_novel(table[is_unseen & (table["novelty"] >= NOVEL)], background, domains)
    return Assignment(
        table, summary, more_of, keywords, examples, domains, changed, groups, shift.is_reworded
    )


def _number_after(clips: pd.DataFrame, pool: pd.DataFrame) -> pd.DataFrame:
    """The clips, with ids that count on from the highest number among the pool's."""
    numbers = pool["clip_id"][pool["clip_id"].str.fullmatch("[0-9]+")]
    first = max(map(int, numbers), default=-1) + 1
    return clips.assign(clip_id=[str(first + number) for number in range(len(clips))])


def _check_embeddings(vectors: Floats | None, model: CaptionModel) -> None:
    width = model.directions.shape[1]
    if model.features == "embeddings" and (vectors is None or vectors.shape[1] != width):
        raise InputError(
            f"These domains were found from embeddings of {width} numbers. "
            "Give `embeddings=` from the same model for the new clips."
        )


def _assign_values(clips: pd.DataFrame, model: ColumnModel, domains: Domains) -> tuple[Domains, pd.DataFrame]:
    """The domains, with one more for each new value, and the model's `predict`, in which those are novel."""
    values, known = model.label(clips), len(model.values)
    model = model.add_values(values)
    predicted = model.predict(values)
    predicted["novelty"] = (predicted["cluster"] >= known).astype(float)
    fields = {"kind": domains.model["kind"], **asdict(model)}
    return replace(domains, model=fields, names=[*domains.names, *model.values[known:]]), predicted


def _load_tags(source: TaxonomySource, stored: Mapping[str, Any]) -> Taxonomy:
    """The taxonomy, with any tags of the user's own that the domains were found with."""
    taxonomy = load_taxonomy(source)
    own = {name: texts for name, texts in stored.get("tags", {}).items() if name not in taxonomy.tags}
    return replace(taxonomy, tags={**taxonomy.tags, **restore_tags({"tags": own}).tags})


def _sample_captions(clips: pd.DataFrame, is_wanted: NDArray[np.bool_]) -> pd.DataFrame:
    """A random sample of the wanted clips that have a caption, in random order."""
    if "caption" not in clips:
        return pd.DataFrame(columns=["clip_id", "caption"], dtype="str")
    rows = np.flatnonzero(is_wanted & (clips["caption"].fillna("") != "").to_numpy())
    rows = np.sort(rows[shuffle_by_id(clips[["clip_id"]].iloc[rows])[:_SAMPLE_SIZE]])
    sample = clips.filter(["clip_id", "drive_id", "caption"])[np.bincount(rows, minlength=len(clips)) > 0]
    return sample.iloc[shuffle_by_id(sample)]


def _apply_rules(
    predicted: pd.DataFrame, rule_met: NDArray[np.integer], known: pd.Series, domains: Domains
) -> pd.DataFrame:
    """Move clips to the domains that were made from groups. `known` holds the domains of the pool's clips.

    Those are never moved by a rule, since pilots may have drawn them.
    """
    fitted = len(domains.names) - len(domains.model[RULES])
    own = {name: at for at, name in enumerate(domains.names) if name not in domains.names[:fitted]}
    cluster = np.where(rule_met >= 0, fitted + rule_met, known.map(own).fillna(-1).astype(int))
    return predicted.assign(
        cluster=predicted["cluster"].mask(cluster >= 0, cluster),
        novelty=predicted["novelty"].mask(cluster >= 0, 0.0),
    )


def _adjust_novelty(
    novelty: pd.Series, is_novel: NDArray[np.bool_], is_reworded: NDArray[np.bool_]
) -> pd.Series:
    """A clip with a novel tag or word is novel. Other wording lowers every clip's fit, and is discounted."""
    if is_reworded.any():
        novelty = novelty.mask(is_reworded, (novelty - novelty[is_reworded].median()).clip(0, _BELOW_NOVEL))
    return novelty.mask(is_novel, novelty.clip(lower=NOVEL)).round(4)


def _list_tags(shift: Shift, has_tag: pd.DataFrame, ids: pd.Series, is_sampled: bool) -> pd.DataFrame:
    """An assignment's `tags`. `has_tag` and `ids` are those of the new clips."""
    clips, pool_share = has_tag[shift.tags.index].sum().astype(int), shift.tags["pool_share"]
    share = clips / max(len(has_tag), 1)
    # What a sample of the pool lacks is new only if the batch's share would have shown in it.
    would_show = share * _SAMPLE_SIZE >= (_MIN_SAMPLED_CLIPS if is_sampled else 0)
    is_new = (pool_share == 0) & would_show
    table = pd.DataFrame({"clips": clips, "share": share, "pool_share": pool_share, "is_new": is_new})
    table = table.loc[(clips > 0) & (is_new | shift.tags["is_more"])].rename_axis("tag").reset_index()
    table["clip_ids"] = pd.Series(
        [ids[has_tag[tag].to_numpy()].tolist() for tag in table["tag"]], dtype=object
    )
    return table.sort_values(["is_new", "clips"], ascending=False, ignore_index=True)


def _inherit_splits(table: pd.DataFrame, pool: pd.DataFrame) -> pd.DataFrame:
    """Clips that state no split follow their drive in the pool, and all do if it is held out."""
    if "split" not in pool and not stated_splits(pool).isin(HELD_OUT).any():
        return table
    of_drive = split_of_drives(table, [pool])
    splits = table["split"].astype("str") if "split" in table else pd.Series(None, table.index, "str")
    if "split" in pool:
        splits = splits.fillna(look_up(table, pool, "split"))
    return mark_held_out(table.assign(split=splits.fillna(of_drive)), of_drive)


def _warn_of_other_captioner(clips: pd.DataFrame, pool: pd.DataFrame) -> None:
    for column in ("model", "prompt"):
        if column not in clips or column not in pool:
            continue
        if others := set(clips[column].dropna().unique()) - set(pool[column].unique()):
            logger.warning(
                f"These captions come from another {column} than the pool's ({some_of(others)}). "
                "Their wording alone may make them novel, or move them to another domain."
            )
