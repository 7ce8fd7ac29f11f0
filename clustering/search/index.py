"""What a search outside Python, such as the report's, needs in order to agree with `find`."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from ...drives.grouping import Rows
from ..tags.matching import Flags, TagMatcher
from ..tags.phrases import IS, Phrase, split_token
from ..tags.taxonomy import Tag, load_taxonomy
from ..text.lexicon import IRREGULAR_PLURALS, LINKING_VERBS, PASSED_OVER
from ..text.terms import parse_captions
from .query import ALTERNATIVES, NEGATIONS, STOP_WORDS, name_cities


def build_index(captions: pa.Array, cities: pd.Series, rows: Rows) -> dict[str, Any]:
    """Plain values, for JSON. A phrase is a list of places, each a list of the words that may stand there.

    A gap is an empty place. `captions` are those of `rows`, and `cities` has every clip's.

    Returns:
        text: Each caption's words as phrases see them, joined by spaces. What is negated or hedged has a
            leading `!`. A quoted phrase matches where its words stand in a row, each singular or plural.
        tags: By name, each tag's `rows` of captions, its `synonyms` with its name first, its other
            `phrases`, and its `exceptions`.
        cities: The same for each city.
        And the word lists with which `query.parse_query` reads a query.
    """
    taxonomy, parsed = load_taxonomy(), parse_captions(captions)
    matcher = TagMatcher(taxonomy)
    spelled = [
        " ".join(mark + word for word in split_token(x)) for x in parsed.spellings for mark in ("", "!")
    ]
    words = np.array(spelled, object)[2 * parsed.ids + matcher.find_absent(parsed)]
    city_tags, cities = name_cities(cities)
    cities = cities.iloc[rows]
    tags = {
        name: _describe_tag(tag, has)
        for (name, tag), has in zip(taxonomy.tags.items(), matcher.match(parsed).T, strict=True)
    }
    return {
        "text": [
            _join_words(words[start + 1 : end])
            for start, end in zip(parsed.bounds[:-1], parsed.bounds[1:], strict=True)
        ],
        "tags": tags,
        "cities": {name: _describe_tag(tag, (cities == name).to_numpy()) for name, tag in city_tags.items()},
        "same_words": [sorted(same) for same in taxonomy.same_words],
        "irregular_plurals": IRREGULAR_PLURALS,
        "stop_words": sorted(STOP_WORDS),
        "passed_over": sorted(PASSED_OVER),
        "linking_verbs": sorted(LINKING_VERBS),
        "negations": sorted(NEGATIONS),
        "alternatives": sorted(ALTERNATIVES),
    }


def _describe_tag(tag: Tag, has: Flags) -> dict[str, Any]:
    return {
        "rows": np.flatnonzero(has).tolist(),
        "synonyms": _list_phrases(tag.synonyms),
        "phrases": _list_phrases(tag.phrases),
        "exceptions": _list_phrases(tag.exceptions),
    }


def _join_words(words: Iterable[str]) -> str:
    kept: list[str] = []
    for word in filter(None, words):
        if not (kept and word.lstrip("!") == kept[-1].lstrip("!") == IS):
            kept.append(word)
    return " ".join(kept)


def _list_phrases(phrases: Iterable[Phrase]) -> list[list[list[str]]]:
    return [[sorted(place) for place in phrase] for phrase in phrases]
