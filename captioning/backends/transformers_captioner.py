"""The transformers back end: a small image model in this process, which batches the waiting clips."""

import asyncio
from collections.abc import Sequence
from typing import Any, NoReturn

from PIL import Image

from ..config import DRIVING_PROMPT, CaptionConfig
from ..video.sampling import Frames
from .base import RETRY_DECODING, Answer, Captioner, RefusalError

Conversation = list[dict[str, Any]]

SMALL_MODEL = "HuggingFaceTB/SmolVLM-256M-Instruct"
# Small models echo a long list of topics back, and cannot tell from one frame what the car does.
SHORT_PROMPT = (
    "Write a caption for this driving scene that mentions the road, surroundings, weather, light, "
    "traffic and people."
)

_SMOLVLM_TOKEN_PX, _SMOLVLM_TILE_PX = 64, 512
_MIN_NEW_TOKENS = 20
# Small models fall into loops. This ends them and leaves ordinary repeats, such as "on the road", alone.
_LONGEST_REPEAT = 5
_BATCH_WAIT_S = 0.2


class TransformersCaptioner(Captioner):
    def defaults(self, config: CaptionConfig) -> dict[str, Any]:
        prompt = SHORT_PROMPT if _is_smolvlm(config.model or SMALL_MODEL) else DRIVING_PROMPT
        sizes = {"frames": 1, "frame_size": _SMOLVLM_TILE_PX, "max_tokens": 56, "batch_size": 16}
        return {"model": SMALL_MODEL, "prompt": prompt, **sizes}

    def image_tokens(self, config: CaptionConfig, frames: int, width: int, height: int) -> int:
        if not _is_smolvlm(config.model):
            return super().image_tokens(config, frames, width, height)
        return frames * (min(config.sampling.square_side, _SMOLVLM_TILE_PX) // _SMOLVLM_TOKEN_PX) ** 2

    def start(self) -> None:
        import torch
        from transformers import AutoModelForImageTextToText, AutoProcessor
        from transformers.utils.logging import disable_progress_bar

        disable_progress_bar()
        device = "cuda" if torch.cuda.is_available() else "cpu"
        # Emulated bfloat16 is five times slower than float32.
        native = (
            torch.cuda.is_bf16_supported(including_emulation=False)
            if device == "cuda"
            else torch.cpu.get_capabilities().get("avx512_bf16", False)
        )
        name, dtype = self.job_config.model, torch.bfloat16 if native else torch.float32
        self._processor: Any = AutoProcessor.from_pretrained(name)
        self._model: Any = AutoModelForImageTextToText.from_pretrained(name, dtype=dtype)
        self._model.to(device)
        self._processor.tokenizer.padding_side = "left"
        if self._model.config.model_type in ("idefics3", "smolvlm"):
            self._use_one_tile(self.job_config.sampling.square_side)
        self._waiting: list[tuple[Conversation, asyncio.Future[Answer | None]]] = []
        self._model_lock = asyncio.Lock()

    def _use_one_tile(self, frame_size: int) -> None:
        """SmolVLM would blow each frame up to 2,048 pixels and cut it into 13 tiles."""
        config, images = self._model.config, self._processor.image_processor
        token_px = config.vision_config.patch_size * config.scale_factor
        across = max(1, min(frame_size, config.vision_config.image_size) // token_px)
        images.do_image_splitting = False
        images.size = images.max_image_size = {"longest_edge": across * token_px}
        self._processor.image_seq_len = across**2

    def prepare(self, frames: Frames) -> Conversation:
        images = [{"type": "image", "image": Image.fromarray(pixels)} for pixels in frames.pixels]
        return [{"role": "user", "content": [*images, {"type": "text", "text": self.job_config.prompt}]}]

    async def describe(self, request: Conversation, is_retry: bool) -> Answer:
        if not is_retry and (answer := await self._describe_in_batch(request)):
            return answer
        async with self._model_lock:
            try:
                return (await asyncio.to_thread(self.generate, [request], is_retry))[0]
            except (RuntimeError, ValueError, IndexError) as error:
                raise RefusalError(f"the model failed on it ({error})") from error

    async def _describe_in_batch(self, request: Conversation) -> Answer | None:
        """None if the batch failed, which one clip or the batch's size may have caused."""
        own = asyncio.get_running_loop().create_future()
        self._waiting.append((request, own))
        if len(self._waiting) == 1:
            async with self._model_lock:
                await asyncio.sleep(_BATCH_WAIT_S)
                batch, self._waiting = self._waiting, []
                try:
                    answers = await asyncio.to_thread(self.generate, [each for each, _ in batch])
                except (RuntimeError, ValueError, IndexError):
                    answers = [None] * len(batch)
                for (_, future), answer in zip(batch, answers, strict=True):
                    future.set_result(answer)
        return await own

    def generate(self, batch: Sequence[Conversation], is_retry: bool = False) -> list[Answer]:
        import torch

        inputs = self._processor.apply_chat_template(
            list(batch),
            add_generation_prompt=True,
            tokenize=True,
            return_dict=True,
            return_tensors="pt",
            processor_kwargs={"padding": True},
        ).to(self._model.device, self._model.dtype)
        with torch.inference_mode():
            tokens = self._model.generate(
                **inputs,
                **({"temperature": RETRY_DECODING["temperature"]} if is_retry else {}),
                do_sample=is_retry,
                min_new_tokens=min(_MIN_NEW_TOKENS, self.job_config.max_tokens),
                max_new_tokens=self.job_config.max_tokens,
                no_repeat_ngram_size=_LONGEST_REPEAT + 1,
            )
        texts = self._processor.batch_decode(
            tokens[:, inputs["input_ids"].shape[1] :], skip_special_tokens=True
        )
        special = self._processor.tokenizer.all_special_ids
        reasons = ["stop" if token in special else "length" for token in tokens[:, -1].tolist()]
        return list(map(Answer, texts, inputs["attention_mask"].sum(dim=1).tolist(), reasons))

    async def close(self) -> None:
        """End a batch that is under way at its next layer, so that Ctrl-C does not wait for it."""

        def stop(*_: object) -> NoReturn:
            raise RuntimeError("the job has stopped")

        for module in self._model.modules():
            module.register_forward_pre_hook(stop)


def _is_smolvlm(model: str) -> bool:
    return "smolvlm" in model.lower()
