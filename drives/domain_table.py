"""The table of clips and their domains, where clustering and selection meet."""

import logging
import os
from pathlib import Path
from typing import Any, Protocol

import pandas as pd

from .errors import InputError, some_of
from .files import read_manifest
from .rows import one_row_each
from .tables import TableSource, describe, read_table

logger = logging.getLogger(__name__)

DOMAINS_TABLE = "domains.parquet"
DOMAINS_MANIFEST = "domains.json"
DOMAINS_FORMAT = 1

PILOT_SIZES = (100, 250)
"""The default clips in a domain's pilots, and so the least that a domain should hold."""

LOOKALIKE = "lookalike_group"
"""Clips that share a value in this column have much the same caption."""


class HasTable(Protocol):
    @property
    def table(self) -> pd.DataFrame: ...


DomainsSource = TableSource | HasTable


def read_domain_table(source: DomainsSource, id_column: str = "clip_id") -> pd.DataFrame:
    """One row a clip, from `cluster`'s folder or result, or any table with `clip_id` and `domain`.

    A clip whose caption has no usable word has no domain.
    """
    if isinstance(source, str | os.PathLike):
        if not Path(source).is_file():
            domains_manifest(Path(source))
            source, id_column = Path(source) / DOMAINS_TABLE, "clip_id"
    elif not isinstance(source, pd.DataFrame):
        source, id_column = source.table, "clip_id"
    where = describe(source, "domains")
    table = read_table(source, "domains", ["clip_id", "domain"], {"clip_id": id_column})
    if len(table) and table["domain"].isna().all():
        raise InputError(f"The domain column of {where} is empty. Fill it in, or run `cluster`.")
    names = pd.Series(table["domain"].dropna().unique())
    if len(alike := names[names.str.casefold().duplicated(keep=False)]):
        logger.warning(f"{where} has domains that differ only in case: {some_of(alike, 4)}. They stay apart.")
    return one_row_each(table, "clip_id", ["domain"], where)


def domains_manifest(folder: Path) -> dict[str, Any]:
    """Check that `cluster` wrote this folder, in a format that we read."""
    if not folder.exists():
        raise InputError(f"The domains {folder} do not exist. Check the path, or run `cluster` first.")
    if not (folder / DOMAINS_MANIFEST).is_file():
        raise InputError(f"{folder} is not a folder with a {DOMAINS_MANIFEST}. Give what `cluster -o` wrote.")
    return read_manifest(folder / DOMAINS_MANIFEST, DOMAINS_FORMAT)
