"""The transformers back end, with the real SmolVLM."""

import json
import re
from importlib.util import find_spec

import pandas as pd
import pytest
import torch
from made_up import clock_video
from PIL import Image
from transformers import AutoProcessor, AutoTokenizer, GenerationMixin

import drivemosaic as dm
from drivemosaic.captioning.backends import transformers_captioner
from drivemosaic.captioning.backends.chat_template import render_prompt
from drivemosaic.captioning.backends.transformers_captioner import SMALL_MODEL

RAIN = r"\b(rain|wet)"


def test_real_footage_gets_captions_that_describe_it(shared_data, run, tmp_path):
    printed = run(
        "caption", shared_data / "videos", "--backend", "transformers", "-o", tmp_path / "c.parquet"
    )
    assert "rough" in printed.stderr
    captions = pd.read_parquet(tmp_path / "c.parquet")
    assert captions["drive_id"].nunique() == 6 and captions["caption"].is_unique
    # The wording varies with the CPU's arithmetic, so each thing in view may go by any of its names.
    for drive, words in {
        "n008": RAIN,
        "solidWhite": "highway|freeway|lane",
        "test_video": "tree|bush|vegetation|hill|mountain",
        "n015": "car|vehicle|truck",
    }.items():
        said = " ".join(captions["caption"][captions["drive_id"].str.contains(drive)]).lower()
        assert re.search(words, said)
        assert bool(re.search(RAIN, said)) == (drive == "n008")


@pytest.fixture
def generations(monkeypatch):
    """Each call of the real model: its inputs, its tokens, and the logits of the first new one."""
    calls, generate = [], GenerationMixin.generate

    def recorded(model, **inputs):
        result = generate(model, **inputs, return_dict_in_generate=True, output_logits=True)
        calls.append((inputs, result.sequences, result.logits[0]))
        return result.sequences

    monkeypatch.setattr(GenerationMixin, "generate", recorded)
    return calls


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
def test_the_real_model_takes_a_users_prompt_and_clips_of_unequal_length(
    tmp_path, monkeypatch, generations, dtype
):
    """The wording varies with the CPU's arithmetic, so this looks at what goes in and at the logits."""
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx512_bf16": dtype == torch.bfloat16})
    monkeypatch.setattr(transformers_captioner, "_BATCH_WAIT_S", 2)
    clock_video(tmp_path / "long.mp4", times=[20 + step / 10 for step in range(100)])
    clock_video(tmp_path / "short.mp4", 0.5)
    prompt, tokenizer = "What colour is this image?", AutoTokenizer.from_pretrained(SMALL_MODEL)
    settings = {"backend": "transformers", "prompt": prompt, "frames": 3, "frame_size": 128, "max_tokens": 6}

    captions = dm.caption(tmp_path, **settings)
    ((inputs, tokens, logits),) = generations
    assert inputs["pixel_values"].dtype == dtype
    assert captions["prompt"].tolist() == [prompt] * 2
    assert captions["frames_sent"].tolist() == [3, 1]

    lengths = inputs["attention_mask"].sum(dim=1).tolist()
    for clip in captions.itertuples():
        row = lengths.index(clip.input_tokens)
        asked = tokenizer.decode(inputs["input_ids"][row])
        assert prompt in asked and asked.count("<global-img>") == clip.frames_sent
        answer = tokenizer.decode(tokens[row, max(lengths) :], skip_special_tokens=True)
        assert " ".join(answer.split()).startswith(clip.caption)

        dm.caption(tmp_path / clip.drive_id, **settings)
        own, other = (logits[[row, 1 - row]] - generations[-1][2]).abs().mean(dim=1).tolist()
        assert own < other / 2, "padding must change far less than the pictures do"


def test_the_real_model_is_held_to_the_choices(tmp_path):
    """It is too small to be right about much, so the second question is one that it would not answer."""
    for index in range(2):
        Image.new("RGB", (128, 128), "blue").save(tmp_path / f"{index}.png")
    ask = {"colour": "What colour is this image? [green|red|blue]", "odd": "Describe it. [qx zebra|zq kerb]"}
    captions = dm.caption(tmp_path, backend="transformers", ask=ask, fps=1, frame_size=128, max_tokens=3)
    assert captions["colour"].tolist() == ["blue"] and captions["odd"][0] in ("qx zebra", "zq kerb")


def test_thinking_is_turned_off_or_closed_in_the_template():
    processor, messages = AutoProcessor.from_pretrained(SMALL_MODEL), [{"role": "user", "content": []}]
    processor.chat_template = "{{ 'off' if enable_thinking is false else 'on' }}"
    assert render_prompt(processor, messages) == "off"
    processor.chat_template = "assistant <think>"
    assert render_prompt(processor, messages) == "assistant <think>\n</think>\n\n"


@pytest.mark.skipif(bool(find_spec("torchvision")), reason="torchvision is installed")
def test_a_model_that_needs_another_package_names_it(fleet, tmp_path):
    (model := tmp_path / "model").mkdir()
    AutoTokenizer.from_pretrained(SMALL_MODEL).save_pretrained(model)
    (model / "config.json").write_text(json.dumps({"model_type": "qwen2_5_vl"}))
    classes = {"processor_class": "Qwen2_5_VLProcessor", "image_processor_type": "Qwen2VLImageProcessor"}
    (model / "preprocessor_config.json").write_text(json.dumps(classes))
    with pytest.raises(dm.InputError, match="pip install torchvision"):
        dm.caption(fleet, backend="transformers", model=str(model))
