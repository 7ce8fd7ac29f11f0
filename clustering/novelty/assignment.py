"""What `assign` returns: the placed clips, what is new about them, and the domains with them added."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ...common import display
from ...common.errors import InputError, pluralise, some_of
from ...drives.footage.outdated import find_reread, follow_listing
from ...drives.grouping import drive_ids, find_changed, refuse_reused_ids
from ...drives.held_out import HELD_OUT, split_of_drives, stated_splits
from ...tables.rows import is_in
from ..columns import MAX_DOMAINS
from ..domains import ADDED, Domains
from .groups import NOVEL, NOVEL_GROUP, RULES, NovelGroup

logger = logging.getLogger(__name__)

_STANDARD_ERRORS, _MIN_RELATIVE_EXCESS, _LARGE_EXCESS = 2.0, 0.25, 0.2
_SHOWN_CLIPS, _SHOWN_KEYWORDS = 3, 6


@dataclass(frozen=True, repr=False)
class Assignment:
    """Clips placed in existing domains, and what is new about those that the pool lacks. Made by `assign`.

    Attributes:
        table: A row a clip: `clip_id`, `domain`, `novelty`, `novel_group`, and the clip's own columns.
        summary: A row a domain, over the new clips: `clips`, `share`, `pool_share`, `novel`.
        more_of: The domains that the new clips clearly hold more of than the pool.
        novel_keywords: What sets the novel clips apart from the pool.
        novel_examples: Typical captions of the novel clips.
        domains: The domains that the clips were assigned to, without those clips. `updated` adds them.
        tags: A row for each tag that is new or much more common than in the pool: `tag`, `clips`, `share`,
            `pool_share`, `is_new` and `clip_ids`.
        groups: The novel clips that have something in common. A clip is in the first group that it fits.
        is_reworded: The new captions tell of like scenes in other words, as another captioner would.
    """

    table: pd.DataFrame
    summary: pd.DataFrame
    more_of: list[str]
    novel_keywords: list[str]
    novel_examples: list[str]
    domains: Domains
    tags: pd.DataFrame
    groups: list[NovelGroup]
    is_reworded: bool

    @property
    def wording_only(self) -> bool:
        """Whether the new captions differ from the pool's in their wording alone."""
        return self.is_reworded and self.tags.empty and not self.groups

    def updated(self, new_domain: str | Sequence[str] | None = None) -> Domains:
        """The domains with the unseen clips added to the pool. Nothing is refitted or renamed.

        `new_domain` names one or more of `groups`, which each become a domain. Other domains' pilots hold.
        """
        if new_domain:
            return self.with_new_domains(new_domain).updated()
        pool, edits = self.domains.table, self.domains.edits
        refuse_reused_ids(self.table, pool, "The pool has")
        _warn_of_changed_clips(self.table, pool)
        stated, now = stated_splits(pool), split_of_drives(pool, [self.table])
        if (is_withdrawn := now.isin(HELD_OUT) & ~stated.isin(HELD_OUT)).any():
            pool = pool.assign(split=pool.get("split", stated).mask(is_withdrawn, now))
            edits += (f"held out {pluralise(int(is_withdrawn.sum()), 'clip')}",)
        unseen = self.table[find_unseen(self.table, pool)].drop(columns=NOVEL_GROUP)
        table = follow_listing(pool, self.table)
        if dropped := len(pool) - len(table):
            logger.warning(f"Dropped {pluralise(dropped, 'clip')} that corrected footage no longer has.")
        elif unseen.empty:
            return replace(self.domains, table=table, edits=edits)
        if len(unseen):
            table = _append_rows(table[~is_in(table["clip_id"], unseen["clip_id"])], unseen)
            edits += (f"{ADDED} {pluralise(len(unseen), 'clip')} from {unseen['clip_id'].min()!r}",)
        return replace(self.domains.with_table(table), edits=edits)

    def with_new_domains(self, names: str | Sequence[str]) -> "Assignment":
        """A copy in which these groups are domains. Their clips move there, as later ones like them will."""
        names = list(dict.fromkeys([names] if isinstance(names, str) else names))
        groups, domains = {group.name: group for group in self.groups}, self.domains
        if "by" in domains.settings:
            raise InputError("Domains made with `by=` follow its values alone. Leave out `new_domain=`.")
        if unknown := [name for name in names if name not in groups]:
            fix = f"The groups are {some_of(groups, 30)}." if groups else "These clips form none."
            known = "" if self.summary["clips"].any() else " Only clips that are new to the pool are grouped."
            raise InputError(f"`new_domain=` names {some_of(unknown)}, which is no novel group. {fix}{known}")
        if len({*domains.names, *names}) > MAX_DOMAINS:
            raise InputError(
                f"The limit is {MAX_DOMAINS} domains. Merge some before `new_domain=` adds more."
            )
        # A clip that meets two rules goes to the later one, which must be the earlier group's.
        names = [name for name in reversed(groups) if name in names]
        rules = [*domains.model.get(RULES, []), *(groups[name].rule for name in names)]
        domains = replace(
            domains,
            names=[*domains.names, *names],
            model={**domains.model, RULES: rules},
            edits=(*domains.edits, *(f"made the domain {name!r}" for name in names)),
        )
        moved = self.table[NOVEL_GROUP].where(self.table[NOVEL_GROUP].isin(names))
        table = self.table.assign(domain=moved.fillna(self.table["domain"]))
        summary, more_of = compare_domains(table[find_unseen(table, domains.table)], domains)
        return replace(self, table=table, summary=summary, more_of=more_of, domains=domains)

    def as_pool(self) -> Domains:
        """The same domains, holding exactly the assigned clips."""
        table, pool = self.table.drop(columns=NOVEL_GROUP), self.domains.table
        described = pool.columns.intersection(["clip_id", "drive_id", "domain", "caption"])
        is_unchanged = table.reindex(columns=described).equals(pool[described])
        return replace(self.domains, table=table) if is_unchanged else self.domains.with_table(table)

    def to_dict(self) -> dict[str, Any]:
        """What `assign --json` prints."""
        return {
            "clips": len(self.table),
            "unseen": int(self.summary["clips"].sum()),
            "novel": int(self.summary["novel"].sum()),
            "domains": self.summary.to_dict("records"),
            "more_of": self.more_of,
            "novel_keywords": self.novel_keywords,
            "novel_examples": self.novel_examples,
            "tags": self.tags.to_dict("records"),
            "groups": [{k: v for k, v in vars(group).items() if k != "rule"} for group in self.groups],
            "reworded": self.is_reworded,
            "wording_only": self.wording_only,
        }

    def findings(self) -> list[str]:
        """The summary in sentences."""
        unseen, novel = int(self.summary["clips"].sum()), int(self.summary["novel"].sum())
        lines = [f"Assigned {pluralise(len(self.table), 'clip')}, {unseen:,} of them new to the pool."]
        if not unseen:
            lines.append("Only clips with a new clip_id are compared with the pool.")
        if self.is_reworded:
            lines.append(
                f"The new captions differ from the pool's {'only ' * self.wording_only}in wording, as "
                "another captioner's would. Wording alone makes no clip novel, but may change its domain."
            )
        if self.more_of:
            rows = self.summary.set_index("domain").loc[self.more_of].to_dict("index")
            shares = (f"{name} ({_format_shares(row)})" for name, row in rows.items())
            lines.append(f"The new clips hold more of: {', '.join(shares)}.")
        elif unseen:
            lines.append("The new clips hold no domain in a clearly larger share than the pool.")
        for row in self.tags.to_dict("records"):
            label = "New tag" if row["is_new"] else "More common tag"
            clips = f"{pluralise(row['clips'], 'clip')} ({_format_shares(row)})"
            lines.append(f"{label} {row['tag']}: {clips}: {some_of(row['clip_ids'], _SHOWN_CLIPS)}.")
        if novel:
            about = f": {', '.join(self.novel_keywords)}" if self.novel_keywords and not self.groups else ""
            lines.append(f"Novel: {pluralise(novel, 'clip')} ({_format_share(novel / unseen)}){about}.")
        for group in self.groups:
            about = f": {', '.join(group.keywords[:_SHOWN_KEYWORDS])}" if group.keywords else ""
            size = f"{pluralise(group.clips, 'clip')} of {pluralise(group.drives, 'drive')}"
            lines.append(f"Novel group {group.name}, {size}, such as {some_of(group.example_clips)}{about}.")
        return lines

    def __repr__(self) -> str:
        return "\n".join([*self.findings(), self.summary.round(3).to_string(index=False)])

    def _repr_html_(self) -> str:
        title, *findings = self.findings()
        rows = (
            {
                "Domain": row["domain"],
                "New clips": row["clips"],
                "Share of new": display.share(row["share"]),
                "Share of pool": display.share(row["pool_share"]),
                "Novel": row["novel"],
            }
            for row in self.summary.to_dict("records")
        )
        examples = display.table({"Typical novel captions": caption} for caption in self.novel_examples)
        return display.card(title, self.summary["clips"].any() and display.table(rows), *findings, examples)


def compare_domains(unseen: pd.DataFrame, domains: Domains) -> tuple[pd.DataFrame, list[str]]:
    """An assignment's `summary` and `more_of`, from its clips that are new to the pool."""
    counts = {
        "pool": pd.Series({profile.domain: profile.size for profile in domains.profiles}),
        "clips": unseen["domain"].value_counts(),
        "novel": unseen["domain"][unseen["novelty"] >= NOVEL].value_counts(),
    }
    counts = pd.concat(counts, axis=1).fillna(0).astype(int).rename_axis("domain").reset_index()
    total = max(counts["clips"].sum(), 1)
    share, pool_share = counts["clips"] / total, counts["pool"] / counts["pool"].sum()
    summary = counts[["domain", "clips"]].assign(share=share, pool_share=pool_share, novel=counts["novel"])
    excess, standard_error = share - pool_share, np.sqrt(pool_share * (1 - pool_share) / total)
    # Clips of one drive are alike, so a small excess must hold with drives as the units. A large one shows.
    per_drive = np.sqrt(total / max(drive_ids(unseen).nunique(), 1))
    standard_error *= np.where(excess < _LARGE_EXCESS, per_drive, 1)
    is_more = (excess > _STANDARD_ERRORS * standard_error) & (excess > _MIN_RELATIVE_EXCESS * pool_share)
    return summary, counts["domain"][excess[is_more].sort_values(ascending=False).index].tolist()


def find_unseen(table: pd.DataFrame, pool: pd.DataFrame) -> NDArray[np.bool_]:
    """A clip that had no usable caption is new once it has one, and so is other footage under a known id."""
    is_known = is_in(table["clip_id"], pool["clip_id"][pool["domain"].notna()])
    return (~is_known | find_changed(table, pool, "fingerprint") | find_reread(table, pool)).to_numpy()


def _append_rows(first: pd.DataFrame, second: pd.DataFrame) -> pd.DataFrame:
    """Whole numbers stay exact in a column that one table lacks, where pandas would make them floats."""
    parts = []
    for table, other in ((first, second), (second, first)):
        own = table.drop(columns=other.columns, errors="ignore").select_dtypes("integer")
        parts.append(table.astype(own.convert_dtypes().dtypes.to_dict()))
    return pd.concat(parts, ignore_index=True)


def _warn_of_changed_clips(table: pd.DataFrame, pool: pd.DataFrame) -> None:
    ids = table["clip_id"]
    if len(replaced := ids[find_changed(table, pool, "fingerprint")]):
        logger.warning(f"The footage of {some_of(replaced)} was replaced, so the pool's captions are too.")
    elif "fingerprint" not in table and len(changed := ids[find_changed(table, pool, "caption")]):
        logger.warning(
            f"The pool has other captions for {some_of(changed)}, and keeps those. "
            "If these are new clips, give them ids of their own."
        )


def _format_shares(row: Mapping[Any, Any]) -> str:
    return f"{_format_share(row['share'])} against {_format_share(row['pool_share'])}"


def _format_share(share: float) -> str:
    return f"{share:.2%}" if 0 < share < 0.005 else f"{share:.0%}"
