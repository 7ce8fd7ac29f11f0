"""What `keywords` returns: a row a domain, and how each divides by another column."""

import os
from collections.abc import Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any

import pandas as pd

from ...common.errors import pluralise
from ...drives.domain_table import read_domain_table
from ...drives.metadata import join_metadata
from ...tables.domain_folder import DOMAINS_TABLE
from ...tables.formats.parquet import open_parquet
from ...tables.formats.unpacking import reading
from ...tables.io import TableSource
from ...tables.schema import find_column
from ..columns import ColumnModel, check_column_names
from ..tags.taxonomy import TaxonomySource, load_taxonomy
from .profile import Profile, domains_card

_COLUMNS = [field.name for field in fields(Profile)]


def break_down(
    table: pd.DataFrame, by: str | Sequence[str], taxonomy: TaxonomySource = None
) -> dict[str, dict[str, int]]:
    """For each domain, its clips counted by the values of these columns or tags, commonest first."""
    values = ColumnModel.from_names(table, check_column_names(by) or [], load_taxonomy(taxonomy)).label(table)
    return {str(domain): some.value_counts().to_dict() for domain, some in values.groupby(table["domain"])}  # pyright: ignore[reportReturnType]


def read_columns(domains: TableSource, names: Sequence[str], metadata: TableSource | None) -> pd.DataFrame:
    """The clips' `domain` and these columns. A folder's captions and tokens stay on disk where they can."""
    if isinstance(domains, str | os.PathLike) and Path(domains).is_dir() and metadata is None:
        path = Path(domains, DOMAINS_TABLE)
        with reading(path), open_parquet(path) as file:
            found = {find_column(file.schema_arrow.names, name) or "" for name in names}
            if all(found):
                return file.read(list({"domain", *found})).to_pandas()
    return join_metadata(read_domain_table(domains), metadata)


class KeywordTable(pd.DataFrame):
    """A DataFrame that shows its lists in full, where pandas cuts them. What is made from it is plain."""

    def _repr_html_(self) -> str | None:
        if list(self) not in (_COLUMNS, [*_COLUMNS, "breakdown"]):
            return pd.DataFrame(self)._repr_html_()  # pyright: ignore[reportCallIssue]
        rows: list[Any] = self.to_dict("records")
        return domains_card(pluralise(len(rows), "domain"), rows, with_captions=True)
