"""Rare and novel clips, for which a ranking without scores reserves some places."""

import heapq

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.sparse import csr_array, hstack

from ...drives.grouping import Rows, count_within_groups, drive_ids
from .features import MOST_CAPTIONS_READ, Floats

_EVERY = 5  # At most one place in so many is reserved.
_RARE = 0.02  # a share of the pool
_LEAST_READ = 250  # A smaller pool cannot say what is rare.
_NOVEL = 0.9  # From 1 on, a clip fits no domain.
_MOST_DRIVES, _LEAST_SHARED = 10, 2
_EVENT_WEIGHT, _WORDS_WEIGHT = 4.0, 0.4
_MISSED = 0.9  # The chance that a tenth of the pool lacks a given clip.

_Kinds = tuple[csr_array, Floats]
"""A 0/1 matrix (clips, kinds), and what it is worth to have a clip of each kind."""


def reserve_places(
    clips: pd.DataFrame, order: Rows, shuffle: Rows, domain: NDArray[np.intp], is_covered: NDArray[np.bool_]
) -> tuple[Rows, Rows]:
    """`order` with rare and novel clips moved up to every fifth place of their domains, and those moved."""
    rare = shuffle[:0]
    if "caption" in clips and _LEAST_READ <= len(clips) <= MOST_CAPTIONS_READ:
        rows = shuffle[~is_covered[shuffle]]
        rare = (
            rows[
                _cover_kinds(
                    *_find_kinds(clips.filter(["clip_id", "drive_id", "caption"]).take(rows)), domain[rows]
                )
            ]
            if len(rows)
            else rare
        )
    novel = _list_novel(clips, order[~is_covered[order]])
    # In each domain, a novel clip follows every second rare one.
    turns = np.r_[count_within_groups(domain[rare]), count_within_groups(domain[novel]) * 2 + 0.5]
    listed = pd.unique(np.r_[rare, novel][np.argsort(turns, stable=True)])
    if not len(listed):
        return order, listed
    place = np.empty(len(order))
    place[order] = count_within_groups(domain[order])
    # Counted among the other clips, of which four lie between two reserved places.
    reserved = count_within_groups(domain[listed]) * (_EVERY - 1) + 1.5
    is_moved = reserved < place[listed]
    place[listed[is_moved]] = reserved[is_moved]
    return order[np.argsort(place[order], stable=True)], listed[is_moved]


def _list_novel(clips: pd.DataFrame, order: Rows) -> Rows:
    """The clips that hardly fit a domain, most novel first, in turn from each drive."""
    if "novelty" not in clips:
        return order[:0]
    novelty = clips["novelty"].to_numpy(float, na_value=0)
    novel = order[novelty[order] >= _NOVEL]
    novel = novel[np.argsort(-novelty[novel], stable=True)]
    turn = count_within_groups(pd.factorize(drive_ids(clips).take(novel))[0])
    return novel[np.argsort(turn, stable=True)][: int(len(clips) * _RARE) + 1]


def _find_kinds(clips: pd.DataFrame) -> _Kinds:
    """Rare tags, the words that tell their kinds apart, and rare words that recur together."""
    from ...clustering.captions import caption_text
    from ...clustering.tags.matching import TagMatcher
    from ...clustering.tags.taxonomy import load_taxonomy
    from ...clustering.text.terms import find_terms, parse_captions

    taxonomy = load_taxonomy()
    parsed = parse_captions(caption_text(clips.astype({"caption": "str"})))
    tagged, (terms, has_term) = TagMatcher(taxonomy).match(parsed), find_terms(parsed)
    terms, by_term = pd.Index(terms, dtype="str"), has_term.tocsc()
    is_rare = has_term.sum(axis=0) <= _RARE * len(clips)
    parts: list[_Kinds] = []
    for tag, has in zip(taxonomy.tags.values(), tagged.T, strict=True):
        is_event = tag.group == "rare_events"
        if has.any() and (is_event or has.mean() <= _RARE):
            columns = [csr_array(has[:, None], dtype=np.float32)] if has.mean() <= _RARE else []
            # A deer is not a dog, though both are animals.
            words = {word for phrase in tag.synonyms + tag.phrases for word in phrase[0]} if is_event else ()
            columns.append(csr_array(by_term[:, np.flatnonzero(terms.isin(words) & is_rare)] * has[:, None]))
            kinds = csr_array(hstack(columns))
            parts.append((kinds, _MISSED ** kinds.sum(axis=0) * (_EVENT_WEIGHT if is_event else 1)))
    is_affirmed = ~np.asarray(terms.str.contains(" "), bool)
    parts.append(_find_word_groups(csr_array(by_term[:, np.flatnonzero(is_rare & is_affirmed)]), clips))
    return csr_array(hstack([kinds for kinds, _ in parts])), np.concatenate([worth for _, worth in parts])


def _find_word_groups(has_word: csr_array, clips: pd.DataFrame) -> _Kinds:
    """Pairs of rare words that mostly occur together, in several drives: kinds that no tag names.

    One odd word is mostly a turn of phrase, and the words of one drive are mostly its signs.
    """
    drive, rows = pd.factorize(drive_ids(clips))[0], np.arange(len(clips))
    in_drive = csr_array((np.ones(len(rows), np.float32), (drive, rows)))
    drives = (in_drive @ has_word > 0).sum(axis=0)
    words = has_word[:, np.flatnonzero((drives >= _LEAST_SHARED) & (drives <= _MOST_DRIVES))].tocsc()
    together, counts = (words.T @ words).tocoo(), words.sum(axis=0)
    first, second = together.coords
    jaccard = together.data / (counts[first] + counts[second] - together.data)
    is_pair = (first < second) & (together.data >= _LEAST_SHARED) & (jaccard >= 0.4)
    pairs = csr_array(words[:, first[is_pair]] * words[:, second[is_pair]])
    drives = (in_drive @ pairs > 0).sum(axis=0)
    return pairs, _WORDS_WEIGHT * jaccard[is_pair] * np.minimum(drives - 1, 2)


def _cover_kinds(kinds: csr_array, worth: Floats, domain: NDArray[np.intp]) -> Rows:
    """Greedy weighted maximum coverage, in which the domains take turns. Ties go to the first clip."""
    kinds.eliminate_zeros()
    gains, worth, picks = (kinds @ worth).round(6), worth.copy(), list[int]()
    heaps = [
        sorted((-gains[row], row) for row in np.flatnonzero((domain == own) & (gains > 0)).tolist())
        for own in np.unique(domain)
    ]
    while heaps := [heap for heap in heaps if heap]:
        for heap in heaps:
            while heap:
                key, row = heapq.heappop(heap)
                own = kinds.indices[kinds.indptr[row] : kinds.indptr[row + 1]]
                if (gain := worth[own].sum().round(6)) >= -key - 1e-5:
                    picks.append(row)
                    worth[own] = 0
                    break
                if gain > 0:
                    heapq.heappush(heap, (-gain, row))
    return np.array(picks, np.intp)
