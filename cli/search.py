"""The commands that ask what is in the captions."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from . import options
from .outputs import check_output, check_replaceable
from .start_up import lean_imports, use_system_allocator
from .terminal import print_json, print_table, printable, say

if TYPE_CHECKING:
    from ..clustering.search.matches import Matches

Taxonomy = Annotated[
    Path | None, Option(help="A YAML file of tags and their phrases, which adds to the built-in ones.")
]
_CLIPS_SHOWN, _VALUES_SHOWN = 10, 30


def tag(
    captions: options.Captions,
    output: options.OutputTable,
    taxonomy: Taxonomy = None,
    id_column: options.IdColumn = "clip_id",
    caption_column: options.CaptionColumn = "caption",
) -> None:
    """Add a true-or-false column for each driving condition: night, rain, cyclist, ..."""
    with lean_imports():
        from ..clustering.tags.tag import tag as tag_clips
        from ..clustering.tags.taxonomy import load_taxonomy
        from ..tables.io import write_table

    tags = load_taxonomy(taxonomy).tags
    check_output(output, captions, taxonomy)
    known = {*tags, *load_taxonomy().tags}
    _check_own(
        output,
        lambda columns: (
            "caption" in columns and (set(tags) <= set(columns) or len(known & set(columns)) > 20)
        ),
    )
    table = tag_clips(captions, taxonomy=taxonomy, id_column=id_column, caption_column=caption_column)
    write_table(table, output)
    groups: dict[str, list[str]] = {}
    for name, clips in table[list(tags)].sum().sort_values(ascending=False, kind="stable").items():
        groups.setdefault(tags[str(name)].group, []).append(f"{name} {clips:,}" if clips else "")
    order = dict.fromkeys(each.group for each in tags.values())
    rows = [(group, ", ".join(filter(None, groups[group])) or "none") for group in order]
    print_table(["Group", f"Tags, and their clips of {len(table):,}"], rows)


def find(
    captions: Annotated[
        Path,
        Argument(metavar="CAPTIONS|DOMAINS", help="A table of captions, or a folder that `cluster` wrote."),
    ],
    query: Annotated[
        list[str] | None,
        Argument(metavar="[QUERY]", help='Such as: cyclists at night. It may have "a phrase", -word and or.'),
    ] = None,
    like: Annotated[
        Path | None, Option(metavar="TABLE", help="Rank by similarity to these example clips.")
    ] = None,
    where: Annotated[
        list[str] | None,
        Option(metavar="COLUMN=VALUE", help="A condition on a column or tag; also != < >. May be repeated."),
    ] = None,
    top: Annotated[
        int | None, Option(metavar="N", help="List only the best N. Default: all, or 100 with --like.")
    ] = None,
    by: Annotated[
        str | None, Option(metavar="COLUMN", help="Count by this column or tag. Default: domain.")
    ] = None,
    output: Annotated[
        Path | None, Option("--output", "-o", help="Write the clips: .parquet, .csv, .tsv or .jsonl.")
    ] = None,
    metadata: options.Metadata = None,
    taxonomy: Taxonomy = None,
    id_column: options.IdColumn = "clip_id",
    caption_column: options.CaptionColumn = "caption",
    as_json: options.AsJson = False,
) -> None:
    """Count and list the clips that match a query, or resemble examples."""
    flags = {name: value for name, value in locals().items() if name not in ("query", "output", "as_json")}
    if not (output or as_json or like) and top is None:
        flags["top"] = _CLIPS_SHOWN  # Sorting the captions of every match would copy them.
    use_system_allocator()
    with lean_imports():
        from ..clustering.search.find import RELEVANCE
        from ..clustering.search.find import find as find_clips
        from ..tables.io import write_table

        if output:
            check_output(output, captions, like, metadata, taxonomy)
            _check_own(output, lambda columns: columns[:2] == ["clip_id", RELEVANCE])
        matches = find_clips(query=" ".join(query) if query else None, **flags)
    if output:
        write_table(matches.table, output)
        say(
            f"Wrote {len(matches):,} of these clips to {output}."
            if len(matches) < matches.clips
            else f"Wrote {output}."
        )
    if as_json:
        print_json(matches.to_dict())
    else:
        _print_matches(matches, len(matches) if top and not output else _CLIPS_SHOWN, bool(output))


def protect_exclusions(words: Sequence[str]) -> list[str]:
    """Keep `-snow` in a query from being read as the options -s, -n and -o. `-oFILE.csv` is still one."""
    return [f" {word}" if re.fullmatch(r"-(?!o.*\.)[^-].+", word) else word for word in words]


def _check_own(output: Path, is_own: Callable[[list[str]], bool]) -> None:
    """The command may replace its own earlier result, which `is_own` knows by its columns."""
    from ..common.errors import InputError
    from ..tables.io import read_arrow

    try:
        check_replaceable(output)
    except InputError:
        if not output.exists() or not is_own(read_arrow(output, "earlier output").column_names):
            raise


def _print_matches(matches: Matches, most: int, is_written: bool) -> None:
    print(printable(matches.summary))
    if matches.counts is not None and len(matches.counts):
        counts, formats = matches.counts, {"clips": ",", "share": ".0%", "drives": ",", "hours": ",.2f"}
        rows = [
            (value, *(format(cell, formats[str(name)]) for name, cell in zip(counts, cells, strict=True)))
            for value, *cells in counts.head(_VALUES_SHOWN).itertuples()
        ]
        headers = ["Share that match" if name == "share" else str(name).capitalize() for name in counts]
        print()
        print_table([str(counts.index.name), *headers], rows)
        if len(counts) > len(rows):
            print(f"And {len(counts) - len(rows):,} more values, which --json lists.")
    best = matches.preview(most)
    if len(best):
        print()
        print_table(list(map(str, best)), best.to_numpy().tolist())
    if len(best) < matches.clips:
        print(f"These are the first {len(best):,}." + " Write them all with -o TABLE." * (not is_written))
