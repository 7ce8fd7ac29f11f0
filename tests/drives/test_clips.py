import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from made_up import clock_frames, clock_video, seconds_shown

import drivemosaic as dm
from drivemosaic.captioning.video.frames import sample_frames
from drivemosaic.captioning.video.sampling import Sampling


def spans(table):
    return table[["start_s", "end_s"]].round(1).to_numpy().tolist()


@pytest.mark.parametrize(
    ("seconds", "expected"),
    [(0.1, [[0, 0.1]]), (10, [[0, 10]]), (10.4, [[0, 10.4]]), (25, [[0, 10], [10, 20], [20, 25]])],
)
def test_a_video_is_cut_into_ten_second_clips(tmp_path, seconds, expected):
    assert spans(dm.clips(clock_video(tmp_path / "a.mp4", seconds))) == expected


def test_drives_may_be_any_collection_of_paths_but_not_a_table(tmp_path):
    videos = [clock_video(tmp_path / name, seconds) for name, seconds in (("a.mp4", 2), ("b.mp4", 3))]
    clips = dm.clips(pd.Series(videos))
    assert spans(clips) == [[0, 2], [0, 3]]
    selection = dm.select(clips.assign(domain="all"), budget=1)
    for table in (clips, selection, [selection], None):
        with pytest.raises(dm.InputError, match="Give paths of videos or folders"):
            dm.clips(table)


def test_frame_folders_keep_number_order_and_take_fps(tmp_path, caplog):
    clock_frames(tmp_path / "a", [f"f{index}.png" for index in range(30)], np.arange(30) / 2)
    clips = dm.clips(tmp_path, fps=2)
    assert spans(clips) == [[0, 10], [10, 15]]
    assert seconds_shown(sample_frames(clips.iloc[0].to_dict(), Sampling(5, 64))).tolist() == [1, 3, 5, 7, 9]
    assert spans(dm.clips(tmp_path, earlier=clips)) == spans(clips), "the rate is remembered"
    assert not caplog.text
    assert spans(dm.clips(tmp_path)) == [[0, 3]]
    assert "`fps=`" in caplog.text


@pytest.mark.parametrize("name", ["CAM__{}000000.jpg", "{}.jpg", "{}.5.jpg", "{}000_front.jpg"])
def test_times_in_frame_names_are_the_clock(tmp_path, name):
    seconds = [0, 1, 2, 31, 32]
    clock_frames(tmp_path / "a", [name.format(1537291002 + s) for s in seconds], [0] * 5)
    assert spans(dm.clips(tmp_path)) == [[0, 10], [30, 33]]


@pytest.fixture
def fleet(tmp_path):
    for tint, name in enumerate(["week1/front.mp4", "week1/front.mov", "week2/front.mp4"]):
        clock_video(tmp_path / "fleet" / name, 2, tint=80 * tint)
    return tmp_path / "fleet"


def test_ids_are_readable_unique_and_survive_moves_and_arrivals(fleet):
    first = dm.clips(fleet)
    ids = ["week1/front.mov@0000s", "week1/front.mp4@0000s", "week2/front.mp4@0000s"]
    assert first["clip_id"].tolist() == ids
    moved = fleet.rename(fleet.with_name("archive"))
    clock_video(moved / "week0/front.mp4", 3)
    assert dm.clips(moved)["clip_id"].tolist() == ["week0/front.mp4@0000s", *ids]
    assert dm.clips(moved / "week2", earlier=first)["clip_id"].tolist() == ids[2:]
    assert dm.clips(moved / "week0", earlier=first)["clip_id"].tolist() == ["week0/front.mp4@0000s"]
    assert dm.clips(moved.parent, earlier=first)["clip_id"].tolist()[1:] == ids


def test_a_copy_keeps_the_ids_and_a_namesake_does_not(fleet):
    week1 = dm.clips(fleet / "week1")
    copy = shutil.copytree(fleet / "week1", fleet.with_name("copy"))
    assert dm.clips(copy, earlier=week1)["clip_id"].tolist() == week1["clip_id"].tolist()
    assert dm.clips(fleet / "week2", earlier=week1)["clip_id"].tolist() == ["../week2/front.mp4@0000s"]
    assert dm.clips([fleet, fleet / "week1"], earlier=week1)["clip_id"].nunique() == 3


def test_a_renamed_folder_keeps_its_ids_and_its_old_name_can_be_used_again(fleet):
    first = dm.clips(fleet)
    (fleet / "week2").rename(fleet / "week02")
    second = dm.clips(fleet, earlier=first)
    assert set(second["clip_id"]) == set(first["clip_id"])
    clock_video(fleet / "week2/front.mp4", 4)
    third = dm.clips(fleet, earlier=second).set_index("source")["clip_id"]
    assert third[second["source"]].tolist() == second["clip_id"].tolist() and third.nunique() == 4


def test_a_folder_beside_the_root_is_not_taken_for_it(tmp_path):
    for seconds, name in enumerate(["week41/a.mp4", "week42/b.mp4"], 1):
        clock_video(tmp_path / "fleet" / name, seconds)
    known = dm.clips(tmp_path / "fleet/week41")
    known = pd.concat([known, dm.clips(tmp_path / "fleet/week42", earlier=known)])
    assert set(dm.clips(tmp_path / "fleet/week42", earlier=known)["root"]) == {str(tmp_path / "fleet/week41")}
    archive = (tmp_path / "fleet").rename(tmp_path / "archive")
    moved = dm.clips(archive / "week42", earlier=known)
    assert moved[["clip_id", "root"]].to_numpy().tolist() == [
        ["../week42/b.mp4@0000s", str(archive / "week41")]
    ]


def test_a_file_that_is_copied_into_the_root_does_not_move_it(tmp_path):
    for seconds, name in enumerate(["week41/a.mp4", "week42/b.mp4"], 1):
        clock_video(tmp_path / name, seconds)
    known = dm.clips(tmp_path / "week41")
    shutil.copy(tmp_path / "week42/b.mp4", tmp_path / "week41")
    known = dm.clips(tmp_path, earlier=known)
    assert dm.clips(tmp_path / "week42", earlier=known)["clip_id"].tolist() == ["../week42/b.mp4@0000s"]


def test_files_that_lie_in_the_root_are_one_folder(fleet):
    assert dm.clips(fleet / "week1", group_by="folder")["drive_id"].tolist() == [".", "."]


def test_pyav_is_not_imported_by_two_threads_at_once(fleet):
    clock_frames(fleet / "frames", ["0.jpg", "1.jpg"], [0, 1])
    script = (
        "import sys, threading, drivemosaic as dm\n"
        "def note(event, details):\n"
        "    if event == 'import' and details[0] == 'av':\n"
        "        print(threading.current_thread().name)\n"
        "sys.addaudithook(note)\n"
        "dm.clips(sys.argv[1])"
    )
    result = subprocess.run([sys.executable, "-c", script, fleet], capture_output=True, text=True, check=True)
    assert result.stdout.split() == ["MainThread"]


def test_files_of_unknown_kinds_are_named_by_their_endings(fleet, run, tmp_path):
    for name in ("week1/front.LRV", "week1/front.gpx", "week2/front.sec"):
        (fleet / name).write_bytes(b"other")
    assert "end in '.lrv', '.sec'." in run("clips", fleet, "-o", tmp_path / "clips.csv").stderr


def test_clips_listed_from_another_root_exclude_the_same_footage(fleet):
    clock_video(fleet / "front.mp4", 3)
    pool = dm.clips(fleet).assign(domain="all")
    picked = dm.select(pool, 3, exclude=dm.clips(fleet / "week2")).table["drive_id"]
    assert sorted(picked) == ["front.mp4", "week1/front.mov", "week1/front.mp4"]


def test_clutter_is_passed_over_and_a_broken_video_is_named(fleet, run, tmp_path):
    (fleet / "week1/._front.mp4").write_bytes(b"resource fork")
    (fleet / "week1/front.jpg").write_bytes(b"thumbnail")
    (fleet / "week1/again").symlink_to(fleet)
    (fleet / "broken.mp4").write_bytes(b"no video")
    assert "broken.mp4" in run("clips", fleet, "-o", tmp_path / "clips.csv", code=1).stderr
    assert len(pd.read_csv(tmp_path / "clips.csv")) == 3


def test_metadata_joins_by_file_name_unless_that_is_ambiguous(fleet):
    side = pd.DataFrame({"source": ["front.mov", "week2\\front.mp4"], "city": ["rome", "oslo"]})
    assert dm.clips(fleet, metadata=side)["city"].fillna("").tolist() == ["rome", "", "oslo"]
    with pytest.raises(dm.InputError, match="fits both"):
        dm.clips(fleet, metadata=side.assign(source=["front.mov", "front.mp4"]))
    with pytest.raises(dm.InputError, match="No source in the metadata table matches"):
        dm.clips(fleet, metadata=side.assign(source=["x", "y"]))
