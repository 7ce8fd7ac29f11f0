"""Find a table's clips in footage that has moved, and check that it is still the footage that was listed."""

from pathlib import Path

import pandas as pd

from ...captioning.video.frames import IMAGES_COLUMN
from ...captioning.video.sampling import Clip
from ...drives.footage.errors import FootageError
from ...drives.footage.recordings import fingerprint

LOCATION = ["source", "start_s", "end_s"]
NOT_LOCATED = "has no source, start_s or end_s, and is not among any `drives=`"


def locate_clips(clips: pd.DataFrame, listed: pd.DataFrame) -> pd.DataFrame:
    """The clips with their `source` in `listed`: found by their footage's fingerprint, or else by their id.

    `listed` is a fresh listing of the drives. It also supplies the columns that the clips lack.
    """
    same_id = listed.set_index("clip_id").reindex(clips["clip_id"]).reset_index().set_axis(clips.index)
    sources = same_id["source"]
    if "fingerprint" in listed and {"fingerprint", "start_s"} <= set(clips):
        files = listed.dropna(subset="fingerprint").drop_duplicates("fingerprint")
        same_bytes = clips["fingerprint"].map(files.set_index("fingerprint")["source"])
        # Among copies of a file, the one under the clip's own id is preferred.
        sources = same_bytes.mask(clips["fingerprint"] == same_id["fingerprint"]).fillna(sources)
    located = clips.join(same_id.drop(columns=clips.columns, errors="ignore"))
    return located.assign(
        source=sources.fillna(located["source"]),
        start_s=located["start_s"].fillna(same_id["start_s"]),
        end_s=located["end_s"].fillna(same_id["end_s"]),
    )


def check_unchanged(clip: Clip) -> None:
    """Raises FootageError if the clip's source is gone or holds other footage, as dashcams reuse names."""
    if IMAGES_COLUMN in clip:
        return
    if pd.isna(clip["source"]):
        raise FootageError(NOT_LOCATED)
    source, listed = Path(clip["source"]), clip.get("fingerprint")
    if not source.exists():
        raise FootageError(f"is of {source}, which does not exist. If it has moved, give `drives=`")
    if pd.notna(listed) and fingerprint(source) != listed:
        raise FootageError(
            f"is of {source}, which has changed since it was listed. "
            "Give the old footage with `drives=`, or list the clips again"
        )
