"""A pilot's name, which is also its folder: short, and safe on every file system and in every shell."""

import hashlib
import re
from collections.abc import Mapping

import pandas as pd

_AGAIN = "-b"
_MOST_AGAIN = 3


def run_name(
    added: Mapping[str, int], seed: int, clips: pd.DataFrame, lists: Mapping[str, pd.DataFrame]
) -> str:
    """A new name among `lists`, or the one under which they hold these very clips.

    So a list that the table has lost is taken up again, with its result.
    """
    if len(added) != 1:
        return _free_or_own(f"{'mixed' if added else 'base'}-seed{seed}", clips, lists)
    ((domain, size),) = added.items()
    slug = re.sub(r"[^a-z0-9]+", "-", domain.lower())[:40].strip("-") or "domain"
    plain = f"{slug}-{size}-seed{seed}"
    run = _free_or_own(plain, clips, lists)
    if run in lists or (domain.isascii() and len(run) <= len(plain + _AGAIN * _MOST_AGAIN)):
        return run
    # The slug has lost what tells this domain from the others.
    digest = hashlib.sha256(domain.encode(errors="surrogatepass")).hexdigest()[:8]
    return _free_or_own(f"{slug}-{digest}-{size}-seed{seed}", clips, lists)


def _free_or_own(run: str, clips: pd.DataFrame, lists: Mapping[str, pd.DataFrame]) -> str:
    while run in lists and lists[run]["clip_id"].tolist() != clips["clip_id"].tolist():
        run += _AGAIN
    return run
