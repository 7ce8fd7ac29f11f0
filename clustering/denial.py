"""Find the things that a caption denies: "no cars or cyclists", "pedestrians are not visible".

The rules see only each word's roles. Many captions have no punctuation, so a noun phrase also ends at a
plural, and at any word that is not content. Every caption lies between full stops, which end every scan.
"""

import numpy as np
from numba import njit
from numpy.typing import NDArray

Roles = NDArray[np.int32]
Marks = NDArray[np.int8]

# Roles are defined here because Numba's cache notices changes to this file only.
CONTENT, PLURAL, FILLER, FULL_STOP, COMMA, COLON, AND, OR, OF = (1 << bit for bit in range(9))
ARTICLE, ANY, AUXILIARY, HEDGE, SEEN, SHOWS, TRACE, PREPOSITION, NEW_CLAUSE = (
    1 << bit for bit in range(9, 18)
)
APPEAR, NO, NOT, WITHOUT, EMPTY, ABSENT, NONE = (1 << bit for bit in range(18, 25))

PRESENT, IN_DENIAL, DENIED_NOUN, DENIED_QUALITY = range(4)
"""Marks. In "no traffic lights and not raining", `traffic`, `lights` and `raining` get the last three."""

_CUE = NO | NOT | WITHOUT | EMPTY | ABSENT | NONE
_JOIN = COMMA | AND | OR
_LONGEST_PHRASE, _LONGEST_LIST = 4, 8


@njit(cache=True, nogil=True)
def _skip(roles: Roles, at: int, these: int, step: int) -> int:
    while roles[at] & these:
        at += step
    return at


@njit(cache=True, nogil=True)
def _deny_following(roles: Roles, marks: Marks, start: int, takes_and: bool) -> None:
    """Deny a phrase, and the list that it opens once that proves to be one: "cars, vans *or* buses"."""
    heads = np.zeros(_LONGEST_LIST, np.int64)
    at, certain, joins, after_and = start, 0, 0, False
    for item in range(_LONGEST_LIST):
        opening = at = _skip(roles, at, HEDGE | ANY | (ARTICLE if item == 0 or joins & OR else 0), 1)
        if roles[at] & TRACE and roles[at + 1] & OF:
            at = _skip(roles, at + 2, HEDGE | ANY | ARTICLE, 1)
        first = at = at + 1 if roles[at] & FILLER and (item == 0 or joins) else at
        while (
            roles[at] & CONTENT
            and at - first < _LONGEST_PHRASE
            and not (at > first and roles[at - 1] & PLURAL)
        ):
            at += 1
        if at == opening:
            break
        heads[item] = at - 1
        after_and |= bool(joins & AND)
        # ", and" after a single item opens a clause: "no cars, and people walk".
        listed = joins & AND and (item > 1 or not joins & COMMA)
        closing = FULL_STOP | COMMA | SEEN | PREPOSITION | NEW_CLAUSE | FILLER if takes_and else SEEN
        if item == 0 or (joins & OR and not after_and) or (listed and roles[at] & closing):
            certain = item + 1
        joins = 0
        while roles[at] & _JOIN:
            joins |= roles[at]
            at += 1
    if certain:
        marks[start : heads[certain - 1]] = IN_DENIAL
        for item in range(certain):
            marks[heads[item]] = DENIED_NOUN


@njit(cache=True, nogil=True)
def _deny_preceding(roles: Roles, marks: Marks, cue: int) -> None:
    """Deny the subject before a cue, and the list that it closes if that opens the clause."""
    last = _skip(roles, cue - 1, AUXILIARY | HEDGE | COLON, -1)
    if roles[last] & NEW_CLAUSE and roles[last - 1] & COLON:
        last -= 2
    if roles[last] & (CONTENT | FILLER) and not roles[last] & PLURAL:
        place = _skip(roles, last - 1, ARTICLE | HEDGE, -1)
        if roles[place] & PREPOSITION and roles[place - 1] & PLURAL:
            last = place - 1

    heads = np.zeros(_LONGEST_LIST, np.int64)
    at, first, items, certain, certain_from, plurals = last, last, 0, 0, last, True
    while roles[at] & CONTENT and items < _LONGEST_LIST:
        heads[items], first = at, at
        plurals &= bool(roles[at] & PLURAL)
        items += 1
        if roles[first - 1] & CONTENT and not roles[first - 1] & PLURAL:
            first -= 1
        at, joins = _skip(roles, first - 1, HEDGE | ARTICLE, -1), 0
        if items == 1:
            certain, certain_from = 1, first
        while roles[at] & _JOIN:
            joins |= roles[at]
            at -= 1
        if not joins or (items == 1 and not joins & (AND | OR)):
            break
    is_clause_pair = items == 2 and (roles[heads[1] + 1] & COMMA) != 0
    is_object = roles[at] & (PREPOSITION | OF | AUXILIARY | SHOWS)
    if not is_clause_pair and (roles[at] & (FULL_STOP | COLON | NEW_CLAUSE) or (plurals and not is_object)):
        certain, certain_from = items, first
    if certain:
        marks[certain_from:last] = IN_DENIAL
        for item in range(certain):
            marks[heads[item]] = DENIED_NOUN


@njit(cache=True, nogil=True)
def _read_not(roles: Roles, marks: Marks, cue: int, after: int) -> tuple[int, bool]:
    """Where the object of "not" starts (or 0), and whether it denies its subject. Marks a quality."""
    verb = _skip(roles, cue + 1, AUXILIARY | SHOWS, 1)
    state = after
    while roles[state] & (AUXILIARY | HEDGE | PREPOSITION) and not roles[state] & SEEN:
        state += 1
    seen = roles[state] & SEEN
    for passed in range(cue + 1, after):
        seen |= roles[passed] & SEEN
    # "do not appear" is absence, and "does not appear wet" is not.
    if roles[cue + 1] & APPEAR and not roles[cue + 2] & (AUXILIARY | CONTENT | HEDGE):
        seen = SEEN
    if roles[_skip(roles, verb, ARTICLE, 1)] & ANY or (roles[verb - 1] & SHOWS and not seen):
        return verb, False
    if not seen and roles[state] & CONTENT and not roles[state - 1] & PREPOSITION:
        marks[state] = DENIED_QUALITY
    return 0, seen != 0


@njit(cache=True, nogil=True)
def mark_denials(roles: Roles) -> Marks:
    marks = np.zeros(len(roles), np.int8)
    for cue in range(len(roles)):
        role = roles[cue]
        if not role & _CUE:
            continue
        after = _skip(roles, cue + 1, HEDGE, 1)
        has_object = roles[after] & (CONTENT | ANY) and not roles[after + 1] & COLON
        colon = _skip(roles, cue - 1, AUXILIARY | NEW_CLAUSE, -1)
        answers = roles[colon] & COLON
        is_answer = role & NONE and answers and not (role & NO and has_object)
        is_absence = role & ABSENT and (not has_object or (roles[cue - 1] & AUXILIARY and not role & WITHOUT))
        start, takes_and, looks_back = 0, True, False
        if role & EMPTY and roles[cue + 1] & OF:
            marks[cue], start = IN_DENIAL, cue + 2
        elif is_answer or is_absence:
            looks_back = True
        elif role & (NO | WITHOUT):
            start, takes_and = cue + 1, not role & NO
            # In "Pedestrians: no pedestrians", the heading does not claim any.
            if answers and marks[colon - 1] == PRESENT:
                marks[colon - 1] = IN_DENIAL
        elif role & NOT:
            start, looks_back = _read_not(roles, marks, cue, after)
            takes_and = False
        if start:
            _deny_following(roles, marks, start, takes_and)
        elif looks_back:
            _deny_preceding(roles, marks, cue)
    return marks
