"""What is sent to a server, and what becomes of each way in which it can fail."""

import asyncio
import gzip
import json
import socket
import threading
from collections import Counter

import numpy as np
import pandas as pd
import pytest
from chat_server import QWEN, Raw, raw
from made_up import clock_frames, clock_video, seconds_shown

import drivemosaic as dm
from drivemosaic.captioning.backends import server_client

KEY = "sk-the-secret-9731"


def test_qwen_gets_every_frame_as_video_at_its_true_rate(server, tmp_path):
    clock_video(tmp_path / "a.mp4", 13.5, size=(640, 360))
    captions = dm.caption(tmp_path, url=server.url.removesuffix("/v1"))
    whole, short = sorted(server.requests, key=lambda request: request.clip)
    assert (whole.pixels.shape, whole.fps, short.fps) == ((20, 252, 448, 3), 2, 2)
    assert seconds_shown(whole) == pytest.approx(np.arange(20) / 2, abs=0.4)
    assert len(short.pixels) == 8, "the seventh is repeated, as the server would drop an odd one"
    assert set(whole.body) == {"model", "messages", "max_tokens", "temperature", "chat_template_kwargs"}
    assert whole.body["chat_template_kwargs"] == {"enable_thinking": False}
    assert captions["caption"].tolist() == ["Clip 0 has 20 frames.", "Clip 1 has 8 frames."]
    assert captions[["frames_sent", "input_tokens"]].to_numpy().tolist() == [[20, 2000], [7, 800]]


@pytest.mark.parametrize(
    ("models", "flags", "media", "frames"),
    [
        ({"llava": "llava"}, [], "images", 4),
        ({"alias": "/models/Qwen2.5-VL-7B"}, ["--frames", 10], "video", 10),
        ({"mine": "mine"}, ["--media", "video"], "video", 20),
        ({}, ["--model", "gpt", "--frames", 6], "images", 6),
    ],
)
def test_other_models_get_images(server, caption, models, flags, media, frames):
    server.models = models
    caption(*flags)
    assert {(request.media, len(request.pixels)) for request in server.requests} == {(media, frames)}
    assert {request.fps for request in server.requests} == {frames / 10 if media == "video" else None}


@pytest.mark.parametrize(
    "refusal",
    [
        (400, "At most 0 video(s) may be provided in one prompt."),
        (400, "'content' objects must have a 'type' field that is either 'text' or 'image_url'."),
        (404, "No endpoints found that support input video"),
        (500, "nope"),
        "I'm sorry, I can't view videos.",
        raw(200, b'{"error": {"message": "nope"}}'),
    ],
)
def test_a_server_that_takes_no_video_gets_images_from_then_on(server, caption, fleet, tmp_path, refusal):
    server.fault = lambda request: refusal if request.media == "video" else None
    assert "--media images" in caption("--media", "video", "--retries", 0, code=2).stderr
    assert "takes no video" in caption("--retries", 0).stderr
    server.requests.clear()
    clock_video(fleet / "b.mp4", 10)
    caption()
    assert [request.media for request in server.requests] == ["images"]
    assert pd.read_csv(tmp_path / "c.csv")["media"].tolist() == ["images"] * 4


def test_so_does_a_job_of_one_clip(server, tmp_path):
    server.fault = lambda request: (400, "nope") if request.media == "video" else None
    captions = dm.caption(clock_video(tmp_path / "a.mp4", 5), url=server.url)
    assert (captions["media"].tolist(), captions.attrs["failed"]) == (["images"], {})


def test_a_parameter_that_the_server_names_is_swapped_or_dropped(server, caption):
    def as_openai(request):
        for name, complaint in {
            "max_tokens": "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead.",
            "temperature": "Unsupported value: 'temperature' does not support 0 with this model.",
            "chat_template_kwargs": "Unrecognized request argument supplied: chat_template_kwargs",
        }.items():
            if name in request.body:
                return 400, complaint

    server.fault = as_openai
    caption("--concurrency", 1)
    assert len(server.requests) == 3 + 3, "only the first clip is refused"
    assert set(server.requests[-1].body) == {"model", "messages", "max_completion_tokens"}
    assert server.requests[-1].body["max_completion_tokens"] == 256


def test_so_is_the_one_that_is_not_openais_where_the_server_names_none(server, caption):
    server.fault = lambda request: (422, "Extra inputs") if "chat_template_kwargs" in request.body else None
    caption("--concurrency", 1)
    assert len(server.requests) == 3 + 1


def test_a_parameter_stays_where_dropping_it_did_not_help(server, caption):
    server.fault = lambda request: (
        (400, "Cannot read {'temperature': 0}") if len(server.requests) < 3 else None
    )
    caption("--concurrency", 1, code=1)
    assert [request.body.get("temperature") for request in server.requests] == [0, None, 0, 0]


def test_a_clip_in_which_nothing_moves_is_sent_as_two_frames(server, tmp_path):
    clock_frames(tmp_path / "a", [f"{index}.png" for index in range(40)], [*[5] * 20, *np.arange(20) / 2])
    assert dm.caption(tmp_path, url=server.url, fps=2)["frames_sent"].tolist() == [2, 20]
    assert sorted(request.fps for request in server.requests) == [0.2, 2]
    assert dm.caption(tmp_path, url=server.url, fps=2, all_frames=True)["frames_sent"].tolist() == [20, 20]


def test_a_slow_answer_holds_up_no_other_clip_and_the_limit_holds(server, fleet):
    clock_video(fleet / "b.mp4", 30, tint=255)
    others, in_flight, most = threading.Semaphore(0), [], []

    def hold_the_first(request):
        in_flight.append(request)
        most.append(len(in_flight))
        is_released = request is not server.requests[0] or all(others.acquire(timeout=60) for _ in range(5))
        in_flight.pop()
        others.release()
        return None if is_released else (400, "the others waited")

    server.fault = hold_the_first
    assert len(dm.caption(fleet, url=server.url, batch_size=2)) == 6
    assert max(most) == 2


@pytest.mark.parametrize("fault", [(429, "slow down"), (500, "oops"), (503, "loading"), " ", "on and " * 30])
def test_passing_faults_are_retried(server, caption, fault):
    tries = Counter()
    server.fault = lambda request: (
        tries.update([request.clip]) or (fault if tries[request.clip] < 3 else None)
    )
    caption()
    assert server.clips_asked() == [0, 0, 0, 1, 1, 1, 2, 2, 2]
    assert (server.requests[-1].body["temperature"] > 0) == isinstance(fault, str)


@pytest.mark.parametrize(
    ("fault", "reason", "tries"),
    [
        ((400, "not this one"), "refused it (HTTP 400: not this one)", 1),
        ((403, "filtered"), "HTTP 403: filtered", 1),
        ((400, "This model's maximum context length is 9 tokens"), "maximum context length", 5),
        ((500, "oops"), "failed on it (HTTP 500: oops)", 3),
        ((200, "no choices"), "not a chat completion (no choices)", 3),
        ("", "empty answer", 3),
        ("I'm sorry, I can't assist with that.", "declined", 3),
        ("A wet road. " + "There is a car. " * 12, "repeated itself", 3),
    ],
)
def test_a_lasting_fault_fails_one_clip_and_a_rerun_tries_only_that(
    server, caption, tmp_path, fault, reason, tries
):
    server.fault = lambda request: fault if request.clip == 1 else None
    for asked in ([0, *[1] * tries, 2], [1] * tries):
        printed = caption("--retries", 2, code=1).stderr
        assert "No caption for week1/a.mp4@0010s" in printed and reason in printed
        assert server.clips_asked() == asked
        server.requests.clear()
    ((clip, listed),) = pd.read_csv(tmp_path / "c.csv.failed.csv").to_numpy()
    assert clip == "week1/a.mp4@0010s" and reason in listed
    server.fault = lambda request: None
    caption()
    assert (server.clips_asked(), len(pd.read_csv(tmp_path / "c.csv"))) == ([1], 3)
    assert not (tmp_path / "c.csv.failed.csv").exists()


def test_a_clip_too_long_for_the_model_gets_fewer_frames_and_says_so(server, caption, tmp_path):
    too_long = (400, "The decoder prompt (length 1500) is longer than the maximum model length of 1024.")
    server.fault = lambda request: too_long if request.clip == 1 and len(request.pixels) > 10 else None
    assert "1 clip did not fit" in caption().stderr
    assert pd.read_csv(tmp_path / "c.csv")["frames_sent"].tolist() == [20, 10, 20]
    assert min(request.fps for request in server.requests) == 1


@pytest.mark.parametrize(
    "words",
    ["`inputs` tokens + `max_new_tokens` must be <= 4096", "The input token count (9) exceeds the maximum"],
)
def test_other_servers_words_for_too_long_are_known(server, fleet, words):
    server.fault = lambda request: (422, words) if len(request.pixels) > 10 else None
    assert dm.caption(fleet, url=server.url)["frames_sent"].tolist() == [10] * 3


def test_a_finished_answer_is_kept_whole(server, fleet):
    server.fault = lambda request: "A wet road at night.\nNo cars"
    assert set(dm.caption(fleet, url=server.url)["caption"]) == {"A wet road at night. No cars"}


def test_a_request_that_hangs_is_sent_again(server, caption):
    finished = threading.Event()
    server.fault = lambda request: "Late." if request is server.requests[0] and finished.wait(60) else None
    caption("--timeout", 1)
    finished.set()
    assert len(server.requests) > 3


TRICKLE = {"tail": b" ", "pause_s": 0.1}
FLOOD = {"tail": b" " * 2**20}
ENDLESS = [
    (raw(200, **TRICKLE), "no whole answer in 1 s"),
    (raw(500, **TRICKLE), "no whole answer in 1 s"),
    (Raw(b"HTTP/1.0 200 OK\r\nX-Wait: ", **TRICKLE), "no whole answer in 1 s"),
    (raw(200, **FLOOD), "limit of 8 MiB"),
    (raw(400, **FLOOD), "limit of 8 MiB"),
    (raw(307, headers="Location: /v1/elsewhere\r\n", **FLOOD), "limit of 8 MiB"),
]


@pytest.mark.parametrize(("reply", "reason"), ENDLESS)
def test_a_reply_without_end_is_broken_off_and_retried(server, caption, reply, reason):
    server.fault = lambda request: reply if request.clip == 1 else None
    assert reason in caption("--timeout", 1, "--retries", 1, code=1).stderr
    assert (server.clips_asked(), server.raws_finished) == ([0, 1, 1, 2], 0)


@pytest.mark.parametrize(("reply", "reason"), ENDLESS[::3])
def test_so_is_a_list_of_models_without_end(server, caption, reply, reason):
    server.listing = reply
    assert reason in caption("--timeout", 1, "--retries", 0, code=2).stderr
    assert not server.raws_finished


def test_a_server_that_only_trickles_is_down(server, caption):
    server.greeting = raw(200, **TRICKLE)
    server.fault = lambda request: server.greeting
    assert "stopped answering" in caption("--timeout", 1, "--retries", 0, code=1).stderr
    assert not server.raws_finished


def test_a_compressed_reply_counts_by_its_unpacked_size(server, caption):
    reply = json.dumps({"choices": [{"message": {"content": "A road."}}], "usage": {"prompt_tokens": 10**30}})
    server.fault = lambda request: raw(
        200,
        gzip.compress(reply.encode() + b" " * (9 << 20) * (request.clip == 1)),
        "Content-Encoding: gzip\r\n",
    )
    printed = caption("--retries", 0, code=1).stderr
    assert printed.count("No caption for") == 1 and "limit of 8 MiB" in printed


@pytest.mark.parametrize("depth", [900, 100_000])
@pytest.mark.parametrize(("status", "reason"), [(200, "not a chat completion"), (400, "HTTP 400")])
def test_deeply_nested_replies_fail_one_clip(server, caption, depth, status, reason):
    nested = b"[" * depth + b"]" * depth
    server.listing = raw(200, b'{"data": [{"id": %s}]}' % nested)
    server.fault = lambda request: raw(status, b'{"error": %s}' % nested) if request.clip == 1 else None
    printed = caption("--model", "m", code=1).stderr
    assert printed.count("No caption for") == 1 and reason in printed


def test_a_notebooks_running_event_loop_is_no_obstacle(server, fleet):
    async def cell():
        return dm.caption(fleet, url=server.url)

    assert len(asyncio.run(cell())) == 3


def test_a_busy_server_that_answers_others_fails_no_clip(server, fleet):
    asked, answered = threading.Event(), threading.Event()

    def turn_one_away_once(request):
        if request.clip == 1 and not asked.is_set():
            asked.set()
            answered.wait(60)
            return 429, "busy"
        asked.wait(60)

    server.fault = turn_one_away_once
    captions = dm.caption(
        fleet, url=server.url, retries=0, on_progress=lambda done, _: done and answered.set()
    )
    assert (len(captions), server.clips_asked()) == (3, [0, 1, 1, 2])


def test_an_outage_stops_the_job_and_the_same_command_continues(server, caption, tmp_path, monkeypatch):
    monkeypatch.setattr(server_client, "_RECENTLY_S", 0)
    server.fault = lambda request: setattr(server, "is_down", True)
    printed = caption("--concurrency", 1, "--retries", 1, code=1).stderr
    assert "stopped answering" in printed and "No caption for" not in printed
    assert len(pd.read_csv(tmp_path / "c.csv")) == 1
    server.is_down, server.fault = False, lambda request: None
    caption()
    assert server.clips_asked() == [0, 1, 2]


def test_a_wrong_key_model_or_url_stops_the_job_at_once(server, caption, monkeypatch, tmp_path):
    assert (
        f"has no model 'other'. It serves '{QWEN}'. Check --model."
        in caption("--model", "other", code=2).stderr
    )
    assert "lists no model" in caption("--url", f"{server.url}/v2", code=2).stderr
    assert "HTTP 404" in caption("--url", f"{server.url}/v2", "--model", "m", code=2).stderr
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        assert (
            "Cannot reach" in caption("--url", f"http://127.0.0.1:{closed.getsockname()[1]}", code=2).stderr
        )
    server.key = KEY
    assert "OPENAI_API_KEY is not set" in caption(code=2).stderr
    monkeypatch.setenv("OPENAI_API_KEY", f"{KEY}0")
    assert "refuses the key" in (printed := caption(code=2).stderr) and KEY not in printed
    assert not server.requests and sorted(path.name for path in tmp_path.iterdir()) == ["fleet"]


@pytest.mark.parametrize(
    ("fault", "advice"),
    [
        ((404, "The model `m` does not exist."), "--model"),
        ((400, "Invalid model name passed in model=m"), "--model"),
        ((401, "expired"), "OPENAI_API_KEY"),
    ],
)
def test_so_does_one_that_only_a_request_reveals(server, caption, fault, advice):
    server.models, server.fault = {}, lambda request: fault
    assert advice in caption("--model", "m", "--concurrency", 1, code=2).stderr
    assert len(server.requests) < 3


def test_the_key_is_sent_but_never_stored_or_printed(server, fleet, run, monkeypatch, tmp_path):
    monkeypatch.setenv("OPENAI_API_KEY", f"{KEY}\n")
    server.key = KEY
    server.fault = lambda request: (400, f"You sent {request.key}") if request.clip == 1 else None
    (tmp_path / "run.toml").write_text(f'[caption]\nurl = "{server.url}"\n[cluster]\nby = "drive_id"')
    runs = [
        run("caption", fleet, "-o", tmp_path / "c.csv", "--url", server.url, code=1),
        run("run", fleet, "--budget", 1, "-o", tmp_path / "run", "--config", tmp_path / "run.toml", code=1),
        run("caption", fleet, "-o", tmp_path / "c.csv", "--url", f"{server.url}?key={KEY}", code=2),
        run("caption", fleet, "-o", tmp_path / "c.csv", "--url", f"http://me:{KEY}@127.0.0.1", code=2),
    ]
    assert "You sent Bearer [key]" in runs[0].stderr
    assert len(pd.read_parquet(tmp_path / "run/captions.parquet")) == 2
    assert not any(KEY in printed.stdout + printed.stderr for printed in runs)
    assert not any(KEY.encode() in path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())
