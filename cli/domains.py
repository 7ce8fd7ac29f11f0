"""The commands that make and show domains."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Option

from . import options
from .outputs import check_output, write_output
from .start_up import lean_imports, use_system_allocator
from .terminal import print_json, print_table, printable, progress, say

if TYPE_CHECKING:
    from ..clustering.domains import Domains

Embeddings = Annotated[
    Path | None,
    Option(help="Your own embeddings: a .npy in the captions' order, or a table with clip_id and embedding."),
]
OwnTags = Annotated[Path | None, Option(metavar="FILE", help="Tags of your own, as for the tag command.")]
_EVIDENCE = {
    "agreement": "Agreement of refits (ARI)",
    "weakest_domain": "Weakest domain (Jaccard)",
    "separation": "Separation (silhouette)",
}


def cluster(
    captions: options.Captions,
    output: options.OutputFolder,
    k: Annotated[
        str | None, Option("--k", "-k", metavar="N|auto", help="How many domains. Default: 6.")
    ] = None,
    features: Annotated[Literal["tfidf", "mpnet"], Option(help="How captions become vectors.")] = "tfidf",
    recipe: Annotated[Literal["stable", "paper"], Option(help="paper is MOSAIC as published.")] = "stable",
    by: Annotated[
        list[str] | None,
        Option(metavar="NAME...", help="Partition by columns such as city, tags such as night, or location."),
    ] = None,
    stop_words: Annotated[
        list[str] | None, Option(metavar="WORD...", help="Words that must not form or describe a domain.")
    ] = None,
    taxonomy: OwnTags = None,
    seed: options.Seed = 0,
    metadata: options.Metadata = None,
    embeddings: Embeddings = None,
    model: Annotated[
        str | None, Option(help="A sentence-transformers model to use instead of mpnet.")
    ] = None,
    id_column: options.IdColumn = "clip_id",
    caption_column: options.CaptionColumn = "caption",
    overwrite: Annotated[
        bool, Option("--overwrite", help="Replace domains even if they were edited or have pilots.")
    ] = False,
) -> None:
    """Discover domains in captions, or partition clips by place."""
    flags = {name: value for name, value in locals().items() if name not in ("output", "overwrite")}
    use_system_allocator()
    with lean_imports():
        from ..clustering.cluster import cluster as find_domains
        from ..common.compiling import start_numba
        from ..common.files import check_writable

        start_numba()

    check_writable(output / "domains.json")
    # `cluster` loads compiled code as it goes. Only a long embedding job needs garbage collection.
    imports = nullcontext() if features == "mpnet" or model else lean_imports()
    with imports, progress("Embedding") as on_progress:
        domains = find_domains(**flags, on_progress=on_progress)
    domains.save(output, overwrite=overwrite)
    if domains.stability and k == "auto":
        chosen = domains.settings["k"]
        rows = [
            (row["k"], *(f"{row[name]:.2f}" for name in _EVIDENCE), "chosen" * (row["k"] == chosen))
            for row in domains.stability
        ]
        print_table(["k", *_EVIDENCE.values(), ""], rows)
        print()
    print_domains(domains)
    if domains.stability and k != "auto":
        agreement, weakest = domains.stability[0]["agreement"], domains.stability[0]["weakest_domain"]
        print(
            f"\nStability without a fifth of the drives: ARI {agreement:.2f}, weakest domain {weakest:.2f}."
        )


def print_domains(domains: Domains) -> None:
    from ..clustering.keywords.profile import KEYWORDS_HEADER, format_keywords

    rows = [(p.domain, f"{p.size:,}", ", ".join(format_keywords(vars(p))[:8])) for p in domains.profiles]
    print_table(["Domain", "Clips", KEYWORDS_HEADER], rows)


def keywords(
    domains: options.DomainsFolder,
    by: Annotated[
        list[str] | None, Option(metavar="NAME...", help="Break each domain down by these columns or tags.")
    ] = None,
    taxonomy: OwnTags = None,
    metadata: options.Metadata = None,
    as_json: options.AsJson = False,
) -> None:
    """Show each domain's size, keywords and typical captions."""
    from ..clustering.keywords.profile import (
        KEYWORDS_HEADER,
        format_breakdown,
        format_example,
        format_keywords,
    )
    from ..clustering.keywords.summary import keyword_rows

    with lean_imports():
        summary = keyword_rows(domains, by, metadata, taxonomy)
    if as_json:
        print_json(summary)
        return
    total, rows = sum(row["size"] for row in summary), []
    for row in summary:
        facts = [row["domain"], f"{row['size']:,} clips ({row['size'] / total:.0%})"]
        facts += [f"{row['drives']:,} drives"] if row["drives"] else []
        shares = ["\n".join(format_breakdown(row))] if by else []
        rows.append(["\n".join(facts), *shares, ", ".join(format_keywords(row)), format_example(row)])
    print_table(
        ["Domain", *(["+".join(by)] if by else []), KEYWORDS_HEADER, "Typical caption"], rows, ruled=True
    )


def assign(
    domains: options.DomainsFolder,
    captions: options.Captions,
    output: options.OutputTable,
    update: Annotated[bool, Option("--update", help="Also add the new clips to the domains' pool.")] = False,
    new_domain: Annotated[
        list[str] | None, Option(metavar="GROUP...", help="With --update, make these novel groups domains.")
    ] = None,
    taxonomy: OwnTags = None,
    metadata: options.Metadata = None,
    embeddings: Embeddings = None,
    id_column: options.IdColumn = "clip_id",
    caption_column: options.CaptionColumn = "caption",
    as_json: options.AsJson = False,
) -> None:
    """Put new clips into existing domains, and say what is new about them."""
    flags = {k: v for k, v in locals().items() if k not in ("output", "update", "new_domain", "as_json")}
    with lean_imports():
        from ..clustering.assign import assign as assign_clips
        from ..common.errors import InputError
        from ..common.store import lock_folder

    if new_domain and not update:
        raise InputError("`new_domain=` changes the domains, so it needs `update=True`.")
    check_output(output, domains, captions, metadata, embeddings, taxonomy)
    with lock_folder(domains) if update else nullcontext(), progress("Embedding") as on_progress:
        assignment = assign_clips(**flags, on_progress=on_progress)
        assignment = assignment.with_new_domains(new_domain) if new_domain else assignment
        updated = assignment.updated() if update else None
        write_output(assignment.table, output)
        if updated:
            updated.save(domains)
    summary = assignment.to_dict()
    if update:
        say(f"Added {summary['unseen']:,} new clips to {domains}. Known clips keep their domains.")
    if new_domain:
        added = printable(", ".join(new_domain))
        say(f"New domains: {added}. To pilot them, run pilot again with the same -o. Earlier pilots hold.")
    if as_json:
        print_json(summary)
        return
    if summary["unseen"]:
        rows = [
            (domain, f"{clips:,}", f"{share:.0%}", f"{pool_share:.0%}", f"{novel:,}")
            for domain, clips, share, pool_share, novel in assignment.summary.itertuples(index=False)
        ]
        print_table(["Domain", "New clips", "Share of new", "Share of pool", "Novel"], rows)
        print()
    print(printable("\n".join(assignment.findings())))


def rename(
    domains: options.DomainsFolder,
    domain: Annotated[str, Argument(help="The domain's name now.")],
    name: Annotated[str, Argument(help="Its new name.")],
) -> None:
    """Rename a domain. Its pilots follow."""
    _edit(domains, lambda stored: stored.rename(domain, name))


def merge(
    domains: options.DomainsFolder,
    names: Annotated[list[str], Argument(metavar="DOMAIN...", help="The domains to make one.")],
    name: Annotated[str | None, Option(help="The merged domain's name. Default: that of the first.")] = None,
) -> None:
    """Merge domains. Pilots made before no longer apply."""
    _edit(domains, lambda stored: stored.merge(names, name))


def _edit(folder: Path, change: Callable[[Domains], Domains]) -> None:
    from ..clustering.domains import Domains
    from ..common.store import lock_folder

    with lock_folder(folder):
        changed = change(Domains.load(folder))
        changed.save(folder)
    print_domains(changed)
