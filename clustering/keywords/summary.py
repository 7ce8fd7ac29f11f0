"""`keywords`: each domain's size, keywords and typical captions, and how it divides by any column.

A folder's manifest answers most of it, so the rest is imported late and the command starts without pandas.
"""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ...tables.domain_folder import domains_manifest
from .profile import HasDomains, Profile

if TYPE_CHECKING:
    import pandas as pd

    from ...tables.io import TableSource
    from ..tags.taxonomy import TaxonomySource


def keywords(
    domains: TableSource | HasDomains,
    *,
    by: str | Sequence[str] | None = None,
    metadata: TableSource | None = None,
    taxonomy: TaxonomySource = None,
) -> pd.DataFrame:
    """A row a domain, largest first: `domain`, `size`, `drives`, `keywords`, `examples`, `example_clips`,
    and each keyword's `share_inside` and `share_outside` the domain.

    `domains` is `cluster`'s result or folder, or a run. For an assignment, a selection or any table with
    `clip_id` and `domain`, the rows describe just those clips. With `by`, the column `breakdown` holds each
    domain's clips counted by the values of those columns, or of tags such as "night". `taxonomy` adds tags.
    """
    from .table import KeywordTable

    return KeywordTable(keyword_rows(domains, by, metadata, taxonomy))


def keyword_rows(
    source: Any, by: str | Sequence[str] | None, metadata: TableSource | None, taxonomy: TaxonomySource = None
) -> list[dict[str, Any]]:
    """`keywords` as plain values."""
    if not hasattr(source, "table") and hasattr(getattr(source, "domains", None), "profiles"):
        source = source.domains
    if isinstance(source, str | os.PathLike) and not Path(source).is_file():
        rows = [asdict(Profile(**row)) for row in domains_manifest(Path(source))["domains"]]
    elif isinstance(profiles := getattr(source, "profiles", None), list):
        rows = [asdict(profile) for profile in profiles]
    else:
        from ...drives.domain_table import read_domain_table
        from .describe import profile_domains

        source = read_domain_table(source)
        rows = [asdict(profile) for profile in profile_domains(source)]
    if by is None:
        return rows
    from ..columns import check_column_names
    from .table import break_down, read_columns

    if not (names := check_column_names(by)):
        return rows
    counts = break_down(read_columns(source, names, metadata), names, taxonomy)
    return [row | {"breakdown": counts[row["domain"]]} for row in rows]
