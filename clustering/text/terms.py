"""The terms of many captions at once: their content words and, for keywords, bigrams."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy.sparse import csr_array

from ...common.compiling import entry_point
from .lexicon import CONTENT, PLURAL, SAME_CONDITION, role_of
from .negation import IN_SCOPE, NEGATED_ADJECTIVE, NEGATED_NOUN, PRESENT, Marks, Roles, mark_negations
from .tokens import Codes, Ints, tokenise

_PREFIXES = {PRESENT: "", NEGATED_NOUN: "no ", NEGATED_ADJECTIVE: "not "}
_WORD_BITS = 28


class ParsedCaptions(NamedTuple):
    """The tokens of all captions in a row, from which terms and tags are both read.

    Attributes:
        spellings: The distinct tokens.
        ids: (tokens,) indices into `spellings`.
        bounds: (captions + 1,) where each caption's tokens start.
        roles: (tokens,) the bit flags of `lexicon`.
        marks: (tokens,) the marks of `negation`.
    """

    spellings: list[str]
    ids: Ints
    bounds: Codes
    roles: Roles
    marks: Marks


def parse_captions(captions: pa.Array, verbatim: bool = False) -> ParsedCaptions:
    """`verbatim` reads as version 0.1.0 did, for its models: with thinking, and with "no day" as a term."""
    spellings, ids, bounds = tokenise(captions, verbatim)
    roles = np.fromiter(map(role_of, spellings), np.int32).take(ids)
    marks = mark_negations(roles)
    if not verbatim and {"time", "of", "day"} <= set(spellings):
        # "time of day" names a question, and says nothing of the light, whether it is negated or not.
        day = np.flatnonzero(ids == spellings.index("day"))
        is_named = (ids[day - 1] == spellings.index("of")) & (ids[day - 2] == spellings.index("time"))
        marks[day[is_named]] = IN_SCOPE
    return ParsedCaptions(spellings, ids, bounds, roles, marks)


def find_terms(captions: pa.Array | ParsedCaptions, bigrams: bool = False) -> tuple[list[str], csr_array]:
    """The terms that occur, and a 0/1 matrix (captions, terms). Repeating a term changes nothing."""
    parsed = captions if isinstance(captions, ParsedCaptions) else parse_captions(captions)
    spellings, ids, bounds, roles, marks = parsed
    at = np.flatnonzero((roles & CONTENT != 0) & (marks != IN_SCOPE))
    starts, words = np.searchsorted(at, bounds), ids[at]
    if not bigrams:
        conditions = np.array(list(map(SAME_CONDITION.get, spellings, spellings)), object)
        merged, distinct = pd.factorize(conditions)
        spellings, words = distinct.tolist(), merged.take(words)
    # One integer holds a term: its mark, the word before it or 0, and its word.
    codes = marks[at].astype(np.int64) << 2 * _WORD_BITS | words
    if bigrams:
        # A plural ends its phrase even where the caption has no punctuation.
        paired = roles[at - 1] & (CONTENT | PLURAL) == CONTENT
        paired &= marks[at - 1] == np.where(marks[at] == NEGATED_NOUN, IN_SCOPE, PRESENT)
        before = np.where(paired, ids[at - 1], 0).astype(np.int64)
        codes, starts = np.stack([codes, codes | before << _WORD_BITS], axis=1).ravel(), 2 * starts
    columns, distinct = pd.factorize(codes, size_hint=len(spellings))
    count = len(spellings)
    terms = [spellings[code] if code < count else _spell(code, spellings) for code in distinct.tolist()]
    indices, pointers = _drop_repeats(columns, starts, len(terms))
    ones = np.ones(len(indices), np.float32)
    return terms, csr_array((ones, indices, pointers), (len(bounds) - 1, len(terms)))


def _spell(code: int, spellings: list[str]) -> str:
    mark, both = divmod(code, 1 << 2 * _WORD_BITS)
    before, word = divmod(both, 1 << _WORD_BITS)
    return _PREFIXES[mark] + (f"{spellings[before]} " if before else "") + spellings[word]


@entry_point
def _drop_repeats(columns: Codes, starts: Codes, width: int) -> tuple[Ints, Ints]:
    """CSR indices and row pointers, without repeats within a row."""
    last_row = np.full(width, -1, np.int32)
    indices, pointers = np.empty(len(columns), np.int32), np.zeros(len(starts), np.int32)
    filled = 0
    for row in range(len(starts) - 1):
        for at in range(starts[row], starts[row + 1]):
            if last_row[columns[at]] != row:
                last_row[columns[at]] = row
                indices[filled] = columns[at]
                filled += 1
        pointers[row + 1] = filled
    return indices[:filled], pointers
