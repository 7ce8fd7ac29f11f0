"""What is said about each domain, and how it is shown. Needs neither NumPy nor pandas."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import zip_longest
from textwrap import shorten
from typing import Any, Protocol

from ...common import display

KEYWORDS_HEADER = "Keywords (share inside/outside)"
_MAX_VALUES, _EXAMPLE_CHARACTERS = 5, 260


@dataclass(frozen=True)
class Profile:
    """What is known of one domain.

    Attributes:
        domain: Its name.
        size: Its number of clips.
        drives: Its number of drives, or None where the clips have no `drive_id`.
        keywords: The terms that set it apart from the other domains. There may be none.
        examples: The captions of `example_clips`.
        example_clips: The ids of its most typical clips.
        share_inside: For each keyword, the share of the domain's captions that hold it.
        share_outside: The same among all other clips. Both are empty in folders of version 0.1.0.
    """

    domain: str
    size: int
    drives: int | None
    keywords: list[str]
    examples: list[str]
    example_clips: list[str]
    share_inside: list[float] = field(default_factory=list)
    share_outside: list[float] = field(default_factory=list)


class HasDomains(Protocol):
    """A result that holds `Domains`, such as a run or an assignment."""

    @property
    def domains(self) -> Any: ...


def largest_first(profiles: Sequence[Profile]) -> list[Profile]:
    """Empty domains are left out."""
    return sorted((p for p in profiles if p.size), key=lambda profile: (-profile.size, profile.domain))


def name_from_keywords(keywords: Sequence[str]) -> str:
    return "+".join(keywords[:2]).replace(" ", "-")


def format_keywords(row: Mapping[str, Any]) -> list[str]:
    """A profile's keywords with their shares inside and outside the domain, as in `wet 84%/3%`."""
    shares = [f" {a:.0%}/{b:.0%}" for a, b in zip(row["share_inside"], row["share_outside"], strict=True)]
    return [keyword + share for keyword, share in zip_longest(row["keywords"], shares, fillvalue="")]


def format_breakdown(row: dict[str, Any]) -> list[str]:
    """The commonest values of a row's `breakdown`, as in `75% boston`."""
    shares = [f"{count / row['size']:.0%} {value}" for value, count in row.get("breakdown", {}).items()]
    more = len(shares) - _MAX_VALUES
    return shares[:_MAX_VALUES] + ([f"and {more:,} more"] if more > 0 else [])


def format_example(row: dict[str, Any]) -> str:
    return shorten(row["examples"][0], _EXAMPLE_CHARACTERS, placeholder=" ...") if row["examples"] else ""


def domains_card(title: str, rows: Sequence[dict[str, Any]], with_captions: bool = False) -> str:
    """HTML for Jupyter. Each row holds a profile's fields, and perhaps a `breakdown`."""
    total = sum(row["size"] for row in rows)
    shown = (
        {
            "Domain": row["domain"],
            "Clips": row["size"],
            "Share": display.share(row["size"], total),
            "Drives": row["drives"],
            "Made up of": display.lines(map(display.unbroken, format_breakdown(row))),
            KEYWORDS_HEADER: ", ".join(format_keywords(row)),
            "Typical caption": format_example(row) if with_captions else None,
        }
        for row in rows
    )
    return display.card(title, display.table(shown))
