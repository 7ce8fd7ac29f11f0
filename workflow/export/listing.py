"""The table that lists an export's files. It leaves with them, so it says nothing of the user's machine."""

import logging

import pandas as pd

from ...captioning.questions import ASKED
from ...captioning.store import RESULT_COLUMNS, SETTING_COLUMNS
from ...common.errors import some_of
from .names import name_columns

logger = logging.getLogger(__name__)

# Vectors would be most of the table, and can pass the length of a cell that Python's csv module reads.
_VECTORS = ["features", "embedding"]
_LOCATION = ["source", "root", "file_stamp"]
_CAPTIONING = {*SETTING_COLUMNS, *RESULT_COLUMNS} - {"caption"}
# These name the files and their folders, or tell what is in them.
_ALWAYS_LISTED = ("clip_id", "domain", "caption")
# At the start of a cell or of a quoted item: /home/ann, ~/drives, file://, C:\drives or \\server\drives.
_ABSOLUTE_PATH = r"""(?:^|["'])(?:/+[^/\s]|~[\w.-]*/|file:/|[A-Za-z]:[\\/]|\\\\)"""


def list_files(clips: pd.DataFrame, files: list[tuple[int, str, float]], format: str) -> pd.DataFrame:
    """A row for each file, with its clip's columns. FiftyOne needs a file in every row.

    `files` holds each one's row in `clips`, its path in the folder, and its seconds in the source.
    """
    own = pd.DataFrame(files, columns=["clip", "filepath", "time_s"])
    rows = _drop_private_columns(clips).iloc[own.pop("clip")].reset_index(drop=True)
    own = own if format == "frames" else own[["filepath"]]
    return own.join(rows.rename(columns=name_columns(rows.columns, own.columns)))


def _drop_private_columns(clips: pd.DataFrame) -> pd.DataFrame:
    """Without vectors, local paths, and the model, prompt and questions of the captions."""
    questions = [f"{ASKED}{name}" for name in clips]
    # Without a prompt, a column such as `model` or `frames` is the user's own.
    settings = _CAPTIONING if "prompt" in clips else ()
    clips = clips.drop(columns=[*_VECTORS, *_LOCATION, *settings, *questions], errors="ignore")
    paths = [
        name
        for name, cells in clips.drop(columns=list(_ALWAYS_LISTED), errors="ignore").items()
        if cells.dtype.kind == "O" and cells.map(str).astype("str").str.contains(_ABSOLUTE_PATH).any()
    ]
    if paths:
        logger.info(f"The list of clips leaves out the columns that hold local paths: {some_of(paths, 20)}.")
    return clips.drop(columns=paths)
