"""What the report shows of fitted domains: a card each, their cities and their stability."""

from typing import Any

import pandas as pd

from ...clustering.columns import find_any_column
from ...clustering.domains import Domains
from ...clustering.keywords.table import break_down

_MOST_CITIES = 12


def describe_domains(domains: Domains) -> dict[str, Any]:
    return {
        "cards": domains.profiles,
        "unplaced": int(domains.table["domain"].isna().sum()),
        "settings": domains.settings,
        "stability": domains.stability,
        "cities": _count_cities(domains),
    }


def _count_cities(domains: Domains) -> dict[str, Any] | None:
    if not find_any_column(domains.table, "city"):
        return None
    counts = pd.DataFrame(break_down(domains.table, "city")).fillna(0)
    counts = counts.loc[counts.sum(axis=1).sort_values(ascending=False).index]
    if len(counts) > _MOST_CITIES:
        others = counts.iloc[_MOST_CITIES - 1 :].sum().to_frame(f"{len(counts) - _MOST_CITIES + 1} others").T
        counts = pd.concat([counts.iloc[: _MOST_CITIES - 1], others])
    return {"names": counts.index.tolist(), "shares": (counts / counts.sum()).to_dict("list")}
