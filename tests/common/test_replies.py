import re

import pytest

from drivemosaic.common.replies import WRAPPER_HINT, strip_wrappers


@pytest.mark.parametrize(
    "reply",
    [
        "<think>Is it snow?\nNo.</think>\n\nA wet road.",
        "Is it snow? No.</think> A wet road.",
        "<THINKING>Snow?</THINKING>A wet road.<reasoning>Or snow",
        "<seed:think>Snow?</seed:think>A wet road.",
        "◁think▷Snow?◁/think▷A wet road.",
        "[THINK]Snow?[/THINK]A wet road.",
        "<|channel|>analysis<|message|>Snow?<|end|><|channel|>final<|message|>A wet road.<|return|>",
        "<think>Snow?</think><answer>A wet road.</answer>",
        "<|START_THINKING|>Snow?<|END_THINKING|><|START_RESPONSE|>A wet road.<|END_RESPONSE|>",
        "<|think|>Snow?<|/think|>A wet road.<end_of_turn>",
        "<unused94>thought\nSnow?<unused95>A wet road.</s>",
        "&lt;think&gt;Snow?&lt;/think&gt;A wet road.",
        "analysisSnow? No.assistantfinalA wet road.",
        "Snow? No.\n[BEGIN FINAL RESPONSE]\nA wet road.\n[END FINAL RESPONSE]",
        "Thinking...\nSnow?\n...done thinking.\n\nA wet road.",
        "**Reasoning:** Snow? No.\n\n**Final answer:** A wet road.",
        '<details type="reasoning"><summary>Thought</summary>Snow?</details>A wet road.',
        "```thinking\nSnow?\n```\nA wet road.",
        "```\nA wet road.\n```",
        "```A wet road.```",
        '```json {"caption": "A wet road."} ```',
        '{"reasoning": "Snow?", "Description": "A wet road."}',
        '["A wet road."]',
        'Here is the JSON:\n```json\n{"caption": "A wet road."}\n```',
        '```json\n{"caption": "A wet road.',
        "*Thinking...*\n\n> Snow?\n>\n> No.\n\nA wet road.",
        "## Thinking\nSnow?\n\n## Final Response\nA wet road.",
        "<SUMMARY>I will look.</SUMMARY><REASONING>Snow?</REASONING><CONCLUSION>A wet road.</CONCLUSION>",
        "assistant\nA wet road.<unk>",
    ],
)
def test_only_the_answer_is_left(reply):
    assert strip_wrappers(reply) == "A wet road."
    assert re.search(WRAPPER_HINT, reply)


def test_json_fields_keep_their_names():
    reply = '{"road": "highway", "cyclists": [], "rain": false, "cars": {"parked": 2}}'
    assert strip_wrappers(reply) == "road: highway\ncyclists: none\nrain: false\ncars: parked: 2"


@pytest.mark.parametrize(
    "text", ["I think the gap is <5 m.", "{left} A car.", "[left] A car.", "The assistant: a man"]
)
def test_other_text_stays(text):
    assert strip_wrappers(text) == text
