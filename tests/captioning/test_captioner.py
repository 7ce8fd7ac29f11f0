"""A captioner from outside the package gets all that the built-in ones do."""

import threading

import pytest
from made_up import clock_video, seconds_shown

import drivemosaic as dm
from drivemosaic.captioning.backends.base import Captioner, RefusalError


class Clock(Captioner):
    def __init__(self, **answers):
        self.answers, self.asked = answers, []

    def caption(self, frames, prompt):
        clip = int(seconds_shown(frames).mean() // 10)
        self.asked.append(clip)
        return self.answers.get(f"clip{clip}", f"{prompt} Clip {clip}, in {len(frames.pixels)} frames.")


def test_its_captions_are_checked_stored_and_resumed(fleet, tmp_path):
    declining, willing = Clock(clip1="I'm sorry, I can't help with that."), Clock()
    first = dm.caption(fleet, tmp_path / "c.csv", backend=declining, prompt="When?")
    assert first["caption"].tolist() == ["When? Clip 0, in 4 frames.", "When? Clip 2, in 4 frames."]
    assert list(first.attrs) == ["failed"] and "declined" in first.attrs["failed"]["week1/a.mp4@0010s"]
    second = dm.caption(fleet, tmp_path / "c.csv", backend=willing, prompt="When?")
    assert (willing.asked, second["model"].tolist()) == ([1], ["Clock"] * 3)


def test_its_defaults_yield_to_options_and_identify_its_captions(fleet, tmp_path):
    class Tuned(Clock):
        def defaults(self, config):
            return {"model": "clock-2", "frames": 6, "prompt": "Now?"}

    captions = dm.caption(fleet, tmp_path / "c.csv", backend=Tuned(), prompt="When?")
    assert captions.loc[0, ["caption", "model"]].tolist() == ["When? Clip 0, in 6 frames.", "clock-2"]
    with pytest.raises(dm.InputError, match="was captioned with `model=` 'clock-2'"):
        dm.caption(fleet, tmp_path / "c.csv", backend=Clock(), prompt="When?", frames=6)


def test_options_that_it_cannot_honour_are_refused(fleet):
    with pytest.raises(dm.InputError, match="Clock sends images"):
        dm.caption(fleet, backend=Clock(), media="video")
    with pytest.raises(dm.InputError, match="`url=` is for `backend='server'`, not Clock"):
        dm.caption(fleet, backend=Clock(), url="http://127.0.0.1")
    with pytest.raises(dm.InputError, match="returned NoneType"):
        dm.caption(fleet, backend=Clock(clip0=None))


def test_a_refusal_fails_one_clip_and_a_bug_stops_the_job(fleet):
    class Failing(Clock):
        def caption(self, frames, prompt):
            if "Clip 1" in (text := super().caption(frames, prompt)):
                raise self.answers["error"]
            return text

    captions = dm.caption(fleet, backend=Failing(error=RefusalError("too dark")))
    assert (len(captions), captions.attrs["failed"]) == (2, {"week1/a.mp4@0010s": "too dark"})
    assert len(dm.caption(fleet, backend=Failing(error=RefusalError()))) == 2
    with pytest.raises(ZeroDivisionError):
        dm.caption(fleet, backend=Failing(error=ZeroDivisionError()))


def test_as_many_threads_call_it_as_the_batch_size_allows(tmp_path):
    together = threading.Barrier(40, timeout=60)

    class Waiting(Captioner):
        def caption(self, frames, prompt):
            return f"Thread {together.wait()}."

    clock_video(tmp_path / "a.mp4", 400, fps=1)
    assert dm.caption(tmp_path, backend=Waiting(), batch_size=40)["caption"].nunique() == 40


def test_one_that_needs_no_frames_gets_clips_without_images(tmp_path):
    class FromRow(Captioner):
        needs_frames = False

        def caption(self, frames, prompt):
            return f"Log {frames['log_name']}."

    dm.write_sandbox(tmp_path, 2)
    for image in tmp_path.rglob("*.jpg"):
        image.unlink()
    with pytest.raises(dm.InputError, match="front-camera image"):
        dm.caption(tmp_path, backend=Clock())
    captions = dm.caption(tmp_path, backend=FromRow())
    assert captions["caption"].tolist() == [f"Log {name}." for name in dm.clips(tmp_path)["log_name"]]
    assert set(dm.caption(tmp_path, backend=FromRow(), dry_run=True)["frames_sent"]) == {0}
