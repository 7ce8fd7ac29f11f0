"""A job keeps the captions of footage that was read rightly, and makes the others again."""

import av
import pandas as pd
from timed_pictures import film, picture, save_frames

import drivemosaic as dm


class Counting(dm.Captioner):
    def caption(self, frames, prompt):
        return f"A road, in {len(frames.pixels)} frames of brightness {frames.pixels.sum()}."


def test_only_captions_that_were_made_without_a_correction_are_made_again(tmp_path):
    fleet, output = tmp_path / "fleet", tmp_path / "captions.csv"
    film(fleet / "plain.mp4", 2), film(fleet / "plain.ts", 3)
    with av.open(str(fleet / "mirrored.mp4"), "w") as container:
        stream = container.add_stream("h264", 1, width=80, height=48)
        stream.set_display_rotation(0, hflip=True)
        container.mux([*stream.encode(av.VideoFrame.from_ndarray(picture(0))), *stream.encode()])
    for folder, step in (("argoverse", 50_000_000), ("at-ten-a-second", 100_000_000)):
        save_frames(fleet / folder, {f"{315_970_000 * 10**9 + n * step}.jpg": n for n in range(4)})
    save_frames(fleet / "two", {f"a_{n}.png": n for n in range(2)})
    # As version 0.1.0 stored them: without `read_as`, at the assumed rate, and a folder as one sequence.
    released = dm.caption(fleet, backend=Counting(), fps=10).drop(columns="read_as")
    released.loc[released["clip_id"] == "two@0000s", "fingerprint"] = "of-both-sequences"
    dm.write_table(released.assign(caption=released["caption"] + " Earlier."), output)
    save_frames(fleet / "two", {f"b_{n}.png": n + 2 for n in range(2)})

    dm.caption(fleet / "plain.mp4", output, backend=Counting())
    captions = dm.caption(fleet, output, backend=Counting())
    is_kept = captions.set_index("clip_id")["caption"].str.endswith("Earlier.")
    assert {name.removesuffix("@0000s"): kept for name, kept in is_kept.items()} == {
        **dict.fromkeys(["plain.mp4", "plain.ts", "at-ten-a-second"], True),
        **dict.fromkeys(["mirrored.mp4", "argoverse", "two/a_*", "two/b_*"], False),
    }
    dm.write_table(captions.assign(caption=captions["caption"] + " Again."), output)
    assert dm.caption(fleet, output, backend=Counting())["caption"].str.endswith("Again.").all()


def test_caption_takes_patterns_and_counts_the_clips_with_gaps(run, server, tmp_path):
    seconds = [*range(4), *range(12, 20)]
    for folder in ("front", "rear", "masks"):
        save_frames(tmp_path / "trip" / folder, {f"{1_532_400_000 + time}.jpg": time for time in seconds})
    patterns = ["--include", "*.jpg", "--ignore", "masks", "--ignore", "rear"]
    printed = run("caption", tmp_path / "trip", "-o", tmp_path / "c.csv", "--url", server.url, *patterns)
    assert pd.read_csv(tmp_path / "c.csv")["clip_id"].tolist() == ["front@0000s", "front@0010s"]
    assert [request.fps for request in server.requests] == [1, 1]
    assert printed.stderr.count("Images are missing from 2 clips") == 1


def test_captions_of_navsims_images_in_hash_order_give_way_to_those_of_its_logs(tmp_path):
    dm.write_sandbox(root := tmp_path / "drives", 1)
    images = next(root.glob("sensor_blobs/*/*/CAM_F0"))
    released = dm.caption(film(tmp_path / "a.mp4", 1), backend=Counting()).drop(columns="read_as")
    hashed = released.assign(clip_id=f"{images.relative_to(root)}@0000s", source=str(images))
    dm.write_table(pd.concat([released, hashed]), tmp_path / "c.csv")
    captions = dm.caption(root, tmp_path / "c.csv", backend=Counting())
    assert set(captions["clip_id"]) == {"a.mp4@0000s", *dm.clips(root)["clip_id"]}
