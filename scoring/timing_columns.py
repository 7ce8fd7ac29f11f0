"""The columns in which a plans table states how long its plans last."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..drives.cells import as_numbers, as_text
from ..drives.columns import fold
from .plan_timing import QUANTITIES, Quantity, Statement

SAMPLING = "trajectory_sampling"
_SPELLINGS: dict[Quantity, tuple[str, ...]] = {
    "time_horizon": ("time_horizon", "horizon"),
    "interval_length": ("interval_length", "interval", "step_time", "dt"),
    "num_poses": ("num_poses",),
}
_QUANTITY_OF: dict[str, Quantity] = {
    fold(prefix + name + unit): quantity
    for quantity, names in _SPELLINGS.items()
    for name in names
    for prefix in ("", SAMPLING, f"{SAMPLING}.")
    for unit in ("", "_s", "_sec", "_seconds")
}


def stated_by_columns(labels: pa.Table, where: str) -> list[Statement]:
    columns: list[tuple[str, Any]] = []
    for name, column in zip(labels.column_names, labels.columns, strict=True):
        columns += _fields(column, where) if fold(name) == fold(SAMPLING) else [(name, column)]
    return [
        Statement(name, _QUANTITY_OF[fold(name)], np.asarray(as_numbers(column, name, where), float))
        for name, column in columns
        if fold(name) in _QUANTITY_OF
    ]


def _fields(sampling: Any, where: str) -> list[tuple[str, Any]]:
    """Of a struct, or of the text that a CSV holds for a dict or a `TrajectorySampling`."""
    if pa.types.is_struct(sampling.type):
        return list(zip(sampling.type.names, sampling.flatten(), strict=True))
    text = as_text(sampling, SAMPLING, where)
    pattern = r"""['"]?\s*[=:]\s*(?:np\.\w+\()?(?P<value>[^,})]*)"""
    return [(name, pc.struct_field(pc.extract_regex(text, name + pattern), "value")) for name in QUANTITIES]
