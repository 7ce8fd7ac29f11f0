"""`ask=`: a column for each question, from the caption's frames."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
from made_up import clock_video

import drivemosaic as dm
from drivemosaic.captioning import pipeline
from drivemosaic.captioning.answers import Answer, BadAnswerError
from drivemosaic.captioning.questions import parse_questions

LATE = {"late": "Is it late?"}
LIGHT = {"light": "How light is it? [dark|none|very light]"}


def answer_by_the_clock(request):
    if "late" in request.prompt:
        return json.dumps({"answer": "yes" if request.clip else "no"})
    if "How light" in request.prompt:
        return json.dumps({"answer": ["dark", "none", "very light"][request.clip]})


@pytest.fixture
def server(server):
    server.fault = answer_by_the_clock
    return server


def prompts(server):
    """The first word of each request since the last call."""
    words, server.requests = sorted(request.prompt.split()[0] for request in server.requests), []
    return words


def test_questions_get_the_captions_frames_decoded_once_and_a_schema(server, caption, tmp_path, monkeypatch):
    decoded, read_chunk = [], pipeline.read_chunk
    monkeypatch.setattr(pipeline, "read_chunk", lambda *args: decoded.extend(args[0]) or read_chunk(*args))
    caption("--ask", f"late={LATE['late']}", "--ask", f"light={LIGHT['light']}")
    table = pd.read_csv(tmp_path / "c.csv")
    assert table["late"].tolist() == [False, True, True] and len(decoded) == 3
    assert table["light"].tolist() == ["dark", "none", "very light"]
    assert set(table["asked_light"]) == {LIGHT["light"]}
    described, late, light = (request for request in server.requests if request.clip == 1)
    assert np.array_equal(described.pixels, late.pixels) and "response_format" not in described.body
    schema = light.body["response_format"]["json_schema"]["schema"]
    assert schema["properties"]["answer"]["enum"] == ["dark", "none", "very light"]


@pytest.mark.parametrize("name", ["c.parquet", "c.csv", "c.jsonl"])
def test_a_later_question_asks_only_what_is_missing(server, fleet, tmp_path, name, caplog):
    def caption(**options):
        return dm.caption(fleet, tmp_path / name, url=server.url, **options)

    first, _ = caption(), prompts(server)
    cost = caption(ask=LATE | LIGHT, dry_run=True)["input_tokens"]
    assert cost.tolist() == pytest.approx([2 * (40 + 35)] * 3, abs=10), "frames and text, for each question"
    second = caption(ask=LATE)
    assert prompts(server) == ["Is"] * 3 and second[list(first)].equals(first)
    clock_video(fleet / "week2/b.mp4", 5)
    third = caption(ask=LIGHT)
    assert prompts(server) == ["How"] * 4 + ["This"] and "no answer to 'late'" in caplog.text
    assert third["late"].tolist() == [False, True, True, pd.NA]
    last = caption(ask=LATE | LIGHT)
    assert prompts(server) == ["Is"] and last["late"].dtype == "boolean"
    assert last["light"].tolist() == ["dark", "none", "very light", "dark"]
    assert caption().equals(last) and not server.requests
    clock_video(fleet / "week2/b.mp4", 6)
    assert caption()["light"].isna().tolist() == [False] * 3 + [True], "other footage has no answers"


def test_the_journal_of_a_later_question_keeps_the_captions(server, fleet, tmp_path):
    output, killed = tmp_path / "c.csv", tmp_path / "killed"
    dm.write_table(dm.caption(fleet, url=server.url, ask=LIGHT).assign(note="mine"), output)

    def copy_as_a_kill_would_leave_it(done, total):
        if done and not killed.exists():
            killed.mkdir()
            for path in (output, tmp_path / "c.csv.journal"):
                shutil.copy(path, killed)

    whole = dm.caption(fleet, output, url=server.url, ask=LATE, on_progress=copy_as_a_kill_would_leave_it)
    prompts(server)
    resumed = dm.caption(fleet, killed / "c.csv", url=server.url, ask=LATE)
    assert prompts(server) in ([], ["Is"], ["Is"] * 2)
    pd.testing.assert_frame_equal(resumed, whole, check_like=True)


def test_a_question_without_an_answer_costs_no_caption(server, caption, tmp_path):
    server.fault = lambda request: (
        "Hard to say." if request.clip == 1 and "late" in request.prompt else answer_by_the_clock(request)
    )
    printed = caption("--ask", "late=Is it late?", code=1).stderr
    assert "No answer for week1/a.mp4@0010s: asked late, the model chose none of yes, no" in printed
    table = pd.read_csv(tmp_path / "c.csv")
    assert table["caption"].notna().all() and table["late"].isna().tolist() == [False, True, False]
    server.requests, server.fault = [], answer_by_the_clock
    caption("--ask", "late=Is it late?")
    assert prompts(server) == ["Is"]


@pytest.mark.parametrize("status", [400, 500])
def test_a_server_without_structured_output_is_asked_in_words(server, fleet, status):
    server.fault = lambda request: (
        (status, "no grammars") if "response_format" in request.body else "Yes, it is."
    )
    captions = dm.caption(fleet, url=server.url, ask=LATE, batch_size=1, retries=0)
    assert captions["late"].tolist() == [True] * 3
    assert sum("response_format" in request.body for request in server.requests) == 1


def test_a_column_never_holds_two_things(server, caption, fleet, tmp_path):
    caption("--ask", "late=Is it late?")
    before = pd.read_csv(tmp_path / "c.csv").assign(note="mine")
    before.to_csv(tmp_path / "c.csv", index=False)
    assert "answers 'Is it late?'" in caption("--ask", "late=Is it very late?", code=2).stderr
    for name in ("note", "Late", "caption", "model", "source", "split"):
        assert "has another use" in caption("--ask", f"{name}=Is it?", code=2).stderr
    assert pd.read_csv(tmp_path / "c.csv").equals(before)
    again = dm.caption(before, url=server.url, ask={"late": "How light is it? [dark|none|very light]"})
    assert again["late"].tolist() == ["dark", "none", "very light"], "a table of clips is asked afresh"


def test_an_outside_captioner_is_asked_through_caption(fleet):
    class Mine(dm.Captioner):
        def caption(self, frames, prompt):
            return "No." if prompt.endswith("one of: yes, no.") else "A road."

    class Describes(dm.Captioner):
        async def describe(self, request, is_retry):
            return Answer("A road.")

    assert dm.caption(fleet, backend=Mine(), ask="late=Is it late?")["late"].tolist() == [False] * 3
    assert dm.caption(fleet, backend=Describes())["caption"].tolist() == ["A road."] * 3
    with pytest.raises(dm.InputError, match="needs a method `caption` or `answer`"):
        dm.caption(fleet, backend=Describes(), ask=LATE)
    with pytest.raises(dm.InputError, match="`ask=` is for a model"):
        dm.caption(fleet, backend="logs", ask=LATE)


@pytest.mark.parametrize(
    ("written", "choices"),
    [
        ("Is x=1 (roughly)?", ("yes", "no")),
        ("Is there work? (cones, barriers)", ("yes", "no")),
        ("Which way? [left, right, straight on]", ("left", "right", "straight on")),
        ("Which way (left|right)?", ("left", "right")),
        ("Which way? left | right", ("left", "right")),
        ("Which way? [left/right]", ("left", "right")),
    ],
)
def test_choices_follow_the_question(written, choices):
    (question,) = parse_questions(f"way={written}")
    assert question.choices == choices and parse_questions({"way": question.written}) == (question,)


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ("Is it wet?", "a column's name"),
        ("wet=", "a column's name"),
        ({"wet": 3}, "a column's name"),
        (7, "a column's name"),
        ("sky=What is the weather?", "List its choices"),
        ("sky=Which? [blue]", "two or more"),
        ("sky=Which? [blue|Blue]", "two or more"),
        (["a=Is it?", "A=Or is it?"], "two questions named"),
    ],
)
def test_mistakes_are_named(fleet, given, cause):
    with pytest.raises(dm.InputError, match=cause):
        dm.caption(fleet, ask=given)


def test_a_reply_counts_only_where_it_plainly_makes_a_choice():
    def read(question, reply):
        try:
            return question.read(Answer(reply))
        except BadAnswerError:
            return None

    wet, way = parse_questions(["wet=Is it wet?", "way=Which way? [left|left turn|1|1.5|-1]"])
    for value, replies in {
        True: [
            "yes",
            "**Yes**, it is.",
            '{"wet": true}',
            "<think>No?</think>Answer: yes",
            '{"answer": "yes" ',
        ],
        False: ["No.", '```json\n{"answer": "no"}\n```', "The answer is no.", "No - it is dry."],
        None: [
            "No puddles, but yes.",
            "Not sure",
            "yes/no",
            "Yes or no?",
            "No-one can tell",
            "I can't help.",
        ],
    }.items():
        assert [read(wet, reply) for reply in replies] == [value] * len(replies)
    assert [read(way, reply) for reply in ("Left turn.", "left", "1.5", "1", "-1", "1.2", "10")] == [
        *("left turn", "left", "1.5", "1", "-1"),
        *(None, None),
    ]
