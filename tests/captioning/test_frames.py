"""Frames are read from real dashcams' formats, by time, and with little work."""

from fractions import Fraction

import av
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from made_up import clock_video, seconds_shown
from PIL import Image

import drivemosaic as dm
from drivemosaic.captioning.video import frames as frames_module
from drivemosaic.captioning.video.frames import read_chunk, sample_frames
from drivemosaic.captioning.video.sampling import Frames, Sampling, choose_frames
from drivemosaic.drives.footage.errors import FootageError

# The largest shift and snap, and a level of the clock's brightness.
SHIFT_S = 0.5 + 0.1 + 0.125
DASHCAM = {"g": "10", "bf": "0", "sc_threshold": "0"}


def panning_video(path, codec="h264", options=None, fps=10, seconds=26):
    """Every frame differs and is predicted from its neighbours, so one decoded without them shows."""
    noise = np.random.default_rng(0).integers(0, 256, (12, 16 + seconds * fps // 4, 3), np.uint8)
    scenery = np.asarray(Image.fromarray(noise).resize((4 * noise.shape[1], 48)))
    with av.open(str(path), "w") as container:
        stream = container.add_stream(codec, fps, options, width=64, height=48)
        for number in range(seconds * fps):
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(scenery[:, number : number + 64]))
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def clips_of(path):
    return dm.clips(path).to_dict("records")


@pytest.mark.parametrize(
    ("name", "codec", "options", "fps"),
    [
        ("a.mp4", "h264", {}, 10),
        ("a.mp4", "h264", DASHCAM, 10),
        ("a.MOV", "h264", {"g": "23", "x264-params": "open-gop=1:b-adapt=0"}, 10),
        ("a.mp4", "h264", {"x264-params": "b-adapt=0"}, 2),
        ("a.mkv", "h264", {"g": "37"}, 10),
        ("a.flv", "h264", {"g": "37"}, 10),
        ("a.TS", "h264", {"g": "37"}, 10),
        ("a.avi", "h264", {"g": "37"}, 10),
        ("a.avi", "mpeg4", {"bf": "2"}, 10),
        ("a.avi", "mjpeg", {"color_range": "pc"}, 10),
        ("a.mp4", "hevc", {"g": "23", "x265-params": "log-level=none"}, 10),
        ("a.ts", "hevc", {"g": "7", "x265-params": "log-level=none"}, 2),
        ("a.h264", "h264", DASHCAM, 10),
        ("a.mpg", "mpeg2video", {"bf": "2"}, 25),
    ],
)
@pytest.mark.parametrize("count", [20, 5])
def test_one_pass_gives_the_very_frames_that_a_full_decode_does(
    tmp_path, monkeypatch, name, codec, options, fps, count
):
    clips, sampling = clips_of(panning_video(tmp_path / name, codec, options, fps)), Sampling(count, 64)
    with av.open(str(tmp_path / name)) as video:
        every = [
            frame.reformat(format="rgb24", interpolation="AREA").to_ndarray() for frame in video.decode()
        ]
    time_of = {pixels.tobytes(): number / fps for number, pixels in enumerate(every)}
    # AVI has no times of showing, so it takes a full decode to find its reordered frames.
    if name != "a.avi" or codec == "mjpeg":
        monkeypatch.delattr(frames_module, "decode_every_frame")
    together = list(read_chunk(clips, sampling))
    assert [clip["end_s"] for clip in clips] == pytest.approx([10, 20, 26], abs=0.6)
    for clip, frames in zip(clips, together, strict=True):
        times = [time_of[pixels.tobytes()] for pixels in frames.pixels]
        shifts = np.subtract(times, sampling.times(clip["start_s"], clip["end_s"]))
        slack = 1.01 / fps + 0.1
        assert np.abs(shifts).max() <= 0.5 + slack and np.ptp(shifts) <= 2 * slack
        assert np.array_equal(sample_frames(clip, sampling).pixels, frames.pixels), "however clips are shared"


@pytest.mark.parametrize(("count", "packets"), [(10, 10), (20, 130)])
@pytest.mark.parametrize("fps", [30, 30000 / 1001])
def test_a_dashcam_stream_is_decoded_only_up_to_each_groups_last_frame(count, packets, fps):
    numbers = np.arange(340)
    choice = choose_frames(numbers / fps, numbers % 30 == 0, 0.8, 10.8, Sampling(count, 448))
    assert len(choice.shown) == count and len(choice.needed) <= packets
    assert np.diff(choice.shown) == pytest.approx(300 / count, abs=3)


def test_a_lone_frame_is_the_middle_one_even_beside_a_keyframe():
    numbers = np.arange(300)
    assert choose_frames(numbers / 30, numbers % 30 == 0, 0, 8.85, Sampling(1, 448)).shown == [132]


def test_real_videos_keep_their_detail_without_the_deblocking_filter(shared_data):
    clip = clips_of(shared_data / "videos/udacity_test_video.mp4")[0]
    quick = sample_frames(clip, Sampling(20, 400)).pixels
    with av.open(clip["source"]) as video:
        every = np.stack(
            [
                frame.to_ndarray(width=400, height=225, format="rgb24", interpolation="AREA")
                for frame in video.decode(video=0)
            ]
        )
    for pixels in quick:
        assert np.abs(every.astype(np.int16) - pixels).mean(axis=(1, 2, 3)).min() < 2


@pytest.mark.parametrize("name", ["a.mp4", "a.ts", "a.mkv"])
def test_damage_fails_its_own_clip_and_no_other(tmp_path, name):
    path = panning_video(tmp_path / name, options=DASHCAM, seconds=30)
    clips, sampling = clips_of(path), Sampling(20, 64)
    intact = list(read_chunk(clips, sampling))
    with av.open(str(path)) as video:
        places = [packet.pos for packet in video.demux() if packet.size]

    def wipe(first, last):
        with path.open("rb+") as file:
            file.seek(places[first])
            file.write(bytes(places[last] - places[first]))
        return list(read_chunk(clips, sampling))

    assert len(wipe(131, 133)[1].pixels) >= 15, "a glitch costs a few frames"
    first, second, third = wipe(104, 195)
    assert isinstance(second, FootageError)
    assert np.array_equal(first.pixels, intact[0].pixels) and np.array_equal(third.pixels, intact[2].pixels)


def test_a_pause_in_the_recording_is_not_filled_with_other_clips_frames(tmp_path):
    clips = clips_of(clock_video(tmp_path / "a.mkv", times=[*np.arange(0, 9, 0.1), *np.arange(21, 30, 0.1)]))
    first, second, third = read_chunk(clips, Sampling(10, 64))
    assert isinstance(second, FootageError)
    assert seconds_shown(first).max() < 10 and seconds_shown(third).min() > 20


def test_a_variable_frame_rate_is_sampled_by_time_not_by_count(tmp_path):
    times = [*np.arange(0, 2, 0.1), *np.arange(2, 10, 0.5), 9.9]
    clip = dm.clips(clock_video(tmp_path / "a.mkv", times=times)).iloc[0].to_dict()
    assert seconds_shown(sample_frames(clip, Sampling(5, 64))) == pytest.approx([1, 3, 5, 7, 9], abs=SHIFT_S)


def test_frames_are_upright_and_scaled_to_whole_patches(tmp_path):
    clip = (
        dm.clips(clock_video(tmp_path / "a.mp4", 1, size=(320, 200), tint=255, rotation=90)).iloc[0].to_dict()
    )
    pixels = sample_frames(clip, Sampling(1, 224, 28)).pixels
    assert pixels.shape == (1, 224, 140, 3)
    assert pixels[0, -2, 1].min() > 200, "a quarter turn anticlockwise takes the top left to the bottom left"


def test_sixteen_bit_frames_keep_their_brightness(tmp_path):
    Image.fromarray(np.full((48, 64), 80 * 257, np.uint16)).save(tmp_path / "0.png")
    assert seconds_shown(sample_frames(dm.clips(tmp_path).iloc[0].to_dict(), Sampling(1, 64))) == 10


def test_a_video_cut_short_is_not_described_by_its_last_frame(tmp_path):
    clip = dm.clips(clock_video(tmp_path / "a.ts", 30)).iloc[2].to_dict()
    clock_video(tmp_path / "a.ts", 21)
    with pytest.raises(FootageError, match="cut short"):
        sample_frames(clip, Sampling(1, 64))


def test_wide_pixels_are_made_square(tmp_path):
    with av.open(str(tmp_path / "a.mp4"), "w") as container:
        stream = container.add_stream("h264", 1, width=144, height=108)
        stream.codec_context.sample_aspect_ratio = Fraction(4, 3)
        container.mux([*stream.encode(av.VideoFrame(144, 108)), *stream.encode()])
    assert sample_frames(clips_of(tmp_path)[0], Sampling(1, 96)).pixels.shape == (1, 54, 96, 3)


@given(st.integers(16, 8000), st.integers(16, 8000), st.integers(64, 4096), st.integers(4096, 10**6))
def test_a_frame_never_exceeds_its_budget(width, height, size, pixels):
    across, down = Sampling(1, size, 28, pixels).scaled_size(width, height)
    assert across * down <= pixels and max(across, down) <= size and across % 28 == down % 28 == 0


def test_a_pixel_budget_is_used_up():
    assert Sampling(1, 4096, 28, 448 * 252).scaled_size(1920, 1080) == (448, 252)


@pytest.mark.parametrize("light", [1, 0.15])
def test_noise_and_a_burnt_in_clock_are_still_and_a_distant_pedestrian_is_not(light):
    random = np.random.default_rng(0)
    scene = np.linspace(60, 220, 252)[:, None, None] + np.zeros((20, 252, 448, 3))
    scene[::2, -20:, :100] = 255

    def filmed(scene):
        return Frames((light * scene + random.integers(-3, 4, scene.shape)).astype(np.uint8), 10)

    assert filmed(scene).is_still()
    scene[7, 120:132, 201:206] = 30
    assert not filmed(scene).is_still()
