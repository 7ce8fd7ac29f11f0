import base64
import io
import re

import numpy as np
import pandas as pd
import pytest
from openscene_roots import Thing, log_frames, straight_plan, token_of, write_log
from PIL import Image, ImageColor

from drivemosaic.common.errors import InputError
from drivemosaic.scoring.explain.drawing import COLOURS
from drivemosaic.scoring.explain.explanation import explain_scene
from drivemosaic.scoring.score_table import score
from drivemosaic.tables.epdms import SUB_SCORES
from drivemosaic.tables.io import write_table
from drivemosaic.training.evaluate import explain

NC, DAC, DDC, TLC, EP, TTC, LK, HC, EC = SUB_SCORES


@pytest.mark.parametrize(
    ("log", "rule", "seconds", "against", "words"),
    [
        # The front bumper is at 4.05 m + 10 m/s; the car's rear is at 23 m, and the junction at 30 m.
        ({"things": [Thing(50, 4), Thing(25)]}, NC, 1.9, "thing-1", "vehicle thing-1, which is standing"),
        ({"things": [Thing(25)]}, TTC, 1.0, "thing-0", "0.9 s later"),
        ({"red": [2000]}, TLC, 2.6, "2000", "light is red"),
        ({"y": -5.5}, DAC, 0.0, None, "outside the drivable area"),
        ({"y": 4}, DDC, None, None, "11.0 m"),
        ({"y": 1}, LK, 1.9, None, "centreline"),
        ({"speed": 20}, HC, None, None, "longitudinal acceleration"),
    ],
)
def test_a_finding_says_which_rule_when_and_against_what(scene, log, rule, seconds, against, words):
    finding = next(
        each for each in explain_scene(scene(**log), straight_plan()).findings if each.rule == rule
    )
    assert seconds in (None, finding.seconds)
    assert finding.against == against
    assert words in finding.what


def test_explain_agrees_with_score_on_extended_comfort(root):
    write_log(root, log_frames())
    poses = [straight_plan().tolist(), straight_plan(acceleration=-1.5).tolist()]
    plans = pd.DataFrame({"token": [token_of(3), token_of(4)], "poses": poses})
    explanation = explain(root, token_of(4), plans)
    assert explanation.scores == score(root, plans).loc[1, [*SUB_SCORES, "score"]].to_dict()
    assert {finding.rule for finding in explanation.findings} == {EP, EC}


def test_a_table_of_one_row_names_the_scene_and_the_plan(root):
    write_log(root, log_frames())
    poses = [straight_plan(shift=shift) for shift in (0, -8)]
    plans = pd.DataFrame({"token": token_of(3), "plan": [0, 1], "poses": poses})
    scores = score(root, plans)
    assert [explain(root, scores[row : row + 1], plans).scores["score"] for row in (0, 1)] == [1, 0]
    for wrong in (scores, scores[:0], scores["score"], [token_of(3)]):
        with pytest.raises(InputError, match="one row of the scores"):
            explain(root, wrong, plans)


@pytest.fixture
def command(root, tmp_path):
    write_log(root, log_frames(things=[Thing(28, -4)]))
    poses = [straight_plan(shift=shift).tolist() for shift in (0, -4)]
    write_table(pd.DataFrame({"token": token_of(3), "plan": [0, 1], "poses": poses}), tmp_path / "plans.csv")
    return "explain", root, "--token", token_of(3), "--plans", tmp_path / "plans.csv"


def test_the_picture_marks_what_was_hit_to_the_right_of_and_above_the_start(run, command, tmp_path):
    printed = run(*command, "--plan", 1, "-o", tmp_path / "why.png")
    assert "scores 0.0000" in printed.stdout
    assert "hits vehicle thing-0" in printed.stdout
    pixels = np.asarray(Image.open(tmp_path / "why.png"))[60:]
    hit, human = (
        np.argwhere((pixels == ImageColor.getrgb(COLOURS[name])).all(-1)) for name in ("at issue", "human")
    )
    assert len(hit) > 300
    assert hit[:, 1].min() > human[:, 1].max()
    assert hit[:, 0].mean() < human[:, 0].mean()


def test_a_clean_plan_has_no_findings(run, command):
    found = run(*command, "--plan", 0, "--json").json
    assert (found["scores"]["score"], found["findings"]) == (1, [])


def test_the_plan_must_be_named_when_there_are_several(run, command):
    assert "plans '0', '1'" in run(*command, code=2).stderr


def test_without_plans_the_human_is_explained_and_forgiven(run, root):
    write_log(root, log_frames(red=[2000]))
    assert "the human driver fails it too" in run("explain", root, "--token", token_of(3)).stdout
    assert "Unknown token" in run("explain", root, "--token", "absent", code=2).stderr


def test_a_notebook_shows_the_findings_and_the_scene(scene):
    shown = explain_scene(scene(things=[Thing(25)]), straight_plan())._repr_html_()
    assert "hits vehicle thing-0" in shown
    assert Image.open(io.BytesIO(base64.b64decode(re.search('base64,([^"]+)', shown)[1]))).size == (900, 900)
