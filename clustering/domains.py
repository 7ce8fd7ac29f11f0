"""A set of domains: the clips in each, what each is about, and the folder that stores them."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, Self
from zipfile import BadZipFile

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ..common.errors import InputError, counted, some_of
from ..common.files import StrPath
from ..common.store import changing, locked_folder, write_manifest
from ..drives.links import drive_ids
from ..tables.domain_folder import DOMAINS_FORMAT, DOMAINS_MANIFEST, DOMAINS_TABLE, domains_manifest
from ..tables.io import read_table, write_table
from .edits import MODEL_FILE, edits_in, refuse_to_lose
from .keywords.summary import keyword_rows
from .keywords.table import domains_card

_LONGEST_EXAMPLE = 2000


@dataclass(frozen=True)
class Profile:
    domain: str
    size: int
    drives: int | None
    """None where the clips have no `drive_id`."""
    keywords: list[str]
    examples: list[str]
    example_clips: list[str]


@dataclass(frozen=True, repr=False)
class Domains:
    table: pd.DataFrame
    """A row a clip: `clip_id`, `domain`, and the clip's own columns."""
    profiles: list[Profile]
    """Largest first."""
    names: list[str]
    """The domain of each of the model's clusters. Merged clusters share a name."""
    model: Mapping[str, Any]
    """The fitted model's fields, as plain values and arrays."""
    settings: Mapping[str, Any]
    stability: list[dict[str, float]] | None = None
    """The evidence for `k="auto"`."""
    edits: tuple[str, ...] = ()
    """The renames, merges and added clips since the fit, in order. `cluster` could not make them again."""

    def __repr__(self) -> str:
        lines = [
            f"{profile.size:>9,}  {profile.domain}: {', '.join(profile.keywords)}"
            for profile in self.profiles
        ]
        return "\n".join([self._title, *lines])

    def _repr_html_(self) -> str:
        return domains_card(self._title, keyword_rows(self))

    @property
    def _title(self) -> str:
        return f"{counted(len(self.profiles), 'domain')} of {counted(len(self.table), 'clip')}"

    def save(self, folder: StrPath, *, overwrite: bool = False) -> None:
        """Write the folder whole. Without `overwrite`, nothing in it that cannot be made again is lost."""
        folder = Path(folder)
        arrays: dict[str, Any] = {
            name: value for name, value in self.model.items() if isinstance(value, np.ndarray)
        }
        manifest = {
            "settings": self.settings,
            "domains": [asdict(profile) for profile in self.profiles],
            "stability": self.stability,
            "names": self.names,
            "edits": self.edits,
            "model": {name: value for name, value in self.model.items() if name not in arrays},
        }
        with locked_folder(folder):
            if not overwrite:
                refuse_to_lose(folder, self.table, self.edits)
            with changing(folder) as draft:
                write_manifest(draft / DOMAINS_MANIFEST, DOMAINS_FORMAT, manifest)
                np.savez(draft / MODEL_FILE, **arrays)
                write_table(self.table, draft / DOMAINS_TABLE)

    @classmethod
    def load(cls, folder: StrPath) -> Self:
        folder = Path(folder)
        manifest = domains_manifest(folder)
        table = read_table(folder / DOMAINS_TABLE, "domains", ["clip_id", "domain"])
        try:
            with np.load(folder / MODEL_FILE) as arrays:
                model = manifest["model"] | dict(arrays)
        except (OSError, ValueError, EOFError, BadZipFile) as error:
            raise InputError(f"Cannot read {folder / MODEL_FILE}: {error}. Run `cluster` again.") from error
        return cls(
            table,
            [Profile(**profile) for profile in manifest["domains"]],
            manifest["names"],
            model,
            manifest["settings"],
            manifest["stability"],
            edits_in(manifest),
        )

    def rename(self, domain: str, name: str) -> Self:
        """A copy in which `domain` is called `name`. Pilots follow the new name."""
        renamed = self._relabelled([domain], name)
        profiles = [replace(p, domain=name.strip()) if p.domain == domain else p for p in self.profiles]
        return replace(renamed, profiles=profiles)

    def merge(self, domains: Sequence[str], name: str | None = None) -> Self:
        """A copy in which `domains` are one, called `name` or as the first of them. It needs new pilots."""
        if len(set(domains)) < 2:
            raise InputError("Name at least two different domains to merge.")
        merged = self._relabelled(domains, domains[0] if name is None else name)
        return replace(merged, profiles=profiles_of(merged.table))

    def _relabelled(self, domains: Sequence[str], name: str) -> Self:
        present = [profile.domain for profile in self.profiles]
        if unknown := [domain for domain in domains if domain not in present]:
            raise InputError(
                f"There is no domain {some_of(unknown)}. The domains are {some_of(present, 30)}."
            )
        name = name.strip()
        if not name or (name in self.names and name not in domains):
            raise InputError(f"The name {name!r} is empty or taken. Choose another, or merge the domains.")
        table = self.table.assign(domain=self.table["domain"].mask(self.table["domain"].isin(domains), name))
        names = [name if old in domains else old for old in self.names]
        edit = f"{'merged' if len(domains) > 1 else 'renamed'} {some_of(domains, len(domains))} as {name!r}"
        return replace(self, table=table, names=names, edits=(*self.edits, edit))


def as_domains(domains: Domains | StrPath) -> Domains:
    return domains if isinstance(domains, Domains) else Domains.load(domains)


def profiles_of(table: pd.DataFrame) -> list[Profile]:
    groups, names = pd.factorize(table["domain"], sort=True)
    return largest_first(profile_groups(table, groups, names.tolist()))


def profile_groups(clips: pd.DataFrame, groups: NDArray[np.integer], names: Sequence[str]) -> list[Profile]:
    from .keywords.choice import describe_groups

    sizes = np.bincount(groups[groups >= 0], minlength=len(names))
    drives = drive_ids(clips).groupby(groups).nunique().to_dict() if "drive_id" in clips else {}
    keywords, typical = describe_groups(clips, groups, len(names))
    return [
        Profile(
            name,
            int(sizes[group]),
            drives.get(group),
            keywords[group],
            [clips["caption"].iloc[row][:_LONGEST_EXAMPLE] for row in typical[group]],
            [clips["clip_id"].iloc[row] for row in typical[group]],
        )
        for group, name in enumerate(names)
    ]


def largest_first(profiles: Sequence[Profile]) -> list[Profile]:
    return sorted((p for p in profiles if p.size), key=lambda profile: (-profile.size, profile.domain))
