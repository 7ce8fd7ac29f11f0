"""Both vLLM back ends against real vLLM. The tiny model always says the same, so these tests count tokens."""

import asyncio
import base64
import os
import socket
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pytest
from made_up import clock_video

import drivemosaic as dm
from drivemosaic.captioning import pipeline
from drivemosaic.captioning.backends.base import TooLongError
from drivemosaic.captioning.backends.registry import resolve_backend, start_captioner
from drivemosaic.captioning.backends.vllm_captioner import _read_gpu_gib
from drivemosaic.captioning.config import DRIVING_PROMPT, CaptionConfig
from drivemosaic.captioning.questions import Question
from drivemosaic.captioning.video.sampling import Frames

pytest.importorskip("vllm", reason="vLLM is not installed: run `make test-vllm`")

KEY = "sk-only-for-this-test"
PAIR_TOKENS = 448 // 28 * 252 // 28
# The clips of `drives`: 20, 7 and 1 frames.
PAIRS = [10, 4, 1]
# Left to itself, the model would say "Wet road." to both.
QUESTIONS = ["sky=Which sky? [Dry|Wet snow]", "turn=Does it turn?"]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    from tiny_qwen import write_tiny_qwen

    os.environ.update(VLLM_CPU_KVCACHE_SPACE="1", VLLM_CPU_OMP_THREADS_BIND="nobind")
    folder = tmp_path_factory.mktemp("tuned")
    write_tiny_qwen(folder)
    return str(folder)


@pytest.fixture(scope="module")
def drives(tmp_path_factory):
    folder = tmp_path_factory.mktemp("drives")
    clock_video(folder / "a.mp4", 13.5, size=(640, 360))
    clock_video(folder / "b.mp4", 0.1, size=(640, 360))
    return folder


@pytest.fixture(scope="module")
def text_tokens(model):
    """The tokens of a request besides its video's."""
    from transformers import AutoTokenizer

    content = [{"type": "text", "text": DRIVING_PROMPT}, {"type": "video"}]
    chat = [{"role": "user", "content": content}]
    tokenizer = AutoTokenizer.from_pretrained(model)
    return (
        len(
            tokenizer.apply_chat_template(chat, add_generation_prompt=True, enable_thinking=False)[
                "input_ids"
            ]
        )
        - 1
    )


def start(**options):
    return start_captioner(resolve_backend(CaptionConfig(**options)))


def make_second_clip_too_long(monkeypatch):
    """Larger than the model's context, however often its frames are halved."""

    def enlarged(frames):
        return Frames(np.zeros((80, 448, 448, 3), np.uint8), 40) if len(frames.pixels) == 7 else frames

    monkeypatch.setattr(pipeline, "reduce_if_still", lambda frames, config: enlarged(frames))
    monkeypatch.setattr(Frames, "subsample", lambda frames, count: enlarged(frames))


def test_the_engine_gets_every_frame_once_and_a_bad_clip_spares_the_rest(
    model, drives, text_tokens, run, tmp_path, monkeypatch
):
    from tiny_qwen import CAPTION

    clock_video(tmp_path / "c.mp4", 4, size=(640, 360))
    make_second_clip_too_long(monkeypatch)
    flags = ["--model", model, "--tensor-parallel-size", 1, "--engine", "enforce-eager=true"]
    flags += [f"--ask={question}" for question in QUESTIONS]
    printed = run("caption", drives, tmp_path / "c.mp4", "-o", tmp_path / "c.csv", *flags, code=1)
    assert "a.mp4@0010s: vLLM refused it" in printed.stderr
    captions = pd.read_csv(tmp_path / "c.csv").sort_values("frames_sent")
    assert captions["caption"].tolist() == [CAPTION] * 3
    assert captions["sky"].tolist() == ["Wet snow"] * 3 and captions["turn"].dtype == bool
    assert (captions["input_tokens"] - text_tokens).tolist() == [PAIR_TOKENS * pairs for pairs in (1, 4, 10)]
    engines = [child for child in psutil.Process().children() if "VLLM" in child.name()]
    assert all(engine.status() == psutil.STATUS_ZOMBIE for engine in engines)


def engines_of(job):
    return [child for child in psutil.Process(job.pid).children(True) if "VLLM" in child.name()]


@pytest.mark.parametrize("is_loaded", [False, True])
def test_a_script_without_a_main_guard_runs_once_and_leaves_no_engine_when_killed(model, tmp_path, is_loaded):
    clock_video(tmp_path / "a.mp4", 180, fps=2)
    (tmp_path / "script.py").write_text(
        "import time, drivemosaic as dm\n"
        "open('starts', 'a').write('once')\n"
        f"dm.caption('a.mp4', 'c.csv', model={model!r}, engine=dict(enforce_eager=True),"
        " on_progress=lambda done, total: time.sleep(600 * bool(done)))"
    )
    with subprocess.Popen([sys.executable, "script.py"], cwd=tmp_path) as job:
        while not ((tmp_path / "c.csv.journal").exists() if is_loaded else engines_of(job)):
            assert job.poll() is None
            time.sleep(0.05)
        engines = engines_of(job)
        job.kill()
    _, left = psutil.wait_procs(engines, timeout=120)
    for engine in left:
        engine.kill()
    assert engines and not left
    assert (tmp_path / "starts").read_text() == "once"


def test_choosing_a_back_end_asks_vllm_for_gpus_without_initialising_cuda():
    import torch

    was_initialised = torch.cuda.is_initialized()
    assert len(_read_gpu_gib()) == torch.cuda.device_count()
    assert torch.cuda.is_initialized() == was_initialised


def test_the_engine_takes_images_and_its_own_settings(model):
    with pytest.raises(dm.InputError, match="Did you mean max_model_len"):
        start(backend="vllm", model=model, engine={"max_len": 9})

    async def ask():
        engine = {"enforce_eager": True, "max_model_len": 600}
        captioner = start(model=model, media="images", prompt="Go.", engine=engine)
        requests = [
            captioner.prepare(Frames(np.zeros((count, 252, 448, 3), np.uint8), 10)) for count in (1, 4, 3)
        ]
        try:
            asked = (
                captioner.answer(request, Question("caption", "Go."), is_retry=True) for request in requests
            )
            return await asyncio.gather(*asked, return_exceptions=True)
        finally:
            await captioner.close()

    one, four, three = asyncio.run(ask())
    assert isinstance(four, TooLongError)
    assert three.input_tokens - one.input_tokens == 2 * (PAIR_TOKENS + 2)


@pytest.mark.parametrize(
    ("count", "seconds"), [(20, 10), (20, 9.97), (20, 10.9), (10, 10), (7, 3.5), (2, 10)]
)
def test_the_servers_loader_keeps_every_frame_and_reads_the_rate(count, seconds):
    from vllm.multimodal.video import Qwen2VLVideoBackend

    colours = np.random.default_rng(0).integers(30, 220, (count, 1, 1, 3), np.uint8)
    frames = Frames(np.broadcast_to(colours, (count, 56, 84, 3)).copy(), seconds)
    captioner = start(url="http://127.0.0.1", model="qwen")
    url = captioner.prepare(frames).parts[0]["video_url"]["url"]
    pixels, clock = Qwen2VLVideoBackend.load_bytes(base64.b64decode(url.partition(",")[2]))
    assert np.abs(pixels.astype(int) - frames.pad_to_even()).max() <= 6
    assert clock["fps"] == pytest.approx(count / seconds, rel=0.005)


@pytest.fixture(scope="module")
def url(model, tmp_path_factory):
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        address = free.getsockname()
    flags = f"--host {address[0]} --port {address[1]} --served-model-name alias"
    flags += " --max-model-len 4096 --enforce-eager"
    log = tmp_path_factory.mktemp("server") / "log"
    command = [Path(sys.executable).with_name("vllm"), "serve", model, *flags.split()]
    environment = os.environ | {"VLLM_API_KEY": KEY}
    with (
        log.open("w") as file,
        subprocess.Popen(command, stdout=file, stderr=file, env=environment) as server,
    ):
        try:
            while "Application startup complete" not in log.read_text():
                assert server.poll() is None, log.read_text()
                time.sleep(0.5)
            yield f"http://{address[0]}:{address[1]}/v1"
        finally:
            server.terminate()


@pytest.fixture
def key(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)


def test_a_default_server_gets_every_frame_once(url, key, drives, text_tokens):
    from tiny_qwen import CAPTION

    captions = dm.caption(drives, url=url)
    assert captions[["caption", "model", "media"]].to_numpy().tolist() == [[CAPTION, "alias", "video"]] * 3
    assert (captions["input_tokens"] - text_tokens).tolist() == [PAIR_TOKENS * pairs for pairs in PAIRS]
    fewer = dm.caption(drives / "a.mp4", url=url, frames=10)
    assert (fewer["input_tokens"] - text_tokens).tolist() == [5 * PAIR_TOKENS, 2 * PAIR_TOKENS]
    images = dm.caption(drives / "a.mp4", url=url, media="images")
    assert (images["input_tokens"] - text_tokens + 2).tolist() == [4 * (PAIR_TOKENS + 2), PAIR_TOKENS + 2]
    estimate = dm.caption(drives, url=url, model="qwen", dry_run=True)["input_tokens"]
    assert (captions["input_tokens"] - estimate).nunique() == 1, "they differ in the text's tokens alone"


def test_a_server_is_held_to_the_choices(url, key, drives):
    captions = dm.caption(drives / "b.mp4", url=url, ask=QUESTIONS)
    assert captions["sky"].tolist() == ["Wet snow"] and captions["turn"].notna().all()


def test_a_bad_clip_spares_the_rest_on_a_server(url, key, drives, monkeypatch):
    make_second_clip_too_long(monkeypatch)
    captions = dm.caption(drives, url=url)
    assert captions["frames_sent"].tolist() == [20, 1]
    assert "maximum" in captions.attrs["failed"]["a.mp4@0010s"]


def test_a_clip_beyond_the_servers_context_gets_half_its_frames(url, key, tmp_path):
    clock_video(tmp_path / "a.mp4", 10, size=(840, 476))
    assert dm.caption(tmp_path, url=url, frame_size=840)["frames_sent"].tolist() == [10]


def test_what_the_server_would_get_wrong_stops_the_job(url, key, drives, monkeypatch):
    with pytest.raises(dm.InputError, match="--trust-request-mm-kwargs"):
        dm.caption(drives, url=url, frames=40)
    with pytest.raises(dm.InputError, match="It serves 'alias'"):
        dm.caption(drives, url=url, model="other")
    monkeypatch.setenv("OPENAI_API_KEY", "wrong")
    with pytest.raises(dm.InputError, match="refuses the key"):
        dm.caption(drives, url=url)
