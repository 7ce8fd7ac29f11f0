import base64
import io
import re
import shutil
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from scenario_files import Mover, write_scenarionet, write_scenarios

import drivemosaic as dm
from drivemosaic.drives.openscene.dataset import OpenScene
from drivemosaic.drives.scenarios.dataset import Scenarios
from drivemosaic.workflow.report.birds_eye import draw_from_above

EGO, PEDESTRIAN, ROAD = (18, 87, 176), (194, 24, 155), (207, 207, 207)


def picture_sizes(domains, tmp_path, **options):
    page = dm.report(domains, tmp_path / "r.html", **options).read_text()
    found = re.findall(r'<img src="data:image/jpeg;base64,([^"]+)"', page)
    return [Image.open(io.BytesIO(base64.b64decode(text))).size for text in found]


@pytest.mark.parametrize("arm", [0, 1])
def test_ahead_is_up_and_left_is_left(tmp_path, arm):
    walker = Mover(165, 0, arm=arm, left=6, kind="PEDESTRIAN", length=0.7)
    write_scenarionet(tmp_path, "s", [Mover(180, 0, arm=arm), walker])
    log = (dataset := Scenarios(tmp_path)).read_log("s-recorded")
    pixels = np.asarray(draw_from_above(log.frames, dataset.road_map(log), 300))
    ego, pedestrian, road = (
        np.argwhere((pixels == colour).all(axis=2)) for colour in (EGO, PEDESTRIAN, ROAD)
    )
    pixels_a_metre = 300 / 60
    np.testing.assert_allclose(
        (ego.mean(axis=0) - pedestrian.mean(axis=0)) / pixels_a_metre, [15, 6], atol=0.5
    )
    assert np.ptp(road[:, 1]) / pixels_a_metre == pytest.approx(16.4, abs=1)


def test_scenarios_get_the_view_from_above_while_their_files_are_there(tmp_path):
    folder = write_scenarios(tmp_path / "scenarios", 3)
    domains = dm.cluster(dm.caption(folder), by="drive_id")
    (folder / "sd_s0.pkl").unlink()
    (folder / "sd_s1.pkl").write_bytes(b"damaged")
    assert picture_sizes(domains, tmp_path) == [(320, 320)]


def test_a_log_s_image_comes_first(tmp_path):
    dm.write_sandbox(root := tmp_path / "root", 2)
    domains = dm.cluster(dm.caption(root, backend="logs"), by="clip_id")
    assert picture_sizes(domains, tmp_path) == [(320, 180)] * 2
    moved = replace(domains, table=domains.table.assign(source="elsewhere"))
    assert picture_sizes(moved, tmp_path, drives=OpenScene(root)) == [(320, 180)] * 2
    assert picture_sizes(moved, tmp_path, drives=root) == [(320, 180)] * 2
    shutil.rmtree(root / "sensor_blobs")
    assert picture_sizes(domains, tmp_path) == [(320, 320)] * 2


def test_a_given_dataset_is_drawn_without_its_files(tmp_path):
    dataset = Scenarios(write_scenarios(tmp_path, 1))
    domains = dm.cluster(dm.caption(dataset).assign(source="elsewhere"), by="drive_id")
    assert picture_sizes(domains, tmp_path) == []
    assert picture_sizes(domains, tmp_path, drives=dataset) == [(320, 320)]


def write_frames(folder, colour):
    folder.mkdir(parents=True, exist_ok=True)
    for number in range(20):
        Image.new("RGB", (640, 320), colour).save(folder / f"{number}.png")


@pytest.fixture
def fleet_domains(tmp_path):
    for name, colour in (("a", "red"), ("b", "blue")):
        write_frames(tmp_path / "fleet" / name, colour)
    return dm.cluster(dm.clips(tmp_path / "fleet").assign(caption=["Rain.", "Snow."]), by="drive_id")


def test_footage_that_was_overwritten_gives_no_picture(fleet_domains, tmp_path):
    write_frames(tmp_path / "fleet/a", "green")
    assert picture_sizes(fleet_domains, tmp_path) == [(320, 160)]


def test_drives_finds_footage_that_has_moved_or_that_the_table_does_not_locate(fleet_domains, tmp_path, run):
    archive = (tmp_path / "fleet").rename(tmp_path / "archive")
    only_ids = replace(fleet_domains, table=fleet_domains.table[["clip_id", "domain", "caption"]])
    assert picture_sizes(only_ids, tmp_path, drives=archive) == [(320, 160)] * 2
    (archive / "a").rename(archive / "renamed")
    fleet_domains.save(folder := tmp_path / "domains")
    assert "give --drives" in run("report", folder).stderr
    run("report", folder, "--drives", archive)
    assert (folder / "report.html").read_text().count('<img src="data:image/jpeg') == 2
    with pytest.raises(dm.InputError, match="does not exist"):
        dm.report(folder, drives=tmp_path / "fleet")
