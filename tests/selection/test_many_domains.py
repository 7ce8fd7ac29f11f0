"""The limit on domains, and the names of their pilots."""

import numpy as np
import pandas as pd
import pytest
from made_up import domains, exact_pilots

import drivemosaic as dm


def test_too_many_domains_are_refused_before_any_fit_or_ranking(monkeypatch, tmp_path):
    for costly in ("selector.Outlook", "forecasting.Outlook", "selector.ranked", "pilot_design.ranked"):
        monkeypatch.setattr(f"drivemosaic.selection.{costly}", lambda *_: pytest.fail("The work began."))
    names = [f"d{number}" for number in range(5000)]
    clips = pd.DataFrame({"clip_id": range(10_000), "domain": np.repeat(names, 2)})
    pilots = exact_pilots(dict.fromkeys(names, (1, 5)), sizes=(1, 2))
    for call in (
        lambda: dm.select(clips, 10, pilots=pilots),
        lambda: dm.select(clips, 10, pilots=pilots, method="paper"),
        lambda: dm.forecast(pilots, {"d0": 2}),
        lambda: dm.pilot(clips, tmp_path / "pilots"),
    ):
        with pytest.raises(dm.InputError, match=r"5,000 domains.*limit with pilots is 2,000"):
            call()
    assert not list(tmp_path.glob("pilots/*"))
