"""What `keywords` returns: a row a domain, and how each divides by another column."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from ...common import display
from ...common.errors import counted
from ...drives.domain_table import DomainsSource, read_domain_table
from ...drives.metadata import with_metadata
from ...tables.domain_folder import DOMAINS_TABLE
from ...tables.formats.parquet import open_parquet
from ...tables.formats.unpacking import reading
from ...tables.io import TableSource
from ...tables.schema import find_column
from ..geography import column_values
from .summary import commonest_values, typical_caption

_COLUMNS = ["domain", "size", "drives", "keywords", "examples", "example_clips"]


def breakdown(table: pd.DataFrame, column: str) -> dict[str, dict[str, int]]:
    """For each domain, its clips counted by the values of `column`, commonest first."""
    values = column_values(table, column).groupby(table["domain"])
    return {str(domain): some.value_counts().to_dict() for domain, some in values}  # pyright: ignore[reportReturnType]


def table_with(domains: DomainsSource, column: str, metadata: TableSource | None) -> pd.DataFrame:
    """The clips' `domain` and `column`. A folder's captions and tokens stay on disk where they can."""
    if isinstance(domains, str | os.PathLike) and metadata is None:
        path = Path(domains, DOMAINS_TABLE)
        with reading(path), open_parquet(path) as file:
            if found := find_column(file.schema_arrow.names, column):
                return file.read(list({"domain", found})).to_pandas()
    return with_metadata(read_domain_table(domains), metadata)


class KeywordTable(pd.DataFrame):
    """A DataFrame that shows its lists in full, where pandas cuts them. What is made from it is plain."""

    def _repr_html_(self) -> str | None:
        if list(self) not in (_COLUMNS, [*_COLUMNS, "breakdown"]):
            return pd.DataFrame(self)._repr_html_()  # pyright: ignore[reportCallIssue]
        rows: list[Any] = self.to_dict("records")
        return domains_card(counted(len(rows), "domain"), rows, with_captions=True)


def domains_card(title: str, rows: Sequence[dict[str, Any]], with_captions: bool = False) -> str:
    total = sum(row["size"] for row in rows)
    shown = (
        {
            "Domain": row["domain"],
            "Clips": row["size"],
            "Share": display.share(row["size"], total),
            "Drives": row["drives"],
            "Made up of": display.lines(map(display.unbroken, commonest_values(row))),
            "Keywords": ", ".join(row["keywords"]),
            "Typical caption": typical_caption(row) if with_captions else None,
        }
        for row in rows
    )
    return display.card(title, display.table(shown))
