"""One run's results: each caption goes to the journal as it arrives, and all go to the table at the end."""

import logging
from collections.abc import Callable, Generator, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from time import monotonic
from typing import NamedTuple

import pandas as pd

from ..common.errors import counted
from .backends.base import NoVideoError
from .config import SMALL_MODEL, Settings
from .pipeline import Outcome
from .store import CaptionStore, recorded

logger = logging.getLogger(__name__)

Runner = Callable[[pd.DataFrame, Settings], Generator[list[Outcome]]]
"""Captions the clips, on this machine or on many, and yields their outcomes as they arrive."""


class _Result(NamedTuple):
    """The columns that a caption adds to its clip's."""

    caption: str
    frames_sent: int
    input_tokens: int
    captioned_at: str
    weights: str


class Tally:
    def __init__(
        self,
        kept: pd.DataFrame,
        waiting: pd.DataFrame,
        settings: Settings,
        store: CaptionStore | None,
        failed: dict[str, str],
    ) -> None:
        self._kept, self._waiting, self._settings, self._store = kept, waiting, settings, store
        self._failed = failed
        self._results: dict[int, _Result] = {}
        self._done = self._still = self._shortened = 0
        self._started_at: float | None = None

    def completed_by(self, runner: Runner, on_progress: Callable[[int, int], None]) -> pd.DataFrame:
        try:
            if len(self._waiting):
                self._collect(runner, on_progress)
        except BaseException:
            # The journal has the captions all the same, but a table can be used.
            if self._done:
                with suppress(OSError):
                    self._saved()
            raise
        finally:
            self._sum_up()
        return self._saved()

    def _collect(self, runner: Runner, on_progress: Callable[[int, int], None]) -> None:
        settings, columns = self._settings, recorded(self._settings)
        # Decided here, as a worker on another machine may not see the files that tell.
        decided = replace(settings, media=columns["media"])
        _announce(decided)
        try:
            with closing(runner(self._waiting, decided)) as arrivals:
                for outcomes in arrivals:
                    self._add(outcomes, columns)
                    on_progress(self._done, len(self._waiting))
        except NoVideoError:
            if settings.media or self._results:
                raise
            logger.warning(f"{settings.url} takes no video for {settings.model}.")
            for clip_id in self._waiting["clip_id"]:
                self._failed.pop(clip_id, None)
            self._settings, self._done = replace(settings, media="images"), 0
            self._collect(runner, on_progress)

    def _add(self, outcomes: Sequence[Outcome], columns: dict[str, str]) -> None:
        self._started_at = self._started_at or monotonic()
        now = datetime.now(UTC).isoformat(timespec="seconds")
        weights = self._settings.weights or self._settings.model
        good = [each for each in outcomes if not each.fault]
        new = {
            each.clip["position"]: _Result(each.caption, each.frames_sent, each.input_tokens, now, weights)
            for each in good
        }
        self._results |= new
        self._done += len(outcomes)
        self._still += sum(each.is_still for each in good)
        self._shortened += sum(each.was_too_long for each in good)
        if self._store and new:
            clips = self._waiting.iloc[list(new)].to_dict("records")
            rows = [clip | result._asdict() for clip, result in zip(clips, new.values(), strict=True)]
            self._store.append(rows, columns)
        for each in outcomes:
            if each.fault:
                note_failure(self._failed, each.clip["clip_id"], each.fault)

    def _saved(self) -> pd.DataFrame:
        clips = self._waiting.iloc[list(self._results)].drop(columns=list(_Result._fields), errors="ignore")
        results = pd.DataFrame(self._results.values(), columns=list(_Result._fields))
        new = pd.concat([clips.reset_index(drop=True), results], axis=1)
        parts = [part for part in (self._kept, new) if not part.empty]
        captions = pd.concat(parts or [new], ignore_index=True).assign(**recorded(self._settings))
        captions = captions.sort_values(["drive_id", "source", "start_s"], ignore_index=True)
        if self._store:
            if parts:
                self._store.save(captions)
            self._store.save_failures(self._failed)
        return captions

    def _sum_up(self) -> None:
        if self._shortened:
            logger.warning(
                f"{counted(self._shortened, 'clip')} did not fit the model, and got fewer frames: "
                "see frames_sent. Lower `frames=` or `frame_size=`, or give the model a longer context."
            )
        if not self._started_at or not self._done:
            return
        seconds, captioned = monotonic() - self._started_at, len(self._results)
        tokens = sum(result.input_tokens for result in self._results.values())
        notes = [
            f"Captioned {counted(captioned, 'clip')} in {timedelta(seconds=round(seconds))}",
            f"{captioned / seconds:,.2f} clips a second",
            f"{tokens:,} input tokens" if tokens else "",
            f"{self._still:,} sent as stills" if self._still else "",
            f"{self._done - captioned:,} failed" if self._done > captioned else "",
        ]
        logger.info(", ".join(filter(None, notes)) + ".")


def note_failure(failed: dict[str, str], clip_id: str, reason: str) -> None:
    failed[clip_id] = reason
    logger.warning(f"No caption for {clip_id}: {reason}.")


def _announce(settings: Settings) -> None:
    frames = counted(settings.sampling.frames, "frame")
    logger.info(
        f"{settings.model} gets up to {frames} a clip, as {'video' if settings.as_video else 'images'}."
    )
    if settings.model == SMALL_MODEL:
        logger.warning(
            f"{SMALL_MODEL} is a tiny model, and its captions are rough: they miss things and invent others. "
            "For a selection that you will train on, use `backend='vllm'` on a GPU."
        )
