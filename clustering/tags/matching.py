"""Which captions have which tags: phrase matching that respects negation, hedges and exceptions."""

from collections.abc import Iterable, Sequence
from itertools import accumulate, chain
from typing import NamedTuple

import numpy as np
from numba import njit
from numpy.typing import NDArray
from scipy.sparse import csr_array

from ...common.compiling import entry_point
from ..text.lexicon import (
    AND,
    COMMA,
    CONTENT,
    DEFINITE,
    FULL_STOP,
    HEDGE,
    LINKING_VERBS,
    NEW_CLAUSE,
    NO,
    NOT,
    OR,
    PLURAL,
    WITHOUT,
    role_of,
)
from ..text.negation import PRESENT
from ..text.terms import ParsedCaptions
from ..text.tokens import Codes, Ints
from .phrases import GAP, LONGEST_GAP, Phrase, split_token
from .taxonomy import Taxonomy, load_taxonomy

Flags = NDArray[np.bool_]
Counts = NDArray[np.uint8]

_EVIDENCE, _NEGATIVE_EVIDENCE, _EXCEPTION, _HEDGE = range(4)
_LONGEST_HEDGED = 8
_MOST_MENTIONS = 255
_GAP, _END = -1, -2


class _Patterns(NamedTuple):
    """Phrases as arrays. Words are numbered from 1, and 0 is any word that no phrase has."""

    places: Ints  # Each phrase's rows of `accepts`, with `_GAP`, and then `_END`.
    accepts: Flags  # (distinct places, words)
    phrases: Ints  # (phrases, 3): the start in `places`, the kind and the tag
    by_word: Ints  # The phrases that each word may open,
    word_starts: Ints  # and where each word's begin.


class _Spellings(NamedTuple):
    """The words of each distinct token, since a hyphen joins several and an article has none."""

    words: Ints
    starts: Ints
    roles: Ints
    is_verb: Flags
    is_definite: Flags


def find_tags(captions: ParsedCaptions, taxonomy: Taxonomy | None = None) -> csr_array:
    """A 0/1 matrix (captions, tags), in the order of `taxonomy.tags`. The default is the built-in one."""
    return csr_array(TagMatcher(taxonomy or load_taxonomy()).match(captions), dtype=np.float32)


class TagMatcher:
    """A taxonomy, compiled once for any number of batches."""

    def __init__(self, taxonomy: Taxonomy) -> None:
        listed = [(phrase, _HEDGE, 0) for phrase in taxonomy.hedges]
        for column, tag in enumerate(taxonomy.tags.values()):
            listed += [(phrase, _kind_of(phrase), column) for phrase in tag.synonyms + tag.phrases]
            listed += [(phrase, _EXCEPTION, column) for phrase in tag.exceptions]
        rows = {place: row for row, place in enumerate({place for each in listed for place in each[0]})}
        self._numbers = {word: number for number, word in enumerate(frozenset().union(*rows), 1)}
        self._width = len(taxonomy.tags)
        accepts = np.zeros((len(rows), len(self._numbers) + 1), np.bool_)
        for place, row in rows.items():
            accepts[row, [self._numbers[word] for word in place]] = True
        rows[GAP] = _GAP
        places, starts = _flatten([[*(rows[place] for place in each[0]), _END] for each in listed])
        phrases = np.array(
            [(start, *each[1:]) for start, each in zip(starts, listed, strict=False)], np.int32
        )
        opened: list[list[int]] = [[] for _ in range(len(self._numbers) + 1)]
        for number, (phrase, _, _) in enumerate(listed):
            for word in phrase[0]:
                opened[self._numbers[word]].append(number)
        self._patterns = _Patterns(places, accepts, phrases.reshape(-1, 3), *_flatten(opened))

    def match(self, captions: ParsedCaptions) -> Flags:
        """(captions, tags)"""
        return self.count(captions) > 0

    def count(self, captions: ParsedCaptions) -> Counts:
        """(captions, tags): how many of a tag's phrases a caption affirms, repeats included."""
        tokens = captions.spellings
        spellings = _Spellings(
            *_flatten([[self._numbers.get(word, 0) for word in split_token(token)] for token in tokens]),
            _as_ints(map(role_of, tokens)),
            np.array([token in LINKING_VERBS for token in tokens], np.bool_),
            np.array([token in DEFINITE for token in tokens], np.bool_),
        )
        found = np.zeros((len(captions.bounds) - 1, self._width), np.uint8)
        _match_captions(captions.ids, captions.marks, captions.bounds, spellings, self._patterns, found)
        return found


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
    ids: Ints,
    marks: NDArray[np.int8],
    bounds: Codes,
    spellings: _Spellings,
    patterns: _Patterns,
    found: Counts,
) -> None:
    parts, part_starts, roles, is_verb, is_definite = spellings
    places, accepts, phrases, by_word, word_starts = patterns
    most_parts = max(1, (part_starts[1:] - part_starts[:-1]).max())
    room = 0
    for row in range(len(found)):
        room = max(room, (bounds[row + 1] - bounds[row]) * most_parts + 2)
    words, word_roles, tokens = np.zeros(room, np.int32), np.zeros(room, np.int32), np.zeros(room, np.int64)
    is_absent = np.zeros(room, np.bool_)
    excepted_to = np.zeros(found.shape[1], np.int64)
    matches = [(0, 0, 0)]
    for row in range(len(found)):
        count, after_verb = 0, False
        for at in range(bounds[row], bounds[row + 1]):
            token = ids[at]
            for part in range(part_starts[token], part_starts[token + 1]):
                # "appears to be" counts as one verb.
                if not (after_verb and is_verb[token]):
                    words[count], word_roles[count], tokens[count] = parts[part], roles[token], at
                    is_absent[count] = marks[at] != PRESENT
                    count += 1
                after_verb = is_verb[token]
        words[count], word_roles[count] = 0, FULL_STOP

        matches.clear()
        for start in range(count):
            for opened in range(word_starts[words[start]], word_starts[words[start] + 1]):
                phrase = by_word[opened]
                # Most phrases fail at their second word, which is checked here for speed.
                second = places[phrases[phrase, 0] + 1]
                if second >= 0 and not accepts[second, words[start + 1]]:
                    continue
                end = _match_rest(places, accepts, phrases[phrase, 0] + 1, words, word_roles, start + 1)
                if end and phrases[phrase, 1] == _HEDGE:
                    for at in range(end, _end_of_hedged(ids, is_definite, word_roles, tokens, end)):
                        is_absent[at] = True
                elif end:
                    matches.append((np.int64(phrase), start, end))

        # Matches are in order of their start, so one pass finds the exceptions that overlap each.
        excepted_to[:] = 0
        for number, (phrase, start, end) in enumerate(matches):
            kind, tag = phrases[phrase, 1], phrases[phrase, 2]
            if kind == _EXCEPTION:
                excepted_to[tag] = max(excepted_to[tag], end)
            elif found[row, tag] < _MOST_MENTIONS and excepted_to[tag] <= start:
                holds = True
                for at in range(start, end):
                    holds &= kind == _NEGATIVE_EVIDENCE or not is_absent[at]
                later = number + 1
                while holds and later < len(matches) and matches[later][1] < end:
                    other = matches[later][0]
                    holds = phrases[other, 1] != _EXCEPTION or phrases[other, 2] != tag
                    later += 1
                found[row, tag] += holds


@njit
def _match_rest(places: Ints, accepts: Flags, place: int, words: Ints, roles: Ints, at: int) -> int:
    """Where a phrase ends if it goes on from `place` at word `at`, else 0. A gap is as short as it can be."""
    while places[place] != _END:
        if places[place] == _GAP:
            place, last = place + 1, at + LONGEST_GAP
            while (
                at < last
                and not roles[at] & (FULL_STOP | NEW_CLAUSE)
                and not accepts[places[place], words[at]]
            ):
                at += 1
        if not accepts[places[place], words[at]]:
            return 0
        place, at = place + 1, at + 1
    return at


@njit
def _end_of_hedged(ids: Ints, is_definite: Flags, roles: Ints, tokens: Codes, start: int) -> int:
    """A hedge covers the list of things after it, but not a definite one: "watch for the cyclist"."""
    at = start
    while at < start + _LONGEST_HEDGED and roles[at] & (CONTENT | HEDGE | COMMA | AND | OR):
        if is_definite[ids[tokens[at] - 1]] or (
            at > start and roles[at - 1] & PLURAL and roles[at] & CONTENT
        ):
            break
        at += 1
    return at
