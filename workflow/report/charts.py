"""The numbers behind the report's charts, which charts.js draws."""

from collections.abc import Mapping, Sequence
from typing import Any

from plotly.colors import qualitative

from ...selection.evaluation.comparison import Comparison, findings, format_tables, label

_COLOURS = [*qualitative.D3, *qualitative.Dark24]
_INK = "#1c2330"


def choose_colour(number: int) -> str:
    return _COLOURS[number % len(_COLOURS)]


def selection_charts(selection: Mapping[str, Any], colours: Mapping[str, str]) -> dict[str, Any]:
    """From `Selection.to_dict`, with a colour for each of its domains."""
    domains, steps, allocation = selection["domains"], selection["by_budget"], selection["allocation"]
    budgets = [0, *(step["budget"] for step in steps)]
    shares = [
        {
            "name": name,
            "colour": colours[name],
            "x": budgets,
            "y": [0, *(s["allocation"][name] for s in steps)],
        }
        for name in domains
    ]
    total = _band(
        [{"clips": 0, "mean": 0, "low": 0, "high": 0}, *({"clips": s["budget"], **s["gain"]} for s in steps)]
    )
    lines = {
        name: _band(own["curve"])
        | {"colour": colours[name], "dots": [[p["clips"], p["gain"]] for p in own["pilots"]]}
        for name, own in domains.items()
    }
    # One scale for all, so that the curves compare at a glance.
    heights = [
        y for line in lines.values() for y in (*line["low"], *line["high"], *(y for _, y in line["dots"]))
    ]
    margin = 0.06 * (max(heights) - min(heights))
    widest = max(line["x"][-1] for line in lines.values())
    ranges = [[0, 1.04 * widest], [min(heights) - margin, max(heights) + margin]]
    budget = sum(allocation.values())
    return {
        "allocation": {"lines": shares, "axes": ["Budget", "Clips"], "stacked": True, "picked": budget},
        "gain": {"lines": [total | {"colour": _INK}], "axes": ["Budget", "Forecast gain"], "picked": budget},
        "curves": {
            name: {
                "lines": [line],
                "axes": ["Clips added", "Gain"],
                "ranges": ranges,
                "picked": allocation[name],
            }
            for name, line in lines.items()
        },
    }


def comparison_section(comparison: Comparison) -> dict[str, Any]:
    lines = [
        {
            "name": label(rows.iloc[0]),
            "colour": _INK if rows["method"].iloc[0] == "random" else choose_colour(number),
            "x": [0, *rows["budget"].tolist()],
            "y": [comparison.base, *rows["score"].tolist()],
            "marked": True,
        }
        for number, (_, rows) in enumerate(comparison.table.groupby(["method", "domains"], sort=False))
    ]
    return {
        "chart": {"lines": lines, "axes": ["Budget", "Score"], "level": comparison.whole_pool},
        "tables": [table.to_dict("split") for table in format_tables(comparison)],
        "findings": findings(comparison),
    }


def _band(points: Sequence[Mapping[str, float]]) -> dict[str, Any]:
    names = {"x": "clips", "y": "mean", "low": "low", "high": "high"}
    return {axis: [point[name] for point in points] for axis, name in names.items()}
