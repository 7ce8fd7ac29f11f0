"""The keywords and typical captions that set each group of clips apart from the others."""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cache
from itertools import product

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.sparse import csr_array

from ...drives.links import drive_ids
from ...drives.sampling import sample_of_each, shuffled
from ..captions import caption_text
from ..text.lexicon import VAGUE_WORDS
from ..text.terms import find_terms
from ..vectors import Floats, unit_rows

KEYWORDS, _LEAST_KEYWORDS = 10, 8
_CANDIDATES = 400
_DENIALS = ("no", "not")
_MOST_SHARED_WORDS = 2
_STANDARD_ERRORS = 2.5
_RARE_SHARE = 0.005
# A word that is mostly part of one phrase is shown as that phrase: "traffic lights", not "lights".
_HEAD_SHARE, _MODIFIER_SHARE = 0.6, 0.85

_SAMPLED, _LEAST_SAMPLED_EACH = 18_000, 300
_EXAMPLES = 3


def choose_keywords(terms: Sequence[str], shares: Floats, sizes: Floats, sampled: Floats) -> list[list[str]]:
    """`shares` is (groups, terms), measured on `sampled` of each group's `sizes` captions.

    Groups take turns to pick the best term that they clearly have more of. A word goes to one group only,
    unless one denies it. A group left with too few keywords fills up with its commonest words, shared last.
    """
    elsewhere = (sizes @ shares - sizes[:, None] * shares) / np.maximum(sizes.sum() - sizes, 1)[:, None]
    # A share counts for less the fewer captions it was seen in.
    floor = 0.01 + 1 / sampled[:, None]
    scores = shares * np.log((shares + floor) / (elsewhere + floor))
    chance = _STANDARD_ERRORS * np.sqrt(elsewhere * (1 - elsewhere) / sampled[:, None])
    leads = (scores >= scores.max(axis=0)) & (shares > elsewhere + chance) & (shares > _RARE_SHARE)
    strongest_first: list[int] = np.argsort(-scores.max(axis=1), kind="stable").tolist()
    ranked = [_ranked(terms, *group) for group in zip(scores, shares, strict=True)]
    telling = [[term for term in order if lead[term]] for order, lead in zip(ranked, leads, strict=True)]
    common = [_ranked(terms, share, share) for share in shares]
    # One odd caption's words are its group's alone, and still say nothing of the group.
    usual = [
        [t for t in order if share[t] > _RARE_SHARE] for order, share in zip(common, shares, strict=True)
    ]

    def picked(allowed: Callable[[str], bool]) -> list[list[str]]:
        picker = _Picker(len(shares))
        stages = [
            (KEYWORDS, telling, True),
            (_LEAST_KEYWORDS, usual, True),
            (_LEAST_KEYWORDS, common, False),
        ]
        for wanted, orders, exclusive in stages:
            queues = [filter(allowed, [terms[term] for term in order]) for order in orders]
            for turn, group in product(range(wanted), strongest_first):
                if len(picker.keywords[group]) <= turn:
                    any(picker.take(group, term, exclusive) for term in queues[group])
        return picker.keywords

    with_phrases = picked(lambda term: True)
    if (
        min(len(keywords) for keywords, size in zip(with_phrases, sizes, strict=True) if size)
        >= _LEAST_KEYWORDS
    ):
        return with_phrases
    # Phrases use words up, and these captions have too few.
    return picked(lambda term: " " not in term or bool(_parsed(term)[0]))


def _ranked(terms: Sequence[str], scores: Floats, shares: Floats) -> list[int]:
    present = np.flatnonzero(shares > 0)
    best: list[int] = present[np.argsort(-scores[present], kind="stable")[:_CANDIDATES]].tolist()
    worth = {term: float(scores[term]) for term in best}
    index = {terms[term]: term for term in best}
    for phrase in best:
        denial, words = _parsed(terms[phrase])
        for word, enough in [(words[-1], _HEAD_SHARE), *([] if denial else [(words[0], _MODIFIER_SHARE)])]:
            part = index.get(f"{denial} {word}".strip(), phrase)
            if part != phrase and shares[phrase] >= enough * shares[part]:
                worth[phrase] = max(worth[phrase], float(scores[part]))
                # "no lights" would misreport "no traffic lights".
                if denial:
                    worth.pop(part, None)
    return sorted(
        worth, key=lambda term: (_is_vague(terms[term]), -worth[term], -terms[term].count(" "), terms[term])
    )


def _is_vague(term: str) -> bool:
    """Says little unless a noun follows it."""
    last = term.rpartition(" ")[2]
    return last in VAGUE_WORDS or last.endswith("ly")


class _Picker:
    def __init__(self, groups: int) -> None:
        self.keywords: list[list[str]] = [[] for _ in range(groups)]
        self._stems: list[set[str]] = [set() for _ in range(groups)]
        self._owners: dict[str, dict[int, str]] = defaultdict(dict)
        self._shared: set[str] = set()

    def take(self, group: int, term: str, exclusive: bool) -> bool:
        denial, words = _parsed(term)
        stems = {_stem(word) for word in words}
        if any(_related(stem, own) for stem in stems for own in self._stems[group]):
            return False
        marks = stems | ({denial} if denial else set())
        shared = {mark for mark in marks if self._owners[mark].keys() - {group}}
        same_sense = any(denial in self._owners[stem].values() for stem in stems)
        if exclusive and shared and (same_sense or len(self._shared | shared) > _MOST_SHARED_WORDS):
            return False
        self.keywords[group].append(term)
        self._stems[group] |= stems
        self._shared |= shared
        for mark in marks:
            self._owners[mark][group] = denial
        return True


def _parsed(term: str) -> tuple[str, list[str]]:
    first, *rest = term.split()
    return (first, rest) if first in _DENIALS and rest else ("", [first, *rest])


@cache
def _stem(word: str) -> str:
    """Enough to see that `clouds` and `cloudy`, or `parked` and `parking`, are one word."""
    return re.sub(r"(?<=\w{3})(ies|ing|ed|es|time|ness|[sye])$", "", word.partition("-")[2] or word)


def _related(first: str, second: str) -> bool:
    short, long = sorted((first, second), key=len)
    return short == long or (len(short) >= 4 and (long.startswith(short) or long.endswith(short)))


def describe_groups(
    clips: pd.DataFrame, groups: NDArray[np.integer], count: int
) -> tuple[list[list[str]], list[list[int]]]:
    """For each of `count` groups, its keywords and the positions of its typical clips, from a sample."""
    rows = sample_of_each(groups, shuffled(clips), max(_SAMPLED // count, _LEAST_SAMPLED_EACH))
    terms, has = find_terms(caption_text(clips, rows), pairs=True) if "caption" in clips else ([], None)
    if has is None or not terms:
        return [[] for _ in range(count)], [[] for _ in range(count)]

    members = csr_array((np.ones(len(rows)), (groups[rows], np.arange(len(rows)))), (count, len(rows)))
    sampled = np.maximum(members.sum(axis=1), 1)
    shares = csr_array(members @ has).toarray() / sampled[:, None]
    sizes = np.bincount(groups[groups >= 0], minlength=count).astype(float)
    keywords = choose_keywords(terms, shares, sizes, sampled)

    idf = 1 + np.log(len(rows) / has.sum(axis=0))
    lengths = np.sqrt(np.maximum(has @ idf**2, 1e-9))
    similarity = (has @ (unit_rows(shares * idf) * idf).T)[np.arange(len(rows)), groups[rows]] / lengths
    sample = clips.iloc[rows]
    candidates = pd.DataFrame(
        {
            "row": rows,
            "group": groups[rows],
            "drive": drive_ids(sample).array,
            "caption": sample["caption"].array,
        }
    ).iloc[np.argsort(-similarity, kind="stable")[: np.count_nonzero(similarity)]]
    candidates = candidates.drop_duplicates(["group", "caption"])
    # Other drives first, so that the examples are not three moments of one scene.
    turn = candidates.groupby(["group", "drive"]).cumcount().to_numpy()
    typical = candidates.iloc[np.argsort(turn, kind="stable")].groupby("group").head(_EXAMPLES)
    return keywords, [typical["row"][typical["group"] == group].tolist() for group in range(count)]
