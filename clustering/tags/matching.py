"""Which captions have which tags: phrase matching that respects negation, hedges and exceptions."""

from collections.abc import Iterable, Sequence
from itertools import accumulate, chain
from typing import NamedTuple

import numpy as np
from numba import njit
from numpy.typing import NDArray

from ...common.compiling import entry_point
from ..text.lexicon import (
    COLON,
    COMMA,
    DEFINITE,
    FULL_STOP,
    LINKING_VERBS,
    NEW_CLAUSE,
    NO,
    NOT,
    PASSED_OVER,
    WITHOUT,
    role_of,
)
from ..text.negation import PRESENT
from ..text.terms import ParsedCaptions
from ..text.tokens import Codes, Ints
from .phrases import GAP, LONGEST_GAP, Phrase, split_token
from .scope import mark_hedged, mark_wider_negation
from .taxonomy import Taxonomy

Flags = NDArray[np.bool_]
Counts = NDArray[np.uint8]

_EVIDENCE, _NEGATIVE_EVIDENCE, _EXCEPTION, _HEDGE = range(4)
_LONGEST_EXCEPTION = 12
_MOST_MENTIONS = 255
_GAP, _END = -1, -2


class _Patterns(NamedTuple):
    """Phrases as arrays. Words are numbered from 1, and 0 is any word that no phrase has."""

    places: Ints  # Each phrase's columns of `accepts`, with `_GAP`, and then `_END`.
    accepts: Flags  # (words, distinct places)
    # (openings, 4) The phrases that each word may open, word by word: the phrase's second place, its start in
    # `places`, its kind and its tag.
    openings: Codes
    word_starts: Ints  # Where each word's openings begin.


class _Spellings(NamedTuple):
    """The words of each distinct token, since a hyphen joins several and an article has none."""

    words: Ints
    starts: Ints
    roles: Ints
    is_verb: Flags
    is_definite: Flags


class TagMatcher:
    """A taxonomy, compiled once for any number of batches. It may be shared between threads."""

    def __init__(self, taxonomy: Taxonomy) -> None:
        listed = [(phrase, _HEDGE, 0) for phrase in taxonomy.hedges]
        for column, tag in enumerate(taxonomy.tags.values()):
            listed += [(phrase, _kind_of(phrase), column) for phrase in tag.synonyms + tag.phrases]
            listed += [(phrase, _EXCEPTION, column) for phrase in tag.exceptions]
        columns = {place: at for at, place in enumerate({place for each in listed for place in each[0]})}
        self._numbers = {word: number for number, word in enumerate(frozenset().union(*columns), 1)}
        self._whole_words = {x: self._number_words(x) for x in (*self._numbers, *PASSED_OVER, *LINKING_VERBS)}
        self._width = len(taxonomy.tags)
        accepts = np.zeros((len(self._numbers) + 1, len(columns)), np.bool_)
        for place, column in columns.items():
            accepts[[self._numbers[word] for word in place], column] = True
        columns[GAP] = _GAP
        places: list[int] = []
        by_word: list[list[int]] = [[] for _ in accepts]
        for phrase, kind, tag in listed:
            start = len(places)
            places += [*(columns[place] for place in phrase), _END]
            for word in phrase[0]:
                by_word[self._numbers[word]] += places[start + 1], start, kind, tag
        openings, starts = _flatten(by_word)
        openings = openings.reshape(-1, 4).astype(np.int64)
        self._patterns = _Patterns(_as_ints(places), accepts, openings, starts // 4)

    def match(self, captions: ParsedCaptions) -> Flags:
        """(captions, tags)"""
        return self.count(captions) > 0

    def count(self, captions: ParsedCaptions) -> Counts:
        """(captions, tags): how many of a tag's phrases a caption affirms, repeats included."""
        return self._read(captions)[0]

    def find_absent(self, captions: ParsedCaptions) -> Flags:
        """(tokens,): which are negated or hedged."""
        return self._read(captions)[1]

    def _number_words(self, token: str) -> tuple[int, ...]:
        return tuple(self._numbers.get(word, 0) for word in split_token(token))

    def _read(self, captions: ParsedCaptions) -> tuple[Counts, Flags]:
        tokens, whole = captions.spellings, self._whole_words
        numbered = [self._number_words(token) if "-" in token else whole.get(token, (0,)) for token in tokens]
        spellings = _Spellings(
            *_flatten(numbered),
            roles=_as_ints(map(role_of, tokens)),
            is_verb=np.array([token in LINKING_VERBS for token in tokens], np.bool_),
            is_definite=np.array([token in DEFINITE for token in tokens], np.bool_),
        )
        counts = np.zeros((len(captions.bounds) - 1, self._width), np.uint8)
        is_absent = captions.marks != PRESENT
        _match_captions(captions.ids, captions.bounds, spellings, self._patterns, is_absent, counts)
        return counts, is_absent


def _kind_of(phrase: Phrase) -> int:
    """A phrase such as "no traffic" holds its own negation."""
    is_negative = any(role_of(word) & (NO | NOT | WITHOUT) for place in phrase for word in place)
    return _NEGATIVE_EVIDENCE if is_negative else _EVIDENCE


def _flatten(lists: Sequence[Sequence[int]]) -> tuple[Ints, Ints]:
    return _as_ints(chain.from_iterable(lists)), _as_ints(accumulate(map(len, lists), initial=0))


def _as_ints(numbers: Iterable[int]) -> Ints:
    return np.fromiter(numbers, np.int32)


@entry_point
def _match_captions(
    ids: Ints, bounds: Codes, spellings: _Spellings, patterns: _Patterns, is_absent: Flags, counts: Counts
) -> None:
    """Fills `counts`, and adds what is hedged to `is_absent`."""
    parts, part_starts, token_roles, is_verb, is_definite = spellings
    places, accepts, openings, word_starts = patterns
    most_parts = longest = 1
    for token in range(len(token_roles)):
        most_parts = max(most_parts, part_starts[token + 1] - part_starts[token])
    for row in range(len(counts)):
        longest = max(longest, bounds[row + 1] - bounds[row])
    # One caption's words, their roles, and their tokens' positions.
    words, roles = np.zeros(longest * most_parts + 1, np.int32), np.zeros(longest * most_parts + 1, np.int32)
    tokens = np.zeros(len(words), np.int64)
    matches = [(0, 0, 0, 0)]
    for row in range(len(counts)):
        length, after_verb = 0, False
        for at in range(bounds[row], bounds[row + 1]):
            token = ids[at]
            for part in range(part_starts[token], part_starts[token + 1]):
                # "appears to be" counts as one verb.
                if not (after_verb and is_verb[token]):
                    words[length], roles[length], tokens[length] = parts[part], token_roles[token], at
                    length += 1
                after_verb = is_verb[token]
        words[length], roles[length] = 0, FULL_STOP

        matches.clear()
        for start in range(length):
            if roles[start] & (COLON | NO):
                mark_wider_negation(roles, tokens, start, is_absent)
            for at in range(word_starts[words[start]], word_starts[words[start] + 1]):
                # Most phrases fail at their second word, which is checked here for speed.
                if openings[at, 0] >= 0 and not accepts[words[start + 1], openings[at, 0]]:
                    continue
                place, kind, tag = openings[at, 1], openings[at, 2], openings[at, 3]
                end = _match_rest(places, accepts, place + 1, words, roles, start + 1)
                if end and kind == _HEDGE:
                    mark_hedged(ids, is_definite, roles, tokens, end, is_absent)
                elif end:
                    matches.append((start, end, kind, tag))

        for number, (start, end, kind, tag) in enumerate(matches):
            holds = kind != _EXCEPTION and counts[row, tag] < _MOST_MENTIONS
            for at in range(start, end):
                holds &= kind == _NEGATIVE_EVIDENCE or not is_absent[tokens[at]]
            if holds and not _is_excepted(matches, number):
                counts[row, tag] += 1


@njit
def _match_rest(places: Ints, accepts: Flags, place: int, words: Ints, roles: Ints, at: int) -> int:
    """Where a phrase ends if it goes on from `place` at word `at`, else 0. A gap is as short as it can be."""
    while places[place] != _END:
        if places[place] == _GAP:
            place, first = place + 1, at
            while at < first + LONGEST_GAP and not accepts[words[at], places[place]]:
                # It may open with a comma, as in "a dark, empty road", but stays within its clause.
                if roles[at] & (FULL_STOP | NEW_CLAUSE) or (roles[at] & COMMA and at > first):
                    return 0
                at += 1
        if not accepts[words[at], places[place]]:
            return 0
        place, at = place + 1, at + 1
    return at


@njit
def _is_excepted(matches: list[tuple[int, int, int, int]], number: int) -> bool:
    """An exception of its tag overlaps the match, and is not just a part of it. Matches are in order."""
    start, end, _, tag = matches[number]
    first = number
    while first and matches[first - 1][0] > start - _LONGEST_EXCEPTION:
        first -= 1
    for other in range(first, len(matches)):
        other_start, other_end, kind, other_tag = matches[other]
        if other_start >= end:
            break
        is_part = start <= other_start and other_end <= end and other_end - other_start < end - start
        if kind == _EXCEPTION and other_tag == tag and other_end > start and not is_part:
            return True
    return False
