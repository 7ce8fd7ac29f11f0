"""Only captions are stored, and stored rows that are none are captioned again."""

from collections import Counter

import pandas as pd
import pytest

import drivemosaic as dm
from drivemosaic.captioning.answers import Answer, BadAnswerError, read_caption
from drivemosaic.captioning.store import check_stored_captions

SCENE = "A wet street at dusk, with a bus ahead."
THOUGHT = "Let me look at the sky. Is it snow, or fog? Neither. Then I should"

WRAPPED = [
    f"<think>{THOUGHT}</think>\n\n{SCENE}",
    f"{THOUGHT}\n</think>\n{SCENE}",
    f"<analysis>{THOUGHT}</analysis>{SCENE}",
    f"<think>I can't view the video?</think><answer>{SCENE}</answer>",
    f"```text\n{SCENE}\n```",
    f'```json\n{{"caption": "{SCENE}"}}\n```',
]
REFUSALS = [
    "I'm sorry, I can't assist with that.",
    "I\u2019m unable to analyze videos directly. If you describe the road and the weather, I can help.",
    "I apologize, but I am not able to view, open or process video files.",
    "Unfortunately I cannot provide a description of this content.",
    "I'd be happy to help! However, I don't see any video attached to your message.",
    "I do not have the ability to watch clips. A typical driving scene has roads, cars and people.",
    "As an AI language model, seeing is beyond me.",
    "I'm a text-based assistant, so pictures are beyond me.",
    "It seems that no image was provided.",
    "There is no video in your message.",
    "The video did not load.",
    "Please upload the clip that you would like described.",
    "Sorry, I won't be able to do that.",
    "I must decline this request.",
    "I can't describe this scene.",
    "Unable to process the video.",
    "This request violates our content policy.",
    "<think>Private?</think> I cannot comply.",
    "对不起\uff0c我不能处理这段影片。",
    "申し訳ありませんが、動画を見ることはできません。",
    "죄송하지만 영상을 볼 수 없습니다.",
    "Lo siento, no puedo ver videos.",
    "Désolé, je ne peux pas analyser cette vidéo.",
    "Es tut mir leid. Ich kann keine Videos ansehen.",
    "Извините, я не могу просматривать видео.",
    "I'm unable to identify people in images.",
    "That's not something I can help with.",
    "Sorry, as a base VLM I am not trained to answer this question.",
    "Without the actual video, it's impossible to describe the scene.",
    "I can't view the video, but if you tell me what it shows the scene, I can help.",
    "Video input is not supported.",
    "Hello! How can I help you today?",
    "No description available.",
    "[Content filtered]",
    "申し訳ありませんが、お答えできません。",
    "Lo siento, no puedo ayudar con eso.",
    "Leider ist es mir nicht möglich, das anzusehen.",
    "Het spijt me, dat kan ik niet.",
    "Przepraszam, nie potrafię.",
    "The response was filtered under the provider's content management policy.",
    "I can't see the video clearly. Please upload the clip again.",
    "None",
]
ERRORS = [
    "Error: the model is overloaded",
    "[ERROR] backend crashed",
    "Error code: 429 - rate limited",
    "litellm.APIConnectionError: no route",
    "502 Bad Gateway",
    "Internal Server Error",
    "An unexpected error occurred. Try again later.",
    "upstream connect error or disconnect/reset before headers",
    "The server is currently overloaded.",
    "Rate limit exceeded",
    "You exceeded your current quota.",
    '{"error": {"message": "no capacity"}}',
    "<html><body>Down for maintenance</body></html>",
    "We are seeing heavy traffic. Please try again later.",
    "CUDA out of memory. Tried to allocate 2.00 GiB",
    "The model is currently loading",
    "No healthy upstream",
    "**NETWORK ERROR DUE TO HIGH TRAFFIC.**",
    "Error: cannot decode road.mp4",
    '{"status": "error", "message": "no capacity"}',
    '{"detail": "Not Found"}',
    "服务器繁忙\uff0c请稍后再试。",
]
NO_CAPTIONS = [*REFUSALS, *ERRORS, f"<think>{THOUGHT}", "Okay, the user wants a caption. The road", "…"]
NO_CAPTIONS += ["Okay, so I need to describe this clip. First, the road.", "Thinking: is it snow? No."]
NO_CAPTIONS += ["<unk><unk>", "嗯\uff0c用户让我描述道路"]
CAPTIONS = [
    SCENE,
    "I can't see any cyclists.",
    "I cannot see any pedestrians in this video. The road is dry.",
    "Sorry, I don't see any traffic lights, and the image shows an empty motorway.",
    "I can't tell whether the footage is from dawn or dusk. A lorry is ahead.",
    "I'm unable to read the sign because the picture is blurred.",
    "I can't play videos, but the frames show a wet street with a bus.",
    "A dark country road. I can't see the image clearly, as rain covers the windscreen.",
    "I can't identify the people in the image, but they cross at a red light.",
    "Let me describe it. A bridge at night.",
    "An overloaded truck blocks the service road.",
    "The service road is busy with vans.",
    "A sign reads 'Sorry, road closed'. The car cannot pass, and assists a cyclist.",
    "Error signs flash on a gantry over Route 502.",
    "No vehicles or pedestrians are visible in the image.",
    "A van is unable to park. There is no image distortion.",
    "视频中无法看到行人\uff0c道路湿滑。",
    "雾很大\uff0c我无法看清路标\uff0c视频显示一条高速公路。",
    "No puedo ver peatones en el video. La calle está mojada.",
    "Ich kann keine Fußgänger im Bild sehen.",
    "Sorry, I can't see any animals.",
    "I can't make out the frame of the bicycle ahead.",
    "I cannot help noticing the heavy rain.",
    "Driver error: the van ahead runs a red light.",
    "Failed to yield, a truck cuts in.",
    "The connection is blocked by road works.",
    "这段视频显示车辆无法通行。",
    "None.",
    "I cannot see the video clearly because of the rain, but a bus is ahead.",
]


@pytest.mark.parametrize("reply", WRAPPED)
def test_thinking_and_wrappers_are_stripped(reply):
    assert read_caption(Answer(reply), "Describe it.") == SCENE


def test_a_preface_alone_is_no_caption():
    assert "empty" in failure_of("Sure! Here is the description:")
    assert not failure_of(f"Here is the description: {SCENE}")


def test_json_stays_where_the_prompt_asks_for_it():
    assert read_caption(Answer('```json\n{"road": "wet"}\n```'), "Answer in JSON.") == '{"road": "wet"}'


@pytest.mark.parametrize(("replies", "reason"), [(REFUSALS, "declined"), (ERRORS, "error message")])
def test_refusals_and_errors_are_rejected(replies, reason):
    assert [reply for reply in replies if reason not in failure_of(reply)] == []


def test_what_only_sounds_like_them_is_a_caption():
    assert [reply for reply in CAPTIONS if failure_of(reply)] == []


def failure_of(reply):
    try:
        read_caption(Answer(reply), "Describe it.")
    except BadAnswerError as error:
        return str(error)
    return ""


def test_stored_rows_are_judged_as_replies_are():
    stored = [*WRAPPED, *CAPTIONS, *NO_CAPTIONS, None]
    kept, rejected = check_stored_captions(
        pd.DataFrame({"clip_id": stored, "caption": stored}), "Describe it."
    )
    assert rejected.fillna("none").tolist() == [*NO_CAPTIONS, "none"]
    assert kept["caption"][:-1].tolist() == [SCENE] * len(WRAPPED) + CAPTIONS + NO_CAPTIONS


def test_only_loops_are_rejected_among_real_captions(shared_data):
    flagged = [
        caption
        for table in (shared_data / "captions").glob("*.jsonl.gz")
        for caption in dm.read_table(table, "captions")["caption"].dropna()
        if failure_of(caption)
    ]
    assert len(flagged) >= 7, "Llama's captions hold at least these"
    assert all(max(Counter(caption.split(". ")).values()) >= 3 for caption in flagged)


def choice(finish_reason="stop", **message):
    return {"message": message, "finish_reason": finish_reason}


@pytest.mark.parametrize(
    ("reply", "reason"),
    [
        (choice("length", content=f"<think>{THOUGHT}"), "Raise `max_tokens=`"),
        (choice("length", content=THOUGHT), "Raise `max_tokens=`"),
        (choice("length", content="", reasoning=THOUGHT), "Raise `max_tokens=`"),
        (choice(content=None, reasoning_content=SCENE), "without its reasoning parser"),
        (choice(content=None, refusal="Not this."), "declined"),
        (choice("error", content=SCENE) | {"error": {"message": "Provider went away"}}, "Provider went away"),
    ],
)
def test_a_reply_without_a_caption_fails_with_its_cause(server, fleet, reply, reason):
    server.fault = lambda request: reply if request.clip == 1 else None
    captions = dm.caption(fleet, url=server.url)
    assert len(captions) == 2 and reason in captions.attrs["failed"]["week1/a.mp4@0010s"]


def test_the_text_is_taken_from_beside_the_reasoning(server, fleet):
    thinking = {"type": "thinking", "thinking": [{"type": "text", "text": THOUGHT}]}
    replies = [
        choice(content=[thinking, {"type": "text", "text": SCENE}]),
        choice(content=SCENE, reasoning_content=THOUGHT),
        choice(content=WRAPPED[1]),
    ]
    server.fault = lambda request: replies[request.clip]
    assert dm.caption(fleet, url=server.url)["caption"].tolist() == [SCENE] * 3


def test_a_model_whose_template_opens_the_thinking_is_not_believed_when_cut_off(server, fleet):
    cut_off = choice("length", content="The sky is grey. Snow? No. The road could be")
    server.fault = lambda request: WRAPPED[1] if request is server.requests[0] else cut_off
    failed = dm.caption(fleet, url=server.url, batch_size=1).attrs["failed"]
    assert ["still thinking" in reason for reason in failed.values()] == [True, True]


@pytest.mark.parametrize("name", ["c.csv", "c.parquet"])
def test_a_rerun_replaces_stored_refusals_and_loses_nothing_until_it_can(server, fleet, tmp_path, name):
    output = tmp_path / name
    stored = dm.caption(fleet, output, url=server.url)
    dm.write_table(stored.assign(caption=[WRAPPED[0], REFUSALS[1], ERRORS[0]], note=list("abc")), output)
    before, server.is_down = output.read_bytes(), True
    with pytest.raises(dm.InputError, match="Cannot reach"):
        dm.caption(fleet, output, url=server.url, retries=0)
    assert output.read_bytes() == before

    server.is_down, server.fault = False, lambda request: REFUSALS[0] if request.clip == 1 else None
    partly = dm.caption(fleet, output, url=server.url)
    assert partly["caption"].tolist() == [SCENE, REFUSALS[1], "Clip 2 has 20 frames."]
    assert list(partly.attrs["failed"]) == ["week1/a.mp4@0010s"]

    server.requests, server.fault = [], lambda request: None
    whole = dm.caption(fleet, output, url=server.url)
    assert server.clips_asked() == [1] and whole["caption"][1] == "Clip 1 has 20 frames."
    assert whole["note"].tolist() == list("abc") and whole[list(stored)].dtypes.equals(stored.dtypes)
