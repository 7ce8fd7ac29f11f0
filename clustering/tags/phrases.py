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
    """The words of a token as phrases see them: hyphens separate, and articles and adverbs do not count."""
    return tuple(word for word in token.split("-") if word not in PASSED_OVER)


def parse_phrase(text: str) -> Phrase:
    """Read `a|b` as alternatives and `*` as a gap. Raises `ValueError`."""
    places: list[frozenset[str]] = []
    for chunk in text.split():
        options = [split_words(option) for option in chunk.split("|")]
        if chunk == "*":
            places.append(GAP)
        elif "*" in chunk or (len(options) > 1 and any(len(words) != 1 for words in options)):
            raise ValueError(f"in {shorten(text)!r}, * must stand alone, and | between single words")
        else:
            places += [frozenset(words) for words in zip(*options, strict=True)]
    if not places or GAP in (places[0], places[-1]):
        raise ValueError(f"the phrase {shorten(text)!r} must begin and end with a word")
    # A noun before another is singular: "pedestrians crossing" is no "pedestrian crossing".
    before_noun = [any(role_of(word) & CONTENT for word in place) for place in places[1:]]
    return tuple(
        _with_verb_forms(place if is_modifier else place | {plural_of(word) for word in place})
        for place, is_modifier in zip(places, [*before_noun, False], strict=True)
    )


def parse_exception(text: str, phrases: Iterable[Phrase]) -> Phrase:
    """`parse_phrase`, where `~` at either end stands for the adjoining word of any of `phrases`."""
    if text.startswith(_ITSELF):
        words = frozenset().union(*(phrase[-1] for phrase in phrases))
        return (
            words - {plural_of(word) for word in words if word != plural_of(word)},
            *parse_phrase(text[1:]),
        )
    if text.endswith(_ITSELF):
        return (*parse_phrase(f"{text[:-1]} x")[:-1], frozenset().union(*(phrase[0] for phrase in phrases)))
    return parse_phrase(text)


def split_words(text: str) -> list[str]:
    tokens = (token for chunk in text.split() for token in tokenise_chunk(chunk))
    return [word for token in tokens for word in split_token(token) if word[0].isalnum()]


def _with_verb_forms(place: frozenset[str]) -> frozenset[str]:
    return place | LINKING_VERBS if IS in place else place
