"""What `assign` says is new about a batch, and domains made from its novel groups."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from made_up import captions, clock_frames, clock_video

import drivemosaic as dm

SCENES = [
    "a sunny highway with {} under a blue sky",
    "a city intersection with pedestrians and {} near shops",
    "a residential street with trees, houses and parked {}",
    "a dark street at night with streetlights and {}",
]
PLANTED = {
    "snow": "Snow covers the verge.",
    "tunnel": "The road enters a tunnel.",
    "emergency_vehicle": "An ambulance passes.",
    "animal": "A deer stands ahead.",
    "gondola": "There is a gondola.",
}


def fleet(drives, prefix, seed=0, scenes=SCENES, style="The image shows {}. It appears that there is {}."):
    """Ten clips a drive, which share a scene and a landmark."""
    random, rows = np.random.default_rng(seed), []
    for drive in range(drives):
        landmark = random.choice(["a bridge", "a bus stop", "a cyclist", "a fence", "a truck", "a mural"])
        for clip in range(10):
            scene = scenes[drive % len(scenes)].format(random.choice(["cars", "vans", "taxis"]))
            rows.append((f"{prefix}{drive}-{clip}", f"{prefix}{drive}", style.format(scene, landmark)))
    return pd.DataFrame(rows, columns=["clip_id", "drive_id", "caption"])


def plant(table, sentence, rows=slice(0, None, 10)):
    table = table.copy()
    table.loc[table.index[rows], "caption"] += " " + sentence
    return table, set(table["clip_id"].iloc[rows])


def novel_ids(assignment):
    return set(assignment.table.query("novelty >= 1")["clip_id"])


@pytest.fixture(scope="module")
def domains():
    return dm.cluster(fleet(60, "p"), k=4)


@pytest.mark.parametrize("drives", [4, 12, 40])
def test_an_ordinary_batch_reports_nothing(domains, drives):
    for seed in (1, 2, 3):
        found = dm.assign(domains, fleet(drives, "n", seed)).to_dict()
        assert not any(found[name] for name in ("tags", "groups", "more_of", "reworded", "wording_only"))


def test_planted_events_form_a_group_each(domains):
    batch, planted = fleet(30, "n", 1), {}
    for offset, (name, sentence) in enumerate(PLANTED.items()):
        batch, planted[name] = plant(batch, sentence, slice(offset, None, 10))
    batch, _ = plant(batch, "No snow or deer. Watch for an ambulance.", slice(9, 10))
    found = dm.assign(domains, batch)
    assert found.table.groupby("novel_group")["clip_id"].agg(set).to_dict() == planted
    assert novel_ids(found) >= set.union(*planted.values()) and not found.is_reworded
    del planted["gondola"]
    assert dict(zip(found.tags["tag"], map(set, found.tags["clip_ids"]), strict=True)) == planted
    deer = next(group for group in found.groups if group.name == "animal")
    assert (deer.clips, deer.drives) == (30, 30) and "deer" in " ".join(deer.keywords + deer.examples)
    assert "New tag animal: 30 clips (10% against 0%)" in found._repr_html_()


def test_one_rare_event_is_reported_but_one_drive_of_a_new_word_is_not(domains):
    batch, _ = plant(fleet(20, "n", 1), PLANTED["gondola"], slice(10))
    found = dm.assign(domains, plant(batch, PLANTED["animal"], [55])[0])
    assert found.tags[["tag", "clip_ids"]].to_numpy().tolist() == [["animal", ["n5-5"]]]
    assert not found.groups and found.table["novel_group"].isna().all() and "n5-5" in novel_ids(found)


@pytest.mark.parametrize(("rows", "sizes"), [([55], {"snow": 200}), ([55, 75], {"animal": 2, "snow": 198})])
def test_a_group_has_two_clips_at_least_and_a_lone_clip_joins_another_that_it_fits(domains, rows, sizes):
    batch, _ = plant(fleet(30, "n", 1), PLANTED["snow"], slice(200))
    found = dm.assign(domains, plant(batch, PLANTED["animal"], rows)[0])
    assert {group.name: group.clips for group in found.groups} == sizes
    assert set(found.tags["tag"]) == {"animal", "snow"}


def test_a_rare_event_in_a_new_condition_keeps_its_own_group(domains):
    batch, snow = plant(fleet(30, "n", 1), PLANTED["snow"], slice(200))
    batch, deer = plant(batch, PLANTED["animal"], slice(0, 200, 10))
    found = dm.assign(domains, batch)
    expected = {"animal": deer, "snow": snow - deer}
    assert found.table.groupby("novel_group")["clip_id"].agg(set).to_dict() == expected
    later = dm.assign(found.updated(["snow", "animal"]), batch.assign(clip_id="l" + batch["clip_id"]))
    assert later.table["domain"][:200].equals(found.table["novel_group"][:200].rename("domain"))


def test_a_common_tag_that_grows_is_reported_and_not_novel(domains):
    found = dm.assign(domains, fleet(30, "n", 1, SCENES[3:]))
    assert found.tags.query("tag == 'night'")[["share", "pool_share"]].to_numpy().tolist() == [[1, 0.25]]
    assert not found.groups and not found.is_reworded and len(found.more_of) == 1


@pytest.mark.parametrize("recipe", ["stable", "paper"])
def test_another_captioner_is_not_novel_but_its_snow_is(recipe):
    domains = dm.cluster(fleet(60, "p"), k=4, recipe=recipe)
    style = "Footage depicting {}; our motorist calmly cruises onward while also spotting {}"
    batch = fleet(30, "n", 1, style=style)
    found = dm.assign(domains, batch)
    assert found.wording_only and not novel_ids(found) and "only in wording" in repr(found)
    batch, planted = plant(batch, ". " + PLANTED["snow"])
    found = dm.assign(domains, batch)
    assert found.is_reworded and not found.wording_only and novel_ids(found) == planted


def test_the_table_the_summary_and_the_json_agree(domains, run, tmp_path):
    domains.save(tmp_path / "d")
    batch = fleet(20, "n", 1, SCENES[3:] * 9 + SCENES[:1])
    plant(batch, "Heavy snow, ice and a gritter.", slice(None))[0].to_csv(tmp_path / "c.csv")
    arguments = ["assign", tmp_path / "d", tmp_path / "c.csv", "-o", tmp_path / "a.csv"]
    found, table = run(*arguments, "--json").json, pd.read_csv(tmp_path / "a.csv")
    night = table["domain"].mode()[0]
    assert found["more_of"] == [night] and found["novel"] == (table["novelty"] >= 1).sum() == 200
    assert [(group["name"], group["clips"]) for group in found["groups"]] == [("snow", 200)]
    assert f"more of: {night} (90% against 25%)" in run(*arguments).stdout


def test_an_unknown_time_of_day_gives_no_keyword(domains):
    found = dm.assign(domains, ["A tunnel with concrete walls. The time of day cannot be seen."] * 6)
    assert found.tags["tag"].tolist() == ["tunnel"] and found.novel_keywords
    assert "day" not in " ".join(found.novel_keywords + found.groups[0].keywords)


def test_own_tags_are_reported(domains):
    batch, planted = plant(fleet(8, "n", 1), "A combine harvester waits.", [3])
    found = dm.assign(domains, batch, taxonomy={"tractor": ["combine harvester"]})
    assert found.tags["tag"].tolist() == ["tractor"] and planted <= novel_ids(found)


def test_a_new_domain_needs_only_its_own_pilots(run, tmp_path, monkeypatch):
    def finish_pilots():
        pilots = pd.read_csv("pilots/pilots.csv")
        for name, clips in pilots.groupby("run")["clips"].sum().items():
            Path("pilots", name, "result.txt").write_text(str(0.8 + 0.02 * (1 - np.exp(-clips / 50))))
        return pilots

    monkeypatch.chdir(tmp_path)
    pool, _ = plant(fleet(60, "p"), PLANTED["animal"], [7])
    dm.cluster(pool, k=4).save("d")
    run("pilot", "d", "-o", "pilots")
    before, old = finish_pilots(), dm.Domains.load("d").table
    batch, planted = plant(fleet(30, "n", 1), PLANTED["animal"], slice(0, None, 3))
    batch.to_csv("c.csv")
    run("assign", "d", "c.csv", "-o", "a.csv", "--update", "--new-domain", "animal")
    assert set(pd.read_csv("a.csv").query("domain == 'animal'")["clip_id"]) == planted
    assert dm.Domains.load("d").table[: len(old)]["domain"].equals(old["domain"])

    run("pilot", "d", "-o", "pilots")
    after = finish_pilots()
    is_old = after["run"].isin(before["run"])
    assert set(after[~is_old]["domain"]) == {"animal"}
    assert is_old.sum() == len(before) and after[is_old]["score"].notna().all()
    picked = run("select", "d", "--pilots", "pilots", "--budget", 200, "-o", "s.csv", "--json").json
    assert picked["allocation"]["animal"] > 0 and len(pd.read_csv("s.csv")) == 200

    run("rename", "d", "animal", "wildlife")
    later, more = plant(fleet(8, "l", 2), "A moose crosses.")
    found = dm.assign("d", pd.concat([pool, batch, later]))
    assert set(found.table.query("domain == 'wildlife'")["clip_id"]) == planted | more
    assert not found.groups and not more & novel_ids(found)


@pytest.mark.parametrize("kind", ["paper", "embeddings", "released"])
def test_every_kind_of_model_takes_a_new_domain(kind, tmp_path):
    def embed(table):
        vectors = np.eye(4)[pd.factorize(table["drive_id"])[0] % 4]
        return {"embeddings": vectors} if kind == "embeddings" else {}

    pool = fleet(60, "p")
    if kind == "released":
        shutil.copytree(Path(__file__).parents[1] / "fixtures/format-1/plain-domains", tmp_path / "d")
        ordinary = dm.Domains.load(tmp_path / "d").table[["clip_id", "drive_id", "caption"]]
    else:
        recipe, ordinary = "paper" if kind == "paper" else "stable", pool
        dm.cluster(pool, k=4, recipe=recipe, **embed(pool)).save(tmp_path / "d")
    for prefix in ("n", "l"):
        batch = ordinary.assign(clip_id=prefix + ordinary["clip_id"], drive_id=prefix + ordinary["drive_id"])
        batch, planted = plant(batch, PLANTED["gondola"], slice(0, None, 2))
        found = dm.assign(tmp_path / "d", batch, **embed(batch))
        updated = found.updated("gondola" if prefix == "n" else None)
        updated.save(tmp_path / "d")
        ids = updated.table.query("domain == 'gondola'")["clip_id"]
        assert set(ids[ids.str.startswith(prefix)]) == planted


def test_a_new_domain_must_be_a_group(domains, run, tmp_path):
    batch, _ = plant(fleet(8, "n", 1), PLANTED["snow"])
    found = dm.assign(domains, batch)
    with pytest.raises(dm.InputError, match=r"no novel group. The groups are 'snow'"):
        found.updated("sleet")
    with pytest.raises(dm.InputError, match="Only clips that are new to the pool"):
        dm.assign(found.updated(), batch).updated("snow")
    by_city = dm.assign(dm.cluster(captions(), by="city"), batch.assign(city="boston"))
    assert "snow" in by_city.tags["tag"].tolist() and not novel_ids(by_city)
    with pytest.raises(dm.InputError, match="follow its values alone"):
        by_city.updated("snow")


@pytest.mark.parametrize("captioner", ["qwen-2.5-72b", "qwen-2.5-7b", "llama-3.2-11b", "gemini-2.5-flash"])
def test_events_planted_in_real_captions_are_flagged(shared_data, captioner):
    table = dm.read_table(shared_data / f"captions/{captioner}.jsonl.gz", "captions")
    is_new = pd.factorize(table["drive_id"])[0] % 4 == 0
    batch, planted = table[is_new], {}
    rows = np.random.default_rng(0).permutation(len(batch))[:150].reshape(5, 30)
    for own, (name, sentence) in zip(rows, PLANTED.items(), strict=True):
        batch, planted[name] = plant(batch, sentence, own)
    found = dm.assign(dm.cluster(table[~is_new]), batch)
    groups = found.table.groupby("novel_group")["clip_id"].agg(set)
    assert min(len(ids & groups[name]) for name, ids in planted.items()) >= 27


def test_a_group_of_words_that_always_come_together_goes_by_the_most_specific():
    domains = dm.cluster(["Rain in town.", "A sunny highway."] * 100, k=2)
    new = dm.assign(
        domains, ["Rain in town.", "A sunny highway."] * 40 + ["A sunny highway. Big tumbleweed."] * 20
    )
    assert [group.name for group in new.groups] == ["tumbleweed+big"]
    later = dm.assign(new.updated(new_domain="tumbleweed+big"), ["A big sunny highway.", "A tumbleweed."])
    assert later.table["domain"].tolist() == ["sunny-highway", "tumbleweed+big"]


@pytest.mark.parametrize("column", ["split", "subset"])
@pytest.mark.parametrize("own", [None, "train"])
def test_new_clips_of_a_held_out_drive_are_held_out_whatever_they_state(column, own):
    clips = pd.DataFrame({"clip_id": list("abcd"), "drive_id": list("xyxy"), "city": "oslo"})
    domains = dm.cluster(clips[:2].assign(**{column: ["test", "train"]}), by="city")
    assigned = dm.assign(domains, clips[2:].assign(split=own)).table
    assert assigned["split"].iloc[0] == "test"
    assert dm.select(assigned, budget=1).table["clip_id"].tolist() == ["d"]
    with pytest.raises(dm.InputError, match="validation or test"):
        dm.export(assigned.assign(source="a.mp4", start_s=0, end_s=1), "unused", format="videos")


def test_whole_numbers_stay_exact_when_only_the_pool_or_the_batch_has_their_column():
    nanoseconds = 1_700_000_000_123_456_789
    pool = pd.DataFrame({"clip_id": ["a"], "city": "oslo", "recorded_ns": nanoseconds})
    batch = pd.DataFrame({"clip_id": ["b"], "city": "oslo", "uploaded_ns": nanoseconds})
    table = dm.assign(dm.cluster(pool, by="city"), batch).updated().table
    assert [int(table["recorded_ns"][0]), int(table["uploaded_ns"][1])] == [nanoseconds] * 2


def test_an_own_tag_that_the_pool_lacks_is_saved_and_then_reported(tmp_path):
    dm.cluster(fleet(24, "p"), k=4, taxonomy={"tractor": ["combine harvester"]}).save(tmp_path)
    batch, planted = plant(fleet(4, "n"), "A combine harvester passes.", slice(0, 2))
    found = dm.assign(tmp_path, batch)
    assert (found.tags["tag"].tolist(), novel_ids(found) & planted) == (["tractor"], planted)


def listed(folder, **options):
    clips = dm.clips(folder, **options)
    return clips.assign(caption=[SCENES[row % 2].format("cars") for row in range(len(clips))])


def test_the_pool_follows_moved_and_retimed_footage(tmp_path):
    clock_video(tmp_path / "fleet/week1/a.mp4", 2)
    clock_frames(tmp_path / "fleet/frames", [f"{number}.jpg" for number in range(30)], range(30))
    first = listed(tmp_path / "fleet", fps=1)
    domains = dm.cluster(first, k=2)
    (tmp_path / "fleet/week1").rename(tmp_path / "fleet/old")
    second = listed(tmp_path / "fleet", fps=2, earlier=first)
    pool = dm.assign(domains, second).updated()
    shown = ["clip_id", "source", "end_s", "fps"]
    assert len(first) == 4 and len(second) == sum(profile.size for profile in pool.profiles) == 3
    assert pool.table[shown].sort_values("clip_id", ignore_index=True).equals(second[shown])
    assert dm.assign(pool, first[-1:]).updated().table.equals(pool.table), "an old path stays out"


def test_assigning_the_same_clips_changes_no_keyword():
    domains = dm.cluster(captions(), k=3)
    assert dm.assign(domains, captions()).as_pool().profiles == domains.profiles


def test_times_in_nanoseconds_outlast_a_batch_that_lacks_them(tmp_path):
    table = captions().assign(at=1_700_000_000_123_456_789)
    dm.assign(dm.cluster(table[5:], k=3), table[:5].drop(columns="at")).updated().save(tmp_path / "domains")
    assert set(dm.Domains.load(tmp_path / "domains").table["at"].dropna()) == {1_700_000_000_123_456_789}
