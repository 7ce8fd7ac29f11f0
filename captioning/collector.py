"""One run's results: each goes to the journal as it arrives, and all go to the table at the end."""

import logging
from collections import Counter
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
from .failures import FailureLog
from .monitor import SameCaptionError
from .pipeline import MISSING_COLUMN, ClipResult
from .questions import ASKED, CAPTION, answer_columns, with_answer_types
from .store import RESULT_COLUMNS, CaptionStore, Row, stored_settings
from .video.frames import IMAGES_COLUMN

logger = logging.getLogger(__name__)

Runner = Callable[[pd.DataFrame, CaptionConfig], Generator[list[ClipResult]]]
"""Captions the waiting clips, and yields the results as they arrive."""


@dataclass
class ResultCollector:
    kept: pd.DataFrame
    """The earlier rows that stay. Those that are waiting too keep whatever this run does not replace."""
    waiting: pd.DataFrame
    """The clips that lack a caption or an answer."""
    config: CaptionConfig
    store: CaptionStore | None
    failures: FailureLog

    def __post_init__(self) -> None:
        private = [IMAGES_COLUMN, MISSING_COLUMN, *RESULT_COLUMNS]
        self._clips = self.waiting.drop(columns=private, errors="ignore")
        self._kept_at = pd.Index(self.kept["clip_id"]).get_indexer(pd.Index(self.waiting["clip_id"]))
        self._values: dict[int, Row] = {}  # This run's cells, by the clip's position in `waiting`.
        self._counts = Counter[str]()
        self._started_at: float | None = None

    def collect(self, runner: Runner, on_progress: Callable[[int, int], None]) -> pd.DataFrame:
        """Run the job, and save and return the whole table."""
        try:
            if len(self.waiting):
                self._run(runner, on_progress)
        except BaseException as error:
            for position in error.positions if isinstance(error, SameCaptionError) else ():
                self._values.pop(position, None)
            # The journal has the captions all the same, but a table can be used.
            if self._counts["done"]:
                with suppress(OSError):
                    self._save()
            raise
        finally:
            self._log_summary()
        return self._save()

    def _run(self, runner: Runner, on_progress: Callable[[int, int], None]) -> None:
        """Where video was our choice and the server refuses it for every clip, go on with images."""
        config, settings = self.config, stored_settings(self.config)
        is_video_our_choice = bool(config.url) and config.as_video and not config.media
        _log_start(config)
        try:
            # The media is fixed here, as a worker on another machine may not see the model's folder.
            with closing(runner(self.waiting, config.with_defaults(media=settings["media"]))) as arrivals:
                for results in arrivals:
                    self._add(results, settings)
                    on_progress(self._counts["done"], len(self.waiting))
            if self._values or not is_video_our_choice or not self._counts["refused"]:
                return
            logger.warning(f"{config.url} took no video for {config.model}. Trying images.")
        except NoVideoError as error:
            if self._values or not is_video_our_choice:
                raise NoVideoError(f"{error} It may take `media='images'`.") from None
            logger.warning(f"{error} Trying images.")
        self.failures.forget_clips()
        self.config, self._counts = config.with_defaults(media="images"), Counter[str]()
        self._run(runner, on_progress)

    def _add(self, results: Sequence[ClipResult], settings: dict[str, str]) -> None:
        self._started_at = self._started_at or monotonic()
        now = datetime.now(UTC).isoformat(timespec="seconds")
        weights, new = self.config.weights or self.config.model, dict[int, Row]()
        for each in results:
            cells = (each.caption, each.frames_sent, each.input_tokens, now, weights)
            values: Row = dict(zip(RESULT_COLUMNS, cells, strict=True)) if each.caption else {}
            for question, answer in each.answers:
                values |= {question.name: answer, ASKED + question.name: question.written}
            if values:
                new[each.clip["position"]] = values
            self._counts.update(
                done=1,
                failed=int(bool(each.failure)),
                refused=int(each.was_refused),
                answers=len(each.answers),
                tokens=each.input_tokens + each.question_tokens,
                still=int(each.is_still and bool(values)),
                shortened=int(each.was_too_long),
            )
        self._values |= new
        if self.store and new:
            self.store.append(self._whole_rows(new), settings)
        for each in results:
            if each.failure:
                has_caption = each.caption or CAPTION not in each.clip[MISSING_COLUMN].split()
                self.failures.add(each.clip["clip_id"], each.failure, "answer" if has_caption else CAPTION)

    def _whole_rows(self, new: dict[int, Row]) -> list[Row]:
        """A row of the journal replaces the table's, so it repeats the earlier cells that stay."""
        rows = dict(zip(new, self._clips.iloc[list(new)].to_dict("records"), strict=True))
        if stored := [position for position in new if self._kept_at[position] >= 0]:
            rows.update(zip(stored, self.kept.iloc[self._kept_at[stored]].to_dict("records"), strict=True))
        return [rows[position] | values for position, values in new.items()]

    def _save(self) -> pd.DataFrame:
        captions = self._build_table()
        if self.store:
            self.store.save(captions)
            self.store.save_failures(self.failures.reasons)
        return captions

    def _build_table(self) -> pd.DataFrame:
        added = self._clips.iloc[[position for position in self._values if self._kept_at[position] < 0]]
        parts = [part for part in (self.kept, added) if not part.empty]
        table = pd.concat(parts or [added]).set_index("clip_id")
        ids = pd.Index(self._clips["clip_id"].iloc[list(self._values)])
        names = [*RESULT_COLUMNS, *answer_columns(self.config.ask)]
        values = pd.DataFrame(self._values.values(), index=ids, columns=names, dtype=object)
        for name in names:
            if name not in table or values[name].notna().any():
                cells = values[name].reindex(table.index)
                table[name] = cells.where(cells.notna(), table.get(name)).infer_objects()
        for name in {"frames_sent", "input_tokens"}.intersection(table.dropna(axis="columns")):
            table[name] = table[name].astype("int64")
        table = with_answer_types(table.reset_index(), "the captions").assign(**stored_settings(self.config))
        return table.sort_values(["drive_id", "source", "start_s"], ignore_index=True)

    def _log_summary(self) -> None:
        counts = self._counts
        self.failures.log_repeats()
        if counts["shortened"]:
            logger.warning(
                f"{pluralise(counts['shortened'], 'clip')} did not fit the model, and got fewer frames: "
                "see frames_sent. Lower `frames=` or `frame_size=`, or give the model a longer context."
            )
        if not self._started_at or not counts["done"]:
            return
        seconds = monotonic() - self._started_at
        captioned = sum(CAPTION in values for values in self._values.values())
        notes = [
            f"Captioned {pluralise(captioned, 'clip')} in {timedelta(seconds=round(seconds))}",
            pluralise(counts["answers"], "answer") if self.config.ask else "",
            f"{len(self._values) / seconds:,.2f} clips a second",
            f"{counts['tokens']:,} input tokens" if counts["tokens"] else "",
            f"{counts['still']:,} sent as stills" if counts["still"] else "",
            f"{counts['failed']:,} failed" if counts["failed"] else "",
        ]
        logger.info(", ".join(filter(None, notes)) + ".")


def _log_start(config: CaptionConfig) -> None:
    if captioner_for(config).needs_frames:
        frames, media = pluralise(config.sampling.frames, "frame"), "video" if config.as_video else "images"
        most = "up to " if config.sampling.frames > 1 else ""
        logger.info(f"{config.model} gets {most}{frames} a clip, as {media}.")
    for question in config.ask:
        logger.info(f"{question.name}: {question.text} ({' or '.join(question.choices)})")
    if config.model == SMALL_MODEL:
        logger.warning(
            f"{SMALL_MODEL} is a tiny model, and its captions are rough: they miss things and invent others. "
            "For a selection that you will train on, use `backend='vllm'` on a GPU."
        )
