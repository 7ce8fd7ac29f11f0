import pytest

from drivemosaic.captioning import config as settings
from drivemosaic.captioning.backends import base as backends


@pytest.mark.parametrize(
    ("installed", "gib", "expected"),
    [
        (True, 79.2, "vllm"),
        (True, 44.5, "transformers"),
        (True, 0, "transformers"),
        (False, 79.2, "transformers"),
    ],
)
def test_vllm_is_the_default_where_it_and_a_large_gpu_are(monkeypatch, installed, gib, expected):
    monkeypatch.setattr(settings, "find_spec", lambda name: object() if installed else None)
    monkeypatch.setattr(settings, "_gpu_gib", lambda: gib)
    chosen = settings.choose_settings()
    assert chosen.backend == expected
    assert ("Qwen2.5-VL-32B" in chosen.model) == (expected == "vllm")


def test_a_missing_extra_or_model_is_named(fleet, run, tmp_path, monkeypatch):
    monkeypatch.setattr(backends, "find_spec", lambda name: None)
    assert (
        "pip install" in run("caption", fleet, "-o", tmp_path / "c.csv", "--backend", "vllm", code=2).stderr
    )
    assert '".[ray]"' in run("caption", fleet, "-o", tmp_path / "c.csv", "--ray", code=2).stderr
    assert "Cannot load" in run("caption", fleet, "-o", tmp_path / "c.csv", "--model", fleet, code=2).stderr
    assert not (tmp_path / "c.csv").exists()


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--backend server", "needs --url"),
        ("--url localhost:8000", "not a web address"),
        ("--url http://127.0.0.1:port", "not a web address"),
        ("--url http://127.0.0.1 --backend vllm", "--url is for"),
        ("--url http://127.0.0.1 --tensor-parallel-size 2", "are for --backend vllm"),
        ("--backend transformers --media video", "sends images"),
        ("--engine enforce_eager", "NAME=VALUE"),
        ("--engine model=other", "with --model"),
        ("--workers 2", "Add --ray"),
        ("--frames 0", "--frames must be at least 1"),
        ("--max-pixels 448", "at least 4,096"),
    ],
)
def test_mistakes_are_named(fleet, run, tmp_path, flags, cause):
    assert cause in run("caption", fleet, "-o", tmp_path / "c.csv", *flags.split(), code=2).stderr
