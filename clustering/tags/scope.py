"""What else tags and searches take as absent, beyond `text.negation`, whose terms saved models depend on.

Each function reads one caption's words without their articles: their `roles`, which end with a full stop, and
their positions among the `tokens`. It sets `is_absent` at those positions.
"""

import numpy as np
from numba import njit
from numpy.typing import NDArray

from ..text.lexicon import (
    ABSENT,
    AND,
    AUXILIARY,
    COLON,
    COMMA,
    CONTENT,
    EMPTY,
    FILLER,
    FULL_STOP,
    HEDGE,
    LINE_BREAK,
    NEW_CLAUSE,
    NO,
    NONE,
    NOT,
    OR,
    PLURAL,
    PREPOSITION,
    SEEN,
    WITHOUT,
)
from ..text.tokens import Codes, Ints

Flags = NDArray[np.bool_]

_LONGEST_LIST, _LONGEST_CLAUSE = 8, 12
_IN_LIST = CONTENT | HEDGE | COMMA | AND | OR


@njit
def mark_hedged(
    ids: Ints, is_definite: Flags, roles: Ints, tokens: Codes, start: int, is_absent: Flags
) -> None:
    """A hedge covers the list of things from `start`, but not a definite one: "watch for the cyclist"."""
    for at in range(start, start + _LONGEST_LIST):
        if not roles[at] & _IN_LIST or is_definite[ids[tokens[at] - 1]]:
            break
        # A plural ends its phrase even where the caption has no punctuation.
        if at > start and roles[at - 1] & PLURAL and roles[at] & CONTENT:
            break
        if roles[at] & COMMA and not _list_goes_on(roles, at):
            break
        is_absent[tokens[at]] = True


@njit
def mark_wider_negation(roles: Ints, tokens: Codes, cue: int, is_absent: Flags) -> None:
    """`cue` is a colon or a "no"."""
    if roles[cue] & COLON:
        _mark_heading(roles, tokens, cue, is_absent)
        return
    # "no cars on the road or pedestrians on the sidewalk"
    after_place = False
    for at in range(cue + 1, cue + _LONGEST_CLAUSE):
        if roles[at] & (FULL_STOP | COMMA | AND | AUXILIARY | NEW_CLAUSE):
            break
        after_place |= roles[at] & (PREPOSITION | SEEN) != 0
        if after_place and roles[at] & OR:
            end = at + 1
            while roles[end] & (CONTENT | HEDGE) and not roles[end] & PLURAL:
                end += 1
            if roles[end] & PLURAL:
                for each in range(at + 1, end + 1):
                    is_absent[tokens[each]] = True


@njit
def _list_goes_on(roles: Ints, comma: int) -> bool:
    """An "or" or "and" comes before the list ends, as in "cars, vans or buses"."""
    at = comma + 1
    while at < comma + _LONGEST_LIST and roles[at] & (CONTENT | HEDGE | COMMA):
        at += 1
    return roles[at] & (AND | OR) != 0


@njit
def _mark_heading(roles: Ints, tokens: Codes, colon: int, is_absent: Flags) -> None:
    """A heading that lists things claims none of them, nor does a plural whose answer is negative.

    So "Pedestrians/cyclists: two pedestrians" has no cyclist.
    """
    first, is_list = colon, False
    while first > max(0, colon - _LONGEST_LIST) and roles[first - 1] & (CONTENT | FILLER | AND | OR | COMMA):
        first -= 1
        is_list |= roles[first] & (AND | OR) != 0
    if first == colon or (first and not roles[first - 1] & (FULL_STOP | COLON)):
        return
    at, is_negative = colon + 1, False
    while roles[at] & (LINE_BREAK | COLON):
        at += 1
    while at < colon + _LONGEST_CLAUSE and not roles[at] & (FULL_STOP | COMMA):
        is_negative |= roles[at] & (NO | NOT | NONE | WITHOUT | ABSENT | EMPTY) != 0
        at += 1
    if roles[colon - 1] & PLURAL and (is_list or is_negative):
        for each in range(first, colon):
            is_absent[tokens[each]] = True
