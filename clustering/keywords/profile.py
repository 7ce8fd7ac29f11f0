"""What is said about each domain, and how it is shown. Needs neither NumPy nor pandas."""

from collections.abc import Sequence
from dataclasses import dataclass
from textwrap import shorten
from typing import Any, Protocol

from ...common import display

_MAX_VALUES, _EXAMPLE_CHARACTERS = 5, 260


@dataclass(frozen=True)
class Profile:
    """One domain: its name, its number of clips and of drives, its keywords, and its most typical clips."""

    domain: str
    size: int
    drives: int | None
    """None where the clips have no `drive_id`."""
    keywords: list[str]
    examples: list[str]
    """The captions of `example_clips`."""
    example_clips: list[str]


class HasDomains(Protocol):
    """A result that holds `Domains`, such as a run or an assignment."""

    @property
    def domains(self) -> Any: ...


def largest_first(profiles: Sequence[Profile]) -> list[Profile]:
    """Empty domains are left out."""
    return sorted((p for p in profiles if p.size), key=lambda profile: (-profile.size, profile.domain))


def name_from_keywords(keywords: Sequence[str]) -> str:
    return "+".join(keywords[:2]).replace(" ", "-")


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
            "Keywords": ", ".join(row["keywords"]),
            "Typical caption": format_example(row) if with_captions else None,
        }
        for row in rows
    )
    return display.card(title, display.table(shown))
