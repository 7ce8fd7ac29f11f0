"""The report's words: what was picked, what the pilots showed and forecast, and what was measured."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from ...common.errors import pluralise, some_of
from ...drives.held_out import split_of_drives
from ...selection.evaluation.comparison import Comparison, label
from ...selection.result import TargetMatch
from ...selection.scaling.fit import Forecast, format_gain
from ..folders import Outcome
from .picks import GivenSelection, describe_order

Summary = Mapping[str, Any]

_OUTSIDE_POOL = {
    "base": "in the base set, which is trained on anyway",
    "validation": "in the validation set, which judges the pilots",
    "test": "in the test set, which judges the result",
}


def describe_picks(given: GivenSelection, allocation: Mapping[str, int]) -> list[str]:
    summary, picked = given.summary or {}, sum(allocation.values())
    used, most = sum(map(bool, allocation.values())), max(allocation, key=allocation.__getitem__)
    pool = f" of the pool's {sum(summary['available'].values()):,}" if summary else ""
    shares = f"The most, {allocation[most]:,}, are from {most}."
    is_even = max(allocation.values()) - min(allocation.values()) <= 1
    lines = [f"{pluralise(picked, 'clip')}{pool}, from {pluralise(used, 'domain')}."]
    if len(allocation) > 1:
        lines[0] += " They share the budget evenly." if is_even else f" {shares}"
    if summary.get("follows_curves"):
        lines[0] += " Each clip came from the domain where the pilots said that it would gain most."
    if used_up := [name for name, clips in summary.get("available", {}).items() if allocation[name] == clips]:
        lines[0] += f" Every pool clip of {some_of(used_up)} was taken."
    if order := describe_order(given):
        reason = f", because {summary['ranking_reason']}" if summary.get("ranking_reason") else ""
        skips = " Near-duplicates of earlier picks wait." * ("near-duplicates" in summary.get("ranking", ""))
        lines.append(f"Within a domain, {order}{reason}.{skips}".replace("`", ""))
    elif given.table is not None and "relevance" in given.table:
        lines.append("They are matches of a search, with the relevance that find gave them.")
    elif given.table is not None and "score" not in given.table:
        lines.append(
            "The clips have no planner scores. In that case select takes a varied set of clips, "
            "or with --for the clips most like the examples."
        )
    if target := summary.get("target_match"):
        lines.append(" ".join(TargetMatch(**target).findings(picked)))
    if tags := summary.get("tags"):
        lines.append(f"Picks by tag: {', '.join(f'{tag} {count:,}' for tag, count in tags.items())}.")
    if given.table is None:
        lines.append("To see the clips themselves, give their table as --selection too.")
    elif left_out := len(given.table) - picked:
        lines.append(f"The selection has {pluralise(left_out, 'more clip')} that these domains lack.")
    return lines


def describe_pool(clips: pd.DataFrame, summary: Summary | None) -> str | None:
    """Where the clips outside the pool went. None if there are none."""
    splits = split_of_drives(clips)
    counts = {place: int((splits == split).sum()) for split, place in _OUTSIDE_POOL.items()}
    counts["without a usable caption, and so in no domain"] = int(
        (clips["domain"].isna() & ~splits.isin(_OUTSIDE_POOL)).sum()
    )
    pool = sum(summary["available"].values()) if summary else None
    rest = 0 if pool is None else len(clips) - pool - sum(counts.values())
    if rest < 0:
        return "The selection was made from other clips or splits than these domains hold."
    counts["that select's options kept out, that are copies of others, or that were added since"] = rest
    if not (outside := sum(counts.values())):
        return None
    places = "; ".join(f"{count:,} {place}" for place, count in counts.items() if count)
    at_least = "at least " if pool is None else ""
    return f"Of all {len(clips):,} clips, {at_least}{outside:,} could not be picked: {places}."


def describe_pilots(summary: Summary | None) -> list[str]:
    """What the pilots measured."""
    if not summary:
        return [
            "This report was given no pilot results. If you ran pilots, save what “select --json” prints, "
            "and give that file as a second --selection."
        ]
    if not summary["gain"]:
        return ["This selection used no pilots, so there is no forecast of what it will gain."]
    lines = [f"The base model scored {summary['base_score']:.4g}."]
    gains = [
        (pilot["gain"], pilot["clips"], name)
        for name, own in summary["domains"].items()
        for pilot in own["pilots"]
    ]
    if gains:
        (least, *_), (most, clips, name) = min(gains), max(gains)
        scale = max(-least, most)
        lines[0] += (
            f" Pilots of single domains gained from {format_gain(least, scale)} to {format_gain(most, scale)}"
            f" over it, the best with {pluralise(clips, 'clip')} of {name}."
        )
    lines[0] += f" One training's score varies by about {summary['noise']:.2g}."
    if not summary["domains_differ"]:
        lines[0] += " The pilots cannot tell the domains apart."
    return lines


def describe_forecast(summary: Summary | None) -> list[str]:
    if not (summary and summary["gain"]):
        return []
    lines = [f"The picks should gain {Forecast(**summary['gain'])} over the base model."]
    if (lead := summary.get("gain_over_random")) and (lead["low"] or lead["high"]):
        lines.append(f"Over as many random clips, they should gain {Forecast(**lead)}.")
    return [*lines, "Brackets hold 90% intervals."]


def describe_outcome(outcome: Outcome | None) -> list[str]:
    if not outcome:
        return ["Nothing yet: this report has no test of a model trained on these picks."]
    intervals = {"no new clips": (outcome.low, outcome.high)}
    intervals |= {} if outcome.random is None else {"random clips": (outcome.random_low, outcome.random_high)}
    verdicts = [
        f"The score is {'higher' if (low or 0) > 0 else 'lower'} than with {other}, by more than the noise."
        if _is_clear(low, high)
        else f"The difference from {other} {'may be' if low is None else 'is within the'} noise."
        for other, (low, high) in intervals.items()
    ]
    meaning = (
        "Before is the base model after the same extra training with no new clips. After is with the picks."
    )
    if outcome.metric.startswith("Test"):
        meaning += " The pilots were scored on other clips, so their scores differ from these."
    return [str(outcome), " ".join(verdicts), meaning]


def _is_clear(low: float | None, high: float | None) -> bool:
    """Whether there is an interval, and it leaves out 0."""
    return (low or 0) > 0 or (high or 0) < 0


def describe_residuals(summary: Summary) -> str | None:
    """Where the pilots lie about their curves, and why."""
    residuals = np.empty(0)
    for own in summary["domains"].values():
        curve, pilots = pd.DataFrame(own["curve"]), pd.DataFrame(own["pilots"], columns=["clips", "gain"])
        fitted = np.interp(pilots["clips"].to_numpy(float), curve["clips"], curve["mean"])
        residuals = np.append(residuals, pilots["gain"].to_numpy(float) - fitted)
    if not len(residuals):
        return None
    mean = format_gain(abs(residuals.mean()), float(np.abs(residuals).max())).lstrip("+")
    text = (
        f"Pilots above their curves: {(residuals > 0).sum()}. Below: {(residuals < 0).sum()}. "
        f"On average they lie {mean} {'above' if residuals.mean() > 0 else 'below'}. "
    )
    if "curves" in summary:
        return text + "Each curve is a least-squares fit, and misses the pilots that its shape cannot reach."
    text += (
        "There are two reasons. Every dot is a gain over the same base score, which has an error of its own: "
        "if that score came out low, all dots lie too high, and the reverse. The curves allow for that "
        "error, and the dots do not. The fit also shrinks each domain towards the others, since one pilot "
        "may be lucky. More seeds reduce both."
    )
    if summary.get("pilot_ranking") not in (None, summary["ranking"]):
        text += " These pilots also ranked their clips otherwise than the selection does."
    return text


def describe_comparison(comparison: Comparison) -> list[str]:
    """Each method against random, at the largest budget that both were trained with."""
    table = comparison.table
    rows = table[(table["method"] != "random") & table["over_random"].notna()].sort_values("budget")
    latest = rows.groupby(["method", "domains"]).tail(1).sort_index().to_dict("records")
    return [
        f"With {pluralise(row['budget'], 'clip')}, “{label(row)}” scored {row['score']:.4g}: "
        f"{abs(row['over_random']):.2g} {'worse' if row['over_random'] < 0 else 'better'} than random, "
        + ("by more than the noise." if _is_clear(row["low"], row["high"]) else "which may be noise.")
        for row in latest
    ]
