"""The vllm back end against a real engine. Random weights write no sense, so these tests count tokens."""

import os

import numpy as np
import pytest
from made_up import clock_video

import drivemosaic as dm
from drivemosaic.captioning import job
from drivemosaic.captioning.backends import choose_settings, start_captioner
from drivemosaic.captioning.frames import Frames, sample_frames

pytest.importorskip("vllm", reason="vLLM is not installed")


@pytest.fixture(scope="module")
def engine(tmp_path_factory):
    from tiny_qwen import write_tiny_qwen

    os.environ.update(VLLM_CPU_KVCACHE_SPACE="1", VLLM_CPU_OMP_THREADS_BIND="nobind")
    folder = tmp_path_factory.mktemp("qwen")
    ids = write_tiny_qwen(folder)
    settings = choose_settings("vllm", str(folder))
    return start_captioner(settings), settings, ids["video_pad"]


def test_every_frame_arrives_once_and_a_bad_clip_spares_its_batch(engine, tmp_path):
    captioner, settings, video_token = engine
    clock_video(tmp_path / "a.mp4", 13.5, size=(640, 360))
    clock_video(tmp_path / "b.mp4", 0.1, size=(640, 360))
    batch = [sample_frames(clip, settings.sampling) for clip in dm.clips(tmp_path).to_dict("records")]
    assert [frames.pixels.shape for frames in batch] == [(count, 252, 448, 3) for count in (20, 7, 1)]
    batch.insert(1, Frames(np.zeros((60, 448, 448, 3), np.uint8), 10))
    outputs = captioner.generate(batch)
    assert isinstance(outputs.pop(1), Exception)
    assert [output.prompt_token_ids.count(video_token) for output in outputs] == [10 * 144, 4 * 144, 144]


def test_the_job_accounts_for_every_clip(engine, tmp_path, monkeypatch):
    captioner, settings, _ = engine
    monkeypatch.setattr(job, "start_captioner", lambda settings: captioner)
    clips = dm.clips(clock_video(tmp_path / "a.mp4", 20))
    captions = dm.caption(tmp_path, backend="vllm", model=settings.model)
    assert sorted([*captions["clip_id"], *captions.attrs["failed"]]) == clips["clip_id"].tolist()
    assert set(captions.attrs["failed"].values()) <= {
        "the model repeated itself",
        "the model gave an empty answer",
    }
