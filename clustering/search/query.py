"""A query, read into clauses that must all hold. Each clause is a choice of tags, words and phrases."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import zip_longest

import pandas as pd

from ...common.documents import shorten
from ...common.errors import InputError
from ..tags.phrases import Phrase, split_words
from ..tags.taxonomy import Tag, Taxonomy
from ..text.lexicon import FUNCTION_WORDS, plural_of, singulars_of

NEGATIONS = frozenset({"no", "not", "without", "except", "excluding", "neither"})
ALTERNATIVES = frozenset({"or", "nor"})
STOP_WORDS = FUNCTION_WORDS | {
    "and",
    ",",
    "how",
    "what",
    "all",
    "me",
    "find",
    "show",
    "clip",
    "clips",
    "scenes",
}
CITY = "city="
_LONGEST_RUN = 5
_PIECE = re.compile(
    r'(?P<minus>(?<!\S)-)?(?:["“”](?P<quoted>[^"“”]*)["“”]?|(?P<bare>[^\s"“”|,]+))|(?P<mark>[|,])'
)
_BRACKETS = re.compile(r'["“”][^"“”]*["“”]?|\(([^()]*)\)')


@dataclass(frozen=True)
class Clause:
    """Holds if a caption has any of `choices`, or none of them if it `is_excluded`.

    `choices` are named as they are shown: a tag by its name, and a word or phrase in quotes.
    """

    choices: Mapping[str, Tag]
    is_excluded: bool = False

    def __str__(self) -> str:
        names = " or ".join(self.choices)
        return "not " * self.is_excluded + (f"({names})" if len(self.choices) > 1 else names)


def parse_query(query: str, taxonomy: Taxonomy) -> list[Clause]:
    """`or` binds tightest, so that `rain or snow at night` is `(rain or snow) and night`."""
    for group in _BRACKETS.findall(query):
        items = list(_read_items(group, taxonomy))
        if sum(isinstance(item, dict) for item in items) > 1 + items.count("or") + items.count("nor"):
            raise InputError(
                f"In the query {shorten(query)!r}, brackets may hold only alternatives, as in "
                "(rain or snow). Leave them out, or search for each part apart."
            )
    clauses: list[Clause] = []
    is_excluded = is_alternative = False
    for item in _read_items(query, taxonomy):
        if isinstance(item, str):
            is_excluded |= item in NEGATIONS
            is_alternative |= item in ALTERNATIVES
            continue
        if is_alternative and clauses:
            last = clauses.pop()
            if is_excluded and not last.is_excluded:
                raise InputError(
                    f"The query {shorten(query)!r} excludes a word after `or`. Search for each apart."
                )
            clauses.append(Clause({**last.choices, **item}, last.is_excluded))
        else:
            clauses.append(Clause(item, is_excluded))
        is_excluded = is_alternative = False
    if not clauses:
        raise InputError(f"The query {shorten(query)!r} has no word to search for. Try 'cyclists at night'.")
    if is_excluded or is_alternative:
        raise InputError(
            f"The query {shorten(query)!r} ends in `or` or a negation. Add the word that follows."
        )
    return clauses


def make_literal_tag(words: Iterable[str], taxonomy: Taxonomy | None = None) -> dict[str, Tag]:
    """These words in a row, each in the singular or plural. With a taxonomy, also in its other spellings.

    Without one, a word before a noun stays as it is: "pedestrians crossing" is no "pedestrian crossing".
    """
    words, places = list(words), []
    for word, following in zip_longest(words, words[1:]):
        if not taxonomy and following and following not in STOP_WORDS:
            places.append(frozenset({word}))
            continue
        forms = {word, *singulars_of(word)}
        forms = forms.union(*(same for same in (taxonomy.same_words if taxonomy else ()) if same & forms))
        places.append(frozenset(forms | {plural_of(form) for form in forms}))
    return {f'"{" ".join(words)}"': Tag("", (tuple(places),))}


def name_cities(cities: pd.Series) -> tuple[dict[str, Tag], pd.Series]:
    """A tag for each city, by which a query can name it, and the name of each clip's: `city=boston`."""
    codes, distinct = pd.factorize(cities)
    spelled = [split_words(str(city)) for city in distinct]
    # A number in a query is no city.
    names = [CITY + " ".join(words) if any(map(str.isalpha, words)) else None for words in spelled]
    tags = {
        name: Tag("", (tuple(frozenset({word}) for word in words),))
        for name, words in zip(names, spelled, strict=True)
        if name
    }
    return tags, pd.Series(pd.Categorical(names).take(codes, allow_fill=True))


def _read_items(query: str, taxonomy: Taxonomy) -> Iterator[dict[str, Tag] | str]:
    """Things to search for, and the negations and alternatives between them."""
    run: list[str] = []
    # In "rain, snow or fog", the comma is an "or" too.
    query = re.sub(r",(?=(?:\s*[\w-]+\s*,)*\s*[\w-]+,?\s+or\s)", " or ", query, flags=re.IGNORECASE)
    for piece in _PIECE.finditer(query):
        words = split_words(piece["quoted"] or piece["bare"] or "")
        if piece["minus"] or not piece["bare"]:
            yield from _read_words(run, taxonomy)
            run = []
        if piece["mark"] == "|" or (piece["minus"] and words):
            yield "or" if piece["mark"] else "not"
        if piece["quoted"] and words:
            yield make_literal_tag(words)
        elif len(words) > 1 and not (NEGATIONS | ALTERNATIVES) & set(words):
            # Words joined by hyphens or underscores are one thing.
            yield from _read_words(run, taxonomy)
            yield _find_named(words, taxonomy) or make_literal_tag(words, taxonomy)
            run = []
        else:
            run += words
    yield from _read_words(run, taxonomy)


def _read_words(words: list[str], taxonomy: Taxonomy) -> Iterator[dict[str, Tag] | str]:
    """The longest run of words that the taxonomy knows is one thing, so "fire truck" is no fire."""
    while words:
        runs = (words[:length] for length in range(min(len(words), _LONGEST_RUN), 1, -1))
        known = (run for run in runs if _find_named(run, taxonomy) or _is_compound(run, taxonomy))
        run = next(known, words[:1])
        if run[0] in NEGATIONS | ALTERNATIVES:
            yield run[0]
        elif len(run) > 1 or run[0] not in STOP_WORDS:
            yield _find_named(run, taxonomy) or make_literal_tag(run, taxonomy)
        words = words[len(run) :]


def _find_named(words: list[str], taxonomy: Taxonomy) -> dict[str, Tag]:
    """The tag that has these words as its name, or else as a synonym."""
    named = [name for name, tag in taxonomy.tags.items() if _is_one_of(words, tag.synonyms[:1])]
    named += [name for name, tag in taxonomy.tags.items() if _is_one_of(words, tag.synonyms)]
    return {name: taxonomy.tags[name] for name in named[:1]}


def _is_compound(words: list[str], taxonomy: Taxonomy) -> bool:
    if set(words) & (STOP_WORDS | NEGATIONS | ALTERNATIVES):
        return False
    return any(_is_one_of(words, tag.phrases + tag.exceptions) for tag in taxonomy.tags.values())


def _is_one_of(words: list[str], phrases: Iterable[Phrase]) -> bool:
    return any(
        len(places) == len(words) and all(word in place for word, place in zip(words, places, strict=True))
        for places in phrases
    )
