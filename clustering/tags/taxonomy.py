"""A taxonomy: tags in groups, each with the phrases that show it. The built-in one is `taxonomy.yaml`."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from os import PathLike
from pathlib import Path
from typing import Any, TypeAlias

from ...common.documents import parse_json, parse_toml, parse_yaml, shorten
from ...common.errors import InputError, some_of
from ...common.files import StrPath
from .phrases import Phrase, parse_phrase

_FIELDS = ("synonyms", "phrases", "except")
# A mistaken field must be refused, and not pass for a tag in a group.
_FIELD_LIKE = {*_FIELDS, "synonym", "phrase", "exceptions", "words", "keywords", "terms", "patterns", "group"}
# A tag of such a name would displace the column that says where a clip is, or that it is held out.
_RESERVED = {"clip_id", "caption", "drive_id", "domain", "novelty", "split", "data_split", "log_name"}
_RESERVED |= {"source", "root", "fingerprint", "start_s", "end_s", "fps", "tokens"}
_OWN_GROUP = "custom"
_EXAMPLE = "as in `tractor: [combine harvester, farm vehicle]`"


@dataclass(frozen=True)
class Tag:
    """One condition.

    Attributes:
        group: Such as "light" or "weather".
        synonyms: Its names, its own among them. A search for one is a search for the tag.
        phrases: Kinds of it, and other evidence of it.
        exceptions: Phrases in which those words mean something else.
    """

    group: str
    synonyms: tuple[Phrase, ...] = ()
    phrases: tuple[Phrase, ...] = ()
    exceptions: tuple[Phrase, ...] = ()


@dataclass(frozen=True)
class Taxonomy:
    """The tags, and what else it takes to read a caption or a query.

    Attributes:
        tags: By name, in the order of their columns.
        hedges: Phrases such as "watch for", whose object is not in the scene.
        same_words: Sets of words that a search takes for one, such as "curb" and "kerb".
    """

    tags: Mapping[str, Tag]
    hedges: tuple[Phrase, ...] = ()
    same_words: tuple[frozenset[str], ...] = ()


TaxonomySource: TypeAlias = StrPath | Mapping[str, Any] | None


def load_taxonomy(source: TaxonomySource = None) -> Taxonomy:
    """The built-in taxonomy, with what a file or mapping adds, or in its place with `replace: true`."""
    if source is None:
        return _load_built_in()
    where = f"The taxonomy {source}" if isinstance(source, str | PathLike) else "The taxonomy"
    try:
        document = _read_document(Path(source)) if isinstance(source, str | PathLike) else source
        return _extend(_load_built_in(), document)
    except OSError as error:
        raise InputError(f"{where} cannot be read: {error.strerror}. Check `taxonomy=`.") from None
    except ValueError as error:
        raise InputError(f"{where} cannot be used: {error}.") from None


@cache
def _load_built_in() -> Taxonomy:
    return _extend(Taxonomy({}), _read_document(Path(__file__).with_name("taxonomy.yaml")))


def _read_document(path: Path) -> Any:
    text = path.read_text("utf-8-sig")
    parse = {".toml": parse_toml, ".json": parse_json}.get(path.suffix.lower())
    return parse(text) if parse else parse_yaml(text, as_text=True)


def _extend(base: Taxonomy, document: Any) -> Taxonomy:
    if not isinstance(document, Mapping):
        raise ValueError(f"it must give each tag's name and phrases, {_EXAMPLE}")
    entries = dict(document)
    entries = _expand_word_lists(entries, entries.pop("word_lists", None) or {})
    replace = str(entries.pop("replace", False)).lower()
    if replace not in ("true", "false", "yes", "no"):
        raise ValueError(f"`replace` is {shorten(replace)}, and must be true or false")
    hedges = (*base.hedges, *map(parse_phrase, _split_phrases(entries.pop("hedges", None), "hedges")))
    same_words = (
        parse_phrase(text)[0] for text in _split_phrases(entries.pop("same_words", None), "same_words")
    )
    if not document:
        raise ValueError(f"it has no tags. Give each one's name and phrases, {_EXAMPLE}")
    tags = {} if replace in ("true", "yes") else dict(base.tags)
    for key, entry in entries.items():
        is_group = isinstance(entry, Mapping) and entry and not set(entry) & _FIELD_LIKE
        if is_group and key in base.tags:
            raise ValueError(f"the tag {key} has {some_of(list(entry))}. A tag has {', '.join(_FIELDS)}")
        for name, fields in entry.items() if is_group else [(key, entry)]:
            known = tags.get(name) or Tag(str(key) if is_group else _OWN_GROUP)
            tags[name] = _extend_tag(name, known, fields)
    if not tags:
        raise ValueError("it replaces the built-in tags with none")
    return Taxonomy(tags, hedges, (*base.same_words, *same_words))


def _expand_word_lists(entry: Any, lists: Any) -> Any:
    """A copy in which each `$name` is that list's words, as alternatives."""
    if not isinstance(lists, Mapping):
        raise ValueError("`word_lists` must give each list's name and words, as in `road: [street, lane]`")

    def spell(name: re.Match[str]) -> str:
        if name[1] not in lists:
            raise ValueError(f"{shorten(name[0])} is not among this file's `word_lists`")
        return "|".join(_split_phrases(lists[name[1]], name[0]))

    if isinstance(entry, Mapping):
        return {key: _expand_word_lists(value, lists) for key, value in entry.items()}
    if isinstance(entry, list | tuple | set):
        return [_expand_word_lists(value, lists) for value in entry]
    return re.sub(r"\$([a-z_]+)", spell, entry) if isinstance(entry, str) else entry


def _extend_tag(name: Any, known: Tag, fields: Any) -> Tag:
    if not isinstance(name, str) or not re.fullmatch(r"[^\W_][\w -]*", name) or name in _RESERVED:
        raise ValueError(
            f"{shorten(repr(name))} cannot name a tag. Use letters, digits and _, and no column's name"
        )
    if not isinstance(fields, Mapping):
        fields = {"phrases": fields}
    if unknown := [field for field in fields if field not in _FIELDS]:
        raise ValueError(f"the tag {name} has {some_of(unknown)}. A tag has {', '.join(_FIELDS)}")
    synonyms, phrases, exceptions = (_split_phrases(fields.get(field), name) for field in _FIELDS)
    names = (*(known.synonyms or [parse_phrase(name)]), *map(parse_phrase, synonyms))
    evidence = (*known.phrases, *map(parse_phrase, phrases))
    excepted = (parse_phrase(text, names + evidence) for text in exceptions)
    return Tag(known.group, names, evidence, (*known.exceptions, *excepted))


def _split_phrases(value: Any, owner: str) -> list[str]:
    """Phrases come in a list, or in one text with commas between them."""
    if isinstance(value, list | tuple | set):
        return [phrase for each in value for phrase in _split_phrases(each, owner)]
    if not isinstance(value, str | None):
        raise ValueError(f"{owner} has {shorten(value)} where a phrase belongs, {_EXAMPLE}")
    return [phrase.strip() for phrase in (value or "").split(",") if phrase.strip()]
