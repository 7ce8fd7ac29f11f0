"""The transformers back end: a small image model in this process, which batches the waiting clips."""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

from PIL import Image

from ..answers import Answer
from ..config import CaptionConfig
from ..questions import Question
from ..video.sampling import Frames
from .base import RETRY_DECODING, Captioner, RefusalError
from .chat_template import render_prompt

Images = list[Image.Image]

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
        if not _is_smolvlm(config):
            return {"batch_size": 4}
        sizes = {"frames": 1, "frame_size": _SMOLVLM_TILE_PX, "max_tokens": 56, "batch_size": 16}
        return {"model": SMALL_MODEL, "prompt": SHORT_PROMPT, **sizes}

    def resumed_options(self, config: CaptionConfig) -> set[str]:
        """Version 0.1.0 gave SmolVLM's limits to every model, and its tables go on with them."""
        return set() if _is_smolvlm(config) else {"frames", "frame_size", "max_tokens"}

    def image_tokens(self, config: CaptionConfig, frames: int, width: int, height: int) -> int:
        if not _is_smolvlm(config):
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
        self._waiting = defaultdict[Question, list[tuple[Images, asyncio.Future[Answer | None]]]](list)
        self._model_lock = asyncio.Lock()

    def _use_one_tile(self, frame_size: int) -> None:
        """SmolVLM would blow each frame up to 2,048 pixels and cut it into 13 tiles."""
        config, images = self._model.config, self._processor.image_processor
        token_px = config.vision_config.patch_size * config.scale_factor
        across = max(1, min(frame_size, config.vision_config.image_size) // token_px)
        images.do_image_splitting = False
        images.size = images.max_image_size = {"longest_edge": across * token_px}
        self._processor.image_seq_len = across**2

    def prepare(self, frames: Frames) -> Images:
        return [Image.fromarray(pixels) for pixels in frames.pixels]

    async def answer(self, request: Images, question: Question, is_retry: bool) -> Answer:
        if not is_retry and (answer := await self._answer_in_batch(request, question)):
            return answer
        async with self._model_lock:
            try:
                return (await asyncio.to_thread(self.generate, [request], question, is_retry))[0]
            except (RuntimeError, ValueError, IndexError) as error:
                raise RefusalError(f"the model failed on it ({error})") from error

    async def _answer_in_batch(self, request: Images, question: Question) -> Answer | None:
        """None if the batch failed, which one clip or the batch's size may have caused."""
        own = asyncio.get_running_loop().create_future()
        self._waiting[question].append((request, own))
        if len(self._waiting[question]) == 1:
            async with self._model_lock:
                await asyncio.sleep(_BATCH_WAIT_S)
                batch = self._waiting.pop(question)
                try:
                    answers = await asyncio.to_thread(self.generate, [each for each, _ in batch], question)
                except (RuntimeError, ValueError, IndexError):
                    answers = [None] * len(batch)
                for (_, future), answer in zip(batch, answers, strict=True):
                    future.set_result(answer)
        return await own

    def generate(
        self, batch: Sequence[Images], question: Question | None = None, is_retry: bool = False
    ) -> list[Answer]:
        """Each clip's answer to the question, or its caption."""
        import torch

        question = question or self.job_config.questions[0]
        inputs = self._encode(batch, question.prompt)
        length, limit = inputs["input_ids"].shape[1], question.token_limit(self.job_config.max_tokens)
        decoding: dict[str, Any] = {"temperature": RETRY_DECODING["temperature"]} if is_retry else {}
        if question.choices:
            decoding["prefix_allowed_tokens_fn"] = self._constrain_to(question.choices, length)
        elif _is_smolvlm(self.job_config):
            decoding["min_new_tokens"] = min(_MIN_NEW_TOKENS, limit)
            decoding["no_repeat_ngram_size"] = _LONGEST_REPEAT + 1
        with torch.inference_mode():
            tokens = self._model.generate(**inputs, **decoding, do_sample=is_retry, max_new_tokens=limit)
        texts = self._processor.batch_decode(tokens[:, length:], skip_special_tokens=True)
        special = self._processor.tokenizer.all_special_ids
        reasons = ["stop" if token in special else "length" for token in tokens[:, -1].tolist()]
        return list(map(Answer, texts, inputs["attention_mask"].sum(dim=1).tolist(), reasons))

    def _encode(self, batch: Sequence[Images], prompt: str) -> Any:
        contents = (
            [*[{"type": "image"}] * len(images), {"type": "text", "text": prompt}] for images in batch
        )
        texts = [render_prompt(self._processor, [{"role": "user", "content": each}]) for each in contents]
        first_token = self._processor.tokenizer.bos_token
        inputs = self._processor(
            text=texts,
            images=list(batch),
            add_special_tokens=not (first_token and texts[0].startswith(first_token)),
            padding=True,
            return_tensors="pt",
        )
        return inputs.to(self._model.device, self._model.dtype)

    def _constrain_to(self, choices: Sequence[str], prompt_length: int) -> Callable[[int, Any], list[int]]:
        """Constrained decoding: the tokens that go on spelling a choice, or that end the answer after one."""
        tokenizer = self._processor.tokenizer
        # A model that would say " Yes" must not have to choose between two unlikely tokens.
        words = {
            space + word for each in choices for word in (each, each.capitalize()) for space in ("", " ")
        }
        ends = self._model.generation_config.eos_token_id or tokenizer.eos_token_id
        end = ends[0] if isinstance(ends, list) else ends
        spellings = [[*tokenizer.encode(word, add_special_tokens=False), end] for word in words]

        def allow(_row: int, tokens: Any) -> list[int]:
            said = tokens[prompt_length:].tolist()
            return [each[len(said)] for each in spellings if each[:-1][: len(said)] == said] or [end]

        return allow

    async def close(self) -> None:
        """End a batch that is under way at its next layer, so that Ctrl-C does not wait for it."""

        def stop(*_: object) -> NoReturn:
            raise RuntimeError("the job has stopped")

        for module in self._model.modules():
            module.register_forward_pre_hook(stop)


def _is_smolvlm(config: CaptionConfig) -> bool:
    return not config.model or config.is_model_of("smolvlm")
