"""The model sees a video's right frames, in order, upright and in true colours."""

from fractions import Fraction
from itertools import product

import av
import numpy as np
import pytest
from av.stream import Disposition
from timed_pictures import RED, ROAD, SKY, colours_of, film, picture, sample, time_of, times_seen

import drivemosaic as dm
from drivemosaic.captioning.video.frames import read_chunk, read_every_frame
from drivemosaic.captioning.video.sampling import Sampling
from drivemosaic.drives.footage.errors import FootageError

QUIET = {"x265-params": "log-level=none"}


def assert_whole_and_in_order(clips, seconds, fps, speed=1):
    """`speed` is the pictures' seconds in a second of the clips."""
    rows = clips.to_dict("records")
    assert clips["end_s"].iloc[-1] == pytest.approx(seconds / speed, abs=0.01)
    every = [(clip["start_s"] + time, time_of(rgb)) for clip in rows for time, rgb in read_every_frame(clip)]
    expected = np.arange(seconds * fps) / fps
    assert np.array(every) == pytest.approx(
        np.c_[expected / speed, (expected * 10 + 1e-6) // 1 / 10], abs=0.01
    )
    for clip, frames in zip(rows, read_chunk(rows, Sampling(20, 80)), strict=True):
        times = np.array([time_of(pixels) for pixels in frames.pixels]) / speed
        assert times == pytest.approx(Sampling(20, 80).times(clip["start_s"], clip["end_s"]), abs=0.55)
        assert (np.diff(times) > 0).all()


@pytest.mark.parametrize(
    ("suffix", "clocks", "padding"),
    [
        (".ts", [0, 0], 0),
        (".ts", [600, 2], 0),
        (".ts", [0, 3600], 0),
        (".ts", [0, 10], 0),
        (".ts", [2**33 // 90_000 - 5, 50, 50], 0),
        (".ts", [0], 150_000),
        (".ts", [0, 0], 150_000),
        (".m2ts", [0, 0], 0),
    ],
)
def test_joined_and_padded_recordings_are_read_whole(tmp_path, suffix, clocks, padding):
    parts = [
        film(tmp_path / f".{number}{suffix}", 15, shown_from=15 * number, clock_from=clock).read_bytes()
        for number, clock in enumerate(clocks)
    ]
    (tmp_path / f"a{suffix}").write_bytes(b"".join(part + bytes(padding) for part in parts))
    clips = dm.clips(tmp_path)
    assert set(clips["read_as"]) == {"retimed" if len(clocks) > 1 else "plain"}
    assert_whole_and_in_order(clips, 15 * len(clocks), 5)


@pytest.mark.parametrize("padding", [30_000, 2_000_000])
def test_padding_before_a_transport_stream_is_skipped(tmp_path, padding):
    (tmp_path / "a.ts").write_bytes(bytes(padding) + film(tmp_path / ".a.ts", 15).read_bytes())
    assert_whole_and_in_order(dm.clips(tmp_path), 15, 5)


def test_joined_program_streams_are_read_whole(tmp_path):
    parts = [film(tmp_path / f".{at}.mpg", 10, shown_from=at, fps=25, codec="mpeg2video") for at in (0, 10)]
    (tmp_path / "a.mpg").write_bytes(b"".join(part.read_bytes() for part in parts))
    first, second = times_seen(dm.clips(tmp_path), 5)
    assert first + second == pytest.approx(range(1, 20, 2), abs=0.8)


CONTAINERS = {
    "a.mp4": {},
    "fragmented.mp4": {"muxer": {"movflags": "frag_keyframe+empty_moov"}},
    "faststart.mov": {"muxer": {"movflags": "faststart"}},
    "a.mkv": {},
    "a.avi": {},
    "a.wmv": {"codec": "wmv2"},
    "a.flv": {},
    "live.mkv": {"muxer": {"live": "1"}},
}


def film_two_parts(folder, name):
    return [film(folder / f".{name}", 12, shown_from=at, **CONTAINERS[name]).read_bytes() for at in (0, 12)]


@pytest.mark.parametrize("name", CONTAINERS)
def test_joined_files_of_which_only_the_first_would_be_read_are_refused(tmp_path, name):
    first, second = film_two_parts(tmp_path, name)
    starts = {"whole": first, "padded": first + bytes(5000), "cut": first[:-300]}
    for kind, start in starts.items():
        (tmp_path / f"{kind}-{name}").write_bytes(start + second)
    (tmp_path / name).write_bytes(first)
    clips = dm.clips(tmp_path)
    assert clips["clip_id"].tolist() == [f"{name}@0000s", f"{name}@0010s"]
    assert ["joined end to end" in reason for reason in clips.attrs["failed"].values()] == [True] * 3


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.avi", "a.wmv"])
def test_zeros_or_stale_data_after_a_whole_file_are_not_shown(tmp_path, name):
    first, second = film_two_parts(tmp_path, name)
    for kind, tail in {"zeros": bytes(999), "stale": second[99:]}.items():
        (tmp_path / f"{kind}-{name}").write_bytes(first + tail)
        start, end = times_seen(dm.clips(tmp_path / f"{kind}-{name}"), 5)
        assert start + end == pytest.approx(range(1, 12, 2), abs=0.8)


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.wmv", "a.flv", "live.mkv"])
def test_a_recording_whose_clock_starts_late_keeps_its_length(tmp_path, name):
    film(tmp_path / name, 12, clock_from=500, **CONTAINERS[name])
    assert dm.clips(tmp_path)["end_s"].tolist() == pytest.approx([10, 12])


@pytest.mark.parametrize(("name", "header_bytes"), [("a.flv", 13), ("live.mkv", 99)])
def test_a_live_recording_whose_clock_starts_again_is_refused(tmp_path, name, header_bytes):
    first, second = film_two_parts(tmp_path, name)
    (tmp_path / name).write_bytes(first + second[header_bytes:])
    with pytest.raises(dm.InputError, match="its clock starts again at 12 s"):
        dm.clips(tmp_path)


@pytest.mark.parametrize("stream_id", ["256", "300"])
def test_a_transport_stream_that_changes_its_codec_is_refused(tmp_path, stream_id):
    first = film(tmp_path / ".a.ts", 10).read_bytes()
    second = film(tmp_path / ".a.ts", 10, codec="hevc", options=QUIET, muxer={"mpegts_start_pid": stream_id})
    (tmp_path / "a.ts").write_bytes(first + second.read_bytes())
    with pytest.raises(dm.InputError, match="its codec changes from h264 to hevc at 10 s"):
        dm.clips(tmp_path)


@pytest.mark.parametrize("suffix", [".mkv", ".avi"])
def test_a_video_that_lacks_its_end_is_named(tmp_path, caplog, suffix):
    whole = film(tmp_path / f"a{suffix}", 30)
    dm.clips(tmp_path)
    assert "is missing" not in caplog.text
    whole.write_bytes(whole.read_bytes()[: whole.stat().st_size * 3 // 4])
    assert 10 < dm.clips(tmp_path)["end_s"].max() < 28 and "The end is missing from 1 video" in caplog.text


def test_an_mp4_that_was_never_finished_says_so(tmp_path):
    whole = film(tmp_path / "a.mp4", 3).read_bytes()
    (tmp_path / "a.mp4").write_bytes(whole[: whole.index(b"moov") - 4])
    with pytest.raises(dm.InputError, match="its index is missing"):
        dm.clips(tmp_path)


def test_slow_frames_at_the_end_of_a_variable_rate_are_listed(tmp_path):
    tenths = [*range(50), *range(50, 401, 50)]
    with av.open(str(tmp_path / "a.mp4"), "w") as container:
        stream = container.add_stream("h264", 10, width=80, height=48)
        for tenth in tenths:
            frame = av.VideoFrame.from_ndarray(picture(tenth / 10))
            frame.pts, frame.time_base = tenth, Fraction(1, 10)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    clips = dm.clips(tmp_path)
    assert clips["end_s"].iloc[-1] > 40 and 35 in times_seen(clips)[3]


@pytest.mark.parametrize("suffix", [".mp4", ".ts"])
def test_intra_refresh_loses_no_frame_after_a_seek(tmp_path, suffix):
    film(tmp_path / f"a{suffix}", 22, options={"g": "45", "x264-params": "intra-refresh=1:scenecut=0"})
    assert_whole_and_in_order(dm.clips(tmp_path), 22, 5)


def test_a_second_recording_under_other_stream_ids_is_not_dropped(tmp_path):
    parts = [
        film(tmp_path / f".{at}.ts", 10, shown_from=at, muxer={"mpegts_start_pid": str(256 + at)})
        for at in (0, 10)
    ]
    (tmp_path / "a.ts").write_bytes(b"".join(part.read_bytes() for part in parts))
    first, second = times_seen(dm.clips(tmp_path), 5)
    assert first + second == pytest.approx(range(1, 20, 2), abs=0.8)


@pytest.mark.parametrize(
    ("name", "codec", "options"),
    [("a.hevc", "hevc", QUIET), ("a.h264", "h264", {}), ("a.h264", "h264", {"bf": "0"})],
)
def test_a_raw_stream_is_timed_by_its_own_rate_or_by_fps(tmp_path, caplog, name, codec, options):
    film(tmp_path / name, 12, fps=10, codec=codec, options=options)
    assert_whole_and_in_order(own := dm.clips(tmp_path), 12, 10)
    assert_whole_and_in_order(slow := dm.clips(tmp_path, fps=4, earlier=own), 12, 10, speed=0.4)
    assert dm.clips(tmp_path, earlier=slow).equals(slow) and "no clock" not in caplog.text


@pytest.mark.parametrize(("name", "fps"), [("fcamera.hevc", 20), ("other.hevc", 25)])
def test_a_raw_stream_that_states_no_rate_is_commas_or_is_warned_of(tmp_path, caplog, name, fps):
    film(tmp_path / name, 10, codec="hevc", options={"x265-params": "log-level=none:vui-timing-info=0"})
    assert dm.clips(tmp_path)["end_s"].tolist() == [50 / fps]
    assert ("give `fps=`" in caplog.text) == (fps == 25)


def write_tracks(path, tracks):
    """Each is (codec, disposition, pictures)."""
    with av.open(str(path), "w") as container:
        streams = [container.add_stream(codec, 5, width=80, height=48) for codec, _, _ in tracks]
        for stream, (codec, disposition, _) in zip(streams, tracks, strict=True):
            stream.disposition = disposition
            stream.codec_context.pix_fmt = "rgb24" if codec == "png" else "yuv420p"
        for stream, (_, _, pictures) in zip(streams, tracks, strict=True):
            for pixels in pictures:
                container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels)))
            container.mux(stream.encode())
    return path


@pytest.mark.parametrize("other", ["cover art", "not the default", "a rear camera"])
def test_the_best_video_stream_is_used(tmp_path, other):
    drive = ("h264", Disposition.default, [picture(number / 5) for number in range(50)])
    noise = np.random.default_rng(0).integers(0, 256, (50, 48, 80, 3), np.uint8)
    tracks = {
        "cover art": [("png", Disposition.attached_pic, noise[:1]), drive],
        "not the default": [("h264", Disposition(0), noise), drive],
        "a rear camera": [drive, ("h264", Disposition.default, noise)],
    }
    assert_whole_and_in_order(dm.clips(write_tracks(tmp_path / "a.mp4", tracks[other])), 10, 5)


def write_still(path, frame, matrix=None, **tags):
    with av.open(str(path), "w") as container:
        stream = container.add_stream("h264", 1, {"qp": "0"}, width=frame.width, height=frame.height)
        stream.codec_context.pix_fmt = frame.format.name
        for name, value in tags.items():
            setattr(stream.codec_context, name, value)
            setattr(frame, name, value)
        if matrix is not None:
            stream.set_display_matrix(matrix)
        container.mux([*stream.encode(frame), *stream.encode()])
    return dm.clips(path).iloc[0].to_dict()


@pytest.mark.parametrize(("is_turned", "across", "down"), [*product([0, 1], [1, -1], [1, -1]), (0, 0, 0)])
def test_every_display_matrix_gives_an_upright_picture(tmp_path, is_turned, across, down):
    stored = picture(0)[:: down or 1, :: across or 1]
    a, b, c, d = (0, down, across, 0) if is_turned else (across, 0, 0, down)
    stored = np.ascontiguousarray(stored.swapaxes(0, 1) if is_turned else stored)
    matrix = [a << 16, b << 16, 0, c << 16, d << 16, 0, 0, 0, abs(across) << 30]
    clip = write_still(
        tmp_path / "a.mp4", av.VideoFrame.from_ndarray(stored).reformat(format="yuv420p"), matrix
    )
    assert colours_of(sample(clip).pixels[0]) == pytest.approx(np.array([SKY, RED, ROAD]), abs=6)
    assert clip["read_as"] == ("plain" if a * d - b * c > 0 else "mirrored")


def encode_pq(light):
    power = (light * 203 / 10_000) ** 0.1593017578125
    return ((0.8359375 + 18.8515625 * power) / (1 + 18.6875 * power)) ** 78.84375


def encode_hlg(light):
    display = light * 0.203
    scene = display * (display @ [0.2627, 0.678, 0.0593])[..., None] ** (1 / 1.2 - 1)
    bright = 0.17883277 * np.log(np.maximum(12 * scene - 0.28466892, 1e-9)) + 0.55991073
    return np.where(scene <= 1 / 12, np.sqrt(3 * scene), bright)


def ycbcr(signal, red=0.2627, blue=0.0593):
    luma = signal @ [red, 1 - red - blue, blue]
    return np.dstack(
        [luma, (signal[..., 2] - luma) / (2 - 2 * blue), (signal[..., 0] - luma) / (2 - 2 * red)]
    )


@pytest.mark.parametrize("kind", ["pq", "hlg", "ictcp", "bt2020", "constant luminance", "ycgco", "reserved"])
def test_hdr_and_every_colour_matrix_give_true_colours(tmp_path, kind):
    sdr = picture(0) / 255
    wide = sdr**2.4 @ np.array([[0.627, 0.329, 0.043], [0.069, 0.920, 0.011], [0.016, 0.088, 0.896]]).T
    lms = encode_pq(wide @ np.array([[1688, 2146, 262], [683, 2951, 462], [99, 309, 3688]]).T / 4096)
    ictcp = lms @ np.array([[2048, 2048, 0], [6610, -13613, 7003], [17933, -17390, -543]]).T / 4096
    planes, matrix, transfer, primaries = {
        "pq": (ycbcr(encode_pq(wide)), 9, 16, 9),
        "hlg": (ycbcr(encode_hlg(wide)), 9, 18, 9),
        "ictcp": (ictcp, 14, 16, 9),
        "bt2020": (ycbcr(wide ** (1 / 2.4)), 9, 14, 9),
        "constant luminance": (ycbcr(sdr), 10, 2, 2),
        "ycgco": (sdr @ np.array([[1, 2, 1], [-1, 2, -1], [2, 0, -2]]).T / 4, 8, 2, 2),
        "reserved": (ycbcr(sdr, 0.299, 0.114), 11, 2, 2),
    }[kind]
    samples = (256 * (planes * [219, 224, 224] + [16, 128, 128])).round().astype(np.uint16)
    frame = av.VideoFrame.from_ndarray(samples, "yuv444p16le", channel_last=True).reformat(
        format="yuv420p10le"
    )
    clip = write_still(
        tmp_path / "a.mp4", frame, colorspace=matrix, color_trc=transfer, color_primaries=primaries
    )
    assert colours_of(sample(clip).pixels[0]) == pytest.approx(np.array([SKY, RED, ROAD]), abs=8)
    assert clip["read_as"] == {16: "tone-mapped", 18: "tone-mapped", 14: "gamut-mapped", 2: "plain"}[transfer]


def test_reading_every_frame_of_a_video_that_is_cut_short_says_so(tmp_path):
    clip = dm.clips(film(tmp_path / "a.ts", 20)).iloc[1].to_dict()
    film(tmp_path / "a.ts", 14)
    with pytest.raises(FootageError, match="cut short"):
        list(read_every_frame(clip))
