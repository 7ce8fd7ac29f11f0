"""What `keywords` returns, and how domains show in a notebook."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from ..drives import display
from ..drives.errors import counted
from .keywords import commonest_values, typical_caption

_COLUMNS = ["domain", "size", "drives", "keywords", "examples", "example_clips"]


class KeywordTable(pd.DataFrame):
    """A DataFrame that shows its lists in full, where pandas cuts them. What is made from it is plain."""

    def _repr_html_(self) -> str | None:
        if list(self) not in (_COLUMNS, [*_COLUMNS, "breakdown"]):
            return pd.DataFrame(self)._repr_html_()  # pyright: ignore[reportCallIssue]
        rows: list[Any] = self.to_dict("records")
        return domains_card(counted(len(rows), "domain"), rows, with_captions=True)


def domains_card(title: str, rows: Sequence[dict[str, Any]], with_captions: bool = False) -> str:
    total = sum(row["size"] for row in rows)
    shown = (
        {
            "Domain": row["domain"],
            "Clips": row["size"],
            "Share": display.share(row["size"], total),
            "Drives": row["drives"],
            "Made up of": display.lines(map(display.unbroken, commonest_values(row))),
            "Keywords": ", ".join(row["keywords"]),
            "Typical caption": typical_caption(row) if with_captions else None,
        }
        for row in rows
    )
    return display.card(title, display.table(shown))
