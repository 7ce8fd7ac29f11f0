"""The table of clips and their domains, where clustering and selection meet."""

import logging
import os
from pathlib import Path

import pandas as pd

from ..common.errors import InputError, some_of
from ..tables.domain_folder import DOMAINS_MANIFEST, DOMAINS_TABLE, domains_manifest
from ..tables.formats.shards import table_files
from ..tables.io import TableSource, describe, read_table
from ..tables.rows import deduplicate
from .footage.trips import assign_missing_trips

logger = logging.getLogger(__name__)


NEAR_DUPLICATE_GROUP = "lookalike_group"
"""Clips that share a value in this column have much the same caption."""


def read_domain_table(source: TableSource, id_column: str = "clip_id") -> pd.DataFrame:
    """One row a clip, from `cluster`'s folder or result, or any table with `clip_id` and `domain`.

    A clip whose caption has no usable word has no domain.
    """
    if isinstance(source, str | os.PathLike) and _is_meant_as_domains_folder(Path(source)):
        domains_manifest(Path(source))
        source, id_column = Path(source) / DOMAINS_TABLE, "clip_id"
    where = describe(source, "domains")
    table = read_table(source, "domains", ["clip_id", "domain"], {"clip_id": id_column})
    if len(table) and table["domain"].isna().all():
        raise InputError(f"The domain column of {where} is empty. Fill it in, or run `cluster`.")
    names = pd.Series(table["domain"].dropna().unique())
    if len(alike := names[names.str.casefold().duplicated(keep=False)]):
        logger.warning(f"{where} has domains that differ only in case: {some_of(alike, 4)}. They stay apart.")
    return assign_missing_trips(deduplicate(table, "clip_id", ["domain"], where))


def _is_meant_as_domains_folder(path: Path) -> bool:
    """Anything but a table's file or a folder of shards, so that the manifest's check says what is wrong."""
    if not path.is_dir():
        return not path.is_file()
    has_our_files = any((path / name).exists() for name in (DOMAINS_MANIFEST, DOMAINS_TABLE))
    return has_our_files or not table_files(path)[0]
