"""`keywords`: each domain's size, keywords and typical captions, and how it divides by any column.

A folder's manifest answers most of it, so the rest is imported late and the command starts without pandas.
"""

from __future__ import annotations

import os
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ...tables.domain_folder import domains_manifest

if TYPE_CHECKING:
    import pandas as pd

    from ...tables.io import TableSource
    from .profile import HasDomains


def keywords(
    domains: TableSource | HasDomains, *, by: str | None = None, metadata: TableSource | None = None
) -> pd.DataFrame:
    """A row a domain, largest first: `domain`, `size`, `drives`, `keywords`, `examples`, `example_clips`.

    `domains` is `cluster`'s result or folder, or a run. For an assignment, a selection or any table with
    `clip_id` and `domain`, the rows describe just those clips. With `by`, the column `breakdown` holds each
    domain's clips counted by that column's values.
    """
    from .table import KeywordTable

    return KeywordTable(keyword_rows(domains, by, metadata))


def keyword_rows(source: Any, by: str | None, metadata: TableSource | None) -> list[dict[str, Any]]:
    """`keywords` as plain values."""
    if not hasattr(source, "table") and hasattr(getattr(source, "domains", None), "profiles"):
        source = source.domains
    if isinstance(source, str | os.PathLike) and not Path(source).is_file():
        rows = domains_manifest(Path(source))["domains"]
    elif isinstance(profiles := getattr(source, "profiles", None), list):
        rows = [asdict(profile) for profile in profiles]
    else:
        from ...drives.domain_table import read_domain_table
        from .choice import profile_domains

        source = read_domain_table(source)
        rows = [asdict(profile) for profile in profile_domains(source)]
    if by is None:
        return rows
    from .table import breakdown, read_column

    counts = breakdown(read_column(source, by, metadata), by)
    return [row | {"breakdown": counts[row["domain"]]} for row in rows]
