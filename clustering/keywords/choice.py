"""Choose the keywords and typical captions that set each group of clips apart from the others."""

import re
from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from itertools import product

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.sparse import csr_array

from ...drives.grouping import drive_ids, sample_each_group, shuffle_by_id
from ..captions import caption_text
from ..text.lexicon import VAGUE_WORDS
from ..text.terms import find_terms
from ..text.tfidf import Floats, inverse_document_frequency, normalise, tf_idf
from .profile import Profile, largest_first

_SAMPLE_SIZE, _MIN_SAMPLE_PER_GROUP = 18_000, 300
_EXAMPLES, _LONGEST_EXAMPLE = 3, 2000

_MAX_TERMS, _MIN_TERMS = 10, 8
_CANDIDATES = 400
_MAX_SHARED_WORDS = 2
_STANDARD_ERRORS = 2.5
_RARE_SHARE = 0.005
# A word that is mostly part of one bigram is shown as that bigram: "traffic lights", not "lights".
_HEAD_SHARE, _MODIFIER_SHARE = 0.6, 0.85


def profile_domains(table: pd.DataFrame) -> list[Profile]:
    """A profile for each value of the table's `domain`, largest first."""
    groups, names = pd.factorize(table["domain"], sort=True)
    return largest_first(profile_groups(table, groups, names.tolist()))


def profile_groups(clips: pd.DataFrame, groups: NDArray[np.integer], names: Sequence[str]) -> list[Profile]:
    """A profile for each name. `groups` gives each clip's position in `names`, or -1."""
    sizes = np.bincount(groups[groups >= 0], minlength=len(names))
    drives = drive_ids(clips).groupby(groups).nunique().to_dict() if "drive_id" in clips else {}
    keywords, typical = _describe_sample(clips, groups, sizes)
    return [
        Profile(
            name,
            int(sizes[group]),
            drives.get(group),
            keywords[group],
            [clips["caption"].iloc[row][:_LONGEST_EXAMPLE] for row in typical[group]],
            [clips["clip_id"].iloc[row] for row in typical[group]],
        )
        for group, name in enumerate(names)
    ]


def _describe_sample(
    clips: pd.DataFrame, groups: NDArray[np.integer], sizes: NDArray[np.integer]
) -> tuple[list[list[str]], list[list[int]]]:
    """Each group's keywords, and the positions of the clips nearest to its mean TF-IDF vector."""
    count = len(sizes)
    nothing = [[] for _ in sizes], [[] for _ in sizes]
    if "caption" not in clips or not count:
        return nothing
    rows = sample_each_group(groups, shuffle_by_id(clips), max(_SAMPLE_SIZE // count, _MIN_SAMPLE_PER_GROUP))
    text, groups = caption_text(clips, rows), groups[rows]
    terms, presence = find_terms(text, bigrams=True)
    if not terms:
        return nothing

    members = csr_array((np.ones(len(rows)), (groups, np.arange(len(rows)))), (count, len(rows)))
    sampled = np.maximum(members.sum(axis=1), 1)
    shares = csr_array(members @ presence).toarray() / sampled[:, None]
    keywords = _choose_keywords(terms, shares, sizes.astype(float), sampled)

    idf = inverse_document_frequency(presence.sum(axis=0), len(rows))
    similarity = (tf_idf(presence, idf)[0] @ normalise(shares * idf).T)[np.arange(len(rows)), groups]
    captions, drives = pd.arrays.ArrowExtensionArray(text), drive_ids(clips).array[rows]
    candidates = pd.DataFrame({"row": rows, "group": groups, "drive": drives, "caption": captions})
    candidates = candidates.iloc[np.argsort(-similarity, kind="stable")[: np.count_nonzero(similarity)]]
    candidates = candidates.drop_duplicates(["group", "caption"]).drop(columns="caption")
    # Other drives first, so that the examples are not three moments of one scene.
    turn = candidates.groupby(["group", "drive"]).cumcount().to_numpy()
    typical = candidates.iloc[np.argsort(turn, kind="stable")].groupby("group").head(_EXAMPLES)
    return keywords, [typical["row"][typical["group"] == group].tolist() for group in range(count)]


def _choose_keywords(terms: Sequence[str], shares: Floats, sizes: Floats, sampled: Floats) -> list[list[str]]:
    """`shares` (groups, terms) are document frequencies, in `sampled` of each group's `sizes` captions.

    A term's score is its part of the KL divergence between the group and the rest. Groups take turns to pick
    the best term that they clearly have more of. A word goes to one group only, unless one negates it.
    A group left with too few keywords fills up with its commonest words, shared ones last.
    """
    elsewhere = (sizes @ shares - sizes[:, None] * shares) / np.maximum(sizes.sum() - sizes, 1)[:, None]
    smoothing = 0.01 + 1 / sampled[:, None]
    scores = shares * np.log((shares + smoothing) / (elsewhere + smoothing))
    margin = _STANDARD_ERRORS * np.sqrt(elsewhere * (1 - elsewhere) / sampled[:, None])
    # One odd caption's words are its group's alone, and still say nothing of the group.
    is_frequent = shares > _RARE_SHARE
    is_distinctive = is_frequent & (scores >= scores.max(axis=0)) & (shares > elsewhere + margin)
    distinctive, frequent, common = [], [], []
    for group, share in enumerate(shares):
        by_score, by_share = _rank_terms(terms, scores[group], share), _rank_terms(terms, share, share)
        distinctive.append([terms[term] for term in by_score if is_distinctive[group, term]])
        frequent.append([terms[term] for term in by_share if is_frequent[group, term]])
        common.append([terms[term] for term in by_share])
    # Each stage has the keywords to reach, the rankings to draw on, and whether a word is one group's alone.
    stages = [(_MAX_TERMS, distinctive, True), (_MIN_TERMS, frequent, True), (_MIN_TERMS, common, False)]
    strongest_first: list[int] = np.argsort(-scores.max(axis=1), kind="stable").tolist()

    def take_turns(with_bigrams: bool) -> list[list[str]]:
        picker = _KeywordPicker(len(shares))
        for wanted, rankings, exclusive in stages:
            queues = [iter(ranking) for ranking in rankings]
            for turn, group in product(range(wanted), strongest_first):
                if len(picker.keywords[group]) <= turn:
                    allowed = (t for t in queues[group] if with_bigrams or " " not in t or _parse(t)[0])
                    any(picker.take(group, term, exclusive) for term in allowed)
        return picker.keywords

    keywords = take_turns(with_bigrams=True)
    if all(len(own) >= _MIN_TERMS for own, size in zip(keywords, sizes, strict=True) if size):
        return keywords
    # Bigrams use words up, and these captions have too few.
    return take_turns(with_bigrams=False)


def _rank_terms(terms: Sequence[str], scores: Floats, shares: Floats) -> list[int]:
    """One group's best terms, vague ones last. A bigram takes the score of a word that it mostly holds."""
    present = np.flatnonzero(shares > 0)
    best: list[int] = present[np.argsort(-scores[present], kind="stable")[:_CANDIDATES]].tolist()
    score = {term: float(scores[term]) for term in best}
    index = {terms[term]: term for term in best}
    for phrase in best:
        negation, words = _parse(terms[phrase])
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

    def __init__(self, groups: int) -> None:
        self.keywords: list[list[str]] = [[] for _ in range(groups)]
        self._stems: list[set[str]] = [set() for _ in range(groups)]
        self._owners: dict[str, dict[int, str]] = defaultdict(dict)
        self._shared: set[str] = set()

    def take(self, group: int, term: str, exclusive: bool) -> bool:
        """Add the term to the group's keywords if it may be, and say whether it was."""
        negation, words = _parse(term)
        stems = {_stem(word) for word in words}
        if any(_are_related(stem, own) for stem in stems for own in self._stems[group]):
            return False
        marks = stems | ({negation} if negation else set())
        shared = {mark for mark in marks if self._owners[mark].keys() - {group}}
        same_sense = any(negation in self._owners[stem].values() for stem in stems)
        if exclusive and shared and (same_sense or len(self._shared | shared) > _MAX_SHARED_WORDS):
            return False
        self.keywords[group].append(term)
        self._stems[group] |= stems
        self._shared |= shared
        for mark in marks:
            self._owners[mark][group] = negation
        return True


def _parse(term: str) -> tuple[str, list[str]]:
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
