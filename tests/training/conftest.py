import numpy as np
import pytest
from openscene_roots import Thing, log_frames, straight_road, write_log

from drivemosaic.drives.clips import clips as list_clips
from drivemosaic.training.planner import Planner
from drivemosaic.training.train import train


@pytest.fixture
def root(tmp_path):
    """Three logs of 24 frames. Each is a clip with 13 scenes, and one of 4 frames with none."""
    folder = tmp_path / "drives"
    straight_road().write(folder)
    for name, speed in (("a", 6.0), ("b", 8.0), ("c", 10.0)):
        frames = log_frames(24, log_name=name, speed=speed, things=[Thing(30, vx=speed), Thing(20, y=-4)])
        # A wobble makes the futures differ, so that the vocabulary is large enough to draw entries from.
        for number, frame in enumerate(frames):
            frame["ego2global_translation"][:2] += 0.1 * np.sin([number, 0.7 * number])
        write_log(folder, frames, "trainval", images=range(24))
    return folder


@pytest.fixture
def clips(root):
    return list_clips(root)


@pytest.fixture
def quick(root, clips, tmp_path):
    """Train for a few steps into a named folder, and read the result."""

    def train_quickly(name, tables=clips, **options):
        usual = {"steps": 4, "batch_size": 8, "cache": tmp_path / "cache"}
        usual |= {} if "base" in options else {"vocabulary": 60}
        return Planner.read(train(root, tables, tmp_path / name, **usual | options))

    return train_quickly
