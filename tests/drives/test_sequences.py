"""Frame folders are read as the public data sets lay them out."""

import hashlib
import shutil
from datetime import datetime, timedelta

import av
import numpy as np
import pandas as pd
import pytest
from PIL import Image
from timed_pictures import colours_of, film, picture, sample, save_frames, time_of, times_seen

import drivemosaic as dm
from drivemosaic.captioning.video.frames import read_every_frame, report_gaps
from drivemosaic.drives.footage.errors import FootageError
from drivemosaic.drives.footage.sequences import has_order, split_names

JULY, AUGUST = 1_532_400_000, 1_535_380_000
LOGS = {"n015-2018-07-24-11-22-45+0800": JULY, "n008-2018-08-27-11-48-51-0400": AUGUST}


def token(number):
    return hashlib.md5(str(number).encode()).hexdigest()[:16]


def assert_drives(clips, drives, views, seconds):
    """Each view has `seconds` of footage, and shows them in order."""
    assert (clips["drive_id"].nunique(), clips["source"].nunique()) == (drives, drives * views)
    assert clips["drive_s"].tolist() == pytest.approx([seconds] * len(clips), abs=0.11)
    assert clips["duplicate_of"].isna().sum() == len(clips) / views
    for clip in clips.to_dict("records"):
        times, shown = zip(*((time, time_of(rgb)) for time, rgb in read_every_frame(clip)), strict=True)
        assert np.diff(shown) == pytest.approx(np.diff(times), abs=0.11) and len(times) > 1


@pytest.mark.parametrize(
    ("pattern", "sequences"),
    [
        ("seq{letter}_{frame:04d}.png", 3),
        ("seq{other}_{frame}.png", 3),
        ("{other:03d}_{frame:03d}.jpg", 3),
        ("{frame:03d}_{other}.jpg", 3),
        ("{frame:03d}_cam{other}.jpg", 3),
        ("{frame:03d}_{letter}.jpg", 3),
        ("{frame:03d}.{extension}", 3),
        ("{micros}_{other}.jpg", 3),
        ("{jittered}_{camera}.jpg", 3),
        ("log__{camera}__{jittered}.jpg", 3),
        ("{camera}_2016_12_01_13_30_{frame:02d}_287.jpg", 3),
        ("0{other:03d}{frame:03d}.jpg", 3),
        ("{hash}-{frame:07d}.jpg", 3),
        ("{hash:.8}-6f7d68ca-{frame:07d}.jpg", 3),
        ("{hash:.8}-6f7d68ca-{frame:04d}.jpg", 3),
        ("{turn:05d}_{camera}.jpg", 3),
        ("IMG_{past_9999:04d}.JPG", 1),
        ("{past_midnight:%H%M%S}.jpg", 1),
        ("{past_midnight:%H-%M-%S}.jpg", 1),
        ("20260105_0{other}0000_{frame:04d}.jpg", 3),
        ("15324{other}0000_{frame}.jpg", 3),
        ("clip{frame:03d}_{other}.jpg", 20),
        ("scene{frame}_{jittered}.jpg", 20),
        ("{frame}_{jittered}_cam{other}.jpg", 3),
        ("{frame:03d}_frame{other}.jpg", 20),
        ("153240000{other}_{frame}.jpg", 1),
        ("153240000{other}_{count:03d}000000.jpg", 1),
        ("2026-01-05_08-00-0{other}_{count:03d}.jpg", 1),
        ("{count}.jpg", 1),
        ("{count:07d}.jpg", 1),
        ("{count:03d}.{extension}", 1),
        ("{count:03d}_{camera}.jpg", 1),
        ("{count:03d}_x{frame}.5_y{other}.jpg", 1),
        ("{count:03d}_{unique}.jpg", 1),
        ("{count:03d}_{unique:.8}.jpg", 1),
        ("trip7_{count}-{unique:.6}.jpg", 1),
        ("{unique}_{count}.jpg", 1),
        ("{quarters}.jpg", 1),
        ("1.{count}.jpg", 1),
        ("frame{count:03d}_{later}.jpg", 1),
        ("{later}_{other}.jpg", 1),
        ("2026-01-05_08-0{other}-{frame:02d}.jpg", 1),
        ("20260105_080{other}{frame:02d}_000.jpg", 1),
        ("{letter}{alphabet}.jpg", 1),
    ],
)
def test_names_tell_which_frames_are_one_sequence(pattern, sequences):
    names = [
        [
            pattern.format(
                frame=frame,
                other=other,
                count=20 * other + frame,
                turn=3 * frame + other,
                past_9999=(9970 + 20 * other + frame) % 9999 + 1,
                past_midnight=datetime(2026, 1, 5, 23, 59, 30) + timedelta(seconds=20 * other + frame),
                quarters=(20 * other + frame) / 4,
                letter="ABC"[other],
                alphabet=chr(ord("a") + frame),
                camera=["center", "left", "right"][other],
                extension=["jpg", "png", "tif"][other],
                micros=(JULY + frame) * 10**6,
                jittered=(JULY + frame) * 10**6 + other,
                later=(JULY + 20 * other + frame) * 10**6,
                hash=token(other),
                unique=token(20 * other + frame),
            )
            for frame in range(20)
        ]
        for other in range(3)
    ]
    every = [name for some in names for name in some]
    expected = {1: [every], 3: names, 20: [list(some) for some in zip(*names, strict=True)]}[sequences]
    assert sorted(split_names(every[::-1]).values()) == sorted(expected)


@pytest.mark.parametrize("pattern", ["{:.8}.jpg", "frame_{}.jpg", "{}_front.jpg", "img-Z{:.7}x.jpg"])
def test_frames_that_only_a_hash_tells_apart_are_refused(tmp_path, pattern):
    save_frames(tmp_path / "hashed", {pattern.format(token(number)): number / 10 for number in range(20)})
    save_frames(tmp_path / "numbered", {"0.jpg": 0})
    clips = dm.clips(tmp_path)
    assert len(clips) == 1 and "give no order" in clips.attrs["failed"][str(tmp_path / "hashed")]


def test_random_numbers_give_no_order_and_a_clock_of_any_epoch_does():
    assert not has_order([f"{int(token(number)[:13], 16)}.jpg" for number in range(30)])
    for start in (10**11, 10**15):
        assert has_order([f"{start + 10**11 * number + number**2:016d}.jpg" for number in range(30)])


@pytest.mark.parametrize("line", ["{ms}", "{frame:05d} {seconds:.6f} 4.2"])
def test_a_file_of_unix_times_is_the_clock(tmp_path, line):
    save_frames(tmp_path, {f"{frame}.jpg": frame / 2 for frame in range(8)})
    times = {frame: JULY + frame / 2 for frame in range(8)}
    lines = [line.format(frame=frame, seconds=time, ms=int(1000 * time)) for frame, time in times.items()]
    (tmp_path / "times.txt").write_text("\n".join(["# time", *lines]), "utf-8-sig")
    assert_drives(dm.clips(tmp_path), 1, 1, 4)


def test_ros_nanoseconds_without_their_leading_zeros(tmp_path):
    stamps = [divmod(50_000_000 + 200_000_000 * number, 10**9) for number in range(15)]
    save_frames(tmp_path, {f"{JULY + s}.{ns}.jpg": s + ns / 1e9 for s, ns in stamps})
    assert_drives(dm.clips(tmp_path), 1, 1, 3)


def test_many_short_drives_with_their_cameras_in_one_folder():
    names = [
        f"{drive}_{frame:03d}_{camera}.jpg" for drive in range(9) for frame in range(4) for camera in (0, 1)
    ]
    found = split_names(names)
    assert len(found) == 18 and found["8_*_1"] == [f"8_{frame:03d}_1.jpg" for frame in range(4)]


def test_a_stray_image_is_no_frame():
    assert list(split_names(["cover.jpg", "1.jpg", "0.jpg"]).values()) == [["0.jpg", "1.jpg"]]


def test_nuscenes_has_a_drive_for_each_log(tmp_path):
    frames = {
        f"{kind}/{camera}/{log}__{camera}__{round((start + time + late) * 1e6)}.jpg": time
        for log, start in LOGS.items()
        for camera, late in (("CAM_FRONT", 0), ("CAM_BACK_LEFT", 0.03))
        for kind, times in (("samples", np.arange(4) / 2), ("sweeps", np.arange(4) / 2 + 0.2))
        for time in times
    }
    clips = dm.clips(save_frames(tmp_path, frames | {f"maps/{token(n)}.png": 0 for n in range(4)}))
    assert_drives(clips, 2, 4, 2)
    assert not clips.attrs["failed"]
    assert clips["clip_id"][clips["duplicate_of"].isna()].str.startswith("samples/CAM_FRONT/").all()
    front = dm.clips(tmp_path, include="CAM_FRONT", ignore="sweeps")
    assert front["clip_id"].tolist() == [
        f"samples/CAM_FRONT/{log}__CAM_FRONT__*@0000s" for log in sorted(LOGS)
    ]


def test_bare_times_that_lie_weeks_apart_are_two_drives(tmp_path):
    frames = {f"{start + time}.jpg": time for start in (JULY, AUGUST) for time in range(3)}
    assert_drives(dm.clips(save_frames(tmp_path, frames)), 2, 1, 3)


@pytest.mark.parametrize(
    "pattern",
    [
        "center_{at:%Y_%m_%d_%H_%M_%S}_{ms:03d}.jpg",
        "{at:%Y-%m-%dT%H-%M-%S.%f}.jpg",
        "{at:%Y%m%d%H%M%S}{ms:03d}.jpg",
        "{at:%s_%f}000.jpg",
        "{at:%Y%m%d_%H%M%S}_{ms}.jpg",
        "{at:%Y%m%d_%H%M%S}_{count:04d}.jpg",
        "{at:%Y-%m-%d %H.%M.%S}_{within:02d}.jpg",
    ],
)
def test_frames_that_are_named_by_date_and_time_are_timed_by_them(tmp_path, caplog, pattern):
    frames = {}
    for count in range(60):
        at = datetime(2025, 12, 31, 23, 59, 55) + timedelta(seconds=count / 5)
        frames[pattern.format(at=at, ms=at.microsecond // 1000, count=count, within=count % 5)] = count / 5
    assert_drives(dm.clips(save_frames(tmp_path, frames)), 1, 1, 12)
    assert "no clock" not in caplog.text


def test_a_date_that_all_frames_share_is_no_clock(tmp_path):
    frames = {f"20260105_080000_{count:03d}.jpg": count / 10 for count in range(20)}
    assert dm.clips(save_frames(tmp_path, frames))["fps"].tolist() == [10]


def test_dated_frames_of_several_weeks_are_a_drive_after_each_pause(tmp_path):
    starts = ["20260105_0800", "20260105_1700", "20260120_0800"]
    frames = {f"{start}0{time}.jpg": time + 3 * at for at, start in enumerate(starts) for time in range(3)}
    assert_drives(dm.clips(save_frames(tmp_path, frames)), 3, 1, 3)


def test_days_of_frames_keep_their_ids_as_others_come_and_go(tmp_path):
    def save_day(day):
        save_frames(tmp_path / "cam", {f"202601{day:02d}_08000{time}.jpg": day + time for time in range(3)})

    save_day(5), save_day(6)
    first = dm.clips(tmp_path)
    save_day(14)
    assert dm.clips(tmp_path, earlier=first)["clip_id"].tolist()[:2] == first["clip_id"].tolist()
    for path in [*tmp_path.glob("cam/20260105*"), *tmp_path.glob("cam/20260114*")]:
        path.unlink()
    assert dm.clips(tmp_path, earlier=first)["clip_id"].tolist() == first["clip_id"].tolist()[1:]


def test_no_clip_is_a_second_view_of_a_row_that_mixed_the_views(tmp_path):
    save_frames(
        tmp_path / "m",
        {f"{frame}{view}.png": frame / 10 + len(view) for frame in range(5) for view in ("", "_mask")},
    )
    fresh = dm.clips(tmp_path)
    mixed = fresh[:1].assign(clip_id="m@0000s", drive_id="m", source=str(tmp_path / "m"), fingerprint="0")
    assert dm.clips(tmp_path, earlier=mixed)["duplicate_of"].equals(fresh["duplicate_of"])


def test_argoverse_is_timed_by_its_nanoseconds(tmp_path):
    frames = {
        f"{token(log)}/sensors/cameras/{camera}/{315_970_000 * 10**9 + frame * 50_000_000}.jpg": frame / 20
        + at
        for log in range(2)
        for at, camera in enumerate(["ring_front_center", "stereo_front_left"], 2 * log)
        for frame in range(20)
    }
    assert_drives(dm.clips(save_frames(tmp_path, frames)), 2, 2, 1)


@pytest.mark.parametrize(
    ("folder", "times", "line"),
    [
        (
            "2011_09_26/2011_09_26_drive_000{}_sync/image_0{}/data",
            "timestamps.txt",
            "2011-09-26 13:02:{:012.9f}",
        ),
        ("sequences/0{}/image_{}", "times.txt", "{:e}"),
    ],
)
def test_kitti_is_timed_by_its_files_of_times(tmp_path, caplog, folder, times, line):
    for at, (drive, camera) in enumerate([(1, 2), (1, 3), (2, 2), (2, 3)]):
        frames = {f"{frame:010d}.png": frame / 5 + at for frame in range(1, 11)}
        images = save_frames(tmp_path / folder.format(drive, camera), frames)
        (images.parent / times).write_text("".join(f"{line.format(frame / 5)}\n" for frame in range(12)))
    assert_drives(dm.clips(tmp_path), 2, 2, 2)
    assert "no clock" not in caplog.text


@pytest.mark.parametrize(
    "pattern",
    ["{segment:03d}/images/{frame:03d}_{camera}.jpg", "image_{camera}/0{segment:03d}{frame:03d}.jpg"],
)
def test_waymo_exports_have_a_drive_for_each_segment_and_a_camera_for_each_clip(tmp_path, pattern):
    frames = {
        pattern.format(segment=segment, frame=frame, camera=camera): frame / 10 + 10 * camera + segment
        for segment in range(2)
        for camera in range(3)
        for frame in range(6)
    }
    assert_drives(dm.clips(save_frames(tmp_path, frames)), 2, 3, 0.6)


def test_sequences_keep_their_ids_when_they_move_grow_or_get_company(tmp_path):
    folder = save_frames(tmp_path / "fleet/day", {f"a_{n}.png": n for n in range(3)})
    alone = dm.clips(folder.parent)
    save_frames(folder, {f"b_{n}.png": n for n in range(1, 4)})
    both = dm.clips(folder.parent, earlier=alone)
    assert both["clip_id"].tolist() == ["day@0000s", "day/b_*@0000s"]
    moved = folder.parent.rename(tmp_path / "archive")
    save_frames(moved / "day", {"c_0.png": 0, "c_1.png": 1})
    third = dm.clips(moved, earlier=both)
    assert third["clip_id"].tolist() == [*both["clip_id"], "day/c_*@0000s"]
    save_frames(moved / "day", {"b_0.png": 0})
    assert dm.clips(moved, earlier=third)["clip_id"].equals(third["clip_id"])


def test_frames_that_are_named_by_hashes_are_not_sent_in_that_order(tmp_path):
    with pytest.raises(dm.InputError, match="named by hashes"):
        dm.clips(save_frames(tmp_path, {f"{token(n)}.jpg": n for n in range(4)}))


@pytest.mark.parametrize(
    ("patterns", "kept"),
    [
        ({"ignore": ["masks", "*_depth.png"]}, ["a/rgb/*", "b/front.mp4", "b/rear.mp4"]),
        ({"ignore": "*/masks/*", "include": "a/**/*.png"}, ["a/rgb/*", "a/rgb/*_depth"]),
        ({"include": ["front*", "a/masks/"]}, ["a/masks", "b/front.mp4"]),
        ({"include": "*.mp4", "ignore": "rear.*"}, ["b/front.mp4"]),
    ],
)
def test_patterns_leave_out_masks_and_cameras(tmp_path, run, patterns, kept):
    names = [name.format(n) for name in ("rgb/{}.png", "rgb/{}_depth.png", "masks/{}.png") for n in range(3)]
    fleet = save_frames(tmp_path / "masks/a", dict.fromkeys(names, 0)).parent
    film(fleet / "b/front.mp4", 1), film(fleet / "b/rear.mp4", 2)
    flags = [
        text for name, given in patterns.items() for each in np.ravel(given) for text in (f"--{name}", each)
    ]
    run("clips", fleet, "-o", tmp_path / "clips.csv", *flags)
    for clips in (dm.clips(fleet, **patterns), pd.read_csv(tmp_path / "clips.csv")):
        assert clips["clip_id"].tolist() == [f"{name}@0000s" for name in kept]


def test_a_pattern_may_be_a_whole_path_or_leave_out_a_folder_that_cannot_be_used(
    tmp_path, monkeypatch, caplog
):
    monkeypatch.chdir(tmp_path)
    for name in "abc":
        film(tmp_path / f"fleet/{name}/front.mp4", 1)
    (tmp_path / "fleet/navsim/navsim_logs").mkdir(parents=True)
    assert list(dm.clips("fleet").attrs["failed"]) == [str(tmp_path / "fleet/navsim")]
    clips = dm.clips("fleet", ignore=["fleet/a/", f"{tmp_path}/fleet/b/*.mp4", "nav*"])
    assert clips["clip_id"].tolist() == ["c/front.mp4@0000s"]
    assert not clips.attrs["failed"] and "fits" not in caplog.text


def test_a_pattern_that_fits_nothing_is_named(tmp_path, caplog):
    film(tmp_path / "front.mp4", 1)
    assert len(dm.clips(tmp_path, ignore="raer*")) == 1 and "'raer*'" in caplog.text
    with pytest.raises(dm.InputError, match=r"leave none of 'front\.mp4'"):
        dm.clips(tmp_path, include="front")
    with pytest.raises(dm.InputError, match="`ignore=`"):
        dm.clips(tmp_path, ignore=3)


@pytest.mark.parametrize(
    ("name", "kind", "black", "white"),
    [
        ("12-bit.png", "<u2", 0, 4095),
        ("10-bit.tif", "<u2", 0, 1023),
        ("big-endian.tif", ">u2", 0, 65535),
        ("thermal.png", "<u2", 7400, 7900),
        ("centikelvin.tif", ">u2", 29_000, 30_500),
        ("float.tif", "f4", 0, 1),
        ("signed.tif", "i4", -500, 900),
        ("colour.png", "rgb48be", 0, 4095),
    ],
)
def test_frames_of_more_than_eight_bits_are_visible(tmp_path, name, kind, black, white):
    for frame in range(5):
        # The first is dark, as in a tunnel.
        samples = black + picture(frame / 10 + 1) / 255 * (white - black) * (1 if frame else 0.1)
        if kind == "rgb48be":
            stored = av.VideoFrame.from_ndarray(samples.astype(np.uint16), "rgb48le").reformat(format=kind)
            encoder = av.CodecContext.create("png", "w")
            encoder.width, encoder.height, encoder.pix_fmt = 80, 48, kind
            (tmp_path / f"{frame}-{name}").write_bytes(
                b"".join(map(bytes, encoder.encode(stored) + encoder.encode()))
            )
        else:
            Image.fromarray(samples[..., 1].astype(kind)).save(tmp_path / f"{frame}-{name}")
    (clip,) = dm.clips(tmp_path, fps=2).to_dict("records")
    pixels = sample(clip).pixels
    assert [time_of(each) for each in pixels[1:]] == [1.1, 1.2, 1.3, 1.4] and clip["read_as"] == "levelled"
    assert colours_of(pixels[-1])[:, 1] == pytest.approx([130, 30, 110], abs=15)


def test_a_damaged_frame_is_named_and_costs_only_itself(tmp_path, caplog):
    save_frames(tmp_path, {f"{n}.jpg": n / 2 for n in range(20)})
    clips = dm.clips(tmp_path, fps=2)
    (tmp_path / "7.jpg").write_bytes((tmp_path / "7.jpg").read_bytes()[:700])
    assert times_seen(clips) == [[n / 2 for n in range(20) if n != 7]] and "7.jpg" in caplog.text
    (tmp_path / "10.jpg").write_bytes(b"")
    assert times_seen(clips, 1) == [[4.5]], "a neighbour stands in"
    for n in range(10):
        (tmp_path / f"{n}.jpg").write_bytes(b"")
    with pytest.raises(FootageError, match=r"0\.jpg \(not an image\)"):
        times_seen(clips)


@pytest.fixture(scope="module")
def sandbox(tmp_path_factory):
    dm.write_sandbox(root := tmp_path_factory.mktemp("sandbox") / "drives", 2)
    return root


@pytest.mark.parametrize(
    ("logs", "images"),
    [
        ("trainval_navsim_logs", "trainval_sensor_blobs/trainval"),
        ("trainval_navsim_logs", "trainval_sensor_blobs"),
        ("meta_datas", "sensor_blobs"),
        ("navsim_logs", "sensor_blobs/trainval/trainval"),
    ],
)
def test_navsims_downloads_are_openscene_roots(sandbox, tmp_path, logs, images):
    root = tmp_path / "download"
    shutil.copytree(sandbox / "navsim_logs", root / logs)
    shutil.copytree(sandbox / "sensor_blobs/trainval", root / images)
    clips, expected = dm.clips(root), dm.clips(sandbox)
    assert clips.drop(columns="source").equals(expected.drop(columns="source"))
    assert np.array_equal(*(sample(table.iloc[0].to_dict()).pixels for table in (clips, expected)))
    with pytest.raises(dm.InputError, match="download: it is an OpenScene root"):
        dm.clips(tmp_path)


@pytest.mark.parametrize("kept", [range(4), range(16, 20), [0, 1, 2, 3, 12, 13, 14, 15], range(20)])
def test_a_few_images_are_sent_at_their_true_rate_and_reported_once(sandbox, tmp_path, caplog, kept):
    root = shutil.copytree(sandbox, tmp_path / "drives")
    for log in dm.OpenScene(root).logs():
        for number, frame in enumerate(log.frames):
            if number % 20 not in kept:
                frame.image().unlink()
    clips = dm.clips(root).to_dict("records")
    assert [(len(frames.pixels), frames.fps) for frames in map(sample, clips)] == [(len(kept), 2)] * len(
        clips
    )
    report_gaps(clips)
    assert caplog.text.count(f"Images are missing from {len(clips)} clips") == (len(kept) < 20)
