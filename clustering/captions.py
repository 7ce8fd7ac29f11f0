"""The captions table as clustering reads it."""

from collections.abc import Sequence

import pandas as pd
import pyarrow as pa

from ..drives.metadata import with_metadata
from ..drives.sampling import Rows
from ..tables.cells import as_text, column_of
from ..tables.io import TableSource, describe, read_table
from ..tables.rows import one_row_each
from ..tables.schema import Need


def read_captions(
    source: TableSource, needs_text: bool, metadata: TableSource | None, id_column: str, caption_column: str
) -> tuple[pd.DataFrame, int]:
    """One row a clip, indexed by its row in the source, and the number of rows there."""
    where = describe(source, "captions")
    needs: Sequence[Need] = ["clip_id", "caption"] if needs_text else ["clip_id"]
    table = read_table(source, "captions", needs, {"clip_id": id_column, "caption": caption_column})
    if "caption" in table:
        text = as_text(column_of(table["caption"]), "caption", where)
        table["caption"] = pa.table([text], ["caption"]).to_pandas()["caption"]
    clips = one_row_each(table, "clip_id", ["caption"] if "caption" in table else [], where)
    return with_metadata(clips, metadata), len(table)


def caption_text(clips: pd.DataFrame, rows: Rows | slice) -> pa.Array:
    text = pa.table([pa.array(clips["caption"].iloc[rows], pa.large_string())], ["caption"])["caption"]
    return text.combine_chunks()
