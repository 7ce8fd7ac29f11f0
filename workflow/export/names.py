"""Names for exported files and columns, which any file system, spreadsheet and FiftyOne take as they are."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable

from ...common.keys import digest

_MOST_BYTES = 120
_WINDOWS_DEVICE = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\.|$)", re.IGNORECASE)
# Fields and attributes that every fiftyone.Sample has.
_FIFTYONE_FIELDS = {"id", "filepath", "tags", "metadata", "frames", "media_type", "created_at"}
_FIFTYONE_FIELDS |= {"last_modified_at", "filename", "dataset", "dataset_id", "in_dataset", "field_names"}
_FIFTYONE_FIELDS |= {"media_reference"}


def name_files(texts: Iterable[str], taken: Iterable[str] = ()) -> dict[str, str]:
    """A file name for each text. Those that are cut short, or differ only in case, end in its hash."""
    names = {text: _replace_unsafe(text) for text in texts}
    uses = Counter(name.casefold() for name in (*names.values(), *taken))
    for text, name in names.items():
        if not name or uses[name.casefold()] > 1 or len(name.encode()) > _MOST_BYTES:
            # The end of a clip's id is what tells it from its neighbours.
            ending = name.encode()[-_MOST_BYTES:].decode(errors="ignore")
            names[text] = f"{_replace_unsafe(ending) or '_'}~{digest(text)[:10]}"
    return names


def _replace_unsafe(text: str) -> str:
    """Keeps the letters and digits of any script. Nothing is left to hide a file or to start a formula."""
    kept = (
        letter if unicodedata.category(letter)[0] in "LMN" or letter in ".+@-" else "_"
        for letter in unicodedata.normalize("NFC", text)
    )
    name = re.sub("_+", "_", "".join(kept)).lstrip("._+@-").rstrip("._")
    return f"_{name}" if _WINDOWS_DEVICE.match(name) else name


def name_columns(columns: Iterable[str], taken: Iterable[str] = ()) -> dict[str, str]:
    """Each column's name in `clips.csv`. Most keep their own."""
    columns, reserved = list(columns), {*_FIFTYONE_FIELDS, *taken}
    names: dict[str, str] = {}
    for column in columns:
        name = re.sub(r"[.$]", "_", column)
        while name in reserved or name.startswith("_") or (name != column and name in columns):
            name = f"original_{name}"
        names[column] = name
        reserved.add(name)
    return names
