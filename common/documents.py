"""JSON, YAML and TOML from outside, read so that a small text cannot cost much time, memory or stack.

Each reader raises `ValueError`, with a short reason on one line, for whatever it cannot read.
"""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

MOST_DEPTH = 100
MOST_ALIASED = 10
"""What a YAML file's aliases repeat, as a multiple of its size."""
_FREE_TO_ALIAS = 1 << 18
_TOO_DEEP = f"it is nested more than {MOST_DEPTH} levels deep"
_DEEP_TOML_KEY = rf"""(?:\.[ \t]*(?:[\w-]+|"(?:[^"\\\n]|\\.)*"|'[^'\n]*')[ \t]*){{{MOST_DEPTH}}}"""


def parse_json(text: str | bytes) -> Any:
    with _short_errors():
        return _shallow(json.loads(text))


def parse_toml(text: str) -> dict[str, Any]:
    import tomllib

    # tomllib's time and memory grow with the square of a dotted key's length.
    if re.search(_DEEP_TOML_KEY, text):
        raise ValueError(_TOO_DEEP)
    with _short_errors():
        return _shallow(tomllib.loads(text))


def parse_yaml(text: str | bytes, *, as_text: bool = False) -> Any:
    """`as_text` keeps every value as it is written, so that a token of digits survives without quotes."""
    import yaml

    loader = getattr(yaml, "CBaseLoader", yaml.BaseLoader) if as_text else yaml.SafeLoader
    # A value that does not suit its tag, as in `!!bool maybe`, raises one of the last two.
    with _short_errors(yaml.YAMLError, LookupError, AttributeError):
        _check_yaml(loader(text), max(_FREE_TO_ALIAS, MOST_ALIASED * len(text)))
        return _as_text(yaml.compose(text, loader)) if as_text else yaml.load(text, loader)


def shorten(text: object, most: int = 300) -> str:
    """For a message that quotes outside input: the start and the end of it."""
    text = str(text)
    return text if len(text) <= most else f"{text[: most // 2]} … {text[-most // 2 :]}"


def _check_yaml(parser: Any, most_aliased: int) -> None:
    """Measure the document as if its aliases were written out. Parsing neither recurses nor expands."""
    import yaml

    anchors: dict[str | None, tuple[int, int]] = {}  # the size and height of each finished node
    open_nodes: list[tuple[str | None, int]] = []  # the anchor of each, and the size before it
    heights, size, aliased = [0], 0, 0
    for event in iter(parser.get_event, None):
        if isinstance(event, yaml.ScalarEvent):
            size += len(event.value) + 1
            if event.anchor:
                anchors[event.anchor] = len(event.value) + 1, 0
            continue
        height = 0
        if isinstance(event, yaml.CollectionStartEvent):
            open_nodes.append((event.anchor, size))
            heights.append(0)
            size += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            (anchor, before), height = open_nodes.pop(), heights.pop() + 1
            anchors[anchor] = size - before, height
        elif isinstance(event, yaml.AliasEvent):
            if event.anchor not in anchors:
                raise ValueError(f"the alias *{event.anchor} lies inside its own anchor, or has none")
            repeated, height = anchors[event.anchor]
            size, aliased = size + repeated, aliased + repeated
        heights[-1] = max(heights[-1], height)
        if len(open_nodes) + height > MOST_DEPTH:
            raise ValueError(_TOO_DEEP)
        if aliased > most_aliased:
            raise ValueError(f"its aliases expand it to over {MOST_ALIASED} times its size")


def _as_text(node: Any) -> Any:
    """PyYAML's own constructor takes twice as long over the 100,000 tokens of a scene filter."""
    if node is None or node.id == "scalar":
        return node and node.value
    if node.id == "sequence":
        return [_as_text(item) for item in node.value]
    return {str(_as_text(key)): _as_text(value) for key, value in node.value}


def _shallow(document: Any) -> Any:
    """What a parser can just manage would still overflow the stack in whatever prints or copies it."""
    level = [document]
    for _ in range(MOST_DEPTH + 1):
        nested = [each for each in level if isinstance(each, dict | list)]
        if not nested:
            return document
        level = [item for each in nested for item in (each.values() if isinstance(each, dict) else each)]
    raise ValueError(_TOO_DEEP)


@contextmanager
def _short_errors(*kinds: type[Exception]) -> Iterator[None]:
    try:
        yield
    except RecursionError:
        raise ValueError(_TOO_DEEP) from None
    except (ValueError, *kinds) as error:
        raise ValueError(shorten(" ".join(str(error).split()))) from None
