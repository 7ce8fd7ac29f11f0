"""The captions table as clustering reads it, and the samples that keep large pools quick."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from ..drives.columns import Need, as_text
from ..drives.json_lines import column_of
from ..drives.metadata import with_metadata
from ..drives.rows import id_hashes, one_row_each
from ..drives.tables import TableSource, describe, read_table

Rows = NDArray[np.intp]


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


def shuffled(clips: pd.DataFrame) -> Rows:
    """Positions in an order that depends on the clips' ids alone. Any start of it is a fair sample."""
    return np.argsort(id_hashes(clips["clip_id"]))


def sample_of_each(groups: NDArray[np.integer], order: Rows, most: int) -> Rows:
    """Up to `most` positions from each group, taken in `order`. Groups below 0 are left out."""
    turn = pd.Series(groups[order]).groupby(groups[order]).cumcount().to_numpy()
    return order[(turn < most) & (groups[order] >= 0)]
