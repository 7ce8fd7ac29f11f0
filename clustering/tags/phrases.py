"""Phrases as a taxonomy or a query writes them, and the words that each of their places accepts."""

from collections.abc import Iterable
from functools import lru_cache
from typing import TypeAlias

from ...common.documents import shorten
from ..text.lexicon import CONTENT, LINKING_VERBS, PASSED_OVER, plural_of, role_of
from ..text.tokens import tokenise_chunk

Phrase: TypeAlias = tuple[frozenset[str], ...]
"""The words that may stand in each place. An empty set is a gap."""

GAP: frozenset[str] = frozenset()
LONGEST_GAP = 3
IS = "is"
_ITSELF = "~"


@lru_cache(maxsize=1 << 17)
def split_token(token: str) -> tuple[str, ...]:
    """A token's words as phrases see them. Hyphens separate, articles and adverbs go, and "are" is "is"."""
    return tuple(
        IS if word in LINKING_VERBS else word for word in token.split("-") if word not in PASSED_OVER
    )


def split_words(text: str) -> list[str]:
    """The words of a phrase or a query, and its commas."""
    tokens = (token for chunk in text.split() for token in tokenise_chunk(chunk))
    words = [word for token in tokens if token[:1].isalnum() or token == "," for word in split_token(token)]
    return [word for word, before in zip(words, ["", *words], strict=False) if not word == before == IS]


def parse_phrase(text: str, itself: Iterable[Phrase] = ()) -> Phrase:
    """Read `a|b` as alternatives, `*` as a gap, and `~` at an end as any of `itself`. Raises ValueError."""
    places: list[frozenset[str]] = []
    for chunk in text.split():
        options = [split_words(option) for option in chunk.split("|")]
        if chunk == "*":
            places.append(GAP)
        elif chunk == _ITSELF:
            words = frozenset[str]().union(*(phrase[0 if places else -1] for phrase in itself))
            places.append(words - {plural_of(word) for word in words})
        elif "*" in chunk or (len(options) > 1 and any(len(words) != 1 for words in options)):
            raise ValueError(f"in {shorten(text)!r}, * must stand alone, and | between single words")
        else:
            places += [frozenset(words) for words in zip(*options, strict=True)]
    places = [
        place for place, before in zip(places, [None, *places], strict=False) if not _repeats(place, before)
    ]
    if not places or GAP in (places[0], places[-1]):
        raise ValueError(f"the phrase {shorten(text)!r} must begin and end with a word")
    # A noun before another is singular: "pedestrians crossing" is no "pedestrian crossing".
    before_noun = [any(role_of(word) & CONTENT for word in place) for place in places[1:]]
    return tuple(
        place if is_modifier else place | {plural_of(word) for word in place}
        for place, is_modifier in zip(places, [*before_noun, False], strict=True)
    )


def _repeats(place: frozenset[str], before: frozenset[str] | None) -> bool:
    return place == before and place in (GAP, {IS})
