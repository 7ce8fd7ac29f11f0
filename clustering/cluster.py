"""Discover domains in captions, or partition clips by place."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import asdict, replace

import numpy as np
import pandas as pd

from ..common.errors import InputError, counted, some_of
from ..drives.domain_table import LOOKALIKE, PILOT_SIZES
from ..tables.io import TableSource
from .captions import read_captions
from .domains import Domains, Profile, largest_first, profile_groups
from .edits import name_from
from .geography import MOST_DOMAINS, UNKNOWN, ColumnModel, LocationModel, has_column, has_positions
from .model.fit import embeddings_of, fit_paper, fit_stable
from .model.kmeans import STEADY
from .text.embeddings import MPNET, EmbeddingSource

logger = logging.getLogger(__name__)

DEFAULT_K = 6


def cluster(
    captions: TableSource,
    *,
    k: int | str | None = None,
    features: str = "tfidf",
    recipe: str = "stable",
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
    instead, or by latitude and longitude with "location"; captions are then optional. Domains with
    fewer clips than `pilot_size` are warned of.
    """
    count = _checked_k(k)
    _check_choices(
        features, recipe, k, by, uses_embeddings=features == "mpnet" or bool(model) or embeddings is not None
    )
    clips, source_rows = read_captions(captions, by is None, metadata, id_column, caption_column)
    evidence, values, known = None, None, None
    if by is None:
        embedder = model or (MPNET if features == "mpnet" else None)
        vectors = embeddings_of(clips, source_rows, embeddings, embedder, on_progress)
        if recipe == "paper":
            fitted, known = fit_paper(clips, vectors, count or DEFAULT_K, seed)
        else:
            fitted, evidence = fit_stable(clips, vectors, None if k == "auto" else count or DEFAULT_K, seed)
        fitted = replace(fitted, embedding_model=embedder)
        placed, count = fitted.place(clips, vectors, known), len(fitted.centres)
        settings = {
            "recipe": recipe,
            "features": embedder or ("tfidf" if vectors is None else "given embeddings"),
        }
    else:
        fitted = _fit_partition(clips, by, count, seed)
        placed, values, count = fitted.place(clips), fitted.values, len(fitted.values)
        settings = {"by": by}

    profiles = profile_groups(clips, placed["cluster"].to_numpy(), [""] * count)
    names = _distinct(values or [name_from(profile.keywords) for profile in profiles])
    profiles = largest_first([replace(p, domain=name) for p, name in zip(profiles, names, strict=True)])
    _warn_about(profiles, evidence, by, pilot_size)
    return Domains(
        labelled(clips, placed, names),
        profiles,
        names,
        {"kind": type(fitted).__name__, **asdict(fitted)},
        settings | {"k": len(profiles), "seed": seed},
        None
        if evidence is None
        else [{str(n): v for n, v in row.items()} for row in evidence.to_dict("records")],
    )


def _checked_k(k: int | str | None) -> int | None:
    if k is None or k == "auto":
        return None
    if not str(k).isdecimal() or not 1 <= int(k) <= MOST_DOMAINS:
        raise InputError(f"`k=` is {k!r}. Give a whole number from 1 to {MOST_DOMAINS}, or auto.")
    return int(k)


def _check_choices(
    features: str, recipe: str, k: int | str | None, by: str | None, uses_embeddings: bool
) -> None:
    if features not in ("tfidf", "mpnet"):
        raise InputError(f"There are no features {features!r}. Choose tfidf or mpnet.")
    if recipe not in ("stable", "paper"):
        raise InputError(f"There is no recipe {recipe!r}. Choose stable or paper.")
    if recipe == "paper" and k == "auto" and by is None:
        raise InputError(
            "The published recipe has no `k='auto'`. Give a number, or leave out `recipe='paper'`."
        )
    if by is not None and uses_embeddings:
        raise InputError("`by=` does not cluster captions, so it takes no features. Give one or the other.")


def _fit_partition(clips: pd.DataFrame, by: str, k: int | None, seed: int) -> ColumnModel | LocationModel:
    if by.lower() == "location" and (has_positions(clips) or not has_column(clips, by)):
        return LocationModel.fit(clips, k, DEFAULT_K, seed)
    model = ColumnModel(by, []).including(clips)
    if model.values == [UNKNOWN]:
        raise InputError(f"The column {by!r} is empty. Fill it in, or add it with `metadata=`.")
    if k is not None:
        logger.warning(f"`k=` has no effect with `by={by!r}`: each value is a domain.")
    return model


def _distinct(names: Sequence[str]) -> list[str]:
    unique: list[str] = []
    for number, name in enumerate(names, 1):
        unique.append(name if name and name not in unique else f"{name or 'domain'}-{number}")
    return unique


def labelled(clips: pd.DataFrame, placed: pd.DataFrame, names: Sequence[str]) -> pd.DataFrame:
    """`clip_id`, `domain` and what else the model found, then the clips' own columns."""
    domain = pd.array(list(names), "str").take(placed["cluster"].to_numpy(), allow_fill=True)
    found = placed.drop(columns="cluster")
    if "domain" in clips and not {"novelty", LOOKALIKE} & set(clips) and "original_domain" not in clips:
        logger.info("The clips' own domain column is kept as original_domain.")
        clips = clips.rename(columns={"domain": "original_domain"})
    own = clips.drop(columns=["clip_id", "domain", "novelty", LOOKALIKE], errors="ignore")
    table = pd.concat([clips[["clip_id"]].assign(domain=domain), found, own], axis=1).reset_index(drop=True)
    if len(unplaced := np.flatnonzero(domain.isna())):
        logger.warning(
            f"No domain for {counted(len(unplaced), 'clip')} whose caption is empty or has no usable word: "
            f"{some_of(table['clip_id'].iloc[unplaced])}. They stay in the table, and are never picked."
        )
    return table


def _warn_about(
    profiles: Sequence[Profile], evidence: pd.DataFrame | None, by: str | None, pilot_size: int
) -> None:
    if small := [profile.domain for profile in profiles if profile.size < pilot_size]:
        logger.warning(
            f"Too small for a pilot of {pilot_size} clips: {some_of(small, 8)}. "
            "Merge domains, ask for fewer, or use smaller pilots."
        )
    if narrow := [profile.domain for profile in profiles if profile.drives == 1]:
        logger.warning(
            f"Drawn from one drive, so a pilot would say little about other drives: {some_of(narrow, 8)}."
        )
    if evidence is not None and evidence["weakest_domain"].max() < STEADY:
        logger.warning("No number of domains is stable on these captions. The least unstable was chosen.")
    for profile in profiles:
        if by is not None and profile.domain == UNKNOWN:
            logger.warning(f"No {by} for {counted(profile.size, 'clip')}. They form the domain {UNKNOWN!r}.")
