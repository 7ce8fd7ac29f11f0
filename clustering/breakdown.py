"""How domains divide by another column, such as `city`."""

import os
from pathlib import Path

import pandas as pd

from ..drives.columns import find_column
from ..drives.domain_folder import DOMAINS_TABLE
from ..drives.domain_table import DomainsSource, read_domain_table
from ..drives.metadata import with_metadata
from ..drives.parquet import open_parquet
from ..drives.tables import TableSource
from ..drives.unpacking import reading
from .geography import column_values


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
