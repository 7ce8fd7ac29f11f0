"""Nothing is lost, nothing is done twice, and nothing mixes."""

import asyncio
import json
import os
import shutil
import subprocess
import sys
import threading
import time

import av
import pandas as pd
import pytest
from chat_server import QWEN
from made_up import clock_frames, clock_video

import drivemosaic as dm
from drivemosaic.cli import terminal
from drivemosaic.drives.grouping import group_duplicates


@pytest.mark.parametrize("name", ["c.parquet", "c.csv", "c.jsonl"])
def test_only_new_clips_are_captioned_even_after_a_move(server, fleet, tmp_path, name):
    first = dm.caption(fleet, tmp_path / name, url=server.url)
    assert first["caption"].tolist() == [f"Clip {number} has 20 frames." for number in (0, 1, 2)]
    moved = fleet.rename(tmp_path / "moved")
    clock_video(moved / "week2/a.mp4", 5)
    dm.caption(moved / "week2", tmp_path / name, url=server.url)
    last = dm.caption(moved, tmp_path / name, url=server.url)
    assert len(server.requests) == 4
    assert last["clip_id"].tolist() == [*first["clip_id"], "week2/a.mp4@0000s"]
    assert last["source"].str.startswith(str(moved)).all()
    assert last.dtypes.to_dict() == first.dtypes.to_dict() and list(last) == list(first)


def test_sources_stay_right_through_weekly_runs_and_partial_copies(server, tmp_path):
    fleet = tmp_path / "weeks"
    for seconds, name in enumerate(["week41/a.mp4", "week41/b.mp4", "week42/c.mp4"], 1):
        clock_video(fleet / name, seconds)
    (tmp_path / "copy").mkdir()
    shutil.copy(fleet / "week41/a.mp4", tmp_path / "copy")
    for folder in ("weeks/week41", "weeks/week42", "weeks/week42", "weeks/week41", "copy", "weeks"):
        captions = dm.caption(tmp_path / folder, tmp_path / "weekly.csv", url=server.url)
        assert all(map(os.path.exists, captions["source"]))
    assert sorted(captions["clip_id"]) == ["../week42/c.mp4@0000s", "a.mp4@0000s", "b.mp4@0000s"]


def test_footage_keeps_its_captions_when_its_old_name_is_used_again(server, tmp_path):
    inbox, output = tmp_path / "weeks/inbox", tmp_path / "weekly.csv"
    clock_video(inbox / "a.mp4", 1)
    dm.caption(inbox.parent, output, url=server.url)
    inbox.rename(inbox.with_name("week41"))
    clock_video(inbox / "a.mp4", 2)
    for _ in range(2):
        sources = dm.caption(inbox.parent, output, url=server.url).set_index("clip_id")["source"]
        assert sources["inbox/a.mp4@0000s"] == str(tmp_path / "weeks/week41/a.mp4")
        assert len(sources) == len(server.requests) == 2


def test_one_view_is_picked_whichever_camera_came_first(server, tmp_path):
    for seconds, camera in [(2, "rear"), (2.5, "front"), (2.5, "front")]:
        if not (path := tmp_path / f"weeks/trip7/{camera}.mp4").exists():
            clock_video(path, seconds)
        captions = dm.caption(tmp_path / "weeks", tmp_path / "weekly.csv", url=server.url)
    assert captions["duplicate_of"].notna().sum() == 1
    each_other = captions.assign(duplicate_of=captions["clip_id"][::-1].to_numpy())
    assert len(set(group_duplicates(each_other))) == 1


def test_a_later_copy_stays_the_duplicate_whatever_its_name(server, tmp_path):
    fleet, output = tmp_path / "weeks", tmp_path / "weekly.csv"
    clock_video(fleet / "b.mp4", 1)
    dm.caption(fleet, output, url=server.url)
    shutil.copy(fleet / "b.mp4", fleet / "a.mp4")
    for _ in range(2):
        assert dm.caption(fleet, output, url=server.url)["duplicate_of"].dropna().tolist() == ["b.mp4@0000s"]


def test_a_copy_is_picked_once_its_original_is_deleted(server, tmp_path):
    fleet, output = tmp_path / "weeks", tmp_path / "weekly.csv"
    clock_video(fleet / "inbox/a.mp4", 1)
    dm.caption(fleet, output, url=server.url)
    shutil.copytree(fleet / "inbox", fleet / "week41")
    dm.caption(fleet, output, url=server.url)
    shutil.rmtree(fleet / "inbox")
    pool = dm.caption(fleet, output, url=server.url).assign(domain="all")
    assert dm.select(pool, 1).table["clip_id"].tolist() == ["week41/a.mp4@0000s"]


def test_a_table_saved_with_decimal_commas_is_continued(server, tmp_path):
    output = tmp_path / "weekly.csv"
    clock_video(tmp_path / "weeks/a.mp4", 2.4)
    dm.caption(tmp_path / "weeks", output, url=server.url).to_csv(output, sep=";", decimal=",", index=False)
    again = dm.caption(tmp_path / "weeks", output, url=server.url)
    assert (again["drive_s"].tolist(), again.attrs["failed"], len(server.requests)) == ([2.4], {}, 1)


def test_a_finished_job_opens_no_video_and_needs_no_server(server, caption, monkeypatch, tmp_path):
    assert "Captioned 3 clips in 0:0" in caption().stderr
    before, server.is_down = (tmp_path / "c.csv").read_bytes(), True
    monkeypatch.delattr(av, "open")
    assert "0 clips to caption, 3 done before" in caption().stderr
    assert (tmp_path / "c.csv").read_bytes() == before


def test_a_killed_job_repeats_only_what_was_in_flight(server, caption, fleet, tmp_path):
    killed, journal = threading.Event(), tmp_path / "c.csv.journal"
    server.fault = lambda request: "Too late." if request.clip == 1 and killed.wait(60) else None
    command = [
        sys.executable,
        "-m",
        "drivemosaic",
        "caption",
        fleet,
        "-o",
        tmp_path / "c.csv",
        "--url",
        server.url,
    ]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as first:
        try:
            while len(server.requests) < 3 or not journal.exists() or journal.read_text().count("Clip ") < 2:
                assert first.poll() is None
                time.sleep(0.02)
            assert "Another job" in caption(code=2).stderr
        finally:
            first.kill()
    killed.set()
    server.fault = lambda request: None
    with journal.open("a") as file:
        file.write('\n{"clip_id": "half a li')
    assert "--prompt" in caption("--prompt", "Other?", code=2).stderr
    caption()
    assert server.clips_asked() == [0, 1, 1, 2]
    assert pd.read_csv(tmp_path / "c.csv")["caption"].str[5].tolist() == ["0", "1", "2"]
    assert not journal.exists()


def test_a_full_disk_stops_the_job_and_keeps_what_it_has(server, caption, fleet, tmp_path):
    # A limit on the size of files makes writes fail part of the way, as a full disk does.
    limited = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (1500, 1500))\n"
    limited += "from drivemosaic.cli.app import main; main()"
    arguments = ["caption", fleet, "-o", tmp_path / "c.csv", "--url", server.url, "--concurrency", "1"]
    stopped = subprocess.run(
        [sys.executable, "-B", "-c", limited, *arguments], capture_output=True, text=True
    )
    assert stopped.returncode == 1 and "Cannot write" in stopped.stderr and "Traceback" not in stopped.stderr
    whole = [line for line in (tmp_path / "c.csv.journal").read_text().splitlines()[2:] if line.endswith("}")]
    saved = [int(json.loads(line)["caption"][5]) for line in whole]
    assert 0 < len(saved) < 3
    server.requests.clear()
    caption()
    assert sorted([*saved, *server.clips_asked()]) == [0, 1, 2]
    assert len(pd.read_csv(tmp_path / "c.csv")) == 3


def test_ctrl_c_leaves_a_table_and_no_thread_even_in_a_notebook(server, fleet, tmp_path):
    def interrupt(done, total):
        if done:
            raise KeyboardInterrupt

    async def cell():
        with pytest.raises(KeyboardInterrupt):
            dm.caption(fleet, tmp_path / "c.csv", url=server.url, batch_size=1, on_progress=interrupt)

    asyncio.run(cell())
    assert len(pd.read_csv(tmp_path / "c.csv")) > 0
    assert not [
        thread for thread in threading.enumerate() if thread.name.startswith(("decoder", "captioner"))
    ]


def test_a_journal_of_another_format_is_refused(caption, tmp_path):
    (tmp_path / "c.csv.journal").write_text('{"format_version": 2, "settings": {}}')
    assert "format" in caption(code=2).stderr


def test_changed_footage_is_captioned_again_and_added_columns_stay(server, caption, fleet, tmp_path):
    video = clock_video(fleet / "b.mp4", 3)
    clock_frames(fleet / "frames", [f"{index}.png" for index in range(6)], range(6))
    caption()
    pd.read_csv(tmp_path / "c.csv").assign(note="mine").to_csv(tmp_path / "c.csv", index=False)
    before = video.stat()
    video.write_bytes(video.read_bytes().replace(b"x264", b"y264"))
    os.utime(video, ns=(before.st_atime_ns, before.st_mtime_ns))
    with (fleet / "frames/1.png").open("ab") as frame:
        frame.write(b"longer")
    (fleet / "week1/a.mp4").touch()
    assert "The footage of 2 clips has changed" in caption().stderr
    assert pd.read_csv(tmp_path / "c.csv")["note"].fillna("").tolist() == ["", "", "mine", "mine", "mine"]
    clock_video(fleet / "week1/a.mp4", 10)
    caption()
    assert (len(pd.read_csv(tmp_path / "c.csv")), len(server.requests)) == (3, 8)


def test_captions_of_other_settings_never_mix(server, caption, fleet, run, tmp_path):
    caption()
    before = (tmp_path / "c.csv").read_bytes()
    for flag, *value in [
        ("--prompt", "Other?"),
        ("--model", "other"),
        ("--media", "images"),
        ("--frames", 10),
        ("--frame-size", 224),
        ("--max-pixels", 50_000),
        ("--max-tokens", 50),
        ("--all-frames",),
    ]:
        assert f"was captioned with {flag}" in caption(flag, *value, code=2).stderr
    assert "would be lost" in run("clips", fleet, "-o", tmp_path / "c.csv", code=2).stderr
    clock_video(fleet / "b.mp4", 3)
    server.models = {"Qwen/Qwen2.5-VL-7B-Instruct": ""}
    assert "was captioned with --model" in caption(code=2).stderr
    assert (tmp_path / "c.csv").read_bytes() == before
    server.models = {QWEN: "/models/tuned"}
    assert "is now /models/tuned" in caption().stderr


def test_a_dry_run_counts_what_is_left_and_writes_nothing(server, fleet, run, tmp_path):
    dm.caption(fleet, tmp_path / "c.csv", url=server.url)
    clock_video(fleet / "b.mp4", 13.5, size=(640, 360))
    (fleet / "empty.MOV").touch()
    cut = clock_video(fleet / "cut.mp4", 10, options={"movflags": "faststart"})
    os.truncate(cut, cut.stat().st_size * 4 // 5)
    before = {path: path.read_bytes() for path in tmp_path.glob("*.*")}
    printed = run("caption", fleet, "-o", tmp_path / "c.csv", "--backend", "vllm", "--dry-run", code=1).stdout
    assert "2 clips to caption: up to 27 frames" in printed
    assert "empty.MOV: it is empty" in printed and "cut.mp4@0000s" in printed
    assert {path: path.read_bytes() for path in tmp_path.glob("*.*")} == before
    left = dm.caption(fleet, tmp_path / "new.csv", url=server.url, prompt="Go.", dry_run=True)
    assert left["input_tokens"][:2].tolist() == pytest.approx([1440, 4 * 144], abs=25)


def test_progress_gives_the_rate_and_the_time_left(monkeypatch, capsys):
    now = [0]
    monkeypatch.setattr(terminal, "time", type("Clock", (), {"monotonic": lambda: now[0]}))
    with terminal.progress("Captioning", "clips") as report:
        for now[0], done in [(10, 0), (30, 50)]:
            report(done, 1000)
    assert capsys.readouterr().err == "Captioning: 50 of 1,000, 2.50 clips a second, 0:06:20 left\n"
