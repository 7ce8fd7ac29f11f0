import shutil

import pytest
from openscene_roots import log_frames, straight_road, token_of, write_log

from drivemosaic.drives.openscene.dataset import OpenScene
from drivemosaic.scoring import jobs


@pytest.fixture(scope="session")
def road_maps(tmp_path_factory):
    folder = tmp_path_factory.mktemp("road")
    straight_road().write(folder)
    return folder / "maps"


@pytest.fixture
def root(road_maps, tmp_path, monkeypatch):
    """An OpenScene root with the straight road's map, and no log yet."""
    for name in ("OPENSCENE_DATA_ROOT", "NUPLAN_MAPS_ROOT", "NUPLAN_MAP_VERSION", "NAVSIM_DEVKIT_ROOT"):
        monkeypatch.delenv(name, raising=False)
    shutil.copytree(road_maps, tmp_path / "openscene" / "maps")
    return tmp_path / "openscene"


@pytest.fixture
def scene(root):
    """Makes the scene at frame 3 of `frames`, or of `log_frames(**log)`."""

    def make(frames=None, **log):
        write_log(root, frames or log_frames(**log))
        return OpenScene(root).scene(token_of(3))

    return make


@pytest.fixture
def workers_started(monkeypatch):
    """Makes any work worth new processes, and lists how many each job starts."""
    started, pool = [], jobs.ProcessPoolExecutor
    monkeypatch.setattr(jobs, "_SECONDS_TO_MEASURE", 0)
    monkeypatch.setattr(jobs, "_SECONDS_WORTH_A_PROCESS", 1e-9)
    monkeypatch.setattr(
        jobs, "ProcessPoolExecutor", lambda count, *rest: started.append(count) or pool(count, *rest)
    )
    return started
