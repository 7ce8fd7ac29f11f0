import json
from pathlib import Path

import numpy as np
import pytest

from drivemosaic import InputError
from drivemosaic.workflow.run.config import read_config


@pytest.mark.parametrize(
    ("section", "name", "right", "wrong"),
    [
        ("pilot", "sizes", [[10, 20], (10, 20)], [10.5, [], [10, "20"], [10.0, 20.0], [True, False]]),
        ("split", "base", [100, 0.2], ["100", True, None]),
        ("cluster", "k", [6, "auto"], [6.5, [6], Path("k")]),
        ("drives", "metadata", [None, Path("cities.csv")], [3, {}, ["cities.csv"]]),
    ],
)
def test_a_setting_must_have_its_arguments_type(section, name, right, wrong):
    for value in right:
        assert read_config({section: {name: value}})[section][name] == value
    for value in wrong:
        with pytest.raises(InputError, match="wrong type"):
            read_config({section: {name: value}})


def test_numpy_values_and_single_numbers_are_taken():
    given = {"pilot": {"sizes": np.array([10, 20]), "seeds": np.int64(3)}, "select": {"seed": np.int64(1)}}
    config = read_config(given | {"cluster": {"k": np.int32(4)}})
    assert (
        json.dumps([config["pilot"], config["select"]]) == '[{"sizes": [10, 20], "seeds": [3]}, {"seed": 1}]'
    )
