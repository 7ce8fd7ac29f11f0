"""Count a few tags in many captions, by parsing only the sentences that may have one.

An anchor is a word of which every match has one. A pass over the bytes looks for those, by their hashes.
"""

import re
from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numba import njit

from ...common.compiling import entry_point
from ...common.replies import WRAPPER_HINT
from ..tags.matching import Counts, Flags, TagMatcher
from ..tags.phrases import GAP
from ..tags.tag import map_batches
from ..tags.taxonomy import Taxonomy
from ..text.lexicon import AUXILIARY, COMMA, NO, NOT, SPELLED_OUT, role_of
from ..text.terms import parse_captions
from ..text.tokens import Bytes, Codes, tokenise, view_bytes

_SAMPLE = 1000
_HASH_BITS = 18
_RESPELLED = AUXILIARY | COMMA | NO | NOT
_FULL_STOP, _SPACE = b". "
# A byte's class: 1 to 36 for a letter or digit, 0 between words, or `_SPECIAL`. A caption with such a byte
# may be wrapped, or change when Unicode is normalised, so it is parsed whole.
_SPECIAL = 64
_CLASSES = np.zeros(256, np.uint8)
_CLASSES[128:] = _CLASSES[list(b"<{[`~")] = _SPECIAL
_CLASSES[list(b"abcdefghijklmnopqrstuvwxyz0123456789")] = range(1, 37)
_CLASSES[list(b"ABCDEFGHIJKLMNOPQRSTUVWXYZ")] = range(1, 27)


def count_mentions(captions: pa.ChunkedArray, taxonomy: Taxonomy) -> Counts:
    """(captions, tags): how often each caption affirms each tag."""
    matcher, is_anchor = TagMatcher(taxonomy), np.zeros(1 << _HASH_BITS, np.bool_)
    anchors = _choose_anchors(captions, taxonomy)
    # A phrase of function words alone has too many spellings to look for: "is" may be "appears" or a colon.
    is_anchor[:] = any(role_of(word) & _RESPELLED for word in anchors)
    for word in filter(str.isascii, anchors):
        letters = max(re.split(r"[^a-z0-9]", word), key=len)
        _add_anchor(np.frombuffer(letters.encode(), np.uint8), is_anchor)

    def count_batch(batch: pa.Array) -> Counts:
        text, ends = _keep_sentences(*view_bytes(batch), is_anchor)
        rows = np.flatnonzero(np.diff(ends))
        bounds = np.append(ends[rows], ends[-1])
        kept = pa.LargeStringArray.from_buffers(len(rows), pa.py_buffer(bounds.data), pa.py_buffer(text.data))
        counts = np.zeros((len(batch), len(taxonomy.tags)), np.uint8)
        counts[rows] = matcher.count(parse_captions(kept))
        # Only the whole caption shows whether a sentence is a model's thinking.
        whole = batch.take(rows)
        is_wrapped = np.asarray(pc.match_substring_regex(whole, WRAPPER_HINT))
        if is_wrapped.any():
            counts[rows[is_wrapped]] = matcher.count(parse_captions(whole.filter(is_wrapped)))
        return counts

    return map_batches(count_batch, captions)


def sample_evenly(captions: pa.ChunkedArray, size: int) -> pa.Array:
    """About `size` captions from all over the table. `take` would first copy the whole column."""
    is_drawn = np.random.default_rng(0).random(len(captions)) * len(captions) < size
    return captions.filter(is_drawn).combine_chunks()


def _choose_anchors(captions: pa.ChunkedArray, taxonomy: Taxonomy) -> set[str]:
    """The words of each phrase's rarest place."""
    spellings, ids, _ = tokenise(sample_evenly(captions, _SAMPLE))
    frequency = Counter(dict(zip(spellings, np.bincount(ids).tolist(), strict=True)))

    def rank_place(place: frozenset[str]) -> tuple[bool, bool, int]:
        # Function words come last, since they have other spellings: "not" may be "n't".
        return (
            place == GAP,
            any(role_of(word) & _RESPELLED for word in place),
            sum(frequency[x] for x in place),
        )

    phrases = (phrase for tag in taxonomy.tags.values() for phrase in tag.synonyms + tag.phrases)
    words = set[str]().union(*(min(phrase, key=rank_place) for phrase in phrases))
    return words | {short for short, spelled_out in SPELLED_OUT.items() if words & set(spelled_out)}


@njit
def _slot(word: np.uint64) -> np.uint64:
    """Fibonacci hashing. A collision only costs the parsing of one more sentence."""
    return (word * np.uint64(0x9E3779B97F4A7C15)) >> np.uint64(64 - _HASH_BITS)


@entry_point
def _add_anchor(letters: Bytes, is_anchor: Flags) -> None:
    word = np.uint64(0)
    for letter in letters:
        word = word << np.uint64(6) | np.uint64(_CLASSES[letter])
    is_anchor[_slot(word)] = True


@entry_point
def _keep_sentences(text: Bytes, offsets: Codes, is_anchor: Flags) -> tuple[Bytes, Codes]:
    """The sentences that have an anchor, and where each caption's start. No negation passes a full stop."""
    kept, ends = np.empty(offsets[-1] - offsets[0], np.uint8), np.zeros(len(offsets), np.int64)
    filled = 0
    for row in range(len(offsets) - 1):
        caption = text[offsets[row] : offsets[row + 1]]
        word, classes, copied_to = np.uint64(0), np.uint64(0), 0
        for at in range(len(caption) + 1):
            kind = np.uint64(_CLASSES[caption[np.uint64(at)]] if at < len(caption) else 0)
            classes |= kind
            # No branch depends on where words end, since the processor cannot predict that.
            if is_anchor[_slot(word)] & (kind == 0) and at > copied_to:
                start, end = at - 1, at
                while start > copied_to and not (
                    caption[start - 1] == _FULL_STOP and caption[start] == _SPACE
                ):
                    start -= 1
                while end < len(caption) and not (caption[end - 1] == _FULL_STOP and caption[end] == _SPACE):
                    end += 1
                for place in range(start, end):
                    kept[np.uint64(filled + place - start)] = caption[np.uint64(place)]
                filled, copied_to = filled + end - start, end
            word = (word << np.uint64(6) | kind) * np.uint64(kind != 0)
        if classes & np.uint64(_SPECIAL):
            filled = ends[row]
            for letter in caption:
                kept[filled] = letter
                filled += 1
        ends[row + 1] = filled
    return kept[:filled], ends
