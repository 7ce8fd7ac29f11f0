import numpy as np
import pandas as pd
import pytest

import drivemosaic as dm
from drivemosaic.captioning.backends import base, registry, vllm_captioner
from drivemosaic.captioning.backends.registry import resolve_backend
from drivemosaic.captioning.config import DRIVING_PROMPT, CaptionConfig
from drivemosaic.captioning.store import resume_options, stored_settings


@pytest.mark.parametrize(
    ("installed", "gib", "gpus_used"),
    [
        (True, [79.6], 1),
        (True, [79.6] * 8, 1),
        (True, [45.0] * 3, 2),
        (True, [24.0] * 4, 4),
        (True, [45.0], None),
        (True, [24.0] * 3, None),
        (True, [], None),
        (False, [79.6], None),
    ],
)
def test_vllm_is_the_default_where_it_and_enough_gpus_are(monkeypatch, installed, gib, gpus_used):
    monkeypatch.setattr(vllm_captioner, "find_spec", lambda name: object() if installed else None)
    monkeypatch.setattr(vllm_captioner, "_read_gpu_gib", lambda: gib)
    chosen = resolve_backend(CaptionConfig())
    assert chosen.backend == ("vllm" if gpus_used else "transformers")
    assert ("Qwen2.5-VL-32B" in chosen.model) == bool(gpus_used)
    if gpus_used:
        captioner = registry.captioner_for(chosen)
        captioner.job_config = chosen
        assert captioner._engine_defaults()["tensor_parallel_size"] == gpus_used


def test_limits_on_transformers_follow_the_model_or_its_earlier_captions():
    small, other = (
        resolve_backend(CaptionConfig(backend="transformers", model=name)) for name in ("", "a/b")
    )
    assert (small.max_tokens, small.sampling.frames, small.prompt == DRIVING_PROMPT) == (56, 1, False)
    assert (other.max_tokens, other.sampling.frames, other.prompt == DRIVING_PROMPT) == (256, 4, True)
    earlier = pd.DataFrame(
        [stored_settings(other) | {"frames": "1", "frame_size": "512", "max_tokens": "56"}]
    )
    assert stored_settings(resume_options(other, earlier)) == earlier.iloc[0].to_dict()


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
