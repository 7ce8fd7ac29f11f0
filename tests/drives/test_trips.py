"""A drive is a trip: its cameras, its consecutive files and their copies."""

import shutil
from itertools import count

import av
import pandas as pd
import pytest
from chat_server import ChatServer
from made_up import clock_frames, clock_video

import drivemosaic as dm

_serial = count()


def record(path, seconds=20, created=None, **tags):
    """A video unlike any other."""
    clock_video(path, seconds, fps=1, size=(16, 16), codec="mpeg4")
    plain = path.rename(path.with_name(f".{path.name}"))
    with av.open(str(plain)) as source, av.open(str(path), "w") as copy:
        copy.metadata.update(comment=str(next(_serial)), **({"creation_time": created} if created else tags))
        stream = copy.add_stream_from_template(source.streams.video[0])
        for packet in source.demux():
            if packet.dts is not None:
                packet.stream = stream
                copy.mux(packet)
    plain.unlink()


def fleet_of(folder, *names, seconds=20):
    for name in names:
        record(folder / name, seconds)
    return folder


def grouped(clips):
    files = clips["clip_id"].str.rpartition("@")[0]
    return sorted(sorted(set(names)) for _, names in files.groupby(clips["drive_id"]))


@pytest.mark.parametrize(
    "names",
    [
        "trip{}/front.mp4 trip{}/left.mp4 trip{}/right.mp4",
        "trip{}_front.mp4 trip{}_rear.mp4 trip{}_cabin.mp4",
        "trip{}.mp4 trip{}-rear.mp4",
        "FrontCam_{}.mp4 RearCam_{}.mp4",
        "front/000{}.mp4 rear/000{}.mp4",
        "scene{}/CAM_FRONT.mp4 scene{}/CAM_FRONT_LEFT.mp4 scene{}/CAM_BACK.mp4",
        "run{}/cam0.mp4 run{}/cam1.mp4 run{}/camera_2.mp4",
        "run{}/ring_front_center/video.mp4 run{}/ring_side_left/video.mp4",
        "route--{}/fcamera.mp4 route--{}/ecamera.mp4",
        "camera_front_wide_120fov/{}.camera_front_wide_120fov.mp4 camera_rear_70fov/{}.camera_rear_70fov.mp4",
        "trip{}/front_wide_120.mp4 trip{}/front_tele_30.mp4 trip{}/rear_left_70.mp4",
        "camera_front_wide_120/clip{}.mp4 camera_rear_70/clip{}.mp4",
        "trip{}_front_3fa9c2d{}.mp4 trip{}_rear_77b1e0a{}.mp4",
        "straight{}/left.mp4 straight{}/right.mp4",
        "trip{}/FL.mp4 trip{}/FC.mp4 trip{}/RL.mp4",
        "trip{}/front_1080p.mp4 trip{}/left_mirror.mp4",
        "2026010{}_080000_road.mp4 2026010{}_080000_driver.mp4",
        "26010{}_080000_001_FH.MP4 26010{}_080000_001_FL.MP4",
        "stereo{}/left.mp4 stereo{}/right.mp4",
        "2026010{}_080000_NF.mp4 2026010{}_080000_NR.mp4",
        "2026_010{}_080000_001F.MP4 2026_010{}_080001_002R.MP4",
        "26010{}_080000_001_FH.MP4 26010{}_080000_001_RH.MP4",
        "2026010{}_080000_0001_N_A.MP4 2026010{}_080000_0001_N_B.MP4",
        "2026-01-0{}_08-00-00-front.mp4 2026-01-0{}_08-00-00-left_repeater.mp4",
        "F/FILE26010{}-080000F.MP4 R/FILE26010{}-080000R.MP4",
        "Front/NO2026010{}-080000-000001F.MP4 Back/NO2026010{}-080000-000001B.MP4",
    ],
)
def test_the_cameras_of_a_trip_are_one_drive_and_one_pick(tmp_path, names):
    trips = [sorted(names.replace("{}", str(trip)).split()) for trip in (1, 2)]
    clips = dm.clips(fleet_of(tmp_path, *trips[0], *trips[1]))
    assert grouped(clips) == trips
    assert dm.select(clips.assign(domain="all"), 1).available == {"all": 4}


@pytest.mark.parametrize(
    "names",
    [
        "20260105_080000_F.mp4 20260105_080020_F.mp4 20260105_080041_F.mp4",
        "2026_0105_080000_001.MP4 2026_0105_080019_002.MP4",
        "2026-01-05/23-59-50.mp4 2026-01-06/00-00-10.mp4",
        "week1/car7_2026-01-05T08-00-00.mp4 week2/car7_2026-01-05T08-00-20.mp4",
        "Normal/NO20260105-080000.mp4 Event/EV20260105-080020.mp4",
        "1767600000.mp4 1767600020.mp4",
        "05-01-2026_08-00-00.mp4 05-01-2026_08-00-20.mp4",
        "cont_rec/REC_2026_01_05_08_00_00_F.MP4 evt_rec/EVT_2026_01_05_08_00_20_F.MP4",
        "FILE260105-080000F.MP4 EMER260105-080020F.MP4",
        "GX010042.MP4 GX020042.MP4",
        "2026-01-05--08-00-00/0/fcamera.mp4 2026-01-05--08-00-00/1/fcamera.mp4",
        "0000001a--3c5f9e21ab--0/fcamera.mp4 0000001a--3c5f9e21ab--1/fcamera.mp4",
        "trip7_part1.mp4 trip7_part2.mp4",
    ],
)
def test_files_whose_times_and_lengths_meet_are_one_drive(tmp_path, names):
    clips = dm.clips(fleet_of(tmp_path, *names.split()))
    assert grouped(clips) == [sorted(names.split())]
    assert dm.select(clips.assign(domain="all"), len(clips)).table["clip_id"].is_unique


@pytest.mark.parametrize(
    "names",
    [
        "video_1.mp4 video_2.mp4 video_3.mp4",
        "clip_b.mp4 clip_f.mp4 clip_r.mp4",
        "left_turn.mp4 right_turn.mp4 turn_left.mp4 turn_right.mp4",
        "monday/front.mp4 tuesday/front.mp4 friday/rear.mp4",
        "20260105_080000_F.mp4 20260105_080100_F.mp4 20260105_170000_R.mp4",
        "car1/20260105_080000.mp4 car2/20260105_080020.mp4 car3/20260105_080000.mp4",
        "van_20260105_080000.mp4 bus_20260105_080020.mp4",
        "20260105_080000_car1.mp4 20260105_080020_car2.mp4",
        "20260105_080000_1041.mp4 20260105_080000_2277.mp4 20260105_080020_3980.mp4",
        "1500000001.mp4 1500000002.mp4",
        "left/001.mp4 right/001.mp4 straight/001.mp4 left/002.mp4 right/002.mp4",
        "left/a/front.mp4 right/a/front.mp4 go_straight/a/front.mp4",
        "001_left.mp4 001_right.mp4 001_straight.mp4",
        "front_10.mp4 front_20.mp4 front_3fa9c2d1.mp4",
        "front_000123.mp4 rear_000456.mp4 left_20260105.mp4",
        "front_street.mp4 side_street.mp4",
        "GX010042.MP4 GX010043.MP4 part1.mp4 part2.mp4",
        "20261399_080000.mp4 20261399_080020.mp4",
    ],
)
def test_unrelated_files_stay_apart(tmp_path, names):
    clips = dm.clips(fleet_of(tmp_path, *names.split()))
    assert sorted(clips["drive_id"].unique()) == sorted(names.split())
    assert clips["duplicate_of"].isna().all()


def test_lengths_decide_only_where_a_name_may_not_be_a_cameras(tmp_path):
    fleet_of(tmp_path, "trip/front.mp4", "city_centre.mp4", seconds=30)
    fleet_of(tmp_path, "trip/rear.mp4", "city_side.mp4", seconds=12)
    expected = [["city_centre.mp4"], ["city_side.mp4"], ["trip/front.mp4", "trip/rear.mp4"]]
    assert grouped(dm.clips(tmp_path)) == expected


def test_the_containers_time_joins_files_but_not_those_exported_at_once(tmp_path):
    for name, time in {"GRMN01": "08:00:00", "GRMN02": "08:00:20", "GRMN03": "09:00:00"}.items():
        record(tmp_path / f"card/{name}.MP4", created=f"2026-01-05T{time}Z")
    for name in "abc":
        record(tmp_path / f"exports/{name}.mp4", created="2026-02-01T12:00:00Z")
    first = dm.clips(tmp_path)
    assert [files for files in grouped(first) if len(files) > 1] == [["card/GRMN01.MP4", "card/GRMN02.MP4"]]
    assert dm.clips(tmp_path, earlier=first, group_by="auto").equals(first)


def test_the_frame_folders_of_a_trips_cameras_are_one_drive(tmp_path):
    for tint, folder in enumerate(["a/CAM_FRONT", "a/CAM_BACK", "b/CAM_FRONT"]):
        clock_frames(tmp_path / folder, ["0.png", "1.png"], [tint, tint])
    assert grouped(dm.clips(tmp_path, fps=1)) == [["a/CAM_BACK", "a/CAM_FRONT"], ["b/CAM_FRONT"]]


@pytest.fixture
def fleet(tmp_path):
    names = (f"car{trip % 2}/trip{trip}/{camera}.mp4" for trip in range(6) for camera in ("front", "rear"))
    return fleet_of(tmp_path / "fleet", *names)


def test_clips_says_what_it_grouped_and_ids_name_the_files(fleet, run, tmp_path):
    printed = run("clips", fleet, "-o", tmp_path / "clips.csv")
    assert "24 clips of 6 drives" in printed.stdout and "Grouped 12 files into 6 drives" in printed.stderr
    clips = pd.read_csv(tmp_path / "clips.csv").set_index("clip_id")
    assert clips["duplicate_of"]["car0/trip0/rear.mp4@0010s"] == "car0/trip0/front.mp4@0010s"


def test_the_front_camera_is_picked_unless_another_is_harder(fleet):
    clips = dm.clips(fleet).assign(domain="all")
    assert dm.select(clips, 12).table["clip_id"].str.contains("front").all()
    hard = "car1/trip3/rear.mp4@0010s"
    scores = clips[["clip_id"]].assign(score=(clips["clip_id"] != hard) * 1.0)
    first = dm.select(clips, 3, scores=scores, ranking="hardest")
    assert first.table["clip_id"][0] == hard
    assert dm.select(clips, 1, exclude=first).available == {"all": 9}, "nor its other view next week"


def test_copies_share_a_split_and_one_is_picked_whatever_their_ids(fleet):
    shutil.copytree(fleet / "car0", fleet / "backup")
    shutil.copy(fleet / "car1/trip1/rear.mp4", fleet / "saved.mp4")
    assert dm.clips(fleet)["drive_id"].nunique() == 6
    assert dm.select(dm.clips(fleet).assign(domain="all"), 1).available == {"all": 12}

    apart = dm.clips(fleet, group_by="file").assign(domain="all")
    splits = dm.split(apart, base=0.2, validation=0.25, test=0.25)
    assert splits.groupby("fingerprint")["split"].nunique().max() == 1 and splits["split"].nunique() > 2
    assert dm.select(apart, 1).available == {"all": 24}


@pytest.mark.parametrize(
    ("rule", "drives"), [("file", 12), ("folder", 6), (1, 2), ("2", 6), (r"car(\d)/", 2), ("vehicle", 3)]
)
def test_group_by_overrides_the_grouping(fleet, rule, drives):
    plain = dm.clips(fleet)
    side = plain[["clip_id"]].assign(vehicle=plain.index // 8)
    clips = dm.clips(fleet, group_by=rule, metadata=side)
    assert clips["drive_id"].nunique() == drives and clips["clip_id"].equals(plain["clip_id"])
    splits = dm.split(plain.merge(side), base=0, validation=0, test=0, group_by=rule)
    assert splits["drive_id"].equals(clips["drive_id"])


@pytest.mark.parametrize(
    ("rule", "cause"),
    [("truck-\\d", "fits none"), ("front", "no column"), ("(", "not a regular"), (5, "fits none")],
)
def test_a_rule_that_groups_nothing_is_refused(fleet, rule, cause):
    with pytest.raises(dm.InputError, match=cause):
        dm.clips(fleet, group_by=rule)


@pytest.mark.parametrize("key", ["clip_id", "source"])
def test_a_given_drive_id_wins_and_outlasts_a_forgotten_option(fleet, key):
    plain = dm.clips(fleet)
    fronts = plain[plain["duplicate_of"].isna()]
    given = dm.clips(fleet, metadata=fronts[[key]].assign(drive_id=fronts["clip_id"].str[:4]))
    assert given["drive_id"].tolist() == ["car0"] * 12 + ["car1"] * 12
    assert dm.clips(fleet, earlier=given)["drive_id"].equals(given["drive_id"])
    assert dm.clips(fleet, earlier=given, group_by="auto")["drive_id"].equals(plain["drive_id"])


def test_tables_that_name_a_drive_by_one_of_its_files_still_apply(fleet):
    rear = pd.DataFrame({"drive_id": ["car0/trip0/rear.mp4"]})
    clips = dm.clips(fleet, metadata=rear.assign(city="oslo")).assign(domain="all")
    assert clips["clip_id"][clips["city"] == "oslo"].str.startswith("car0/trip0/rear").tolist() == [True] * 2
    assert not dm.select(clips, 10, exclude=rear).table["clip_id"].str.contains("trip0").any()


def test_a_trip_that_goes_on_in_a_later_batch_keeps_its_name_and_its_captions(tmp_path):
    fleet = fleet_of(tmp_path / "fleet", "week1/20260105_080000.mp4", "week1/20260105_080040.mp4")
    with ChatServer() as server:
        first = dm.caption(fleet, tmp_path / "c.csv", url=server.url)
        record(fleet / "week2/20260105_080020.mp4")
        second = dm.caption(fleet / "week2", tmp_path / "c.csv", url=server.url)
        server.shutdown()
    assert (first["drive_id"].nunique(), len(server.requests)) == (2, 6)
    assert set(second["drive_id"]) == {"week1/20260105_080000.mp4"}
    assert len(second.merge(first, on=["clip_id", "caption"])) == 4


def test_a_batch_that_was_listed_on_its_own_follows_the_trips_that_it_goes_on(tmp_path):
    old = dm.clips(fleet_of(tmp_path, *(f"20260105_0{hour}0000_F.mp4" for hour in range(8))))
    new = dm.clips(fleet_of(tmp_path / "week2", *(f"20260105_0{hour}0020_F.mp4" for hour in range(9))))
    splits = dm.split(old, base=0, test=0.4)
    pool = dm.cluster(old.assign(city="oslo", split=splits["split"]), by="city")
    updated = dm.assign(pool, new.assign(city="oslo")).updated()
    assert dm.select(updated, 1).available == {"oslo": 2 * (splits["split"] == "pool").sum() + 2}
    both = dm.split(new, base=0, test=0.4, earlier=splits)
    assert both.groupby(both["clip_id"].str[:11])["split"].nunique().tolist() == [1] * 9


def test_split_refuses_other_footage_under_the_ids_of_its_earlier_output(tmp_path):
    first, second = (dm.clips(fleet_of(tmp_path / week, "car/front.mp4")) for week in ("a", "b"))
    with pytest.raises(dm.InputError, match="other clips under the ids 'car/front"):
        dm.split(second, base=0, earlier=dm.split(first, base=0))


@pytest.mark.parametrize("names", ["train val test", "trainval eval test", "train_set val_set test_set"])
def test_a_test_folder_beside_a_train_folder_is_held_out(tmp_path, names):
    fleet_of(tmp_path, *(f"set/{name}/a.mp4" for name in names.split()), "own/test/d.mp4", seconds=5)
    picked = dm.select(dm.clips(tmp_path).assign(domain="all"), 2)
    assert picked.available == {"all": 2}
    assert set(picked.table["drive_id"]) == {f"set/{names.split()[0]}/a.mp4", "own/test/d.mp4"}


def test_a_video_whose_creation_time_is_not_utf8_is_listed(tmp_path):
    # A muxer writes no such time, so another tag is renamed afterwards.
    record(path := tmp_path / "a.mkv", THIRTEEN_LONG="2024-05-??")
    renamed = path.read_bytes().replace(b"THIRTEEN_LONG", b"creation_time")
    path.write_bytes(renamed.replace(b"2024-05-??", b"2024-05-\xff\xfe"))
    clips = dm.clips(tmp_path)
    assert clips["clip_id"].tolist() == ["a.mkv@0000s", "a.mkv@0010s"]
    assert clips["file_created"].str.startswith("2024-05-").all()
