"""Discover domains in captions, or partition clips by a column or by place."""

import logging
from collections.abc import Callable, Collection, Sequence
from dataclasses import asdict, replace
from typing import Any, Literal, Self

import pandas as pd
from pydantic import field_validator, model_validator

from ..common.config import Config, Seed
from ..common.errors import InputError, pluralise, some_of
from ..drives.grouping import shuffle_by_id
from ..tables.io import TableSource
from .captions import blank_refusals, caption_text, has_letters, label_clips, read_captions
from .columns import MAX_DOMAINS, UNKNOWN, ColumnModel, check_column_names
from .domains import Domains
from .geography import DEFAULT_K, LocationModel, is_by_location
from .keywords.describe import profile_groups
from .keywords.profile import largest_first
from .model.recipes import fit_paper, fit_stable
from .model.stability import DISSOLVED_JACCARD, LOW_AGREEMENT, STABLE_JACCARD
from .tags.taxonomy import Taxonomy, TaxonomySource, load_taxonomy
from .text.embeddings import MPNET, EmbeddingSource, load_embeddings
from .text.wording import find_non_english

logger = logging.getLogger(__name__)

_LANGUAGE_SAMPLE, _MAX_NON_ENGLISH = 300, 0.03


class ClusterConfig(Config):
    """The options of `cluster`, which explains them."""

    k: int | str | None
    features: Literal["tfidf", "mpnet"]
    recipe: Literal["stable", "paper"]
    by: list[str] | None
    seed: Seed
    model: str | None
    has_embeddings: bool
    stop_words: list[str]

    @field_validator("stop_words", mode="before")
    @classmethod
    def _list_stop_words(cls, words: object) -> object:
        if isinstance(words, set | frozenset):
            return sorted(words, key=str)
        return [] if words is None else [words] if isinstance(words, str) else words

    @field_validator("k", mode="before")
    @classmethod
    def _check_k(cls, k: object) -> int | str | None:
        if k is None or str(k) == "auto":
            return None if k is None else "auto"
        if not str(k).isdecimal() or not 1 <= int(str(k)) <= MAX_DOMAINS:
            raise InputError(f"`k=` is {k!r}. Give a whole number from 1 to {MAX_DOMAINS}, or auto.")
        return int(str(k))

    @model_validator(mode="after")
    def _check_combination(self) -> Self:
        if self.recipe == "paper" and self.k == "auto" and self.by is None:
            raise InputError("`recipe='paper'` has no `k='auto'`. Give a number, or leave the recipe out.")
        if self.by is not None and (self.embedding_model or self.has_embeddings):
            raise InputError("`by=` does not cluster captions, so it takes no features. Drop one of them.")
        if self.recipe == "paper" and self.stop_words:
            raise InputError(
                "`recipe='paper'` has its own stop words. Leave out `stop_words=` or the recipe."
            )
        return self

    @property
    def embedding_model(self) -> str | None:
        return self.model or (MPNET if self.features == "mpnet" else None)


def cluster(
    captions: TableSource,
    *,
    k: int | str | None = None,
    features: Literal["tfidf", "mpnet"] = "tfidf",
    recipe: Literal["stable", "paper"] = "stable",
    by: str | Sequence[str] | None = None,
    seed: int = 0,
    metadata: TableSource | None = None,
    embeddings: EmbeddingSource | None = None,
    model: str | None = None,
    stop_words: str | Collection[str] | None = None,
    taxonomy: TaxonomySource = None,
    id_column: str = "clip_id",
    caption_column: str = "caption",
    on_progress: Callable[[int, int], None] | None = None,
) -> Domains:
    """Group clips into `k` domains by their captions: six by default, or as many as are stable with "auto".

    `features` is "tfidf" or "mpnet"; `model` names another sentence-transformers model, and `embeddings`
    brings your own. `recipe="paper"` is MOSAIC as published. `by` partitions by columns such as "city" and
    tags such as "night" instead, or by latitude and longitude with "location"; only tags then need captions.
    `metadata` adds a side table's columns. `stop_words` neither form domains nor describe them, and
    `taxonomy` adds tags of your own.
    """
    config = ClusterConfig(
        k=k,
        features=features,
        recipe=recipe,
        by=check_column_names(by),
        seed=seed,
        model=model,
        has_embeddings=embeddings is not None,
        stop_words=stop_words,  # pyright: ignore[reportArgumentType]
    )
    tags = load_taxonomy(taxonomy)
    aliases = {"clip_id": id_column, "caption": caption_column}
    given, source_rows = read_captions(captions, aliases, metadata, needs_text=config.by is None)
    clips = blank_refusals(given) if config.by is None else given
    if "caption" in clips:
        _warn_of_other_languages(clips)

    count = config.k if isinstance(config.k, int) else None
    stability, settings = None, dict[str, Any]()
    if config.by is None:
        vectors = load_embeddings(clips, source_rows, embeddings, config.embedding_model, on_progress)
        if config.recipe == "paper":
            fitted, stability, predicted = fit_paper(clips, vectors, count or DEFAULT_K, config.seed)
        else:
            wanted = None if config.k == "auto" else count or DEFAULT_K
            fitted, stability, predicted = fit_stable(
                clips, vectors, wanted, config.seed, tags, config.stop_words
            )
        fitted, names = replace(fitted, embedding_model=config.embedding_model), [""] * len(fitted.centres)
        settings["recipe"] = config.recipe
        settings["features"] = config.embedding_model or ("tfidf" if vectors is None else "given embeddings")
    else:
        fitted, predicted = _partition(clips, config.by, count, config.seed, tags)
        names, settings["by"] = fitted.values, " and ".join(config.by)

    profiles = profile_groups(clips, predicted["cluster"].to_numpy(), names, config.stop_words, tags)
    names = _make_unique([profile.domain for profile in profiles])
    profiles = largest_first([replace(p, domain=name) for p, name in zip(profiles, names, strict=True)])
    settings |= {"k": len(profiles), "seed": config.seed}
    settings |= {"stop_words": config.stop_words} if config.stop_words else {}
    fields = {"kind": type(fitted).__name__, **asdict(fitted)}
    domains = Domains(label_clips(given, predicted, names), profiles, names, fields, settings, stability)
    _warn_of_weak_domains(domains)
    return domains


def _partition(
    clips: pd.DataFrame, by: list[str], k: int | None, seed: int, taxonomy: Taxonomy
) -> tuple[ColumnModel | LocationModel, pd.DataFrame]:
    """The model, and its `predict` of the clips."""
    if is_by_location(clips, by):
        places = LocationModel.fit(clips, k, seed)
        return places, places.predict(clips)
    model = ColumnModel.from_names(clips, by, taxonomy)
    values = model.label(clips)
    model = model.add_values(values)
    if model.values == [UNKNOWN]:
        raise InputError(f"The column {some_of(by)} is empty. Fill it in, or add it with `metadata=`.")
    if k is not None:
        logger.warning(f"`k=` has no effect with `by={' '.join(by)!r}`: each value is a domain.")
    return model, model.predict(values)


def _make_unique(names: Sequence[str]) -> list[str]:
    unique: list[str] = []
    for number, name in enumerate(names, 1):
        unique.append(name if name not in unique else f"{name}-{number}")
    return unique


def _warn_of_other_languages(clips: pd.DataFrame) -> None:
    text = caption_text(clips, shuffle_by_id(clips)[:_LANGUAGE_SAMPLE])
    share = find_non_english(text).sum() / max(has_letters(text).sum(), 1)
    if share > _MAX_NON_ENGLISH:
        logger.warning(
            f"About {share:.0%} of the captions are not in English. Tags, negation and keywords read only "
            "English, and domains may follow the language. Caption in English, or give `model=` a "
            "multilingual sentence-transformers model."
        )


def _warn_of_weak_domains(domains: Domains) -> None:
    sizes = {profile.domain: profile.size for profile in domains.profiles}
    if narrow := [profile.domain for profile in domains.profiles if profile.drives == 1]:
        logger.warning(f"Drawn from one drive, so they may say little of others: {some_of(narrow, 8)}.")
    if "by" in domains.settings and UNKNOWN in sizes:
        unknown = pluralise(sizes[UNKNOWN], "clip")
        logger.warning(f"No {domains.settings['by']} for {unknown}. They form the domain {UNKNOWN!r}.")
    match domains.stability:
        case [row] if row["agreement"] < LOW_AGREEMENT or row["weakest_domain"] < DISSOLVED_JACCARD:
            logger.warning(
                f"Stability is low: refits without a fifth of the drives agree at an ARI of "
                f"{row['agreement']:.2f}, and the weakest domain overlaps its closest one by "
                f"{row['weakest_domain']:.2f}. Try fewer domains, `k='auto'`, or more drives."
            )
        case [_, _, *_] as rows if max(row["weakest_domain"] for row in rows) < STABLE_JACCARD:
            logger.warning("Stability is low for every number of domains. The least unstable was chosen.")
        case _:
            pass
