"""Look at domains: sizes, keywords, typical captions, and how they divide by any column.

The folder's manifest answers most of it, so the command starts without pandas.
"""

from __future__ import annotations

import os
from dataclasses import asdict
from pathlib import Path
from textwrap import shorten
from typing import TYPE_CHECKING, Any

from ...common.files import StrPath
from ...tables.domain_folder import domains_manifest

if TYPE_CHECKING:
    import pandas as pd

    from ...tables.io import TableSource
    from ..domains import Domains

_MOST_VALUES, _EXAMPLE_CHARACTERS = 5, 260


def keywords(
    domains: Domains | StrPath, *, by: str | None = None, metadata: TableSource | None = None
) -> pd.DataFrame:
    """A row a domain, largest first: `domain`, `size`, `drives`, `keywords`, `examples`, `example_clips`.

    With `by`, the column `breakdown` holds each domain's clips counted by that column's values.
    """
    from .table import KeywordTable

    return KeywordTable(keyword_rows(domains, by, metadata))


def keyword_rows(
    domains: Domains | StrPath, by: str | None = None, metadata: TableSource | None = None
) -> list[dict[str, Any]]:
    """`keywords` as plain values."""
    if isinstance(domains, str | os.PathLike):
        rows = domains_manifest(Path(domains))["domains"]
    else:
        rows = [asdict(profile) for profile in domains.profiles]
    if by is None:
        return rows
    from .table import breakdown, table_with

    counts = breakdown(table_with(domains, by, metadata), by)
    return [row | {"breakdown": counts[row["domain"]]} for row in rows]


def commonest_values(row: dict[str, Any]) -> list[str]:
    """A row's `breakdown` in words: `75% boston`."""
    shares = [f"{count / row['size']:.0%} {value}" for value, count in row.get("breakdown", {}).items()]
    more = len(shares) - _MOST_VALUES
    return shares[:_MOST_VALUES] + ([f"and {more:,} more"] if more > 0 else [])


def typical_caption(row: dict[str, Any]) -> str:
    return shorten(row["examples"][0], _EXAMPLE_CHARACTERS, placeholder=" ...") if row["examples"] else ""
