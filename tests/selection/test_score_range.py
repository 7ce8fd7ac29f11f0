"""Forecasts stay within the range of EPDMS, and other measures are left alone."""

import pandas as pd
import pytest
from made_up import domains

import drivemosaic as dm

TABLE = domains(a=900, b=900)[0]
pytestmark = pytest.mark.parametrize("method", ["default", "paper"])


def pilots(base, step):
    """Both domains move the score in a nearly straight line."""
    rows = [("base", 0, 0), ("a", 20, 1), ("a", 50, 2.4), ("b", 20, 0.8), ("b", 50, 1.95)]
    table = pd.DataFrame(rows, columns=["domain", "clips", "score"])
    return table.assign(score=base + step * table["score"])


@pytest.mark.parametrize("top", [1, 100])
@pytest.mark.parametrize(("base", "step"), [(0.96, 0.01), (0.04, -0.01)])
def test_no_forecast_leaves_the_range(method, top, base, step):
    table = pilots(top * base, top * step).assign(lane_keeping=pilots(0.98, 0.005)["score"])
    selection = dm.select(TABLE, 1200, pilots=table, method=method)
    printed = selection.to_dict()
    gains = [printed["gain"], *(budget["gain"] for budget in printed["by_budget"])]
    gains += [point for own in printed["domains"].values() for point in (own["gain"], *own["curve"])]
    asked = dm.forecast(table, {"a": 9000}, method=method)
    ends = [
        base + gain[end] / top for gain in [*gains, vars(asked["score"])] for end in ("mean", "low", "high")
    ]
    assert -1e-12 <= min(ends) <= max(ends) <= 1 + 1e-12
    assert (max(ends) if step > 0 else min(ends)) == pytest.approx(round(base))
    assert printed["sub_scores"]["lane_keeping"]["high"] == pytest.approx(0.02) == asked["lane_keeping"].high
    assert selection.budget_for(1.01 * top).low is None

    unbounded = dm.select(TABLE, 1200, pilots=table.assign(score=table["score"] + 500), method=method)
    assert unbounded.allocation == selection.allocation
    for domain, curve in unbounded.to_dict().get("curves", {}).items():
        assert printed["curves"][domain] == pytest.approx(curve, rel=1e-4)


@pytest.mark.parametrize(
    ("base", "step", "options"),
    [
        (0.96, 0.01, {"lower_is_better": True}),
        (0.04, -0.01, {"lower_is_better": True}),
        (0.96, 0.01, {"score_column": "reward"}),
        (0.99, 0.01, {}),
        (99, 1, {}),
        (-0.04, 0.01, {}),
    ],
)
def test_losses_and_other_scales_are_not_clipped(method, base, step, options):
    table = pilots(base, step).rename(columns={"score": options.get("score_column", "score")})
    gain = dm.forecast(table, {"a": 900}, method=method, **options)["score"]
    assert max(-gain.low, gain.high) > 6 * abs(step)


@pytest.mark.parametrize(("base", "sign"), [(0.03, -1), (0.97, 1)])
def test_clipping_never_flips_the_sign_of_a_forecast(method, base, sign):
    rows = [("base", 0, 0), ("a", 20, 0.02), ("a", 50, 0.01), ("b", 20, 0.004), ("b", 50, 0.025)]
    table = pd.DataFrame(rows, columns=["domain", "clips", "score"])
    table["score"] = base + sign * table["score"]
    for size in (50, 900, 9000, 90_000):
        for clips in ({"a": size}, {"b": size}, {"a": size, "b": size}):
            bounded, free = (
                dm.forecast(table.assign(score=table["score"] + shift), clips, method=method)["score"].mean
                for shift in (0, 500)
            )
            assert bounded * free > 0 and 0 <= base + bounded <= 1
