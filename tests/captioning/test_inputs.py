"""Besides paths, `caption` takes a dataset, a table of clips, or a result that holds one."""

from dataclasses import dataclass

import pandas as pd
import pytest
from made_up import clock_video

import drivemosaic as dm
from drivemosaic.drives.dataset import Dataset


def test_a_table_of_clips_is_captioned_and_keeps_its_columns(server, fleet):
    clips = dm.clips(fleet).assign(note=["a", "b", "c"]).iloc[[2, 0]]
    captions = dm.caption(clips, url=server.url)
    assert captions["caption"].str[:6].tolist() == ["Clip 0", "Clip 2"]
    assert captions["note"].tolist() == ["a", "c"]
    bare = dm.caption(clips[["clip_id", "source", "start_s", "end_s"]], url=server.url)
    assert bare["caption"].equals(captions["caption"])


def test_domains_and_a_selection_get_new_captions(server, fleet):
    clock_video(fleet / "b.mp4", 30, tint=255)
    domains = dm.cluster(dm.caption(fleet, url=server.url), by="drive_id")
    selection = dm.select(domains, budget=2, method="random")
    server.fault = lambda request: "A closer look."
    for result in (domains, selection):
        captions = dm.caption(result, url=server.url, prompt="Look closer.")
        assert sorted(captions["clip_id"]) == sorted(result.table["clip_id"])
        assert set(captions["caption"] + captions["prompt"]) == {"A closer look.Look closer."}


def test_a_table_file_resumes_and_costs_the_output_no_other_caption(server, fleet, run, tmp_path):
    clips, output = dm.clips(fleet), tmp_path / "c.csv"
    for rows in ([0, 1], [1, 2]):
        dm.write_table(clips.iloc[rows].assign(caption="Older."), tmp_path / "some.csv")
        run("caption", tmp_path / "some.csv", "-o", output, "--url", server.url)
    assert pd.read_csv(output)["caption"].str[:6].tolist() == ["Clip 0", "Clip 1", "Clip 2"]
    dm.caption(fleet, output, url=server.url)
    bare = dm.caption(clips[["clip_id", "source", "start_s", "end_s"]], output, url=server.url)
    assert bare["drive_id"].tolist() == clips["drive_id"].tolist()
    assert server.clips_asked() == [0, 1, 2]


def test_a_clip_whose_source_is_gone_fails_alone(server, fleet):
    clips = dm.clips(fleet)
    clips.loc[1, "source"] = str(fleet / "gone.pkl")
    captions = dm.caption(clips, url=server.url)
    assert len(captions) == 2 and "does not exist" in captions.attrs["failed"]["week1/a.mp4@0010s"]
    assert len(dm.caption(clips.iloc[[1]], url=server.url).attrs["failed"]) == 1


def test_a_table_that_cannot_locate_its_clips_is_refused(server, fleet):
    clips = dm.clips(fleet)
    for table, options, cause in [
        (clips.drop(columns="source"), {}, "No column 'source'"),
        (clips.assign(end_s=[10, None, 30]), {}, "no end_s in 1 row"),
        (clips.assign(start_s="soon"), {}, "start_s"),
        (clips.assign(clip_id="same"), {}, "repeats 1 clip_id"),
        (clips.iloc[:0], {}, "no rows"),
        (clips, {"fps": 5}, "`fps=` is for listing drives"),
    ]:
        with pytest.raises(dm.InputError, match=cause):
            dm.caption(table, url=server.url, **options)


@dataclass
class Wrapped(Dataset):
    """A format that the package does not know, whose logs are no files."""

    inner: Dataset

    def log_names(self):
        return self.inner.log_names()

    def read_log(self, name):
        log = self.inner.read_log(name)
        return type(log)(name, log.frames)

    def road_map(self, log):
        raise NotImplementedError

    def content_key(self, log):
        return log.name


def test_a_dataset_is_captioned_as_its_folder_is(server, tmp_path):
    dm.write_sandbox(root := tmp_path / "drives", 2)
    server.fault = lambda request: f"Brightness {request.pixels.sum()}."
    expected = dm.caption(root, url=server.url).set_index("clip_id")["caption"].to_dict()
    for number, dataset in enumerate([dm.OpenScene(root), Wrapped(dm.OpenScene(root))]):
        assert len(dm.caption(dataset, url=server.url, dry_run=True)) == len(expected)
        captions = dm.caption(dataset, tmp_path / f"{number}.parquet", url=server.url)
        assert captions.set_index("clip_id")["caption"].to_dict() == expected
