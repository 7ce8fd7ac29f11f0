import numpy as np
import pytest

import drivemosaic as dm
from drivemosaic.captioning.backends import base, registry, vllm_captioner
from drivemosaic.captioning.backends.registry import resolve_backend
from drivemosaic.captioning.config import CaptionConfig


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
    monkeypatch.setattr(vllm_captioner, "find_spec", lambda name: object() if installed else None)
    monkeypatch.setattr(vllm_captioner, "_gpu_gib", lambda: gib)
    chosen = resolve_backend(CaptionConfig())
    assert chosen.backend == expected
    assert ("Qwen2.5-VL-32B" in chosen.model) == (expected == "vllm")


def test_a_missing_extra_or_model_is_named(fleet, run, tmp_path, monkeypatch):
    monkeypatch.setattr(registry, "find_spec", lambda name: None)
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
        ("--url http://127.0.0.1 --tensor-parallel-size 2", "is for --backend vllm"),
        ("--backend transformers --media video", "sends images"),
        ("--engine enforce_eager", "NAME=VALUE"),
        ("--engine model=other", "Use --model"),
        ("--workers 2", "Add --ray"),
        ("--frames 0", "--frames is 0. It should be greater than or equal to 1"),
        ("--max-pixels 448", "equal to 4096"),
    ],
)
def test_mistakes_are_named(fleet, run, tmp_path, flags, cause):
    assert cause in run("caption", fleet, "-o", tmp_path / "c.csv", *flags.split(), code=2).stderr


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"backend": "vlm"}, "There is no back end 'vlm'"),
        ({"backend": base.Captioner}, "an instance"),
        ({"backend": base.Captioner()}, "needs a method"),
        ({"prompt": " "}, "The prompt is empty"),
        ({"frames": np.arange(3)}, "`frames=`"),
        ({"timeout": float("nan")}, "`timeout=`"),
        ({"engine": ["enforce_eager"]}, "`engine=`"),
    ],
)
def test_mistakes_in_python_are_named(fleet, options, cause):
    with pytest.raises(dm.InputError, match=cause):
        dm.caption(fleet, **options)


def test_defaults_never_replace_what_was_given():
    engine = {"compilation_config": CaptionConfig()}  # stands for one of vLLM's own config objects
    config = CaptionConfig(frame_size=np.int64(448), model=None, engine=engine)
    config = config.with_defaults(frame_size=512, model="first").with_defaults(model="second")
    assert (config.frame_size, config.model, config.engine) == (448, "second", engine)
