"""Describe groups of clips from a sample of their captions: a name, keywords and typical captions."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray
from scipy.sparse import csc_array, csr_array

from ...drives.grouping import Rows, drive_ids, sample_each_group, shuffle_by_id
from ..captions import caption_text
from ..model.conditions import merge_tags
from ..tags.matching import TagMatcher
from ..tags.taxonomy import Taxonomy, load_taxonomy
from ..text.terms import ParsedCaptions, find_terms, parse_captions
from ..text.tfidf import Floats, inverse_document_frequency, normalise, tf_idf
from ..text.wording import parse_content
from .choice import choose_keywords, rank_distinctive, share_a_word
from .profile import Profile, largest_first, name_from_keywords

Groups = NDArray[np.integer]

_SAMPLE_SIZE, _MIN_SAMPLE_PER_GROUP = 6000, 300
_EXAMPLES, _LONGEST_EXAMPLE = 3, 2000
_MAJORITY, _MIN_TAG_EXCESS, _NEARLY_BEST = 0.5, 0.2, 0.8
_UNNAMED = "other"


def profile_domains(table: pd.DataFrame, stop_words: Sequence[str] = ()) -> list[Profile]:
    """A profile for each value of the table's `domain`, largest first."""
    groups, names = pd.factorize(table["domain"], sort=True)
    return largest_first(profile_groups(table, groups, names.tolist(), stop_words))


def profile_groups(
    clips: pd.DataFrame,
    groups: Groups,
    names: Sequence[str],
    stop_words: Sequence[str] = (),
    taxonomy: Taxonomy | None = None,
) -> list[Profile]:
    """A profile for each name. `groups` gives each clip's position in `names`, or -1.

    An empty name is replaced by one that holds for most of the group's clips, or else by "other".
    """
    sizes = np.bincount(groups[groups >= 0], minlength=len(names))
    drives = drive_ids(clips).groupby(groups).nunique().to_dict() if "drive_id" in clips else {}
    profiles = [
        Profile(name or _UNNAMED, int(sizes[group]), drives.get(group), [], [], [])
        for group, name in enumerate(names)
    ]
    if "caption" not in clips or not sizes.any():
        return profiles
    is_sampled = sizes.sum() > _SAMPLE_SIZE
    most = max(_SAMPLE_SIZE // len(names), _MIN_SAMPLE_PER_GROUP) if is_sampled else len(clips)
    rows = sample_each_group(groups, shuffle_by_id(clips), most)
    text, groups = caption_text(clips, rows), groups[rows]
    parsed = parse_content(text, stop_words)
    terms, presence = find_terms(parsed, bigrams=True)
    if not terms:
        return profiles

    inside, outside = _measure_shares(presence, groups, sizes)
    rankings = rank_distinctive(terms, inside, outside, np.maximum(np.minimum(sizes, most), 1.0))
    name_terms: list[list[int]] = [[] for _ in names]
    if not all(names):
        common = [[term for term in own if inside[g, term] > _MAJORITY] for g, own in enumerate(rankings)]
        tags = _tag_terms(terms, sorted(set().union(*common)), taxonomy or load_taxonomy())
        name_terms = _choose_name_terms(terms, csc_array(presence), groups, inside - outside, common, tags)
        names = [
            name or name_from_keywords([terms[t] for t in own])
            for name, own in zip(names, name_terms, strict=True)
        ]
    if not all(names):
        names = _name_by_tags(parsed, taxonomy or load_taxonomy(), groups, sizes, names)
    keywords = choose_keywords(terms, rankings, inside, name_terms)
    typical = _find_typical(clips, rows, text, presence, groups, inside)
    return [
        replace(
            profile,
            domain=names[group],
            keywords=[terms[term] for term in keywords[group]],
            examples=[clips["caption"].iloc[row][:_LONGEST_EXAMPLE] for row in typical[group]],
            example_clips=[clips["clip_id"].iloc[row] for row in typical[group]],
            share_inside=inside[group, keywords[group]].round(4).tolist(),
            share_outside=outside[group, keywords[group]].round(4).tolist(),
        )
        for group, profile in enumerate(profiles)
    ]


def _measure_shares(presence: csr_array, groups: Groups, sizes: Groups) -> tuple[Floats, Floats]:
    """(groups, terms) The shares of a group's clips that hold each term, and of all other clips."""
    members = csr_array((np.ones(len(groups)), (groups, np.arange(len(groups)))), (len(sizes), len(groups)))
    inside = csr_array(members @ presence).toarray() / np.maximum(members.sum(axis=1), 1)[:, None]
    others = np.maximum(sizes @ inside - sizes[:, None] * inside, 0)
    return inside, np.minimum(others / np.maximum(sizes.sum() - sizes, 1)[:, None], 1)


def _tag_terms(terms: Sequence[str], wanted: Sequence[int], taxonomy: Taxonomy) -> dict[int, set[int]]:
    """The tags that each wanted term gives on its own."""
    parsed = parse_captions(pa.array([terms[term] for term in wanted], pa.string()))
    found = TagMatcher(merge_tags(taxonomy)).match(parsed) if wanted else []
    return {term: set(np.flatnonzero(own).tolist()) for term, own in zip(wanted, found, strict=True)}


def _choose_name_terms(
    terms: Sequence[str],
    presence: csc_array,
    groups: Groups,
    excess: Floats,
    common: list[list[int]],
    tags: dict[int, set[int]],
) -> list[list[int]]:
    """One or two terms that name each group, from the `common` ones that most of its captions hold.

    `excess` (groups, terms) is the share inside less that outside. A term with one of the `tags` names a
    driving condition, so it goes before one that is hardly more distinctive. A second term must hold together
    with the first, and add another condition or tell two groups apart.
    """
    common = [
        sorted(own, key=lambda t: not (tags[t] and shares[t] >= _NEARLY_BEST * shares[own[0]]))
        for own, shares in zip(common, excess, strict=True)
    ]
    chosen: list[list[int]] = [[] for _ in common]

    def spell_out(name: list[int]) -> set[int | str]:
        """Equal for names that say the same in other words."""
        return {part for term in name for part in tags[term] or [terms[term]]}

    # Where two groups have the same best term, the one with more of it goes first.
    for group in sorted(range(len(common)), key=lambda group: -excess[group, common[group][:1]].sum()):
        own = common[group]
        holds = presence[:, own].toarray()[groups == group]
        together = holds.T @ holds / max(len(holds), 1) > _MAJORITY
        for at, first in enumerate(own):
            seconds = [term for term, both in zip(own[at:], together[at, at:], strict=True) if both]
            pairs = [[first, term] for term in seconds if not share_a_word(terms[first], terms[term])]
            names = (*(pair for pair in pairs if tags[pair[1]] - tags[first]), [first], *pairs)
            if name := next((name for name in names if spell_out(name) not in map(spell_out, chosen)), None):
                chosen[group] = name
                break
    return chosen


def _name_by_tags(
    parsed: ParsedCaptions, taxonomy: Taxonomy, groups: Groups, sizes: Groups, names: Sequence[str]
) -> list[str]:
    """Fill empty names where captions say one thing in many words."""
    inside, outside = _measure_shares(csr_array(TagMatcher(taxonomy).match(parsed)), groups, sizes)
    excess = (inside - outside) * (inside > _MAJORITY)
    tags = [tag.replace("_", "-") for tag in taxonomy.tags]
    return [
        name or (tags[own.argmax()] if own.max() >= _MIN_TAG_EXCESS else _UNNAMED)
        for name, own in zip(names, excess, strict=True)
    ]


def _find_typical(
    clips: pd.DataFrame, rows: Rows, text: pa.Array, presence: csr_array, groups: Groups, inside: Floats
) -> list[list[int]]:
    """For each group, the positions of the sampled clips nearest to its mean TF-IDF vector."""
    idf = inverse_document_frequency(presence.sum(axis=0), len(rows))
    similarity = (tf_idf(presence, idf)[0] @ normalise(inside * idf).T)[np.arange(len(rows)), groups]
    captions, drives = pd.arrays.ArrowExtensionArray(text), drive_ids(clips).array[rows]
    candidates = pd.DataFrame({"row": rows, "group": groups, "drive": drives, "caption": captions})
    candidates = candidates.iloc[np.argsort(-similarity, kind="stable")[: np.count_nonzero(similarity)]]
    candidates = candidates.drop_duplicates(["group", "caption"]).drop(columns="caption")
    # Other drives first, so that the examples are not three moments of one scene.
    turn = candidates.groupby(["group", "drive"]).cumcount().to_numpy()
    typical = candidates.iloc[np.argsort(turn, kind="stable")].groupby("group").head(_EXAMPLES)
    return [typical["row"][typical["group"] == group].tolist() for group in range(len(inside))]
