"""The table that lists an export's files. It leaves with them, so it says nothing of the user's machine."""

import logging
from typing import NamedTuple

import pandas as pd

from ...captioning.questions import ASKED
from ...captioning.store import RESULT_COLUMNS, SETTING_COLUMNS
from ...common.errors import some_of
from .names import name_columns

logger = logging.getLogger(__name__)

# Vectors would be most of the table, and can pass the length of a cell that Python's csv module reads.
_VECTORS = ["features", "embedding"]
_LOCAL_PATHS = ["source", "root", "file_stamp"]
_CAPTIONING = {*SETTING_COLUMNS, *RESULT_COLUMNS} - {"caption"}
# These name the files and their folders, or tell what is in them.
_ALWAYS_LISTED = ("clip_id", "domain", "caption")
# At the start of a cell or of a quoted item: /home/ann, ~/drives, file://, C:\drives or \\server\drives.
_ABSOLUTE_PATH = r"""(?:^|["'])(?:/+[^/\s]|~[\w.-]*/|file:/|[A-Za-z]:[\\/]|\\\\)"""


class ExportedFile(NamedTuple):
    row: int
    """Its clip's position in the table of clips."""
    filepath: str
    time_s: float
    """Its seconds into the source."""


def list_files(clips: pd.DataFrame, files: list[ExportedFile], format: str) -> pd.DataFrame:
    """A row for each file, with its clip's columns. FiftyOne needs a file in every row."""
    own = pd.DataFrame(files)
    rows = _drop_private_columns(clips).iloc[own.pop("row")].reset_index(drop=True)
    own = own if format == "frames" else own[["filepath"]]
    return own.join(rows.rename(columns=name_columns(rows.columns, own.columns)))


def _drop_private_columns(clips: pd.DataFrame) -> pd.DataFrame:
    """Without vectors, local paths, and the model, prompt and questions of the captions."""
    questions = [f"{ASKED}{name}" for name in clips]
    # Without a prompt, a column such as `model` or `frames` is the user's own.
    settings = _CAPTIONING if "prompt" in clips else ()
    clips = clips.drop(columns=[*_VECTORS, *_LOCAL_PATHS, *settings, *questions], errors="ignore")
    paths = [
        name
        for name, cells in clips.drop(columns=list(_ALWAYS_LISTED), errors="ignore").items()
        if cells.dtype.kind == "O" and cells.map(str).astype("str").str.contains(_ABSOLUTE_PATH).any()
    ]
    if paths:
        logger.info(f"The list of clips leaves out the columns that hold local paths: {some_of(paths, 20)}.")
    return clips.drop(columns=paths)
