"""The promises about domains, on captions of nuScenes frames by four VLMs."""

import re
from collections import Counter
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import adjusted_rand_score, f1_score, roc_auc_score

import drivemosaic as dm

CAPTIONERS = ["qwen-2.5-72b", "qwen-2.5-7b", "llama-3.2-11b", "gemini-2.5-flash"]


@pytest.fixture(scope="module")
def tables(shared_data):
    return {name: dm.read_table(shared_data / f"captions/{name}.jsonl.gz", "captions") for name in CAPTIONERS}


def agreements(runs):
    labels = [
        dm.cluster(table, seed=seed).table.set_index("clip_id")["domain"] for seed, table in enumerate(runs)
    ]
    return [
        adjusted_rand_score(*first.align(second, join="inner")) for first, second in combinations(labels, 2)
    ]


@pytest.mark.parametrize("captioner", CAPTIONERS)
def test_seeds_and_row_orders_agree(tables, captioner):
    assert min(agreements(tables[captioner].sample(frac=1, random_state=seed) for seed in range(4))) >= 0.95


def test_domains_survive_the_loss_of_a_tenth_of_the_drives(tables):
    drives = np.random.default_rng(7).permutation(tables[CAPTIONERS[0]]["drive_id"].unique().tolist())
    tenths = np.array_split(drives, 10)[:5]
    means = [np.mean(agreements(t[~t["drive_id"].isin(lost)] for lost in tenths)) for t in tables.values()]
    assert np.mean(means) >= 0.85


@pytest.mark.parametrize("captioner", CAPTIONERS)
def test_night_is_a_domain_and_keywords_differ(tables, captioner):
    domains = dm.cluster(tables[captioner])
    night = domains.table["time_of_day"] == "night"
    best = max(domains.profiles, key=lambda profile: night[domains.table["domain"] == profile.domain].sum())
    assert f1_score(night, domains.table["domain"] == best.domain) >= 0.9
    assert "night" in " ".join(best.keywords[:3])
    assert min(len(profile.keywords) for profile in domains.profiles) >= 8
    words = Counter(
        word for p in domains.profiles for word in set(re.findall(r"\w+", " ".join(p.keywords[:8])))
    )
    assert sum(count > 1 for count in words.values()) <= 2
    assert not {"image", "shows", "visible", "scene", "camera"} & set(words)


@pytest.mark.parametrize("captioner", CAPTIONERS)
def test_night_is_novel_to_domains_found_by_day(tables, captioner):
    table = tables[captioner]
    is_new = (table["time_of_day"] == "night") | (pd.factorize(table["drive_id"])[0] % 4 == 0)
    assignment = dm.assign(dm.cluster(table[~is_new]), table[is_new])
    assert roc_auc_score(assignment.table["time_of_day"] == "night", assignment.table["novelty"]) >= 0.85
    assert "night" in " ".join(assignment.novel_keywords)


def test_night_is_still_a_domain_when_captions_are_short(tables):
    table = tables["qwen-2.5-72b"]
    domains = dm.cluster(table.assign(caption=table["caption"].str.split().str[:30].str.join(" "))).table
    night = domains["time_of_day"] == "night"
    assert f1_score(night, domains["domain"] == domains["domain"][night].mode()[0]) >= 0.9


def test_few_ordinary_clips_are_novel_even_to_a_small_pool(tables):
    table = tables["qwen-2.5-72b"].groupby("drive_id").head(3)
    in_pool = pd.factorize(table["drive_id"])[0] % 5 == 0
    assert (dm.assign(dm.cluster(table[in_pool]), table[~in_pool]).table["novelty"] >= 1).mean() < 0.1


@pytest.mark.parametrize("recipe", ["stable", "paper"])
def test_the_commands_go_from_captions_to_a_selection(shared_data, run, tmp_path, monkeypatch, recipe):
    monkeypatch.chdir(tmp_path)
    run("cluster", shared_data / "captions/qwen-2.5-72b.jsonl.gz", "--recipe", recipe, "-o", "domains")
    found = run("keywords", "domains", "--json").json
    (night,) = [row["domain"] for row in found if "night" in " ".join(row["keywords"])]
    run("pilot", "domains", "-o", "pilots")
    pilots = pd.read_csv("pilots/pilots.csv")
    gains = np.where(pilots["domain"] == night, 0.05, 0.01) * (1 - np.exp(-pilots["clips"] / 200))
    for name, gain in gains.groupby(pilots["run"]).sum().items():
        (tmp_path / "pilots" / name / "result.txt").write_text(str(0.8 + gain))
    allocation = run(
        "select", "domains", "--pilots", "pilots", "--budget", 500, "-o", "s.csv", "--json"
    ).json["allocation"]
    assert max(allocation, key=allocation.get) == night
    assert pd.read_csv("s.csv")["clip_id"].nunique() == 500
