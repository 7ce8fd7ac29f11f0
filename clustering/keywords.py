"""Look at domains: sizes, keywords, typical captions, and how they divide by any column."""

from dataclasses import asdict
from pathlib import Path

import pandas as pd

from ..drives.domain_table import read_domain_table
from ..drives.files import StrPath
from ..drives.metadata import with_metadata
from ..drives.tables import TableSource
from .domains import Domains, read_profiles
from .geography import column_values


def keywords(
    domains: Domains | StrPath, *, by: str | None = None, metadata: TableSource | None = None
) -> pd.DataFrame:
    """A row a domain, largest first: `domain`, `size`, `drives`, `keywords`, `examples`, `example_clips`.

    With `by`, the column `breakdown` holds each domain's clips counted by that column's values.
    """
    profiles = domains.profiles if isinstance(domains, Domains) else read_profiles(Path(domains))
    summary = pd.DataFrame([asdict(profile) for profile in profiles])
    if by is None:
        return summary
    counts = breakdown(with_metadata(read_domain_table(domains), metadata), by)
    return summary.assign(breakdown=pd.Series([counts[domain] for domain in summary["domain"]]))


def breakdown(table: pd.DataFrame, column: str) -> dict[str, dict[str, int]]:
    """For each domain, its clips counted by the values of `column`, commonest first."""
    values = column_values(table, column).groupby(table["domain"])
    return {str(domain): some.value_counts().to_dict() for domain, some in values}  # pyright: ignore[reportReturnType]
