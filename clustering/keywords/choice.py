"""Choose the keywords that set each group of clips apart from the others."""

import re
from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from itertools import product

import numpy as np
from numpy.typing import NDArray

from ..significance import critical_z, g_test
from ..text.lexicon import VAGUE_WORDS
from ..text.tfidf import Floats

_MAX_TERMS, _ENOUGH_TERMS = 10, 8
_CANDIDATES = 400
_MAX_SHARED_WORDS = 2
_STANDARD_ERRORS = 2.5
_MIN_SHARE = 0.05
_FALSE_ALARM_RATE = 0.05
# A handful of clips passes no test, yet what most of them say and the rest do not still describes them.
_PLAIN_DIFFERENCE = 0.5
_MIN_RATIO, _MIN_DIFFERENCE = 1.5, 0.2
# A word that is mostly part of one bigram is shown as that bigram: "traffic lights", not "lights".
_HEAD_SHARE, _MODIFIER_SHARE = 0.6, 0.85


def rank_distinctive(
    terms: Sequence[str], inside: Floats, outside: Floats, sampled: Floats
) -> list[list[int]]:
    """For each group, the terms that set it apart, best first.

    `inside` and `outside` (groups, terms) are the shares of a group's captions, and of all others, that hold
    a term. `sampled` (groups,) counts the captions behind `inside`.
    """
    margin = _STANDARD_ERRORS * np.sqrt(outside * (1 - outside) / sampled[:, None])
    is_large = (inside >= _MIN_RATIO * outside) | (inside >= outside + _MIN_DIFFERENCE)
    is_distinctive = (inside >= _MIN_SHARE) & (inside > outside + margin) & is_large
    for group, own in enumerate(is_distinctive):
        tests = np.count_nonzero(inside[group] >= _MIN_SHARE)
        here, there = inside[group, own], outside[group, own]
        size, both = int(sampled[group]), int(sampled.sum())
        z = g_test(here * size, here * size + there * (both - size), size, both)
        own[np.flatnonzero(own)] = (z > critical_z(_FALSE_ALARM_RATE, tests)) | (
            here - there >= _PLAIN_DIFFERENCE
        )
    scores = _score(inside, outside, sampled[:, None])
    return [_rank_terms(terms, scores[g], inside[g], is_distinctive[g]) for g in range(len(inside))]


def choose_keywords(
    terms: Sequence[str], rankings: list[list[int]], inside: Floats, names: list[list[int]]
) -> list[list[int]]:
    """Each group's keywords: the terms of its name, then those that it picks from its ranking, best first.

    A word goes to the group that has most of it, unless one negates it. Only a group that is left with few
    keywords takes words that another has too.
    """
    leaders = inside.argmax(axis=0)
    own = [[term for term in ranking if leaders[term] == group] for group, ranking in enumerate(rankings)]
    picker = _KeywordPicker(terms, len(rankings))
    for group, name in enumerate(names):
        for term in name:
            picker.take(group, term, exclusive=False)
    # Groups take turns: first among the words that they lead in, then among unused ones, then among all.
    stages = (_MAX_TERMS, own, True), (_ENOUGH_TERMS, rankings, True), (_ENOUGH_TERMS, rankings, False)
    for wanted, candidates, exclusive in stages:
        queues = [iter(ranking) for ranking in candidates]
        for turn, group in product(range(wanted), range(len(rankings))):
            if len(picker.keywords[group]) <= turn:
                for term in queues[group]:
                    if picker.take(group, term, exclusive):
                        break
    return [
        [*name, *(term for term in ranking if term in picked and term not in name)]
        for name, ranking, picked in zip(names, rankings, picker.keywords, strict=True)
    ]


def share_a_word(first: str, second: str) -> bool:
    return any(
        _are_related(_stem(a), _stem(b)) for a, b in product(_split_term(first)[1], _split_term(second)[1])
    )


def _score(inside: Floats, outside: Floats, sampled: Floats) -> Floats:
    """A term's part of the KL divergence between its group and the rest."""
    smoothing = 0.01 + 1 / sampled
    return inside * np.log((inside + smoothing) / (outside + smoothing))


def _rank_terms(
    terms: Sequence[str], scores: Floats, shares: Floats, allowed: NDArray[np.bool_]
) -> list[int]:
    """One group's best terms, vague ones last. A bigram takes the score of a word that it mostly holds."""
    present = np.flatnonzero(allowed)
    best: list[int] = present[np.argsort(-scores[present], kind="stable")[:_CANDIDATES]].tolist()
    score = {term: float(scores[term]) for term in best}
    index = {terms[term]: term for term in best}
    for phrase in best:
        negation, words = _split_term(terms[phrase])
        for word, enough in [(words[-1], _HEAD_SHARE), *([] if negation else [(words[0], _MODIFIER_SHARE)])]:
            part = index.get(f"{negation} {word}".strip(), phrase)
            if part != phrase and shares[phrase] >= enough * shares[part]:
                score[phrase] = max(score[phrase], float(scores[part]))
                # "no lights" would misreport "no traffic lights".
                if negation:
                    score.pop(part, None)
    return sorted(score, key=lambda t: (_is_vague(terms[t]), -score[t], -terms[t].count(" "), terms[t]))


def _is_vague(term: str) -> bool:
    """Says little unless a noun follows it."""
    last = term.rpartition(" ")[2]
    return last in VAGUE_WORDS or last.endswith("ly")


class _KeywordPicker:
    """Keeps a group from repeating a word, and groups from sharing more than a few."""

    def __init__(self, terms: Sequence[str], groups: int) -> None:
        self.keywords: list[list[int]] = [[] for _ in range(groups)]
        self._terms = terms
        self._owners: dict[str, dict[int, str]] = defaultdict(dict)
        self._shared: set[str] = set()

    def take(self, group: int, term: int, exclusive: bool) -> bool:
        """Add the term to the group's keywords if it may be, and say whether it was."""
        if any(share_a_word(self._terms[term], self._terms[own]) for own in self.keywords[group]):
            return False
        negation, words = _split_term(self._terms[term])
        stems = {_stem(word) for word in words}
        parts = stems | ({negation} if negation else set())
        shared = {part for part in parts if self._owners[part].keys() - {group}}
        same_sense = any(negation in self._owners[stem].values() for stem in stems)
        if exclusive and shared and (same_sense or len(self._shared | shared) > _MAX_SHARED_WORDS):
            return False
        self.keywords[group].append(term)
        self._shared |= shared
        for part in parts:
            self._owners[part][group] = negation
        return True


def _split_term(term: str) -> tuple[str, list[str]]:
    """The term's negation, if any, and its words."""
    first, *rest = term.split()
    return (first, rest) if first in ("no", "not") and rest else ("", [first, *rest])


@cache
def _stem(word: str) -> str:
    """Enough to see that `clouds` and `cloudy`, or `parked` and `parking`, are one word."""
    first, _, rest = word.partition("-")
    if first in ("left", "right"):  # A left-turn and a right-turn are not one word.
        return first + rest
    return re.sub(r"(?<=\w{3})(ies|ing|ed|es|time|ness|[sye])$", "", rest or word)


def _are_related(first: str, second: str) -> bool:
    short, long = sorted((first, second), key=len)
    return short == long or (len(short) >= 4 and (long.startswith(short) or long.endswith(short)))
