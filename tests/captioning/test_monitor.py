"""A job that cannot succeed stops early, and one that only looks so goes on."""

import pandas as pd
import pytest
from made_up import clock_frames, clock_video

import drivemosaic as dm

CLIPS = 60
SAME = "A road with cars."


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    folder = tmp_path_factory.mktemp("long")
    clock_video(folder / "a.mp4", 10 * CLIPS, fps=1)
    return folder


@pytest.fixture
def caption(caption):
    return lambda *flags, code=0: caption("--concurrency", 2, "--frames", 4, *flags, code=code)


def test_one_caption_for_all_stops_the_job_and_is_not_kept(server, caption, tmp_path):
    server.fault = lambda request: SAME
    assert "does not look at the pictures" in caption(code=2).stderr
    assert len(server.requests) < CLIPS / 2
    assert [path.name for path in tmp_path.iterdir()] == []


def test_monotonous_footage_goes_on(server, caption, tmp_path):
    server.fault = lambda request: request.colour or SAME
    caption()
    assert pd.read_csv(tmp_path / "c.csv")["caption"].tolist() == [SAME] * CLIPS
    assert len(server.requests) == CLIPS + 2


def test_so_does_a_parked_car_without_any_test_picture(server, tmp_path):
    clock_frames(tmp_path / "parked", [f"{index}.png" for index in range(50)], [5] * 50)
    server.fault = lambda request: SAME
    assert len(dm.caption(tmp_path, url=server.url, fps=0.2)) == len(server.requests) == 25


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ((400, "API key not valid"), "API key not valid"),
        ((200, "Out of credits"), "Out of credits"),
        ("I can't view images.", "I can't view images"),
    ],
)
def test_failures_in_a_row_stop_the_job_and_quote_the_server(server, caption, fault, words):
    server.fault = lambda request: fault
    printed = caption(code=2).stderr
    assert words in printed.splitlines()[-1] and len(printed.splitlines()) < 12
    assert len({request.pixels.tobytes() for request in server.requests}) < CLIPS * 2 / 3


def test_many_clips_refused_for_what_they_show_stop_nothing_and_share_a_line(server, caption, tmp_path):
    def refuse_the_first_half(request):
        if len(server.requests) < CLIPS / 2 and not request.colour:
            return 400, f"Filtered, request req_{len(server.requests)}"

    server.fault = refuse_the_first_half
    printed = caption(code=1).stderr
    failed, captions = pd.read_csv(tmp_path / "c.csv.failed.csv"), pd.read_csv(tmp_path / "c.csv")
    assert len(failed) > 20 and len(failed) + len(captions) == CLIPS and set(captions["media"]) == {"video"}
    assert printed.count("Filtered") == 1 and f"{len(failed) - 1} more clips failed as" in printed


def test_a_server_that_drops_video_gets_images(server, caption, tmp_path):
    server.tokens = lambda request: 90 + (64 * len(request.pixels) if request.media == "images" else 0)
    assert "drops the video" in caption("--media", "video", code=2).stderr
    assert not (tmp_path / "c.csv").exists()
    assert "drops the video" in caption().stderr
    assert pd.read_csv(tmp_path / "c.csv")["media"].tolist() == ["images"] * CLIPS


def test_one_that_drops_images_too_stops_the_job(server, caption, tmp_path):
    server.tokens = lambda request: 90
    assert "drops the images" in caption(code=2).stderr
    assert len(server.requests) < 10 and not (tmp_path / "c.csv").exists()


def test_one_that_only_does_not_count_them_goes_on(server, caption, tmp_path):
    server.tokens, server.fault = lambda request: 90, lambda request: request.colour
    caption()
    assert pd.read_csv(tmp_path / "c.csv")["media"].tolist() == ["video"] * CLIPS
