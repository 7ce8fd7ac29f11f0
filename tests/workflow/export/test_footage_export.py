import csv
import errno
import os
import shutil
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import pandas as pd
import pytest
from made_up import contents
from openscene_roots import write_root
from PIL import Image

import drivemosaic as dm

BITS, SIZE = 10, (96, 64)


def picture(number):
    """The frame's number in a band of bits, under a blue sky, with a red block at the bottom left."""
    pixels = np.full((SIZE[1], SIZE[0], 3), 100, np.uint8)
    pixels[:16] = 70, 130, 230
    pixels[24:40, : 8 * BITS] = np.repeat(255 * (number >> np.arange(BITS) & 1), 8)[:, None]
    pixels[48:, :16] = 220, 20, 20
    return pixels


def number_on(pixels):
    assert pixels.shape == (SIZE[1], SIZE[0], 3)
    assert np.abs(pixels[[56, 8], [8, 88]] - [[220, 20, 20], [70, 130, 230]]).max() < 20
    return int((pixels[32, 4 : 8 * BITS : 8, 1] > 128) @ (1 << np.arange(BITS)))


def record(path, ticks=range(230), rate=10, codec="libx264", x264="keyint=13", turn=0, pix_fmt="yuv420p"):
    """Each frame shows its tick, of 1 / `rate` seconds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    options = (
        {"x264-params": f"scenecut=0:b-adapt=0:{x264}"} if codec == "libx264" else {"g": "13", "bf": "2"}
    )
    with av.open(str(path), "w") as container:
        stream = container.add_stream(codec, rate=rate, options=options)
        stream.codec_context.height, stream.codec_context.width = np.rot90(picture(0), -turn).shape[:2]
        stream.codec_context.pix_fmt = pix_fmt
        if turn:
            stream.set_display_rotation(90 * turn)
        for tick in ticks:
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(np.rot90(picture(tick), -turn)))
            frame.pts, frame.time_base = tick, 1 / Fraction(rate)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def play(path):
    """The number and the time of each frame, and the length. Nothing may hide in the file."""
    with av.open(str(path)) as container:
        stream, frames = container.streams.video[0], list(container.decode(video=0))
        assert (stream.codec_context.name, stream.frames) == ("h264", len(frames))
        assert not any(frame.rotation or frame.is_corrupt for frame in frames)
        numbers = [number_on(frame.to_ndarray(format="rgb24")) for frame in frames]
        return numbers, [frame.time for frame in frames], container.duration / 1e6


def packets_of(path):
    with av.open(str(path)) as container:
        return [bytes(packet) for packet in container.demux(video=0) if packet.size]


def files_in(folder):
    return {path.relative_to(folder).as_posix() for path in Path(folder).rglob("[!.]*") if path.is_file()}


@pytest.fixture(autouse=True)
def _in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def clips():
    """Three drives of one short clip each."""
    for number, name in enumerate("abc"):
        record(Path(f"fleet/{name}.mp4"), range(100 * number, 100 * number + 20))
    return dm.clips("fleet").assign(domain=["rain", "rain", "night"])


VIDEOS = {
    "b-frames.mp4": {},
    "no-b-frames.mp4": {"x264": "keyint=13:bframes=0:cabac=0"},
    "open-gop.mp4": {"x264": "keyint=15:open-gop=1"},
    "one-keyframe.mp4": {"x264": "keyint=999"},
    "ntsc.mov": {"rate": Fraction(30000, 1001), "ticks": range(650), "x264": "keyint=47"},
    "variable-rate.mp4": {"ticks": [tick for tick in range(230) if tick % 7 < 4 and not 95 < tick < 112]},
    "turned-left.mp4": {"turn": 1},
    "upside-down.mp4": {"turn": 2},
    "ten-bit.mp4": {"pix_fmt": "yuv444p10le"},
    "b-frames.avi": {},
    "no-b-frames.avi": {"x264": "keyint=13:bframes=0"},
    "mpeg-4.avi": {"codec": "mpeg4"},
    "matroska.mkv": {},
    "transport.ts": {},
    "open-gop.ts": {"x264": "keyint=15:open-gop=1"},
    "mpeg-2.ts": {"codec": "mpeg2video"},
}


@pytest.mark.parametrize("name", VIDEOS)
def test_videos_and_frames_hold_exactly_the_clips_seconds_upright(name):
    settings = {"ticks": range(230), "rate": 10} | VIDEOS[name]
    clips = dm.clips(record(Path(name), **settings))
    videos, images = (dm.export(clips, format, format=format) for format in ("videos", "frames"))
    assert len(videos) == 3
    for clip in videos.itertuples():
        ticks = [tick for tick in settings["ticks"] if clip.start_s <= tick / settings["rate"] < clip.end_s]
        seconds, interval = np.array(ticks) / float(settings["rate"]), 1 / float(settings["rate"])
        numbers, times, length = play(Path("videos", clip.filepath))
        assert (numbers, times[0]) == (ticks, 0)
        assert times[1:] == pytest.approx(seconds[1:] - clip.start_s, abs=0.99 * interval)
        assert length == pytest.approx(clip.end_s - clip.start_s, abs=0.99 * interval)
        own = images[images["clip_id"] == clip.clip_id]
        assert [number_on(np.asarray(Image.open(f"frames/{path}"))) for path in own["filepath"]] == ticks
        assert own["time_s"].tolist() == pytest.approx(seconds, abs=1e-3)


@pytest.mark.parametrize(("keyint", "least"), [(10, 100), (13, 87)])
def test_only_the_frames_beside_a_cut_are_encoded_again(keyint, least):
    source = record(Path("a.mp4"), x264=f"keyint={keyint}")
    written = dm.export(dm.clips(source)[1:2], "out", format="videos")
    own, camera = packets_of(Path("out", written["filepath"][0])), packets_of(source)
    assert sum(any(map(packet.endswith, camera)) for packet in own) >= least


def test_a_frame_folder_gives_a_video_or_its_own_images():
    Path("drive").mkdir()
    turned = Image.Exif()
    turned[0x0112] = 3
    for number in range(24):
        Image.fromarray(picture(number)).save(f"drive/{number}.png")
    Image.fromarray(picture(23)[::-1, ::-1]).save("drive/23.png", exif=turned)
    clip = dm.clips("drive", fps=2)[1:]
    video = dm.export(clip, "out", format="videos")["filepath"][0]
    assert play(f"out/{video}") == ([20, 21, 22, 23], [0, 0.5, 1, 1.5], 2)
    images = dm.export(clip, "out", format="frames")["filepath"]
    assert [number_on(np.asarray(Image.open(f"out/{path}"))) for path in images] == [20, 21, 22, 23]
    assert Path("out", images[0]).read_bytes() == Path("drive/20.png").read_bytes()
    assert files_in("out") == {"clips.csv", *images}


def test_frame_rate_thins_the_frames_evenly():
    clips = dm.clips(record(Path("a.mp4"), range(130)))
    assert dm.export(clips[1:], "out", format="frames", frame_rate=2)["time_s"].tolist() == [
        *np.arange(10, 13, 0.5)
    ]
    with pytest.raises(dm.InputError, match="needs `format='frames'`"):
        dm.export(clips, "out", format="videos", frame_rate=2)


def test_openscene_clips_give_the_images_on_disk_and_those_without_are_named(run):
    write_root(Path("root"), 44, images=[*range(20), 24, 25], data_split="trainval")
    clips = dm.clips("root")
    dm.write_table(clips[["clip_id"]], "ids.csv")
    assert "--drives" in run("export", "ids.csv", "--format", "videos", "-o", "out", code=2).stderr
    errors = run("export", "ids.csv", "--format", "videos", "--drives", "root", "-o", "out", code=1).stderr
    assert f"{clips['clip_id'][2]} has no front-camera image" in errors
    for path, count in zip(pd.read_csv("out/clips.csv")["filepath"], (20, 2), strict=True):
        with av.open(f"out/{path}") as container:
            assert (len(list(container.decode(video=0))), container.duration) == (count, 10e6)
    images = dm.export(clips[1:2], "out", format="frames", drives=dm.OpenScene("root"))
    assert images["time_s"].tolist() == [12, 12.5]
    with pytest.raises(dm.InputError, match=r"No clip can be exported.*no front-camera image"):
        dm.export(clips[2:], "none", format="frames")
    assert not Path("none").exists()


def test_moved_footage_is_found_by_its_bytes_and_other_footage_is_never_sent(clips):
    Path("fleet").rename("archive")
    with pytest.raises(dm.InputError, match="If it has moved, give `drives=`"):
        dm.export(clips, "out", format="videos")
    Path("archive/a.mp4").rename("archive/renamed.mp4")
    record(Path("archive/b.mp4"), range(500, 520))
    written = dm.export(clips, "out", format="videos", drives="archive")
    assert [play(f"out/{path}")[0][0] for path in written["filepath"]] == [0, 200]
    assert "has changed since it was listed" in written.attrs["failed"]["b.mp4@0000s"]
    by_id = dm.export(["c.mp4@0000s", "z"], "out", format="videos", drives="archive")
    assert (by_id["filepath"].tolist(), list(by_id.attrs["failed"])) == (["clips/c.mp4@0000s.mp4"], ["z"])


def test_a_video_that_is_cut_short_fails_only_the_clips_that_it_lacks():
    clips = dm.clips(record(Path("a.ts"))).drop(columns="fingerprint")
    Path("a.ts").write_bytes(Path("a.ts").read_bytes()[: Path("a.ts").stat().st_size * 2 // 3])
    for format in ("videos", "frames"):
        written = dm.export(clips, "out", format=format)
        assert set(written["clip_id"]) == {"a.ts@0000s"}
        assert ["cut short" in reason for reason in written.attrs["failed"].values()] == [True, True]


def test_it_resumes_after_a_full_disk_and_needs_no_footage_for_what_is_written(clips, monkeypatch):
    move = shutil.move

    def move_until_full(source, target):
        if Path(target).name == "clips.csv":
            raise OSError(errno.ENOSPC, "No space left on device")
        move(source, target)

    with monkeypatch.context() as patch:
        patch.setattr(shutil, "move", move_until_full)
        with pytest.raises(OSError, match="No space left"):
            dm.export(clips[:2], "out", format="videos")
    shutil.copytree("out", "copy", copy_function=shutil.copyfile)
    Path("fleet/a.mp4").unlink()
    os.truncate("copy/rain/b.mp4@0000s.mp4", 100)
    written = dm.export(clips, "copy", format="videos")
    assert [play(f"copy/{path}")[0][0] for path in written["filepath"]] == [0, 100, 200]


def test_an_export_among_the_drives_is_not_listed_as_new_footage(clips):
    dm.export(clips, "fleet/for-labelling", format="videos")
    assert dm.clips("fleet")["clip_id"].tolist() == clips["clip_id"].tolist()


def test_a_second_export_leaves_no_stale_file_of_ours_and_all_of_the_users(clips):
    dm.export(clips, "out", format="videos")
    users = ["rain/notes.txt", "rain/b.mp4@0000s.mp4", "fog/c.mp4@0000s.mp4"]
    Path("out/fog").mkdir()
    for name in users:
        Path("out", name).write_text("mine")
    written = dm.export(clips.assign(domain="fog"), "out", format="videos")
    assert "is not from `export`" in written.attrs["failed"]["c.mp4@0000s"]
    assert files_in("out") == {"clips.csv", "fog/a.mp4@0000s.mp4", "fog/b.mp4@0000s.mp4", *users}
    assert {Path("out", name).read_text() for name in users} == {"mine"}
    assert not Path("out/night").exists()
    pd.read_csv("out/clips.csv").assign(label="mine").to_csv("out/clips.csv")
    before = contents(Path("out"))
    with pytest.raises(dm.InputError, match=r"clips\.csv is not from `export`, or was edited"):
        dm.export(clips, "out", format="videos")
    assert contents(Path("out")) == before


def test_held_out_clips_leave_only_when_asked_and_then_lie_apart(clips):
    splits = pd.DataFrame({"drive_id": clips["drive_id"], "split": ["pool", "test", "base"]})
    with pytest.raises(dm.InputError, match=r"in validation or test.*'b\.mp4@0000s'"):
        dm.export(clips, "out", format="videos", splits=splits)
    assert not Path("out").exists()
    written = dm.export(clips, "out", format="videos", splits=splits, held_out="include")
    assert written.loc[1, ["filepath", "split"]].tolist() == ["held-out/rain/b.mp4@0000s.mp4", "test"]
    dm.export("out/clips.csv", "out", format="videos", held_out="skip")
    assert files_in("out") == {"clips.csv", "rain/a.mp4@0000s.mp4", "night/c.mp4@0000s.mp4"}


def test_any_names_give_safe_distinct_files_and_a_table_that_stays_text(clips):
    names = ["../up", "/root", "a/b", "a_b", "A_B", "nul", "..", "=1+1", "雨" * 200, "雨" * 201, "clips.csv"]
    table = clips.iloc[[0] * len(names)].assign(clip_id=names, domain=names, caption="=SUM(A1)")
    table = table.assign(**{"tags": "x", "frames": 20, "filepath": "old", "gps.lat": 1, "_own": 2})
    dm.export(table, "deep/out", format="videos")
    with Path("deep/out/clips.csv").open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    paths = [row["filepath"] for row in rows]
    assert files_in("deep") == {"out/clips.csv", *(f"out/{path}" for path in paths)}
    for parts in zip(*(path.casefold().split("/") for path in paths), strict=True):
        assert len(set(parts) - {"nul", "nul.mp4"}) == len(names)
    assert {row["caption"] for row in rows} == {"'=SUM(A1)"}
    assert dm.read_table("deep/out/clips.csv", "clips")["domain"].tolist() == names
    renamed = {"original_tags", "original_frames", "original_filepath", "gps_lat", "original__own"}
    assert set(rows[0]) - set(table) == renamed


@pytest.mark.parametrize("format", ["videos", "frames"])
def test_the_export_names_no_local_path_model_or_prompt(clips, format, caplog):
    caplog.set_level("INFO", "drivemosaic")
    secret = {"prompt": "secret", "model": "secret", "weights": "secret", "asked_wet": "secret?"}
    paths = {
        "lidar": [None, None, "/secret/a.pcd"],
        "cameras": [["front"], ["C:\\secret\\a.jpg"], []],
        "share": "\\\\secret\\a",
        "notes": "~/secret.txt",
        "link": "file:///secret",
    }
    kept = {"caption": "Rain.", "wet": True, "weather": "rain / fog", "ticket": "https://example.org/7"}
    written = dm.export(clips.assign(**secret, **paths, **kept), "out", format=format)
    for content in (path.read_bytes() for path in Path("out").rglob("*") if path.is_file()):
        assert b"secret" not in content and os.fsencode(Path.cwd()) not in content
    assert list(pd.read_csv("out/clips.csv")) == list(written)
    assert {"clip_id", "drive_id", "start_s", "end_s", *kept} <= set(written) and "file_stamp" not in written
    assert all(repr(name) in caplog.text for name in paths)


def test_an_exports_own_table_exports_again_and_needs_the_drives_only_for_new_files(clips):
    dm.export(clips, "out", format="videos")
    before = files_in("out")
    assert not dm.export("out/clips.csv", "out", format="videos").attrs["failed"]
    with pytest.raises(dm.InputError, match=r"have no source\. Say where"):
        dm.export("out/clips.csv", "copy", format="videos")
    with pytest.raises(dm.InputError, match="not among any `drives=`"):
        dm.export("out/clips.csv", "out", format="frames")
    Path("fleet/a.mp4").rename("fleet/renamed.mp4")
    dm.export("out/clips.csv", "copy", format="videos", drives="fleet")
    assert files_in("copy") == files_in("out") == before


@pytest.mark.parametrize("folder", ["fleet", "fleet/week42"])
def test_a_folder_of_drives_is_refused_as_the_output(clips, folder):
    record(Path("fleet/week42/d.mp4"), range(20))
    before = contents(Path("fleet"))
    with pytest.raises(dm.InputError, match="holds drives"):
        dm.export(clips, folder, format="videos")
    assert contents(Path("fleet")) == before


@pytest.mark.parametrize("format", ["videos", "frames"])
def test_files_follow_a_renamed_domain_without_their_footage(clips, format):
    before = dm.export(clips, "out", format=format)
    Path("fleet/a.mp4").unlink()
    after = dm.export(clips.replace({"domain": {"rain": "wet"}}), "out", format=format)
    assert after["filepath"].tolist() == before["filepath"].str.replace("rain/", "wet/").tolist()
    assert files_in("out") == {"clips.csv", *after["filepath"]}


def test_an_export_never_removes_the_footage_that_it_is_cut_from(clips):
    dm.export(clips, "out", format="videos")
    before = contents(Path("out"))
    with pytest.raises(dm.InputError, match="holds drives"):
        dm.export(dm.clips("out"), "out", format="frames")
    assert contents(Path("out")) == before


@pytest.mark.parametrize("name", ["a.mp4", "a.ts"])
def test_what_a_camera_writes_between_the_pictures_stays_behind(name):
    """x264 signs a stream in the kind of SEI message in which some dashcams log their position."""
    source = record(Path(name), range(20), x264="keyint=10")
    written = Path("out", dm.export(dm.clips(source), "out", format="videos")["filepath"][0])
    assert b"x264 - core" in source.read_bytes() and b"x264 - core" not in written.read_bytes()
    assert play(written)[0] == list(range(20))


def test_an_image_s_xmp_data_stays_behind():
    Path("drive").mkdir()
    for number in range(4):
        Image.fromarray(picture(number)).save(f"drive/{number}.jpg", xmp=b'<x exif:GPSLatitude="59,55N"/>')
    written = dm.export(dm.clips("drive", fps=2), "out", format="frames")["filepath"]
    assert [b"GPSLatitude" in Path("out", path).read_bytes() for path in written] == [False] * 4


def test_a_domain_s_new_case_loses_no_file_on_a_disk_that_ignores_case(clips):
    dm.export(clips[:1], "out", format="videos")
    if not Path("out/Rain").exists():
        Path("out/Rain").symlink_to("rain")
    written = dm.export(clips[:1].assign(domain="Rain"), "out", format="videos")
    assert play(Path("out", written["filepath"][0]))[0] == list(range(20))
