"""Discover domains in captions, or partition clips by a column or by place."""

import logging
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, replace
from importlib import import_module
from typing import Any, Literal, Self

from pydantic import field_validator, model_validator

from ..common.config import Config, Seed
from ..common.errors import InputError, pluralise, some_of
from ..drives.domain_table import PILOT_SIZES
from ..tables.io import TableSource
from .captions import label_clips, read_captions
from .domains import Domains
from .geography import DEFAULT_K, MAX_DOMAINS, UNKNOWN, check_column_name, fit_partition
from .keywords.choice import profile_groups
from .keywords.profile import largest_first, name_from_keywords
from .model.caption_model import fit_paper, fit_stable
from .model.kmeans import STABLE_JACCARD
from .text.embeddings import MPNET, EmbeddingSource, load_embeddings

logger = logging.getLogger(__name__)


class ClusterConfig(Config):
    """The options of `cluster`, which explains them."""

    k: int | str | None
    features: Literal["tfidf", "mpnet"]
    recipe: Literal["stable", "paper"]
    by: str | None
    seed: Seed
    model: str | None
    has_embeddings: bool
    pilot_size: int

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
    by: str | None = None,
    seed: int = 0,
    metadata: TableSource | None = None,
    embeddings: EmbeddingSource | None = None,
    model: str | None = None,
    pilot_size: int = max(PILOT_SIZES),
    id_column: str = "clip_id",
    caption_column: str = "caption",
    on_progress: Callable[[int, int], None] | None = None,
) -> Domains:
    """Group clips into `k` domains by their captions: six by default, or as many as are stable with "auto".

    `features` is "tfidf" or "mpnet"; `model` names another sentence-transformers model, and `embeddings`
    brings your own. `recipe="paper"` is MOSAIC as published. `by` partitions by a column such as "city"
    instead, or by latitude and longitude with "location"; captions are then optional. `metadata` adds a side
    table's columns. Domains with fewer clips than `pilot_size` are warned of.
    """
    config = ClusterConfig(
        k=k,
        features=features,
        recipe=recipe,
        by=check_column_name(by),
        seed=seed,
        model=model,
        has_embeddings=embeddings is not None,
        pilot_size=pilot_size,
    )
    with ThreadPoolExecutor(1) as background:
        if by is None:
            # This import takes half a second, and Arrow reads without the GIL.
            background.submit(import_module, "sklearn.cluster")
        aliases = {"clip_id": id_column, "caption": caption_column}
        clips, source_rows = read_captions(captions, aliases, metadata, needs_text=by is None)

    count = config.k if isinstance(config.k, int) else None
    stability, settings = None, dict[str, Any]()
    if by is None:
        vectors = load_embeddings(clips, source_rows, embeddings, config.embedding_model, on_progress)
        if config.recipe == "paper":
            fitted, predicted = fit_paper(clips, vectors, count or DEFAULT_K, config.seed)
        else:
            wanted = None if config.k == "auto" else count or DEFAULT_K
            fitted, stability = fit_stable(clips, vectors, wanted, config.seed)
            predicted = fitted.predict(clips, vectors)
        fitted, names = replace(fitted, embedding_model=config.embedding_model), [""] * len(fitted.centres)
        settings["recipe"] = config.recipe
        settings["features"] = config.embedding_model or ("tfidf" if vectors is None else "given embeddings")
    else:
        fitted = fit_partition(clips, by, count, config.seed)
        predicted, names, settings["by"] = fitted.predict(clips), fitted.values, by

    profiles = profile_groups(clips, predicted["cluster"].to_numpy(), names)
    names = _make_unique([profile.domain or name_from_keywords(profile.keywords) for profile in profiles])
    profiles = largest_first([replace(p, domain=name) for p, name in zip(profiles, names, strict=True)])
    settings |= {"k": len(profiles), "seed": config.seed}
    fields = {"kind": type(fitted).__name__, **asdict(fitted)}
    domains = Domains(label_clips(clips, predicted, names), profiles, names, fields, settings, stability)
    _warn_of_weak_domains(domains, config)
    return domains


def _make_unique(names: Sequence[str]) -> list[str]:
    unique: list[str] = []
    for number, name in enumerate(names, 1):
        unique.append(name if name and name not in unique else f"{name or 'domain'}-{number}")
    return unique


def _warn_of_weak_domains(domains: Domains, config: ClusterConfig) -> None:
    sizes = {profile.domain: profile.size for profile in domains.profiles}
    if small := [name for name, size in sizes.items() if size < config.pilot_size]:
        logger.warning(
            f"Too small for a pilot of {config.pilot_size} clips: {some_of(small, 8)}. "
            "Merge domains, ask for fewer, or use smaller pilots."
        )
    if narrow := [profile.domain for profile in domains.profiles if profile.drives == 1]:
        logger.warning(f"Drawn from one drive, so a pilot would say little of others: {some_of(narrow, 8)}.")
    if domains.stability and max(row["weakest_domain"] for row in domains.stability) < STABLE_JACCARD:
        logger.warning("No number of domains is stable on these captions. The least unstable was chosen.")
    if config.by is not None and UNKNOWN in sizes:
        unknown = pluralise(sizes[UNKNOWN], "clip")
        logger.warning(f"No {config.by} for {unknown}. They form the domain {UNKNOWN!r}.")
