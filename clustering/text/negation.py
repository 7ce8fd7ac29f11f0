"""Rule-based negation detection, by cue and scope: "no cars or cyclists", "pedestrians are not visible".

The rules see only each word's roles. Many captions have no punctuation, so a noun phrase also ends at a
plural, and at any word that is not content. Every caption lies between full stops, which end every scan.
"""

import numpy as np
from numba import njit
from numpy.typing import NDArray

from ...common.compiling import entry_point
from .lexicon import (
    ABSENT,
    ACTIVITY,
    ACTOR,
    AND,
    ANY,
    APPEAR,
    ARTICLE,
    AUXILIARY,
    COLON,
    COMMA,
    CONTENT,
    EMPTY,
    EXAMPLE,
    FILLER,
    FULL_STOP,
    HEDGE,
    LINE_BREAK,
    NEW_CLAUSE,
    NO,
    NONE,
    NOT,
    OF,
    OR,
    PLURAL,
    PREPOSITION,
    SEEN,
    SHOWS,
    TRACE,
    WITHOUT,
)

Roles = NDArray[np.int32]
Marks = NDArray[np.int8]

PRESENT, IN_SCOPE, NEGATED_NOUN, NEGATED_ADJECTIVE = range(4)
"""Marks. In "no traffic lights and not raining", `traffic`, `lights` and `raining` get the last three."""

_CUE = NO | NOT | WITHOUT | EMPTY | ABSENT | NONE
_JOIN = COMMA | AND | OR
_BEFORE_ANY = AUXILIARY | SHOWS | ARTICLE | NEW_CLAUSE
_LONGEST_PHRASE, _LONGEST_LIST = 4, 8


@njit
def _skip(roles: Roles, at: int, these: int, step: int) -> int:
    while roles[at] & these:
        at += step
    return at


@njit
def _negate_following(roles: Roles, marks: Marks, start: int, takes_and: bool) -> None:
    """Negate a phrase, and the list that it opens once that proves to be one: "cars, vans *or* buses"."""
    heads = np.zeros(_LONGEST_LIST, np.int64)
    at, certain, certain_to, joins, after_and = start, 0, start, 0, False
    for item in range(_LONGEST_LIST):
        opening = at = _skip(roles, at, HEDGE | ANY | (ARTICLE if item == 0 or joins & OR else 0), 1)
        if roles[at] & TRACE and roles[at + 1] & OF:
            at = _skip(roles, at + 2, HEDGE | ANY | ARTICLE, 1)
        first = at = at + 1 if roles[at] & FILLER and (item == 0 or joins) else at
        while roles[at] & CONTENT and at - first < _LONGEST_PHRASE:
            at += 1
            if roles[at - 1] & PLURAL:
                break
        if at == opening:
            break
        is_activity = at - first > 1 and roles[at - 1] & ACTIVITY and roles[at - 2] & ACTOR
        heads[item] = at - 2 if is_activity else at - 1
        after_and |= bool(joins & AND)
        # ", and" after a single item opens a clause: "no cars, and people walk".
        listed = joins & AND and (item > 1 or not joins & COMMA)
        if takes_and:
            closes = roles[at] & (FULL_STOP | COMMA | SEEN | PREPOSITION | NEW_CLAUSE | FILLER) != 0
        else:
            # "no cars and cyclists" is a list, and "no cars and wet roads" is not.
            bare_plurals = at - opening == 1 and roles[at - 1] & roles[heads[item - 1]] & PLURAL != 0
            verbs = AUXILIARY if roles[start - 2] & FULL_STOP else 0
            then = _skip(roles, at, PREPOSITION | ARTICLE | verbs, 1)
            closes = roles[at] & SEEN != 0 or (bare_plurals and roles[then] & (SEEN | FULL_STOP) != 0)
        if item == 0 or (joins & OR and not after_and) or (listed and closes):
            certain, certain_to = item + 1, at
        joins = 0
        while roles[at] & (_JOIN | EXAMPLE) or (roles[at - 1] & EXAMPLE and roles[at] & NEW_CLAUSE):
            joins |= OR if roles[at] & EXAMPLE else roles[at] & _JOIN
            at += 1
    if certain:
        marks[start:certain_to] = IN_SCOPE
        for item in range(certain):
            marks[heads[item]] = NEGATED_NOUN


@njit
def _negate_preceding(roles: Roles, marks: Marks, end: int) -> None:
    """Negate the subject before `end`, and the list that it closes if that opens the clause."""
    last = _skip(roles, end - 1, AUXILIARY | HEDGE | SEEN, -1)
    is_activity = roles[last] & ACTIVITY and roles[last - 1] & ACTOR
    if is_activity or (roles[last] & ARTICLE and roles[last - 1] & PREPOSITION):
        marks[last] = IN_SCOPE
        last -= 2 if roles[last] & ARTICLE else 1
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
        marks[certain_from:last] = IN_SCOPE
        for item in range(certain):
            marks[heads[item]] = NEGATED_NOUN


@njit
def _read_not(roles: Roles, marks: Marks, cue: int, after: int) -> tuple[int, bool]:
    """Where the object of "not" starts (or 0), and whether it negates its subject. Marks an adjective."""
    verb = _skip(roles, cue + 1, AUXILIARY | SHOWS, 1)
    state = after
    while roles[state] & (AUXILIARY | HEDGE | PREPOSITION | ARTICLE) and not roles[state] & SEEN:
        state += 1
    seen = roles[state] & SEEN
    for passed in range(cue + 1, after):
        seen |= roles[passed] & SEEN
    # "do not appear" is absence, and "does not appear wet" is not.
    if roles[cue + 1] & APPEAR and not roles[cue + 2] & (AUXILIARY | CONTENT | HEDGE):
        seen = SEEN
    any_at = _skip(roles, verb, _BEFORE_ANY, 1)
    if roles[any_at] & ANY:
        return any_at, False
    if roles[verb - 1] & SHOWS and not seen:
        return verb, False
    if not seen and roles[state] & CONTENT and not roles[state - 1] & (PREPOSITION | ARTICLE):
        marks[state] = NEGATED_ADJECTIVE
    return 0, seen != 0


@njit
def _colon_before(roles: Roles, cue: int) -> int:
    """The colon of the heading that a cue answers, perhaps from a bullet on the next line. Else 0."""
    at = _skip(roles, cue - 1, AUXILIARY | NEW_CLAUSE, -1)
    if roles[at] & COLON and roles[at - 1] & LINE_BREAK:
        at -= 1
    at = _skip(roles, at, LINE_BREAK, -1)
    return at if roles[at] & COLON else 0


@entry_point
def mark_negations(roles: Roles) -> Marks:
    """A mark for each word, from the roles of all words in a row."""
    marks = np.zeros(len(roles), np.int8)
    for cue in range(len(roles)):
        role = roles[cue]
        if not role & _CUE:
            continue
        after, colon = _skip(roles, cue + 1, HEDGE, 1), _colon_before(roles, cue)
        has_object = roles[after] & (CONTENT | ANY) and not roles[after + 1] & COLON
        # "free of" and "free from" take an object, and so does "absent of", but not "absent from".
        is_absent_from = role & ABSENT and roles[cue + 1] & PREPOSITION
        takes_of = role & EMPTY and roles[cue + 1] & OF and not is_absent_from
        is_answer = role & NONE and colon and not (role & NO and has_object)
        is_absence = role & ABSENT and (not has_object or (roles[cue - 1] & AUXILIARY and not role & WITHOUT))
        start, takes_and, looks_back = 0, True, False
        if takes_of:
            marks[cue], start = IN_SCOPE, cue + 2
        elif is_answer or is_absence:
            looks_back = True
        elif role & (NO | WITHOUT):
            any_at = _skip(roles, cue + 1, _BEFORE_ANY, 1)
            start, takes_and = any_at if role & OR and roles[any_at] & ANY else cue + 1, not role & NO
            # In "Pedestrians: no pedestrians", the heading does not claim any.
            if colon and marks[colon - 1] == PRESENT:
                marks[colon - 1] = IN_SCOPE
        elif role & NOT:
            start, looks_back = _read_not(roles, marks, cue, after)
            takes_and = False
        if start:
            _negate_following(roles, marks, start, takes_and)
        elif looks_back:
            _negate_preceding(roles, marks, colon or cue)
    return marks
