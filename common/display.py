"""Results as HTML, for Jupyter. Text is escaped unless it is `Html`, which only this file makes.

Styles are inline and colours translucent, as notebooks drop style sheets and may have a dark theme.
"""

import base64
import html
import re
from collections.abc import Iterable, Mapping
from numbers import Integral
from typing import Any

_MOST_ROWS = 60
_RULE = "border-bottom:1px solid rgba(128,128,128,0.3)"
_FILL = "background-color:rgba(66,133,244,0.45)"
_BAR_EM = 6


class Html(str):
    """Markup, as opposed to text."""


def card(title: str, *parts: object) -> Html:
    """A whole result. Each part that is not empty becomes a block."""
    blocks = (Html(f"<strong>{_markup(title)}</strong>"), *filter(None, parts))
    body = "".join(f'<div style="margin:0.5em 0">{_markup(block)}</div>' for block in blocks)
    return Html(f'<div class="tex2jax_ignore mathjax_ignore" style="overflow-x:auto">{body}</div>')


def table(rows: Iterable[Mapping[Any, object]]) -> Html:
    """The rows' keys are the headers. A column with nothing in it is left out."""
    rows = list(rows)
    shown = rows[:_MOST_ROWS]
    headers = [name for name in (shown[0] if shown else ()) if any(_markup(row[name]) for row in shown)]
    if not headers:
        return Html()
    sides = ["right" if isinstance(shown[0][name], Integral) else "left" for name in headers]

    def line(tag: str, values: Iterable[object]) -> str:
        style = f"vertical-align:top;padding:0.35em 0.7em;max-width:36em;overflow-wrap:break-word;{_RULE}"
        return "".join(
            f'<{tag} style="text-align:{side};{style}">{_markup(value)}</{tag}>'
            for value, side in zip(values, sides, strict=True)
        )

    body = "".join(f"<tr>{line('td', (row[name] for name in headers))}</tr>" for row in shown)
    return Html(
        '<table style="border-collapse:collapse;table-layout:auto;margin:0">'
        f"<thead><tr>{line('th', headers)}</tr></thead><tbody>{body}</tbody></table>"
        + (f"<div>and {len(rows) - len(shown):,} more rows</div>" if len(rows) > len(shown) else "")
    )


def share(part: float, whole: float = 1.0) -> Html:
    """A percentage with a bar."""
    fraction = part / whole if whole else 0.0
    box = "display:inline-block;vertical-align:middle"
    number = f'<span style="{box};width:2.8em">{fraction:.0%}</span>'
    bar = f'<span style="{box};height:0.9em;width:{_BAR_EM * fraction:.2f}em;{_FILL}"></span>'
    return unbroken(Html(number + bar))


def lines(values: Iterable[object]) -> Html:
    return Html("".join(f"<div>{_markup(value)}</div>" for value in values))


def unbroken(value: object) -> Html:
    return Html(f'<span style="white-space:nowrap">{_markup(value)}</span>')


def picture(jpeg: bytes, description: str) -> Html:
    source = f"data:image/jpeg;base64,{base64.b64encode(jpeg).decode()}"
    return Html(f'<img src="{source}" alt="{html.escape(description)}" width="560" style="max-width:100%">')


def _markup(value: object) -> str:
    if isinstance(value, Html):
        return value
    text = "" if value is None else f"{value:,}" if isinstance(value, Integral) else str(value)
    # Not every viewer heeds the card's classes, but MathJax never pairs delimiters across elements.
    return re.sub(r"[$\\]", r"<span>\g<0></span>", html.escape(text))
