"""One run's results: each caption goes to the journal as it arrives, and all go to the table at the end."""

import logging
from collections.abc import Callable, Generator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from time import monotonic

import pandas as pd

from ..common.errors import pluralise
from .backends.base import NoVideoError
from .backends.registry import captioner_for
from .backends.transformers_captioner import SMALL_MODEL
from .config import CaptionConfig
from .pipeline import ClipResult
from .store import RESULT_COLUMNS, CaptionStore, stored_settings
from .video.frames import IMAGES_COLUMN

logger = logging.getLogger(__name__)

Runner = Callable[[pd.DataFrame, CaptionConfig], Generator[list[ClipResult]]]
"""Captions the waiting clips, and yields the results as they arrive."""


@dataclass
class ResultCollector:
    kept: pd.DataFrame
    """The earlier captions that stay."""
    waiting: pd.DataFrame
    """The clips to caption."""
    config: CaptionConfig
    store: CaptionStore | None
    failed: dict[str, str]
    """Gains the reason for each clip that fails."""

    def __post_init__(self) -> None:
        self._clips = self.waiting.drop(columns=[IMAGES_COLUMN, *RESULT_COLUMNS], errors="ignore")
        self._rows: dict[int, tuple[str, int, int, str, str]] = {}  # RESULT_COLUMNS, by the clip's position
        self._done = self._still = self._shortened = self._tokens = 0
        self._started_at: float | None = None

    def collect(self, runner: Runner, on_progress: Callable[[int, int], None]) -> pd.DataFrame:
        """Run the job, and save and return the whole table."""
        try:
            if len(self.waiting):
                self._run(runner, on_progress)
        except BaseException:
            # The journal has the captions all the same, but a table can be used.
            if self._done:
                with suppress(OSError):
                    self._save()
            raise
        finally:
            self._log_summary()
        return self._save()

    def _run(self, runner: Runner, on_progress: Callable[[int, int], None]) -> None:
        config, settings = self.config, stored_settings(self.config)
        _log_start(config)
        try:
            # The media is fixed here, as a worker on another machine may not see the model's folder.
            with closing(runner(self.waiting, config.with_defaults(media=settings["media"]))) as arrivals:
                for results in arrivals:
                    self._add(results, settings)
                    on_progress(self._done, len(self.waiting))
        except NoVideoError:
            if config.media or self._rows:
                raise
            logger.warning(f"{config.url} takes no video for {config.model}.")
            for clip_id in self.waiting["clip_id"]:
                self.failed.pop(clip_id, None)
            self.config, self._done = config.with_defaults(media="images"), 0
            self._run(runner, on_progress)

    def _add(self, results: Sequence[ClipResult], settings: dict[str, str]) -> None:
        self._started_at = self._started_at or monotonic()
        now = datetime.now(UTC).isoformat(timespec="seconds")
        weights = self.config.weights or self.config.model
        good = [each for each in results if not each.failure]
        new = {
            each.clip["position"]: (each.caption, each.frames_sent, each.input_tokens, now, weights)
            for each in good
        }
        self._rows |= new
        self._done += len(results)
        self._tokens += sum(each.input_tokens for each in good)
        self._still += sum(each.is_still for each in good)
        self._shortened += sum(each.was_too_long for each in good)
        if self.store and new:
            rows = self._clips.iloc[list(new)].to_dict("records")
            for row, values in zip(rows, new.values(), strict=True):
                row.update(zip(RESULT_COLUMNS, values, strict=True))
            self.store.append(rows, settings)
        for each in results:
            if each.failure:
                record_failure(self.failed, each.clip["clip_id"], each.failure)

    def _save(self) -> pd.DataFrame:
        results = pd.DataFrame(self._rows.values(), columns=RESULT_COLUMNS)
        new = pd.concat([self._clips.iloc[list(self._rows)].reset_index(drop=True), results], axis=1)
        parts = [part for part in (self.kept, new) if not part.empty]
        captions = pd.concat(parts or [new], ignore_index=True).assign(**stored_settings(self.config))
        captions = captions.sort_values(["drive_id", "source", "start_s"], ignore_index=True)
        if self.store:
            if parts:
                self.store.save(captions)
            self.store.save_failures(self.failed)
        return captions

    def _log_summary(self) -> None:
        if self._shortened:
            logger.warning(
                f"{pluralise(self._shortened, 'clip')} did not fit the model, and got fewer frames: "
                "see frames_sent. Lower `frames=` or `frame_size=`, or give the model a longer context."
            )
        if not self._started_at or not self._done:
            return
        seconds, captioned = monotonic() - self._started_at, len(self._rows)
        notes = [
            f"Captioned {pluralise(captioned, 'clip')} in {timedelta(seconds=round(seconds))}",
            f"{captioned / seconds:,.2f} clips a second",
            f"{self._tokens:,} input tokens" if self._tokens else "",
            f"{self._still:,} sent as stills" if self._still else "",
            f"{self._done - captioned:,} failed" if self._done > captioned else "",
        ]
        logger.info(", ".join(filter(None, notes)) + ".")


def record_failure(failed: dict[str, str], clip_id: str, reason: str) -> None:
    failed[clip_id] = reason
    logger.warning(f"No caption for {clip_id}: {reason}.")


def _log_start(config: CaptionConfig) -> None:
    if captioner_for(config).needs_frames:
        frames, media = pluralise(config.sampling.frames, "frame"), "video" if config.as_video else "images"
        logger.info(f"{config.model} gets up to {frames} a clip, as {media}.")
    if config.model == SMALL_MODEL:
        logger.warning(
            f"{SMALL_MODEL} is a tiny model, and its captions are rough: they miss things and invent others. "
            "For a selection that you will train on, use `backend='vllm'` on a GPU."
        )
