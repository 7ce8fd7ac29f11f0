"""Small YAML, TOML and JSON texts that would cost much, wherever they come in."""

import json

import pytest

from drivemosaic import InputError, report
from drivemosaic.captioning.config import CaptionConfig
from drivemosaic.captioning.store import CaptionStore
from drivemosaic.drives.openscene.root import find_map
from drivemosaic.drives.scene_filter import read_scene_filter
from drivemosaic.workflow.run.config import read_config

DEEP = "[" * 200_000 + "]" * 200_000


def chain(first, repeat, length):
    links = [f"&n{at + 1} {repeat.replace('*', f'*n{at}')}" for at in range(length)]
    return f"[&n0 {first}, {', '.join(links)}]"


COSTLY_YAML = {
    "aliases": (chain("x", "[*, *, *, *]", 11), "aliases expand"),
    "empty lists": (chain("[]", "[*, *, *, *]", 11), "aliases expand"),
    "merge keys": (chain("{a: b}", "{<<: [*, *, *, *]}", 10), "aliases expand"),
    "one long text": (chain("x" * 50_000, f"[{'*, ' * 100}]", 1), "aliases expand"),
    "recursive": ("&own [*own]", "inside its own anchor"),
    "recursive merge": ("&own {<<: *own}", "inside its own anchor"),
    "brackets": (DEEP, "levels deep|nesting depth"),
    "dashes": ("\n    " + "- " * 50_000 + "x", "levels deep"),
    "deep through aliases": (chain("x", "[" * 60 + "*" + "]" * 60, 30), "levels deep"),
}


@pytest.mark.parametrize("name", COSTLY_YAML)
@pytest.mark.parametrize(("read", "key"), [(read_scene_filter, "tokens"), (read_config, "pilot:\n  sizes")])
def test_costly_yaml_is_refused(tmp_path, read, key, name):
    value, cause = COSTLY_YAML[name]
    (tmp_path / "a.yaml").write_text(f"{key}: {value}")
    with pytest.raises(InputError, match=cause):
        read(tmp_path / "a.yaml")


DEEP_CONFIGS = {
    "lists.toml": f"a = {DEEP}",
    "tables.toml": "a = " + "{a = " * 150 + "1" + "}" * 150,
    "key.toml": "[pilot]\nsizes" + ".a . 'b'.\"c\"" * 1000 + " = 1",
    "lists.json": DEEP,
}


@pytest.mark.parametrize("name", DEEP_CONFIGS)
def test_a_deep_config_is_refused(tmp_path, name):
    (tmp_path / name).write_text(DEEP_CONFIGS[name])
    with pytest.raises(InputError, match="levels deep"):
        read_config(tmp_path / name)


@pytest.mark.parametrize(
    "setting",
    ["seed: {0}", "seed: [{0}]", "? {0}\n  : 1", "seed: *{0}", "seed: !{0} 1", "seed: !!bool {0}"],
)
def test_a_configs_long_values_are_not_echoed(tmp_path, setting):
    (tmp_path / "a.yaml").write_text("split:\n  " + setting.format("x" * 20_000))
    with pytest.raises(InputError) as refusal:
        read_config(tmp_path / "a.yaml")
    assert len(str(refusal.value)) < 700


@pytest.mark.parametrize("text", ["max_scenes: {}", "data_split: [{}]", "defaults: [scene_filter: {}]"])
def test_nor_are_a_scene_filters(tmp_path, text):
    (tmp_path / "a.yaml").write_text(text.format("9" * 20_000))
    with pytest.raises(InputError) as refusal:
        read_scene_filter(tmp_path / "a.yaml")
    assert len(str(refusal.value)) < 700


def test_no_command_prints_an_endless_error(run, tmp_path):
    (tmp_path / "a.toml").write_text(f'[select]\nmethod = "{"x" * 50_000}"')
    arguments = ("--budget", 1, "-o", tmp_path / "out", "--config", tmp_path / "a.toml")
    printed = run("run", tmp_path, *arguments, code=2).stderr
    assert "no method" in printed and len(printed) < 5000


def test_ordinary_anchors_work(tmp_path):
    (tmp_path / "run.yaml").write_text("train: &all {steps: 5}\nfinetune: {<<: *all, batch_size: 2}")
    assert read_config(tmp_path / "run.yaml")["finetune"] == {"steps": 5, "batch_size": 2}
    names = [f"{number:016}" for number in range(100_000)]
    (tmp_path / "filter.yaml").write_text(f"tokens: &all [{', '.join(names)}]\nlog_names: *all")
    read = read_scene_filter(tmp_path / "filter.yaml")
    assert read.tokens == read.log_names == set(names)


def test_a_deep_maps_index_is_named(tmp_path, monkeypatch):
    monkeypatch.delenv("NUPLAN_MAP_VERSION", raising=False)
    monkeypatch.setenv("NUPLAN_MAPS_ROOT", str(tmp_path))
    (tmp_path / "nuplan-maps-v1.0.json").write_text(DEEP)
    with pytest.raises(InputError, match="gives no version"):
        find_map(tmp_path, "town")


@pytest.mark.parametrize("depth", [500, 200_000])
def test_a_deep_selection_file_is_named(tmp_path, depth):
    (tmp_path / "selection.json").write_text("[" * depth + "]" * depth)
    (tmp_path / "domains.csv").touch()
    with pytest.raises(InputError, match=r"selection\.json: .*levels deep"):
        report(tmp_path / "domains.csv", tmp_path / "r.html", selection=tmp_path / "selection.json")


@pytest.mark.parametrize("text", [DEEP, "[]"], ids=["deep", "no object"])
def test_a_models_unreadable_config_says_nothing_of_video(tmp_path, text):
    settings = CaptionConfig(model=str(tmp_path), url="http://127.0.0.1")
    (tmp_path / "config.json").write_text(json.dumps({"model_type": "qwen2_5_vl"}))
    assert settings.as_video
    (tmp_path / "config.json").write_text(text)
    assert not settings.as_video


def test_a_deep_line_of_the_journal_loses_no_other(tmp_path):
    store = CaptionStore(tmp_path / "c.csv")
    store.append([{"clip_id": "a", "caption": "A road."}], {"model": "m"})
    with (tmp_path / "c.csv.journal").open("a") as journal:
        journal.write(f"\n{DEEP}")
    store.append([{"clip_id": "b", "caption": "A lane."}], {"model": "m"})
    assert store.load()["clip_id"].tolist() == ["a", "b"]
