"""The embedded back end: a small image model on transformers, in batches."""

from collections.abc import Sequence
from typing import Any

import torch
from PIL import Image
from transformers import AutoModelForImageTextToText, AutoProcessor
from transformers.utils.logging import disable_progress_bar

from .frames import Frames

_LEAST_NEW_TOKENS, _MOST_NEW_TOKENS = 20, 56
# Small models fall into loops. This ends them and leaves ordinary repeats, such as "on the road", alone.
_LONGEST_REPEAT = 5


class TransformersCaptioner:
    def __init__(self, model: str, prompt: str, frame_size: int) -> None:
        disable_progress_bar()
        device = "cuda" if torch.cuda.is_available() else "cpu"
        # Emulated bfloat16 is five times slower than float32.
        native = (
            torch.cuda.is_bf16_supported(including_emulation=False)
            if device == "cuda"
            else torch.cpu.get_capabilities().get("avx512_bf16", False)
        )
        self._dtype = torch.bfloat16 if native else torch.float32
        self._prompt = prompt
        self._processor: Any = AutoProcessor.from_pretrained(model)
        self._model: Any = AutoModelForImageTextToText.from_pretrained(model, dtype=self._dtype)
        self._model.to(device)
        self._processor.tokenizer.padding_side = "left"
        if self._model.config.model_type in ("idefics3", "smolvlm"):
            self._use_one_tile(frame_size)

    def _use_one_tile(self, frame_size: int) -> None:
        """SmolVLM would blow each frame up to 2,048 pixels and cut it into 13 tiles."""
        config, images = self._model.config, self._processor.image_processor
        token_px = config.vision_config.patch_size * config.scale_factor
        across = max(1, min(frame_size, config.vision_config.image_size) // token_px)
        images.do_image_splitting = False
        images.size = images.max_image_size = {"longest_edge": across * token_px}
        self._processor.image_seq_len = across**2

    def describe(self, batch: Sequence[Frames]) -> list[str | Exception]:
        inputs = self._processor.apply_chat_template(
            [self._conversation(frames) for frames in batch],
            add_generation_prompt=True,
            tokenize=True,
            return_dict=True,
            return_tensors="pt",
            processor_kwargs={"padding": True},
        ).to(self._model.device, self._dtype)
        with torch.inference_mode():
            tokens = self._model.generate(
                **inputs,
                min_new_tokens=_LEAST_NEW_TOKENS,
                max_new_tokens=_MOST_NEW_TOKENS,
                do_sample=False,
                no_repeat_ngram_size=_LONGEST_REPEAT + 1,
            )
        return self._processor.batch_decode(
            tokens[:, inputs["input_ids"].shape[1] :], skip_special_tokens=True
        )

    def _conversation(self, frames: Frames) -> list[dict[str, Any]]:
        images = [{"type": "image", "image": Image.fromarray(pixels)} for pixels in frames.pixels]
        return [{"role": "user", "content": [*images, {"type": "text", "text": self._prompt}]}]
